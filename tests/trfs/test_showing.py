from dataclasses import replace

import pytest

from dynamictrf.graph.bounds import Bounds
from dynamictrf.graph.graph import DESCRIPTION, Graph, Texts
from dynamictrf.graph.index import GraphIndex
from dynamictrf.tokens import count_tokens, token_counter
from dynamictrf.trfs.prompts import Presenter
from dynamictrf.trfs.showing import show

FORMS = ["triples", "yaml", "turtle", "cypher", "set", "matrix", "triples@wide", "dot+yaml"]
RURIA = Graph.from_triples((f"Person {n}", "lives_in", "Ruria") for n in range(300))


def described(guests, text):
    graph = Graph.from_triples(("Ida", "greets", f"Guest {n}") for n in range(guests))
    nodes = Texts([f"{text} She was born near the salt marshes. {text}", *[text] * guests])
    edges = {DESCRIPTION: Texts([text] * guests)}
    return replace(graph, attributes={DESCRIPTION: nodes, "notes": nodes}, edge_attributes=edges)


def written(graph, text, forms=("triples",), **bounds):
    question = show(GraphIndex(graph), text, Bounds(**bounds), routes=forms)
    return [Presenter().describe(question, form).text for form in forms]


LONG = "The inn has a long hall and a low roof. " * 40
TITLES = [f"Ida and the {n} Remarkably Overlong Chronicles of Somewhere Else" for n in range(10)]
CASES = {
    "a hub": (RURIA, ()),
    "long descriptions": (described(100, LONG), ()),
    "a small graph with long descriptions": (described(2, LONG), ()),
    "no full stop": (described(2, "word " * 600), ()),
    "no space": (described(2, "東京" * 600), ()),
    "a long attribute": (described(20, LONG), ("notes",)),
    "long names": (Graph.from_triples((t, "has", f"P{n}") for t in TITLES for n in range(9)), ()),
    "a huge name": (Graph.from_triples([("Ida", "wrote", LONG)]), ()),
}


@pytest.mark.parametrize("budget", [50, 300])
@pytest.mark.parametrize(("graph", "attributes"), CASES.values(), ids=CASES)
def test_every_form_is_within_the_budget_as_it_is_written(graph, attributes, budget):
    question = "Was Ida born in Ruria?"
    texts = written(graph, question, FORMS, context_tokens=budget, attributes=attributes)
    sizes = dict(zip(FORMS, map(count_tokens, texts), strict=True))
    assert max(sizes.values()) <= budget, sizes


def test_the_relevant_sentence_of_a_long_description_is_kept():
    [text] = written(described(100, LONG), "Where was Ida born?", context_tokens=120)
    assert "born near the salt marshes" in text


@pytest.mark.parametrize(
    ("bounds", "row"),
    [
        ({}, "About the nodes:\nIda: Yes."),
        ({"attributes": ("notes",)}, "Ida: notes = Yes."),
        ({"select": "neighbourhood"}, "Ida: description = Yes."),
    ],
)
def test_a_cut_part_spares_the_key_of_descriptions_that_stand_alone(bounds, row):
    [text] = written(described(100, "Yes."), "Where was Ida born?", **bounds)
    assert row in text


@pytest.mark.parametrize("bounds", [{"max_edges": 20}, {"context_tokens": 200}])
def test_a_cut_list_says_how_many_there_are(bounds):
    [text] = written(RURIA, "Who lives in Ruria?", **bounds)
    shown = text.count("(Person")
    assert shown > 5 and f"{shown} of the 300 lives_in edges to Ruria" in text


def test_a_tokenizers_file_counts_in_place_of_the_estimate(tmp_path):
    tokenizers = pytest.importorskip("tokenizers")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, unk_token="?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(file := tmp_path / "tokenizer.json"))
    [text] = written(RURIA, "Who lives in Ruria?", context_tokens=200, tokenizer=file)
    assert 196 < len(text.split()) == token_counter(tmp_path)(text) <= 200


def test_a_node_whose_edges_were_cut_is_not_said_to_have_none():
    graph = Graph.from_triples(
        (f"{n} Moor", "owns", f"{n}{m}") for n in ("Cy", "Di") for m in "xyz"
    )
    [text] = written(graph, "What do Cy Moor and Di Moor own?", max_edges=2)
    assert "3 owns edges" in text and "no edge" not in text
