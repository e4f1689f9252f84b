"""Families of graphs. Each gives the bare structure: numbers, directions and weights come later.

They are not networkx's generators, whose draws may change with its version or with Python's.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import isqrt
from typing import TYPE_CHECKING, Any

from dynamictrf.problems.graphs import all_pairs, neighbours
from dynamictrf.problems.seeded import SeededRandom

if TYPE_CHECKING:
    import networkx as nx

Family = Callable[[int, int], "nx.Graph[Any]"]  # of the number of nodes and a seed
Families = Mapping[str, Family]
DEFAULT_FAMILY = "erdos_renyi"
SAMPLE = "sample"  # the family of `sample_from`


def erdos_renyi(nodes: int, seed: int) -> "nx.Graph[int]":
    return _graph(range(nodes), SeededRandom(seed=seed).edges(all_pairs(nodes)))


def barabasi_albert(nodes: int, seed: int) -> "nx.Graph[int]":
    """Grow a graph in which each node joins one to three earlier ones, drawn by their degrees."""
    rng = SeededRandom(seed=seed)
    links = rng.between(1, min(3, nodes - 1))
    edges = [(0, node) for node in range(1, links + 1)]
    for node in range(links + 1, nodes):
        joined: set[int] = set()
        while len(joined) < links:
            joined.add(rng.choice(rng.choice(edges)))
        edges += [(other, node) for other in sorted(joined)]
    return _graph(range(nodes), edges)


def watts_strogatz(nodes: int, seed: int) -> "nx.Graph[int]":
    """Make a ring with two, four or six neighbours a node, and 10 to 30% of its edges moved."""
    rng = SeededRandom(seed=seed)
    reach, share = rng.between(1, max(1, min(3, (nodes - 1) // 3))), 0.1 + 0.2 * rng.random()
    ring = [(u, (u + step) % nodes) for step in range(1, reach + 1) for u in range(nodes)]
    graph = _graph(range(nodes), ring)
    for u, v in ring:
        far = rng.between(0, nodes - 1)
        if rng.random() < share and far != u and not graph.has_edge(u, far):
            graph.remove_edge(u, v)
            graph.add_edge(u, far)
    return graph


def blocks(nodes: int, seed: int) -> "nx.Graph[int]":
    """Make two to four communities, with 50 to 90% of pairs joined inside and 2 to 10% across."""
    rng = SeededRandom(seed=seed)
    count = rng.between(2, max(2, min(4, nodes // 4)))
    within, between = 0.5 + 0.4 * rng.random(), 0.02 + 0.08 * rng.random()
    likelihood = {(u, v): between if (u - v) % count else within for u, v in all_pairs(nodes)}
    return _graph(range(nodes), (pair for pair, p in likelihood.items() if rng.random() < p))


def tree(nodes: int, seed: int) -> "nx.Graph[int]":
    """Draw a tree uniformly from all trees on these nodes."""
    import networkx as nx

    rng = SeededRandom(seed=seed)
    return nx.from_prufer_sequence([rng.between(0, nodes - 1) for _ in range(nodes - 2)])


def grid(nodes: int, seed: int) -> "nx.Graph[int]":
    """Make a grid. Its last row is short unless the nodes make a whole rectangle."""
    widths = range(2, max(2, isqrt(nodes)) + 1)
    width = SeededRandom(seed=seed).choice([w for w in widths if nodes % w == 0] or widths)
    across = [(node - 1, node) for node in range(nodes) if node % width]
    return _graph(range(nodes), across + [(node - width, node) for node in range(width, nodes)])


FAMILIES: dict[str, Family] = {
    "erdos_renyi": erdos_renyi,
    "barabasi_albert": barabasi_albert,
    "watts_strogatz": watts_strogatz,
    "blocks": blocks,
    "tree": tree,
    "grid": grid,
}


def samples_of(size: int, edges: Sequence[tuple[int, int]]) -> Family:
    """Return a family of connected, induced subgraphs of one graph."""
    around = neighbours(size, edges)
    listed = [sorted(near) for near in around]

    def sample(nodes: int, seed: int) -> "nx.Graph[int]":
        rng = SeededRandom(seed=seed)
        growing = [rng.choice(rng.choice(edges))]
        kept = set(growing)
        while growing and len(kept) < nodes:
            node = rng.choice(growing)
            if around[node] <= kept:
                growing.remove(node)
            elif (other := rng.choice(listed[node])) not in kept:
                kept.add(other)
                growing.append(other)
        return _graph(sorted(kept), ((u, v) for u in kept for v in around[u] & kept))

    return sample


def _graph(nodes: Iterable[int], edges: Iterable[tuple[int, int]]) -> "nx.Graph[int]":
    import networkx as nx

    graph: nx.Graph[int] = nx.empty_graph(nodes)
    graph.add_edges_from(edges)
    return graph
