"""Questions and helpers for the tests that read and grade replies."""

import json

import pytest
from hypothesis import strategies as st

from dynamictrf.grading import grade
from dynamictrf.question import KnownAnswer, Question, SmallGraph, TaskInputs

WEIGHTED = ((0, 1, 1), (1, 3, 2), (0, 2, 4), (2, 3, 3), (3, 4, 6))
LINKED = Question(
    "connectivity",
    SmallGraph(5, ((0, 1), (1, 2), (3, 4))),
    TaskInputs(source=0, target=2),
    KnownAnswer.of("yes"),
)
CYCLE = Question("cycle", SmallGraph(4, ((0, 1), (1, 2), (2, 0))), known=KnownAnswer.of("yes"))
PATH = Question(
    "shortest_path",
    SmallGraph(5, WEIGHTED),
    TaskInputs(source=0, target=3),
    KnownAnswer.of("0->1->3"),
)
ORDER = Question(
    "topological_sort", SmallGraph(4, ((2, 0), (0, 3), (3, 1))), known=KnownAnswer.of("2->0->3->1")
)
TOUR = Question(
    "hamilton_path",
    SmallGraph(4, ((0, 2), (2, 1), (1, 3))),
    TaskInputs(source=0),
    KnownAnswer.of("0->2->1->3"),
)
FLOW = Question(
    "max_flow",
    SmallGraph(4, ((0, 1, 4), (1, 3, 5), (0, 2, 6), (2, 3, 3))),
    TaskInputs(source=0, target=3),
    KnownAnswer.of("7"),
)
PAIRS = Question(
    "matching",
    SmallGraph(6, ((0, 3), (1, 3), (2, 4), (2, 5))),
    TaskInputs(hosts=3),
    KnownAnswer.of("2"),
)
CLASS = Question(
    "node_classification",
    SmallGraph(2, ((0, 1),)),
    TaskInputs(target=0, labels=(None, 2)),
    KnownAnswer.of("Class 2"),
)
GNN = Question("gnn", SmallGraph(2, ((0, 1),)), TaskInputs(features=((0, 3), (1, 2)), layers=1))
BEST, SORTED = [0, 1, 3], [2, 0, 3, 1]
WORK = "Let me work through it.\nFirst I list the edges.\nThen I search them.\nThat is done.\n"


def tags(text):
    return f"<answer>{text}</answer>"


def cases(*rows):
    """Run a test on each row of a question, a reply and, if given, how the reply is parsed."""
    ids = [f"{question.task}:{reply[-50:]}" for question, reply, *_ in rows]
    return pytest.mark.parametrize(("question", "reply", "parsed")[: len(rows[0])], rows, ids=ids)


def own(text, answers, edges, match=None, relations=None):
    """Return an own question about the graph of these edges, which are pairs of names."""
    names = tuple(dict.fromkeys(name for edge in edges for name in edge))
    numbered = tuple((names.index(u), names.index(v)) for u, v in edges)
    answers = (answers,) if isinstance(answers, str) else answers and tuple(answers)
    graph = SmallGraph(len(names), numbered, names=names, relations=relations)
    return Question("own", graph, text, KnownAnswer(answers, match=match))


def asked(text, answer, facts):
    """Return an own question about facts such as "subject|relation|object", separated by "; "."""
    subjects, relations, objects = zip(*(f.split("|") for f in facts.split("; ")), strict=True)
    edges = list(zip(subjects, objects, strict=True))
    return own(text, answer and answer.split("|"), edges, relations=relations)


def texts_of(pieces):
    """Return a strategy for short texts of these pieces and of any characters."""
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=12).map("".join)


def assert_has_a_verdict(text, questions):
    for question in questions:
        for reply in (text, tags(text)):
            verdict = grade(question, reply)
            assert json.dumps(verdict.parsed, allow_nan=False)
            assert verdict.reason
            assert verdict.parsed is not None or not verdict.correct
