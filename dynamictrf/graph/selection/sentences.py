"""Ranking the sentences of descriptions by their relevance to a question."""

import heapq
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from math import log, log1p
from textwrap import wrap
from typing import NamedTuple

from dynamictrf.graph.graph import DESCRIPTION
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.names import words
from dynamictrf.graph.search import search_terms
from dynamictrf.graph.selection.relevance import Fact

# A sentence gains the worth of each of the question's words that it has, and loses these.
_RANK = 0.2  # for each e-fold of its edge's or node's rank, and of its place in the description
_LENGTH = 1.0  # for each e-fold of its length, with its title
_BARE_EDGE = 1.5  # if its edge has no label, and so takes tokens that say little
_REPEATED = 2.0  # if better sentences have said all of its other words
_NEARBY = 0.25  # the share of a word's worth that the other sentences of its description get
_WORTH, _RARITY = 2.0, 0.6  # a word's worth, as a factor and a power of its BM25 rarity
_FRAME = 30  # characters that a TRF writes around a description
_MOST_VARIED = 30  # sentences that are checked for repeating; a default budget holds fewer
MOST_EDGES, MOST_NODES = 40, 40  # whose descriptions are read
_SENTENCE_END = re.compile(
    r"(?:(?<=[.!?])|(?<=[.!?][\"”]))(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.)(?<!Mrs\.)"
    r"\s+(?=[\"'“‘(]?[A-ZÀ-Þ])|(?<=[。！？\n])"
)
_LONGEST_SENTENCE = 400


class _Scored(NamedTuple):
    score: float
    fact: Fact
    said: frozenset[str]  # its stems


def rank_sentences(
    index: GraphIndex, edges: Sequence[int], nodes: Sequence[int], terms: Sequence[str]
) -> list[Fact]:
    """Split the descriptions of the leading edges and nodes into sentences, and rank them.

    Both lists have their best first, and an earlier one's sentences have a head start.
    """
    graph, indexed = index.graph, index.edge_descriptions or index.node_descriptions
    if indexed is None:
        return []
    edges, nodes = edges[:MOST_EDGES], nodes[:MOST_NODES]
    described: list[tuple[Fact, str, str, int]] = []
    if (column := graph.edge_attributes.get(DESCRIPTION)) is not None:
        rows = enumerate(zip(edges, graph.triples(edges), column.take(edges), strict=True))
        described += ((Fact(edge), " ".join(ends), text, n) for n, (edge, ends, text) in rows)
    if (column := graph.attributes.get(DESCRIPTION)) is not None:
        named = enumerate(zip(nodes, graph.names.take(nodes), column.take(nodes), strict=True))
        described += ((Fact(None, node), name, text, n) for n, (node, name, text) in named)

    rarities = zip(terms, indexed.rarities(terms), strict=True)
    worth = {term: _WORTH * rarity**_RARITY for term, rarity in rarities}
    edge_cost = 0 if any(graph.relations) else _BARE_EDGE
    scored: list[_Scored] = []
    for (edge, node, *_), title, text, rank in described:
        lag = _RANK * log1p(rank) + edge_cost * (edge is not None)
        scored += (
            _Scored(fit - lag, Fact(edge, node, number, sentence), said)
            for number, (fit, sentence, said) in enumerate(_fits(title, text, worth))
        )
    return list(_without_repeating(scored, frozenset(terms)))


def _fits(
    title: str, text: str, worth: Mapping[str, float]
) -> Iterator[tuple[float, str, frozenset[str]]]:
    """Yield how well each sentence of a description fits some stems, with its own stems.

    A stem counts in full in the sentence or in the title, which every sentence is about. It counts
    in part where only another sentence has it.
    """
    split = _split(title, text)
    found = [(term, w) for term, w in worth.items() if any(term in said for _, said, _ in split)]
    for sentence, said, cost in split:
        fit = sum([w if term in said else _NEARBY * w for term, w in found])
        yield fit - cost, sentence, said


@lru_cache(maxsize=2048)
def _split(title: str, text: str) -> list[tuple[str, frozenset[str], float]]:
    """Return each sentence, its stems with the title's, and what it loses by length and place."""
    return [
        (
            sentence,
            frozenset(search_terms(words(f"{title} {sentence}"))),
            _LENGTH * log(len(title) + len(sentence) + _FRAME) + _RANK * log1p(number),
        )
        for number, sentence in enumerate(sentences(text))
    ]


def _without_repeating(scored: Sequence[_Scored], asked: frozenset[str]) -> Iterator[Fact]:
    """Yield the sentences by maximal marginal relevance: each loses by what earlier ones said."""
    waiting = sorted((-one.score, at) for at, one in enumerate(scored))
    told: set[str] = set()
    for _ in range(min(len(waiting), _MOST_VARIED)):
        while True:  # Scores only fall, so one that stays first when it is updated is the best.
            score, fact, said = scored[at := waiting[0][1]]
            own = said - asked
            score -= _REPEATED * len(own & told) / max(len(own), 1)
            heapq.heapreplace(waiting, (-score, at))
            if waiting[0][1] == at:
                break
        heapq.heappop(waiting)
        told |= own
        yield fact
    yield from (scored[at].fact for _, at in sorted(waiting))


def sentences(text: str) -> list[str]:
    """Split a description into sentences, and a very long one into pieces."""
    return [p for sentence in _SENTENCE_END.split(text) for p in _pieces(sentence.strip()) if p]


def _pieces(sentence: str) -> list[str]:
    return wrap(sentence, _LONGEST_SENTENCE) if len(sentence) > _LONGEST_SENTENCE else [sentence]
