"""The solvers and checkers, held against brute force."""

from fractions import Fraction
from itertools import combinations, pairwise, permutations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dynamictrf.errors import UserError
from dynamictrf.grading import chance, grade, reference_rules
from dynamictrf.problems import PROBLEMS
from dynamictrf.problems.base import NoAnswerError, SearchTimeoutError
from dynamictrf.problems.hamilton_path import HamiltonPath
from dynamictrf.question import KnownAnswer, Question, SmallGraph, TaskInputs

exhaustive = settings(max_examples=60, deadline=None, derandomize=True)
NAMES = ["Depot", "Mill", "Store", "Port"].__getitem__


@st.composite
def questions(draw, task, most=6):
    nodes = draw(st.integers(3, most))
    pairs = list((permutations if PROBLEMS[task].directed else combinations)(range(nodes), 2))
    edges = draw(st.lists(st.sampled_from(pairs), unique=True, min_size=draw(st.integers(0, 3))))
    if PROBLEMS[task].weighted:
        edges = [(*edge, draw(st.sampled_from([0, 0.1, 0.2, 0.3, 1, 2]))) for edge in edges]
    ends = (0, nodes - 1) if "target" in PROBLEMS[task].required else ()
    return Question(task, SmallGraph(nodes, tuple(edges)), TaskInputs(*ends))


def steps(question):
    weights = {edge[:2]: Fraction(str(edge[-1])) for edge in question.edges}
    return weights | {(v, u): weight for (u, v), weight in weights.items()}


def sequences(question):
    nodes = range(question.nodes)
    return [order for size in nodes for order in permutations(nodes, size + 1)]


def walks(question):
    allowed = steps(question)
    return [path for path in sequences(question) if all(s in allowed for s in pairwise(path))]


def accepted(question, answer):
    return grade(question, f"<answer>{answer}</answer>").correct


def assert_accepts_exactly(question, right):
    problem = PROBLEMS[question.task]
    if right:
        question = question.with_answer(problem.solve(question))
        assert accepted(question, question.answer)
    else:
        with pytest.raises(NoAnswerError):
            problem.solve(question)
    assert {s for s in sequences(question) if problem.fault(question, list(s)) is None} == right


@exhaustive
@given(questions("connectivity", 5))
def test_connectivity(question):
    linked = any((p[0], p[-1]) == (0, question.target) for p in walks(question))
    assert (accepted(question, "yes"), accepted(question, "no")) == (linked, not linked)


@exhaustive
@given(questions("cycle", 5))
def test_cycle(question):
    cyclic = any(len(p) > 2 and (p[-1], p[0]) in steps(question) for p in walks(question))
    assert (accepted(question, "yes"), accepted(question, "no")) == (cyclic, not cyclic)


@exhaustive
@given(questions("topological_sort", 5))
def test_every_valid_order_is_accepted_and_no_other(question):
    orders = permutations(range(question.nodes))
    right = {o for o in orders if all(o.index(u) < o.index(v) for u, v in question.edges)}
    assert_accepts_exactly(question, right)


@exhaustive
@given(questions("shortest_path", 5))
def test_every_tied_shortest_path_is_accepted_and_no_other(question):
    weight = steps(question)
    paths = [p for p in walks(question) if (p[0], p[-1]) == (0, question.target)]
    lengths = {path: sum(weight[step] for step in pairwise(path)) for path in paths}
    assert_accepts_exactly(question, {p for p in paths if lengths[p] == min(lengths.values())})


@exhaustive
@given(questions("hamilton_path", 5), st.sampled_from([None, 0, 2]))
def test_every_hamilton_path_is_accepted_and_no_other(question, source):
    right = {p for p in walks(question) if len(p) == question.nodes and source in (None, p[0])}
    assert_accepts_exactly(question.with_inputs(source=source), right)


@exhaustive
@given(questions("max_flow"))
def test_the_maximum_flow_is_the_minimum_cut(question):
    sides = ((True, *inner, False) for inner in product([True, False], repeat=question.nodes - 2))
    cut = min(
        sum(Fraction(str(w)) for u, v, w in question.edges if near[u] and not near[v])
        for near in sides
    )
    assert PROBLEMS["max_flow"].solve(question) == f"{float(cut):g}"
    assert accepted(question, float(cut))
    assert not accepted(question, float(cut) + 0.001)


@exhaustive
@given(st.sets(st.tuples(st.integers(0, 3), st.integers(4, 7))))
def test_matching(edges):
    question = Question("matching", SmallGraph(8, tuple(sorted(edges))), TaskInputs(hosts=4))
    size = max(len(edges & set(enumerate(tasks))) for tasks in permutations(range(4, 8)))
    assert [n for n in range(6) if accepted(question, n)] == [size]


@exhaustive
@given(questions("gnn"), st.integers(1, 3))
def test_message_passing_multiplies_by_the_adjacency_matrix(question, layers):
    nodes = range(question.nodes)
    features = tuple((node, node % 2 - 0.5) for node in nodes)
    question = question.with_inputs(features=features, layers=layers)
    matrix = np.array([[int((u, v) in steps(question)) for v in nodes] for u in nodes])
    rows = (np.linalg.matrix_power(matrix, layers) @ features).tolist()
    assert accepted(question, rows)
    assert not accepted(question, rows[:-1])
    assert not accepted(question, [*rows[:-1], [rows[-1][0] + 1, rows[-1][1]]])


def test_paths_that_differ_only_by_float_rounding_tie():
    question = Question(
        "shortest_path",
        SmallGraph(3, ((0, 1, 0.1), (1, 2, 0.2), (0, 2, 0.3))),
        TaskInputs(source=0, target=2),
    )
    assert accepted(question, "0->2")
    assert accepted(question, "0->1->2")


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (
            Question("shortest_path", SmallGraph(3, ((0, 1, -2),)), TaskInputs(source=0, target=1)),
            "Depot-Mill has a negative weight, -2",
        ),
        (
            Question("max_flow", SmallGraph(3, ((0, 1),)), TaskInputs(source=0, target=1)),
            "Depot-Mill has no weight",
        ),
        (
            Question("shortest_path", SmallGraph(3, ((0, 1, 2),)), TaskInputs(source=0, target=2)),
            "no path from Depot to Store",
        ),
        (
            Question("topological_sort", SmallGraph(3, ((1, 2), (2, 1)))),
            "cycle: Mill -> Store -> Mill",
        ),
        (
            Question("hamilton_path", SmallGraph(3, ((0, 1), (1, 2))), TaskInputs(source=1)),
            "no Hamilton path from Mill",
        ),
        (
            Question("matching", SmallGraph(3, ((0, 1),)), TaskInputs(hosts=2)),
            "Depot-Mill joins two hosts",
        ),
        (
            Question("link_prediction", SmallGraph(3, ((1, 0),)), TaskInputs(source=0, target=1)),
            "Depot-Mill is already in the graph",
        ),
    ],
)
def test_a_question_with_no_answer_is_explained_in_the_callers_names(question, message):
    with pytest.raises(UserError, match=message):
        PROBLEMS[question.task].validate(question, NAMES)
        PROBLEMS[question.task].solve(question, NAMES)


@pytest.mark.parametrize(
    ("task", "answer", "reason"),
    [
        ("shortest_path", "0->3", "Depot-Port is not an edge"),
        ("shortest_path", "0->9->3", "there is no node 9"),
        ("shortest_path", "0->1", "the path must run from node Depot to node Port"),
        ("shortest_path", "0->1->3", "the path weighs 6, and the shortest weighs 3"),
        ("topological_sort", "1->0->2->3", "node Depot must come before node Mill"),
        ("topological_sort", "0->1->3", "node Store is missing"),
        ("hamilton_path", "0->1->2->3->1", "node Mill comes more than once"),
        ("hamilton_path", "3->2->1->0", "the path must start at node Depot"),
    ],
)
def test_a_verdict_says_what_is_wrong(task, answer, reason):
    question = Question(
        task,
        SmallGraph(4, ((0, 1, 1), (1, 2, 1), (2, 3, 1), (1, 3, 5))),
        TaskInputs(source=0, target=3),
    )
    assert grade(question, f"<answer>{answer}</answer>", NAMES).reason == reason


def test_the_hamilton_search_gives_up_at_its_time_limit():
    lopsided = Question("hamilton_path", SmallGraph(42, tuple(product(range(20), range(20, 42)))))
    with pytest.raises(SearchTimeoutError, match="unknown whether"):
        HamiltonPath(time_limit_s=0.05).solve(lopsided)
    assert grade(lopsided, "<answer>0->20</answer>").reason == "node 1 is missing"


def test_the_hamilton_search_is_not_bound_by_the_recursion_limit():
    line = Question("hamilton_path", SmallGraph(1100, tuple(pairwise(range(1100)))))
    assert accepted(line, PROBLEMS["hamilton_path"].solve(line))


STAR = ((0, 1), (0, 2), (0, 3))


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        (Question("cycle", SmallGraph(4, STAR)), 0.5),
        (Question("topological_sort", SmallGraph(4, STAR)), 6 / 24),
        (
            Question(
                "shortest_path",
                SmallGraph(3, ((0, 1, 1), (1, 2, 1))),
                TaskInputs(source=0, target=2),
            ),
            0,
        ),
        (
            Question(
                "shortest_path",
                SmallGraph(3, ((0, 1, 1), (1, 2, 1))),
                TaskInputs(source=0, target=1),
            ),
            1,
        ),
        (
            Question(
                "max_flow", SmallGraph(3, ((0, 1, 4), (1, 2, 1))), TaskInputs(source=0, target=2)
            ),
            1 / 5,
        ),
        (Question("matching", SmallGraph(5, ((0, 2),)), TaskInputs(hosts=2)), 1 / 2),
        (Question("hamilton_path", SmallGraph(4, STAR)), 1 / 8),
    ],
)
def test_chance(question, expected):
    assert chance(question) == pytest.approx(expected)


def classed(*labels):
    return Question(
        "node_classification",
        SmallGraph(4, STAR),
        TaskInputs(target=0, labels=labels),
        KnownAnswer.of("Class 1"),
    )


@pytest.mark.parametrize(
    ("question", "rules"),
    [
        (Question("cycle", SmallGraph(4, ((0, 1), (1, 2), (0, 2)))), {"edges >= nodes": 0}),
        (Question("cycle", SmallGraph(4, STAR)), {"edges >= nodes": 1}),
        (
            Question("matching", SmallGraph(4, ((0, 2), (1, 2))), TaskInputs(hosts=2)),
            {"smaller side": 0},
        ),
        (
            Question(
                "link_prediction",
                SmallGraph(4, STAR),
                TaskInputs(source=1, target=2),
                KnownAnswer.of("yes"),
            ),
            {"common neighbours": 1},
        ),
        (
            Question(
                "link_prediction",
                SmallGraph(4, STAR),
                TaskInputs(source=1, target=2),
                KnownAnswer.of("no"),
            ),
            {"common neighbours": 0},
        ),
        (classed(None, 1, 1, 0), {"neighbours' majority": 1}),
        (classed(None, 1, 0, None), {"neighbours' majority": 0.5}),
        (classed(None, 2, 0, 0), {"neighbours' majority": 0}),
        (Question("topological_sort", SmallGraph(4, STAR)), {}),
    ],
)
def test_reference_rules(question, rules):
    assert reference_rules(question) == rules
