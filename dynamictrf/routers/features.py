"""What the `outcome` router sees of a question.

Nothing here may come from solving it: a router that knows the answer just picks the TRF that is
biased toward it. That rules out components, cycles and distances, and also anything about the
nodes that the question names, since a free task may ask for exactly that.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log1p, sqrt
from typing import Self

import numpy as np

from dynamictrf.question import Question
from dynamictrf.routers.base import Array

# All but density are log(1 + x). Saved routers depend on this order.
FEATURES = ("nodes", "edges", "density", "mean degree", "top degree", "degree spread", "weight")
_CURVED = 3  # The first three features also get smooth steps, at these quantiles:
_KNOTS = (0.125, 0.375, 0.625, 0.875)
_STEP_WIDTH = 0.5  # in standard deviations

# Each column of the basis belongs to a group, and each group is shrunk by its own amount.
LEVEL, SLOPE, CURVE = range(3)
GROUPS = np.repeat([LEVEL, SLOPE, CURVE], [1, len(FEATURES), _CURVED * len(_KNOTS)])


def measure(questions: Sequence[Question]) -> Array:
    return np.array([_features(question) for question in questions]).reshape(-1, len(FEATURES))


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

    def expand(self, features: Array) -> Array:
        """Each group has a total variance near 1, so that one prior suits them all."""
        standard = (features - self.centre) / self.scale
        steps = np.tanh((standard[:, :_CURVED, None] - self.knots) / _STEP_WIDTH)
        columns = [np.ones((len(features), 1)), standard, steps.reshape(-1, self.knots.size)]
        basis: Array = np.hstack(columns) / np.sqrt(np.bincount(GROUPS))[GROUPS]
        return basis
