"""Generated sets on other families of graphs, and on one-way edges."""

import json
from collections import Counter

import networkx as nx
import pytest

from dynamictrf.digest import digest, digest_bytes
from dynamictrf.errors import UserError
from dynamictrf.grading import grade
from dynamictrf.problems import PROBLEMS
from dynamictrf.problems.families import FAMILIES
from dynamictrf.problems.generation import generate
from dynamictrf.problems.graphs import to_networkx
from dynamictrf.readers.question_files import read_questions
from dynamictrf.stages.questions import evaluation_sets, probe_questions

GENERATED = [task for task, problem in PROBLEMS.items() if not problem.answer_is_given]
ONE_WAY = [task for task in GENERATED if PROBLEMS[task].one_way]
SHAPES = {
    "barabasi_albert": lambda g: nx.is_connected(g) and g.size() in (11, 20, 27),
    "watts_strogatz": lambda g: g.size() in (12, 24, 36),
    "tree": nx.is_tree,
    "grid": lambda g: any(nx.is_isomorphic(g, nx.grid_2d_graph(w, 12 // w)) for w in (2, 3)),
}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("tasks", "directed"), [(GENERATED, False), (ONE_WAY, True)])
def test_every_family_serves_every_problem(family, tasks, directed):
    questions = generate(tasks, 6, (3, 12), families=[family], directed=directed)
    for question in questions:
        PROBLEMS[question.task].validate(question)
        assert 3 <= question.nodes <= 12
        assert question.directed == (directed or PROBLEMS[question.task].directed)
        assert grade(question.with_answer(None), f"<answer>{question.answer}</answer>").correct
    verdicts = Counter((q.task, q.answer) for q in questions if q.answer in ("yes", "no"))
    assert set(verdicts.values()) == {3}


@pytest.mark.parametrize("family", SHAPES)
def test_a_family_has_its_shape_and_shuffled_numbers(family):
    questions = generate(["shortest_path"], 8, (12, 12), families=[family])
    assert all(SHAPES[family](to_networkx(question)) for question in questions)
    assert len({question.graph_id for question in questions}) == 8


def test_blocks_have_communities():
    graphs = [FAMILIES["blocks"](24, seed) for seed in range(5)]
    parts = map(nx.community.greedy_modularity_communities, graphs)
    assert min(map(nx.community.modularity, graphs, parts)) > 0.3


def test_families_take_turns_and_a_larger_set_extends_a_smaller():
    more, fewer = (generate(["cycle"], n, families=["tree", "erdos_renyi"]) for n in (12, 5))
    assert more[:5] == fewer
    assert set(Counter((q.family, q.answer) for q in more).values()) == {3}
    plain = generate(["cycle"], 6)
    assert [q.id for q in more if q.family == "erdos_renyi"] == [q.id for q in plain]
    assert generate(["cycle"], 6, families=["erdos_renyi"]) == plain


def test_a_family_that_gives_no_question_is_an_error():
    empty = {"empty": lambda nodes, seed: nx.empty_graph(nodes)}
    with pytest.raises(UserError, match=r"\(empty\) gave only 0 distinct cycle questions"):
        generate(["cycle"], 1, families=["empty"], known_families=empty)


def test_one_way_answers_agree_with_networkx():
    for q in generate(["cycle", "connectivity", "shortest_path"], 30, directed=True):
        graph = nx.empty_graph(q.nodes, nx.DiGraph)
        graph.add_weighted_edges_from((*edge, 1)[:3] for edge in q.edges)
        if q.task == "cycle":
            assert (q.answer == "no") == nx.is_directed_acyclic_graph(graph)
        elif q.task == "connectivity":
            assert (q.answer == "yes") == nx.has_path(graph, q.source, q.target)
        else:
            least = nx.dijkstra_path_length(graph, q.source, q.target)
            assert nx.path_weight(graph, list(map(int, q.answer.split("->"))), "weight") == least


def test_direction_is_refused_for_a_task_without_it_and_left_out_of_the_default():
    with pytest.raises(UserError, match="matching has no one-way form"):
        generate(["cycle", "matching"], 1, directed=True)
    assert len(generate(None, 1, directed=True)) == 5


def test_samples_are_connected_parts_of_the_users_graph(cli, tmp_path):
    whole = nx.disjoint_union(nx.karate_club_graph(), nx.path_graph(3))
    nx.write_edgelist(whole, tmp_path / "club.txt", data=False)
    flags = ["--task", "shortest_path", "--sample-from", tmp_path / "club.txt"]
    ran = cli("questions", "random", "-o", tmp_path / "q.csv", *flags, "--nodes", 5, 7)
    assert ran.status == 0, ran.err
    for question in read_questions(tmp_path / "q.csv"):
        graph = to_networkx(question)
        assert (question.family, 5 <= len(graph) <= 7, nx.is_connected(graph)) == ("sample", 1, 1)
        assert nx.isomorphism.GraphMatcher(whole, graph).subgraph_is_isomorphic()
    ran = cli("questions", "random", "-o", tmp_path / "q.csv", *flags, "--nodes", 40, 50)
    assert "has 34 nodes, and a sample needs at least 40" in ran.err


def test_the_evaluation_takes_the_probes_families_and_direction(study):
    ws = study.questions(families=["grid"], directed=True).ws
    for questions in (probe_questions(ws), probe_questions(ws), evaluation_sets(ws)["random"]):
        assert {(question.family, question.directed) for question in questions} == {("grid", True)}


DAG = {"task": "cycle", "nodes": 3, "edges": [[0, 1], [1, 2], [0, 2]]}


def read(tmp_path, row):
    (tmp_path / "q.jsonl").write_text(json.dumps(row))
    return read_questions(tmp_path / "q.jsonl")[0]


@pytest.mark.parametrize(("flag", "answer"), [(True, "no"), ("TRUE", "no"), (1, "no"), (0, "yes")])
def test_a_row_says_its_direction(tmp_path, flag, answer):
    question = read(tmp_path, DAG | {"directed": flag})
    assert question.answer == answer
    assert (question.id == read(tmp_path, DAG).id) == (answer == "yes")


def test_a_direction_that_the_task_implies_changes_no_id(tmp_path):
    row = DAG | {"task": "topological_sort"}
    assert read(tmp_path, row | {"directed": True}).to_row() == read(tmp_path, row).to_row()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"task": "hamilton_path", "directed": True}, "has no one-way form"),
        ({"task": "topological_sort", "directed": False}, "are always one-way"),
        ({"directed": "partly"}, "Give true or false"),
    ],
)
def test_a_direction_that_cannot_be_honoured_is_refused(tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, DAG | change)


def test_a_files_questions_stored_before_rows_had_a_direction_are_read_anew(study, tmp_path):
    path = tmp_path / "q.jsonl"
    path.write_text(json.dumps(DAG | {"directed": True}))
    ws = study.questions(file=str(path), per_task=None, nodes=None, tasks=None).ws
    recipe = {"file": digest_bytes(path.read_bytes()), "seed": 0, "generator": 1}
    ws.begin()
    ws.records.write(
        f"questions/{digest(recipe)}.jsonl", json.dumps(DAG | {"answer": "yes"}).encode()
    )
    assert [question.answer for question in probe_questions(ws)] == ["no"]
