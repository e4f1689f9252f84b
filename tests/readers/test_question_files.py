import gzip
import json
import re

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dynamictrf.errors import UserError
from dynamictrf.problems import PROBE_TASKS
from dynamictrf.problems.generation import generate
from dynamictrf.question import KnownAnswer, Question, SmallGraph, TaskInputs
from dynamictrf.readers.question_files import parse_question, read_questions, write_questions

QUESTIONS = [
    *generate([*PROBE_TASKS, "gnn"], 2, nodes=(4, 6)),
    Question(
        "max_flow",
        SmallGraph(3, ((0, 1, 1 / 3), (1, 2, 0), (0, 2, 2))),
        TaskInputs(source=0, target=2),
        KnownAnswer.of("2"),
    ),
    Question("cycle", SmallGraph(2, ()), known=KnownAnswer.of("no"), difficulty="très facile"),
    Question(
        "link_prediction",
        SmallGraph(3, ((0, 1),)),
        TaskInputs(source=0, target=2),
        KnownAnswer.of("yes"),
    ),
    Question(
        "node_classification",
        SmallGraph(2, ((0, 1),)),
        TaskInputs(target=0, labels=(None, 3)),
        KnownAnswer.of("Class 1"),
    ),
]
ROWS = [question.to_row() for question in QUESTIONS]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
FRAME = pd.DataFrame(map(json.loads, LINES.splitlines()))
GOOD = {"task": "shortest_path", "nodes": 3, "edges": [[0, 1, 3], [1, 2, 2], [0, 2, 9]]}
GOOD |= {"source": 0, "target": 2}


def saved(tmp_path, *rows):
    path = tmp_path / "q.jsonl"
    path.write_text("\n".join(row if isinstance(row, str) else json.dumps(row) for row in rows))
    return path


@pytest.mark.parametrize("name", ["q.jsonl", "q.jsonl.gz", "q.parquet", "q.csv"])
def test_what_is_written_reads_back_with_the_same_ids(tmp_path, name):
    write_questions(QUESTIONS, tmp_path / "new" / name)
    read = read_questions(tmp_path / "new" / name)
    assert read == QUESTIONS
    assert [question.id for question in read] == [row["id"] for row in ROWS]


SAVINGS = {
    "bom": LINES.encode("utf-8-sig"),
    "utf-16": LINES.encode("utf-16"),
    "windows-1252": LINES.encode("cp1252"),
    "crlf and blank lines": LINES.replace("\n", "\r\n \r\n").encode(),
    "gzip": gzip.compress(LINES.encode()),
    "array": json.dumps(ROWS, indent=2).encode(),
    "jq": "\n".join(json.dumps(row, indent=2) for row in ROWS).encode(),
    "quoted numbers": re.sub(r'"nodes": (\d+)', r'"nodes": "\1"', LINES).encode(),
    "pandas nan": "\n".join(map(json.dumps, FRAME.to_dict("records"))).encode(),
    "pandas parquet": FRAME.to_parquet(),
    "csv with a title": f"sep=;\nMy questions\n\n{FRAME.to_csv(sep=';')}".encode(),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_file_as_people_save_it_gives_the_same_questions(tmp_path, saving):
    (tmp_path / "questions").write_bytes(SAVINGS[saving])
    assert [q.id for q in read_questions(tmp_path / "questions")] == [row["id"] for row in ROWS]


def test_a_missing_answer_is_worked_out_and_duplicates_share_an_id(tmp_path):
    first, second = read_questions(saved(tmp_path, GOOD, GOOD | {"answer": [0, 1, 2], "id": "x"}))
    assert (first.answer, second.answer, first.id) == ("0->1->2", "0->1->2", second.id)


def test_fields_that_the_task_does_not_use_change_nothing():
    bare = Question("cycle", SmallGraph(3, ((0, 1), (1, 2), (0, 2))))
    assert parse_question(GOOD | {"task": "cycle", "note": "mine"}, "here") == bare


def test_an_outcome_file_may_name_any_task():
    row = {"task": "triangles", "nodes": 2, "edges": [[1, 1]]}
    assert parse_question(row, "here", any_task=True) == Question(
        "triangles", SmallGraph(2, ((1, 1),))
    )


CLASSES = {"task": "node_classification", "answer": "Class 1"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"task": "shortest_paht"}, "Did you mean 'shortest_path'"),
        ({"nodes": None}, "`nodes` is missing"),
        ({"nodes": 2.5}, "`nodes` is 2.5"),
        ({"nodes": True}, "`nodes` is true"),
        ({"nodes": 10**9}, "at most 100,000"),
        ({"nodes": 2}, "an edge [1, 2, 2], but the nodes are 0 to 1"),
        ({"edges": [[0, "B", 1]]}, '`edges` has "B"'),
        ({"edges": [[0, 1, 2, 3]]}, "`edges` has [0, 1, 2, 3]"),
        ({"edges": [[0, 2, float("inf")]]}, "`edges` has Infinity"),
        ({"edges": [[0, 2, 1], [2, 0, 4]]}, "2-0 is there twice"),
        ({"edges": [[0, 1, 1]]}, "no path from 0 to 2"),
        ({"target": None}, "needs `target`"),
        ({"target": -1}, "`target` is -1"),
        ({"target": 0}, "both 0"),
        ({"answer": "0->2"}, "wrong: the path weighs 9, and the shortest weighs 5"),
        ({"answer": "soon"}, "Give one sequence of nodes"),
        ({"task": "cycle", "answer": "no"}, "wrong: the answer is yes"),
        ({"task": "matching", "hosts": 3}, "`hosts` is 3"),
        ({"task": "gnn", "features": [[1]], "layers": 1}, "`features` has 1"),
        ({"task": "gnn", "features": [[1], [1], [1, 2]], "layers": 1}, "the same length"),
        ({"task": "gnn", "features": [[1], [1], [1]], "layers": 0}, "`layers` is 0"),
        ({"task": "link_prediction", "edges": []}, "needs `answer`"),
        (CLASSES | {"labels": [0, 0, 1]}, "shows the class of the target"),
        (CLASSES | {"labels": [0, None]}, "`labels` has 2 entries"),
        (CLASSES | {"labels": [-1, 0, None]}, "`labels` has -1"),
        ('{"task": "cycle", "nodes": 3,', "not valid JSON"),
        ("[0, 1]", "expected a JSON object"),
        ('{"a":' * 100_000, "not valid JSON"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_row_is_refused_with_its_file_and_line(tmp_path, change, message):
    path = saved(tmp_path, GOOD, "", change if isinstance(change, str) else GOOD | change)
    with pytest.raises(UserError) as refusal:
        read_questions(path)
    assert str(refusal.value).startswith(f"{path}, line 3: ")
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"\n", "holds no questions"), (b"PAR1 cut", "damaged Parquet"), (b'[{"a": 1}', "cut short")],
)
def test_an_empty_or_unfinished_file_is_refused(tmp_path, content, message):
    (tmp_path / "q").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_questions(tmp_path / "q")


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 7) | st.floats() | st.text("0[],->y", max_size=5),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(row=st.sampled_from(ROWS), data=st.data())
def test_any_value_in_any_field_gives_a_question_or_a_clear_error(tmp_path_factory, row, data):
    changed = row | {data.draw(st.sampled_from(sorted(row))): data.draw(VALUES)}
    path = saved(tmp_path_factory.getbasetemp(), changed)
    try:
        (question,) = read_questions(path)
    except UserError as error:
        assert str(error).startswith(f"{path}, line 1: ")
    else:
        assert parse_question(question.to_row(), "again") == question


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ('cycle;3;"[[0,1]]" ;8\ncycle;3;"[];8\ncycle;4;[];8\n', "line 3: a quote is left open"),
        ("cycle;3;[];800\ncycle;4;[];1.200\n", "line 3: 1.200 tokens can be a fraction"),
    ],
)
def test_a_table_with_two_readings_is_refused(tmp_path, rows, message):
    (tmp_path / "q.csv").write_text("task;nodes;edges;tokens\n" + rows)
    with pytest.raises(UserError, match=message):
        read_questions(tmp_path / "q.csv")
