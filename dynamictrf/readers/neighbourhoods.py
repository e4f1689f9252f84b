"""What a model is shown of a graph with names: all of a small one, and a part of a large one.

Every choice and every order here follows a hash of the names. So none hints at an answer, and an
edit of the graph changes only the questions that are near it.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from hashlib import blake2b
from itertools import chain, islice
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from dynamictrf.errors import UserError
from dynamictrf.graph.names import NodeNames, folded, words
from dynamictrf.question import Edge, Question
from dynamictrf.readers.graphs import Graph
from dynamictrf.readers.own_cells import is_a_name

HOPS, MAX_EDGES = 2, 80
MOST_HOPS, MOST_EDGES = 10, 5000
OWN_TASK = "own"
_OF_A_HUB = 3  # edges shown of a relation that is too large, past the first hop
_TURNS_IF_NAMED = 4
_STEM = 5
_IS_A = re.compile(r"(?:\w+ )?(?:type|kind|class|category)|(?:is ?)?an?|(?:is )?instance ?of")

Item = TypeVar("Item")
Hashes = NDArray[np.uint64]
# The node that a path starts from, then each edge's kind: twice its relation, plus 1 if backwards.
_Path = tuple[int, ...]
_Step = tuple[_Path, int]  # with the position of its last edge in `_Links`


@dataclass(frozen=True)
class Extent:
    hops: int = HOPS
    max_edges: int = MAX_EDGES
    attributes: tuple[str, ...] = ()

    @classmethod
    def of(cls, hops: int | None, max_edges: int | None, attributes: Iterable[str] | None) -> Self:
        return cls(hops or HOPS, max_edges or MAX_EDGES, tuple(dict.fromkeys(attributes or ())))


class NamedGraph:
    """Build it once for any number of questions."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.names = graph, NodeNames(graph.names)
        self._labelled = graph.labelled
        self._part = lru_cache(maxsize=4096)(self._choose)

    def question(
        self, text: str, about: Sequence[int] | None = None, extent: Extent | None = None
    ) -> Question:
        """The question with what is shown for it. By default it is about the names in its text."""
        extent = extent or Extent()
        about = self._in_order(self.names.in_text(text) if about is None else set(about))
        size, limit = len(self._labelled.edges), extent.max_edges
        if size <= limit and len(self.graph.names) <= 2 * limit:
            part, places = self._part((), frozenset(), extent)
        elif not about:
            raise UserError(
                f"The question names no node, and the graph is too large to show: it has "
                f"{len(self.graph.names):,} nodes and {size:,} edges, and max_edges is {limit:,}. "
                "Spell a name as the graph does, or give the nodes to start from as `about`."
            )
        elif len(about) > limit:
            raise UserError(
                f"The question names {len(about):,} nodes, and max_edges is {limit:,}. "
                "Give the few to start from as `about`."
            )
        else:
            part, places = self._part(tuple(about), self._links.named_in(text), extent)
        return replace(part, text=text, about=tuple(places[node] for node in about))

    def is_generic(self, node: int, extent: Extent) -> bool:
        """Whether a wording may name it in passing: a class, a digit or a hub."""
        name, limit = self.graph.names[node], extent.max_edges
        if node in self._classes or (len(name) == 1 and name.isdigit()):
            return True
        return len(self._labelled.edges) > limit and len(self._links.of(node)) > limit

    def holds(self, name: str) -> bool:
        """Whether it names a node, or is the value of a node's attribute."""
        return bool(self.names.called(name)) or folded(name) in self.values

    @cached_property
    def values(self) -> dict[str, str]:
        """Each folded value of an attribute, with the attribute that has it."""
        return {
            folded(value): key
            for key, values in self.graph.attributes.items()
            if key != "id"
            for value in set(values)
            if value and is_a_name(value)
        }

    @cached_property
    def _classes(self) -> set[int]:
        whole = self._labelled
        is_a = {label for label in self.graph.relation_names if _IS_A.fullmatch(folded(label))}
        edges = zip(whole.edges, whole.relations, strict=True) if is_a else ()
        return {tail for (_, tail), label in edges if label in is_a}

    @cached_property
    def _hashes(self) -> Hashes:
        return _hashed(self.graph.names)

    @cached_property
    def _links(self) -> "_Links":
        return _Links(self.graph, self._hashes)

    def _in_order(self, nodes: Iterable[int]) -> list[int]:
        listed = np.fromiter(nodes, np.int64)
        return list(listed[self._hashes[listed].argsort()].tolist())

    def _choose(
        self, about: tuple[int, ...], named: frozenset[int], extent: Extent
    ) -> tuple[Question, dict[int, int]]:
        """The shown graph, and each of its nodes' number there. Without `about`, it is all."""
        whole, graph = self._labelled, self.graph
        if about:
            rows, cut = _Walk(self._links, about, named, extent).run()
            nodes = self._in_order({*about, *(end for row in rows for end in whole.edges[row])})
        else:
            rows, cut = list(range(len(whole.edges))), None
            nodes = self._in_order(range(len(graph.names)))
        places = {node: place for place, node in enumerate(nodes)}

        def lot(row: int) -> bytes:
            u, v = whole.edges[row]
            return _hash(f"{graph.names[u]}\t{whole.relations[row]}\t{graph.names[v]}")

        def edge(row: int) -> Edge:
            u, v = whole.edges[row]
            ends = places[u], places[v]
            return (*ends, whole.weights[row]) if whole.weights else ends

        rows.sort(key=lot)
        relations = tuple(whole.relations[row] for row in rows)
        columns = {
            key: graph.attributes[key] for key in extent.attributes if key in graph.attributes
        }
        attributes = tuple(
            tuple((key, value) for key, values in columns.items() if (value := values[node]))
            for node in nodes
        )
        part = Question(
            OWN_TASK,
            len(nodes),
            tuple(map(edge, rows)),
            directed=whole.directed,
            text="",
            names=tuple(graph.names[node] for node in nodes),
            relations=relations if any(relations) else None,
            attributes=attributes if any(attributes) else None,
            cut=None if cut is None else tuple(sorted(places[node] for node in cut)),
        )
        return part, places


class _Links:
    """Every edge from each of its ends, sorted by that node, then by kind, then by the far end."""

    def __init__(self, graph: Graph, hashes: Hashes) -> None:
        whole, count = graph.labelled, len(graph.labelled.edges)
        labels = sorted({label or "" for label in set(whole.relations)}, key=_hash)
        codes = {label or None: code for code, label in enumerate(labels)}
        relation = np.fromiter(map(codes.__getitem__, whole.relations), np.int32, count)
        ends = np.fromiter(chain.from_iterable(whole.edges), np.int32, 2 * count)
        near, far = np.r_[ends[::2], ends[1::2]], np.r_[ends[1::2], ends[::2]]
        kind = np.r_[2 * relation, 2 * relation + whole.directed]
        order = np.lexsort((hashes[far], kind, near))
        self._far, self.kind = far[order], kind[order].data
        self._starts = np.searchsorted(near[order], np.arange(len(graph.names) + 1)).tolist()
        self.far, self.row = self._far.data, (order % max(count, 1)).data
        self._hashes = hashes
        self._stems: dict[str, set[int]] = {}
        for code, label in enumerate(labels):
            for stem in _stems(label):
                self._stems.setdefault(stem, set()).add(code)
        self.kinds = lru_cache(maxsize=20_000)(self._kinds)
        self._neighbours = lru_cache(maxsize=256)(self._sorted_neighbours)

    def of(self, node: int) -> range:
        return range(*self._starts[node : node + 2])

    def named_in(self, text: str) -> frozenset[int]:
        """The relations that share a word with the text."""
        return frozenset().union(*(self._stems.get(stem, ()) for stem in _stems(text)))

    def between(self, one: int, other: int, most: int) -> Iterator[list[tuple[int, int]]]:
        """The ways from one to the other, of one edge and then two, as (node, position) pairs."""
        yield from ([(one, at)] for at in self._to(one, other))
        few, many = sorted((self._neighbours(one)[0], self._neighbours(other)[0]), key=len)
        shared = np.unique(few[many.take(np.searchsorted(many, few), mode="clip") == few])
        for middle in shared[self._hashes[shared].argsort()[:most]].tolist():
            yield [(node, at) for node in (one, other) for at in self._to(node, middle)]

    def _to(self, node: int, end: int) -> list[int]:
        ends, positions = self._neighbours(node)
        first, last = np.searchsorted(ends, np.array([end, end + 1], ends.dtype))
        return list(positions[first:last].tolist())

    def _sorted_neighbours(self, node: int) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        start, end = self._starts[node : node + 2]
        order = start + self._far[start:end].argsort(kind="stable")
        return self._far[order], order

    def _kinds(self, nodes: tuple[int, ...]) -> dict[int, list[range]]:
        """Where the nodes' edges of each relation and direction are. The rarest come first."""
        spans: dict[int, list[range]] = {}
        for node in nodes:
            at = self._starts[node]
            while at < self._starts[node + 1]:
                end = bisect_right(self.kind, self.kind[at], at, self._starts[node + 1])
                spans.setdefault(self.kind[at], []).append(range(at, end))
                at = end
        return dict(sorted(spans.items(), key=lambda item: (sum(map(len, item[1])), item[0] % 2)))


class _Walk:
    """Outwards from some nodes, a hop at a time, along edges in either direction.

    Within a hop, the sequences of relations that lead to it take turns, and within a turn so do
    the relations that go on. So a rare one is shown whole, however many edges another has.
    """

    def __init__(
        self, links: _Links, about: Sequence[int], named: Collection[int], extent: Extent
    ) -> None:
        self._links, self._about, self._named, self._extent = links, about, named, extent
        self._rows: dict[int, None] = {}
        self._paths: dict[int, _Path] = {node: (node,) for node in about}

    def run(self) -> tuple[list[int], list[int]]:
        """The edges to show, and the nodes that have more within reach."""
        limit, hops = self._extent.max_edges, self._extent.hops
        self._join(limit // 2)
        waiting = []
        for hop in range(hops):
            room = limit - len(self._rows)
            frontier = [node for node, path in self._paths.items() if len(path) == hop + 1]
            waiting.append(steps := self._in_turn(frontier, room if hop else None))
            # A crowded hop leaves half of the room for those beyond, and gets back what is left.
            edges = sum(len(self._links.of(node)) for node in frontier)
            crowded = hop + 1 < hops and edges > 0.75 * room
            self._take(steps, limit - room // 2 * crowded)
        self._take(chain(*waiting), limit)
        within = (node for node, path in self._paths.items() if len(path) <= hops)
        return list(self._rows), [node for node in within if not self._is_whole(node)]

    def _join(self, limit: int) -> None:
        """First, what links the question's nodes to each other."""
        about = self._about[:8]
        pairs = [(one, other) for n, one in enumerate(about) for other in about[:n]]
        for way in _round_robin([self._links.between(*pair, limit) for pair in pairs]):
            if len(self._rows) + len(way) > limit:
                return
            self._take((((node, self._links.kind[at]), at) for node, at in way), limit)

    def _in_turn(self, frontier: Sequence[int], room: int | None) -> Iterator[_Step]:
        branches: dict[_Path, list[int]] = {}
        for node in frontier:
            branches.setdefault(self._paths[node], []).append(node)
        return self._favouring(
            branches,
            lambda path: path[-1] if len(path) > 1 else -1,
            lambda path: self._onward(path, tuple(branches[path]), room),
        )

    def _onward(self, path: _Path, nodes: tuple[int, ...], room: int | None) -> Iterator[_Step]:
        kinds, rows, row = self._links.kinds(nodes), self._rows, self._links.row

        def steps(kind: int) -> Iterator[_Step]:
            spans = [s if room is None or len(s) <= room else s[:_OF_A_HUB] for s in kinds[kind]]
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
        """In turn. A relation that the question names goes first, and more often."""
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
    """Enough to tell that "directed_by" and "the director" speak of one thing."""
    return {word.removesuffix("s")[:_STEM] for word in words(text) if len(word) > 3}


def _hash(text: str) -> bytes:
    return blake2b(text.encode(errors="replace"), digest_size=8).digest()


def _hashed(texts: Iterable[str]) -> Hashes:
    return np.frombuffer(b"".join(map(_hash, texts)), ">u8").astype(np.uint64)
