"""Ranking edges by their relevance to a question, with no examples to go by."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynamictrf.graph.graph import Ids
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.relations import Spoken
from dynamictrf.graph.search import is_among
from dynamictrf.graph.steps import distinct, firsts, ranges

Floats = NDArray[np.float64]

# Scores are rough log odds that an edge is needed.
_HOP = 1.5  # lost for each hop
CROWD = 0.45  # lost for each e-fold of a list's length
_SPOKEN = 3.5  # gained for a relation that the question speaks of, once on a path
_TURN = 1.0  # gained for going back along such a relation
_UNNAMED = -2.0  # about what a second step with no word scores, if there are many
_AGAIN = 1.0  # lost by a further way to the same node
_MEETING = 3.0  # gained for an edge that joins two of the question's nodes' surroundings
_TEXT = 0.7  # gained for each unit of BM25
NO_ORIGIN = -1  # of a start that is too doubtful for a meeting with it to count
_MET = -2  # the origin of a way through a meeting
_OF_A_HUB = 3  # edges ranked of a list that could never be shown, past the first hop
_BEAM, _WIDE_BEAM = 3, 25  # edges scored in one hop, for each that can be shown


class Fact(NamedTuple):
    """One thing to show: an edge, a sentence of its description, or a sentence of a node's."""

    edge: int | None
    node: int | None = None
    number: int = 0  # the sentence's place in its description
    sentence: str = ""


@dataclass(frozen=True, eq=False)
class Ranked:
    """Edges with their scores, the best first. The way to an edge comes before it."""

    edges: Ids
    scores: Floats
    whole: bool  # it has every edge within two hops


class Start(NamedTuple):
    """A node to rank the edges around."""

    node: int
    score: float
    origin: int  # the same for the nodes that one name may stand for, which therefore never meet


class _Reached(NamedTuple):
    """The edges of one hop, with a row for each."""

    edges: Ids
    far: Ids
    scores: Floats
    origin: Ids  # that of the way's start
    unused: NDArray[np.int64]  # a bit for each word of a relation that the way has not used
    parent: NDArray[np.int64]  # its row in the hop before
    steps: NDArray[np.int64]


def rank_edges(
    index: GraphIndex,
    starts: Sequence[Start],
    spoken: Spoken,
    terms: Sequence[str],
    most: int,
    hops: int,
) -> Ranked:
    """Rank the edges around some nodes, each of which starts with a score, by a beam search.

    An edge loses by its distance and by the length of its list, and gains where the question has
    the words of its relation or description. Past two hops, only such edges count. An edge scores
    at least as much as the best that it leads to.
    """
    nodes, first, origins = np.array(starts, float).reshape(-1, 3).T
    nodes, rows = nodes.astype(np.int32), np.arange(len(nodes))
    unused = np.full(len(nodes), np.bitwise_or.reduce(spoken.words))
    reached = [_Reached(nodes, nodes, first, origins.astype(np.int32), unused, rows, rows)]
    seen, whole = np.sort(nodes), True
    for hop in range(hops):
        level, is_whole = _hop(index, reached[-1], rows, spoken, terms, most, hop)
        order = np.argsort(-level.scores, kind="stable")
        rows = order[np.sort(firsts(level.far[order]))]  # the best way to each node
        reached.append(level)
        if hop:  # One way to each node comes before the others, and each way stays together.
            level.scores[order] -= _AGAIN + 1e-6 * np.arange(len(order))
            level.scores[rows] += _AGAIN
            rows = rows[level.unused[rows] != 0]
        rows = rows[~is_among(level.far[rows], seen)]
        whole &= hop > 1 or (is_whole and (hop == 1 or len(rows) <= most))
        if not len(rows) or hop + 1 == hops:
            break
        rows, seen = rows[:most], np.sort(np.concatenate([seen, level.far]))
    if len(reached) > 2 and not index.edge_descriptions:
        _hold_back_unnamed(*reached[1:3])
    for level, before in zip(reached[:1:-1], reached[-2:0:-1], strict=True):
        np.maximum.at(before.scores, level.parent, level.scores)
    edges, scores = [r.edges for r in reached[1:]], [r.scores for r in reached[1:]]
    if described := index.edge_descriptions:
        found, fits = described.search(terms, most)
        edges, scores = [*edges, found], [*scores, _TEXT * fits - 3 * _HOP]
    return _best_first(np.concatenate(edges), np.concatenate(scores), whole)


def _hop(
    index: GraphIndex,
    before: _Reached,
    rows: NDArray[np.int64],
    spoken: Spoken,
    terms: Sequence[str],
    most: int,
    hop: int,
) -> tuple[_Reached, bool]:
    """Score the edges that go on from some rows of the hop before. Tell if all were scored."""
    steps, nodes, described = index.steps, before.far[rows], index.edge_descriptions
    counts = steps.of_node[nodes + 1] - (first := steps.of_node[nodes])
    lists, parent = ranges(first, counts), rows.repeat(counts)
    step = steps.keys[lists] % steps.count
    if hop > 1:
        named = spoken.words[step >> 1] & before.unused[parent] != 0
        lists, parent, step = lists[named], parent[named], step[named]
    sizes = steps.starts[lists + 1] - (first := steps.starts[lists])
    scores, unused = _list_scores(spoken, before, parent, step, index.graph.directed, hop)
    is_hub = sizes > most
    # A start's own list loses nothing by its length, if the question names it and it can be shown.
    crowded = True if hop else is_hub | (unused == before.unused[parent])
    scores -= CROWD * np.log(sizes) * crowded
    taken = np.where(is_hub, _OF_A_HUB if hop else most, sizes)
    if described and not hop:
        taken = np.minimum(sizes, _WIDE_BEAM * most)  # Their words tell a list's edges apart.
    beam = most * (_BEAM if hop and not described else _WIDE_BEAM)
    if taken.sum() > beam:
        order = np.argsort(-scores)
        taken[order[(taken[order].cumsum() - taken[order]) > beam]] = 0

    at, whole = ranges(first, taken), bool((taken == sizes).all())
    of_list = np.arange(len(taken)).repeat(taken)
    if hop:
        onward = steps.adjacency.edges[at] != before.edges[parent[of_list]]
        at, of_list = at[onward], of_list[onward]
    edges, far = steps.adjacency.edges[at], steps.adjacency.neighbours[at]
    parent, scores = parent[of_list], scores[of_list]
    if described:
        scores += _TEXT * described.scores(terms, edges) * (0.5 if hop else 1)
        scores -= hop and np.maximum(before.scores[parent], 0)
    origin = before.origin[parent]
    if not hop and len(nodes) > 1:
        ends = np.concatenate([far, nodes]).astype(np.int64)
        origins = np.concatenate([origin, before.origin[rows]])
        pairs = distinct((ends << 32 | origins)[origins != NO_ORIGIN]) >> 32
        if (meets := is_among(far, pairs[1:][pairs[1:] == pairs[:-1]])).any():
            if not described:  # A sentence stands alone, and keeps the score of its own words.
                scores[meets] = _together(scores[meets], far[meets])
            scores[meets] += _MEETING
            origin[meets] = _MET
    return _Reached(edges, far, scores, origin, unused[of_list], parent, step[of_list]), whole


def _list_scores(
    spoken: Spoken,
    before: _Reached,
    parent: NDArray[np.int64],
    step: NDArray[np.int64],
    directed: bool,
    hop: int,
) -> tuple[Floats, NDArray[np.int64]]:
    """Score a step from each of some rows, and return the words that it leaves unused."""
    label, unused = step >> 1, before.unused[parent]
    said = spoken.words[label] & unused
    gain = (_SPOKEN / 2 * (spoken.share + spoken.closest))[label]
    scores = before.scores[parent] - _HOP + gain * (said != 0)
    if hop == 1:  # "Films that share a director" names a relation once, and takes it twice.
        scores += _TURN * ((step == before.steps[parent] ^ directed) & (spoken.words[label] != 0))
    # A step along a relation that is spoken of several times uses only the first of its words.
    return scores, unused ^ np.where(spoken.times[label] > 1, said & -said, said)


def _hold_back_unnamed(first: _Reached, second: _Reached) -> None:
    """Put the second steps that use no word behind a start's short lists, unless they are few.

    The first step's word may mislead, as "star" does in "Where was the star Ida Hale born?".
    """
    unnamed = (second.unused == first.unused[second.parent]) & (second.origin != _MET)
    lead = np.maximum(second.scores - _UNNAMED, 0) * unnamed
    # They share the odds of their first steps, and keep a tenth of their lead to stay in order.
    second.scores[:] -= np.minimum(0.9 * lead, np.log(np.count_nonzero(lead) or 1))


def _together(scores: Floats, nodes: Ids) -> Floats:
    """Give the edges that meet at a node their best score, so that a cut does not part them."""
    found, group = np.unique(nodes, return_inverse=True)
    best = np.full(len(found), -np.inf)
    np.maximum.at(best, group, scores)
    return np.asarray(best[group] - 1e-6 * group)


def _best_first(edges: Ids, scores: Floats, whole: bool) -> Ranked:
    order = np.argsort(-scores, kind="stable")
    order = order[np.sort(firsts(edges[order]))]
    return Ranked(edges[order], scores[order], whole)


def search_nodes(index: GraphIndex, terms: Sequence[str], most: int) -> dict[int, float]:
    """Return the nodes whose names or descriptions best fit some stems, with their BM25 scores.

    A relation's word finds no name: "who directed it" is not about a node called "direction".
    """
    found: dict[int, float] = {}
    in_names = [term for term in terms if term not in index.linker.relation_stems]
    for column, wanted in ((index.linker.name_words, in_names), (index.node_descriptions, terms)):
        if column:
            nodes, scores = column.search(wanted, most)
            for node, score in zip(nodes.tolist(), scores.tolist(), strict=True):
                found[node] = found.get(node, 0) + score
    return dict(sorted(found.items(), key=lambda item: -item[1])[:most])
