"""A graph that is ready for the user's own questions: its names indexed, its parts cached."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from dynamictrf.errors import UserError
from dynamictrf.graph.graph import DESCRIPTION, Graph
from dynamictrf.graph.names import NodeNames, folded
from dynamictrf.graph.neighbourhood import Extent, Neighbourhoods
from dynamictrf.graph.subgraph import Subgraph
from dynamictrf.question import Question
from dynamictrf.readers.own_cells import is_a_name

_IS_A = re.compile(r"(?:\w+ )?(?:type|kind|class|category)|(?:is ?)?an?|(?:is )?instance ?of")


class NamedGraph:
    """Makes questions about one graph. Build it once for any number of them."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.names = graph, NodeNames(graph.names)
        self._neighbourhoods = Neighbourhoods(graph)
        self._shown = lru_cache(maxsize=4096)(self._show)

    def question(
        self, text: str, about: Sequence[int] | None = None, extent: Extent | None = None
    ) -> Question:
        """Return the question with all of a small graph, or with the part around `about`.

        By default, a question is about the names in its text.
        """
        extent, graph = extent or Extent(), self.graph
        starts = frozenset(self.names.in_text(text) if about is None else about)
        limit = extent.max_edges
        if graph.edge_count <= limit and graph.node_count <= 2 * limit:
            return replace(self._shown(starts, None, extent), asked=text)
        if not starts:
            raise UserError(
                f"The question names no node, and the graph is too large to show: it has "
                f"{graph.node_count:,} nodes and {graph.edge_count:,} edges, and max_edges is "
                f"{limit:,}. Spell a name as the graph does, or give the nodes to start from as "
                "`about`."
            )
        if len(starts) > limit:
            raise UserError(
                f"The question names {len(starts):,} nodes, and max_edges is {limit:,}. "
                "Give the few to start from as `about`."
            )
        relations = self._neighbourhoods.relations_in(text)
        return replace(self._shown(starts, relations, extent), asked=text)

    def is_generic(self, node: int, extent: Extent) -> bool:
        """Tell whether a wording may mention the node incidentally: a class, a digit or a hub."""
        name, limit = self.graph.names[node], extent.max_edges
        if node in self._classes or (len(name) == 1 and name.isdigit()):
            return True
        return self.graph.edge_count > limit and self.graph.adjacency.degree(node) > limit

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

    @cached_property
    def _classes(self) -> set[int]:
        """The nodes at the end of an edge such as `type` or `is_a`."""
        graph = self.graph
        is_a = np.array([bool(_IS_A.fullmatch(folded(label))) for label in graph.relations], bool)
        return set(np.unique(graph.tails[is_a[graph.labels]]).tolist())

    def _show(
        self, about: frozenset[int], relations: frozenset[int] | None, extent: Extent
    ) -> Question:
        """Return a question with no text yet. With None for `relations`, it shows all."""
        if relations is None:
            part = Subgraph.whole(self.graph, about)
        else:
            part = self._neighbourhoods.around(about, relations, extent)
        return part.question(self.graph, "", extent.attributes)
