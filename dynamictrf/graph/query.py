"""Queries: data that says which nodes to find, and running it on the whole graph."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dynamictrf.graph.graph import Ids
from dynamictrf.graph.search import is_among
from dynamictrf.graph.steps import Crossing, Steps, distinct

MOST_EDGES = 2_000_000  # that one step may cross


@dataclass(frozen=True)
class Follow:
    """Go along one relation. With `others`, the query's start nodes are not reached again."""

    step: int
    others: bool = False


@dataclass(frozen=True)
class Intersect:
    """Keep the nodes that another query finds too."""

    query: "Query"


@dataclass(frozen=True)
class Query:
    """Start at some nodes, and apply each operation in turn to the nodes found so far."""

    start: tuple[int, ...]
    operations: tuple[Follow | Intersect, ...]


@dataclass(frozen=True, eq=False)
class Result:
    """What a query found, and the way that it took."""

    nodes: Ids  # sorted
    trail: tuple["Crossing | Result", ...]
    whole: bool  # false if a limit stopped it short

    @cached_property
    def edges(self) -> Ids:
        """The edges that lead to the nodes found. One way to each node comes before the others."""
        edges, ranks = self._support(self.nodes, np.arange(len(self.nodes)))
        ordered = edges[ranks.argsort(kind="stable")]
        return np.asarray(ordered[np.sort(np.unique(ordered, return_index=True)[1])])

    def _support(self, nodes: Ids, ranks: np.ndarray) -> tuple[Ids, np.ndarray]:
        """Walk back from some nodes. An edge takes the best rank of the nodes that it serves."""
        found = [(nodes[:0], ranks[:0])]
        for passed in reversed(self.trail):
            if isinstance(passed, Result):
                found.append(passed._support(nodes, ranks))
                continue
            crossing = passed.where(is_among(passed.far, nodes))
            rank = ranks[nodes.searchsorted(crossing.far)] + MOST_EDGES
            rank[np.unique(crossing.far, return_index=True)[1]] -= MOST_EDGES
            found.append((crossing.edges, rank))
            order = rank.argsort(kind="stable")
            nodes, first = np.unique(crossing.near[order], return_index=True)
            ranks = rank[order][first]
        edges, ranked = zip(*reversed(found), strict=True)
        return np.concatenate(edges), np.concatenate(ranked)


def run(steps: Steps, query: Query, most: int = MOST_EDGES) -> Result:
    """Run a query. Each step crosses at most `most` edges, and the result says if that cut it."""
    start = nodes = distinct(np.array(query.start, np.int32))
    trail: list[Crossing | Result] = []
    for operation in query.operations:
        if isinstance(operation, Follow):
            crossing = steps.follow(nodes, operation.step, most)
            if operation.others:
                crossing = crossing.where(~is_among(crossing.far, start))
            trail.append(crossing)
            nodes = distinct(crossing.far)
        else:
            trail.append(other := run(steps, operation.query, most))
            nodes = nodes[is_among(nodes, other.nodes)]
    return Result(nodes, tuple(trail), all(passed.whole for passed in trail))
