"""A selector that has seen only generated questions, on questions in other words."""

import pytest

from dynamictrf.generating.questions import generate
from dynamictrf.graph.bounds import Bounds
from dynamictrf.graph.graph import Graph
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.selection.calibration import learn
from dynamictrf.graph.selection.labels import Example
from dynamictrf.graph.selection.learned import Learned
from dynamictrf.trfs.showing import show

WIDE = "triples@wide"
VERBS = "audits funds insures ships tests imports stores rents grades"


@pytest.fixture(scope="module")
def index():
    triples = [(f"Service {n}", "owned by", f"Team {n % 12}") for n in range(60)]
    triples += [(f"Service {n}", "calls", f"Service {n + 1}") for n in range(59)]
    triples += [(f"Service {n}", "stores data in", f"Base {n % 7}") for n in range(60)]
    return GraphIndex(Graph.from_triples(triples))


@pytest.fixture(scope="module")
def learned(index):
    examples = [
        Example(q.text, q.answers, keys=frozenset([q.split_key]), generated=True)
        for q in generate(index, 250, 0)
    ]
    return Learned.from_json(learn(index, examples)[0].to_json())


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("Which squad owns Service 30?", "Team 6"),
        ("Which datastore is behind the service that Service 30 calls?", "Base 3"),
    ],
)
def test_a_relation_in_other_words_is_still_shown(index, learned, text, answer):
    question = show(index, text, Bounds(), learned, routes=[WIDE])
    shown, around = question.graph, show(index, text, Bounds("neighbourhood")).graph
    assert answer in shown.names and len(shown.edges) < len(around.edges)
    assert not shown.complete
    assert len(question.variants[WIDE].graph.edges) > len(shown.edges)


def test_a_question_with_no_known_word_is_shown_every_relation(index, learned):
    shown = show(index, "Which squad looks after Service 30?", Bounds(), learned).graph
    assert {"Team 6", "Base 2", "Service 29", "Service 31"} <= set(shown.names)


def test_direct_answers_a_generated_wording(index, learned):
    assert learned.direct(index, "Who owns Service 30?").answer == ["Team 6"]


@pytest.mark.parametrize(
    "text",
    [
        "Who owns Team 3?",
        "What is the owner of Service 30 called?",
        "What calls the things that Service 30 calls?",
    ],
)
def test_direct_declines_known_words_in_a_new_order(index, learned, text):
    assert learned.direct(index, text).answer is None


def test_an_unnamed_first_step_is_guessed_where_the_named_one_leads_to_many_relations():
    trades = [f"{verb} {ware} for" for verb in VERBS.split() for ware in ("steel", "glass", "tea")]
    triples = [(f"Person {n}", "works for", f"Firm {n % 40}") for n in range(80)]
    triples += [(f"Person {n}", "reports to", f"Person {(n + 33) % 80}") for n in range(80)]
    triples += [(f"Firm {n}", t, f"Client {n} {t[:9]}") for n in range(40) for t in trades]
    index = GraphIndex(Graph.from_triples(triples))
    examples = [Example(q.text, q.answers, generated=True) for q in generate(index, 100, 0)]

    shown = show(index, "Where does Person 3's manager work?", Bounds(), learn(index, examples)[0])

    assert "Firm 36" in shown.graph.names
