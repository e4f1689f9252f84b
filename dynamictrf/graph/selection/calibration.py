"""Learning when the `direct` route may answer, and calibrating it on held-out examples."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import optimize, special

from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.names import STOP_WORDS, folded, words
from dynamictrf.graph.search import stems
from dynamictrf.graph.selection.direct import (
    EVIDENCE,
    DirectWeights,
    cues_of,
    evidence,
    live_readings,
    objection,
    pairs_of,
    path_name,
    traits_of,
)
from dynamictrf.graph.selection.features import NONE, OTHER, SUBJECT, Masked
from dynamictrf.graph.selection.labels import Example, Labelled
from dynamictrf.graph.selection.paths import PathModel, PathWeights
from dynamictrf.graph.selection.training import fit

_FOLDS, _MOST_HELD_OUT = 4, 600
_LEAST_FOR_A_CUE = 4  # examples
_STOP_STEMS = frozenset([*stems(STOP_WORDS), SUBJECT, OTHER])


def calibrate(
    index: GraphIndex,
    weights: PathWeights,
    examples: Sequence[Example],
    labelled: Sequence[Labelled | None],
) -> DirectWeights:
    """Learn the checks of `direct` from all examples, and its confidence by cross-validation."""
    rows, right = [], []
    for fold in range(_FOLDS):
        kept = [n for n in range(len(examples)) if n % _FOLDS != fold]
        some = [labelled[n] for n in kept]
        model = PathModel(index, fit(index, some))
        checks = _checks(model, [examples[n] for n in kept], some)
        for example in examples[fold::_FOLDS]:
            found = live_readings(model, example.text, example.about)
            if found and not objection(checks, found[0]):
                rows.append(evidence(checks, found))
                right.append(_is_exact(index.graph.names.take(found[0].result.nodes), example))
        if (fold + 1) * len(examples) >= _FOLDS * _MOST_HELD_OUT:
            break
    checks = _checks(PathModel(index, weights), examples, labelled)
    return replace(checks, calibration=_logistic(rows, right))


def _is_exact(names: Sequence[str], example: Example) -> bool:
    found, known = set(map(folded, names)), set(map(folded, example.answers))
    return found <= known if example.any_will_do else found == known


def _checks(
    model: PathModel, examples: Sequence[Example], labelled: Sequence[Labelled | None]
) -> DirectWeights:
    """Collect the words, cues and paths of the examples that one path answers exactly."""
    exact: list[tuple[Masked, list[int], int]] = []
    balance: Counter[str] = Counter()
    for example, label in zip(examples, labelled, strict=True):
        if label and label.fits.max() == 1:
            paths = label.paths[label.fits == 1]
            scores = model.scores(label.question, paths, model.column_scores(label.question))
            steps = [step for step in paths[scores.argmax()].tolist() if step != NONE]
            exact.append((label.question, steps, len(example.answers)))
            balance.update(set(label.question.stems))
        else:
            said = label.question.stems if label else stems(words(example.text))
            balance.subtract(set(said))

    traits = defaultdict(list)
    for question, steps, _ in exact:
        for stem in set(question.stems):
            traits[stem].append(traits_of(model, steps))
    often = {stem: seen for stem, seen in traits.items() if len(seen) >= _LEAST_FOR_A_CUE}
    cues = {
        stem: sorted(c) for stem, seen in sorted(often.items()) if (c := set.intersection(*seen))
    }

    most: dict[str, Counter[str]] = defaultdict(Counter)
    sizes = defaultdict(list)
    for question, steps, size in exact:
        most[path_name(model, steps)] |= cues_of(cues, question)
        sizes[path_name(model, steps)].append(size)
    return DirectWeights(
        safe=frozenset(stem for stem, lead in balance.items() if lead > 0),
        pairs=frozenset(pair for question, _, _ in exact for pair in pairs_of(question)),
        cues=cues,
        rare={
            stem: sorted(set.intersection(*seen) or set.union(*seen))
            for stem, seen in sorted(traits.items())
            if stem not in often and stem not in _STOP_STEMS
        },
        paths={path: dict(counts) for path, counts in most.items()},
        single=frozenset(p for p, seen in sizes.items() if seen.count(1) > 0.9 * len(seen) > 3),
    )


def _logistic(rows: Sequence[Sequence[float]], right: Sequence[bool]) -> list[float]:
    """Fit the weights of the evidence, with a normal prior around `EVIDENCE`."""
    prior = np.array(list(EVIDENCE.values()))
    features, outcomes = np.array(rows, float).reshape(-1, len(prior)), np.array(right, float)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores, away = features @ weights, weights - prior
        misfit = (np.logaddexp(0, scores) - outcomes * scores).sum() + away @ away / 2
        return float(misfit), (special.expit(scores) - outcomes) @ features + away

    return list(optimize.minimize(loss, prior, jac=True).x.round(3).tolist())
