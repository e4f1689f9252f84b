import tarfile
from itertools import pairwise
from statistics import fmean

import pytest

from dynamictrf.readers.nlgraph import read_nlgraph
from dynamictrf.readers.question_files import read_questions
from tests.support.shared import public_data

FILES = {
    "connectivity/graph/easy/full/graph0.txt": "3 1 1\n0 1\n1 0\n0 2\n",
    "cycle/graph/hard/full/graph0.txt": "3 3\n0 1\n1 2\n2 0\n",
    "cycle/graph/easy/full/graph10.txt": "3 2\n0 1\n1 2\n",
    "cycle/graph/easy/full/graph2.txt": "4 1\r\n0 1\r\n\r\n",
    "cycle/graph/easy/standard/graph0.txt": "9 0\n",
    "topology/graph/medium/full/graph0.txt": "3 2\n2 0\n0 1\n",
    "shortest_path/graph/easy/full/graph0.txt": "3 3\n0 1 1\n1 2 1\n0 2 5\n2 0\n",
    "flow/graph/easy/full/graph0.txt": "3 3\n0 1 4\n1 2 3\n2 0 9\n0 2\n3\n",
    "matching/graph/easy/full/graph0.txt": "2 1 2\n0 2\n1 2\n1\n",
    "hamilton/graph/easy/full/graph0.txt": "3 2\n0 2\n2 1\n",
    "GNN/graph/easy/full/graph0.txt": "2 1 2\n0 1\n1 0 \n0 1 \n0 1 \n1 0 \n1 0 \n0 1 \n",
    "GNN/graph/hard/full/graph0.txt": "2 1 2\n0 1\n1 1 \n0 1 \n1 1 \n0 1 \n",
}


@pytest.fixture
def checkout(tmp_path):
    for name, text in FILES.items():
        path = tmp_path / "NLGraph" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    return tmp_path


@pytest.mark.parametrize("inner", ["", "NLGraph"])
def test_every_task_is_imported_with_its_difficulty_and_answer(cli, checkout, inner):
    assert cli("questions", "nlgraph", checkout / inner, "-o", checkout / "q.jsonl").status == 0
    questions = read_questions(checkout / "q.jsonl")
    assert [(q.task, q.difficulty, q.nodes, q.answer) for q in questions] == [
        ("connectivity", "easy", 3, "yes"),
        ("connectivity", "easy", 3, "no"),
        ("cycle", "easy", 4, "no"),
        ("cycle", "easy", 3, "no"),
        ("cycle", "hard", 3, "yes"),
        ("topological_sort", "medium", 3, "2->0->1"),
        ("shortest_path", "easy", 3, "2->1->0"),
        ("max_flow", "easy", 3, "3"),
        ("matching", "easy", 3, "1"),
        ("hamilton_path", "easy", 3, "0->2->1"),
        ("gnn", "easy", 2, "0: [0, 1]; 1: [1, 0]"),
        ("gnn", "hard", 2, "0: [0, 1]; 1: [1, 1]"),
    ]


def test_the_standard_set_is_imported_and_absent_tasks_are_named(cli, checkout):
    ran = cli("questions", "nlgraph", checkout, "--set", "standard", "-o", checkout / "q.jsonl")
    assert [question.nodes for question in read_questions(checkout / "q.jsonl")] == [9]
    assert "no standard graphs for: connectivity, topological_sort" in ran.err


def test_a_folder_that_is_not_a_checkout_is_refused(cli, tmp_path):
    ran = cli("questions", "nlgraph", tmp_path, "-o", tmp_path / "q.jsonl")
    assert ran.status == 2
    assert "Name a checkout" in ran.err


@pytest.mark.parametrize(
    ("folder", "text", "message"),
    [
        ("cycle", "", "line 1: the file ends"),
        ("cycle", "3 2\n0 1\n", "line 3: the file ends"),
        ("cycle", "3 2\n0 x\n1 2\n", 'line 2: expected an edge\'s two nodes, not "0 x"'),
        ("cycle", "3 2\n0 3\n1 2\n", "line 2: there is no node 3"),
        ("cycle", "3 2\n0 1\n1 0\n", "line 3: The edge 1-0 is there twice"),
        ("cycle", "3 1\n0 1\n1 2\n", "line 3: expected the end"),
        ("connectivity", "3 1 1\n0 1\n0 2\n0 1\n", 'line 3: `answer` is "yes", which is wrong'),
        ("flow", "2 1\n0 1 4\n0 1\n5\n", 'line 4: `answer` is "5", which is wrong'),
        ("GNN", "2 1 1\n0 1\n1\n0\n0\n1\n", "line 6: `answer`"),
    ],
)
def test_a_malformed_file_is_refused_with_its_name_and_line(cli, checkout, folder, text, message):
    path = checkout / "NLGraph" / folder / "graph/easy/full/graph7.txt"
    path.write_text(text)
    ran = cli("questions", "nlgraph", checkout, "-o", checkout / "q.jsonl")
    assert ran.status == 2
    assert f"{path}, {message}" in ran.err
    assert not (checkout / "q.jsonl").exists()


def path_weight(question):
    weights = {frozenset(edge[:2]): edge[2] for edge in question.edges}
    return sum(weights[frozenset(s)] for s in pairwise(map(int, question.answer.split("->"))))


@pytest.mark.slow
def test_the_full_set_has_the_published_counts_sizes_and_answers(tmp_path):
    """The counts and sizes of the first seven are Table A12 of the DynamicTRF paper."""
    with tarfile.open(public_data("nlgraph-full.tar.xz")) as archive:
        archive.extractall(tmp_path, (m for m in archive if "/full/" in m.name), filter="data")
    published = {
        "connectivity": (16_410, 25.01, 95.46, lambda q: q.answer == "yes", 8_205),
        "cycle": (4_100, 23.42, 23.66, lambda q: q.answer == "yes", 2_050),
        "topological_sort": (2_910, 21.86, 114.10, lambda q: "->" in q.answer, 2_910),
        "shortest_path": (1_560, 13.65, 23.99, path_weight, 24_252),
        "max_flow": (1_500, 13.90, 49.16, lambda q: int(q.answer), 33_342),
        "matching": (1_860, 21.13, 51.03, lambda q: int(q.answer), 18_041),
        "hamilton_path": (900, 13.24, 45.05, lambda q: q.answer.startswith("0->"), 900),
        "gnn": (1_040, 10.94, 14.69, lambda q: q.inputs.layers, 1_040),
    }
    for task, (count, nodes, edges, measure, total) in published.items():
        questions = read_nlgraph(tmp_path, [task])
        assert len(questions) == count
        assert round(fmean(q.nodes for q in questions), 2) == nodes
        assert round(fmean(len(q.edges) for q in questions), 2) == edges
        assert sum(map(measure, questions)) == total
