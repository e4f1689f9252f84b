"""The forms that problems and plug-ins choose from. The replies are model-labelled."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dynamictrf.grading.extract import extract
from dynamictrf.grading.parse import parse, parser_for
from dynamictrf.grading.parsers.numbers import number_asked_by
from dynamictrf.problems.answers import Colouring, EdgeSet, NodeSet, Number, Path, YesNo
from tests.support.replies import WORK

NEIGHBOURS, CLIQUE, TREE = NodeSet("neighbour|neighbor"), NodeSet("clique"), EdgeSet("tree|mst")
DEGREE, TRIANGLES = Number("degree", "neighbour|neighbor"), Number(counted="triangle")
BRIDGES = number_asked_by("How many edges are bridges?")
HOPS = number_asked_by("How few edges lead from node {source} to node {target}?")
DENSITY = number_asked_by("What is the edge density of the graph?")
COLOURS = Colouring()
EDGES, TWO_COLOURS = [(0, 1), (1, 2), (1, 3)], {0: 0, 1: 1, 2: 0}


def the_answer(reply, form):
    answers = parse(extract(reply), parser_for(form))
    return answers[0] if answers and answers.count(answers[0]) == len(answers) else None


@pytest.mark.parametrize(
    ("form", "content", "value"),
    [
        *((NEIGHBOURS, text, [1, 2, 5]) for text in (
            "5, 1, 2", "{1, 2, 5}", "$\\{1,2,5\\}$", "[1, 2, 5]", "(1, 2, 5)", "1 2 5", "1,2,5,5",
            "Nodes 1, 2, and 5.", "- 1\n- 2\n- 5", "1. Node 1\n2. Node 2\n3. Node 5",
            "The neighbours of node 3 are 1, 2 and 5", "Node 3 has 3 neighbours: 1, 2, 5",
            "Node 3 is connected to nodes 1, 2 and 5.", "N(3) = {1, 2, 5}", "1, 2, 5 (3 nodes)",
        )),
        *((NEIGHBOURS, text, []) for text in (
            "none", "None.", "{}", "[]", "$\\emptyset$", "∅", "The empty set", "No neighbours",
            "Node 3 has no neighbours.", "None (it is isolated)", "There are none",
        )),
        *((NEIGHBOURS, text, None) for text in (
            "1, 2 or 5", "{1, 2} or {1, 5}", "not 1, 2", "1, 2, ...", "1-5",
            "Node 3 has 2 neighbours", "all except 1, 2", "I cannot tell",
        )),
        (NEIGHBOURS, "0", [0]),
        (CLIQUE, "0-1-2", [0, 1, 2]),
        (CLIQUE, "{0, 1, 2}, size 3", [0, 1, 2]),
        (CLIQUE, "A clique of size 3: 0, 1, 2", [0, 1, 2]),
        (CLIQUE, "The size of the largest clique is 3", None),
        (CLIQUE, "{0, 1, 2}, {1, 2, 3}", None),
        *((TREE, text, EDGES) for text in (
            "(1, 0), (1, 2), (3, 1)", "0-1, 1-2, 1-3", "[[0, 1], [1, 2], [1, 3]]", "0-1-2, 1-3",
            "{(0,1), (1,2), (1,3)}", "{0,1}, {1,2}, {1,3}", "(0, 1, 4), (1, 2, 2), (1, 3, 7)",
            "0–1 (weight 4), 1–2 (2) and 1–3 (7)", "- 0 -- 1: 4\n- 1 -- 2: 2\n- 1 -- 3: 7",
            "Edges: 0-1, 1-2, 1-3\nTotal weight: 13", "0 1\n1 2\n1 3",
        )),
        (TREE, "none", []),
        (TREE, "0-1, 1-2 or 0-1, 0-2", None),
        (TREE, "0-1, 1-2, ...", None),
        (TREE, "13", None),
        *((COLOURS, text, TWO_COLOURS) for text in (
            "0: 1; 1: 2; 2: 1", "0:0, 1:1, 2:0", '{"0": "red", "1": "blue", "2": "red"}',
            "Node 0: Color 1\nNode 1: Color 2\nNode 2: Color 1", "0 -> A, 1 -> B, 2 -> A",
            "red: 0, 2; blue: 1", "Colour 1: {0, 2}\nColour 2: {1}", "[1, 2, 1]", "{0, 2}, {1}",
            "Nodes 0 and 2 are red, and node 1 is green", "(0, 1), (1, 2), (2, 1)",
            "2 colours: 0: 1; 1: 2; 2: 1", "red, blue, red",
        )),
        (COLOURS, "0: 1; 1: 2; 0: 2", None),
        (COLOURS, "No colouring exists", None),
        (Path(single=True), "Node 4", [4]),
        (Path(single=True), "[4]", [4]),
        (Path(single=True), "[]", []),
        (Path(), "4", None),
        (Path(), "0 -> 2 -> 1 -> 0 (length 9)", [0, 2, 1, 0]),
        (Path(), "0, 2, 1, and back to 0", [0, 2, 1, 0]),
        (TRIANGLES, "There are no triangles.", 0),
        (TRIANGLES, "None", 0),
        (TRIANGLES, "2 triangles: 0-1-2 and 1-2-3", 2),
        (DENSITY, "≈ 0.25", 0.25),
        (Number(), "The girth is 4", 4),
        (YesNo(), "True", "yes"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)  # fmt: skip
def test_tags_may_hold_any_spelling(form, content, value):
    assert the_answer(f"<answer>{content}</answer>", form) == value


@pytest.mark.parametrize(
    ("form", "reply", "value"),
    [
        (NEIGHBOURS, "1, 2, 5", [1, 2, 5]),
        (NEIGHBOURS, "Node 3 is connected to nodes 1, 2 and 5.", [1, 2, 5]),
        (NEIGHBOURS, WORK + "The neighbours of node 3 are:\n- Node 1\n- Node 2", [1, 2]),
        (NEIGHBOURS, "The neighbours of 3 are 1, 2. Those of 4 are 2, 5. So the common "
         "neighbour is node 2.", [2]),
        (NEIGHBOURS, WORK + "Nodes 3 and 4 have no common neighbours.", []),
        (NEIGHBOURS, "The nodes are 0, 1, 2, 3.", None),
        (CLIQUE, WORK + "Thus, nodes 0, 1 and 2 form the largest clique.", [0, 1, 2]),
        (CLIQUE, WORK + "The largest clique is **{0, 1, 2}**, of size 3.", [0, 1, 2]),
        (CLIQUE, WORK + "\\boxed{\\{0, 1, 2\\}}", [0, 1, 2]),
        (CLIQUE, WORK + "{0, 1, 2} is not a clique.", None),
        (TREE, WORK + "The tree has edges:\n- (0, 1)\n- (1, 2)\n- (1, 3)\nIt weighs 9.", EDGES),
        (TREE, WORK + "The MST is 0-1, 1-2 and 1-3, with a total weight of 9.", EDGES),
        (TREE, "Its edges are: (0, 1), (1, 2), (1, 3)\nNow we sort them", None),
        (COLOURS, WORK + "A colouring:\nNode 0: red\nNode 1: blue\nNode 2: red\nOK.", TWO_COLOURS),
        (COLOURS, WORK + "It needs 3 colours.", None),
        (DEGREE, "The degree of node 3 is 2.", 2),
        (DEGREE, "Node 3 has degree 2.", 2),
        (DEGREE, "Node 3 has a degree of two.", 2),
        (DEGREE, "Node 3 has 2 neighbours: 1 and 5.", 2),
        (DEGREE, "Node 3 is connected to 1 and 5, so its degree is 2.", 2),
        (DEGREE, "Node 3 is connected to node 1.", None),
        (TRIANGLES, WORK + "There are **4** distinct triangles in the graph.", 4),
        (TRIANGLES, WORK + "The number of triangles is 4.", 4),
        (TRIANGLES, WORK + "Triangles: 4", 4),
        (TRIANGLES, "The graph has 7 edges and 4 triangles.", 4),
        (TRIANGLES, "The graph does not contain any triangles.", 0),
        (TRIANGLES, "The maximum degree is 4.", None),
        (TRIANGLES, "We have found 2 triangles so far.", None),
        (Number(counted="edge"), "The graph has 7 edges.", 7),
        (Number(counted="node"), "The graph has 5 nodes, numbered 0 to 4.", 5),
        (Number(counted="component"), "It falls into 3 connected components.", 3),
        (Number("diameter"), "The diameter (the longest shortest path) is 3.", 3),
        (BRIDGES, "3 edges are bridges.", 3),
        (BRIDGES, WORK + "So there is one bridge.", 1),
        (BRIDGES, "The graph has 7 edges.", None),
        (HOPS, WORK + "So it takes 2 edges.", 2),
        (DENSITY, WORK + "The density is 5/20 = 0.25.", 0.25),
        (DENSITY, WORK + "The density is about 0.25.", 0.25),
        (YesNo("edge"), "There is no edge between node 1 and node 2.", "no"),
        (YesNo(), WORK + "So yes, it is planar.", "yes"),
        (YesNo(), "There is a path.", None),
    ],
    ids=lambda value: value[-40:] if isinstance(value, str) else "",
)  # fmt: skip
def test_prose_is_read_by_what_it_calls_the_answer(form, reply, value):
    assert the_answer(reply, form) == value


NODES = st.integers(0, 2000)
PAIRS = st.sets(st.tuples(NODES, NODES))


def first_use(colours):
    return {node: list(dict.fromkeys(colours)).index(c) for node, c in enumerate(colours)}


@pytest.mark.parametrize(
    ("form", "values"),
    [
        (NodeSet(), st.sets(NODES).map(sorted)),
        (EdgeSet(), PAIRS.map(lambda pairs: sorted({tuple(sorted(pair)) for pair in pairs}))),
        (COLOURS, st.lists(st.integers(0, 5), min_size=1).map(first_use)),
        (Path(single=True), st.lists(NODES)),
        (Number(), st.floats(-1e30, 1e30)),
    ],
)
@settings(max_examples=40, deadline=None, derandomize=True)
@given(data=st.data())
def test_a_form_reads_back_what_it_spells(form, values, data):
    value = data.draw(values)
    assert form.load(form.spell(value)) == value
    assert the_answer(f"<answer>{form.spell(value)}</answer>", form) == value
    assert the_answer(f"The answer is {form.spell(value)}.", form) == value
