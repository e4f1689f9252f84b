"""Accuracy, tokens and GRE for each task and across tasks, alone and as paired differences."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from dynamictrf.evaluation.bootstrap import (
    MIN_GRAPHS,
    Array,
    Estimate,
    Resampler,
    estimate,
    unseen_share,
)
from dynamictrf.evaluation.methods import CHANCE, USABLE
from dynamictrf.evaluation.result_grid import ResultGrid
from dynamictrf.gre import gre
from dynamictrf.problems import OWN, PROBE_TASKS, PROBLEMS

OVERALL = "overall"
FLOOR = 0.01
FLOOR_NOTE = "† A task with no right answer counts as at most 1% right, or the mean would be 0."

KEYS = ["domain", "set", "task"]


@dataclass(frozen=True)
class Scope:
    """One task of one question set, or all the tasks of a domain."""

    domain: str  # "in" for the tasks that were probed, else "out"
    set: str = "all"
    task: str = OVERALL


@dataclass(frozen=True)
class _Score:
    accuracy: Array
    tokens: Array
    gre: Array
    questions: int
    graphs: list[int] = field(default_factory=list)
    floored: bool = False


class Scorer:
    """Bootstraps the figures of a grid's methods, with one set of resamples for them all.

    `thin` tasks have too few graphs to be pooled, and no method solves an `unsolved` one.
    """

    def __init__(self, result_grid: ResultGrid, alpha: float, k: int, seed: int = 0) -> None:
        self.result_grid, self._alpha, self._k = result_grid, alpha, k
        rng = np.random.default_rng(seed)
        groups = result_grid.questions.groupby(["domain", "set", "task"], sort=False)
        self.rows = {Scope(*map(str, key)): rows.index for key, rows in groups}
        self._resamplers = {
            scope: Resampler(result_grid.questions["graph"][rows], rng)
            for scope, rows in self.rows.items()
        }
        right = result_grid.measures["correct"][result_grid.named(*USABLE)]
        answered = right.notna().any(axis=1).to_numpy()
        graphs = {s: self._resamplers[s].graphs(answered[rows]) for s, rows in self.rows.items()}
        ample = {scope.domain for scope, count in graphs.items() if count >= MIN_GRAPHS}
        # Pooling a task with no interval would take away that of all the others.
        self.thin = [s for s, n in graphs.items() if n < (MIN_GRAPHS if s.domain in ample else 1)]
        # Where nothing is ever right, GRE could only rank wrong answers by their length.
        self.unsolved = [
            s for s, rows in self.rows.items() if graphs[s] and not right.loc[rows].sum().any()
        ]

    def results(self, *methods: str) -> pd.DataFrame:
        """Return a row per scope and method, by default each of the tables' methods.

        `questions` counts those that were answered, out of `asked`.
        """
        rows = [
            {**vars(scope), "method": name, "kind": self.result_grid.kinds.get(name)}
            | {"asked": self._asked(scope), "questions": score.questions}
            | {"graphs": sum(score.graphs), "floored": score.floored}
            | _columns(self._estimates(name, score))
            for scope, scores in self._scores(methods or list(self.result_grid.kinds), paired=False)
            for name, score in scores.items()
        ]
        return pd.DataFrame(rows).assign(alpha=self._alpha)

    def compare(self, method: str, against: str) -> pd.DataFrame:
        """Return a row per scope, with `method` less `against` where both answered."""
        rows = []
        for scope, scores in self._scores([method, against], paired=True):
            if scores:
                ours, theirs = scores[method], scores[against]
                gains = {
                    "accuracy_gain": ours.accuracy - theirs.accuracy,
                    "tokens_gain": ours.tokens - theirs.tokens,
                    "gre_gain": ours.gre - theirs.gre,
                    "gre_ratio": ours.gre / (theirs.gre if scope.task == OVERALL else nan),
                }
                rows.append(
                    {**vars(scope), "method": method, "against": against}
                    | {"questions": ours.questions, "floored": ours.floored or theirs.floored}
                    | _columns({name: estimate(gain, ours.graphs) for name, gain in gains.items()})
                )
        return pd.DataFrame(rows)

    def tasks_of(self, scope: Scope) -> list[Scope]:
        """Return the tasks that a scope's figures draw on."""
        if scope.task != OVERALL:
            return [scope]
        return [s for s in self.rows if s.domain == scope.domain and s not in self.thin]

    def change(
        self, method: str, against: str, scope: Scope, measure: str, *, relative: bool = False
    ) -> Estimate:
        """Return the paired difference in any measure or, if `relative`, its share of `against`."""
        means, graphs = [], []
        for task in self.tasks_of(scope):
            values = self._values(measure, task, [method, against])
            if (both := np.asarray(~np.isnan(values).any(axis=1))).any():
                values[~both] = nan
                means.append(self._resamplers[task].means(values))
                graphs.append(self._resamplers[task].graphs(both))
        ours, theirs = np.mean(means, axis=0) if means else np.full((2, 1), nan)
        base = np.where(theirs > 0, theirs, nan) if relative else 1
        return estimate((ours - theirs) / base, graphs)

    def _values(self, measure: str, scope: Scope, methods: Sequence[str]) -> Array:
        """Return a copy of one task's rows of a measure, with a column per method."""
        frame = self.result_grid.measures[measure]
        return np.column_stack([frame[name].to_numpy(float) for name in methods])[self.rows[scope]]

    def _scores(
        self, methods: Sequence[str], *, paired: bool
    ) -> Iterator[tuple[Scope, dict[str, _Score]]]:
        """Yield each task and then its whole domain, with the scores of methods there."""
        for domain in sorted({scope.domain for scope in self.rows}):
            tasks = {
                scope: self._task_scores(scope, methods, paired=paired)
                for scope in self.rows
                if scope.domain == domain
            }
            yield from tasks.items()
            pooled = {scope: scores for scope, scores in tasks.items() if scope not in self.thin}
            whole = {
                name: self._pool({scope: scores[name] for scope, scores in pooled.items()})
                for name in methods
                if pooled and self.result_grid.kinds.get(name) != "rule"
                if all(name in scores for scores in pooled.values())
            }
            yield Scope(domain), whole

    def _task_scores(
        self, scope: Scope, methods: Sequence[str], *, paired: bool
    ) -> dict[str, _Score]:
        correct, tokens = (self._values(name, scope, methods) for name in ("correct", "tokens"))
        if paired:
            gaps = np.isnan(correct).any(axis=1)
            correct[gaps] = tokens[gaps] = nan
        resampler = self._resamplers[scope]
        accuracies, lengths = np.split(resampler.means(np.hstack([correct, tokens])), 2)
        columns = zip(methods, accuracies, lengths, ~np.isnan(correct).T, strict=True)
        return {
            name: _Score(
                accuracy,
                length,
                gre(accuracy, length, self._alpha),
                int(answered.sum()),
                [resampler.graphs(answered)],
            )
            for name, accuracy, length, answered in columns
            if answered.any()
        }

    def _pool(self, scores: Mapping[Scope, _Score]) -> _Score:
        """Combine tasks by the means of accuracy and tokens, and the geometric mean of GRE.

        One task with no right answer would make that mean zero whatever the others say. Such a task
        counts as half a right answer, or 1% if that is less, and the result is marked.
        """
        solved = [score for scope, score in scores.items() if scope not in self.unsolved]
        logs = [
            np.log(gre(np.maximum(s.accuracy, self._floor(s)), s.tokens, self._alpha))
            for s in solved
        ]
        accuracy = np.mean([score.accuracy for score in scores.values()], axis=0)
        return _Score(
            accuracy,
            np.mean([score.tokens for score in scores.values()], axis=0),
            np.exp(np.mean(logs, axis=0)) if logs else np.full_like(accuracy, nan),
            sum(score.questions for score in scores.values()),
            [count for score in scores.values() for count in score.graphs],
            floored=any(score.accuracy[0] < self._floor(score) for score in solved),
        )

    def _floor(self, score: _Score) -> float:
        return min(FLOOR, 0.5 / (score.questions * self._k))

    def _estimates(self, method: str, score: _Score) -> dict[str, Estimate]:
        accuracy = estimate(score.accuracy, score.graphs)
        tokens, efficiency = estimate(score.tokens, score.graphs), estimate(score.gre, score.graphs)
        if accuracy.has_interval and accuracy.value in (0, 1) and method != CHANCE.name:
            # Every resample agrees, which shows only that the other outcome is rare.
            doubt = unseen_share(sum(score.graphs))
            low, high = max(accuracy.value - doubt, 0), min(accuracy.value + doubt, 1)
            accuracy = Estimate(accuracy.value, low, high)
            if len(score.graphs) == 1:
                ends = gre(low, tokens.high, self._alpha), gre(high, tokens.low, self._alpha)
                efficiency = Estimate(efficiency.value, *ends)
        return {"accuracy": accuracy, "tokens": tokens, "gre": efficiency}

    def _asked(self, scope: Scope) -> int:
        return sum(len(self.rows[task]) for task in self.tasks_of(scope))


def read_estimate(row: "pd.Series[Any]", name: str) -> Estimate:
    return Estimate(row[name], row[f"{name}_low"], row[f"{name}_high"])


def _columns(estimates: Mapping[str, Estimate]) -> dict[str, float]:
    return {
        f"{name}{suffix}": number
        for name, found in estimates.items()
        for suffix, number in zip(("", "_low", "_high"), found, strict=True)
    }


def task_title(task: str) -> str:
    return PROBLEMS.get(task, OWN).title or task.replace("_", " ")


def task_order(task: str) -> int:
    """Return a sort key that puts the paper's tasks first, in its order."""
    return PROBE_TASKS.index(task) if task in PROBE_TASKS else len(PROBE_TASKS)


def headings(frame: pd.DataFrame) -> dict[Scope, str]:
    """Return a heading for each scope in the frame. It names the set if a task is in several."""
    scopes = [Scope(*key) for key in frame[KEYS].drop_duplicates().itertuples(index=False)]
    sets = [scope.set for scope in scopes if scope.task != OVERALL]
    repeats = Counter(scope.task for scope in scopes)

    def place(scope: Scope) -> tuple[str, int, int]:
        whole = scope.task == OVERALL
        return scope.domain, -1 if whole else sets.index(scope.set), task_order(scope.task)

    def heading(scope: Scope) -> str:
        if scope.task == OVERALL:
            return {"in": "all probed tasks", "out": "all other tasks"}[scope.domain]
        return task_title(scope.task) + (f" ({scope.set})" if repeats[scope.task] > 1 else "")

    return {scope: heading(scope) for scope in sorted(scopes, key=place)}


def within(frame: pd.DataFrame, scope: Scope) -> pd.DataFrame:
    domain, set_, task = (frame[key].to_numpy() for key in KEYS)
    return frame.iloc[
        np.flatnonzero((domain == scope.domain) & (set_ == scope.set) & (task == scope.task))
    ]
