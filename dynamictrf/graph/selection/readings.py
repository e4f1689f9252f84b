"""The readings of a question: the queries that it may mean, each with its probability."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import exp

import numpy as np

from dynamictrf.graph.linking import Mention, subjects
from dynamictrf.graph.names import STOP_WORDS, placed_words
from dynamictrf.graph.query import Query, Result, run
from dynamictrf.graph.selection.features import (
    NONE,
    Masked,
    Paths,
    explained,
    masked,
    other_names,
)
from dynamictrf.graph.selection.paths import (
    MOST_CROSSED,
    Narrowing,
    Path,
    PathModel,
    as_path,
    as_row,
)

_PER_STRENGTH = 3.0  # log odds that a mention is the subject, for each unit of its strength
_MOST_SUBJECTS, _MOST_NARROWED, _MOST_READINGS = 4, 3, 8
_EFFORT = 10
_UNLIKELY = 0.001
# Stop words that do not change what is asked.
IDLE = STOP_WORDS - {"and", "or", "no", "not", "than", "how", "many", "much", "why", "if", "all"}


@dataclass(frozen=True, eq=False)
class Reading:
    """One thing that a question may mean: a path from one of its names."""

    model: PathModel
    question: Masked
    subject: Mention
    path: Path
    narrowings: tuple[Narrowing, ...]
    others: tuple[Mention, ...]  # the question's other names
    probability: float

    @cached_property
    def query(self) -> Query:
        return self.model.query(self.subject.nodes, self.path, self.narrowings)

    @cached_property
    def result(self) -> Result:
        """What the query finds, if no step crosses more than `MOST_CROSSED` edges."""
        return run(self.model.index, self.query, MOST_CROSSED)

    @property
    def mentions(self) -> list[Mention]:
        """The names that it uses."""
        return [self.subject, *(narrowing.mention for narrowing in self.narrowings)]

    @cached_property
    def unexplained(self) -> list[str]:
        """The words that it does not account for: new to the examples, or of other relations."""
        steps = *self.path, *(narrowing.step for narrowing in self.narrowings)
        return self.model.once(_unexplained, self.question, steps)

    @property
    def is_familiar(self) -> bool:
        """Whether it accounts for each of the question's names and content words."""
        return len(self.narrowings) == len(self.others) and IDLE.issuperset(self.unexplained)


def _unexplained(model: PathModel, question: Masked, steps: Path) -> list[str]:
    of_relations = int(np.bitwise_or.reduce(question.spoken.words[question.spoken.share > 0.75]))
    left = question.words_not_in(model.weights.known) | of_relations
    left &= ~int(explained(question, np.array([steps]))[0])
    return [word for place, word in enumerate(question.said) if left >> place & 1]


def read(
    model: PathModel, text: str, about: Sequence[int] = ()
) -> tuple[Sequence[Mention], Sequence[Reading]]:
    """Return a question's mentions and its readings. `about` gives its nodes in place of linking.

    The last few are kept, since both selection and `direct` read each question.
    """
    text = unicodedata.normalize("NFC", text)
    mentions = model.index.linker.mentions(text, model.weights.ordinary, about)
    return mentions, model.recent((text, *about), lambda: _readings(model, text, mentions))


def _readings(model: PathModel, text: str, mentions: Sequence[Mention]) -> list[Reading]:
    """Return a question's likeliest readings, the best first.

    Their probabilities fall short of 1 by that of the paths which its subject does not have.
    """
    words = placed_words(text)
    strong = [m for m in mentions[:_MOST_SUBJECTS] if m.strength > mentions[0].strength - 1.2]
    starts = list(dict.fromkeys([*strong, *subjects(mentions)]))[:_MOST_SUBJECTS]
    if not starts:
        return []
    odds = [exp(_PER_STRENGTH * (m.strength - mentions[0].strength)) for m in starts]
    tried = []
    for subject, prior in zip(starts, odds, strict=True):
        others = tuple(other_names(mentions, subject))
        question = masked(model.index, words, subject, others)
        paths = list(_paths(model, question, subject, others))
        tried.append((subject, others, question, paths, prior, sum(path[2] for path in paths)))
    # A name is the subject in proportion to its odds and to how well its paths suit the question.
    total = sum(prior * suits for *_, prior, suits in tried)
    best = max(tried, key=lambda one: one[-2] * one[-1])[-1]
    found = [
        Reading(model, question, subject, path, way, others, prior * probability * best / total)
        for subject, others, question, paths, prior, _ in tried
        for path, way, probability in paths
    ]
    return sorted(found, key=lambda reading: -reading.probability)


def _paths(
    model: PathModel, question: Masked, subject: Mention, others: Sequence[Mention]
) -> Iterator[tuple[Path, tuple[Narrowing, ...], float]]:
    """Yield the likeliest paths from one name, each with its probability among them."""
    paths = model.search(question, subject.nodes, _EFFORT)
    if not len(paths):
        return
    best, total, tried = _ranked(model, question, paths)
    ways: list[tuple[Path, tuple[Narrowing, ...], float]] = [(p, (), score) for p, score in best]
    narrowed = [
        (path, way)
        for path in (tried if others else ())
        for way in model.narrowings(subject.nodes, path, others, question)
    ]
    if narrowed:
        more = model.scores(question, np.array([as_row(*way) for way in narrowed]))
        ways += ((*way, score) for way, score in zip(narrowed, more.tolist(), strict=True))
        total = float(np.logaddexp.reduce(more, initial=total))
    for rank, (path, way, score) in enumerate(sorted(ways, key=lambda way: -way[2])):
        probability = exp(score - total)
        if rank == 0 or probability > _UNLIKELY / 10:
            yield path, way, probability


def _ranked(
    model: PathModel, question: Masked, paths: Paths
) -> tuple[list[tuple[Path, float]], float, list[Path]]:
    """Rank the paths that a search found.

    Return the best with their scores, the log of the summed odds, and those worth narrowing.
    """
    scores = model.kept_scores(question, np.concatenate([paths, model.lacking(paths)]))
    order = np.argsort(-scores[: len(paths)], kind="stable")
    ranked, peak = paths[order], scores.max()
    best = [*map(as_path, ranked[:_MOST_READINGS])]
    short = map(as_path, ranked[ranked[:, 1] == NONE][:2])
    return (
        list(zip(best, scores[order[:_MOST_READINGS]].tolist(), strict=True)),
        float(peak + np.log(np.exp(scores - peak).sum())),
        list(dict.fromkeys([*short, *best[:_MOST_NARROWED]])),
    )
