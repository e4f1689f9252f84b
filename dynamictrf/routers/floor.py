"""The accuracy floor. GRE alone would reward a short guess."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def eligible(accuracy: Array, min_accuracy: float | None) -> NDArray[np.bool_]:
    """The TRFs (last axis) that reach the floor or, where none does, the most accurate."""
    floor: Array = np.minimum(min_accuracy or 0.0, accuracy.max(axis=-1, keepdims=True))
    return accuracy >= floor


def floored(scores: Array, accuracy: Array, min_accuracy: float | None) -> Array:
    return np.where(eligible(accuracy, min_accuracy), scores, -np.inf)
