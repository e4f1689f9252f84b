"""A graph with the indexes that answering a question needs."""

from collections.abc import Iterable
from functools import cached_property

from dynamictrf.graph.graph import DESCRIPTION, Graph
from dynamictrf.graph.linking import Linker
from dynamictrf.graph.relations import RelationWords
from dynamictrf.graph.search import WordIndex
from dynamictrf.graph.steps import Steps


class GraphIndex:
    """Build it once for any number of questions. Each index is made when it is first needed."""

    def __init__(self, graph: Graph, aliases: Iterable[tuple[str, int]] = ()) -> None:
        """`aliases` are further names for nodes, beside those in the nodes' attributes."""
        self.graph, self.linker = graph, Linker(graph, aliases)

    @cached_property
    def steps(self) -> Steps:
        return Steps.of(self.graph)

    @cached_property
    def relation_words(self) -> RelationWords:
        return RelationWords(self.graph.relations)

    @cached_property
    def node_descriptions(self) -> WordIndex | None:
        texts = self.graph.attributes.get(DESCRIPTION)
        return None if texts is None else WordIndex.of(texts)

    @cached_property
    def edge_descriptions(self) -> WordIndex | None:
        texts = self.graph.edge_attributes.get(DESCRIPTION)
        return None if texts is None else WordIndex.of(texts)
