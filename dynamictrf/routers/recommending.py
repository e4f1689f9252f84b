"""Deciding, task by task, whether the replies show that some route beats the plain TRF.

The outcome regression is fitted on every reply, the probe's and the evaluation's. Draws from its
posterior give each candidate's accuracy and cost with their uncertainty. Its shrinkage is what
keeps the luckiest of many candidates from looking better than it is.

The regression may be wrong about a model, and cannot see all that an encoder has learned. So an
estimate is never allowed outside the interval that the held-out replies alone give for it.

The `direct` route can take only some questions, so it is no candidate beside the others. It goes
in front of the chosen route, if its answers are as accurate as that route's on the same questions.
So does `query`, for the counts and lists that a part would cut, unless it did worse on those.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dynamictrf.grading import grade_computed
from dynamictrf.gre import MARGIN, Objective, Outcomes
from dynamictrf.question import Question
from dynamictrf.routers.base import Array, Router, best_routes, eligible
from dynamictrf.routers.outcome import Design, enough_questions, task_rows
from dynamictrf.routers.recommendation import Advice, Recommendation, plain_trf
from dynamictrf.routers.regression import MAX_ROUNDS, SPREAD
from dynamictrf.settings.router import LIGHT_KINDS, RouterSettings
from dynamictrf.trfs.computed import DIRECT, QUERY, is_aggregate, needs_whole_graph, with_a_model

Routes = Mapping[str, Mapping[str, str]]  # by kind of router, each question's route but `direct`

LEAST_GRAPHS = 20  # A task with replies on fewer keeps the plain TRF, whatever they show.
_FEWEST = 5  # held-out answers that `direct` needs, and cut questions that can rule `query` out
SERIOUS_LOSS = 0.03  # of accuracy
_LOSS_RISK = 0.1  # The highest chance of such a loss at which a cheaper route is taken.
_SURE = 0.8  # The chance of being better that any other route needs.
_SKILLED = 0.95  # The chance of beating a guess that GRE, which rewards guessing, needs.
_HELD_OUT_ERRORS = 1.96  # The half-width of the held-out interval, in standard errors.
_GRAPH_CORRELATION = 0.25  # assumed between the questions on one graph
_DRAWS, _SAMPLE = 400, 200
_NEGLIGIBLE = 0.003  # A lead of this share of the score is not worth a mention.
_TIE = 1e-9


def candidate_kinds(chosen: str, settings: RouterSettings) -> list[str]:
    """Return the kinds of router that may be served. A lookup adds nothing to single TRFs."""
    kinds = [*LIGHT_KINDS, chosen] if settings.kind == "auto" else [chosen]
    return [kind for kind in dict.fromkeys(kinds) if kind != "lookup"]


def sample_routes(routers: Mapping[str, Router], probe: Outcomes) -> dict[str, dict[str, str]]:
    """Route enough of each task's probe questions to estimate what each router would do."""
    questions, rng = list(probe.population().questions.values()), np.random.default_rng(0)
    rows = (rng.permutation(rows)[:_SAMPLE] for rows in task_rows(questions).values())
    sample = [questions[row] for of_task in rows for row in of_task]
    return {
        kind: best_routes(router.scores(sample), sample, direct=False)
        for kind, router in routers.items()
        if sample
    }


def recommend(
    probe: Outcomes,
    held_out: Outcomes | None,
    routes: Routes,
    settings: RouterSettings,
    chance: Mapping[str, float],
) -> Recommendation:
    """Choose each task's route among the single TRFs and the routers in `routes`.

    The routes cover the held-out questions and a sample of the probe's. `chance` is the accuracy of
    each task's best guess. Where a task has held-out replies, only a route that was asked on them
    can be chosen.
    """
    plain, objective = plain_trf(probe.trfs), Objective.of(settings)
    pooled, tasks = _pooled(probe, held_out), {}
    questions = list(pooled.questions.values())
    otherwise = _with_computed(Advice(plain), questions, pooled, held_out, routes, LEAST_GRAPHS)
    # One selector answers every task, so a task needs fewer answers once all of them have passed.
    least = LEAST_GRAPHS if otherwise.direct is None else _FEWEST
    if questions:
        design, rng = Design(questions), np.random.default_rng(0)
        fits = design.posteriors(pooled, list(design.rows), objective, MAX_ROUNDS)
        asked = pooled.samples.to_numpy() > 0
        for at, (task, rows) in enumerate(design.rows.items()):
            answered = [questions[row].graph_id for row in rows if asked[row].any()]
            graphs = len(set(answered))
            spread = SPREAD * np.sqrt(1 + _GRAPH_CORRELATION * (len(answered) / graphs - 1))
            routed = [r for r in rows if all(questions[r].id in each for each in routes.values())]
            sample = rng.permutation(routed or rows)[:_SAMPLE]
            draws = [
                f.of_task(at, spread).tangent_draws(design.inputs[sample], _DRAWS, rng)
                for f in fits
            ]
            tried = enough_questions(asked[rows].sum(axis=0))
            trfs = [trf for trf, its in zip(pooled.trfs, tried, strict=True) if its]
            candidates = [Advice(trf) for trf in dict.fromkeys([plain, *with_a_model(trfs)])]
            candidates += [Advice(router=kind) for kind in routes if routed]
            found = _Estimates.of(candidates, [questions[r] for r in sample], pooled, routes, draws)
            if held_out:
                tested = held_out.subset(list(held_out.tasks.index[held_out.tasks == task]))
                found = found.checked(tested.population(), routes)
            known = graphs >= LEAST_GRAPHS and plain in trfs
            advice = found.advice(settings, chance.get(task, 0.0)) if known else Advice(plain)
            if advice.accuracy is not None:  # Half a miss keeps it short of certainty.
                advice = replace(advice, accuracy=(graphs * advice.accuracy + 0.5) / (graphs + 1))
            its, advice = [questions[row] for row in rows], replace(advice, graphs=graphs)
            tasks[task] = _with_computed(advice, its, pooled, held_out, routes, least)
    return Recommendation(tasks, otherwise, settings.goal, held_out is not None)


def _with_computed(
    advice: Advice,
    questions: Sequence[Question],
    pooled: Outcomes,
    held_out: Outcomes | None,
    routes: Routes,
    least: int,
) -> Advice:
    """Put `query` and then `direct` in front of a route, each for the questions that suit it.

    `direct` must have answered `least` distinct questions.
    """
    routed = [q for q in questions if not advice.router or q.id in routes[advice.router]]

    def accuracy(rival: Advice, asked: Sequence[Question]) -> Array:
        columns = np.array([pooled.trfs.index(rival.route(q, routes)) for q in asked], int)
        rows: Array = pooled.accuracy.loc[[q.id for q in asked]].to_numpy()
        return np.take_along_axis(rows, columns[:, None], axis=1).ravel()

    if QUERY in pooled.trfs:
        cut = list(filter(needs_whole_graph, routed))
        gains = pd.Series(accuracy(Advice(QUERY), cut) - accuracy(advice, cut)).dropna()
        # Without enough of those, it must not be mostly wrong on the counts that are shown whole.
        others = pd.Series(accuracy(Advice(QUERY), list(filter(is_aggregate, routed)))).dropna()
        is_sound = len(others) < _FEWEST or others.mean() >= 0.5
        advice = replace(
            advice, queries=bool(is_sound if len(gains) < _FEWEST else gains.mean() >= 0)
        )
    if DIRECT in pooled.trfs and held_out:
        answered = [question for question in routed if question.direct is not None]
        direct = _direct_accuracy(answered, accuracy(advice, answered), held_out, least)
        advice = replace(advice, direct=direct)
    return advice


def _direct_accuracy(
    answered: Sequence[Question], theirs: Array, held_out: Outcomes, least: int
) -> float | None:
    """Return the accuracy of the direct answers, or None unless it is as high as `theirs`.

    The two are compared on the questions that both answered, of which some must be held out. As
    for any cheaper route, a serious loss must be unlikely.
    """
    ours = np.array([grade_computed(q, q.direct or ()).correct for q in answered], float)
    graphs = pd.Series([question.graph_id for question in answered], dtype=str)
    gains = pd.Series(ours - theirs).groupby(graphs).mean().dropna()
    tested = np.array([q.id in held_out.questions for q in answered], bool) & ~np.isnan(theirs)
    if len(gains) < least or graphs[tested].nunique() < _FEWEST:
        return None
    # A Bayesian bootstrap, with half a lost question and half a won one as its prior.
    values, counts = np.unique(gains, return_counts=True)
    weights = np.random.default_rng(0).dirichlet([*counts, 0.5, 0.5], 10 * _DRAWS)
    draws = weights @ [*values, -1.0, 1.0]
    draws += _shift_into_interval(draws.mean(), np.where(tested, ours - theirs, np.nan), graphs)
    if (draws < -SERIOUS_LOSS).mean() > _LOSS_RISK or draws.mean() < -MARGIN:
        return None
    return float((ours.sum() + 0.5) / (len(ours) + 1))


def _pooled(probe: Outcomes, held_out: Outcomes | None) -> Outcomes:
    """Join the two sets of replies, which share no question."""
    probe = probe.population()
    if held_out is None or not (held_out := held_out.population()).questions:
        return probe
    frames = held_out.frames
    joined = {name: pd.concat([frame, frames[name]]) for name, frame in probe.frames.items()}
    return replace(probe, questions={**probe.questions, **held_out.questions}, prior=None, **joined)


def _columns(candidate: Advice, ids: Sequence[str], trfs: list[str], routes: Routes) -> list[int]:
    """Return the column of the TRF that a candidate sends for each question."""
    return [trfs.index(candidate.trf or routes[str(candidate.router)][id_]) for id_ in ids]


@dataclass(frozen=True)
class _Estimates:
    """Draws of each candidate's mean accuracy and cost on one task. The first is the plain TRF."""

    candidates: list[Advice]
    accuracy: Array  # (draw, candidate)
    cost: Array

    @classmethod
    def of(
        cls,
        candidates: list[Advice],
        sample: Sequence[Question],
        pooled: Outcomes,
        routes: Routes,
        draws: Sequence[Array],
    ) -> "_Estimates":
        ids, rows = [question.id for question in sample], np.arange(len(sample))
        # A router that sends the whole sample to one TRF is left out in favour of that TRF.
        distinct: dict[tuple[int, ...], Advice] = {}
        for candidate in candidates:
            distinct.setdefault(tuple(_columns(candidate, ids, pooled.trfs, routes)), candidate)
        accuracy, *cost = (
            np.transpose([values[1:, rows, list(columns)].mean(axis=1) for columns in distinct])
            for values in draws
        )
        return cls(list(distinct.values()), accuracy, cost[0] if cost else np.ones_like(accuracy))

    def checked(self, held_out: Outcomes, routes: Routes) -> "_Estimates":
        """Drop the candidates with no held-out replies, and hold the others to what they show."""
        if not (ids := list(held_out.questions)):
            return self
        columns = [_columns(candidate, ids, held_out.trfs, routes) for candidate in self.candidates]
        right = held_out.accuracy.to_numpy()[np.arange(len(ids)), columns]
        graphs = pd.Series([question.graph_id for question in held_out.questions.values()])
        accuracy = self.accuracy.copy()
        accuracy += _shift_into_interval(accuracy[:, 0].mean(), right[0], graphs)
        for at in range(1, len(right)):
            gain = (accuracy[:, at] - accuracy[:, 0]).mean()
            accuracy[:, at] += _shift_into_interval(gain, right[at] - right[0], graphs)
        # A routed evaluation asks a TRF only where a router sends it, which is no fair sample.
        answered = (~np.isnan(right)).sum(axis=1)
        # A router that sends them all as one TRF does has no evidence for its other choices.
        distinct = [columns.index(its) == at for at, its in enumerate(columns)]
        keep = np.flatnonzero((answered >= 0.9 * answered[0]) & distinct)
        candidates = [self.candidates[at] for at in keep]
        return _Estimates(candidates, accuracy[:, keep], self.cost[:, keep])

    def advice(self, settings: RouterSettings, chance: float) -> Advice:
        """Return the best candidate of those that have the evidence, or else the plain TRF."""
        objective = Objective.of(settings)
        accuracy, cost = self.accuracy.mean(axis=0).clip(0, 1), self.cost.mean(axis=0)
        gains = self.accuracy - self.accuracy[:, :1]
        allowed = eligible(accuracy, settings.min_accuracy)
        more_accurate = (gains > 0).mean(axis=0) >= _SURE
        if settings.uses_gre:
            allowed &= (self.accuracy > chance).mean(axis=0) >= _SKILLED
            drawn = objective.scores(self.accuracy, self.cost)
            proven = (drawn > drawn[:, :1]).mean(axis=0) >= _SURE
        else:
            safe = (gains < -SERIOUS_LOSS).mean(axis=0) <= _LOSS_RISK
            proven = safe & (more_accurate | (cost < cost[0]))
        # A plain TRF that only guesses, or is under the floor, may score well and be of no use.
        proven = allowed & (proven if allowed[0] else more_accurate)
        proven[0] = allowed[0] or not proven.any()

        def best(among: Array) -> int:
            scores = objective.scores(accuracy[among], cost[among])
            return int(np.flatnonzero(among)[np.argmax(scores >= scores.max() - _TIE)])

        at, favourite = best(proven), best(allowed | proven)
        rival, scores = self.candidates[favourite], objective.scores(accuracy, cost)
        ahead = scores[favourite] > (1 + _NEGLIGIBLE) * scores[at]
        return replace(
            self.candidates[at],
            accuracy=float(accuracy[at]),
            gain=float(accuracy[at] - accuracy[0]),
            unproven=rival.trf or rival.router if ahead else None,
        )


def _shift_into_interval(estimate: float, observed: Array, graphs: "pd.Series[str]") -> float:
    """Return what moves an estimate of a mean into the interval that its observations give."""
    known = ~np.isnan(observed)
    if not (count := graphs[known].nunique()):
        return 0.0
    mean = observed[known].mean()
    residuals = pd.Series(observed - mean)[known].groupby(graphs[known]).sum()
    # The last term is one more graph that disagrees, so that unanimous replies are not certain.
    error = np.sqrt((residuals**2).sum() / known.sum() ** 2 + 1 / count**2)
    width = _HELD_OUT_ERRORS * error
    return float(np.clip(estimate, mean - width, mean + width) - estimate)
