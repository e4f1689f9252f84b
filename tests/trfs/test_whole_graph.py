"""Every TRF carries the whole graph: each one is read back here, as a model would have to."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pygraphviz import AGraph

from dynamictrf.question import Question, SmallGraph, TaskInputs
from dynamictrf.trfs.prompts import Presenter
from dynamictrf.trfs.texts.forms import TEXTS
from tests.support import text_readers
from tests.support.shown_questions import QUESTIONS

# task, directed, weighted
KINDS = [
    ("cycle", False, False),
    ("topological_sort", True, False),
    ("shortest_path", False, True),
    ("max_flow", True, True),
    ("matching", True, False),
    ("free", True, False),
    ("free", True, True),
]
NUMBER = r"-?\d[\d.e+-]*"
WEIGHTS = st.integers(0, 12) | st.floats(0, 1e20)


@st.composite
def questions(draw, task, directed, weighted):
    nodes = draw(st.integers(2, 13))
    hosts = draw(st.integers(1, nodes - 1)) if task == "matching" else None
    ends = st.tuples(st.integers(0, (hosts or nodes) - 1), st.integers(hosts or 0, nodes - 1))
    pairs = draw(st.lists(ends, unique_by=tuple if directed else frozenset, max_size=30))
    edges = tuple((*pair, draw(WEIGHTS)) if weighted else pair for pair in pairs)
    if task == "free":
        return Question(task, SmallGraph(nodes, edges, directed), "?")
    return Question(task, SmallGraph(nodes, edges), TaskInputs(0, 1, hosts))


def numbers(text):
    return [float(number) for number in re.findall(NUMBER, text)]


def read_set(prompt):
    listed = prompt.text.split(":", 1)[1]
    return [numbers(edge) for edge in re.split(r"\n|\), ", listed) if numbers(edge)]


def read_list(prompt):
    edges = []
    for row in prompt.text.splitlines()[1:]:
        node, entries = re.split(r" (?:<->|->|before|wants) ", row)
        edges += [numbers(node) + numbers(each) for each in entries.split(", ") if each != "none"]
    return edges


def read_matrix(prompt):
    legend, header, *rows = prompt.text.splitlines()
    absent = "-" if "- is no edge" in legend else "0"
    return [
        [*numbers(node), column, float(cell)]
        for node, *cells in map(str.split, rows)
        for column, cell in zip(numbers(header), cells, strict=True)
        if cell != absent
    ]


def read_picture(prompt):
    graph = AGraph(string=prompt.picture.source)
    assert sorted(map(int, graph.nodes())) == list(range(node_count(prompt)))
    return [numbers(f"{edge[0]} {edge[1]} {edge.attr['xlabel'] or ''}") for edge in graph.edges()]


def node_count(prompt):
    return int(re.search(r"to (\d+)\.", prompt.text)[1]) + 1


def arcs(edges, directed):
    found = {(u, v, *(weight or [1])) for u, v, *weight in edges}
    return found if directed else found | {(v, u, w) for u, v, w in found}


@pytest.mark.parametrize(("task", "directed", "weighted"), KINDS)
@settings(max_examples=25, deadline=None, derandomize=True)
@given(data=st.data())
def test_each_trf_reads_back_as_its_graph(task, directed, weighted, data):
    question = data.draw(questions(task, directed, weighted))
    expected = arcs(question.edges, directed)
    readers = {"set": read_set, "list": read_list, "matrix": read_matrix, "dot": read_picture}
    for trf, read in readers.items():
        prompt = Presenter().describe(question, trf)
        # A list and a matrix must give an undirected edge from both of its ends.
        assert arcs(read(prompt), directed or trf in ("list", "matrix")) == expected, trf
        assert node_count(prompt) == question.nodes
    for trf in [trf for trf in TEXTS if trf not in readers]:
        nodes, edges = text_readers.read(trf, Presenter().describe(question, trf).text)
        assert sorted(map(int, nodes)) == list(range(question.nodes)), trf
        found = [(int(u), int(v), *([] if w is None else [w])) for u, v, _, w in edges]
        assert arcs(found, directed or trf in ("incident", "yaml")) == expected, trf


@pytest.mark.parametrize(
    ("task", "meaning"),
    [("topological_sort", "before"), ("max_flow", "capacity"), ("matching", "wants")],
)
def test_every_form_says_what_an_edge_means_alone_and_beside_a_picture(task, meaning):
    for trf in TEXTS:
        alone, paired = (Presenter().describe(QUESTIONS[task], f) for f in (trf, f"dot+{trf}"))
        assert meaning in alone.text, trf
        assert paired.picture
        assert paired.text.endswith(alone.text.split(". ", 1)[1])
