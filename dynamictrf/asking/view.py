"""The part of a user's graph that the model is shown, and the question as it is asked."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from dynamictrf.formats.graphs import Graph
from dynamictrf.question import Edge, Question
from dynamictrf.trfs.prompts import Presenter, Prompt


@dataclass(frozen=True)
class View:
    nodes: Sequence[int]  # the graph's node for each of the model's numbers
    names: tuple[str, ...]
    edges: tuple[Edge, ...]

    def number(self, node: int | None) -> int | None:
        return None if node is None else self.nodes.index(node)


def view_of(
    graph: Graph,
    nodes: Sequence[int] | None = None,
    *,
    weighted: bool,
    loops: bool = False,
    keep: Callable[[int, int], bool] | None = None,
) -> View:
    """The edges among `nodes`, or all. Where weights are wanted and there are none, each is 1."""
    nodes = in_order(graph, range(len(graph.names))) if nodes is None else nodes
    number = {node: position for position, node in enumerate(nodes)}
    listed = zip(graph.edges, graph.weights or [1] * len(graph.edges), strict=True)
    extra = [((node, node), weight) for node, weight in graph.loops.items()] if loops else []
    edges: list[Edge] = [
        (number[u], number[v], weight) if weighted else (number[u], number[v])
        for rows in (listed, extra)
        for (u, v), weight in rows
        if u in number and v in number and (keep is None or keep(u, v))
    ]
    return View(nodes, tuple(graph.names[node] for node in nodes), tuple(edges))


def in_order(graph: Graph, nodes: Iterable[int]) -> list[int]:
    """Numbers sort by value, so that a graph named 0 to n-1 keeps its names."""
    nodes = sorted(nodes)
    if all(graph.names[node].isdecimal() for node in nodes):
        nodes.sort(key=lambda node: (len(graph.names[node]), graph.names[node]))
    return nodes


def neighbours_near(graph: Graph, centres: Iterable[int], hops: int) -> defaultdict[int, set[int]]:
    """The neighbours of each node under `hops` from a centre, without indexing the whole graph."""
    around: defaultdict[int, set[int]] = defaultdict(set)
    frontier = set(centres)
    for _ in range(hops):
        for u, v in graph.edges:
            if u in frontier:
                around[u].add(v)
            if v in frontier:
                around[v].add(u)
        frontier = set().union(*(around[node] for node in frontier)) - around.keys()
    return around


@dataclass(frozen=True)
class NumberedQuestion:
    question: Question
    names: tuple[str, ...]  # the user's name for each numbered node
    reading: str  # how the question was understood, in the user's names
    directed: bool = False
    wording: str | None = None  # our own, where the probe's does not fit
    classes: tuple[str, ...] = ()
    truth: str | None = None  # the class that the user's own labels give
    notes: tuple[str, ...] = ()

    def name(self, node: int) -> str:
        return self.names[node] if 0 <= node < len(self.names) else f"(unknown node {node})"

    def prompt(self, presenter: Presenter, trf: str) -> Prompt:
        if self.wording is None:
            return presenter.prompt(self.question, trf)
        graph = presenter.describe(replace(self.question, task=""), trf, directed=self.directed)
        return Prompt(f"{graph.text}\n{self.wording}", graph.picture)
