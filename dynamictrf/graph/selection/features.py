"""What the path model sees of a question and of a path.

A path's score is a sum of weights. Each *word feature* of the question has a weight for each
*column*, such as "the last step is directed_by". The *shared features* say how the question's words
match the names of the path's relations, and so carry over to relations that no example used.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.linking import Mention, subjects
from dynamictrf.graph.names import STOP_WORDS, Word
from dynamictrf.graph.relations import MOST_WORDS, RelationWords, Spoken
from dynamictrf.graph.search import stems

# A row for each path: its three steps, then the step by which another named node narrows it.
# A step that the path lacks is `NONE`.
Paths = NDArray[np.int64]
NONE, LONGEST = -1, 3
SUBJECT, OTHER = "<subject>", "<other>"
_LEAST_OTHER = 0.7

# Each shared feature, with the weight that it has before any example is seen.
SHARED = {
    "share of the names spoken": 1.5,
    "whole names spoken": 1.0,
    "steps spoken of": 0.5,
    "steps": -2.0,
    "taken twice and spoken twice": 3.0,
    "words explained": 2.0,
    "new words explained": 2.0,
    "nearer words first": 0.5,
    "backwards, spoken before": 0.0,
    "backwards, spoken after": 0.0,
    "narrowed": 3.0,
}
_GENERAL = (
    *("one step", "two steps", "three steps"),
    *("starts backwards", "ends backwards", "turns back", "narrowed", "nothing"),
)


@dataclass(frozen=True, eq=False)
class Masked:
    """A question's words, with its subject and its other names replaced by placeholders."""

    said: tuple[str, ...]
    stems: tuple[str, ...]
    at: int  # the subject's place
    spoken: Spoken
    clipped: bool  # it had too many words to keep them all

    @cached_property
    def features(self) -> list[str]:
        """The word features: stems, pairs of words, and stems with their place."""
        short = [stem if stem in (SUBJECT, OTHER) else stem[:5] for stem in self.stems]
        found = ["", *self.said, *(f"{stem}*" for stem in short)]
        found += map(" ".join, pairwise(["^", *short, "$"]))
        for side, places in (
            ("<", range(self.at - 1, -1, -1)),
            (">", range(self.at + 1, len(short))),
        ):
            content = [short[place] for place in places if self.said[place] not in STOP_WORDS]
            found += (f"{side}{min(rank, 2)} {stem}" for rank, stem in enumerate(content))
            found += (f"{side}far {stem}" for stem in content[-1:])
        content = [
            stem for stem, word in zip(short, self.said, strict=True) if word not in STOP_WORDS
        ]
        return list(dict.fromkeys([*found, f"#{min(len(content), 8)}"]))

    def words_not_in(self, known: Container[str]) -> int:
        """Return a bit for each word whose stem is not known."""
        new = (stem not in known and stem not in (SUBJECT, OTHER) for stem in self.stems)
        return sum(is_new << place for place, is_new in zip(range(MOST_WORDS), new, strict=False))


def other_names(mentions: Sequence[Mention], subject: Mention) -> list[Mention]:
    """Return up to three further names in a question, which may narrow its subject's path."""
    apart = [m for m in mentions if m.strength >= _LEAST_OTHER and not m.overlaps(subject)]
    by_place = {
        (mention.start, mention.end or mention.nodes): mention
        for mention in reversed(subjects(apart))
    }
    return sorted(by_place.values(), key=lambda mention: -mention.strength)[:3]


def masked(
    index: GraphIndex, words: Sequence[Word], subject: Mention, others: Sequence[Mention]
) -> Masked:
    """Mask a question's names. Questions that differ only in them get the same object."""
    said = [] if subject.end else [SUBJECT]  # It is given, and not in the text.
    for word in words:
        within = [m for m in (subject, *others) if m.start <= word.start < m.end]
        if not within:
            said.append(word.text)
        elif word.start == within[0].start:
            said.append(SUBJECT if within[0] is subject else OTHER)
    clipped = len(said) > MOST_WORDS  # Then the words around the subject are kept.
    said = said[clipped * max(0, said.index(SUBJECT) - MOST_WORDS // 2) :][:MOST_WORDS]
    key = tuple(said), clipped
    return index.by_wording(key, lambda: _masked(index.relation_words, *key))


def _masked(relations: RelationWords, said: tuple[str, ...], clipped: bool) -> Masked:
    stemmed = stems(said)
    spoken = relations.spoken(said, stemmed)
    return Masked(said, tuple(stemmed), said.index(SUBJECT), spoken, clipped)


class Columns:
    """Numbers the columns for one graph's relations."""

    def __init__(self, relations: Sequence[str], directed: bool) -> None:
        self._directed = directed
        self.steps = steps = [f"{relation} {arrow}" for relation in relations for arrow in "><"]
        self.names = [f"{role} {step}" for role in ("first", "middle", "last") for step in steps]
        self.first, self.middle, self.last, self.relation = (len(steps) * n for n in range(4))
        self.names += [f"uses {relation}" for relation in relations]
        self.general = len(self.names)
        self.names += _GENERAL

    def turns_back(self, before: Paths | int, after: Paths | int) -> Paths | bool:
        """Tell whether a step goes back along the relation of the step before."""
        return after == before ^ self._directed

    def of(self, paths: Paths) -> NDArray[np.int64]:
        """Return the columns of each path, padded with the column "nothing"."""
        steps = paths.T.copy()  # With a row for each step, numpy is several times quicker.
        (first, second, third, _), taken = steps, steps != NONE
        last = np.where(taken[2], third, np.where(taken[1], second, first))
        turns = (self.turns_back(steps[:2], steps[1:3]) & taken[1:3]).any(axis=0)
        general, nothing = self.general, len(self.names) - 1
        holds = np.array([first & 1, last & 1, turns, taken[3]], bool)
        found = np.empty((12, len(paths)), np.int64)
        found[0], found[2] = self.first + first, self.last + last
        found[1] = np.where(taken[2], self.middle + second, nothing)
        found[3:7] = np.where(taken, self.relation + (steps >> 1), nothing)
        found[7] = general + taken[1:3].sum(axis=0)
        found[8:] = np.where(holds, np.arange(general + 3, nothing)[:, None], nothing)
        return found.T


def explained(question: Masked, paths: Paths) -> NDArray[np.int64]:
    """Return, for each path, a bit for each word that speaks of one of its relations."""
    return np.asarray(np.bitwise_or.reduce(question.spoken.words[paths // 2], axis=1))


def shared_features(question: Masked, paths: Paths, new_words: int) -> NDArray[np.float64]:
    """Return a row of the `SHARED` features for each path. `new_words` has a bit for each."""
    spoken, steps = question.spoken, paths.T.copy()  # a row for each step, as in `Columns.of`
    labels = steps >> 1
    repeated = np.zeros(steps.shape, bool)
    repeated[1:3] = labels[1:3] == labels[:2]
    once = np.where(repeated, NONE, labels)
    share, closest, offset = spoken.share[once], spoken.closest[once], spoken.place[once]
    offset -= question.at
    distance, backwards = np.abs(offset), closest * (steps & 1)
    order = np.sign(distance[1:3] - distance[:2]) * (closest[:2] * closest[1:3] > 0)
    words = np.bitwise_or.reduce(spoken.words[labels])
    features = [
        share.sum(axis=0),
        (share > 0.75).sum(axis=0),
        closest.sum(axis=0),
        (steps[:3] != NONE).sum(axis=0),
        (repeated & (spoken.times[labels] > 1)).sum(axis=0),
        np.bitwise_count(words),
        np.bitwise_count(words & new_words),
        order[0] + order[1],
        (backwards * (offset < 0)).sum(axis=0),
        (backwards * (offset > 0)).sum(axis=0),
        steps[3] != NONE,
    ]
    return np.array(features, np.float64).T
