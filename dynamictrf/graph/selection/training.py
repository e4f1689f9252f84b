"""Fitting the path model to labelled examples, as a log-linear model with latent paths."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse
from threadpoolctl import threadpool_limits

from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.selection.features import (
    OTHER,
    SHARED,
    SUBJECT,
    Columns,
    Paths,
    shared_features,
)
from dynamictrf.graph.selection.labels import Labelled
from dynamictrf.graph.selection.paths import PathWeights, as_path, codes

_WORD_PENALTY, _SHARED_PENALTY = 0.03, 0.2  # L2, towards zero and towards `SHARED`
_MISFIT = 8.0  # what a path loses, in log odds, for each unit of F1 that it lacks
_MOST_USUAL = 40
_ITERATIONS = 80

Floats = NDArray[np.float64]


def fit(index: GraphIndex, labelled: Iterable[Labelled | None]) -> PathWeights:
    """Learn the weights that make the paths to each example's answer likeliest."""
    examples = [example for example in labelled if example]
    if not examples:
        return PathWeights()
    columns = Columns(index.graph.relations, index.graph.directed)
    stems = Counter(stem for example in examples for stem in set(example.question.stems))
    usual = _usual(examples)
    # A word counts as new in its only example, as it would be in a question that is not one.
    repeated = {stem for stem, count in stems.items() if count > 1}
    choices = [_choice(example, usual, repeated, columns) for example in examples]
    design, pairs, features = _design(examples, choices, len(columns.names))
    by_word, shared = _solve(design, choices)

    words: dict[str, dict[str, float]] = {}
    for pair, weight in zip(pairs.tolist(), by_word.round(3).tolist(), strict=True):
        if abs(weight) >= 0.005:
            feature, column = divmod(pair, len(columns.names))
            words.setdefault(features[feature], {})[columns.names[column]] = weight
    return PathWeights(
        words=words,
        shared=dict(zip(SHARED, shared.round(3).tolist(), strict=True)),
        known=frozenset(stems) - {SUBJECT, OTHER},
        ordinary=frozenset(w for e in examples for w in e.question.said) - {SUBJECT, OTHER},
        usual=tuple(tuple(columns.steps[step] for step in as_path(row)) for row in usual),
        siblings={
            columns.steps[step]: tuple(columns.steps[other] for other in _siblings(examples, step))
            for step in sorted(set(usual[:, 0].tolist()))
        },
        may_return=sum(example.returns for example in examples) > 0.01 * len(examples),
    )


def _usual(examples: Sequence[Labelled]) -> Paths:
    """Return the paths that several examples take. They are rivals in every other example."""
    best = (e.paths[e.fits == e.fits.max()] for e in examples)
    counts = Counter((*paths[0, :3].tolist(), -1) for paths in best if len(paths) == 1)
    common = [path for path, count in counts.most_common(_MOST_USUAL) if count > 1]
    return np.array(common, np.int64).reshape(-1, 4)


def _siblings(examples: Sequence[Labelled], step: int) -> list[int]:
    """Return the first steps that are open to a third of the subjects that take this one."""
    offers = [set(e.rivals[:, 0].tolist()) for e in examples if step in e.paths[:, 0]]
    counts = Counter(other for offer in offers for other in offer)
    return sorted(other for other, count in counts.items() if 3 * count >= len(offers))


@dataclass(frozen=True, eq=False)
class _Choice:
    """One example's candidate paths, a row each."""

    columns: NDArray[np.int64]
    shared: Floats
    credit: Floats  # 0 for the best paths to the answer, less for worse, and -inf for the others


def _choice(example: Labelled, usual: Paths, known: set[str], columns: Columns) -> _Choice:
    order = np.argsort(-example.fits, kind="stable")
    paths = np.vstack([example.paths[order], example.rivals, usual])
    credit = np.full(len(paths), -np.inf)
    credit[: len(order)] = _MISFIT * (example.fits[order] - example.fits.max())
    kept = np.unique(codes(paths, len(columns.steps)), return_index=True)[1]
    question, paths = example.question, paths[kept]
    shared = shared_features(question, paths, question.words_not_in(known))
    return _Choice(columns.of(paths), shared, credit[kept])


def _design(
    examples: Sequence[Labelled], choices: Sequence[_Choice], count: int
) -> tuple[tuple[sparse.csr_array, sparse.csr_array], NDArray[np.int64], list[str]]:
    """Build the two matrices whose product turns word weights into paths' scores.

    A pair of a feature and a column has a weight only if some example's answer has both. The first
    matrix gives each example's column scores, and the second sums those over each path.
    """
    numbers: dict[str, int] = {}
    offsets = [
        count * np.array([numbers.setdefault(f, len(numbers)) for f in e.question.features])
        for e in examples
    ]
    right = [np.setdiff1d(c.columns[c.credit > -1], [count - 1]) for c in choices]
    pairs = np.unique(
        np.concatenate([np.add.outer(*p).ravel() for p in zip(offsets, right, strict=True)])
    )
    weights, lengths, slots, taken = [], [], [], 0
    for offset, choice in zip(offsets, choices, strict=True):
        used, slot = np.unique(choice.columns, return_inverse=True)
        wanted = np.add.outer(used, offset)
        at = pairs.searchsorted(wanted).clip(max=len(pairs) - 1)
        weights.append(at[exists := pairs[at] == wanted])
        lengths.append(exists.sum(axis=1))
        slots.append(slot.reshape(choice.columns.shape) + taken)
        taken += len(used)
    rows = np.vstack(slots)
    by_column = _ones(np.concatenate(weights), np.concatenate(lengths), len(pairs))
    by_path = _ones(rows.ravel(), np.full(len(rows), rows.shape[1]), taken)
    return (by_column, by_path), pairs, list(numbers)


def _ones(columns: NDArray[np.int64], lengths: NDArray[np.int64], width: int) -> sparse.csr_array:
    starts = np.r_[0, lengths.cumsum()].astype(np.int32)
    entries = np.ones(len(columns)), columns.astype(np.int32), starts
    return sparse.csr_array(entries, shape=(len(lengths), width))


def _solve(
    design: tuple[sparse.csr_array, sparse.csr_array], choices: Sequence[_Choice]
) -> tuple[Floats, Floats]:
    """Return the word weights and the shared weights of greatest penalised likelihood."""
    by_column, by_path = design
    shared = np.vstack([choice.shared for choice in choices])
    credit = np.concatenate([choice.credit for choice in choices])
    sizes = np.array([len(choice.credit) for choice in choices])
    starts, count = sizes.cumsum() - sizes, by_column.shape[1]
    prior = np.r_[np.zeros(count), list(SHARED.values())]
    penalty = np.r_[np.full(count, _WORD_PENALTY), np.full(len(SHARED), _SHARED_PENALTY)]

    def softmax(scores: Floats) -> tuple[float, Floats]:
        peak = np.maximum.reduceat(scores, starts)
        odds = np.exp(scores - peak.repeat(sizes))
        total = np.add.reduceat(odds, starts)
        return float((peak + np.log(total)).sum()), odds / total.repeat(sizes)

    def loss(weights: Floats) -> tuple[float, Floats]:
        scores = by_path @ (by_column @ weights[:count]) + shared @ weights[count:]
        (everything, expected), (right, wanted) = softmax(scores), softmax(scores + credit)
        error, pull = expected - wanted, penalty * (weights - prior)
        gradient = np.r_[by_column.T @ (by_path.T @ error), error @ shared] + pull
        return everything - right + float(pull @ (weights - prior)) / 2, gradient

    options = {"maxiter": _ITERATIONS, "ftol": 1e-5}
    with threadpool_limits(1, "blas"):  # Further threads would spin between these small products.
        found = optimize.minimize(loss, prior, jac=True, method="L-BFGS-B", options=options).x  # type: ignore[call-overload]
    return found[:count], found[count:]
