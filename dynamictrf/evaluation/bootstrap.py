"""95% intervals from resampling graphs, since questions about one graph are not independent.

A statistic is an array whose first entry is the sample's own value and whose others are its values
under each resample. Arithmetic on such arrays keeps the pairing.
"""

from collections.abc import Sequence
from math import isnan, nan, sqrt
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

Array = NDArray[np.float64]

RESAMPLES = 2000
MIN_GRAPHS = 10  # With fewer, resampling understates the spread too far to be worth showing.
TAIL = 0.025


class Estimate(NamedTuple):
    value: float
    low: float = nan
    high: float = nan

    @property
    def has_interval(self) -> bool:
        return not isnan(self.low)


class Resampler:
    """One fixed set of resamples of one task's graphs, shared by every method."""

    def __init__(self, graphs: "pd.Series[str]", rng: np.random.Generator) -> None:
        self._graph_of, distinct = pd.factorize(graphs)
        size = len(distinct)
        self._counts = np.ones((1 + RESAMPLES, size), dtype=np.uint8)
        for block in np.array_split(self._counts[1:], 20):  # All at once would take much memory.
            drawn = rng.integers(size, size=block.shape) + size * np.arange(len(block))[:, None]
            block[:] = np.bincount(drawn.ravel(), minlength=block.size).reshape(block.shape)

    def means(self, values: Array) -> Array:
        """Return the mean of each column of `values` as a statistic. NaN values are skipped."""
        known = ~np.isnan(values)
        per_graph = np.zeros((self._counts.shape[1], 2 * values.shape[1]))
        np.add.at(per_graph, self._graph_of, np.hstack([np.where(known, values, 0), known]))
        sums, sizes = np.split((self._counts @ per_graph).T, 2)
        means: Array = np.divide(sums, sizes, out=np.full_like(sums, nan), where=sizes > 0)
        return means

    def graphs(self, among: NDArray[np.bool_]) -> int:
        return len(np.unique(self._graph_of[among]))


def estimate(statistic: Array, graphs: Sequence[int]) -> Estimate:
    """Return a statistic's value and interval. `graphs` counts the graphs of each of its tasks.

    Plain percentiles are too narrow in small samples, so they move out as a t interval's would.
    """
    value, fewest = float(statistic[0]), min(graphs, default=0)
    if fewest < MIN_GRAPHS or isnan(value):
        return Estimate(value)
    tail = ndtr(sqrt(fewest / (fewest - 1)) * stdtrit(sum(graphs) - len(graphs), TAIL))
    low, high = np.nanquantile(statistic[1:], [tail, 1 - tail])
    return Estimate(value, float(low), float(high))


def unseen_share(graphs: int) -> float:
    """Return the upper bound on the share of an outcome that none of the graphs showed."""
    return float(1 - TAIL ** (1 / graphs))
