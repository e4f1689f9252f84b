"""The selector: the edges of a question's likely paths, and more where it is unsure."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from math import inf, log

from dynamictrf.graph.graph import DESCRIPTION
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.linking import STRONG, Mention, subjects
from dynamictrf.graph.names import Word, placed_words
from dynamictrf.graph.search import search_terms, stems
from dynamictrf.graph.selection.direct import DirectWeights, unusual_words
from dynamictrf.graph.selection.features import LONGEST
from dynamictrf.graph.selection.guesses import with_guesses
from dynamictrf.graph.selection.part import Selection
from dynamictrf.graph.selection.paths import PathModel, PathWeights
from dynamictrf.graph.selection.readings import Reading, read
from dynamictrf.graph.selection.relevance import (
    CROWD,
    NO_ORIGIN,
    Fact,
    Ranked,
    Start,
    rank_edges,
    search_nodes,
)
from dynamictrf.graph.selection.sentences import MOST_NODES, rank_sentences

_WORTH_AN_EDGE = 0.003  # A further reading is shown if its probability for each new edge is this.
_SURE = 0.8  # the least probability of the readings shown, for showing nothing else
_LEAD = 2.0  # what the edges of a certain path score above the linked node
_MOST_FOUND = 8  # nodes that a search by words may start from; more may add their sentences


@dataclass(frozen=True)
class _Likely:
    """The readings that are worth their edges."""

    readings: list[Reading]
    edges: list[int]

    @property
    def is_probable(self) -> bool:
        return sum(reading.probability for reading in self.readings) >= _SURE

    @property
    def uses_every_name(self) -> bool:
        """Whether the best reading uses each mention that is clearly a name."""
        best = self.readings[0]
        return all(other in best.mentions for other in best.others if other.strength > 2 * STRONG)

    @property
    def is_whole(self) -> bool:
        return all(reading.result.whole for reading in self.readings)


class Selector:
    """Chooses what to show of one graph. With no weights, it ranks by relevance alone."""

    def __init__(
        self,
        index: GraphIndex,
        weights: PathWeights | None = None,
        checks: DirectWeights | None = None,
    ) -> None:
        self.index, self.model = index, PathModel(index, weights or PathWeights())
        self._checks = checks

    def select(
        self,
        text: str,
        max_edges: int,
        hops: int = LONGEST,
        *,
        about: Sequence[int] = (),
        widen: bool = False,
    ) -> Selection:
        """Rank what to show for a question. There are no facts if nothing in the graph fits it.

        `about` gives its nodes in place of linking. With `widen`, the edges around the likely
        paths are ranked too, even where the selector is sure.
        """
        text, weights = unicodedata.normalize("NFC", text), self.model.weights
        words = placed_words(text)
        mentions = self.index.linker.mentions(text, weights.ordinary, about)
        graph, labelled = self.index.graph, any(self.index.graph.relations)
        # With no examples, readings only tell how names constrain each other, or if `hops` is low.
        is_read = weights.known or (labelled and (hops < LONGEST or _has_several_names(mentions)))
        found = read(self.model, text, about)[1] if is_read else ()
        # Where the graph has descriptions, a new word may be one of theirs, and not a relation's.
        described = DESCRIPTION in (*graph.attributes, *graph.edge_attributes)
        guesses = weights.generated and labelled and not described
        found = with_guesses(found) if guesses else found
        likely = _likely([reading for reading in found if len(reading.path) <= hops])
        sure = likely.is_probable and self._is_like_the_examples(likely.readings[0])
        enough = sure or (guesses and likely.is_probable and likely.uses_every_name)
        if widen or not (weights.known and enough):
            wide = self._widely(words, mentions, likely, max_edges, hops)
            too_far = bool(found) and len(found[0].path) > hops and labelled
            return replace(wide, needed=None) if too_far else wide
        nodes, terms = _nodes(likely.readings[0].mentions), search_terms(w.text for w in words)
        facts = [*map(Fact, likely.edges[:max_edges])]
        facts += rank_sentences(self.index, likely.edges[:max_edges], nodes, terms)
        # A guess may lack a step, so its part is never called complete.
        needed = frozenset(likely.edges) if likely.is_whole and sure else None
        return Selection(self.index, nodes, facts, needed, likely.readings, sure=True)

    def _is_like_the_examples(self, reading: Reading) -> bool:
        """Tell whether a reading accounts for its question's words, as the examples use them."""
        return reading.is_familiar and not (self._checks and unusual_words(self._checks, reading))

    def _widely(
        self,
        words: Sequence[Word],
        mentions: Sequence[Mention],
        likely: _Likely,
        max_edges: int,
        hops: int,
    ) -> Selection:
        """Rank by relevance, around the question's nodes and those that its words find."""
        index, terms = self.index, search_terms(word.text for word in words)
        named = [*subjects(mentions), *(m for r in likely.readings[:1] for m in r.mentions)]
        about = _nodes(named)[:max_edges]
        searched = index.node_descriptions or index.edge_descriptions or not about
        found = search_nodes(index, terms, MOST_NODES) if searched else {}
        weak = [m for m in mentions[:_MOST_FOUND] if not any(map(m.overlaps, named))]
        covered = {at for mention in named for at in mention.places}
        said = [word.text for word in words if word.start not in covered]
        spoken = index.relation_words.spoken(said, stems(said))
        starts = _starts(named, found, weak, max_edges)
        ranked = rank_edges(index, starts, spoken, terms, max_edges, hops)

        labelled = any(index.graph.relations)
        paths = likely if labelled else _Likely([], [])  # Without labels, every path is alike.
        edges = _merged(ranked, paths.readings, max_edges)
        nodes = list(dict.fromkeys([*about, *found]))
        sentences = rank_sentences(index, edges, nodes, terms, about)
        if labelled or not index.edge_descriptions:
            facts = _in_turn([*map(Fact, edges)], sentences)
        else:  # An edge with no label says nothing without its description.
            facts = [*sentences, *map(Fact, edges)]
        whole = ranked.whole and paths.is_whole and bool(about)
        needed = frozenset([*ranked.edges.tolist(), *paths.edges]) if whole else None
        return Selection(index, about or tuple(found)[:1], facts, needed, likely.readings)


def _has_several_names(mentions: Sequence[Mention]) -> bool:
    return len({(m.start, m.end or m.nodes) for m in subjects(mentions)}) > 1


def _likely(found: Sequence[Reading]) -> _Likely:
    """Take readings, the best first, while each is probable enough for the edges that it adds."""
    taken: list[Reading] = []
    edges: dict[int, None] = {}
    for reading in found:
        if taken and reading.probability < _WORTH_AN_EDGE:
            break
        if len(reading.result.nodes):
            new = [edge for edge in reading.result.edges.tolist() if edge not in edges]
            if not taken or reading.probability >= _WORTH_AN_EDGE * len(new):
                taken.append(reading)
                edges.update(dict.fromkeys(new))
    return _Likely(taken, list(edges))


def _nodes(mentions: Sequence[Mention]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(node for mention in mentions for node in mention.nodes))


def _starts(
    named: Sequence[Mention], found: Mapping[int, float], weak: Sequence[Mention], most: int
) -> list[Start]:
    """Score the nodes to start from: linked ones, then those found by words, then weak names."""
    starts = [Start(n, -3.0, NO_ORIGIN) for m in weak if m.strength > 0.5 for n in m.nodes]
    best = max(found.values(), default=1)
    for node, score in islice(found.items(), _MOST_FOUND):
        starts.append(Start(node, 2 * (score / best - 1) - 2 * bool(named), node))
    linked = {node: mention for mention in named for node in mention.nodes}
    for node, mention in islice(linked.items(), most):
        starts.append(Start(node, 0.0, next(filter(mention.overlaps, named)).nodes[0]))
    return list({start.node: start for start in starts}.values())


def _merged(ranked: Ranked, likely: Sequence[Reading], max_edges: int) -> list[int]:
    """Rank a likely path's edges among the others, by its probability and its size."""
    if not likely:
        return list(ranked.edges[:max_edges].tolist())
    scores = dict(zip(ranked.edges[:max_edges].tolist(), ranked.scores.tolist(), strict=False))
    for reading in likely:
        edges = reading.result.edges
        score = _LEAD + log(max(reading.probability, 1e-9)) - CROWD * log(len(edges))
        for place, edge in enumerate(edges[:max_edges].tolist()):
            scores[edge] = max(scores.get(edge, -inf), score - 1e-3 * place)
    return sorted(scores, key=lambda edge: -scores[edge])


def _in_turn(edges: list[Fact], sentences: Sequence[Fact]) -> list[Fact]:
    """Merge two rankings, three edges for each sentence, which is about as long."""
    if not sentences:
        return edges
    places = {fact: place / 3 for place, fact in enumerate(edges)}
    places |= {fact: place + 0.5 for place, fact in enumerate(sentences)}
    return sorted(places, key=places.__getitem__)
