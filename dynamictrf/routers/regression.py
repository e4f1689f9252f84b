"""A hierarchical regression of one outcome (accuracy or tokens) for every task and TRF at once.

The weights of a (task, TRF) pair are a sum of four Gaussian parts: one common to all pairs, one
for the TRF, one for the task, and the pair's own. Each part has a variance for each group of
inputs, and those variances are estimated from the data by maximising the marginal likelihood
(empirical Bayes, with MacKay's fixed-point update). Where the data show no effect of the graph,
the variances of slopes and curves shrink, and what is left is a table of task means: the lookup.

Each round linearises the link around the current fit, as for any generalised linear model. The
replies to one question are correlated across TRFs, which makes comparisons between TRFs sharper
than their count suggests; the noise model has a term for that.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dynamictrf.routers.base import Array
from dynamictrf.routers.features import GROUPS

_MAX_ROUNDS = 25
_SETTLED = 0.02  # No prediction moved by more than this, on the link's scale.
_MAX_STEP = 2.0
# Variances of a level, a slope and a curve before any data. The guess weighs as one parameter.
_GUESS = np.array([0.25, 0.05, 0.05])
_COMMON = np.array([100.0, 1.0, 0.25])
_POOLING = 4.0  # A task's variances lean on those of all tasks, by this many parameters.
_NOISE_GUESS_WEIGHT = 5.0
_REPEAT_CORRELATION = 0.25  # Only weighs pairs against each other when their k differs.
_MEMBERS = np.eye(GROUPS.max() + 1)[GROUPS]


@dataclass(frozen=True)
class Family:
    link: Callable[[Array], Array]
    mean: Callable[[Array], Array]
    slope: Callable[[Array], Array]  # of the mean against the link, given the mean
    variance: Callable[[Array], Array]
    least_noise: float  # Keeps outcomes with no noise at all from being trusted without limit.


SHARE = Family(
    link=lambda mean: np.log((mean + 0.02) / (1.02 - mean)),
    mean=lambda linear: 1 / (1 + np.exp(-np.clip(linear, -12, 12))),
    slope=lambda mean: mean * (1 - mean),
    variance=lambda mean: mean * (1 - mean),
    least_noise=0.2,
)
COUNT = Family(
    link=np.log,
    mean=lambda linear: np.exp(np.clip(linear, -5, 30)),
    slope=lambda mean: mean,
    variance=np.square,
    least_noise=0.002,
)


@dataclass(frozen=True, eq=False)
class TaskData:
    """A row per question. `inputs` has the basis, centred; the others have a column per TRF."""

    inputs: Array
    values: Array
    samples: Array


@dataclass(frozen=True, eq=False)
class _Evidence:
    """A Gaussian likelihood of weights w, as exp(pull . w - w . precision . w / 2)."""

    precision: Array
    pull: Array

    def through(self, prior: Array) -> "_Evidence":
        """What this says of the prior's mean, once the weights are integrated out."""
        system = np.eye(len(prior)) + self.precision @ prior
        solved = np.linalg.solve(system, np.column_stack([self.precision, self.pull])).astype(float)
        return _Evidence(solved[:, :-1], solved[:, -1])


def regress(tasks: Sequence[TaskData], family: Family) -> tuple[Array, Array]:
    """Return weights of shape (task, TRF, input), and (TRF, input) for a task yet unseen."""
    weights = np.array([_task_means(task, family) for task in tasks])
    trfs = weights.shape[1]
    trf_variance = _GUESS
    task_variances = np.tile(_GUESS, (len(tasks), 2, 1))  # The task's part, then the pair's.
    for _ in range(_MAX_ROUNDS):
        priors = [_prior(shared, own, trfs) for shared, own in task_variances]
        evidence = [
            _linearise(task, current, family).through(prior)
            for task, current, prior in zip(tasks, weights, priors, strict=True)
        ]
        total = _Evidence(
            np.sum([each.precision for each in evidence], axis=0),
            np.sum([each.pull for each in evidence], axis=0),
        )
        top_prior = _prior(_COMMON, trf_variance, trfs)
        top = total.through(top_prior)
        general = top_prior @ top.pull
        doubt = top_prior - top_prior @ top.precision @ top_prior
        left = [
            _Evidence(
                each.precision - each.precision @ doubt @ each.precision,
                each.pull - each.precision @ general,
            )
            for each in evidence
        ]
        fitted = [general + prior @ each.pull for prior, each in zip(priors, left, strict=True)]
        steps = np.reshape(fitted, weights.shape) - weights
        moves = [np.abs(t.inputs @ step.T).max() for t, step in zip(tasks, steps, strict=True)]
        weights += steps * (_MAX_STEP / np.maximum(moves, _MAX_STEP))[:, None, None]
        if max(moves) < _SETTLED:
            break
        trf_variance = _updated(trf_variance, _support(top, trfs)[:, 1])
        task_variances = _pooled(task_variances, np.stack([_support(e, trfs) for e in left], 1))
    return weights, general.reshape(trfs, -1)


def _task_means(task: TaskData, family: Family) -> Array:
    seen = task.samples > 0
    values = np.where(seen, task.values, task.values[seen].mean())
    weights = np.zeros((seen.shape[1], len(GROUPS)))
    weights[:, 0] = family.link(values.mean(axis=0))
    return weights


def _prior(shared: Array, own: Array, trfs: int) -> Array:
    """The covariance of weights that have a part shared by all TRFs and a part of their own."""
    together = np.kron(np.ones((trfs, trfs)), np.diag(shared[GROUPS]))
    return np.asarray(together + np.diag(np.tile(own[GROUPS], trfs)), float)


def _linearise(task: TaskData, weights: Array, family: Family) -> _Evidence:
    seen = task.samples > 0
    linear = task.inputs @ weights.T
    mean = family.mean(linear)
    spread = np.sqrt(family.variance(mean))
    gain = seen * family.slope(mean) / spread
    residual = np.where(seen, task.values - mean, 0) / spread
    shared, own = _noise(residual, gain, task.samples, family)

    # A question's noise is `shared` everywhere plus `own` on the diagonal: Sherman-Morrison.
    trust = seen / own
    overlap = shared / (1 + shared * trust.sum(axis=1, keepdims=True))
    target = trust * (gain * linear + residual)
    target -= trust * overlap * target.sum(axis=1, keepdims=True)
    joint = (gain * trust * np.sqrt(overlap))[:, :, None] * task.inputs[:, None, :]
    joint = joint.reshape(len(linear), -1)
    precision = -(joint.T @ joint)
    width = task.inputs.shape[1]
    for trf, row_weights in enumerate((gain**2 * trust).T):
        block = slice(trf * width, (trf + 1) * width)
        precision[block, block] += (task.inputs.T * row_weights) @ task.inputs
    return _Evidence(precision, ((gain * target).T @ task.inputs).ravel())


def _noise(residual: Array, gain: Array, samples: Array, family: Family) -> tuple[float, Array]:
    """By moments: the variance that a question's TRFs share, and each pair's own."""

    def across_trfs(values: Array) -> float:
        return float((values.sum(axis=1) ** 2).sum() - (values**2).sum())

    weighted = gain * residual
    nominal = _REPEAT_CORRELATION + (1 - _REPEAT_CORRELATION) / np.maximum(samples, 1)
    shared = max(across_trfs(weighted), 0) / (across_trfs(gain) + _NOISE_GUESS_WEIGHT)
    excess = (weighted**2).sum() - shared * (gain**2).sum()
    scale = (excess + _NOISE_GUESS_WEIGHT) / ((gain**2 * nominal).sum() + _NOISE_GUESS_WEIGHT)
    return shared, max(scale, family.least_noise) * nominal


def _support(left: _Evidence, trfs: int) -> Array:
    """The two terms of the marginal likelihood's gradient: (term, shared or own, group)."""
    pull = left.pull.reshape(trfs, -1)
    blocks = left.precision.reshape(*pull.shape, *pull.shape)
    observed = [pull.sum(axis=0) ** 2, (pull**2).sum(axis=0)]
    expected = [np.einsum("fdgd->d", blocks), np.einsum("fdfd->d", blocks)]
    terms: Array = np.maximum(np.array([observed, expected]) @ _MEMBERS, 0)
    return terms


def _updated(variance: Array, support: Array) -> Array:
    """The weights' sum of squares over the number of them that the data determine."""
    updated: Array = (variance**2 * support[0] + _GUESS) / (variance * support[1] + 1)
    return updated


def _pooled(variances: Array, support: Array) -> Array:
    """`_updated` for each task, drawn toward what all tasks say together."""
    squares, determined = variances**2 * support[0], variances * support[1]
    overall = (squares.sum(axis=0) + _GUESS) / (determined.sum(axis=0) + 1)
    pooled: Array = (squares + _POOLING * overall) / (determined + _POOLING)
    return pooled
