"""The graph that questions are about, held in arrays so that millions of edges stay small."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, overload

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Ids = NDArray[np.int32]

DESCRIPTION = "description"  # The attribute that holds a node's or an edge's prose.


class Texts(Sequence[str]):
    """A column of texts in one Arrow array. A missing value is the empty text."""

    def __init__(self, texts: "Iterable[str | None] | pa.Array") -> None:
        array = texts if isinstance(texts, pa.Array) else pa.array(texts, pa.large_string())
        self.array = array.fill_null("") if array.null_count else array

    def __len__(self) -> int:
        return len(self.array)

    @overload
    def __getitem__(self, at: int) -> str: ...
    @overload
    def __getitem__(self, at: slice) -> list[str]: ...
    def __getitem__(self, at: int | slice) -> Any:
        return self.array[at].to_pylist() if isinstance(at, slice) else self.array[at].as_py()

    def __iter__(self) -> Iterator[str]:
        return iter(self.array.to_pylist())

    def take(self, positions: Sequence[int] | NDArray[Any]) -> list[str]:
        """Return the texts at these positions, much faster than one at a time."""
        return list(self.array.take(np.asarray(positions, np.int64)).to_pylist())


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
        order = np.argsort(near.astype(np.int64) * 2 * len(graph.relations) + steps, kind="stable")
        starts = np.concatenate([[0], np.bincount(near, minlength=graph.node_count).cumsum()])
        far = np.concatenate([graph.tails, graph.heads])[order]
        edges = (order % max(graph.edge_count, 1)).astype(np.int32)
        return cls(starts, steps[order], far, edges)

    def degree(self, node: int) -> int:
        """Return how many edges meet at a node. A loop counts twice."""
        return int(self.starts[node + 1] - self.starts[node])
