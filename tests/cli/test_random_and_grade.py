import json

import pytest

from dynamictrf.problems import PROBE_TASKS
from dynamictrf.problems.generation import generate
from dynamictrf.readers.question_files import read_questions
from tests.support.shared import public_data

ROW = {"task": "cycle", "nodes": 3, "edges": [[0, 1]]}


def saved(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_random_writes_the_probes_tasks_by_default(cli, tmp_path):
    ran = cli("questions", "random", "-o", tmp_path / "q.jsonl", "--per-task", 2, "--seed", 5)
    assert (ran.status, ran.out) == (0, "")
    assert read_questions(tmp_path / "q.jsonl") == generate(PROBE_TASKS, 2, seed=5)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--task", "cycles"], "Did you mean 'cycle'"),
        (["--task", "link_prediction"], "questions links"),
        (["--nodes", 9, 4], "graphs of 9 to 4 nodes"),
    ],
)
def test_random_refuses_what_it_cannot_make(cli, tmp_path, flags, message):
    ran = cli("questions", "random", "-o", tmp_path / "q.jsonl", *flags)
    assert (ran.status, list(tmp_path.iterdir())) == (2, [])
    assert message in ran.err


def test_grade_prints_a_line_for_each_reply(cli, tmp_path):
    rows = [ROW | {"reply": reply} for reply in ("<answer>No</answer>", "Yes.", None)]
    ran = cli("grade", saved(tmp_path / "r.jsonl", rows))
    grades = [json.loads(line) for line in ran.out.splitlines()]
    assert [grade.pop("outcome") for grade in grades] == ["right", "wrong", "unreadable"]
    assert grades == [
        {"correct": True, "parsed": "no", "reason": "correct", "tagged": True},
        {"correct": False, "parsed": "yes", "reason": "the answer is no", "tagged": False},
        {"correct": False, "parsed": None, "reason": "the reply is empty", "tagged": False},
    ]
    assert (ran.status, ran.err) == (0, "1 of 3 replies correct.\n")


def test_grade_prints_nothing_when_a_row_has_no_reply(cli, tmp_path):
    ran = cli("grade", saved(tmp_path / "r.jsonl", [ROW | {"reply": "no"}, ROW]))
    assert (ran.status, ran.out) == (2, "")
    assert "r.jsonl, line 2: `reply` is missing" in ran.err


def test_each_grading_case_gets_its_verdict(cli):
    path = public_data("grading-cases.jsonl")
    expected = [json.loads(line)["expect"] for line in path.read_text().splitlines()]
    verdicts = [json.loads(line)["correct"] for line in cli("grade", path).out.splitlines()]
    assert verdicts == expected != []
