"""Queries: data that says what to find in a graph, and running it on the whole graph."""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dynamictrf.graph.comparing import Comparison, QueryError, extreme, satisfying
from dynamictrf.graph.graph import Ids
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.search import is_among
from dynamictrf.graph.steps import Crossing, distinct, firsts

MOST_EDGES = 5_000_000  # that one step may cross
MOST_SECONDS = 5.0
LAPSED = "The query counts edges that are switched off or have ended, which it cannot tell apart."

Aggregate = Literal["list", "count", "exists", "max", "min", "commonest"]
# Where a node's value is: at the far end of a step, in an attribute, or (None) in its own name.
ValueOf = int | str | None
Ranks = NDArray[np.int64]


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
class Exclude:
    """Drop the nodes that another query finds."""

    query: "Query"


@dataclass(frozen=True)
class Compare:
    """Keep the nodes that have a value which compares so with a number, a date or a text."""

    of: ValueOf
    comparison: Comparison
    value: str


Operation = Follow | Intersect | Exclude | Compare


@dataclass(frozen=True)
class Query:
    """Start at some nodes, apply each operation to the nodes found so far, and then aggregate.

    "max" and "min" keep the nodes with the extreme value, which is found at `by`. "commonest"
    keeps those that the last `Follow` reaches by the most edges. Both keep ties.
    """

    start: tuple[int, ...] | None  # None for every node
    operations: tuple[Operation, ...]
    aggregate: Aggregate = "list"
    by: ValueOf = None


@dataclass(frozen=True, eq=False)
class Result:
    """What a query found, and the way that it took."""

    nodes: Ids  # sorted
    trail: tuple["Crossing | Result | _Values", ...]
    whole: bool  # false if a step was cut short

    @cached_property
    def edges(self) -> Ids:
        """The edges that support the nodes found. One way to each node comes before the others."""
        edges, ranks = self.support(self.nodes, np.arange(len(self.nodes)))
        ordered = edges[ranks.argsort(kind="stable")]
        return np.asarray(ordered[np.sort(firsts(ordered))])

    def takes_lapsed(self, index: GraphIndex) -> bool:
        """Tell whether it rests on an edge that the file marks as switched off, or as ended."""
        lapsed = index.graph.lapsed
        return lapsed is not None and bool(lapsed[self.edges].any())

    def support(self, nodes: Ids, ranks: Ranks) -> tuple[Ids, Ranks]:
        """Walk back from some of the nodes. An edge takes the best rank of those that it serves."""
        found = [(nodes[:0], ranks[:0])]
        for passed in reversed(self.trail):
            if not isinstance(passed, Crossing):
                found.append(passed.support(nodes, ranks))
                continue
            crossing = passed.where(is_among(passed.far, nodes))
            rank = ranks[nodes.searchsorted(crossing.far)] + MOST_EDGES
            rank[firsts(crossing.far)] -= MOST_EDGES
            found.append((crossing.edges, rank))
            order = rank.argsort(kind="stable")
            best = order[firsts(crossing.near[order])]
            nodes, ranks = crossing.near[best], rank[best]
        edges, ranked = zip(*reversed(found), strict=True)
        return np.concatenate(edges), np.concatenate(ranked)


@dataclass(frozen=True, eq=False)
class _Values:
    """The edges to the values by which nodes were kept."""

    crossing: Crossing

    @property
    def whole(self) -> bool:
        return self.crossing.whole

    def support(self, nodes: Ids, ranks: Ranks) -> tuple[Ids, Ranks]:
        crossing = self.crossing.where(is_among(self.crossing.near, nodes))
        return crossing.edges, ranks[nodes.searchsorted(crossing.near)]


def run(index: GraphIndex, query: Query, most: int | None = None) -> Result:
    """Run a query, or raise `QueryError` if it passes the limits of size or time.

    With `most`, a step that would cross more edges is cut short instead, and the result says so.
    """
    result = _Run(index, most or MOST_EDGES, time.monotonic() + MOST_SECONDS).result(query)
    if not (most or result.whole):
        raise QueryError(f"A step of the query crosses over {MOST_EDGES:,} edges. Narrow it first.")
    return result


def answer_of(index: GraphIndex, query: Query, result: Result) -> list[str]:
    """Return a query's answer: a count, yes or no, or names in alphabetical order."""
    if query.aggregate == "exists":
        return ["yes" if len(result.nodes) else "no"]
    if query.aggregate == "count":
        return [str(len(result.nodes))]
    return sorted(index.graph.names.take(result.nodes))


@dataclass(frozen=True)
class _Run:
    """One run of a query and of the queries inside it, under common limits."""

    index: GraphIndex
    most: int
    deadline: float

    def result(self, query: Query) -> Result:
        if query.start is None:
            start, nodes = (
                np.zeros(0, np.int32),
                np.arange(self.index.graph.node_count, dtype=np.int32),
            )
        else:
            start = nodes = distinct(np.array(query.start, np.int32))
        trail: list[Crossing | Result | _Values] = []
        reached, whole = nodes, True
        for operation in query.operations:
            if time.monotonic() > self.deadline:
                raise QueryError(f"The query takes over {MOST_SECONDS:g} seconds. Narrow it first.")
            match operation:
                case Follow(step, others):
                    crossing = self.index.steps.follow(nodes, step, self.most)
                    trail.append(
                        crossing.where(~is_among(crossing.far, start)) if others else crossing
                    )
                    reached = trail[-1].far  # type: ignore[union-attr]
                    nodes = distinct(reached)
                case Intersect(inner):
                    trail.append(other := self.result(inner))
                    nodes = nodes[is_among(nodes, other.nodes)]
                case Exclude(inner):
                    other = self.result(inner)
                    nodes, whole = nodes[~is_among(nodes, other.nodes)], whole and other.whole
                case Compare(of, comparison, value):
                    values, texts, at = self._values(nodes, of)
                    fits = satisfying(texts, comparison, value, self._heading(of, trail))
                    nodes = self._keep(values.where(fits[at]), of, trail)
        if query.aggregate in ("max", "min"):
            values, texts, at = self._values(nodes, query.by)
            heading = self._heading(query.by, trail)
            fits = extreme(texts, largest=query.aggregate == "max", heading=heading)
            nodes = self._keep(values.where(fits[at]), query.by, trail)
        elif query.aggregate == "commonest" and len(nodes):
            counts = np.unique(reached[is_among(reached, nodes)], return_counts=True)[1]
            nodes = nodes[counts == counts.max()]
        return Result(nodes, tuple(trail), whole and all(passed.whole for passed in trail))

    def _heading(self, of: ValueOf, trail: list["Crossing | Result | _Values"]) -> str:
        """Return the relation or attribute that holds some values, or that led to them."""
        graph = self.index.graph
        if of is not None:
            return graph.relations[of // 2] if isinstance(of, int) else of
        taken = [step.edges[0] for step in trail if isinstance(step, Crossing) and len(step.edges)]
        return graph.relations[int(graph.labels[taken[-1]])] if taken else ""

    def _values(self, nodes: Ids, of: ValueOf) -> tuple[Crossing, list[str], Ids]:
        """Return a row for each value of these nodes, the distinct values, and each row's one."""
        graph = self.index.graph
        if isinstance(of, int):
            rows = self.index.steps.follow(nodes, of, self.most)
        else:
            rows = Crossing(nodes, nodes, nodes, whole=True)
        column = graph.attributes[of] if isinstance(of, str) else graph.names
        texts, at = column.at(rows.far).distinct()
        return rows, list(texts), at

    def _keep(self, rows: Crossing, of: ValueOf, trail: list["Crossing | Result | _Values"]) -> Ids:
        """Return the nodes of these rows. Where the values are along edges, those support them."""
        if isinstance(of, int):
            trail.append(_Values(rows))
        return distinct(rows.near)
