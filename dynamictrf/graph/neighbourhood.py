"""Choosing the edges around some nodes, up to a number of hops and a number of edges.

Every choice follows a hash of the names, so none hints at an answer. Stored prompts depend on
exactly which edges are chosen.
"""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import chain, islice
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from dynamictrf.graph.bounds import NEIGHBOURHOOD_HOPS, Bounds, NoNodeError
from dynamictrf.graph.graph import Graph, Ids
from dynamictrf.graph.names import words
from dynamictrf.graph.subgraph import OWN_TASK, Subgraph, in_hash_order, name_hash
from dynamictrf.question import Question, SmallGraph

_OF_A_HUB = 3  # edges shown of a relation that is too large, past the first hop
_TURNS_IF_NAMED = 4
_STEM = 5

Item = TypeVar("Item")
# The node that a path starts from, then each edge's kind: twice its relation, plus 1 if backwards.
_Path = tuple[int, ...]
_Step = tuple[_Path, int]  # with the position of its last edge in `_Links`


class Neighbourhoods:
    """Cuts neighbourhoods out of one graph. Its index is built on first use."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._shown = lru_cache(maxsize=4096)(self._show)

    def question(self, text: str, about: Collection[int], bounds: Bounds) -> Question:
        """Return the question with all of a small graph, or with the edges around `about`."""
        starts, relations = frozenset(about), None
        if not bounds.allow_all_of(self._graph):
            if not starts:
                raise NoNodeError(
                    f"The question names no node, and {bounds.too_small_for(self._graph)}. Spell "
                    "a name as the graph does, or give the nodes to start from as `about`."
                )
            bounds.check_named(len(starts))
            relations = self.relations_in(text)
        return Question(OWN_TASK, self._shown(starts, relations, bounds), text)

    def _show(
        self, about: frozenset[int], relations: frozenset[int] | None, bounds: Bounds
    ) -> SmallGraph:
        """Return the edges around some nodes or, with None for `relations`, the whole graph."""
        if relations is None:
            return Subgraph.whole(self._graph, about).shown(self._graph, bounds.attributes)
        return self.around(about, relations, bounds).shown(self._graph, bounds.attributes)

    def relations_in(self, text: str) -> frozenset[int]:
        """Return the relations that share a word with a text, to pass to `around`."""
        by_stem = self._links.by_stem
        return frozenset().union(*(by_stem.get(stem, ()) for stem in _stems(text)))

    def around(self, about: Collection[int], favoured: Collection[int], bounds: Bounds) -> Subgraph:
        """Return the edges near some nodes. Where not all fit, `favoured` relations get more."""
        starts = in_hash_order(self._graph, about)
        edges, cut = _Walk(self._links, starts, favoured, bounds).run()
        return Subgraph.of(self._graph, edges, starts, cut)

    @cached_property
    def _links(self) -> "_Links":
        return _Links(self._graph)


class _Links:
    """The graph's adjacency, with each node's edges in order of hashed relation and far end.

    A node's edges are sorted when a walk first reaches it, so a large graph is ready at once.
    """

    def __init__(self, graph: Graph) -> None:
        self._names, self._adjacency = graph.names, graph.adjacency
        labels = sorted(range(len(graph.relations)), key=lambda n: name_hash(graph.relations[n]))
        self._rank = np.argsort(labels)
        self._far, self._kind, self._row = np.empty((3, 2 * graph.edge_count), np.int32)
        self.far, self.kind, self.row = self._far.data, self._kind.data, self._row.data
        self._hashes = np.zeros(graph.node_count, np.uint64)
        self._sorted: dict[int, range] = {}
        self.by_stem: dict[str, set[int]] = {}
        for rank, label in enumerate(labels):
            for stem in _stems(graph.relations[label]):
                self.by_stem.setdefault(stem, set()).add(rank)
        self.kinds = lru_cache(maxsize=20_000)(self._kinds)
        self._neighbours = lru_cache(maxsize=256)(self._sorted_neighbours)

    def of(self, node: int) -> range:
        """Return the positions of a node's edges in `far`, `kind` and `row`."""
        if node not in self._sorted:
            start, end = self._adjacency.starts[node : node + 2].tolist()
            far, steps = self._adjacency.neighbours[start:end], self._adjacency.steps[start:end]
            kinds = 2 * self._rank[steps // 2] + steps % 2
            order = np.lexsort((self._hashed(far), kinds))
            self._far[start:end], self._kind[start:end] = far[order], kinds[order]
            self._row[start:end] = self._adjacency.edges[start:end][order]
            self._sorted[node] = range(start, end)
        return self._sorted[node]

    def _hashed(self, nodes: Ids) -> NDArray[np.uint64]:
        if len(new := nodes[self._hashes[nodes] == 0]):
            hashes = b"".join(map(name_hash, self._names.take(new)))
            self._hashes[new] = np.frombuffer(hashes, ">u8")
        return self._hashes[nodes]

    def between(self, one: int, other: int, most: int) -> Iterator[list[tuple[int, int]]]:
        """Yield the paths of one edge and then of two, as (node, position) pairs."""
        yield from ([(one, at)] for at in self._to(one, other))
        few, many = sorted((self._neighbours(one)[0], self._neighbours(other)[0]), key=len)
        shared = np.unique(few[many.take(np.searchsorted(many, few), mode="clip") == few])
        for middle in shared[self._hashed(shared).argsort()[:most]].tolist():
            yield [(node, at) for node in (one, other) for at in self._to(node, middle)]

    def _to(self, node: int, end: int) -> list[int]:
        ends, positions = self._neighbours(node)
        first, last = np.searchsorted(ends, np.array([end, end + 1], ends.dtype))
        return list(positions[first:last].tolist())

    def _sorted_neighbours(self, node: int) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        span = self.of(node)
        order = span.start + self._far[span.start : span.stop].argsort(kind="stable")
        return self._far[order], order

    def _kinds(self, nodes: tuple[int, ...]) -> dict[int, list[range]]:
        """Group the nodes' edges by relation and direction, the rarest first."""
        spans: dict[int, list[range]] = {}
        for node in nodes:
            at, stop = self.of(node).start, self.of(node).stop
            while at < stop:
                end = bisect_right(self.kind, self.kind[at], at, stop)
                spans.setdefault(self.kind[at], []).append(range(at, end))
                at = end
        return dict(sorted(spans.items(), key=lambda item: (sum(map(len, item[1])), item[0] % 2)))


class _Walk:
    """Walks outwards from some nodes, a hop at a time, along edges in either direction.

    Within a hop, the sequences of relations that lead to it take turns, and within a turn so do
    the relations that go on. So a rare one is shown whole, however many edges another has.
    """

    def __init__(
        self, links: _Links, about: Sequence[int], named: Collection[int], bounds: Bounds
    ) -> None:
        self._links, self._about, self._named, self._bounds = links, about, named, bounds
        self._rows: dict[int, None] = {}
        self._paths: dict[int, _Path] = {node: (node,) for node in about}

    def run(self) -> tuple[list[int], list[int]]:
        """Return the edges to show, and the nodes that have more within reach."""
        limit, hops = self._bounds.max_edges, self._bounds.hops or NEIGHBOURHOOD_HOPS
        self._join(limit // 2)
        waiting = []
        for hop in range(hops):
            budget = limit - len(self._rows)
            frontier = [node for node, path in self._paths.items() if len(path) == hop + 1]
            waiting.append(steps := self._in_turn(frontier, budget if hop else None))
            # A crowded hop leaves half of the budget for those beyond, and gets back the rest.
            edges = sum(len(self._links.of(node)) for node in frontier)
            crowded = hop + 1 < hops and edges > 0.75 * budget
            self._take(steps, limit - budget // 2 * crowded)
        self._take(chain(*waiting), limit)
        within = (node for node, path in self._paths.items() if len(path) <= hops)
        return list(self._rows), [node for node in within if not self._is_whole(node)]

    def _join(self, limit: int) -> None:
        """Take the short paths between the question's nodes, up to `limit` edges."""
        about = self._about[:8]
        pairs = [(one, other) for n, one in enumerate(about) for other in about[:n]]
        for way in _round_robin([self._links.between(*pair, limit) for pair in pairs]):
            if len(self._rows) + len(way) > limit:
                return
            self._take((((node, self._links.kind[at]), at) for node, at in way), limit)

    def _in_turn(self, frontier: Sequence[int], budget: int | None) -> Iterator[_Step]:
        branches: dict[_Path, list[int]] = {}
        for node in frontier:
            branches.setdefault(self._paths[node], []).append(node)
        return self._favouring(
            branches,
            lambda path: path[-1] if len(path) > 1 else -1,
            lambda path: self._onward(path, tuple(branches[path]), budget),
        )

    def _onward(self, path: _Path, nodes: tuple[int, ...], budget: int | None) -> Iterator[_Step]:
        kinds, rows, row = self._links.kinds(nodes), self._rows, self._links.row

        def steps(kind: int) -> Iterator[_Step]:
            spans = [
                s if budget is None or len(s) <= budget else s[:_OF_A_HUB] for s in kinds[kind]
            ]
            longer = (*path, kind)
            for at in spans[0] if len(spans) == 1 else _round_robin(spans):
                if row[at] not in rows:
                    yield longer, at

        return self._favouring(kinds, int, steps)

    def _favouring(
        self,
        keys: Collection[Item],
        kind: Callable[[Item], int],
        steps: Callable[[Item], Iterator[_Step]],
    ) -> Iterator[_Step]:
        """Interleave the keys' steps. A relation that the question names gets more turns."""
        named = {key: steps(key) for key in keys if self._named and kind(key) // 2 in self._named}
        others = (steps(key) for key in keys if key not in named)
        return _round_robin(
            chain(named.values(), others, [*named.values()] * (_TURNS_IF_NAMED - 1))
        )

    def _take(self, steps: Iterable[_Step], limit: int) -> None:
        for path, at in islice(steps, max(0, limit - len(self._rows))):
            self._rows[self._links.row[at]] = None
            far = self._links.far[at]
            if len(path) < len(self._paths.setdefault(far, path)):
                self._paths[far] = path

    def _is_whole(self, node: int) -> bool:
        return all(self._links.row[at] in self._rows for at in self._links.of(node))


def _round_robin(sources: Iterable[Iterable[Item]]) -> Iterator[Item]:
    live: Iterable[Iterator[Item]] = map(iter, sources)
    while live:
        turn, live = live, []
        for source in turn:
            for item in source:
                yield item
                live.append(source)
                break


def _stems(text: str) -> set[str]:
    """Return crude stems, enough to match "directed_by" with "the director"."""
    return {word.removesuffix("s")[:_STEM] for word in words(text) if len(word) > 3}
