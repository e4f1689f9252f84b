"""A hierarchical regression of one outcome (accuracy or tokens) for every task and TRF at once.

The weights of a (task, TRF) pair are a sum of four Gaussian parts: one common to all pairs, one
for the TRF, one for the task, and the pair's own. Each part has a variance for each group of
inputs, and those variances are estimated from the data by maximising the marginal likelihood
(empirical Bayes, with MacKay's fixed-point update). Where the data show no effect of the graph,
the variances of slopes and curves shrink, and what is left is a table of task means: the lookup.

Each round linearises the link around the current fit, as for any generalised linear model. The
replies to one question are correlated across TRFs, which makes comparisons between TRFs sharper
than their count suggests; the noise model has a term for that.

Another model's weights can be a fifth part. How much of them to take is estimated with the rest,
and the better they fit, the smaller the other parts' variances come out.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynamictrf.routers.base import Array
from dynamictrf.routers.features import LEVEL

MAX_ROUNDS = 25
# The fit takes its estimated variances for known, and so is too sure. Widen its spread by this.
SPREAD = 1.2
_SETTLED = 0.02  # No prediction moved by more than this, on the link's scale.
_MAX_STEP = 2.0
# Variances of each group of inputs before any data. The guess weighs as one parameter.
_GUESS = np.array([0.25, 0.05, 0.05, 0.05])
_COMMON = np.array([100.0, 1.0, 0.25, 1.0])
# Where an input separates right from wrong replies, its variance would otherwise grow without end.
_MOST_VARIANCE = 1000.0
_POOLING = 4.0  # A task's variances lean on those of all tasks, by this many parameters.
_NOISE_GUESS_WEIGHT = 5.0
_REPEAT_CORRELATION = 0.25  # Only weighs pairs against each other when their k differs.

Groups = NDArray[np.int_]


@dataclass(frozen=True)
class Family:
    """The link and variance functions of a generalised linear model."""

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
    borrowed: Array | None = None  # another model's weights: (TRF, input)


@dataclass(frozen=True)
class Noise:
    """The variance of one task's replies, as multiples of the family's own."""

    shared: float  # by a question's TRFs
    scale: float  # of a pair's own

    def trust(self, samples: NDArray[Any]) -> Array:
        """Return the precision of a pair's own noise, for the mean of so many samples."""
        return (samples > 0) / (self.scale * _nominal(samples))


@dataclass(frozen=True, eq=False)
class Posterior:
    family: Family
    weights: Array  # (task, TRF, input)
    general: Array  # (TRF, input), for a task yet unseen
    covariances: list[Array]  # of each task's weights, flattened
    noise: list[Noise]

    def of_task(self, task: int, spread: float) -> "TaskPosterior":
        """Return one task's part, with its standard deviations multiplied by `spread`."""
        covariance = spread**2 * self.covariances[task]
        return TaskPosterior(self.family, self.weights[task], covariance, self.noise[task])


@dataclass
class TaskPosterior:
    """The distribution of one task's weights."""

    family: Family
    weights: Array
    covariance: Array
    noise: Noise

    def draws(self, inputs: Array, count: int, rng: np.random.Generator) -> Array:
        """Sample means of shape (draw, question, TRF). The first of 1 + `count` is the fit."""
        return self.family.mean(self._linear_draws(inputs, count, rng))

    def tangent_draws(self, inputs: Array, count: int, rng: np.random.Generator) -> Array:
        """Sample as `draws` does, but along the link's tangent at the fit (the delta method).

        Where every reply is right, the normal approximation has a long tail of low logits that the
        replies rule out. Through the link itself, that tail makes 160 right of 160 look like 96%.
        """
        linear = self._linear_draws(inputs, count, rng)
        mean = self.family.mean(linear[0])
        return np.asarray(mean + self.family.slope(mean) * (linear - linear[0]))

    def _linear_draws(self, inputs: Array, count: int, rng: np.random.Generator) -> Array:
        root = np.linalg.cholesky(self.covariance + 1e-8 * np.eye(len(self.covariance)))
        half = rng.standard_normal((count // 2, len(root))) @ root.T
        offsets = np.vstack([0 * half[:1], half, -half]).reshape(-1, *self.weights.shape)
        return np.asarray(inputs @ (self.weights + offsets).transpose(0, 2, 1))

    def gain(self, inputs: Array) -> Array:
        """Return how far each mean moves with its link, in standard deviations of a reply."""
        mean = self.family.mean(inputs @ self.weights.T)
        return self.family.slope(mean) / np.sqrt(self.family.variance(mean))


@dataclass(frozen=True, eq=False)
class _Likelihood:
    """A Gaussian likelihood of weights w, as exp(pull . w - w . precision . w / 2)."""

    precision: Array
    pull: Array

    def through(self, prior: Array) -> "_Likelihood":
        """Return the likelihood of the prior's mean, once the weights are integrated out."""
        system = np.eye(len(prior)) + self.precision @ prior
        solved = np.linalg.solve(system, np.column_stack([self.precision, self.pull])).astype(float)
        return _Likelihood(solved[:, :-1], solved[:, -1])


def regress(tasks: Sequence[TaskData], family: Family, groups: Groups, rounds: int) -> Posterior:
    weights = np.array([_task_means(task, family) for task in tasks])
    trfs, size = weights.shape[1], weights[0].size
    # The top level has the weights that all tasks share, then how much is borrowed of each part.
    parts = [_borrowed_parts(task, groups) for task in tasks]
    top_prior = np.eye(size + parts[0].shape[1])
    trf_variance = _GUESS
    task_variances = np.tile(_GUESS, (len(tasks), 2, 1))  # The task's part, then the pair's.
    for _ in range(rounds):
        priors = [_prior(shared, own, trfs, groups) for shared, own in task_variances]
        linear = [_linearise(t, w, family) for t, w in zip(tasks, weights, strict=True)]
        evidence = [each.through(prior) for (each, _), prior in zip(linear, priors, strict=True)]
        crossed = [_widened(e.precision, part) for e, part in zip(evidence, parts, strict=True)]
        total = _Likelihood(
            np.sum([_widened(c.T, part) for c, part in zip(crossed, parts, strict=True)], axis=0),
            np.sum([_widened(e.pull, part) for e, part in zip(evidence, parts, strict=True)], 0),
        )
        top_prior[:size, :size] = _prior(_COMMON, trf_variance, trfs, groups)
        top = total.through(top_prior)
        general = top_prior @ top.pull
        top_covariance = top_prior - top_prior @ top.precision @ top_prior
        left = [
            _Likelihood(
                each.precision - cross @ top_covariance @ cross.T, each.pull - cross @ general
            )
            for each, cross in zip(evidence, crossed, strict=True)
        ]
        fitted = [
            general[:size] + part @ general[size:] + prior @ each.pull
            for part, prior, each in zip(parts, priors, left, strict=True)
        ]
        steps = np.reshape(fitted, weights.shape) - weights
        moves = [np.abs(t.inputs @ step.T).max() for t, step in zip(tasks, steps, strict=True)]
        weights += steps * (_MAX_STEP / np.maximum(moves, _MAX_STEP))[:, None, None]
        if max(moves) < _SETTLED:
            break
        shared = _Likelihood(top.precision[:size, :size], top.pull[:size])
        trf_variance = _updated(trf_variance, _support(shared, groups)[:, 1])
        task_variances = _pooled(task_variances, np.stack([_support(e, groups) for e in left], 1))

    covariances = []
    for prior, each, cross, part in zip(priors, evidence, crossed, parts, strict=True):
        inherited = _widened(np.eye(size), part) - prior @ cross
        covariances.append(
            prior - prior @ each.precision @ prior + inherited @ top_covariance @ inherited.T
        )
    # An unseen task borrows what the seen ones do on average.
    unseen = general[:size] + np.mean(parts, axis=0) @ general[size:]
    noises = [noise for _, noise in linear]
    return Posterior(family, weights, unseen.reshape(trfs, -1), covariances, noises)


def _borrowed_parts(task: TaskData, groups: Groups) -> Array:
    """Split the other model's weights into levels and slopes, shared and of each TRF."""
    if task.borrowed is None:
        return np.empty((task.samples.shape[1] * len(groups), 0))
    mean = np.broadcast_to(task.borrowed.mean(axis=0), task.borrowed.shape)
    masks = groups == LEVEL, groups != LEVEL
    return np.transpose(
        [(w * mask).ravel() for w in (mean, task.borrowed - mean) for mask in masks]
    )


def _widened(values: Array, parts: Array) -> Array:
    return np.hstack([values, values @ parts])


def _task_means(task: TaskData, family: Family) -> Array:
    """Return starting weights from each TRF's mean. One with gaps gets an average reply more."""
    seen = task.samples > 0
    gaps = ~seen.all(axis=0)
    totals = np.where(seen, task.values, 0).sum(axis=0) + gaps * task.values[seen].mean()
    weights = np.zeros((seen.shape[1], task.inputs.shape[1]))
    weights[:, 0] = family.link(totals / (seen.sum(axis=0) + gaps))
    return weights


def _prior(shared: Array, own: Array, trfs: int, groups: Groups) -> Array:
    """Return the covariance of weights with a part shared by all TRFs and one of their own."""
    together = np.tile(np.diag(shared[groups]), (trfs, trfs))
    return np.asarray(together + np.diag(np.tile(own[groups], trfs)), float)


def _linearise(task: TaskData, weights: Array, family: Family) -> tuple[_Likelihood, Noise]:
    seen = task.samples > 0
    linear = task.inputs @ weights.T
    mean = family.mean(linear)
    spread = np.sqrt(family.variance(mean))
    gain = seen * family.slope(mean) / spread
    residual = np.where(seen, task.values - mean, 0) / spread
    noise = _noise(residual, gain, task.samples, family)

    # A question's noise is `shared` everywhere plus its own on the diagonal: Sherman-Morrison.
    trust = noise.trust(task.samples)
    overlap = noise.shared / (1 + noise.shared * trust.sum(axis=1, keepdims=True))
    target = trust * (gain * linear + residual)
    target -= trust * overlap * target.sum(axis=1, keepdims=True)
    precision = precision_of(task.inputs, gain, trust, noise.shared)
    return _Likelihood(precision, ((gain * target).T @ task.inputs).ravel()), noise


def precision_of(inputs: Array, gain: Array, trust: Array, shared: float) -> Array:
    """Return the precision that replies add to the weights, which is known before they come."""
    overlap = shared / (1 + shared * trust.sum(axis=1, keepdims=True))
    joint = (gain * trust * np.sqrt(overlap))[:, :, None] * inputs[:, None, :]
    joint = joint.reshape(len(inputs), -1)
    precision: Array = -(joint.T @ joint)
    width = inputs.shape[1]
    for trf, row_weights in enumerate((gain**2 * trust).T):
        block = slice(trf * width, (trf + 1) * width)
        precision[block, block] += (inputs.T * row_weights) @ inputs
    return precision


def _nominal(samples: Array) -> Array:
    return _REPEAT_CORRELATION + (1 - _REPEAT_CORRELATION) / np.maximum(samples, 1)


def _noise(residual: Array, gain: Array, samples: Array, family: Family) -> Noise:
    """Estimate the shared and the pairs' own noise by the method of moments."""

    def across_trfs(values: Array) -> float:
        return float((values.sum(axis=1) ** 2).sum() - (values**2).sum())

    weighted = gain * residual
    shared = max(across_trfs(weighted), 0) / (across_trfs(gain) + _NOISE_GUESS_WEIGHT)
    excess = (weighted**2).sum() - shared * (gain**2).sum()
    nominal = (gain**2 * _nominal(samples)).sum()
    scale = (excess + _NOISE_GUESS_WEIGHT) / (nominal + _NOISE_GUESS_WEIGHT)
    return Noise(shared, max(scale, family.least_noise))


def _support(left: _Likelihood, groups: Groups) -> Array:
    """Return the two terms of the marginal likelihood's gradient: (term, part, group)."""
    pull = left.pull.reshape(-1, len(groups))
    blocks = left.precision.reshape(*pull.shape, *pull.shape)
    observed = [pull.sum(axis=0) ** 2, (pull**2).sum(axis=0)]
    expected = [np.einsum("fdgd->d", blocks), np.einsum("fdfd->d", blocks)]
    terms: Array = np.maximum(np.array([observed, expected]) @ np.eye(len(_GUESS))[groups], 0)
    return terms


def _updated(variance: Array, support: Array) -> Array:
    """Update a variance: the weights' sum of squares over the number that the data determine."""
    updated: Array = (variance**2 * support[0] + _GUESS) / (variance * support[1] + 1)
    return np.minimum(updated, _MOST_VARIANCE)


def _pooled(variances: Array, support: Array) -> Array:
    """Update each task's variances, shrinking them toward those of all tasks together."""
    squares, determined = variances**2 * support[0], variances * support[1]
    overall = (squares.sum(axis=0) + _GUESS) / (determined.sum(axis=0) + 1)
    pooled: Array = (squares + _POOLING * overall) / (determined + _POOLING)
    return np.minimum(pooled, _MOST_VARIANCE)
