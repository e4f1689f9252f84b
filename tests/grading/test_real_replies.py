"""Real replies without answer tags, from SmolLM2-135M-Instruct and SmolLM2-360M-Instruct.

`benchmarks/untagged_replies.py` collected them. `says` is the answer that a reply gives, right or
wrong, or null where it gives none. These labels are model-labelled.
"""

import json
from pathlib import Path

from dynamictrf.grading import read_answer
from dynamictrf.question import Question


def test_real_untagged_replies_are_seldom_misread():
    lines = Path(__file__).with_name("real_replies.jsonl").read_text(encoding="utf-8").splitlines()
    rows = [json.loads(line) for line in lines]
    misread, unread = [], []
    for row in rows:
        value = read_answer(Question.from_row(row["asked"]), row["reply"], finish=row["finish"])
        if json.loads(json.dumps(value)) != row["says"]:
            (unread if value is None else misread).append(row["reply"])
    assert len(rows) >= 200
    assert len(misread) < 0.01 * len(rows), misread
    assert len(unread) < 0.1 * len(rows), unread
