"""How the examples use their words with each step, to tell a question that only looks like them.

"Who reports to Ann?" has the words of "Who does Ann report to?", and "Where was it made?" nearly
those of "Who made it?". The path model scores such pairs alike, though their paths differ.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from math import sqrt
from typing import NamedTuple

import numpy as np

from dynamictrf.graph.graph import Graph
from dynamictrf.graph.names import STOP_WORDS
from dynamictrf.graph.search import is_among
from dynamictrf.graph.selection.features import OTHER, SUBJECT, Masked
from dynamictrf.graph.selection.paths import Path, PathModel
from dynamictrf.graph.steps import distinct

_CIRCUMSTANCES = frozenset({"where", "when", "why", "how"})
_ASKING = _CIRCUMSTANCES | {"who", "whom", "whose", "what", "which"}
_PREPOSITIONS = frozenset(
    {"about", "as", "at", "by", "for", "from", "in", "of", "on", "to", "with"}
)
_NO_CONTENT = STOP_WORDS | {SUBJECT, OTHER, "please"}
_LEAST_AT_BOTH_ENDS = 0.02  # of a relation's nodes; fewer are namesakes, such as the film "1984"


class Usage(NamedTuple):
    """One thing about a question's wording that an example should share."""

    words: str  # as the question has them
    keys: list[str]  # An example that has any of these shares it.


def usages(
    model: PathModel,
    question: Masked,
    path: Path,
    narrowing: Sequence[int],
    two_way: Mapping[str, Sequence[str]],
) -> Iterator[Usage]:
    """Yield what ties a question's words to a path, and to the steps that narrow it.

    `two_way` has the relations that join nodes of one kind, each with the stems that imply it.
    """
    said, stems, names = question.said, question.stems, model.columns.steps
    relations = {step: model.index.graph.relations[step // 2] for step in (*path, *narrowing)}
    first, last = names[path[0]], names[path[-1]]

    asks = _asking_place(said)
    yield Usage(said[asks], [f"asks {stems[asks]} = {last}"])
    if said[-1] in _PREPOSITIONS:
        yield Usage(said[-1], [f"ends {said[-1]} = {last}"])
    times: Counter[str] = Counter()
    for place, (word, stem) in enumerate(zip(said, stems, strict=True)):
        if word not in _NO_CONTENT or word in _PREPOSITIONS or word in _CIRCUMSTANCES:
            yield Usage(word, [f"has {stem} = {relation}" for relation in relations.values()])
        spoken = question.spoken.words[path[0] // 2] >> place & 1
        if spoken or (word in _PREPOSITIONS and place + 1 == question.at):
            yield Usage(word, [f"{'before' if place < question.at else 'after'} {stem} = {first}"])
        times[stem] += word not in _NO_CONTENT
        if times[stem] > 1:
            yield Usage(word, [f"{times[stem]} times {stem} = {len(path) + len(narrowing)} steps"])
    # Only the order of its words tells which way such a relation is meant.
    taken = Counter(relations[step] for step in (*path, *narrowing))
    if not taken.keys().isdisjoint(two_way):
        for pair in map(" ".join, pairwise(["^", *said, "$"])):
            yield Usage(pair.strip("^$ "), [f"pair {pair} = {names[step]}" for step in relations])
    # It can be taken again, so "the manager of the boss" has a word too many for one step.
    for relation in sorted(taken.keys() & two_way.keys()):
        implying = (w for w, stem in zip(said, stems, strict=True) if stem in two_way[relation])
        for count, word in enumerate((w for w in implying if w not in _NO_CONTENT), 1):
            yield Usage(word, [f"{count} words = {taken[relation]} times {relation}"])


def _asking_place(said: Sequence[str]) -> int:
    """Return the place of the word for what is asked, such as "where", or "city" after "which"."""
    at = next((place for place, word in enumerate(said) if word in _ASKING), 0)
    has_noun = said[at] in ("what", "which") and not _NO_CONTENT.issuperset(said[at + 1 : at + 2])
    return at + has_noun


def joins_one_kind(graph: Graph, label: int) -> bool:
    """Tell whether a relation's heads are often its tails too, as with `reports_to`."""
    rows = np.flatnonzero(graph.labels == label)
    heads, tails = distinct(graph.heads[rows]), distinct(graph.tails[rows])
    both = int(is_among(heads, tails).sum())
    return both > _LEAST_AT_BOTH_ENDS * sqrt(len(heads) * len(tails))
