"""Holding graphs out of training, and scoring a router on them.

A graph's side is fixed, so it holds still as a probe grows.
"""

from statistics import fmean

import numpy as np
import pandas as pd

from dynamictrf.gre import Objective, Outcomes
from dynamictrf.question import Question
from dynamictrf.routers.base import Array, Router
from dynamictrf.routers.outcome import task_rows


def is_validation(question: Question, share: float) -> bool:
    return int(question.graph_id[:8], 16) < share * 16**8


def split(outcomes: Outcomes, share: float) -> tuple[Outcomes, Outcomes]:
    """Split the questions that were asked into those for training and those for validation."""
    sides: tuple[list[str], list[str]] = ([], [])
    for id_, question in outcomes.population().questions.items():
        sides[is_validation(question, share)].append(id_)
    return outcomes.subset(sides[False]), outcomes.subset(sides[True])


def held_out_score(router: Router, held_out: Outcomes, objective: Objective) -> float | None:
    """Score a router on outcomes with no gaps. Return None if they can show nothing."""
    if not (held_out.accuracy.to_numpy() > 0).any():
        return None
    scores = router.scores(list(held_out.questions.values()))
    if not set(scores.columns) & set(held_out.trfs):
        return None
    return mean_score(scores, held_out, objective)


def mean_score(scores: pd.DataFrame, outcomes: Outcomes, objective: Objective) -> float:
    """Return the objective over all tasks when each question takes its TRF of highest score.

    A gap counts as its TRF's mean on the task, so that all routers are scored on the same
    questions. A task with no right answer counts half of one, since a GRE of zero would hide every
    other task.
    """
    choices = scores.reindex(columns=outcomes.trfs, fill_value=-np.inf).to_numpy().argmax(axis=1)
    tasks, cost = task_rows(list(outcomes.questions.values())).values(), outcomes.cost(objective)

    def task_means(values: pd.DataFrame, never_asked: float) -> Array:
        """Return a row per task, with a column for each TRF and a last one for the choices."""
        means = []
        for rows in tasks:
            table = values.to_numpy(float)[rows]
            table = np.where(np.isnan(table), _column_means(table, never_asked), table)
            chosen = table[np.arange(len(rows)), choices[rows]]
            means.append(_column_means(np.column_stack([table, chosen]), never_asked))
        return np.array(means)

    samples = outcomes.samples.to_numpy().max(axis=1)
    least = 0.5 / np.array([samples[rows].sum() for rows in tasks])
    accuracy = np.maximum(task_means(outcomes.accuracy, 0.0), least[:, None])
    by_task = objective.scores(accuracy, task_means(cost, float(np.nanmax(cost.to_numpy()))))
    return float(objective.overall(by_task[:, -1]))


def _column_means(table: Array, empty: float) -> list[float]:
    """Average each column's known values. The sums are exact, so that a tie stays a tie."""
    return [fmean(column[~np.isnan(column)].tolist() or [empty]) for column in table.T]
