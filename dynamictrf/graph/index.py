"""A graph with the indexes that answering a question needs."""

import re
from collections.abc import Iterable
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from dynamictrf.graph.graph import DESCRIPTION, Graph
from dynamictrf.graph.linking import Linker
from dynamictrf.graph.memo import Memo
from dynamictrf.graph.names import NodeNames, folded, is_a_name
from dynamictrf.graph.neighbourhood import Neighbourhoods
from dynamictrf.graph.relations import RelationWords
from dynamictrf.graph.search import WordIndex
from dynamictrf.graph.steps import Steps

_IS_A = re.compile(r"(?:\w+ )?(?:type|kind|class|category)|(?:is ?)?an?|(?:is )?instance ?of")
_MOST_CACHED = 16
_WORDING_ROOM = 150_000  # results times relations, since a result may have a number for each


class GraphIndex:
    """Build it once for any number of questions. Each index is made when it is first needed."""

    def __init__(self, graph: Graph, names: NodeNames | None = None) -> None:
        """`names` is the index of the graph's names, if there is one already."""
        self.graph, self.linker = graph, Linker(graph, names=names)

    def with_aliases(self, aliases: Iterable[tuple[str, int]]) -> Self:
        """Return an index that links these further names too, and shares the rest with this one."""
        other = copy(self)
        other.linker, other.cached = Linker(self.graph, aliases, self.names), Memo(_MOST_CACHED)
        return other

    @cached_property
    def cached(self) -> Memo:
        """What was built on this index, such as a selector."""
        return Memo(_MOST_CACHED)

    @cached_property
    def by_wording(self) -> Memo:
        """What was worked out from questions with their names masked, so that others share it."""
        return Memo(_WORDING_ROOM // max(len(self.graph.relations), 30) + 64)

    @property
    def names(self) -> NodeNames:
        return self.linker.names

    def holds(self, name: str) -> bool:
        """Tell whether a text names a node, or is the value of a node's attribute."""
        return bool(self.names.called(name)) or folded(name) in self.values

    @cached_property
    def values(self) -> dict[str, str]:
        """Each folded value of an attribute, with the attribute that has it."""
        return {
            folded(value): key
            for key, values in self.graph.attributes.items()
            if key not in ("id", DESCRIPTION)
            for value in set(values)
            if value and is_a_name(value)
        }

    def is_generic(self, node: int, most_edges: int) -> bool:
        """Tell whether a wording may mention the node incidentally: a class, a digit or a hub."""
        name = self.graph.names[node]
        if node in self._classes or (len(name) == 1 and name.isdigit()):
            return True
        return self.graph.edge_count > most_edges and self.graph.adjacency.degree(node) > most_edges

    @cached_property
    def _classes(self) -> set[int]:
        """The nodes at the end of an edge such as `type` or `is_a`."""
        graph = self.graph
        is_a = np.array([bool(_IS_A.fullmatch(folded(label))) for label in graph.relations], bool)
        return set(np.unique(graph.tails[is_a[graph.labels]]).tolist())

    @cached_property
    def neighbourhoods(self) -> Neighbourhoods:
        return Neighbourhoods(self.graph)

    @cached_property
    def steps(self) -> Steps:
        return Steps.of(self.graph)

    @cached_property
    def relation_words(self) -> RelationWords:
        return RelationWords(self.graph.relations)

    @property
    def node_descriptions(self) -> WordIndex | None:
        return self.linker.descriptions

    @cached_property
    def edge_descriptions(self) -> WordIndex | None:
        texts = self.graph.edge_attributes.get(DESCRIPTION)
        return None if texts is None else WordIndex.of(texts)
