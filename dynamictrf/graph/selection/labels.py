"""Labelling an example: finding the paths that lead from its question's names to its answer."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dynamictrf.graph.graph import Ids
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.linking import STRONG, Mention
from dynamictrf.graph.names import folded, placed_words
from dynamictrf.graph.query import run
from dynamictrf.graph.search import is_among
from dynamictrf.graph.selection.features import Masked, Paths, masked, other_names
from dynamictrf.graph.selection.paths import (
    MOST_CROSSED,
    Narrowing,
    Path,
    PathModel,
    PathWeights,
    as_row,
)
from dynamictrf.graph.steps import Steps, distinct, ranges

_LEAST_FIT = 0.5
_NEARLY_AS_GOOD = 0.35
_MOST_TRIED = 14  # paths from one name
_LONGEST_LIST, _MOST_REACHED = 200, 30_000
_TOO_WIDE = 3  # nodes for each answer, past which a path's F1 is below `_LEAST_FIT`
_RIVAL_EFFORT = 24

_Fitting = dict[tuple[Path, tuple[Narrowing, ...]], float]


@dataclass(frozen=True)
class Example:
    """A question with its known answer."""

    text: str
    answers: tuple[str, ...]
    any_will_do: bool = False  # one of the answers is enough
    about: tuple[int, ...] = ()  # its nodes, if they are given and need no linking
    keys: frozenset[str] = frozenset()  # that its rewordings share; by default, its text
    generated: bool = False  # It was worded from the relations' names, and not by a person.

    @property
    def own_keys(self) -> frozenset[str]:
        return self.keys or frozenset([self.text])


@dataclass(frozen=True, eq=False)
class Labelled:
    """An example that a path answers. It depends on no other example."""

    question: Masked
    paths: Paths  # that lead to the answer
    fits: NDArray[np.float64]  # how well each one's nodes match the answer, up to 1
    rivals: Paths  # other paths from the same name
    returns: bool  # the answer is the node that the question starts from


def label(index: GraphIndex, examples: Sequence[Example]) -> list[Labelled | None]:
    """Label each example. None stands for one that no path answers, such as a yes or a count."""
    models = [PathModel(index, PathWeights(may_return=returns)) for returns in (False, True)]
    return [_label(models, example) for example in examples]


def _label(models: Sequence[PathModel], example: Example) -> Labelled | None:
    index, text = models[0].index, unicodedata.normalize("NFC", example.text)
    names = index.linker.names
    found = [
        names.as_spelled(nodes.tolist(), example.answers[n])
        for n, nodes in names.index.find(map(folded, example.answers))
    ]
    if not found:
        return None
    answers = distinct(np.concatenate(found).astype(np.int32))
    mentions, words = index.linker.mentions(text, about=example.about), placed_words(text)
    best: tuple[float, Mention, _Fitting] | None = None
    for mention in mentions[:4]:
        if best and best[0] > 0.95:
            break
        model, others = models[_is_answer(mention, answers)], other_names(mentions, mention)
        question = masked(index, words, mention, others)
        fitting = _fitting(model, mention, others, question, answers, example.any_will_do)
        if (fit := max(fitting.values(), default=0)) >= (best[0] + 0.1 if best else _LEAST_FIT):
            best = fit, mention, fitting
    if best is None:
        return None

    fit, mention, fitting = best
    fitting = {way: value for way, value in fitting.items() if value >= fit - _NEARLY_AS_GOOD}
    narrowed = {n.mention for n in max(fitting, key=fitting.__getitem__)[1]}
    others = [m for m in other_names(mentions, mention) if m in narrowed or m.strength > 2 * STRONG]
    model, question = models[0], masked(index, words, mention, others)
    rivals = model.search(question, mention.nodes, _RIVAL_EFFORT)
    wider = [as_row(path, way) for (path, way), value in best[2].items() if value < fit]
    return Labelled(
        question,
        np.array([as_row(*way) for way in fitting]),
        np.array(list(fitting.values())),
        np.vstack([rivals, *wider]),
        _is_answer(mention, answers),
    )


def _is_answer(mention: Mention, answers: Ids) -> bool:
    return bool(is_among(np.array(mention.nodes, np.int32), answers).any())


def _fitting(
    model: PathModel,
    subject: Mention,
    others: Sequence[Mention],
    question: Masked,
    answers: Ids,
    any_will_do: bool,
) -> _Fitting:
    """Return the paths that reach the answer, each with its F1, or its precision if any will do."""
    steps = model.index.steps

    def fit(path: Path, way: tuple[Narrowing, ...]) -> float:
        nodes = run(model.index, model.query(subject.nodes, path, way), MOST_CROSSED).nodes
        right = int(is_among(nodes, answers).sum())
        return right and (
            right / len(nodes) if any_will_do else 2 * right / (len(nodes) + len(answers))
        )

    reaching, narrow = _reaching(
        steps, np.array(subject.nodes, np.int32), answers, model.index.graph.directed
    )
    fits: _Fitting = {(path, ()): fit(path, ()) for path in reaching}
    if others and max(fits.values(), default=1) < 1:
        for path in sorted(reaching, key=len)[:5]:
            for way in model.narrowings(subject.nodes, path, others, question):
                if (value := fit(path, way)) > fits[path, ()]:
                    fits[path, way] = value
    if max(fits.values(), default=1) < _LEAST_FIT:  # Ways through a hub may crowd out the rest.
        fits |= {(path, ()): fit(path, ()) for path in narrow if path not in reaching}
    return fits


def _reaching(
    steps: Steps, start: Ids, answers: Ids, directed: bool
) -> tuple[list[Path], list[Path]]:
    """Return the paths that reach the most of some answers, the narrowest first.

    It goes two steps forwards from the start and one back from each answer, until they meet.
    The second list leaves out the paths whose last step takes a list too long to fit the answers.
    """
    base = steps.count + 1  # A path is a number in this base, with a digit for each step.
    nodes, paths = start, np.zeros(len(start), np.int64)
    levels = [(nodes, paths)]
    for _ in range(2):
        lists = steps.lists_of(nodes)
        sizes = np.minimum(steps.starts[lists + 1] - steps.starts[lists], _LONGEST_LIST)
        if sizes.sum() > _MOST_REACHED:
            sizes = np.minimum(sizes, max(1, _MOST_REACHED // len(sizes)))
        longer = paths.repeat(steps.of_node[nodes + 1] - steps.of_node[nodes]) * base
        paths = (longer + steps.keys[lists] % steps.count + 1).repeat(sizes)
        nodes = steps.adjacency.neighbours[ranges(steps.starts[lists], sizes)]
        levels.append((nodes, paths))
    nodes, paths = map(np.concatenate, zip(*levels, strict=True))
    openings, widths = np.unique(paths, return_counts=True)

    found, wide = [], []
    for answer in answers[:: max(1, len(answers) // 3)][:3, None]:
        lists = steps.lists_of(answer)
        sizes = np.minimum(steps.starts[lists + 1] - steps.starts[lists], MOST_CROSSED)
        before = steps.adjacency.neighbours[ranges(steps.starts[lists], sizes)]
        lasts = (steps.keys[lists] % steps.count ^ directed).repeat(sizes)
        rows = np.flatnonzero(np.isin(nodes, before))
        rows = rows[nodes[rows].argsort()]
        at, end = (nodes[rows].searchsorted(before, side) for side in ("left", "right"))
        whole = paths[rows[ranges(at, end - at)]] * base + (lasts + 1).repeat(end - at)
        met = end > at
        is_wide = steps.sizes(before[met], lasts[met])[1] > _TOO_WIDE * len(answers)
        found.append(distinct(whole))
        wide.append(whole[is_wide.repeat((end - at)[met])])
    codes, hits = np.unique(np.concatenate(found), return_counts=True)
    width = widths[openings.searchsorted(codes // base)]
    ranked = codes[np.lexsort((width, codes >= base**2, -hits))]

    def first(codes: NDArray[np.int64]) -> list[Path]:
        digits = codes[:_MOST_TRIED, None] // [base**2, base, 1] % base
        return [tuple(digit - 1 for digit in path if digit) for path in digits.tolist()]

    return first(ranked), first(ranked[~is_among(ranked, np.sort(np.concatenate(wide)))])
