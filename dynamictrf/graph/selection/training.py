"""Fitting the path model to labelled examples, as a log-linear model with latent paths."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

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
from dynamictrf.graph.steps import distinct

_WORD_PENALTY, _SHARED_PENALTY = 0.03, 0.2  # L2, towards zero and towards `SHARED`
_MISFIT = 8.0  # what a path loses, in log odds, for each unit of F1 that it lacks
_MOST_USUAL = 40
_ITERATIONS = 80
_BLOCK = 64  # examples that are scored together, so that their arrays stay in the CPU's cache

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
# Arrays of ones by their size. With one of its own, a matrix would take three times the memory.
_SHARED_ONES = WeakValueDictionary[int, Floats]()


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
    offsets, pairs, features = _pairs(examples, columns)
    blocks = []
    for start in range(0, len(examples), _BLOCK):
        some = slice(start, start + _BLOCK)
        choices = [_choice(example, usual, repeated, columns) for example in examples[some]]
        blocks.append(_Block(choices, offsets[some], pairs, len(columns.names)))
    by_word, shared = _solve(blocks, len(pairs))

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

    columns: Ints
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


def _pairs(examples: Sequence[Labelled], columns: Columns) -> tuple[list[Ints], Ints, list[str]]:
    """Number the pairs of a word feature and a column that some example's answer has.

    Only those have a weight. A pair's number is its feature's offset plus its column. Return each
    example's offsets, the pairs in order, and the features.
    """
    count, numbers = len(columns.names), dict[str, int]()
    offsets, pairs = [], []
    for example in examples:
        features = [numbers.setdefault(f, len(numbers)) for f in example.question.features]
        offsets.append(count * np.array(features))
        right = columns.of(example.paths[_MISFIT * (example.fits - example.fits.max()) > -1])
        pairs.append(np.add.outer(offsets[-1], distinct(right[right != count - 1])).ravel())
    return offsets, distinct(np.concatenate(pairs)), list(numbers)


class _Block:
    """Some examples' candidate paths, as the matrices that turn weights into the paths' scores.

    The first matrix gives each example's column scores, and the second sums those over each path.
    """

    def __init__(
        self, choices: Sequence[_Choice], offsets: Sequence[Ints], pairs: Ints, count: int
    ) -> None:
        weights, lengths, slots, taken = [], [], [], 0
        for offset, choice in zip(offsets, choices, strict=True):
            [used] = np.bincount(choice.columns.ravel()).nonzero()
            wanted = np.add.outer(offset, used)
            at = pairs.searchsorted(wanted).clip(max=len(pairs) - 1)
            exists = (pairs[at] == wanted).T
            weights.append(at.T[exists])
            lengths.append(exists.sum(axis=1))
            slot = np.full(count, -1, np.int32)  # A column with no weight is left out of the sums.
            slot[used] = np.where(lengths[-1], taken + np.arange(len(used)), -1)
            slots.append(slot[choice.columns])
            taken += len(used)
        rows = np.vstack(slots)
        self._by_column = _ones(np.concatenate(weights), np.concatenate(lengths), len(pairs))
        self._by_path = _ones(rows[rows >= 0], (rows >= 0).sum(axis=1), taken)
        self._shared = sparse.csc_array(np.vstack([choice.shared for choice in choices]))
        self._back = self._by_column.T, self._by_path.T, self._shared.T
        credit = np.concatenate([choice.credit for choice in choices])
        [self._right] = np.isfinite(credit).nonzero()
        self._credit = credit[self._right]
        self._sizes = np.array([len(choice.credit) for choice in choices])
        self._right_sizes = np.array([np.isfinite(choice.credit).sum() for choice in choices])

    def loss(self, by_word: Floats, shared: Floats) -> tuple[float, Floats, Floats]:
        """Return the answers' negative log likelihood, and its gradient for each kind of weight."""
        scores = self._by_path @ (self._by_column @ by_word) + self._shared @ shared
        everything, error = _softmax(scores, self._sizes)
        right, wanted = _softmax(scores[self._right] + self._credit, self._right_sizes)
        error[self._right] -= wanted
        to_words, to_columns, to_shared = self._back
        return everything - right, to_words @ (to_columns @ error), np.asarray(to_shared @ error)


def _ones(columns: NDArray[Any], lengths: Ints, width: int) -> sparse.csr_array:
    """Return a matrix with ones in these columns, given how many each row has."""
    starts = np.r_[0, lengths.cumsum()].astype(np.int32)
    size = 1 << len(columns).bit_length()  # scipy would copy a slice of less than half
    ones = _SHARED_ONES.setdefault(size, np.ones(size))[: len(columns)]
    return sparse.csr_array((ones, columns.astype(np.int32), starts), shape=(len(lengths), width))


def _softmax(scores: Floats, sizes: Ints) -> tuple[float, Floats]:
    """Normalise runs of scores. Return the sum of the log normalisers, and the probabilities."""
    starts = sizes.cumsum() - sizes
    peak = np.maximum.reduceat(scores, starts)
    odds = np.exp(scores - peak.repeat(sizes))
    total = np.add.reduceat(odds, starts)
    return float((peak + np.log(total)).sum()), odds / total.repeat(sizes)


def _solve(blocks: Sequence[_Block], count: int) -> tuple[Floats, Floats]:
    """Return the `count` word weights and the shared weights of greatest penalised likelihood."""
    prior = np.r_[np.zeros(count), list(SHARED.values())]
    penalty = np.r_[np.full(count, _WORD_PENALTY), np.full(len(SHARED), _SHARED_PENALTY)]

    def loss(weights: Floats) -> tuple[float, Floats]:
        gradient = penalty * (weights - prior)
        total = float(gradient @ (weights - prior)) / 2
        for block in blocks:
            misfit, by_word, shared = block.loss(weights[:count], weights[count:])
            total += misfit
            gradient[:count] += by_word
            gradient[count:] += shared
        return total, gradient

    options = {"maxiter": _ITERATIONS, "ftol": 1e-5}
    with threadpool_limits(1, "blas"):  # Further threads would spin between these small products.
        found = optimize.minimize(loss, prior, jac=True, method="L-BFGS-B", options=options).x  # type: ignore[call-overload]
    return found[:count], found[count:]
