"""The part of a graph that is shown: a selection's best facts, as many as the budget holds."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

import numpy as np

from dynamictrf.graph.graph import Graph
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.selection.readings import Reading
from dynamictrf.graph.selection.relevance import Fact
from dynamictrf.graph.subgraph import Subgraph
from dynamictrf.question import SmallGraph

_MOST_CUT_LISTS = 5
_MOST_INTERPOLATED = 5
_MOST_AT_FIRST = 1000  # facts that are written to see if they fit
_FULL, _AIM = 0.98, 0.995  # shares of the budget: near enough to stop, and to aim for


class CutList(NamedTuple):
    """A node's edges of one relation and direction, of which only some are shown."""

    node: int
    relation: str
    backwards: bool  # they end at the node
    shown: int
    total: int


@dataclass(frozen=True, eq=False)
class Part:
    """What to show for one question."""

    about: tuple[int, ...]  # the nodes that the question was linked to
    nodes: tuple[int, ...]
    edges: tuple[int, ...]  # the most relevant first
    node_descriptions: Mapping[int, str]  # only their relevant sentences
    edge_descriptions: Mapping[int, str]
    cut_lists: tuple[CutList, ...]
    complete: bool  # false if edges or sentences that the question may need were left out

    def shown(self, graph: Graph, attributes: Sequence[str] = ()) -> SmallGraph:
        """Return it as a question shows it, in an order that hints at no answer."""
        ordered = Subgraph.of(graph, self.edges, self.about, others=self.nodes)
        shown = ordered.shown(graph, attributes, self.node_descriptions, self.edge_descriptions)
        lists = sorted((ordered.nodes.index(cut.node), *cut[1:]) for cut in self.cut_lists)
        return replace(shown, cut_lists=tuple(lists) or None, incomplete=not self.complete or None)


@dataclass(frozen=True, eq=False)
class Selection:
    """Facts in order of their relevance to one question."""

    index: GraphIndex
    about: tuple[int, ...]
    facts: Sequence[Fact]
    needed: frozenset[int] | None  # the edges that it may need; None if they are not all here
    readings: Sequence[Reading] = ()  # the likeliest first
    sure: bool = False  # it holds only what the likely readings need

    def part(self, max_edges: int, fill: Callable[[Part], float] = lambda _: 0) -> Part:
        """Return the best facts that have at most `max_edges` edges, and fit the budget.

        `fill` gives the share of the budget that a part takes. If the linked nodes leave no room
        for a fact, only those with a fact are kept. If no fact fits, the part has the linked nodes,
        or else nothing.
        """
        edges: set[int] = set()
        facts = []
        for fact in self.facts:
            if fact.edge is None or fact.edge in edges or len(edges) < max_edges:
                facts.append(fact)
                edges.update(() if fact.edge is None else (fact.edge,))
        for kept in (self.about, ()):
            if part := self._most_that_fit(facts, kept, fill):
                return part
        linked = self._part_of((), self.about)
        return linked if fill(linked) <= 1 else self._part_of((), ())

    def _most_that_fit(
        self, facts: Sequence[Fact], kept: Sequence[int], fill: Callable[[Part], float]
    ) -> Part | None:
        """Return the part with as many of the first facts as fill the budget, or None if none fits.

        Writing a part is dear, so the search interpolates. If that is slow, it bisects.
        """
        best, count, tries = None, min(len(facts), _MOST_AT_FIRST), 0
        (few, least), (many, most) = (0, 0.0), (len(facts) + 1, inf)
        while few + 1 < many and least < _FULL:
            if (share := fill(part := self._part_of(facts[:count], kept))) <= 1:
                best, few, least = part, count, share
            else:
                many, most = count, share
            tries += 1
            onward = (_AIM - least) / (most - least) if tries < _MOST_INTERPOLATED else 0.5
            onward = 1 if most == inf else onward
            count = min(max(few + int((many - few) * onward), few + 1), many - 1)
        return best

    def _part_of(self, facts: Sequence[Fact], kept: Sequence[int]) -> Part:
        """Return the part that has these facts, and the `kept` nodes even if no fact has them."""
        graph = self.index.graph
        edges = list(dict.fromkeys(fact.edge for fact in facts if fact.edge is not None))
        ends = np.array([graph.heads.take(edges), graph.tails.take(edges)]).T.ravel().tolist()
        by_node: dict[int, str] = {}
        by_edge: dict[int, str] = {}
        for edge, node, _, sentence in sorted(
            {f for f in facts if f.sentence}, key=lambda f: f.number
        ):
            texts, owner = (by_node, node) if edge is None else (by_edge, edge)
            if owner is not None:
                texts[owner] = f"{texts[owner]} {sentence}" if owner in texts else sentence
        nodes = tuple(dict.fromkeys([*kept, *ends, *by_node]))
        about = tuple(node for node in self.about if node in nodes)
        complete = self.needed is not None and self.needed.issubset(edges)
        cut = () if complete else self._cut_lists(edges)
        complete = complete and not self._lacks_sentences(facts)
        return Part(about, nodes, tuple(edges), by_node, by_edge, cut, complete)

    def _lacks_sentences(self, facts: Sequence[Fact]) -> bool:
        """Tell whether the answer may be in a sentence of a needed edge or node that was cut."""
        cut = () if self.sure else {fact for fact in self.facts if fact.sentence}.difference(facts)
        return any(fact.edge in (self.needed or ()) or fact.node in self.about for fact in cut)

    def _cut_lists(self, edges: Sequence[int]) -> tuple[CutList, ...]:
        """Return the lists that look whole and are not: the linked nodes', and other long ones."""
        graph, rows = self.index.graph, np.array(edges, np.int64)
        forwards = 2 * graph.labels[rows]
        counts = Counter(zip(graph.heads[rows].tolist(), forwards.tolist(), strict=True))
        backwards = forwards + graph.directed
        counts.update(zip(graph.tails[rows].tolist(), backwards.tolist(), strict=True))
        lists = [one for one in counts.items() if one[1] > 2 or one[0][0] in self.about]
        lists.sort(key=lambda one: -one[1])
        nodes, steps = np.array([key for key, _ in lists], np.int32).reshape(-1, 2).T
        totals = self.index.steps.sizes(nodes, steps)[1].tolist()
        cut = [
            CutList(node, graph.relations[step // 2], bool(step % 2), shown, total)
            for ((node, step), shown), total in zip(lists, totals, strict=True)
            if shown < total
        ]
        return tuple(sorted(cut, key=lambda one: one.node not in self.about)[:_MOST_CUT_LISTS])
