import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from dynamictrf.graph.graph import Graph
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.selection.calibration import learn
from dynamictrf.graph.selection.labels import Example
from dynamictrf.graph.selection.learned import Learned
from tests.support.fleet import FLEET, fleet_examples

NAMES = ("Ivy", "Cole", "Grace", "Holden", "Barnaby", "Lysander")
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


def test_a_name_that_is_only_like_a_nodes_may_be_another_and_is_declined():
    people = [
        *((f"{a} {b}", f"Yard {len(a)}") for a in NAMES for b in NAMES),
        ("Eric Lund", "Oslo"),
    ]
    index = GraphIndex(Graph.from_triples((who, "lives_in", where) for who, where in people))
    examples = [Example(f"Where does {who} live?", (where,)) for who, where in people[:-1]]
    selector = learn(index, examples)[0]
    assert selector.direct(index, "Where does Eric Lund live?").answer == ["Oslo"]
    assert "graph lacks" in selector.direct(index, "Where does Erica Lund live?").declined

    moved = GraphIndex(replace(index.graph, lapsed=np.arange(len(people)) == len(people) - 1))
    assert "has ended" in selector.direct(moved, "Where does Eric Lund live?").declined


def test_it_declines_where_held_out_examples_show_it_to_be_often_wrong():
    def example(n):
        sisters = [f"Ship {m}" for m in range(n % 12, 60, 12) if m != n]
        return Example(f"Which are the sisters of Ship {n}?", tuple(sisters[: 4 - (n % 4 == 0)]))

    found = learned(example(n) for n in range(40) if n % 12 > 2)(
        "Which are the sisters of Ship 41?"
    )
    assert found.answer is None and 0.5 < found.confidence < 0.85


STAFF = [
    row
    for n in range(1, 120)
    for row in (
        (f"Clerk {n}", "reports_to", f"Clerk {n // 3}"),
        (f"Clerk {n}", "lives_in", f"Town {n % 7}"),
        (f"Town {n % 7}", "located_in", f"Land {n % 7 % 2}"),
        (f"Clerk {n}", "hired_by", f"Agency {n % 5}"),
        (f"Clerk {n}", "start_year", f"{1900 + n}"),
    )
]


def staff_examples(clerks):
    for n in clerks:
        boss = n // 3
        yield Example(f"Who does Clerk {n} report to?", (f"Clerk {boss}",))
        yield Example(f"Who is the manager of Clerk {n}?", (f"Clerk {boss}",))
        yield Example(f"Where does Clerk {n} live?", (f"Town {n % 7}",))
        yield Example(f"Where does the manager of Clerk {n} live?", (f"Town {boss % 7}",))
        yield Example(f"Who hired Clerk {n}?", (f"Agency {n % 5}",))
        yield Example(f"Who was Clerk {n} hired by?", (f"Agency {n % 5}",))
        yield Example(f"When did Clerk {n} start?", (f"{1900 + n}",))
        yield Example(f"What land is the home of Clerk {n} in?", (f"Land {n % 7 % 2}",))


@pytest.fixture(scope="module")
def staff():
    index = GraphIndex(Graph.from_triples(sorted(set(STAFF))))
    saved = json.dumps(learn(index, list(staff_examples(range(11, 21))))[0].to_json())
    return index, Learned.from_json(json.loads(saved))


def test_a_relation_among_one_kind_of_node_is_answered_as_the_examples_word_it(staff):
    index, trained = staff
    for example in staff_examples([31]):
        assert trained.direct(index, example.text).answer == list(example.answers)
        assert trained.selector(index).select(example.text, 80).sure


@pytest.mark.parametrize(
    ("text", "needed"),
    [
        ("Who reports to Clerk 31?", ("Clerk 94", "reports_to", "Clerk 31")),
        ("Who is Clerk 31 the manager of?", ("Clerk 94", "reports_to", "Clerk 31")),
        ("Who does the manager of Clerk 31 report to?", ("Clerk 10", "reports_to", "Clerk 3")),
        ("What land does Clerk 31 live in?", ("Town 3", "located_in", "Land 1")),
        ("When was Clerk 31 hired?", ("Clerk 31", "start_year", "1931")),
    ],
)
def test_the_examples_words_in_other_roles_are_declined_and_shown_more(staff, text, needed):
    index, trained = staff
    assert trained.direct(index, text).answer is None
    part = trained.selector(index).select(text, 80).part(80)
    assert needed in index.graph.triples(part.edges)


@pytest.mark.parametrize(
    "text",
    [
        "Where did Clerk 31 live?",
        "Where has Clerk 31 lived?",
        "Where did Clerk 31 use to live?",
        "Where will Clerk 31 live?",
        "Who was the manager of Clerk 31?",
        "Who was the manager of Clerk 31 before?",
        "Who did Clerk 31 report to?",
        "Who hires Clerk 31?",
        "When does Clerk 31 start?",
    ],
)
def test_a_question_about_another_time_than_the_examples_is_declined(staff, text):
    index, trained = staff
    assert trained.direct(index, text).answer is None


def test_the_tense_of_one_relation_says_nothing_of_another():
    rows = [(f"Shop {n}", "owned_by", f"Firm {n % 5}") for n in range(40)]
    rows += [(f"Shop {n}", "founded_by", f"Clerk {n % 7}") for n in range(40)]
    examples = [
        Example(text.format(head), (tail,))
        for head, relation, tail in rows[:15] + rows[40:55]
        for text in (
            ("Who owns {}?", "Who is {} owned by?", "Who runs {}?")
            if relation == "owned_by"
            else ("Who founded {}?", "Who was {} founded by?")
        )
    ]
    index = GraphIndex(Graph.from_triples(rows))
    answer = partial(learn(index, examples)[0].direct, index)
    assert answer("Who is Shop 31 owned by?").answer == ["Firm 1"]
    assert answer("Who founded Shop 31?").answer == ["Clerk 3"]
    assert answer("Who runs Shop 31?").answer == ["Firm 1"]
    for verb in ("owned", "ran"):
        assert "past tense" in answer(f"Who {verb} Shop 31?").declined
    assert answer("Who was Shop 31 owned by?").answer is None
