"""Graphs as GraphRAG, LightRAG, Neo4j, Wikidata and MCP's memory server write them."""

import json
import re

import networkx as nx
import pandas as pd
import pytest

from dynamictrf import ask
from dynamictrf.errors import UserError
from dynamictrf.readers.graphs import ReadOptions, as_listing, merge, read_graph
from dynamictrf.readers.own_questions import OwnOptions, OwnRows
from dynamictrf.readers.question_files import read_questions, read_replies, write_questions
from dynamictrf.stages.stored_questions import packed, unpacked
from dynamictrf.trfs.texts.forms import TEXTS
from tests.support.shared import public_data

HOMES = (
    "subject,predicate,object,fact,valid_at,invalid_at,created_at\n"
    "Ida,LIVES_IN,Arle,She rents a loft,2019-01-01,2022-05-01,2024-01-01\n"
    "Ida,LIVES_IN,Arle,She came back,2023-02-01,,2024-01-01\n"
)


def saved(folder, **files):
    for name, text in files.items():
        (folder / ".".join(name.rsplit("_", 1))).write_text(text)
    return folder


def prompt(path, question="Who is Ida?", trf="triples", **flags):
    return ask(path, question, dry_run=True, names=True, trf=trf, **flags).prompt


def triples(graph):
    return set(graph.triples(range(graph.edge_count)))


@pytest.mark.parametrize("trf", TEXTS)
def test_every_text_shows_the_dates_and_descriptions_of_edges(tmp_path, trf):
    text = prompt(saved(tmp_path, homes_csv=HOMES) / "homes.csv", trf=trf)
    for shown in ("invalid_at 2022-05-01", "valid_at 2023-02-01", "She rents a loft", "came back"):
        assert shown in text
    assert "2024" not in text


def test_details_survive_the_store_and_an_export(tmp_path):
    saved(tmp_path, homes_csv=HOMES, q_csv="question,answer,graph\nWhere is Ida?,Arle,homes.csv\n")
    questions = read_questions(tmp_path / "q.csv")
    assert len(questions[0].graph.edge_attributes) == 2
    assert unpacked(packed(questions)) == questions
    for name in ("out.jsonl", "out.csv", "out.parquet"):
        write_questions(questions, tmp_path / name)
        assert read_questions(tmp_path / name) == questions


@pytest.mark.parametrize(
    ("heading", "cell", "is_date"),
    [
        *(("since", "2019", True), ("start_date", "03/04/2019", True), ("Year", "1815", True)),
        *(("when", "March 2019", True), ("period", "2019-03", True), ("until", "2019.0", True)),
        *(("timestamp", "1700000100", True), ("created_at", "2024-01-01T10:00:00Z", True)),
        *(("valid_at", "43478", True), ("since", "last spring", True)),
        *(("km", "2019", False), ("time", "2019", False), ("route_id", "2019", False)),
    ],
)
def test_a_date_is_told_from_an_amount(read, heading, cell, is_date):
    graph = read(f"from,to,{heading}\nA,B,{cell}\n").labelled
    assert graph.edge_attributes == ({heading: [cell]} if is_date else {})
    assert not any(graph.relations)


@pytest.mark.parametrize(
    "path", ["", "output", "output/relationships.parquet", "output/entities.parquet"]
)
def test_graphrag_is_read_from_its_folder_or_either_table(tmp_path, path):
    (tmp_path / "output").mkdir()
    tables = {
        "entities": {
            "id": ["9f1c", "77ab", "03de", "5c5c"],
            "title": ["IDA", "KILN", "IDA", "MOOR"],
            "description": ["A writer.", "A novel.", "Born in Arle.", "A place."],
        },
        "relationships": {
            "source": ["IDA"],
            "target": ["KILN"],
            "description": ["Ida wrote it."],
            "text_unit_ids": [["a", "b"]],
        },
        "communities": {"id": ["1"], "title": ["Community 1"]},
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).to_parquet(tmp_path / "output" / f"{name}.parquet")
    text = prompt(tmp_path / path)
    assert all(part in text for part in ("Ida wrote it.", "A writer. Born in Arle.", "MOOR"))


def test_a_real_graphrag_index_is_read_whole():
    graph = read_graph(public_data("graphrag"))
    assert (graph.edge_count, all(graph.edge_attributes["description"])) == (978, True)
    assert sum(map(bool, graph.attributes["description"])) > 500
    assert not any(graph.relations) and not graph.direction_stated


def test_lightrag_is_read_from_its_folder(tmp_path):
    graph = nx.Graph()
    graph.add_node("Ida", entity_type="person", description="A writer.<SEP>Born in Arle.")
    graph.add_edge("Ida", "Kiln", weight=2.0, description="Ida wrote it.", keywords="author")
    graph.edges["Ida", "Kiln"].update(source_id="chunk-1", created_at=1750000000)
    nx.write_graphml(graph, tmp_path / "graph_chunk_entity_relation.graphml")
    text = prompt(saved(tmp_path, kv_store_json="{}"))
    assert "Ida wrote it." in text and "A writer. Born in Arle." in text
    assert "chunk" not in text and "1750" not in text


NEO4J = {
    "people_csv": "personId:ID(Person),name,born:int,:LABEL\n1,Ida,1950,Actor\n2,Ida,1980,Actor\n",
    "films_header_csv": ":ID(Film),title,:LABEL\n",
    "films_part1_csv": "1,Kiln,Film\n",
    "roles_csv": ":START_ID(Person),:END_ID(Film),:TYPE\n1,1,ACTED_IN\n",
    "crew_csv": ":START_ID(Person),:END_ID(Film),:TYPE\n2,1,DIRECTED\n",
}


def test_a_folder_for_neo4js_import_is_one_graph(tmp_path):
    graph = read_graph(saved(tmp_path, **NEO4J))
    assert triples(graph) == {
        ("Ida (Person 1)", "ACTED_IN", "Kiln"),
        ("Ida (Person 2)", "DIRECTED", "Kiln"),
    }
    assert graph.directed and set(graph.attributes["born"]) == {"1950", "1980", ""}


def test_a_file_of_nodes_is_read_only_where_it_is_asked_for(tmp_path):
    saved(tmp_path, nodes_csv="Id,Label\n1,Ida\n2,Bo\n3,Cy\n", edges_csv="Source,Target\n1,2\n")
    alone = read_graph(tmp_path / "edges.csv")
    assert alone.names == ("1", "2") and "--node-file nodes.csv" in alone.notes[0]
    paired = read_graph(tmp_path / "edges.csv", ReadOptions(node_file="nodes.csv"))
    assert paired.names == read_graph(tmp_path).names == ("Ida", "Bo", "Cy")
    assert "Bo" in prompt(tmp_path)
    saved(tmp_path, nodes_csv="Id,Label\n1,Ida\n2,Bob\n")
    assert "Bob" in prompt(tmp_path / "edges.csv", node_file="nodes.csv") and "Bob" in prompt(
        tmp_path
    )
    rows = OwnRows(tmp_path / "q.csv", OwnOptions(tmp_path))
    rows.question({"question": "Who knows Ida?", "answer": "Bo"})
    assert set(rows.sources()) == {"", "edges.csv", "nodes.csv"}


def test_a_folder_with_no_graph_says_what_it_needs(tmp_path):
    with pytest.raises(UserError, match=r"(?s)'notes\.txt'.*edges\.csv"):
        read_graph(saved(tmp_path, notes_txt="a b"))


def test_a_memory_file_shows_its_observations(tmp_path):
    lines = [
        {"type": "entity", "name": "Ida", "observations": ["Drinks tea", "Is 40"]},
        {"type": "relation", "from": "Ida", "to": "Hale Works", "relationType": "works_at"},
    ]
    text = prompt(saved(tmp_path, memory_json="\n".join(map(json.dumps, lines))) / "memory.json")
    assert "(Ida, works_at, Hale Works)" in text and "Drinks tea; Is 40" in text


@pytest.mark.parametrize(
    "ids",
    [
        ("4f0c9a1be27d48c3", "b81d37e0c5a94f62", "00aa11bb22cc33dd"),
        ("deadbeefcafebabe", "person-17", "http://x.test/e/17"),
        ("node_1", "node_2", "node_3"),
        ("urn:uuid:5B1E07C2-93D4-4F6A-8C10-2A7BE4D90F31", "GO:0008150", "/m/02mjmr"),
        ("01ARZ3NDEKTSV4RRFFQ69G5FAV", "4:c84f2d19-6e0b:7", "12"),
    ],
)
def test_ids_that_say_nothing_give_way_to_names_even_repeated_ones(read, ids):
    nodes = [{"id": key, "name": name} for key, name in zip(ids, ["Li", "Li", "Mill"], strict=True)]
    graph = read(json.dumps({"nodes": nodes, "links": []}))
    assert graph.names == (f"Li ({ids[0]})", f"Li ({ids[1]})", "Mill")


def test_ids_that_people_chose_stay_the_names(read):
    nodes = [{"id": "web-1", "label": "Web server"}, {"id": "db-1", "label": "Main store"}]
    assert read(json.dumps({"nodes": nodes, "links": []})).names == ("web-1", "db-1")


def test_edges_may_refer_to_a_uuid(read):
    nodes = [{"uuid": "7c", "name": "Ida"}, {"uuid": "8d", "name": "Bo"}]
    edges = [{"source_node_uuid": "7c", "target_node_uuid": "8d", "name": "FEEDS"}]
    graph = read(json.dumps({"nodes": nodes, "edges": edges})).labelled
    assert triples(graph) == {("Ida", "FEEDS", "Bo")}


def test_prose_that_is_left_out_is_pointed_out(read):
    graph = read("from,to,notes\nIda,Kiln,She wrote it in a week\n").labelled
    assert "'notes' will not be shown" in graph.notes[0]


def test_a_slash_may_be_part_of_a_name(read):
    graph = read(r"@prefix : <http://x.test/> . :Ida :likes :AC\/DC, :Song\/One, :Song\/Two .")
    assert graph.names == ("Ida", "AC/DC", "One", "Two")


def test_a_label_that_is_a_class_names_no_node(read):
    nodes = [{"id": n, "label": "Person"} for n in range(3)]
    assert read(json.dumps({"nodes": nodes, "links": []})).names == ("0", "1", "2")


def test_wikidata_is_named_by_its_labels(read):
    graph = read(
        """@prefix wd: <http://www.wikidata.org/entity/> .
        @prefix wdt: <http://www.wikidata.org/prop/direct/> .
        @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
        wd:Q1 rdfs:label "Ида"@bg, "Ida"@mul ; wdt:P19 <http://dbpedia.org/resource/Biel/Bienne> .
        wd:P19 a <http://wikiba.se/ontology#Property> ; rdfs:label "place of birth"@en ."""
    ).labelled
    assert triples(graph) == {("Ida", "place of birth", "Biel/Bienne"), ("Ida", "label", "Ида")}


def test_an_rdf_annotation_describes_its_edge(read):
    graph = read("PREFIX : <urn:x:>\n:Ida :in :Arle {| :since 2019 |} .").labelled
    assert graph.edge_attributes == {"description": ["since 2019"]}


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("graph TD\n  A[Gate] --> B\n", "Mermaid"),
        ("```mermaid\nflowchart LR\nA-->B\n```", "Mermaid"),
        ("---\ntitle: Shop\n---\n%% ours\nflowchart LR\nA-->B", "Mermaid"),
        ("# Shop\nOur flow:\n\n```mermaid\ngraph LR\nA-->B\n```", "Mermaid"),
        ("name: shop\nnodes:\n  - id: A\n", "YAML"),
        ("erDiagram\nA ||--o{ B : has", "Mermaid"),
        ("@startuml\nA --> B : calls\n@enduml", "PlantUML"),
    ],
)
def test_a_diagram_is_not_taken_for_a_table(read, text, kind):
    with pytest.raises(UserError, match=f"is a {kind} "):
        read(text)


FACTS = [("Ann", "owns", "7"), ("7", "is in", "Café")]


@pytest.mark.parametrize(
    "graph",
    [
        FACTS,
        [{"head": u, "relation": relation, "tail": v} for u, relation, v in FACTS],
        pd.DataFrame(FACTS),
        pd.DataFrame(FACTS).to_numpy(),
        pd.DataFrame([("owns", "Ann", 7), ("is in", 7, "Café")], columns=["type", "from", "to"]),
        pd.DataFrame(FACTS, columns=["s", "p", "o"], index=[5, 9], dtype="category"),
        pd.DataFrame(FACTS, columns=["head", "relation", "tail"]).set_index("head"),
    ],
)
def test_rows_and_data_frames_are_graphs(graph):
    read = merge(as_listing(graph, ReadOptions()), ReadOptions()).labelled
    assert triples(read) == set(FACTS) and read.directed


@pytest.mark.parametrize("truth", ["ground_truth", "Expected answer", "gold", "reference_answer"])
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_an_earlier_models_answer_is_never_the_known_answer(tmp_path, truth, suffix):
    row = {"question": "Who owns 7?", "answer": "Bo", truth: "Ann", "triples": json.dumps(FACTS)}
    file, frame = tmp_path / f"run.{suffix}", pd.DataFrame([row])
    file.write_text(frame.to_csv(index=False) if suffix == "csv" else json.dumps(row))
    [(question, reply)] = read_replies(file)
    assert (question.known.values, reply) == (("Ann",), "Bo")


def test_a_reference_beside_an_answer_is_refused(tmp_path):
    saved(tmp_path, q_csv="question,answer,reference\nWho?,Bo,Ann\n")
    with pytest.raises(UserError, match=re.escape("Head it `ground_truth` or `source`")):
        read_questions(tmp_path / "q.csv")
