"""The nodes and edges of a numbered question, in the order in which the model sees them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from dynamictrf.console import counted
from dynamictrf.problems.graphs import (
    HOPS,
    SAMPLE_NODES,
    breadth_first,
    class_neighbourhood,
    link_neighbourhood,
    neighbours,
)
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Edge
from dynamictrf.readers.graphs import SimpleGraph


@dataclass(frozen=True)
class Numbering:
    """The nodes to show. It does not depend on the edges' directions or weights."""

    nodes: Sequence[int]  # the graph's node for each of the model's numbers
    inner: Collection[int] | None = None  # if set, only edges with an end among these are shown
    notes: tuple[str, ...] = ()

    def number(self, node: int | None) -> int | None:
        """Return the number by which the model knows a node of the graph."""
        return None if node is None else self.nodes.index(node)

    def names(self, graph: SimpleGraph) -> tuple[str, ...]:
        return tuple(graph.names[node] for node in self.nodes)

    def edges(self, graph: SimpleGraph, *, weighted: bool, loops: bool) -> tuple[Edge, ...]:
        """Return the edges among the nodes, renumbered. Each weighs 1 if there are no weights."""
        number = {node: position for position, node in enumerate(self.nodes)}
        listed = zip(graph.edges, graph.weights or [1] * len(graph.edges), strict=True)
        looped = [((node, node), weight) for node, weight in graph.loops.items()] if loops else []
        inner = number if self.inner is None else self.inner
        return tuple(
            (number[u], number[v], weight) if weighted else (number[u], number[v])
            for rows in (listed, looped)
            for (u, v), weight in rows
            if u in number and v in number and (u in inner or v in inner)
        )


def whole(graph: SimpleGraph) -> Numbering:
    """Select every node."""
    return Numbering(_in_order(graph, range(len(graph.names))))


def neighbourhood(graph: SimpleGraph, centres: Sequence[int], hops: int) -> Numbering:
    """Select every node within `hops` of a centre, or all of a small graph."""
    if len(graph.names) <= SAMPLE_NODES:
        return whole(graph)
    around = _neighbours_near(graph, centres, hops)
    nodes = _in_order(graph, set(centres).union(*around.values()))
    note = f"{_share(nodes, graph)}: those within {counted(hops, 'hop')} of the question's nodes."
    return Numbering(nodes, set(around), (note,))


def sample(graph: SimpleGraph, source: int | None, target: int) -> Numbering:
    """Sample around two nodes, or around one to classify, as generated questions do."""
    if len(graph.names) <= SAMPLE_NODES:
        return whole(graph)
    rng = SeededRandom(seed=0)
    if source is None:
        around = _neighbours_near(graph, [target], HOPS)
        nodes = class_neighbourhood(around, target, SAMPLE_NODES, rng)
    else:
        around = _neighbours_near(graph, (source, target), 1)
        nodes = link_neighbourhood(around, source, target, SAMPLE_NODES, rng)
    note = f"{_share(nodes, graph)}, sampled from the neighbourhood."
    return Numbering(_in_order(graph, nodes), notes=(note,))


def two_sides(graph: SimpleGraph) -> Numbering:
    """Select every node of a bipartite graph, with the nodes of `first_side` first."""
    hosts = first_side(graph)
    others = set(range(len(graph.names))) - hosts
    return Numbering([*_in_order(graph, hosts), *_in_order(graph, others)])


def first_side(graph: SimpleGraph) -> set[int]:
    """Return one side of a bipartite graph, or nothing if it is not bipartite.

    That is the file's first column, where that column is a side.
    """
    if graph.loops:
        return set()
    firsts = {u for u, _ in graph.edges}
    if firsts.isdisjoint(v for _, v in graph.edges):
        return firsts
    around = neighbours(len(graph.names), graph.edges)
    distance: dict[int, int] = {}
    for root in sorted(firsts):
        if root not in distance:
            distance |= breadth_first(around, root)
    side = {node for node, steps in distance.items() if steps % 2 == 0}
    return side if all((u in side) != (v in side) for u, v in graph.edges) else set()


def _neighbours_near(
    graph: SimpleGraph, centres: Iterable[int], hops: int
) -> defaultdict[int, set[int]]:
    """Return the neighbours, in either direction, of each node under `hops` from a centre."""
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


def _in_order(graph: SimpleGraph, nodes: Iterable[int]) -> list[int]:
    """Sort nodes as the file lists them, or by value if all their names are numbers.

    A graph whose nodes are called 0 to n-1 thus keeps its names.
    """
    nodes = sorted(nodes)
    if all(graph.names[node].isdecimal() for node in nodes):
        nodes.sort(key=lambda node: (len(graph.names[node]), graph.names[node]))
    return nodes


def _share(nodes: Collection[int], graph: SimpleGraph) -> str:
    return f"The model sees a subgraph of {len(nodes):,} of the {len(graph.names):,} nodes"
