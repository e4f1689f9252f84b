"""Real replies without answer tags, from SmolLM2-135M-Instruct and SmolLM2-360M-Instruct.

`benchmarks/untagged_replies.py` collected them. `says` is the answer that a reply gives, right or
wrong, or null where it gives none. These labels are model-labelled.
"""

import json
from pathlib import Path

import pytest

from dynamictrf.grading import read_answer
from dynamictrf.question import Question


@pytest.mark.parametrize(
    ("file", "replies", "most_misread", "most_unread"),
    [
        ("real_replies_1.jsonl", 205, 0, 28),
        ("real_replies_2.jsonl", 98, 0, 15),
        ("real_replies_3.jsonl", 200, 0, 27),
        ("real_replies_4.jsonl", 200, 0, 20),
        ("real_replies_5.jsonl", 200, 0, 19),
    ],
)
def test_real_untagged_replies_are_seldom_misread(file, replies, most_misread, most_unread):
    lines = Path(__file__).with_name(file).read_text(encoding="utf-8").splitlines()
    rows = [json.loads(line) for line in lines]
    misread, unread = [], []
    for row in rows:
        value = read_answer(Question.from_row(row["asked"]), row["reply"], finish=row["finish"])
        if json.loads(json.dumps(value)) != row["says"]:
            (unread if value is None else misread).append(row["reply"])
    assert len(rows) == replies
    assert len(misread) <= most_misread, misread
    assert len(unread) <= most_unread, unread
