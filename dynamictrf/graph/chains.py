"""Questions about chains of any length, such as "all that X depends on, even indirectly"."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from dynamictrf.graph.bounds import MOST_EDGES
from dynamictrf.graph.graph import Ids
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.names import words
from dynamictrf.graph.search import is_among, stems
from dynamictrf.graph.steps import distinct, ranges

_ANY_LENGTH = re.compile(
    r"\b(?:(?:indirect|transitive|recursive)(?:ly)?|eventually|ultimately|ancest(?:ors?|ry)"
    r"|descendants?|(?:up|down)stream|reachable|chain of|all the way|blast radius"
    r"|(?:any|every|all) (?:depth|level)s?)\b"
)
_ONE_STEP = re.compile(r"\b(?:direct|immediate)(?:ly)? (?:\w+stream|ancestor|descendant)")


def asks_for_chains(text: str, names: Iterable[str] = ()) -> bool:
    """Tell whether a question follows edges for any number of steps. `names` are its nodes'."""
    said = " ".join(words(text))
    for name in names if _ANY_LENGTH.search(said) else ():
        said = re.sub(rf"\b{re.escape(' '.join(words(name)))}\b", " ", said)
    return bool(_ANY_LENGTH.search(_ONE_STEP.sub(" ", said)))


def chain_edges(index: GraphIndex, text: str, about: Sequence[int]) -> tuple[list[int], bool]:
    """Return the edges that a question's chains may take, the nearest first, and if that is all.

    Chains run with the arrows or against them, along the relations that the question names, or
    along any if it names none that its nodes have. Other questions need no such edges.
    """
    if not asks_for_chains(text, index.graph.names.take(about)):
        return [], True
    said, starts = words(text), distinct(np.array(about, np.int32))
    named = np.flatnonzero(index.relation_words.spoken(said, stems(said)).share)
    if not np.isin(index.steps.available(starts) // 2, named).any():
        named = np.arange(len(index.graph.relations))
    ways = [_followed(index, starts, 2 * named + back) for back in range(1 + index.graph.directed)]
    edges = dict.fromkeys(edge for way in sorted(ways, key=len) for edge in way)
    return list(edges), bool(about) and max(map(len, ways)) <= MOST_EDGES


def _followed(index: GraphIndex, starts: Ids, taken: NDArray[np.int64]) -> list[int]:
    """Return the edges that a breadth-first search by some steps crosses, up to past the limit."""
    steps, edges = index.steps, list[int]()
    nodes = seen = starts
    while len(nodes) and len(edges) <= MOST_EDGES:
        lists = steps.lists_of(nodes)
        lists = lists[np.isin(steps.keys[lists] % steps.count, taken)]
        first = steps.starts[lists]
        at = ranges(first, steps.starts[lists + 1] - first)[: MOST_EDGES + 1]
        edges += steps.adjacency.edges[at].tolist()
        far = distinct(steps.adjacency.neighbours[at])
        nodes = far[~is_among(far, seen)]
        seen = np.sort(np.concatenate([seen, nodes]))
    return edges
