import io
from itertools import combinations
from xml.etree import ElementTree

import pytest
from PIL import Image
from pygraphviz import AGraph

from benchmarks.pictures import Faults, faults
from dynamictrf.problems import PROBE_TASKS
from dynamictrf.problems.generation import generate
from dynamictrf.question import Question, SmallGraph, TaskInputs
from dynamictrf.trfs.names import LAYOUTS, Style, gitqa_styles
from dynamictrf.trfs.pictures.geometry import Curve, parse_point
from dynamictrf.trfs.pictures.rendering import lay_out, scale, to_png
from dynamictrf.trfs.pictures.source import PICTURES_VERSION, named_picture
from dynamictrf.trfs.prompts import Presenter
from tests.support.shown_questions import QUESTIONS

VERSIONS = pytest.mark.parametrize("version", range(1, PICTURES_VERSION + 1))


def laid_out(question, trf, version=PICTURES_VERSION):
    picture = Presenter(pictures_version=version).prompt(question, trf).picture
    return lay_out(picture.source, picture.engine, version=picture.version)


def texts(graph):
    drawn = ElementTree.fromstring(graph.draw(format="svg", prog="nop2"))
    nodes = drawn.iterfind(".//{*}g[@class='node']")
    return [[line.text for line in node.iterfind("{*}text")] for node in nodes]


@VERSIONS
@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_nodes_overlap_and_no_edge_crosses_a_node(layout, version):
    for question in generate(PROBE_TASKS, 1, nodes=(10, 14)):
        assert faults(laid_out(question, layout, version)) == Faults(0, 0, 0), question


def test_the_geometry_check_finds_faults_where_there_are_some():
    graph = AGraph(
        string="""graph { node [shape=circle]
        0 [pos="0,0"] 1 [pos="100,10"] 2 [pos="200,0"] 3 [pos="210,10"]
        0 -- 2 [pos="18,0 60,0 140,0 182,0"] }"""
    )
    assert faults(graph) == Faults(overlapping_nodes=1, edges_through_nodes=1, touching_weights=0)


@VERSIONS
def test_a_dense_graph_keeps_its_labels_large_under_dot(version):
    graph = laid_out(
        Question("cycle", SmallGraph(20, tuple(combinations(range(20), 2)))), "dot", version
    )
    image = Image.open(io.BytesIO(to_png(graph, version)))
    assert max(image.size) <= 1024
    assert scale(graph) > 0.55


@VERSIONS
@pytest.mark.parametrize("layout", LAYOUTS)
def test_opposite_arcs_are_apart_and_each_carries_its_capacity_in_its_colour(layout, version):
    pairs = list(combinations(range(7), 2))
    edges = [(u, v, 10 * u + v) for pair in pairs for u, v in (pair, pair[::-1])]
    graph = laid_out(
        Question("max_flow", SmallGraph(7, tuple(edges)), TaskInputs(source=0, target=1)),
        layout,
        version,
    )
    labels = {node.attr["label"]: node.attr for node in graph.nodes()}
    lines = {(u, v): Curve.parse(graph.get_edge(u, v).attr["pos"]).points(1) for u, v, _ in edges}
    for u, v, capacity in edges:
        label, line = labels[str(capacity)], lines[u, v]
        assert label["fontcolor"] == graph.get_edge(u, v).attr["color"]
        assert min(abs(point - parse_point(label["pos"])) for point in line) < 5  # in its box
        assert min(abs(point - line[len(line) // 2]) for point in lines[v, u]) > 3
    assert faults(graph).touching_weights == 0


@VERSIONS
def test_a_chain_is_not_drawn_as_a_sliver(version):
    chain = Question("cycle", SmallGraph(30, tuple((node, node + 1) for node in range(29))))
    assert Image.open(io.BytesIO(to_png(laid_out(chain, "dot", version), version))).size == (
        256,
        1024,
    )


@VERSIONS
def test_each_of_gitqas_styles_looks_different(version):
    question = QUESTIONS["shortest_path"]
    pngs = {
        to_png(laid_out(question, style.name, version), version)
        for style in gitqa_styles(question.task)
    }
    assert len(pngs) == 14


@VERSIONS
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "question",
    [
        Question("cycle", SmallGraph(1, ())),
        Question("cycle", SmallGraph(3, ())),
        Question(
            "max_flow", SmallGraph(2, ((0, 0, 0), (0, 1, 0.25))), TaskInputs(source=0, target=1)
        ),
    ],
    ids=["one node", "no edges", "a loop"],
)
def test_the_smallest_graphs_are_drawn_whole(question, layout, version):
    shown = [text for (text,) in texts(laid_out(question, layout, version))]
    assert shown == [*map(str, range(question.nodes)), *(str(edge[2]) for edge in question.edges)]


def test_names_are_shown_as_they_are_and_mean_nothing_to_graphviz():
    names = ['a"]; 7 -- 8', "end\\", '\\"', "<b>x</b>", "\\N \\l", "&lt;", "node", "007", "Zürich"]
    picture = named_picture([*names, "two\nlines\x1b"], [(0, 1)], Style("neato"), directed=False)
    graph = lay_out(picture.source, picture.engine)
    assert graph.edges() == [("0", "1")]
    assert texts(graph) == [[name] for name in [*names, "two lines\\x1b"]]


def test_long_names_that_differ_at_the_end_stay_different():
    names = [f"https://example.org/{'path/' * 30}{number}" for number in (1, 2)]
    picture = named_picture(names, [(0, 1)], Style("dot"), directed=True)
    first, second = texts(lay_out(picture.source, picture.engine))
    assert first != second
    assert len(first) == 4
