"""The graph that questions are about, held in arrays so that millions of edges stay small."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, Literal, Self, overload

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Ids = NDArray[np.int32]

DESCRIPTION = "description"  # The attribute that holds a node's or an edge's prose.
_BATCH = 4096


class Texts(Sequence[str]):
    """A column of texts in one Arrow array. A missing value is the empty text."""

    def __init__(self, texts: "Iterable[str | None] | pa.Array") -> None:
        array = texts if isinstance(texts, pa.Array) else _texts_in_arrow(texts)
        self.array = array.fill_null("") if array.null_count else array

    @classmethod
    def of(cls, texts: Iterable[str | None]) -> "Texts":
        """Return the texts as a column, without a copy if they are one already."""
        return texts if isinstance(texts, Texts) else cls(texts)

    def __len__(self) -> int:
        return len(self.array)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Texts):
            return bool(self.array.equals(other.array))
        return isinstance(other, list | tuple) and list(self) == list(other)

    def __hash__(self) -> int:
        return len(self)

    @overload
    def __getitem__(self, at: int) -> str: ...
    @overload
    def __getitem__(self, at: slice) -> list[str]: ...
    def __getitem__(self, at: int | slice) -> Any:
        return self.array[at].to_pylist() if isinstance(at, slice) else self.array[at].as_py()

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), _BATCH):
            yield from self[start : start + _BATCH]

    def encoded(self) -> Iterator[bytes]:
        """Yield the texts in UTF-8, which is how the array holds them."""
        for start in range(0, len(self), _BATCH):
            yield from self.array[start : start + _BATCH].cast(pa.large_binary()).to_pylist()

    def at(self, positions: Sequence[int] | NDArray[Any]) -> "Texts":
        """Return the column of the texts at these positions."""
        return Texts(self.array.take(in_arrow(np.asarray(positions, np.int64))))

    def distinct(self) -> tuple["Texts", Ids]:
        """Return the distinct texts in order of appearance, and each text's position there."""
        encoded = self.array.dictionary_encode()
        return Texts(encoded.dictionary), np.asarray(np.from_dlpack(encoded.indices), np.int32)

    def take(self, positions: Sequence[int] | NDArray[Any]) -> list[str]:
        """Return the texts at these positions. Arrow's own way costs more for a few than this."""
        _, offsets, content = self.array.buffers()
        width: Literal["q", "i"] = "q" if pa.types.is_large_string(self.array.type) else "i"
        bounds = memoryview(offsets or b"").cast(width)[self.array.offset :][: len(self) + 1]
        data = memoryview(content or b"")
        places = positions.tolist() if isinstance(positions, np.ndarray) else positions
        return [str(data[bounds[at] : bounds[at + 1]], "utf-8") for at in places]


def first_seen(values: NDArray[Any]) -> tuple[Ids, NDArray[Any]]:
    """Number distinct values in order of appearance. Return each one's number, and first rows."""
    order = _stable_order(values)
    opens = opens_a_run(values[order])
    firsts, is_first = order[opens], np.zeros(len(values), bool)
    is_first[firsts] = True
    numbers, codes = is_first.cumsum(dtype=np.int32)[firsts] - 1, np.empty(len(values), np.int32)
    codes[order] = numbers[opens.cumsum(dtype=np.int32) - 1]
    return codes, np.flatnonzero(is_first)


def opens_a_run(ordered: NDArray[Any]) -> NDArray[np.bool_]:
    """Mark each value that differs from the one before it."""
    opens = np.empty(len(ordered), bool)
    opens[:1] = True
    np.not_equal(ordered[1:], ordered[:-1], out=opens[1:])
    return opens


def plain_weight(weight: float) -> float:
    """Return a whole weight as an int, which is how ids and prompts spell it."""
    return int(weight) if weight.is_integer() and abs(weight) < 1e15 else float(weight)


def in_arrow(values: NDArray[Any]) -> pa.Array:
    """Wrap numbers as an Arrow array. `pa.array` would import pandas, which takes half a second."""
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def _stable_order(keys: NDArray[Any]) -> NDArray[np.int64]:
    """Return a stable argsort. Sorting ids that end in their positions is several times faster."""
    bits = len(keys).bit_length()
    if keys.dtype.kind != "i" or int(keys.max(initial=0)).bit_length() + bits > 63:
        return np.argsort(keys, kind="stable")
    packed = keys.astype(np.int64)
    packed <<= bits
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


def _texts_in_arrow(texts: Iterable[str | None]) -> pa.Array:
    """Pack texts into an Arrow array, without pandas as in `in_arrow`."""
    encoded = [text.encode(errors="replace") if text else b"" for text in texts]
    offsets = np.fromiter(chain([0], map(len, encoded)), np.int64, len(encoded) + 1).cumsum()
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers)


@dataclass(frozen=True, eq=False)
class Graph:
    """A labelled multigraph. Nodes are positions in `names`, and edges are positions in `heads`.

    Loops and parallel edges are kept. Edge `e` runs from `heads[e]` to `tails[e]`, and its label
    is `relations[labels[e]]`, which is the empty text if it has none.
    """

    names: Texts
    heads: Ids
    tails: Ids
    labels: Ids
    relations: tuple[str, ...]
    directed: bool
    weights: NDArray[np.float64] | None = None
    attributes: Mapping[str, Texts] = field(default_factory=dict)  # a value for each node
    edge_attributes: Mapping[str, Texts] = field(default_factory=dict)  # a value for each edge
    direction_stated: bool = True  # false where `directed` is only assumed
    labels_stated: bool = True  # false where the one label says what every arrow means
    counts: Ids | None = None  # how often the file lists each edge; None if each only once
    lapsed: NDArray[np.bool_] | None = None  # the edges that are switched off or have ended
    # The edges' columns that no prompt has, each with whether it holds numbers.
    unshown: Mapping[str, bool] = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # what the reader assumed, merged or skipped, for the user

    @classmethod
    def from_triples(cls, triples: Iterable[tuple[str, str, str]], directed: bool = True) -> Self:
        """Build a graph from head, relation and tail rows, taking the names as they are."""
        nodes: dict[str, int] = {}
        relations: dict[str, int] = {}
        rows = [
            (
                nodes.setdefault(head, len(nodes)),
                nodes.setdefault(tail, len(nodes)),
                relations.setdefault(relation, len(relations)),
            )
            for head, relation, tail in triples
        ]
        heads, tails, labels = np.array(rows, np.int32).reshape(-1, 3).T.copy()
        return cls(Texts(list(nodes)), heads, tails, labels, tuple(relations), directed)

    @property
    def node_count(self) -> int:
        return len(self.names)

    @property
    def edge_count(self) -> int:
        return len(self.heads)

    @property
    def has_descriptions(self) -> bool:
        """Whether nodes or edges carry prose or dates, which only a prompt with names shows."""
        return DESCRIPTION in self.attributes or bool(self.edge_attributes)

    @cached_property
    def adjacency(self) -> "Adjacency":
        """The index of each node's edges, built on first use."""
        return Adjacency.of(self)

    def triples(self, edges: Sequence[int] | NDArray[Any]) -> list[tuple[str, str, str]]:
        """Return these edges as head, relation and tail."""
        rows = np.asarray(edges, np.int64)
        relations = [self.relations[label] for label in self.labels[rows].tolist()]
        heads, tails = self.names.take(self.heads[rows]), self.names.take(self.tails[rows])
        return list(zip(heads, relations, tails, strict=True))


@dataclass(frozen=True, eq=False)
class Adjacency:
    """Every edge, listed from each of its two ends and sorted by that end and then by step.

    A step is a relation with a direction: twice the label, plus 1 for going against the arrow.
    An undirected graph has only even steps. Node `n` has the entries `starts[n]:starts[n + 1]`.
    """

    starts: NDArray[np.int64]
    steps: Ids
    neighbours: Ids
    edges: Ids

    @classmethod
    def of(cls, graph: Graph) -> Self:
        """Index a graph's edges."""
        near = np.concatenate([graph.heads, graph.tails])
        steps = np.concatenate([2 * graph.labels, 2 * graph.labels + int(graph.directed)])
        order = _stable_order(near.astype(np.int64) * 2 * len(graph.relations) + steps)
        starts = np.concatenate([[0], np.bincount(near, minlength=graph.node_count).cumsum()])
        far = np.concatenate([graph.tails, graph.heads])[order]
        edges = (order % max(graph.edge_count, 1)).astype(np.int32)
        return cls(starts, steps[order], far, edges)

    def degree(self, node: int) -> int:
        """Return how many edges meet at a node. A loop counts twice."""
        return int(self.starts[node + 1] - self.starts[node])
