"""Link and class questions: what they report, and that they never show their own answer."""

import gzip
from collections import Counter
from statistics import fmean

import networkx as nx
import pytest

from dynamictrf.errors import UserError
from dynamictrf.grading import reference_rules
from dynamictrf.problems.graphs import class_neighbourhood, cut_out, link_neighbourhood, neighbours
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.readers import held_out
from dynamictrf.readers.graphs import ReadOptions, merge, read_listing
from dynamictrf.readers.labels import read_labels
from dynamictrf.readers.question_files import read_questions
from dynamictrf.trfs.names import PAPER_TRFS
from dynamictrf.trfs.prompts import Presenter
from tests.support.shared import public_data

GRAPH = nx.random_partition_graph([150, 150], 0.05, 0.004, seed=1)
NAMES = [f"p{node:03}" for node in GRAPH]
CLASSES = {name: node // 150 for node, name in enumerate(NAMES)}


@pytest.fixture
def edge_file(tmp_path):
    """Every link in both directions, one of them twice, and a loop."""
    rows = [f"{NAMES[u]} {NAMES[v]}" for u, v in GRAPH.to_directed().edges]
    (tmp_path / "g.txt").write_text("\n".join([*rows, rows[0], "p007 p007"]))
    return tmp_path / "g.txt"


def read_simple(path, options):
    return merge(read_listing(path, options), options, weighted=False)


@pytest.fixture
def graph(edge_file):
    return read_simple(edge_file, ReadOptions(directed=True))


@pytest.fixture
def numberings(monkeypatch):
    """Which node of the graph each node of each question is. Questions do not keep this."""
    seen = []

    def recording(*arguments):
        number, edges = cut_out(*arguments)
        seen.append(sorted(number, key=number.get))
        return number, edges

    monkeypatch.setattr(held_out, "cut_out", recording)
    return seen


def test_no_asked_link_is_shown_in_any_question_in_either_direction(graph, numberings):
    questions = list(held_out.link_questions(graph, 0, 30))
    assert [q.answer for q in questions] == ["yes", "no"] * (GRAPH.number_of_edges() // 10)
    asked, shown = set(), set()
    for question, node in zip(questions, numberings, strict=True):
        pair = (node[question.source], node[question.target])
        assert GRAPH.has_edge(*pair) == (question.answer == "yes")
        asked.add(frozenset(pair))
        shown |= {frozenset((node[u], node[v])) for u, v in question.edges}
    assert not asked & shown
    assert all(GRAPH.has_edge(*edge) for edge in shown)
    assert 0.7 < len(shown) / GRAPH.number_of_edges() < 0.81


def test_no_asked_nodes_class_is_shown_in_any_question(graph, numberings):
    questions = list(held_out.class_questions(graph, CLASSES, 0, 30))
    asked, shown = set(), set()
    for question, node in zip(questions, numberings, strict=True):
        assert question.answer == f"Class {node[question.target] // 150}"
        asked.add(node[question.target])
        shown |= {(node[i], c) for i, c in enumerate(question.inputs.labels) if c is not None}
    assert len(asked) == 30
    assert not asked & {node for node, _ in shown}
    assert all(label == node // 150 for node, label in shown)


def prompts(question):
    return [Presenter().prompt(question, trf) for trf in (*PAPER_TRFS, "dot+set")]


def test_changing_the_targets_class_in_the_data_changes_no_trf(graph, numberings):
    before = next(held_out.class_questions(graph, CLASSES, 0, 30))
    target = NAMES[numberings[0][before.target]]
    after = next(held_out.class_questions(graph, CLASSES | {target: 7}, 0, 30))
    assert after.answer == "Class 7" != before.answer
    assert prompts(after) == prompts(before)


def test_a_linked_pair_looks_the_same_in_every_trf_as_if_it_had_no_link(graph):
    linked = next(held_out.link_questions(graph, 0, 30))
    assert prompts(linked) == prompts(linked.with_answer("no"))
    drawn = linked.with_graph(edges=(*linked.edges, (linked.source, linked.target)))
    assert all(a != b for a, b in zip(prompts(linked), prompts(drawn), strict=True))


def test_node_numbers_say_nothing_though_the_file_is_sorted_by_class(graph):
    places = {"Class 0": [], "Class 1": []}
    for seed in range(10):
        for question in held_out.class_questions(graph, CLASSES, seed, 30):
            places[question.answer].append(question.target / (question.nodes - 1))
    assert [fmean(own) for own in places.values()] == pytest.approx([0.5, 0.5], abs=0.07)


def test_a_hub_leaves_room_for_the_other_end():
    around = neighbours(104, [(0, n) for n in range(2, 101)] + [(1, n) for n in (101, 102, 103)])
    kept = link_neighbourhood(around, 0, 1, 10, SeededRandom(seed=0))
    assert (kept[:2], len(set(kept))) == ([0, 1], 10)
    assert {101, 102, 103} <= set(kept)


def test_a_class_question_samples_five_neighbours_in_each_of_two_hops():
    tree = nx.balanced_tree(7, 3)
    kept = class_neighbourhood(neighbours(len(tree), tree.edges), 0, 100, SeededRandom(seed=0))
    hops = nx.single_source_shortest_path_length(tree, 0)
    assert Counter(hops[node] for node in kept) == {0: 1, 1: 5, 2: 25}


def test_links_reports_what_it_merged_and_ignores_the_order_of_rows(cli, edge_file, tmp_path):
    def make(count, *flags):
        ran = cli("questions", "links", edge_file, "-o", out, "--count", count, *flags)
        return ran.err, read_questions(out)

    out = tmp_path / "q.jsonl"
    report, questions = make(10, "--max-nodes", 8)
    assert f"1 repeated row and {GRAPH.number_of_edges():,} reverse rows" in report
    assert "Dropped 1 loop" in report
    assert (len(questions), max(q.nodes for q in questions)) == (10, 8)
    edge_file.write_text("\n".join(reversed(edge_file.read_text().split("\n"))))
    assert make(20, "--max-nodes", 8)[1][:10] == questions
    assert make(10, "--max-nodes", 8, "--seed", 1)[1] != questions
    assert "gives only" in make(9999)[0]


@pytest.mark.parametrize(
    ("rows", "out", "message"),
    [("a b\nb c\nc a", "q.jsonl", "a pair without one"), ("a b\nb c", "g.txt", "is an input")],
)
def test_links_refuses_what_it_cannot_do(cli, tmp_path, rows, out, message):
    (tmp_path / "g.txt").write_text(rows)
    ran = cli("questions", "links", tmp_path / "g.txt", "-o", tmp_path / out)
    assert (ran.status, (tmp_path / "g.txt").read_text()) == (2, rows)
    assert message in ran.err


def test_classes_reads_citeseers_layout_and_reports_ids_without_a_partner(cli, edge_file, tmp_path):
    rows = [(name, "AI" if label else "DB") for name, label in CLASSES.items()][2:]
    content = "".join(f"{n}\t" + "0\t1\t" * 40 + f"{c}\n" for n, c in [("ghost", "AI"), *rows])
    labels, out = tmp_path / "g.content.gz", tmp_path / "q.jsonl"
    labels.write_bytes(gzip.compress(content.encode()))
    ran = cli("questions", "classes", edge_file, "--labels", labels, "-o", out)
    assert "Dropped 1 label for ids that are not in the graph ('ghost')" in ran.err
    assert "No label for 2 nodes" in ran.err
    assert "Classes: 0 = AI, 1 = DB." in ran.err
    assert len(read_questions(out)) == 29


@pytest.fixture
def labels_in(tmp_path):
    def read(text):
        (tmp_path / "g.txt").write_text("1 2\n2 3\n3 0\n")
        (tmp_path / "l.csv").write_text(text)
        graph = read_simple(tmp_path / "g.txt", ReadOptions())
        return read_labels(str(tmp_path / "l.csv"), graph).classes

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1 red\n2 blue\n3 red\n",
        "# by colour\n1\tdark red\n2\tdark blue\n3\tdark red\n0\tNA\n",
        "Colours\n\nnode;colour\n1;red\n2;blue\n3;red\n3;red\n0;\n",
        "1.0,dark red\n2.0,dark blue\n3.0,dark\u00a0red\n",
        "class,node\nred,1\nblue,2\nred,3\n",
        ",node,label\n0,3,10.0\n1,1,10\n2,2,9.0\n3,0,\n",
        "index,node,class\n0,3,red\n1,1,red\n2,0,\n3,2,blue\n",
        "Colours\nUnnamed: 0,who,class\n0,3,red\n1,1,red\n2,0,\n3,2,blue\n",
        "0,3,red\n1,1,red\n2,0,\n3,2,blue\n",
        "rank,node,class\n3,0,\n0,1,red\n1,2,blue\n2,3,red\n",
        "Id,Label,class,degree\n1,Ann,red,1\n2,Bo,blue,2\n3,Cy,red,2\n",
    ],
)
def test_a_table_of_labels_may_be_laid_out_in_many_ways(labels_in, text):
    assert labels_in(text) == {"1": 1, "2": 0, "3": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 red\n2 blue\n1 blue\n", "line 3: '1' has the class 'blue' here and 'red' earlier"),
        ("a red\nb blue\n", "names none of the graph's nodes"),
        ("red\nblue\n", "needs two columns"),
        ("1 red\n2 red\n", "gives 1 class to 2 nodes"),
        ("2,1,red\n3,2,blue\n1,3,red\n", "nodes could be in column 1 or 2"),
        ("id,a,b\n1,x,p\n2,x,q\n3,y,q\n", "could be in 'a', 'b'"),
    ],
)
def test_labels_that_cannot_serve_are_refused(labels_in, text, message):
    with pytest.raises(UserError, match=message):
        labels_in(text)


def test_an_unknown_attribute_is_refused_with_those_that_there_are(cli, tmp_path):
    nx.write_graphml(nx.karate_club_graph(), tmp_path / "g.graphml")
    command = ("questions", "classes", tmp_path / "g.graphml", "-o", tmp_path / "q.jsonl")
    assert "attributes are: club" in cli(*command, "--labels", "clubs").err
    assert "0 = Mr. Hi, 1 = Officer" in cli(*command, "--labels", "club").err


@pytest.mark.parametrize(
    ("name", "labels", "report"),
    [
        ("ca-GrQc.txt", None, ["5,242 nodes and 14,484 links", "12 loops"]),
        ("ca-HepTh.txt.gz", None, ["9,877 nodes and 25,973 links", "25 loops"]),
        ("polblogs.gml", "value", ["1,490 nodes", "19,090 rows", "266 nodes with no link"]),
        ("cora.cites", "cora.content.gz", ["2,708 nodes and 5,278 links", "6 = Theory"]),
    ],
)
def test_the_papers_graphs_are_read_as_downloaded(cli, tmp_path, monkeypatch, name, labels, report):
    monkeypatch.chdir(public_data("real-graphs"))
    command = ("classes", name, "--labels", labels) if labels else ("links", name)
    ran = cli("questions", *command, "--count", 100, "-o", tmp_path / "q.jsonl")
    assert all(fact in ran.err for fact in report), ran.err
    questions = read_questions(tmp_path / "q.jsonl")
    assert len(questions) == 100
    assert fmean(score for q in questions for score in reference_rules(q).values()) > 0.7
