"""Which relations a question's words speak of, judged by the relations' names alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Prefix

from dynamictrf.graph.linking import relation_words
from dynamictrf.graph.names import STOP_WORDS
from dynamictrf.graph.search import search_terms

MOST_WORDS = 63  # of a question, one for each bit of `Spoken.words`

_Hit = tuple[float, int, str]  # how alike, the word's place, and the stem of the relation's name


@dataclass(frozen=True, eq=False)
class Spoken:
    """How a question speaks of each relation. A last entry of zeros stands for no relation."""

    share: NDArray[np.float64]  # of the words in the relation's name
    closest: NDArray[np.float64]  # how alike the best pair of words is, from 0 to 1
    place: NDArray[np.int64]  # of that word in the question
    words: NDArray[np.int64]  # a bit for each word of the question that speaks of it
    times: NDArray[np.int64]  # how often it is spoken of


class RelationWords:
    """The stems in the names of a graph's relations."""

    def __init__(self, relations: Sequence[str]) -> None:
        self._stems = [search_terms(relation_words(relation)) for relation in relations]
        self._lengths = np.array([*map(len, self._stems), 0])
        self._reach = [len(relation_words(relation)) for relation in relations]
        self._by_opening: dict[str, dict[str, list[int]]] = {}
        for label, stems in enumerate(self._stems):
            for stem in stems:
                self._by_opening.setdefault(stem[:3], {}).setdefault(stem, []).append(label)

    def spoken(self, said: Sequence[str], stems: Sequence[str]) -> Spoken:
        """Match a question's words, with their stems, against every relation."""
        size = len(self._stems) + 1
        found = Spoken(*np.zeros((2, size)), *np.zeros((3, size), np.int64))
        hits: dict[int, list[_Hit]] = {}
        for place, (word, stem) in enumerate(zip(said[:MOST_WORDS], stems, strict=False)):
            others = {} if word in STOP_WORDS else self._by_opening.get(stem[:3], {})
            for other, labels in others.items():
                likeness = _likeness(stem, other)
                for label in labels if likeness else ():
                    hits.setdefault(label, []).append((likeness, place, other))
        for label, matched in hits.items():
            length = len(self._stems[label])
            phrases = [_phrase(matched, anchor, self._reach[label]) for anchor in matched]
            shares = [sum(hit[0] for hit in phrase) / length for phrase in phrases]
            found.share[label] = best = max(shares)
            found.closest[label], found.place[label], _ = max(phrases[shares.index(best)])
            good = [p for p, share in zip(phrases, shares, strict=True) if share > 0.55 * best]
            found.times[label] = len({min(hit[1] for hit in phrase) for phrase in good})
            found.words[label] = sum({1 << hit[1] for phrase in good for hit in phrase})
        # Words that spell one relation's whole name do not speak of another that shares one.
        taken = np.bitwise_or.reduce(found.words[(found.share == 1) & (self._lengths > 1)])
        partial = (found.share < 0.75) & (found.words & ~taken == 0)
        found.share[partial] = found.closest[partial] = found.words[partial] = 0
        return found


def _phrase(hits: Sequence[_Hit], anchor: _Hit, reach: int) -> list[_Hit]:
    """Return the best hit for each stem of a relation's name, among those near one hit."""
    near = sorted(hit for hit in hits if abs(hit[1] - anchor[1]) <= reach)
    return list(({hit[2]: hit for hit in near} | {anchor[2]: anchor}).values())


def _likeness(one: str, other: str) -> float:
    """Rate two stems: "direct" is nearly "director", and "writer" is rather like "written"."""
    shared, shorter = Prefix.similarity(one, other), min(len(one), len(other))
    if one == other:
        return 1.0
    if not (one.isalpha() and other.isalpha()):
        return 0.0
    if shared == shorter and max(len(one), len(other)) - shared <= shared:
        return 0.8
    return 0.6 if shared >= 4 and shorter - shared <= 2 else 0.0
