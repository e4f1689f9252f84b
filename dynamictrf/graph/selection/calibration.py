"""Training selectors by cross-fitting, which also tells when the `direct` route may answer."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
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
    wording_of,
)
from dynamictrf.graph.selection.features import NONE, OTHER, SUBJECT, Masked
from dynamictrf.graph.selection.labels import Example, Labelled, label
from dynamictrf.graph.selection.learned import FOLDS, Learned
from dynamictrf.graph.selection.paths import Path, PathModel, as_path
from dynamictrf.graph.selection.tenses import tenses
from dynamictrf.graph.selection.training import fit
from dynamictrf.graph.selection.usage import joins_one_kind, usages

_MOST_HELD_OUT = 1000
_LEAST_FOR_A_CUE = 4  # examples
_PRIOR_VARIANCE = 4  # A narrower prior leaves the confidence too low on held-out examples.
_STOP_STEMS = frozenset([*stems(STOP_WORDS), SUBJECT, OTHER])


def learn(
    index: GraphIndex, examples: Sequence[Example], folds: Sequence[Set[str]] | None = None
) -> tuple[Learned, list[Learned]]:
    """Return a selector that is trained on all the examples, and one for each fold.

    A fold is a set of examples' keys, and its selector is trained on the examples that have none of
    them. The others calibrate `direct`, for every selector but that fold's own.
    """
    if folds is None:
        folds = [{key for e in examples[n::FOLDS] for key in e.own_keys} for n in range(FOLDS)]
    labelled, selectors, trials = label(index, examples), [], []
    for fold in folds:
        taught = [n for n, example in enumerate(examples) if example.own_keys.isdisjoint(fold)]
        selectors.append(
            _trained(index, [examples[n] for n in taught], [labelled[n] for n in taught])
        )
        held_out = [example for example in examples if not example.own_keys.isdisjoint(fold)]
        if not selectors[-1].paths.generated:  # Generated trials make any wording look easy.
            held_out = [example for example in held_out if not example.generated]
        trials.append(list(_trials(index, selectors[-1], held_out[: _MOST_HELD_OUT // len(folds)])))

    def calibrated(learned: Learned, without: int | None) -> Learned:
        tried = [trial for n, some in enumerate(trials) if n != without for trial in some]
        calibration = _logistic([row for row, _ in tried], [right for _, right in tried])
        return replace(learned, checks=replace(learned.checks, calibration=calibration))

    final = calibrated(_trained(index, examples, labelled), None)
    return final, [calibrated(learned, n) for n, learned in enumerate(selectors)]


def _trained(
    index: GraphIndex, examples: Sequence[Example], labelled: Sequence[Labelled | None]
) -> Learned:
    """Fit the path model and the checks of `direct`, whose confidence is not calibrated yet."""
    weights, answered = fit(index, labelled), list(filter(None, labelled))
    weights = replace(weights, generated=2 * sum(e.generated for e in examples) > len(examples))
    steps = {step for one in answered for step in one.paths[one.fits.argmax()].tolist()} - {NONE}
    return Learned(
        weights,
        _checks(PathModel(index, weights), examples, labelled),
        frozenset(index.graph.relations[step // 2] for step in steps),
        frozenset(key for example in examples for key in example.own_keys),
        len(examples),
        len(answered),
    )


def _trials(
    index: GraphIndex, learned: Learned, held_out: Sequence[Example]
) -> Iterator[tuple[list[float], bool]]:
    """Yield the evidence for each example that passes the checks, and whether it came out right."""
    model = PathModel(index, learned.paths)
    for example in held_out:
        found = live_readings(model, example.text, example.about)
        if found and not objection(learned.checks, found[0]):
            names = index.graph.names.take(found[0].result.nodes)
            yield evidence(learned.checks, found), _is_exact(names, example)


def _is_exact(names: Sequence[str], example: Example) -> bool:
    found, known = set(map(folded, names)), set(map(folded, example.answers))
    return found <= known if example.any_will_do else found == known


def _checks(
    model: PathModel, examples: Sequence[Example], labelled: Sequence[Labelled | None]
) -> DirectWeights:
    """Collect the words, cues and paths of the examples that one path answers exactly."""
    exact: list[tuple[Masked, list[int], int]] = []
    taken: list[tuple[Masked, Path, list[int]]] = []
    balance: Counter[str] = Counter()
    for example, found in zip(examples, labelled, strict=True):
        if found and found.fits.max() == 1:
            paths = found.paths[found.fits == 1]
            scores = model.scores(found.question, paths)
            steps = [step for step in paths[scores.argmax()].tolist() if step != NONE]
            path = as_path(paths[scores.argmax()])
            taken.append((found.question, path, steps[len(path) :]))
            exact.append((found.question, steps, len(example.answers)))
            balance.update(set(found.question.stems))
        else:
            said = found.question.stems if found else stems(words(example.text))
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
    asked_in: dict[str, set[str]] = defaultdict(set)
    for question, steps, size in exact:
        most[path_name(model, steps)] |= cues_of(cues, question)
        sizes[path_name(model, steps)].append(size)
        asked_in[path_name(model, steps)] |= tenses(question)
    graph, labels = model.index.graph, {step // 2 for _, path, _ in taken for step in path}
    implied = {stem: set.intersection(*seen) for stem, seen in sorted(traits.items())}
    two_way = {
        relation: [stem for stem in implied if relation in implied[stem]]
        for relation in sorted(graph.relations[n] for n in labels if joins_one_kind(graph, n))
    }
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
        wordings=frozenset(wording_of(model, q, s) for q, s, _ in exact if model.weights.generated),
        usages=frozenset(k for one in taken for u in usages(model, *one, two_way) for k in u.keys),
        two_way=two_way,
        tenses={path: sorted(seen) for path, seen in asked_in.items()},
    )


def _logistic(rows: Sequence[Sequence[float]], right: Sequence[bool]) -> list[float]:
    """Fit the weights of the evidence, with a normal prior around `EVIDENCE`."""
    prior = np.array(list(EVIDENCE.values()))
    features, outcomes = np.array(rows, float).reshape(-1, len(prior)), np.array(right, float)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores, away = features @ weights, weights - prior
        pull = away / _PRIOR_VARIANCE
        misfit = (np.logaddexp(0, scores) - outcomes * scores).sum() + away @ pull / 2
        return float(misfit), (special.expit(scores) - outcomes) @ features + pull

    return list(optimize.minimize(loss, prior, jac=True).x.round(3).tolist())
