"""Searching a column of texts by their words, ranked with BM25."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from numpy.typing import NDArray
from Stemmer import Stemmer

from dynamictrf.graph import kernels as pc
from dynamictrf.graph.graph import Ids, Texts
from dynamictrf.graph.names import STOP_WORDS, fold_all, hashed, words

_SATURATION, _LENGTH_PENALTY = 1.2, 0.6  # BM25's k1 and b
_UNTELLING = STOP_WORDS | {
    *("should", "would", "could", "may", "might", "must", "shall", "had", "been", "being"),
    *("into", "off", "out", "over", "also", "him", "our", "your", "those", "but", "please", "tell"),
}
# A stemmer only cuts endings. Forms that are often another word, such as "left", are not listed.
_PASTS = """
    become became, begin began begun, break broke broken, bring brought, build built, buy bought,
    catch caught, choose chose chosen, come came, dig dug, draw drew drawn, drink drank,
    drive drove driven, eat ate eaten, fall fell fallen, feed fed, fight fought, flee fled,
    fly flew flown, forget forgot forgotten, give gave given, go went gone, grow grew grown,
    hang hung, hear heard, hide hid hidden, hold held, keep kept, know knew known, lead led,
    lend lent, lose lost, make made, meet met, pay paid, ride rode ridden, run ran, say said,
    see saw seen, seek sought, sell sold, send sent, shoot shot, show shown, sing sang sung,
    sit sat, sleep slept, speak spoke spoken, spend spent, stand stood, steal stole stolen,
    strike struck, take took taken, teach taught, tell told, think thought, throw threw thrown,
    wake woke, wear wore worn, win won, write wrote written
"""
_OTHERS = """
    child children, foot feet, go goes, man men, mouse mice, tooth teeth, wife wives, woman women
"""


def _plain_forms(table: str) -> dict[str, str]:
    return {form: plain for plain, *forms in map(str.split, table.split(",")) for form in forms}


IRREGULAR_PASTS = _plain_forms(_PASTS)
_PLAIN = IRREGULAR_PASTS | _plain_forms(_OTHERS)


def stems(said: Iterable[str]) -> list[str]:
    """Return the English stem of each folded word, so that "eats" and "ate" are equal."""
    plain = [_PLAIN.get(word, word) for word in said]
    return list(Stemmer("english", 0).stemWords(plain))  # One cannot be shared by threads.


def search_terms(said: Iterable[str]) -> list[str]:
    """Return the distinct stems of the words that are worth searching for."""
    return list(dict.fromkeys(stems(word for word in said if word not in _UNTELLING)))


def hashed_terms(texts: Sequence[str]) -> list[NDArray[np.uint64]]:
    """Return the hashed `search_terms` of each text. A word that recurs is stemmed only once."""
    said = [[word for word in words(text) if word not in _UNTELLING] for text in texts]
    vocabulary = list(set().union(*said))
    hashes = dict(zip(vocabulary, hashed(stems(vocabulary)).tolist(), strict=True))
    return [np.fromiter(dict.fromkeys(map(hashes.get, one)), np.uint64) for one in said]


@dataclass(frozen=True, eq=False)
class WordIndex:
    """For each stem, the texts that hold it. Stem `n` has the entries `starts[n]:starts[n + 1]`."""

    terms: NDArray[np.uint64]  # the stems' hashes, sorted
    starts: NDArray[np.int64]
    texts: Ids
    weights: NDArray[np.float32]
    count: int  # of texts

    @classmethod
    def of(cls, texts: Texts) -> Self:
        """Index a column."""
        split = pc.split_pattern(fold_all(texts).array, " ")
        coded = pc.dictionary_encode(pc.list_flatten(split))
        terms, term_of = np.unique(hashed(stems(coded.dictionary.to_pylist())), return_inverse=True)
        count = max(len(texts), 1)
        pairs = term_of[np.asarray(coded.indices)] * count + np.asarray(
            pc.list_parent_indices(split)
        )
        pairs, repeats = np.unique(pairs, return_counts=True)
        term, text = np.divmod(pairs, count)
        holders = np.bincount(term, minlength=len(terms))
        rarity = _rarity(holders, count)
        lengths = np.asarray(pc.list_value_length(split)).astype(np.float32)
        damping = 1 - _LENGTH_PENALTY + _LENGTH_PENALTY * lengths * count / max(lengths.sum(), 1)
        gain = repeats * (_SATURATION + 1) / (repeats + _SATURATION * damping[text])
        weights = (rarity[term] * gain).astype(np.float32)
        return cls(terms, np.r_[0, holders.cumsum()], text.astype(np.int32), weights, count)

    def holding(self, terms: Iterable[str]) -> Ids:
        """Return the texts that hold every one of these stems."""
        lists = sorted((self.texts[span] for span in self._spans(terms)), key=len)
        return reduce(lambda few, many: few[is_among(few, many)], lists)

    def search(self, terms: Iterable[str], most: int) -> tuple[Ids, NDArray[np.float64]]:
        """Return the texts that fit these stems best, with their scores, the best first.

        A stem that over 100 times `most` texts hold adds to scores, but brings in no text.
        """
        terms = list(terms)
        rare = [self.texts[s] for s in self._spans(terms) if s.stop - s.start <= 100 * most]
        texts = np.unique(np.concatenate([self.texts[:0], *rare]))
        scores = self.scores(terms, texts)
        best = np.argsort(-scores, kind="stable")[:most]
        return texts[best], scores[best]

    def scores(self, terms: Iterable[str], texts: Ids) -> NDArray[np.float64]:
        """Return how well each of the given texts fits these stems."""
        scores = np.zeros(len(texts))
        for span in self._spans(terms):
            if span.stop > span.start:
                at = self.texts[span].searchsorted(texts).clip(max=span.stop - span.start - 1)
                scores += np.where(self.texts[span][at] == texts, self.weights[span][at], 0)
        return scores

    def bounds(self, hashes: NDArray[np.uint64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return where the entries of each hashed stem start and stop."""
        first, last = (self.terms.searchsorted(hashes, side) for side in ("left", "right"))
        return self.starts[first], self.starts[last]

    def _spans(self, terms: Iterable[str]) -> list[slice]:
        starts, stops = self.bounds(hashed(terms))
        return list(map(slice, starts.tolist(), stops.tolist()))


def rarities(hashes: NDArray[np.uint64], indexes: Sequence[WordIndex]) -> NDArray[np.float64]:
    """Return each hashed stem's inverse document frequency in the texts of all these indexes."""
    holders = [stops - starts for starts, stops in (index.bounds(hashes) for index in indexes)]
    return _rarity(np.sum(holders, axis=0), sum(index.count for index in indexes))


def _rarity(holders: NDArray[np.int64], count: int) -> NDArray[np.float64]:
    return np.asarray(np.log1p((count - holders + 0.5) / (holders + 0.5)))


def is_among(items: Ids, ordered: Ids) -> NDArray[np.bool_]:
    """Tell for each item whether a sorted array has it."""
    if not len(ordered):
        return np.zeros(len(items), bool)
    return np.asarray(ordered.take(ordered.searchsorted(items), mode="clip") == items)
