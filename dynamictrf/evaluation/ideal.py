"""Routing with hindsight. Arrays are question x TRF x sample, with NaN for a missing reply."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dynamictrf.gre import gre

Array = NDArray[np.float64]


def ideal(correct: Array, tokens: Array, alpha: float) -> pd.DataFrame:
    """The paper's: pick and score on the same samples, luck included."""
    every = np.ones(correct.shape[2], dtype=bool)
    return _pick_then_score(correct, tokens, alpha, picking=every, scoring=every)


def honest_ideal(correct: Array, tokens: Array, alpha: float) -> pd.DataFrame:
    """Score each sample on the TRF that the other samples pick."""
    folds = [
        _pick_then_score(correct, tokens, alpha, picking=~held_out, scoring=held_out)
        for held_out in np.eye(correct.shape[2], dtype=bool)
    ]
    return pd.DataFrame(np.mean(folds, axis=0), columns=folds[0].columns)


def _pick_then_score(
    correct: Array,
    tokens: Array,
    alpha: float,
    *,
    picking: NDArray[np.bool_],
    scoring: NDArray[np.bool_],
) -> pd.DataFrame:
    """Take the highest GRE, then the briefest, and share any tie that is left.

    A question that lacks a reply scores NaN.
    """
    length = tokens[..., picking].mean(axis=2)
    score = gre(correct[..., picking].mean(axis=2), length, alpha)
    best = np.isclose(score, score.max(axis=1, keepdims=True))
    length = np.where(best, length, np.inf)
    picked = best & (length == length.min(axis=1, keepdims=True))
    shares = picked / np.maximum(picked.sum(axis=1, keepdims=True), 1)
    shares[np.isnan(correct).any(axis=(1, 2))] = np.nan
    return pd.DataFrame(
        {
            "correct": (shares * correct[..., scoring].mean(axis=2)).sum(axis=1),
            "tokens": (shares * tokens[..., scoring].mean(axis=2)).sum(axis=1),
        }
    )
