"""Files in the shapes that other tools write."""

import json
import re

import pygraphviz
import pytest

from dynamictrf import ask
from dynamictrf.errors import UserError
from tests.support.graph_files import edges_of, undirected

CHAIN = {("Ore", "Bar"), ("Bar", "Nail")}


def node(key, name):
    return {"identity": key, "labels": ["Good"], "properties": {"name": name}}


def made_into(key, start, end):
    return {"identity": key, "start": start, "end": end, "type": "MAKES", "properties": {}}


def apoc(key, start, end):
    ends = {"start": {"id": start, "labels": ["Good"]}, "end": {"id": end, "labels": ["Good"]}}
    return {"type": "relationship", "id": key, "label": "MAKES", **ends}


def yed_node(key, label):
    labels = f'<y:NodeLabel hasText="false"/><y:NodeLabel>{label}<y:LabelModel/></y:NodeLabel>'
    return f'<node id="{key}"><data key="d0"><y:ShapeNode>{labels}</y:ShapeNode></data></node>'


def yed_edge(u, v, source="none", target="standard"):
    line = f'<y:PolyLineEdge><y:Arrows source="{source}" target="{target}"/></y:PolyLineEdge>'
    return f'<edge source="{u}" target="{v}"><data key="d1">{line}</data></edge>'


def yed(*parts):
    keys = '<key id="d0" for="node" yfiles.type="nodegraphics"/>'
    return f'<graphml>{keys}<graph edgedefault="directed">{"".join(parts)}</graph></graphml>'


YED = yed(
    '<node id="n0" yfiles.foldertype="folder"><data key="d0">'
    "<y:NodeLabel>Mill</y:NodeLabel></data>",
    f"<graph>{yed_node('n0::n0', 'Ore')}{yed_node('n0::n1', 'Bar')}</graph></node>",
    yed_node("n1", "Nail"),
    yed_edge("n0::n0", "n0::n1"),
    yed_edge("n1", "n0::n1", "standard", "none"),
)
GOODS = [node(n, name) for n, name in enumerate(["Ore", "Bar", "Nail"])]
APOC_GOODS = [{"type": "node", "id": str(g["identity"]), **g} for g in GOODS]
LINKS = [{"source": 0, "target": 1}, {"source": 1, "target": 2}]
ONE_WAY = {
    "yEd": YED,
    "yEd's GML": 'graph [ directed 1 node [ id 0 label "Mill" isGroup 1 ] '
    'node [ id 1 label "Ore" gid 0 ] node [ id 2 label "Bar" ] node [ id 3 label "Nail" ] '
    "edge [ source 1 target 2 ] edge [ source 2 target 3 ] ]",
    "GDF": "nodedef> name VARCHAR,label VARCHAR,color VARCHAR(32)\n"
    "7,\"Ore\",'1,2,3'\n8,'Bar','1,2,3'\n9,Nail\n"
    "edgedef> node1,node2,directed BOOLEAN default true\n7,8,true\n8,9\n",
    "Neo4j's import": "since:int,b:END_ID,a:START_ID\n2001,Bar,Ore\n2002,Nail,Bar\n",
    "APOC's CSV": "_id,_labels,name,_start,_end,_type,name\n"
    "5,:Good,Ore,,,,\n6,:Good,Bar,,,,\n7,:Good:Sold,Nail,,,,\n,,,5,6,MAKES,a\n,,,6,7,MAKES,b\n",
    "APOC's lines": "\n".join(map(json.dumps, [*APOC_GOODS, apoc(0, 0, 1), apoc(1, 1, 2)])),
    "APOC's object": json.dumps({"nodes": APOC_GOODS, "rels": [apoc(0, 0, 1), apoc(1, 1, 2)]}),
    "Neo4j's records": json.dumps(
        [{"n": GOODS[n], "r": made_into(n, n, n + 1), "m": GOODS[n + 1]} for n in (0, 1, 1)]
    ),
    "Neo4j's JavaScript driver": re.sub(
        r'("(?:identity|start|end)": )(\d)',
        r'\1{"low": \2, "high": 0}',
        json.dumps([GOODS, made_into(0, 0, 1), made_into(1, 1, 2)]),
    ),
    "Neo4j's nodes with no labels": json.dumps([*APOC_GOODS, apoc(0, 0, 1), apoc(1, 1, 2)]).replace(
        '"labels": ["Good"], ', ""
    ),
    "networkx 1": json.dumps(
        {"directed": True, "nodes": [{"id": n} for n in ("Ore", "Bar", "Nail")], "links": LINKS}
    ),
    "a directed comment": "# Directed graph: goods\n# From\tTo\nOre\tBar\nBar\tNail\n",
}
UNSTATED = {
    "Cytoscape": json.dumps(
        {
            "elements": [
                {"group": "edges", "data": {"id": "e", "source": "Ore", "target": "Bar"}},
                {"data": {"id": "Mill"}},
                *({"data": {"id": name, "parent": "Mill"}} for name in ("Ore", "Bar", "Nail")),
                {"data": {"source": "Bar", "target": "Nail"}},
            ]
        }
    ),
    "D3, simulated": json.dumps(
        {"links": [{"source": {"id": u}, "target": {"id": v}, "index": 3} for u, v in CHAIN]}
    ),
    "head and tail": "head,tail\nOre,Bar\nBar,Nail\n",
    "tail and head": "tail,head\nOre,Bar\nBar,Nail\n",
    "SIF": "Ore pp Bar\nBar pd Nail\n",
}


@pytest.mark.parametrize("way", ONE_WAY | UNSTATED)
def test_an_export_gives_its_named_nodes_and_arrows_and_no_weights(read, way):
    graph = read(ONE_WAY[way]) if way in ONE_WAY else read(UNSTATED[way], directed=True)
    assert (edges_of(graph).keys(), len(graph.names), graph.weights) == (CHAIN, 3, None)


def test_yed_shows_groups_as_attributes_and_direction_by_arrowheads(read):
    assert read(YED).attributes["group"] == ("Mill", "Mill", "")
    plain = read(
        yed(yed_node("n0", "Go"), yed_node("n1", "Go"), yed_edge("n0", "n1", target="none"))
    )
    assert (plain.directed, plain.names) == (False, ("Go (n0)", "Go (n1)"))


def test_a_nested_graph_has_its_own_default_direction(read):
    inner = '<graph edgedefault="undirected"><edge source="B" target="C"/></graph>'
    outer = (
        f'<graph edgedefault="directed"><node id="A">{inner}</node><edge source="A" target="B"/>'
    )
    graph = read(f"<graphml>{outer}</graph></graphml>")
    assert edges_of(graph).keys() == {("A", "B"), ("B", "C"), ("C", "B")}


def test_links_by_position_are_told_from_links_by_id(read):
    def ends(ids, **more):
        return set(edges_of(read(json.dumps({"nodes": ids, "links": LINKS[:1], **more}))))

    assert ends([2, 1, 0], directed=True) == {("0", "1")}
    assert ends([1, 2, 3], directed=True) == {("1", "2")}
    assert ends([2, 1, 0], directed=True, graph=[]) == {("2", "1")}


def test_sif_with_tabs_has_spaces_in_names_and_several_targets(read):
    graph = read("gene A\tbinds to\tgene B\tgene C\nlone gene\n", "g.sif")
    assert edges_of(graph) == undirected([("gene A", "gene B"), ("gene A", "gene C")])
    assert (graph.names[-1], graph.labelled.relations) == ("lone gene", ("binds to",))
    with pytest.raises(UserError, match=r"line 2.*lacks a relation"):
        read("A pp B\nB C\n", "g.sif")


def test_konect_states_direction_sides_and_which_column_is_the_weight(read):
    timed = "% asym posweighted\n% 4 4 4\n1 2 3 10\n2 3 1 20\n3 4 2 30\n4 1 5 40\n"
    assert edges_of(read(timed)) == {("1", "2"): 3, ("2", "3"): 1, ("3", "4"): 2, ("4", "1"): 5}
    assert read("% sym unweighted\n1 2 \n2 3 \n").notes == ()
    assert edges_of(read("% bip unweighted\n1 1\n2 1\n")) == undirected(
        [("L1", "R1"), ("L2", "R1")]
    )


def test_a_list_called_directed_with_every_edge_both_ways_is_undirected(read):
    assert not read("# Directed graph\n1\t2\n2\t1\n").directed


def test_neo4j_files_that_hold_no_edge_list_are_named(read):
    with pytest.raises(UserError, match="only Neo4j's nodes"):
        read("id:ID(Good),name,:LABEL\n1,Ore,Good\n")
    with pytest.raises(UserError, match="a Cypher script"):
        read("CREATE (a:Good)\nCREATE (a)-[:MAKES]->(b)\n")


def test_neo4j_ids_of_two_spaces_stay_apart(read):
    graph = read(":START_ID(Actor),:END_ID(Film),fee:float\n1,1,2.5\n")
    assert (edges_of(graph), graph.weight_name) == ({("Actor 1", "Film 1"): 2.5}, "fee")


@pytest.mark.parametrize(
    "source",
    [
        "digraph { subgraph s { a } subgraph s { b } c -> subgraph s { d } }",
        "digraph { subgraph s { a } subgraph t { subgraph s { b } } c -> subgraph s { } }",
        "digraph { edge [weight=1]; subgraph s { edge [weight=7] } a -> b; subgraph s { b -> c } }",
    ],
)
def test_a_reopened_subgraph_is_read_as_graphviz_reads_it(read, source):
    reference = pygraphviz.AGraph(string=source)
    edges = reference.edges()
    graph = read(source)
    assert edges_of(graph).keys() == set(map(tuple, edges))
    assert sorted(graph.weights or ()) == sorted(int(w) for e in edges if (w := e.attr["weight"]))


def test_the_layout_of_a_drawing_gives_no_weights(read):
    drawing = pygraphviz.AGraph(string="digraph { a -> b [label=go, xlabel=x, headlabel=h] }")
    drawing.layout("dot")
    graph = read(drawing.string())
    assert (graph.weights, graph.labelled.relations) == (None, ("go",))


@pytest.mark.parametrize(
    ("heading", "cell", "weighs"),
    [
        ("Year", "2019", False),
        ("published", "1998", False),
        ("time", "1700000100", False),
        ("time", "2024-03-01 10:00", False),
        ("createdAt", "17", False),
        ("line", "12", False),
        ("route_id", "12", False),
        ("Flight Number", "815", False),
        (None, "1700000100", False),
        ("km", "2019", True),
        ("time", "2019", True),
        ("cost per year", "2019", True),
        ("number of calls", "12", True),
        ("capacity", "1700000100", True),
        (None, "1000000000", True),
    ],
)
def test_years_timestamps_and_ids_are_no_weights_unless_named(read, heading, cell, weighs):
    text = (f"from,to,{heading}\n" if heading else "") + f"A,B,{cell}\n"
    assert (read(text).weights is not None) == weighs
    if cell.isdigit():
        assert read(text, weight="3").weights == (int(cell),)
        assert any("--weight" in note for note in read(text).notes) != weighs


@pytest.mark.parametrize(
    "text", ["from,to,fare,toll\nA,B,1,2\nB,C,3,4\n", "graph { A -- B [weight=2]; B -- C }"]
)
def test_weights_in_doubt_stop_only_a_question_that_needs_them(tmp_path, text):
    (tmp_path / "g").write_text(text)
    free = ask(tmp_path / "g", "Which node has the most neighbours?", dry_run=True)
    assert any("weights are left out" in note for note in free.notes)
    with pytest.raises(UserError, match="--weight"):
        ask(tmp_path / "g", "What is the shortest path from A to C?", dry_run=True)


def package(key, *needs):
    return {"key": key, "dependencies": list(needs)}


DEPENDENCIES = {
    "a table": "service,depends on\napp,lib\nlib,core\n",
    "its columns swapped": "depends on,service\nlib,app\ncore,lib\n",
    "labels": "from,to,type\napp,lib,DEPENDS_ON\nlib,core,DEPENDS_ON\n",
    "pipdeptree": r'digraph { app [label="app\n1.0"] lib [label="lib\n2.1rc1"] '
    r'core [label="core\n(missing)"] app -> lib [label="~=2.0"] lib -> core [style=dashed] }',
    "pipdeptree's JSON": json.dumps([package("app", package("lib", package("core")))]),
    "terraform": 'digraph { compound = "true" subgraph "root" { "[root] app (expand)" -> '
    '"[root] lib (expand)" -> "[root] core" } }',
    "terraform 1.7": 'digraph G { rankdir = "RL"; "a_b.app" -> "data.a_b.lib" -> "a_b.core" }',
    "Maven": 'digraph "x" { "g:app:jar:1" -> "g:lib:jar:2:compile" -> "g:core:jar:3:test" }',
    "Bazel": 'digraph mygraph { "//:app" -> "//x:lib" -> "@y//z:core" }',
    "CMake": 'digraph "p" { subgraph clusterLegend { legendNode0 -> legendNode1 } '
    "node0 [label=app] node1 [label=lib] node2 [label=core] node0 -> node1 -> node2 }",
    "Go": "x.test/app x.test/lib@v1.2.0\nx.test/lib@v1.2.0 x.test/core@v0.3.1\n",
}


@pytest.mark.parametrize("way", DEPENDENCIES)
def test_dependency_arrows_are_as_written_but_an_order_puts_dependencies_first(read, way):
    def arrows(**flags):
        graph = read(DEPENDENCIES[way], **flags)
        assert len(graph.names) == 3 and any("--reverse" in note for note in graph.notes)
        short = {
            name: part for name in graph.names for part in ("app", "lib", "core") if part in name
        }
        return graph.arrow, {(short[u], short[v]) for u, v in edges_of(graph)}

    written = "depends on", {("app", "lib"), ("lib", "core")}
    turned = "is needed by", {("lib", "app"), ("core", "lib")}
    assert arrows() == arrows(in_order=True, reverse=True) == written
    assert arrows(in_order=True) == arrows(reverse=True) == turned


@pytest.mark.parametrize("text", ["prerequisite,course\nA,B\n", "task,predecessor\nB,A\n"])
def test_some_headings_start_an_arrow_at_what_comes_first(read, text):
    assert (read(text).arrow, list(edges_of(read(text)))) == ("comes before", [("A", "B")])


def test_an_order_says_which_way_it_takes_arrows_of_unknown_meaning(read):
    graph = read('digraph { rankdir=LR; "raw_data.csv" -> "clean_data.csv" }', in_order=True)
    assert (graph.arrow, graph.edges) == (None, ((0, 1),))
    assert "puts 'raw_data.csv' first" in graph.notes[0] and "--reverse" in graph.notes[0]


def test_ask_follows_dependencies_as_written_unless_reversed(tmp_path):
    (tmp_path / "g.csv").write_text(DEPENDENCIES["a table"])

    def has_arrow(question, u, v, **flags):
        dry = ask(tmp_path / "g.csv", question, dry_run=True, trf="set", **flags)
        u, v = dry.nodes.index(u), dry.nodes.index(v)
        return f"({u}, {v})" in dry.prompt or f"{u} before {v}" in dry.prompt

    assert has_arrow("Can app reach core?", "app", "lib")
    assert has_arrow("Can app reach core?", "lib", "app", reverse=True)
    assert has_arrow("In what order do I install these?", "lib", "app")


@pytest.mark.parametrize(
    ("entries", "outcome"),
    [("1 2 0,5", 0.5), ("% a remark\n1 2 +2e1 ", 20), ("1 2 1.2.3", "line 3"), ("1 3 1", "Line 3")],
)
def test_matrix_market_numbers_are_read_whole_or_refused(read, entries, outcome):
    text = f"%%MatrixMarket matrix coordinate integer general\n2 2 1\n{entries}"
    if isinstance(outcome, str):
        with pytest.raises(UserError, match=outcome):
            read(text)
    else:
        assert read(text).weights == (outcome,)
