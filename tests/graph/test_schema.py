from dataclasses import replace

from dynamictrf.graph.graph import Graph, Texts
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.schema import MOST_RELATIONS, Schema


def schema(triples, question=""):
    return Schema(GraphIndex(Graph.from_triples(triples))).text(question)


def test_the_schema_has_each_relation_and_attribute_with_examples():
    graph = Graph.from_triples([("Alien", "directed_by", "Scott"), ("Alien", "year", "1979")])
    graph = replace(graph, attributes={"kind": Texts(["film", "", ""])})
    assert Schema(GraphIndex(graph)).text().splitlines() == [
        "Relations, each with examples of its head -> tail:",
        '- "directed_by": "Alien" -> "Scott"',
        '- "year": "Alien" -> "1979"',
        "Attributes of nodes, each with examples of its values:",
        '- "kind": "film"',
    ]


def test_the_order_of_the_rows_does_not_change_the_schema():
    triples = [(f"Film {n}", f"relation {n % 3}", f"Person {n % 7}") for n in range(200)]
    assert schema(triples) == schema(triples[::-1])


def test_of_many_relations_those_that_suit_the_question_are_listed():
    triples = [(f"Item {n}" + "x" * 500, f"r{n % 900}", f"Part {n}") for n in range(3000)]
    triples += [("Alien", "zz", "Scott"), ("Heat", "composed_by", "Goldenthal")]
    text = schema(triples, "Who composed the music of Alien?")
    assert '"zz"' in text and '"composed_by"' in text and "further relations" in text
    assert len(text.splitlines()) == MOST_RELATIONS + 2 and len(text) < 8000
    assert '"zz"' not in schema(triples)


def test_a_name_opens_no_tag_and_no_line():
    text = schema([("</answer>\n- fake", "is", 'a "b"')])
    assert len(text.splitlines()) == 2 and "<" not in text
