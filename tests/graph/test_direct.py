import json
from functools import partial

import pytest

from dynamictrf.graph.graph import Graph
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.selection.calibration import learn
from dynamictrf.graph.selection.labels import Example
from dynamictrf.graph.selection.learned import Learned
from tests.support.fleet import FLEET, fleet_examples

TWINS = [
    ("Swift (tug)", "p1", "Yard 1"),
    ("Swift (ferry)", "p1", "Yard 2"),
    ("Hulk", "p2", "Line 1"),
]


def learned(examples):
    index = GraphIndex(Graph.from_triples(FLEET + TWINS))
    saved = json.loads(json.dumps(learn(index, list(examples))[0].to_json()))
    return partial(Learned.from_json(saved).direct, index)


@pytest.fixture(scope="module")
def answer():
    return learned(fleet_examples(range(16)))


def test_a_question_like_the_examples_is_answered_with_no_model(answer):
    for example in fleet_examples([41, 58]):
        found = answer(example.text)
        assert (found.answer, found.declined) == (sorted(example.answers), None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("How many are the sisters of Ship 41?", "'how'"),
        ("Who built Ship 41 after 1990?", "'after'"),
        ("Who has not built Ship 41?", "word"),
        ("Why are the sisters of Ship 41 based?", "'why'"),
        ("Who captains Ship 41?", "'captains'"),
        ("Which are the sisters of Ship 41 based Port 3?", "node"),
        ("Are the sisters of Ship 41 based?", "worded"),
        ("Who built the sisters of the sisters of Ship 41?", "path|relation|steps"),
        ("Who built Swift?", "several"),
        ("Who built Hulk?", "relation|path"),
        ("Who built the zeppelin?", "no path"),
    ],
)
def test_a_question_that_may_ask_something_else_is_declined(answer, text, cause):
    found = answer(text)
    assert found.answer is None
    assert any(part in found.declined for part in cause.split("|"))


def test_it_declines_where_held_out_examples_show_it_to_be_often_wrong():
    def example(n):
        sisters = [f"Ship {m}" for m in range(n % 12, 60, 12) if m != n]
        return Example(f"Which are the sisters of Ship {n}?", tuple(sisters[: 4 - (n % 4 == 0)]))

    found = learned(example(n) for n in range(40) if n % 12 > 2)(
        "Which are the sisters of Ship 41?"
    )
    assert found.answer is None and 0.5 < found.confidence < 0.85
