from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dynamictrf.graph.graph import Graph, Texts
from dynamictrf.graph.linking import Linker, subjects
from dynamictrf.graph.names import fold_all, folded, placed_words, words

NAMES = [
    *("Ida Hale", "ida hale", "Star!", "otter", "fish", "HomePage", "Mercury (planet)"),
    *("Mercury (element)", "Risk", "Finance", "Risk Finance", "Łódź", "New York Herald", "York"),
    *("New York", "Service 12", "Service 13", "Salt & Iron", "The Glass Kiln", "Bo Lundqvist"),
    *(
        "Cy Moor",
        "Di Moor",
        "It",
        "Москва",
        "東京大学",
        "東京",
        "policy",
        "film",
        "director",
        "2024-03-07",
        "May 4, 1999",
    ),
]


def graph_of(names):
    relations = ("starred_actors", "directedBy")
    return Graph.from_triples((name, relations[n % 2], "hub") for n, name in enumerate(names))


def linked(text, linker=Linker(graph_of(NAMES)), **more):  # noqa: B008
    found = subjects(linker.mentions(text, **more))
    return sorted(linker.graph.names[node] for mention in found for node in mention.nodes)


@pytest.mark.parametrize(
    ("text", "nodes"),
    [
        ("what did Ida Hal star in", ["Ida Hale", "ida hale"]),
        ("what did ida hael star in", ["Ida Hale", "ida hale"]),
        ("Where is IdaHale?", ["Ida Hale", "ida hale"]),
        ("Which fish do otters eat?", ["otter"]),
        ("Does the otter eat fish?", ["fish", "otter"]),
        ("Who wrote the policies?", ["policy"]),
        ("What does the home page render?", ["HomePage"]),
        ("What does Mercury orbit?", ["Mercury (element)", "Mercury (planet)"]),
        ("Where is Mercury (planet)?", ["Mercury (planet)"]),
        ("Who leads each of these: Risk, Finance?", ["Finance", "Risk"]),
        ("Who leads Risk Finance?", ["Risk Finance"]),
        ("Which country is Lodz in?", ["Łódź"]),
        ("How far is Moskva?", ["Москва"]),
        ("東京大学はどこですか", ["東京大学"]),
        ("Who owns the New York Herald?", ["New York Herald"]),
        ("Who owns the New York Herlad?", ["New York Herald"]),
        ("Who owns Servce 12?", ["Service 12"]),
        ("Who wrote Salt and Iron?", ["Salt & Iron"]),
        ("who is the director of the film Glass Kiln", ["The Glass Kiln"]),
        ("What did Lundqvist write?", ["Bo Lundqvist"]),
        ("Where does Moor live?", ["Cy Moor", "Di Moor"]),
        ("Who made It, and is it long?", ["It"]),
        ("What happened on 7 March 2024?", ["2024-03-07"]),
        ("What happened on 1999-05-04?", ["May 4, 1999"]),
        ("Is it far?", []),
    ],
)
def test_a_question_is_linked_to_the_nodes_that_it_means(text, nodes):
    assert linked(text) == nodes


def test_a_surname_is_kept_beside_a_typo_or_a_node_in_lower_case():
    hanks = ["Tom Hanks", *(f"Hank {letter * 3}" for letter in "abcdefghijklmn")]
    linker = Linker(graph_of([*hanks, "Shanks", "moor", "Cy Moor", "The moor path"]))
    assert linked("what did hanks star in", linker) == ["Shanks", "Tom Hanks"]
    assert linked("What did Moor direct?", linker) == ["Cy Moor", "moor"]


def test_another_number_is_no_typo():
    mentions = Linker(graph_of(NAMES)).mentions("Who owns Service 14?")
    assert "typo" not in {mention.fit for mention in mentions}


def test_aliases_come_from_an_attribute_or_from_the_caller():
    graph = graph_of(["Hale Works", "Ledger"])
    graph = replace(graph, attributes={"Aliases": Texts(["HW; The Mill", None, "7"])})
    linker = Linker(graph, [("general accounts", 2)])
    assert linked("Who runs HW?", linker) == linked("Who runs the Mill?", linker) == ["Hale Works"]
    assert linked("who runs general acounts?", linker) == ["Ledger"]
    assert linked("Who runs 7?", linker) == []


def test_words_that_the_examples_use_outside_names_are_not_subjects():
    assert linked("is policy a film") == ["film", "policy"]
    assert linked("is policy a film", ordinary={"film"}) == ["policy"]


def test_a_mention_says_where_it_stands():
    text = "Größe von Łódź’s Herald?"
    mention = Linker(graph_of(NAMES)).mentions(text)[0]
    assert (text[mention.start : mention.end], mention.fit) == ("Łódź", "exact")


@settings(max_examples=60, deadline=None)
@given(st.lists(st.text("aB7 _-.+'sé東\n", max_size=8), max_size=6))
def test_every_way_to_split_a_name_gives_the_same_words(texts):
    assert list(fold_all(Texts(texts))) == list(map(folded, texts))
    assert [[word.text for word in placed_words(text)] for text in texts] == list(map(words, texts))


def test_a_word_that_the_descriptions_use_is_no_typo():
    graph = graph_of(["The Cook", "Ida Hale"])
    linker = Linker(replace(graph, attributes={"description": Texts(["", "A book on hail.", ""])}))
    assert linked("Who wrote the book?", linker) == []
    assert linked("Who paid the coook?", linker) == ["The Cook"]
