"""The `direct` route: answering with the likeliest query, and no model, where that is safe.

A question is first checked for anything that the examples do not account for. If it passes, a
logistic model that was fitted on held-out examples gives the chance that the answer is exact.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from dynamictrf.graph.chains import asks_for_chains
from dynamictrf.graph.query import Query
from dynamictrf.graph.selection.features import OTHER, SUBJECT, Masked, explained
from dynamictrf.graph.selection.paths import Path, PathModel
from dynamictrf.graph.selection.readings import Reading, read
from dynamictrf.graph.selection.tenses import tenses
from dynamictrf.graph.selection.usage import usages
from dynamictrf.graph.steps import Crossing

SURE = 0.9  # the least chance of being exactly right at which it answers
TURNS_BACK = "<turns back>"
_FILLERS = frozenset({"a", "an", "the", "please", SUBJECT, OTHER})
# What each of `evidence` weighs before any example is seen. With these alone, it never answers.
EVIDENCE = {
    "constant": -1.0,
    "log odds": 0.5,
    "new pairs": -2.0,
    "loose name": -1.0,
    "excess": -1.0,
}


@dataclass(frozen=True)
class DirectWeights:
    """What the examples tell of the questions that one path answers exactly."""

    safe: frozenset[str] = frozenset()  # stems whose examples a path mostly answers exactly
    pairs: frozenset[str] = frozenset()  # neighbouring stems in the examples that it does
    cues: Mapping[str, Sequence[str]] = field(default_factory=dict)  # what a stem always implies
    rare: Mapping[str, Sequence[str]] = field(default_factory=dict)  # a rare stem's relations
    # For each of their paths, the most cues that a question had for each relation.
    paths: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    single: frozenset[str] = frozenset()  # the paths that nearly always have one answer
    # If the examples were generated: each one's `wording_of`, and no other question is answered.
    wordings: frozenset[str] = frozenset()
    usages: frozenset[str] = frozenset()  # the keys of those examples' `usages`
    # Their relations that join nodes of one kind, each with the stems that imply it.
    two_way: Mapping[str, Sequence[str]] = field(default_factory=dict)
    tenses: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of each path's examples
    calibration: Sequence[float] = tuple(EVIDENCE.values())

    def to_json(self) -> dict[str, Any]:
        """Return the weights as plain data, the same for the same weights."""
        return {k: sorted(v) if isinstance(v, frozenset) else v for k, v in vars(self).items()}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """Invert `to_json`."""
        keys = "safe", "pairs", "single", "wordings", "usages"
        return cls(**{**data, **{key: frozenset(data.get(key, ())) for key in keys}})


@dataclass(frozen=True)
class Direct:
    """A question's likeliest reading, and whether its result may be given as the answer."""

    reading: Reading | None
    confidence: float  # that the answer is exactly right; 0 if a check failed
    declined: str | None  # why it is not to be given

    @property
    def query(self) -> Query | None:
        return self.reading.query if self.reading else None

    @property
    def answer(self) -> list[str] | None:
        """The names that answer the question, or None if it is declined."""
        if self.declined or not self.reading:
            return None
        return sorted(self.reading.model.index.graph.names.take(self.reading.result.nodes))


def direct(
    model: PathModel, weights: DirectWeights, text: str, about: Sequence[int] = ()
) -> Direct:
    """Answer a question from its likeliest reading, or decline."""
    found = live_readings(model, text, about)
    if not found:
        return Direct(None, 0.0, "no path in the graph fits the question")
    if cause := objection(weights, found[0]):
        return Direct(found[0], 0.0, cause)
    confidence = 1 / (1 + math.exp(-float(np.dot(evidence(weights, found), weights.calibration))))
    unsure = f"its best reading is only {confidence:.0%} likely to be right"
    return Direct(found[0], confidence, None if confidence >= SURE else unsure)


def live_readings(model: PathModel, text: str, about: Sequence[int] = ()) -> list[Reading]:
    """Return the few likeliest readings that find something, the best first."""
    _, found = read(model, text, about)
    likely = (r for rank, r in enumerate(found[:4]) if rank == 0 or r.probability > 0.005)
    return [reading for reading in likely if len(reading.result.nodes)]


def objection(weights: DirectWeights, reading: Reading) -> str | None:
    """Return why the question may ask something else than this reading does, if there is a sign."""
    question, model = reading.question, reading.model
    steps = [*reading.path, *(narrowing.step for narrowing in reading.narrowings)]
    spoken = int(explained(question, np.array([steps]))[0])
    for place, (word, stem) in enumerate(zip(question.said, question.stems, strict=True)):
        accounted = spoken >> place & 1 or (
            stem in weights.safe and word not in reading.unexplained
        )
        if not (accounted or word in _FILLERS):
            return f"no example accounts for the word {word!r}"
    pairs = pairs_of(question)
    if len(reading.narrowings) < len(reading.others) or (
        reading.others and OTHER not in weights.safe
    ):
        return "it names a node that its best reading does not use"
    if pairs[0] not in weights.pairs or question.clipped:
        return "no example is worded like it"

    if model.weights.generated and wording_of(model, question, steps) not in weights.wordings:
        return "it has seen mostly generated questions, and none that is worded the same"

    traits, cued = traits_of(model, steps), cues_of(weights.cues, question)
    rare = [weights.rare[stem] for stem in question.stems if stem in weights.rare]
    if not traits >= cued.keys() or any(map(traits.isdisjoint, rare)):
        return "its words ask for a relation that its best reading lacks"
    last = reading.path[-1] // 2
    hinted = {*cued, *(trait for seen in rare for trait in seen)}
    if not (question.spoken.share[last] or model.index.graph.relations[last] in hinted):
        return "none of its words asks for what its best reading finds"
    allowed = weights.paths.get(path_name(model, steps))
    if allowed is None and not _is_spelled_out(question, steps):
        return "no example takes the path of its best reading"
    if allowed and any(count > max(allowed.get(trait, 0), 1) for trait, count in cued.items()):
        return "it asks for more steps than its best reading has"
    if words := unusual_words(weights, reading):
        return f"no example uses {words!r} so with the path of its best reading"
    if tense := min(tenses(question) - _tenses_of(weights, model, steps), default=None):
        return f"no example asks for what its best reading finds in the {tense} tense"
    if any(mention.fit == "typo" for mention in reading.mentions):
        return "its name is only like a node's, and may be one that the graph lacks"
    if reading.result.takes_lapsed(model.index):
        return "its path takes an edge that is switched off or has ended"
    if asks_for_chains(" ".join(question.said)) and (
        reading.path[-1] in model.index.steps.available(reading.result.nodes)
    ):
        return "it asks for chains of any length, and they go on past its best reading"
    first = reading.result.trail[0]
    if isinstance(first, Crossing) and len(set(first.near.tolist())) > 1:
        return "its name fits several nodes"
    return None if reading.result.whole else "its path crosses too many edges"


def _tenses_of(weights: DirectWeights, model: PathModel, steps: Sequence[int]) -> set[str]:
    """Return the tenses in which examples ask for a path, or for each of its relations alone."""

    def seen(*path: int) -> set[str]:
        return set(weights.tenses.get(path_name(model, path), ()))

    return seen(*steps) | set.intersection(*(seen(step) | seen(step ^ 1) for step in steps))


def unusual_words(weights: DirectWeights, reading: Reading) -> str | None:
    """Return the first words that no example uses as this reading takes them, if there are any."""
    narrowing = [narrowing.step for narrowing in reading.narrowings]
    found = usages(reading.model, reading.question, reading.path, narrowing, weights.two_way)
    return next((usage.words for usage in found if weights.usages.isdisjoint(usage.keys)), None)


def evidence(weights: DirectWeights, found: Sequence[Reading]) -> list[float]:
    """Return the `EVIDENCE` for the best of some readings."""
    best, pairs = found[0], pairs_of(found[0].question)
    alike = (r for r in found if np.array_equal(r.result.nodes, best.result.nodes))
    probability = min(max(sum(reading.probability for reading in alike), 0.001), 0.997)
    single = path_name(best.model, best.path) in weights.single
    return [
        1.0,
        math.log(probability / (1 - probability)),
        sum(pair not in weights.pairs for pair in pairs) / len(pairs),
        any(mention.fit == "partial" for mention in best.mentions),
        single and len(best.result.nodes) > 1,
    ]


def pairs_of(question: Masked) -> list[str]:
    """Return a question's neighbouring stems. The first pair has its opening word alone."""
    stems = ["^", *question.stems]
    return [f"{one} {other}" for one, other in zip(stems, [*stems[1:], "$"], strict=True)]


def wording_of(model: PathModel, question: Masked, steps: Sequence[int]) -> str:
    """Return a question's words, with its names masked, and the path that they stand for."""
    return f"{' '.join(question.said)} = {path_name(model, steps)}"


def path_name(model: PathModel, steps: Sequence[int] | Path) -> str:
    return " / ".join(model.columns.steps[step] for step in steps)


def traits_of(model: PathModel, steps: Sequence[int]) -> set[str]:
    """Return what a word may imply of a path: its relations, and that it turns back."""
    turns = any(map(model.columns.turns_back, steps, steps[1:]))
    return {model.index.graph.relations[step // 2] for step in steps} | (
        {TURNS_BACK} if turns else set()
    )


def cues_of(cues: Mapping[str, Sequence[str]], question: Masked) -> Counter[str]:
    """Count the question's words that imply each trait."""
    return Counter(trait for stem in question.stems for trait in cues.get(stem, ()))


def _is_spelled_out(question: Masked, steps: Sequence[int]) -> bool:
    """Tell whether the question has each relation's whole name, as often as the path takes it."""
    spoken, taken = question.spoken, Counter(step // 2 for step in steps)
    return all(spoken.share[r] == 1 and spoken.times[r] == count for r, count in taken.items())
