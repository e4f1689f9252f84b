"""Further readings of a question, for a selector that has seen only generated wordings.

A generated question names every relation on its path. People use other words: a word that no
example has may stand for a relation ("what kind" for `genre`), or for nothing ("please"). So paths
with unnamed steps get a probability too, which grows with the number of such words.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dynamictrf.graph.linking import Mention
from dynamictrf.graph.selection.features import (
    LONGEST,
    NONE,
    OTHER,
    SUBJECT,
    Masked,
    Paths,
    explained,
)
from dynamictrf.graph.selection.paths import Narrowing, Path, PathModel, PathWeights, as_path
from dynamictrf.graph.selection.readings import IDLE, Reading

# Log odds for each unit of `_features`. None of them depends on a word or on a relation.
_WEIGHTS = {
    "words explained": 4.0,
    "share of the names spoken": 1.5,
    "two steps": -1.0,
    "three steps": -3.5,
    "unnamed steps": -2.5,
    "unnamed steps with no word to spare": -1.0,
    "unnamed turn back": 1.5,
    "further steps, by the spare words": 1.5,
    "opens with the last step": 1.0,
    "opens with a spare word, and the last step is unnamed": 0.5,
    "nearer words first": 0.5,
}
_TRUST = {True: 0.9, False: 0.1}  # in the learned readings, by whether the best one is familiar
_EFFORT, _BREADTH = 32, 12  # A first step may be unnamed too, as in "X's manager".
_UNLIKELY = 0.002


def with_guesses(found: Sequence[Reading]) -> list[Reading]:
    """Mix learned readings with guessed ones from the same subjects, the likeliest first."""
    if not found:
        return []
    trust, total = _TRUST[found[0].is_familiar], sum(reading.probability for reading in found)
    mixed: dict[tuple[Mention, Path, tuple[Narrowing, ...]], Reading] = {}

    def add(reading: Reading, probability: float) -> None:
        key = reading.subject, reading.path, reading.narrowings
        earlier = mixed[key].probability if key in mixed else 0
        mixed[key] = replace(reading, probability=earlier + probability)

    for reading in found:
        add(reading, trust * reading.probability)
    for subject, one in {reading.subject: reading for reading in found}.items():
        share = sum(r.probability for r in found if r.subject == subject) / (total or 1)
        for path, probability in _guesses(one) if share > _UNLIKELY else ():
            add(replace(one, path=path, narrowings=()), (1 - trust) * share * probability)
    return sorted(mixed.values(), key=lambda reading: -reading.probability)


def _guesses(reading: Reading) -> list[tuple[Path, float]]:
    """Return the likely paths from a reading's subject, each with its probability."""
    model, question = reading.model, reading.question
    untrained = model.index.cached(_guesses, lambda: PathModel(model.index, PathWeights()))
    paths = untrained.search(question, reading.subject.nodes, _EFFORT, _BREADTH)
    scores = _features(model, question, paths) @ np.array(list(_WEIGHTS.values()))
    chances = np.exp(scores - np.logaddexp.reduce(scores))
    return [(as_path(paths[row]), chances[row]) for row in np.flatnonzero(chances > _UNLIKELY)]


def _features(model: PathModel, question: Masked, paths: Paths) -> NDArray[np.float64]:
    """Return a row for each path, in the order of `_WEIGHTS`."""
    spoken, steps, rows = question.spoken, paths[:, :LONGEST], np.arange(len(paths))
    labels, taken = steps // 2, steps != NONE
    length = taken.sum(axis=1)
    earlier = (np.tril(labels[:, :, None] == labels[:, None, :], -1)).sum(axis=2)
    named = spoken.times[labels] > earlier
    unnamed = taken & ~named
    turns = np.c_[np.zeros(len(paths), bool), model.columns.turns_back(steps[:, :-1], steps[:, 1:])]

    # A word is spare if it is new, or speaks of a relation, and the path does not account for it.
    content = sum(
        (word not in IDLE and word not in (SUBJECT, OTHER)) << place
        for place, word in enumerate(question.said)
    )
    telling = question.words_not_in(model.weights.known) | int(np.bitwise_or.reduce(spoken.words))
    telling &= content
    used = explained(question, paths)
    spare, opening = np.bitwise_count(telling & ~used).astype(int), telling & -telling
    offset = np.abs(spoken.place[labels] - question.at)
    order = np.sign(np.diff(offset)) * (named[:, :-1] & named[:, 1:])
    return np.column_stack(
        [
            np.bitwise_count(used),
            (spoken.share[labels] * named).sum(axis=1),
            length == 2,
            length == 3,
            unnamed.sum(axis=1),
            np.maximum(unnamed.sum(axis=1) - spare, 0),
            (unnamed & turns).sum(axis=1),
            (length - 1) * np.log1p(np.minimum(spare, 4)),
            named[rows, length - 1] & (spoken.words[labels[rows, length - 1]] & opening != 0),
            unnamed[rows, length - 1] & (opening & ~used != 0),
            order.sum(axis=1),
        ]
    )
