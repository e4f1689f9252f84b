"""What the `outcome` router sees of a question.

Nothing here may come from solving it: a router that knows the answer just picks the TRF that is
biased toward it. That rules out components, cycles and distances, and also anything about the
nodes that the question names, since a free task may ask for exactly that. An own question's
answers are out too: they are not known when it is routed.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import log1p, sqrt
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dynamictrf.question import Question
from dynamictrf.routers.base import Array

# All but density are log(1 + x). Saved routers depend on this order.
FEATURES = ("nodes", "edges", "density", "mean degree", "top degree", "degree spread", "weight")
_CURVED = 3  # The first three features also get smooth steps, at these quantiles:
_KNOTS = (0.125, 0.375, 0.625, 0.875)
_STEP_WIDTH = 0.5  # in standard deviations

# What an own question's text may ask for, in English. Its other features hold in any language.
_CUES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"^\W*(is|are|was|were|do|does|did|can|could|has|have|had|will|would)\b",
        r"\b(how (many|much|few|long|far)|number of|count|total)\b",
        r"\b(list|all|every|each|order|path|route)\b",
    )
]
_LINK = re.compile(r"['’]s\b|\b(of|that|whose)\b", re.IGNORECASE)  # Each hints at one more hop.
_TEXT_FEATURES = len(_CUES) + 5

# Each column of the basis belongs to a group, and each group is shrunk by its own amount.
LEVEL, SLOPE, CURVE, TEXT = range(4)


def measure(questions: Sequence[Question], *, text: bool = False) -> Array:
    rows = [_features(q) + (_text_features(q) if text else ()) for q in questions]
    return np.array(rows).reshape(-1, len(FEATURES) + text * _TEXT_FEATURES)


def _text_features(question: Question) -> tuple[float, ...]:
    text, names = question.text or "", question.graph.names or ()
    counts = (
        len(text),
        len(_LINK.findall(text)),
        len(question.graph.about or ()),
        len(set(question.graph.relations or ()) - {None}),
        sum(map(len, names)) / max(len(names), 1),
    )
    return *(float(bool(cue.search(text))) for cue in _CUES), *map(log1p, counts)


def _features(question: Question) -> tuple[float, ...]:
    nodes, edges = max(question.nodes, 1), len(question.edges)
    degrees: dict[int, int] = {}
    weight = 0.0
    for edge in question.edges:
        degrees[edge[0]] = degrees.get(edge[0], 0) + 1
        degrees[edge[1]] = degrees.get(edge[1], 0) + 1
        if len(edge) == 3:
            weight += min(abs(edge[2]), 1e100)
    mean = 2 * edges / nodes
    variance = sum(degree**2 for degree in degrees.values()) / nodes - mean**2
    return (
        log1p(nodes),
        log1p(edges),
        mean / max(nodes - 1, 1),
        log1p(mean),
        log1p(max(degrees.values(), default=0)),
        log1p(sqrt(max(variance, 0))),
        log1p(weight / max(edges, 1)),
    )


@dataclass(frozen=True, eq=False)
class Basis:
    """Turns features into regression inputs: a constant, straight lines and smooth steps."""

    centre: Array
    scale: Array
    knots: Array

    @classmethod
    def fit(cls, features: Array) -> Self:
        centre, scale = features.mean(axis=0), np.maximum(features.std(axis=0), 0.05)
        standard = (features - centre) / scale
        return cls(centre, scale, np.quantile(standard[:, :_CURVED], _KNOTS, axis=0).T)

    @property
    def reads_text(self) -> bool:
        return len(self.centre) > len(FEATURES)

    @property
    def groups(self) -> NDArray[np.int_]:
        sizes = [1, len(FEATURES), len(self.centre) - len(FEATURES), self.knots.size]
        return np.repeat([LEVEL, SLOPE, TEXT, CURVE], sizes)

    def measure(self, questions: Sequence[Question]) -> Array:
        return measure(questions, text=self.reads_text)

    def expand(self, features: Array) -> Array:
        """Return the regression's inputs. Each group has a variance near 1, to suit one prior."""
        standard = (features - self.centre) / self.scale
        steps = np.tanh((standard[:, :_CURVED, None] - self.knots) / _STEP_WIDTH)
        columns = [np.ones((len(features), 1)), standard, steps.reshape(-1, self.knots.size)]
        groups = self.groups
        basis: Array = np.hstack(columns) / np.sqrt(np.bincount(groups))[groups]
        return basis
