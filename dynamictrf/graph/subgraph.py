"""A part of a graph to show to a model, and the question that carries it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Self

import numpy as np

from dynamictrf.graph.graph import DESCRIPTION, Graph, Texts, plain_weight
from dynamictrf.question import Edge, Question, SmallGraph

OWN_TASK = "own"
# The most characters shown of a description. GraphRAG writes pages about a main character.
_LONG_DESCRIPTION, _SHORT_DESCRIPTION, _EDGE_DESCRIPTION = 2000, 400, 1000
_NO_TEXT = blake2b(digest_size=8)  # Copying it is quicker than making another.

_Values = tuple[tuple[tuple[str, str], ...], ...]


@dataclass(frozen=True)
class Subgraph:
    """Some of a graph's nodes and edges, in the order in which a prompt lists them.

    That order follows a hash of the names. So it hints at no answer, and an edit of the graph
    changes only the prompts that show the edited part.
    """

    nodes: tuple[int, ...]
    edges: tuple[int, ...]
    about: tuple[int, ...] = ()  # the nodes that the question starts from
    cut: tuple[int, ...] | None = None  # the nodes that lack edges; None if the graph is whole

    @classmethod
    def of(
        cls,
        graph: Graph,
        edges: Iterable[int],
        about: Collection[int] = (),
        cut: Iterable[int] | None = (),
        others: Iterable[int] = (),
    ) -> Self:
        """Return these edges with their ends, `about` and `others`; all nodes if `cut` is None."""
        rows = list(edges)
        heads, tails = graph.heads[rows].tolist(), graph.tails[rows].tolist()
        shown = [*(range(graph.node_count) if cut is None else {*about, *others, *heads, *tails})]
        name = dict(zip(shown, graph.names.take(shown), strict=True))
        nodes = _in_hash_order(name)
        hashes = [
            name_hash(f"{name[u]}\t{graph.relations[label] or None}\t{name[v]}")
            for u, label, v in zip(heads, graph.labels[rows].tolist(), tails, strict=True)
        ]
        rows = [rows[n] for n in sorted(range(len(rows)), key=hashes.__getitem__)]
        starts = tuple(filter(set(about).__contains__, nodes))
        return cls(nodes, tuple(rows), starts, None if cut is None else tuple(cut))

    @classmethod
    def whole(cls, graph: Graph, about: Collection[int] = ()) -> Self:
        """Return all of a graph."""
        return cls.of(graph, range(graph.edge_count), about, None)

    def question(self, graph: Graph, text: str, attributes: Sequence[str] = ()) -> Question:
        """Return a question that shows this part."""
        return Question(OWN_TASK, self.shown(graph, attributes), text)

    def shown(
        self,
        graph: Graph,
        attributes: Sequence[str] = (),
        node_descriptions: Mapping[int, str] | None = None,
        edge_descriptions: Mapping[int, str] | None = None,
    ) -> SmallGraph:
        """Number this part's nodes, and give it its dates, descriptions and `attributes`.

        Descriptions that are given take the place of the graph's, which are shortened.
        """
        place = {node: at for at, node in enumerate(self.nodes)}
        rows = np.array(self.edges, np.int64)
        ends = zip(graph.heads[rows].tolist(), graph.tails[rows].tolist(), strict=True)
        pairs = [(place[u], place[v]) for u, v in ends]
        edges: Sequence[Edge] = pairs
        if graph.weights is not None:
            weights = map(plain_weight, graph.weights[rows].tolist())
            edges = [(u, v, weight) for (u, v), weight in zip(pairs, weights, strict=True)]
        relations = tuple(graph.relations[label] or None for label in graph.labels[rows].tolist())
        values = self._node_values(graph, attributes, node_descriptions)
        columns = _columns(graph.edge_attributes, self.edges, edge_descriptions)
        if DESCRIPTION in columns and edge_descriptions is None:
            columns[DESCRIPTION] = [_shortened(t, _EDGE_DESCRIPTION) for t in columns[DESCRIPTION]]
        details = _by_item(columns, len(rows))
        return SmallGraph(
            len(self.nodes),
            tuple(edges),
            directed=graph.directed,
            names=tuple(graph.names.take(self.nodes)),
            relations=relations if any(relations) else None,
            attributes=values if any(values) else None,
            edge_attributes=details if any(details) else None,
            about=tuple(place[node] for node in self.about),
            cut=None if self.cut is None else tuple(sorted(place[node] for node in self.cut)),
        )

    def _node_values(
        self, graph: Graph, attributes: Sequence[str], descriptions: Mapping[int, str] | None
    ) -> _Values:
        """Return each node's attributes. A description is whole only if it is asked for."""
        keys = [key for key in dict.fromkeys([*attributes, DESCRIPTION]) if key in graph.attributes]
        shortens = DESCRIPTION in keys and DESCRIPTION not in attributes
        given = descriptions if shortens else None
        columns = _columns({key: graph.attributes[key] for key in keys}, self.nodes, given)
        if shortens and given is None:
            central = self.nodes if self.cut is None else self.about
            columns[DESCRIPTION] = [
                _shortened(text, _LONG_DESCRIPTION if node in central else _SHORT_DESCRIPTION)
                for node, text in zip(self.nodes, columns[DESCRIPTION], strict=True)
            ]
        return _by_item(columns, len(self.nodes))


def _columns(
    columns: Mapping[str, Texts], items: Sequence[int], descriptions: Mapping[int, str] | None
) -> dict[str, list[str]]:
    """Return some nodes' or edges' values. The graph's descriptions are read if none are given."""
    return {
        key: [descriptions.get(item, "") for item in items]
        if key == DESCRIPTION and descriptions is not None
        else column.take(items)
        for key, column in columns.items()
    }


def _by_item(columns: Mapping[str, Sequence[str]], count: int) -> _Values:
    """Turn columns into each node's or edge's (key, value) pairs, leaving out empty values."""
    if not columns:
        return ()
    return tuple(
        tuple((key, values[at]) for key, values in columns.items() if values[at])
        for at in range(count)
    )


def in_hash_order(graph: Graph, nodes: Iterable[int]) -> tuple[int, ...]:
    """Sort nodes by a hash of their names."""
    listed = list(nodes)
    return _in_hash_order(dict(zip(listed, graph.names.take(listed), strict=True)))


def _in_hash_order(names: Mapping[int, str]) -> tuple[int, ...]:
    hashed = zip(map(name_hash, names.values()), names, strict=True)
    return tuple(node for _, node in sorted(hashed))


def name_hash(text: str) -> bytes:
    """Return eight bytes to sort by. Stored prompts depend on them, so they must not change."""
    (hasher := _NO_TEXT.copy()).update(text.encode(errors="replace"))
    return hasher.digest()


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most].rsplit(' ', 1)[0]} ..."
