"""Following a relation from many nodes at once.

A step is a relation with a direction, numbered as in `Adjacency`.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dynamictrf.graph.graph import Adjacency, Graph, Ids, opens_a_run

Positions = NDArray[np.int64]


class Crossing(NamedTuple):
    """The edges that a step crosses, each from its `near` end to its `far` end."""

    near: Ids
    far: Ids
    edges: Ids
    whole: bool  # false if a limit left some out

    def where(self, kept: NDArray[np.bool_]) -> "Crossing":
        """Return the crossing with only the chosen edges."""
        return Crossing(self.near[kept], self.far[kept], self.edges[kept], self.whole)


@dataclass(frozen=True, eq=False)
class Steps:
    """The adjacency in lists: one for each node and step, so that a hub's are found at once.

    List `n` has the adjacency's entries `starts[n]:starts[n + 1]`, and its key is
    `node * count + step`. Node `v` has the lists `of_node[v]:of_node[v + 1]`.
    """

    adjacency: Adjacency
    count: int  # of steps
    keys: Positions
    starts: Positions
    of_node: Positions

    @classmethod
    def of(cls, graph: Graph) -> Self:
        """Index a graph."""
        adjacency, count = graph.adjacency, 2 * max(len(graph.relations), 1)
        node_keys = np.arange(graph.node_count + 1) * count
        keys = np.repeat(node_keys[:-1], np.diff(adjacency.starts)) + adjacency.steps
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        keys = keys[starts]
        starts = np.r_[starts, len(adjacency.steps)]
        return cls(adjacency, count, keys, starts, keys.searchsorted(node_keys))

    def lists_of(self, nodes: Ids) -> Positions:
        """Return all the lists of these nodes."""
        first = self.of_node.take(nodes)
        return ranges(first, self.of_node[1:].take(nodes) - first)

    def available(self, nodes: Ids) -> Positions:
        """Return the steps that at least one of these nodes can take."""
        if len(nodes) == 1:
            node = int(nodes[0])
            return self.keys[self.of_node[node] : self.of_node[node + 1]] - node * self.count
        return np.bincount(self.keys[self.lists_of(nodes)] % self.count).nonzero()[0]

    def sizes(self, nodes: Ids, steps: int | NDArray[Any]) -> tuple[Positions, Positions]:
        """Return where each node's list for a step starts, and how long it is."""
        wanted = nodes.astype(np.int64) * self.count + steps
        first = self.starts[self.keys.searchsorted(wanted)]
        return first, self.starts[self.keys.searchsorted(wanted, "right")] - first

    def follow(self, nodes: Ids, step: int, most: int) -> Crossing:
        """Take one step from each node. Past `most` edges, the longest lists are cut short."""
        if len(nodes) == 1:  # Most steps are taken from one node, whose list is one slice.
            key = int(nodes[0]) * self.count + int(step)
            start, end = self.starts[self.keys.searchsorted((key, key + 1))].tolist()
            span = slice(start, min(end, start + most))
            far, edges = self.adjacency.neighbours[span], self.adjacency.edges[span]
            return Crossing(nodes.repeat(len(far)), far, edges, end - start <= most)
        first, sizes = self.sizes(nodes, step)
        whole = bool(sizes.sum() <= most)
        if not whole:
            sizes = np.minimum(sizes, max(1, most // int(np.count_nonzero(sizes))))
            sizes[sizes.cumsum() > most] = 0
        at = ranges(first, sizes)
        far, edges = self.adjacency.neighbours[at], self.adjacency.edges[at]
        return Crossing(nodes.repeat(sizes), far, edges, whole)


def ranges(starts: Positions, sizes: Positions) -> Positions:
    """Return the positions of several ranges, one range after another."""
    ends = sizes.cumsum()
    return np.asarray(
        (starts - ends + sizes).repeat(sizes) + np.arange(ends[-1] if len(ends) else 0)
    )


def distinct(ids: NDArray[Any]) -> NDArray[Any]:
    """Return the distinct ids in order. For short arrays this is far quicker than `np.unique`."""
    if len(ids) < 2:
        return ids
    ordered = ids.copy()
    ordered.sort()
    return ordered[opens_a_run(ordered)]


def firsts(ids: NDArray[Any]) -> Positions:
    """Return where each distinct id first stands, in the order of the ids."""
    order = ids.argsort(kind="stable")
    return order[opens_a_run(ids[order])] if len(ids) > 1 else order
