import json

import networkx as nx
import pytest

from dynamictrf.errors import UserError
from dynamictrf.readers.graphs import ReadOptions, graph_of_triples, merge, read_graph
from dynamictrf.readers.graphs.objects import from_networkx
from tests.support.graph_files import saved
from tests.support.shared import public_data

FACTS = [
    ("Ann", "manages", "Bo"),
    ("Ann", "mentors", "Bo"),
    ("Bo", "owns", "Café"),
    ("Café", "supplies", "Café"),
]


def triples(graph):
    graph = getattr(graph, "labelled", graph)
    return [(u, label or None, v) for u, label, v in graph.triples(range(graph.edge_count))]


def lines(form):
    return "".join(form.format(*fact) + "\n" for fact in FACTS)


def network(key):
    graph = nx.MultiDiGraph()
    graph.add_node("Ann", team="sales")
    graph.add_edges_from((u, v, {key: relation}) for u, relation, v in FACTS)
    return graph


WITH_ATTRIBUTES = {
    "graphml": saved(lambda file: nx.write_graphml(network("relation"), file)),
    "gexf": saved(lambda file: nx.write_gexf(network("label"), file)),
    "gml": saved(lambda file: nx.write_gml(network("type"), file)),
    "node-link": json.dumps(nx.node_link_data(network("predicate"), edges="links")),
    "dot": "digraph { Ann [team=sales]\n" + lines('{0} -> {2} [label="{1}", color=red]') + "}",
}
WRITTEN = WITH_ATTRIBUTES | {
    "bare tabs": lines("{}\t{}\t{}"),
    "arrows with labels last": lines("{0} -> {2}: {1}"),
    "arrows with labels inside": lines("{} --{}--> {}"),
    "arrows with labels in bars": lines("{} -->|{}| {}"),
    "patterns": lines("({})-[:{}]->({})"),
    "a date after them": lines("{}\t{}\t{}\t2014-03-01"),
    "dates from and to": "head,relation,tail,from,to\n" + lines("{},{},{},2019,"),
    "the label last": "person,film,role\n" + lines("{0},{2},{1}"),
    "names beside ids": "source_id,source_name,relation,target_id,target_name\n"
    + lines("9{0},{0},{1},9{2},{2}"),
    "bare pipes": lines("{}|{}|{}"),
    "bare spaces": lines("{} {} {}"),
    "subject": "Subject,Predicate,Object\n" + lines("{},{},{}"),
    "spo": "s;p;o\n" + lines("{};{};{}"),
    "head": "head_entity,relation,tail_entity\n" + lines("{},{},{}"),
    "relation last": "head,tail,relation\n" + lines("{0},{2},{1}"),
    "tail first": "tail,relation,head\n" + lines("{2},{1},{0}"),
    "a source beside them": "subject,predicate,object,source\n" + lines("{},{},{},wiki"),
    "unknown ends": "who,relationship,whom\n" + lines("{},{},{}"),
    "source": "source,target,relation,note\n" + lines("{0},{2},{1},checked"),
    "Gephi": "Source,Target,Type,Label\n" + lines("{0},{2},Directed,{1}"),
    "JSON rows": json.dumps(FACTS),
    "JSON in a code fence": f"```json\n{json.dumps(FACTS)}\n```\n",
    "JSON Lines": lines('{{"head": "{}", "relation": "{}", "tail": "{}"}}'),
    "Neo4j": ":START_ID,:END_ID,:TYPE\n" + lines("{0},{2},{1}"),
    "N-Triples": lines("<http://x.test/{}> <http://x.test/terms#{}> <http://x.test/{}> ."),
    "N-Quads": lines("<urn:x:{}> <urn:x:{}> <urn:x:{}> <urn:graph> ."),
    "TriG": "@prefix : <http://x.test/> .\n:g {\n" + lines(":{} :{} :{} .") + "}",
    "RDF 1.2": 'VERSION "1.2"\nPREFIX : <urn:x:>\n' + lines(":{} :{} :{} {{| :since 2020 |}} ."),
    "RDF/XML": '<?xml version="1.0"?><!DOCTYPE r:RDF [<!ENTITY x "urn:x:">]>'
    '<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns="urn:x:">'
    + lines('<r:Description r:about="&x;{}"><{} r:resource="&x;{}"/></r:Description>')
    + "</r:RDF>",
    "JSON-LD": json.dumps(
        {
            "@context": "https://schema.org",
            "@graph": [{"@id": u, relation: {"@id": v}} for u, relation, v in FACTS],
        }
    ),
    "MCP's graph": json.dumps(
        {
            "entities": [],
            "relations": [{"from": u, "to": v, "relationType": r} for u, r, v in FACTS],
        }
    ),
    "Turtle": "@prefix : <http://x.test/> .\n" + lines(":{} :{} :{} ."),
}


@pytest.mark.parametrize("way", WRITTEN)
def test_labels_parallel_edges_and_loops_survive(read, way):
    graph = read(WRITTEN[way], "download")
    assert triples(graph) == FACTS
    assert graph.labelled.directed and graph.has_relations
    assert not any("Merged" in note for note in graph.labelled.notes)
    assert (len(graph.edges), len(graph.loops)) == (2, 1)
    if way in WITH_ATTRIBUTES:
        assert graph.attributes["team"][graph.numbers["Ann"]] == "sales"


def test_labels_survive_from_python():
    keyed = nx.MultiDiGraph((u, v, relation, {}) for u, relation, v in FACTS)
    for graph in (network("label"), keyed):
        assert triples(merge(from_networkx(graph), ReadOptions())) == FACTS
    assert triples(graph_of_triples([*FACTS, FACTS[0]], "row 1")) == FACTS
    assert triples(graph_of_triples([[7, None, " b "]], "row 1")) == [("7", None, "b")]


@pytest.mark.parametrize("rows", [[], "a,b,c", [["a", "b"]], [["a", "b", ""]], [["a", [], "c"]]])
def test_bad_triples_are_refused_with_their_place(rows):
    with pytest.raises(UserError, match=r"^row 4: .*triple"):
        graph_of_triples(rows, "row 4")


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("A,B,road\nB,C,rail\n", ("A", "road", "B")),
        ("Ann,Till,4\nBo,Van,2\n", ("Ann", None, "Till")),
        ("Ann,Till,4\nBo,Van,n/a\n", ("Ann", None, "Till")),
        ("from,to,operator,note\nA,B,Red,old\n", ("A", "Red", "B")),
        ("from,to,note\nA,B,old\n", ("A", None, "B")),
    ],
)
def test_two_ends_and_a_value_are_no_triples(read, text, first):
    graph = read(text, weighted=False)
    assert triples(graph)[0] == first
    assert graph.directed == graph.labelled.directed == bool(first[1] or "from" in text)


def test_a_name_between_tabs_may_start_with_a_quote(read):
    facts = [('"Big" Jim', "sang", '"Heroes'), ("Al", "owns", '12" disc'), ("Al", "met", "Bo")]
    assert triples(read("".join("\t".join(fact) + "\n" for fact in facts))) == facts
    assert triples(read('"A\tb"\t"met"\t"""C"""\n')) == [("A\tb", "met", '"C"')]


def test_flags_settle_what_the_labels_and_ends_are(read):
    text = "from,to,type,line\nA,B,bus,Red\nB,A,bus,Blue\n"
    assert triples(read(text, directed=False)) == [("A", "bus", "B")]
    assert triples(read(text, relation="line")) == [("A", "Red", "B"), ("B", "Blue", "A")]
    assert not read(text, relation="none").has_relations
    assert triples(read("1 7 2\n2 7 3\n", format="triples")) == [("1", "7", "2"), ("2", "7", "3")]


def test_each_label_keeps_its_own_weight(read):
    text = "from,to,type,km\nA,B,bus,4\nA,B,rail,3\nA,B,bus,6\n"
    graph = read(text, weighted=None)
    assert (graph.weights, list(graph.labelled.weights)) == (None, [4, 3, 6])
    assert list(read(text, parallel="sum").labelled.weights) == [10, 3]


def test_pathquestion_loads_whole():
    graph = read_graph(public_data("pathquestion/2H-kb.txt"))
    assert graph.directed and graph.edge_count == 1211


PREFIXES = """@prefix a: <http://a.test/> . @prefix b: <http://b.test/ns#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
"""


def test_rdf_is_named_by_its_labels_and_keeps_literals_as_written(read, capfd):
    graph = read(
        PREFIXES
        + """a:Q1 rdfs:label "Cologne"@en, "Köln"@de ; a:P1 <http://a.test/North%20Rhine> ;
        a:code "007"^^xsd:integer ; a:founded "long ago"^^xsd:date ; a:mayor [ a a:Person ] .
        a:P1 rdfs:label "lies in" ."""
    )
    assert set(triples(graph)) == {
        ("Cologne", "label", "Köln"),
        ("Cologne", "lies in", "North Rhine"),
        ("Cologne", "code", "007"),
        ("Cologne", "founded", "long ago"),
        ("Cologne", "mayor", "unnamed 1"),
        ("unnamed 1", "type", "Person"),
    }
    assert len(graph.names) == 7
    assert graph.attributes["id"][graph.numbers["Cologne"]] == "http://a.test/Q1"
    assert capfd.readouterr() == ("", "")


def test_distinct_rdf_terms_are_never_merged(read):
    graph = read(
        PREFIXES
        + """a:P1 rdfs:label "Paris" . a:P2 rdfs:label "Paris" .
        a:Rome a:near b:Rome ; b:near a:Oslo ; a:says "Oslo", "chat"@en, "chat"@fr, "" ."""
    )
    assert set(graph.names) == {
        *("Paris (P1)", "Paris (P2)", "Rome (http://a.test/Rome)", "Rome (http://b.test/ns#Rome)"),
        *("Oslo", '"Oslo"', '"chat"@en', '"chat"@fr', '""'),
    }
    assert len(set(graph.labelled.relations)) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PREFIXES + "a:x a:y c:z .\n", "line 4: not valid Turtle.*c:"),
        ("<urn:a> <urn:b> <urn:c> .\n<urn:a> <urn:b> c d .\n", "line 2: not valid"),
        ('{"@context": "https://x.test/c.jsonld", "@id": "a"}', "nothing is fetched"),
        ('<!DOCTYPE r [<!ENTITY a "&b;&b;">]><rdf:RDF/>', "entities that are not short IRIs"),
        (PREFIXES + "a:x a:y " + "<< a:x a:y " * 5000, "nests deeper"),
    ],
    ids=["prefix", "statement", "context", "entities", "nesting"],
)
def test_faulty_rdf_is_refused_with_its_cause(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


@pytest.mark.parametrize("header", ["V1,V2,V3", "_c0,_c1,_c2", "Column1,Column2,Column3"])
def test_a_header_that_only_numbers_the_columns_is_read_as_none_would_be(header, tmp_path):
    for rows, expected in (
        ("Ann,knows,Bo\nBo,likes,Cy", [("Ann", "knows", "Bo"), ("Bo", "likes", "Cy")]),
        ("Ann,Bo,4\nBo,Cy,5", [("Ann", "", "Bo"), ("Bo", "", "Cy")]),
    ):
        (file := tmp_path / "graph.csv").write_text(f"{header}\n{rows}\n")
        assert read_graph(file, ReadOptions()).triples([0, 1]) == expected


@pytest.mark.parametrize(
    "text",
    [
        "a.name,b.name\nweb.prod,auth.prod\nauth.prod,db.prod",
        "Person,relates,Other\nAnn,knows,Bo\nBo,likes,Cy",
    ],
)
def test_a_header_that_is_spelled_like_its_rows_is_not_taken_for_an_edge(text, tmp_path):
    (file := tmp_path / "graph.csv").write_text(text)
    with pytest.raises(UserError, match="--header"):
        read_graph(file, ReadOptions())
