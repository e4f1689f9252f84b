"""The price of a token in accuracy: one lambda a task.

Task GRE is a ratio of means, so the best routing does not maximise each question's own GRE. It
maximises accuracy - lambda x tokens, for the right lambda. Training records what each lambda
gives on the task's training questions; routing reads the best one off that record, for any
alpha, without looking at the other questions in the batch.
"""

import numpy as np

from dynamictrf.routers.floor import Array, floored

_PRICES = np.concatenate([[0], np.geomspace(1e-3, 1e3, 73)])  # per typical reply


def trace_frontier(accuracy: Array, tokens: Array, min_accuracy: float | None) -> Array:
    """Rows of lambda, mean accuracy and mean tokens, from predictions of shape (question, TRF)."""
    rows = np.arange(len(accuracy))
    allowed = floored(accuracy, accuracy, min_accuracy)
    points: dict[tuple[float, float], list[float]] = {}
    for price in _PRICES / tokens.mean():
        choices = (allowed - price * tokens).argmax(axis=1)
        point = accuracy[rows, choices].mean(), tokens[rows, choices].mean()
        points.setdefault(point, []).append(price)
    return np.array([(np.median(prices), *point) for point, prices in points.items()])


def best_price(frontier: Array, alpha: float) -> float:
    prices, accuracy, tokens = frontier.T
    best = np.argmax(np.log(accuracy) - alpha * np.log(tokens))
    # Up to alpha = 1, the tangent of the GRE contour is at least as good as the traced point.
    return float(alpha * accuracy[best] / tokens[best] if alpha <= 1 else prices[best])
