"""Ranking the sentences of descriptions by their relevance to a question."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import pairwise
from math import log, log1p
from textwrap import wrap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynamictrf.graph.graph import DESCRIPTION
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.names import hashed
from dynamictrf.graph.search import WordIndex, hashed_terms, rarities
from dynamictrf.graph.selection.relevance import Fact, Floats

# A sentence gains the worth of each of the question's words that it has.
_WORTH, _RARITY = 1.4, 0.6  # a word's worth, as a factor and a power of its BM25 rarity
_NEARBY = 0.3  # the share of that worth which the other sentences of its description get
# It gains by its news: its other words that no better sentence has, each weighed by its rarity.
_NEWS = 1.75  # for each e-fold of their weight
_NEWS_RARITY, _LEAST_NEWS = 4.0, 0.1  # the power of a rarity, and the weight of no news
_NAMED = 6.0  # is shared among a named node's edges, since others may have the name's words too
# It loses these.
_LENGTH = 4.0  # for each e-fold of its length, with its title
_PLACE = 2.2  # if it comes late in the description; the second loses a third, the third a half
_RANK = 0.1  # for each e-fold of its edge's or node's rank
_BARE_EDGE = 1.5  # if its edge has no label, and so takes tokens that say little
_FRAME = 30  # characters that a TRF writes around a description
_MOST_VARIED = 30  # sentences whose words stop being news; a default budget holds fewer
MOST_EDGES, MOST_NODES = 40, 40  # whose sentences are ranked; further edges' texts follow whole
_SENTENCE_END = re.compile(  # Opening with one set of characters lets `re` skip all the others.
    r"[.!?\"”。！？\n](?:(?<=[。！？\n])|(?:(?<=[.!?])|(?<=[.!?][\"”]))"
    r"(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.)(?<!Mrs\.)(?=\s+[\"'“‘(]?[A-ZÀ-Þ]))"
)
_LONGEST_SENTENCE = 400


class _Sentence(NamedTuple):
    number: int  # its place in the description
    text: str
    stems: NDArray[np.uint64]  # hashed, and with its title's, which every sentence is about
    cost: float  # what it loses by its length and its place


def rank_sentences(
    index: GraphIndex,
    edges: Sequence[int],
    nodes: Sequence[int],
    terms: Sequence[str],
    about: Collection[int] = (),
) -> list[Fact]:
    """Split the descriptions of the leading edges and nodes into sentences, and rank them.

    Both lists have their best first, and an earlier one's sentences have a head start. So have
    those on the edges of the nodes that the question is `about`.
    """
    graph = index.graph
    if not (indexes := [i for i in (index.edge_descriptions, index.node_descriptions) if i]):
        return []
    edges, further, nodes = edges[:MOST_EDGES], edges[MOST_EDGES:], nodes[:MOST_NODES]
    rest: list[Fact] = []
    described: list[tuple[int | None, int | None, str, str, int]] = []
    if (column := graph.edge_attributes.get(DESCRIPTION)) is not None:
        rows = enumerate(zip(edges, graph.triples(edges), column.take(edges), strict=True))
        described += ((edge, None, " ".join(names), text, n) for n, (edge, names, text) in rows)
        texts = zip(further, column.take(further), strict=True)
        rest += (Fact(edge, None, 0, text) for edge, text in texts if text)
    if (column := graph.attributes.get(DESCRIPTION)) is not None:
        named = enumerate(zip(nodes, graph.names.take(nodes), column.take(nodes), strict=True))
        described += ((None, node, name, text, n) for n, (node, name, text) in named)

    edge_cost = 0 if any(graph.relations) else _BARE_EDGE
    leads = {node: _NAMED / max(graph.adjacency.degree(node), 1) for node in about}
    facts, split, owners, costs = [], [], [], []
    for owner, (edge, node, title, text, rank) in enumerate(described):
        lag = _RANK * log1p(rank) + edge_cost * (edge is not None)
        if edge is not None:
            lag -= max(leads.get(graph.heads[edge], 0), leads.get(graph.tails[edge], 0))
        for sentence in _split(title, text):
            facts.append(Fact(edge, node, sentence.number, sentence.text))
            split.append(sentence.stems)
            owners.append(owner)
            costs.append(sentence.cost + lag)
    if not facts:
        return rest
    order = _best_first(split, np.array(owners), np.array(costs), hashed(terms), indexes)
    return [*(facts[at] for at in order), *rest]


def _best_first(
    split: Sequence[NDArray[np.uint64]],
    owners: NDArray[np.int64],
    costs: Floats,
    asked: NDArray[np.uint64],
    indexes: Sequence[WordIndex],
) -> list[int]:
    """Order sentences, given each one's stems, description and cost, so that each adds the most."""
    stems, said = np.unique(np.concatenate(split), return_inverse=True)
    sizes = np.array([len(one) for one in split])
    sentence, ends = np.arange(len(split)).repeat(sizes), sizes.cumsum()
    rarity, is_asked = rarities(stems, indexes), np.isin(stems, asked)

    hits = is_asked[said]
    rows, columns = sentence[hits], (is_asked.cumsum() - 1)[said[hits]]
    nearby = np.zeros((owners[-1] + 1, np.count_nonzero(is_asked)))
    nearby[owners[rows], columns] = _NEARBY
    shares = nearby[owners]
    shares[rows, columns] = 1
    fits = shares @ (_WORTH * rarity[is_asked] ** _RARITY) - costs

    news, order = (rarity / rarity.max(initial=1e-9)) ** _NEWS_RARITY * ~is_asked, []
    for _ in range(min(len(split), _MOST_VARIED)):
        scores = fits + _NEWS * np.log(_LEAST_NEWS + np.bincount(sentence, news[said], len(split)))
        order.append(best := int(scores.argmax()))
        news[said[ends[best] - sizes[best] : ends[best]]] = 0
        fits[best] = scores[best] = -np.inf
    return [*order, *np.argsort(-scores, kind="stable")[: len(split) - len(order)].tolist()]


@lru_cache(maxsize=2048)
def _split(title: str, text: str) -> list[_Sentence]:
    """Return a description's sentences, with what is known of them before any question."""
    split = sentences(text)
    terms = hashed_terms([f"{title} {sentence}" for sentence in split])
    return [
        _Sentence(
            number,
            sentence,
            terms[number],
            _LENGTH * log(len(title) + len(sentence) + _FRAME) + _PLACE * number / (number + 2),
        )
        for number, sentence in enumerate(split)
    ]


def sentences(text: str) -> list[str]:
    """Split a description into sentences, and a very long one into pieces."""
    ends = [0, *(end.end() for end in _SENTENCE_END.finditer(text)), len(text)]
    return [p for start, end in pairwise(ends) for p in _pieces(text[start:end].strip()) if p]


def _pieces(sentence: str) -> list[str]:
    return wrap(sentence, _LONGEST_SENTENCE) if len(sentence) > _LONGEST_SENTENCE else [sentence]
