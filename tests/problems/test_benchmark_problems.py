"""The problems beyond the paper's, held against networkx or brute force."""

from collections import Counter
from itertools import combinations, pairwise, permutations, product
from statistics import fmean

import networkx as nx
import pytest

from dynamictrf.errors import UserError
from dynamictrf.grading import chance, grade
from dynamictrf.problems import PROBLEMS
from dynamictrf.problems.base import NoAnswerError
from dynamictrf.problems.generation import generate
from dynamictrf.question import Question, SmallGraph, TaskInputs
from tests.support.problem_checks import accepted, cases, of_size, subsets

ADDED = list(PROBLEMS)[10:]
LIMITED = [task for task in ADDED if PROBLEMS[task].max_nodes]
COUNTS = {
    "node_degree": lambda graph, q: len(graph[q.source]),
    "node_count": lambda graph, q: graph.order(),
    "edge_count": lambda graph, q: graph.size(),
    "components": lambda graph, q: len({frozenset(nx.bfs_tree(graph, node)) for node in graph}),
    "triangles": lambda graph, q: sum(nx.triangles(graph).values()) // 3,
}


@pytest.mark.parametrize("task", COUNTS)
def test_a_count_agrees_with_networkx(task):
    for graph, question in cases(task, 12):
        right = COUNTS[task](graph, question)
        assert accepted(question, [right - 1, right, right + 1]) == {right}


def test_edge_existence():
    for graph, q in cases("edge_existence"):
        assert accepted(q, ["yes", "no"]) == {"yes" if q.target in graph[q.source] else "no"}


def test_neighbors():
    for graph, q in cases("neighbors", 5):
        assert accepted(q, subsets(graph)) == {tuple(sorted(graph[q.source]))}


def test_common_neighbors():
    for graph, q in cases("common_neighbors", 5):
        right = sorted(nx.common_neighbors(graph, q.source, q.target))
        assert accepted(q, subsets(graph)) == {tuple(right)}


def assert_accepts(question, answers, right):
    if right:
        assert accepted(question, answers) == right
    else:
        with pytest.raises(NoAnswerError):
            PROBLEMS[question.task].solve(question)


def test_diameter():
    for graph, question in cases("diameter", 12):
        longest = nx.floyd_warshall_numpy(graph, weight=None).max()
        assert_accepts(question, range(12), {longest} - {float("inf")})


def test_every_largest_clique_is_right():
    for graph, question in cases("max_clique", 6):
        cliques = (tuple(sorted(nodes)) for nodes in nx.enumerate_all_cliques(graph))
        assert accepted(question, subsets(graph)) == of_size(max, cliques)


def test_every_largest_independent_set_is_right():
    for graph, question in cases("independent_set", 6):
        apart = (nodes for nodes in subsets(graph) if not graph.subgraph(nodes).size())
        assert accepted(question, subsets(graph)) == of_size(max, apart)


def lightest(weights):
    return {answer for answer, weight in weights.items() if weight == min(weights.values())}


def test_every_lightest_spanning_tree_is_right():
    for graph, question in cases("spanning_tree", 5):
        pairs = list(combinations(graph, 2))
        answers = [edges for n in (-2, -1, 0) for edges in combinations(pairs, len(graph) + n)]
        trees = (graph.edge_subgraph(e) for e in combinations(graph.edges, len(graph) - 1))
        weights = {
            tuple(sorted(tuple(sorted(edge)) for edge in tree.edges)): tree.size("weight")
            for tree in trees
            if len(tree) == len(graph) and nx.is_tree(tree)
        }
        assert_accepts(question, answers, lightest(weights))


def test_every_shortest_tour_is_right_with_or_without_its_return():
    for graph, question in cases("tsp", 5):
        tours = [(*order, order[0]) for order in permutations(graph)]
        best = lightest(
            {t: nx.path_weight(graph, t, "weight") for t in tours if nx.is_path(graph, t)}
        )
        assert_accepts(question, [*tours, *permutations(graph)], best | {t[:-1] for t in best})
        assert_accepts(question.with_inputs(source=1), tours, {t for t in best if t[0] == 1})


def test_every_colouring_with_the_fewest_colours_is_right():
    problem = PROBLEMS["coloring"]
    for graph, question in cases("coloring", 5, 25):
        question = question.with_answer(problem.solve(question))
        assert grade(question, f"<answer>{question.answer}</answer>").correct
        every = list(product(*(range(node + 1) for node in graph)))
        proper = [c for c in every if all(c[u] != c[v] for u, v in graph.edges)]
        fewest = min(len(set(colours)) for colours in proper)
        right = [c for c in every if problem.fault(question, dict(enumerate(c))) is None]
        assert right == [colours for colours in proper if len(set(colours)) == fewest]


@pytest.mark.parametrize("colours", [3, 4, 5])
def test_a_graph_with_no_triangle_may_need_many_colours(colours):
    graph = nx.mycielski_graph(colours)
    found = PROBLEMS["coloring"].solution(
        Question("coloring", SmallGraph(len(graph), tuple(graph.edges)))
    )
    assert len(set(found.values())) == colours
    assert all(found[u] != found[v] for u, v in graph.edges)


@pytest.mark.parametrize("family", ["erdos_renyi", "tree"])
@pytest.mark.parametrize("task", ADDED)
def test_no_constant_guess_does_well(task, family):
    questions = generate([task], 30, (3, 11 if task == "tsp" else 18), families=[family])
    ((commonest, _),) = Counter(question.answer for question in questions).most_common(1)
    score = fmean(grade(q, f"<answer>{commonest}</answer>").correct for q in questions)
    most = 0.5 if commonest in ("yes", "no") else 0.3
    assert score <= most
    assert 0 <= fmean(map(chance, questions)) <= most


@pytest.mark.parametrize("task", LIMITED)
def test_a_graph_past_the_limit_is_refused_and_none_is_generated(task):
    limit = PROBLEMS[task].max_nodes
    edges = tuple((u, v, 1) for u, v in pairwise(range(limit + 1)))
    with pytest.raises(UserError, match=f"up to {limit:,} nodes"):
        PROBLEMS[task].validate(Question(task, SmallGraph(limit + 1, edges)))
    if limit < 200:
        assert generate([task], 1, (limit, 200), families=["tree"])[0].nodes == limit
        with pytest.raises(UserError, match=f"up to {limit} nodes"):
            generate([task], 1, (limit + 1, 200))


@pytest.mark.parametrize("task", ["node_degree", "coloring", "independent_set"])
def test_a_loop_that_makes_the_question_unclear_is_refused(task):
    with pytest.raises(UserError, match="from 1 to itself"):
        PROBLEMS[task].validate(
            Question(task, SmallGraph(2, ((0, 1), (1, 1))), TaskInputs(source=1))
        )


@pytest.mark.parametrize("seed", range(6))
def test_a_largest_clique_of_many_nodes_is_as_large_as_networkx_finds(seed):
    graph = nx.gnp_random_graph(35, 0.15 * (seed + 1), seed)
    found = PROBLEMS["max_clique"].solution(
        Question("max_clique", SmallGraph(35, tuple(graph.edges)))
    )
    assert len(found) == nx.max_weight_clique(graph, None)[1]
    assert all(graph.has_edge(*pair) for pair in combinations(found, 2))


def test_many_separate_parts_are_no_harder_than_one():
    rings = nx.disjoint_union_all([nx.cycle_graph(5)] * 12)
    question = Question("independent_set", SmallGraph(60, tuple(rings.edges)))
    assert len(PROBLEMS["independent_set"].solution(question)) == 24
    parts = nx.disjoint_union_all([*[nx.complete_graph(3)] * 9, nx.mycielski_graph(4)])
    colours = PROBLEMS["coloring"].solution(
        Question("coloring", SmallGraph(38, tuple(parts.edges)))
    )
    assert len(set(colours.values())) == 4


def test_a_search_for_colours_that_runs_out_of_steps_says_so(monkeypatch):
    monkeypatch.setattr("dynamictrf.problems.coloring.MAX_STEPS", 50)
    with pytest.raises(NoAnswerError, match="stopped after 50 steps"):
        PROBLEMS["coloring"].solve(
            Question("coloring", SmallGraph(23, tuple(nx.mycielski_graph(5).edges)))
        )
