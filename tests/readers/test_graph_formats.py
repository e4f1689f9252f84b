import gzip
import json

import networkx as nx
import pygraphviz
import pytest
from openpyxl import Workbook

from dynamictrf.errors import UserError
from dynamictrf.readers.graphs import ReadOptions, merge, read_listing
from tests.support.graph_files import (
    FORMATS,
    ROADS,
    WITH_DIRECTION,
    edges_of,
    links_of,
    matrix_market,
    network,
    saved,
    undirected,
)
from tests.support.shared import public_data


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_format_gives_the_same_graph_gzipped_or_misnamed(read, suffix):
    content = FORMATS[suffix]()
    assert links_of(read(content, f"g.{suffix}")) == undirected(ROADS)
    assert links_of(read(gzip.compress(content), f"g.{suffix}.gz")) == undirected(ROADS)
    assert links_of(read(content, "download")) == undirected(ROADS)


@pytest.mark.parametrize("suffix", WITH_DIRECTION)
def test_a_format_keeps_its_direction_lone_nodes_and_attributes(read, suffix):
    written = network(nx.DiGraph)
    written.add_node("Island", club="red")
    graph = read(WITH_DIRECTION[suffix](written), f"g.{suffix}")
    assert edges_of(graph) == {(u, v): w for u, v, w in ROADS}
    assert graph.attributes["club"][graph.numbers["Island"]] == "red"
    assert graph.notes == ()


@pytest.mark.parametrize("suffix", ["graphml", "gml", "dot", "json"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_format_survives_a_windows_editor(read, suffix, encoding):
    text = FORMATS[suffix]().decode().replace("\n", "\r\n")
    assert links_of(read(text.encode(encoding), f"g.{suffix}")) == undirected(ROADS)


@pytest.mark.parametrize(
    ("name", "nodes", "rows", "edges", "loops"),
    [
        ("ca-GrQc.txt", 5242, 28980, 14496, 12),
        ("ca-HepTh.txt.gz", 9877, 51971, 25998, 25),
        ("polblogs.gml", 1490, 19090, 19025, 3),
        ("cora.cites", 2708, 5429, 5278, 0),
    ],
)
def test_public_graphs_load_with_their_published_counts(name, nodes, rows, edges, loops):
    graph = merge(read_listing(public_data(f"real-graphs/{name}"), ReadOptions()), ReadOptions())
    assert (len(graph.names), graph.rows, len(graph.loops)) == (nodes, rows, loops)
    assert len(graph.edges) + loops == edges == rows - graph.duplicates - graph.reverses
    if name == "polblogs.gml":
        assert graph.directed and set(graph.attributes["value"]) == {"0", "1"}
        assert nodes - len({node for edge in graph.edges for node in edge}) == 266


def test_matrix_market_keeps_a_listed_zero_and_a_lone_node(read):
    graph = read(matrix_market(), "g.mtx")
    assert edges_of(graph) == {("1", "2"): 0.5, ("2", "3"): 0, ("3", "1"): 4}
    assert graph.names == ("1", "2", "3", "4")


@pytest.mark.parametrize(
    ("body", "edges"),
    [
        ("coordinate pattern symmetric\n% a\n3 3 2\n2 1\n3 2\n", [("1", "2"), ("2", "3")]),
        ("array real symmetric\n2 2\n0\n1.5\n0\n", [("1", "2", 1.5)]),
    ],
)
def test_a_symmetric_matrix_market_file_is_undirected(read, body, edges):
    assert links_of(read(f"%%MatrixMarket matrix {body}", "g.mtx")) == undirected(edges)


def test_dot_is_read_as_graphviz_reads_it(read):
    source = r"""/* a comment */ strict digraph "G 1" {
        rankdir = LR; node [shape=box]; edge [weight=2]  // defaults
        a -> b -> {c d} [weight=1.5]
        subgraph cluster_x { edge [weight=7]; e:port:n -> "f \"g\"" }
        "h" + "i" -> a; -1.5 -> Zürich; lone
        subgraph { b; c } -> e
    }"""
    reference = pygraphviz.AGraph(string=source)
    graph = read(source, "g.gv")
    assert set(graph.names) == set(reference.nodes())
    weights = {tuple(edge): float(edge.attr["weight"]) for edge in reference.edges()}
    assert edges_of(graph) == weights


def test_dot_labels_are_names_and_weights(read):
    source = 'graph { a [label="Old\\nTown"]; b [label=<<b>Mill</b>>]; a -- b [label="4 km"] }'
    assert links_of(read(source, "g.dot")) == undirected([("Old Town", "Mill", 4)])


def test_an_undirected_edge_in_a_directed_file_runs_both_ways(read):
    source = """<graphml><key id="w" for="edge" attr.name="weight"><default>2</default></key>
    <graph edgedefault="directed"><node id="A"/><node id="B"/><node id="C"/>
    <edge source="A" target="B"/><edge source="B" target="C" directed="false"/></graph></graphml>"""
    assert edges_of(read(source, "g.xml")) == {("A", "B"): 2, ("B", "C"): 2, ("C", "B"): 2}


@pytest.mark.parametrize(
    "data",
    [
        {
            "nodes": [{"name": "A"}, {"name": "B"}],
            "links": [{"source": 0, "target": 1, "value": 3}],
        },
        {"edges": [{"from": "A", "to": "B", "weight": 3}]},
        {"elements": {"edges": [{"data": {"id": "1", "source": "A", "target": "B", "w": 3}}]}},
        [["A", "B", 3]],
    ],
)
def test_json_from_other_tools_is_read(read, data):
    assert links_of(read(json.dumps(data), "g.json")) == undirected([("A", "B", 3)])


def test_networkx_default_edge_list_is_read(read):
    content = saved(lambda file: nx.write_edgelist(nx.Graph([("A", "B", {"weight": 3})]), file))
    assert links_of(read(content, "g.edgelist")) == undirected([("A", "B", 3)])


def workbook(**sheets):
    book = Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        sheet["B3"].number_format = "000"
    return saved(book.save)


def test_a_workbook_is_read_as_it_is_shown(read):
    roads = [[None, "Roads"], [None, "From", "To"], [None, 7, 8.0]]
    content = workbook(Notes=[["Author", "the office"]], Roads=roads)
    assert links_of(read(content, "g.xlsx")) == undirected([("007", "8")])


def test_two_sheets_of_edges_need_a_choice(read):
    content = workbook(Old=[["From", "To"], ["A", "B"]], New=[["From", "To"], ["A", "C"]])
    with pytest.raises(UserError, match=r"'Old', 'New'\.\nChoose with --sheet"):
        read(content, "g.xlsx")
    assert read(content, "g.xlsx", sheet="New").names == ("A", "C")
