"""Holding graphs out of training, and scoring a router on them.

A graph's side is fixed, so it holds still as a probe grows.
"""

import numpy as np
import pandas as pd

from dynamictrf.gre import Outcomes, gre
from dynamictrf.question import Question
from dynamictrf.routers.base import Router, routing_alpha
from dynamictrf.routers.outcome import filled
from dynamictrf.settings.router import RouterSettings


def is_validation(question: Question, share: float) -> bool:
    return int(question.graph_id[:8], 16) < share * 16**8


def split(outcomes: Outcomes, share: float) -> tuple[Outcomes, Outcomes]:
    """The training and the validation questions, less those that were never asked."""
    sides: tuple[list[str], list[str]] = ([], [])
    for id_, question in outcomes.population().questions.items():
        sides[is_validation(question, share)].append(id_)
    return outcomes.subset(sides[False]), outcomes.subset(sides[True])


def validation_score(router: Router, outcomes: Outcomes, settings: RouterSettings) -> float | None:
    """The geometric mean of task GRE on the validation graphs; None if they can show nothing."""
    return held_out_score(router, filled(split(outcomes, settings.validation)[1]), settings.alpha)


def held_out_score(router: Router, held_out: Outcomes, alpha: float) -> float | None:
    if not (held_out.accuracy > 0).any(axis=None):
        return None
    scores = router.scores(list(held_out.questions.values()), routing_alpha(router, alpha))
    if not set(scores.columns) & set(held_out.trfs):
        return None
    return mean_gre(scores, held_out, alpha)


def mean_gre(scores: pd.DataFrame, outcomes: Outcomes, alpha: float) -> float:
    """The geometric mean of task GRE when each question takes its TRF of highest score.

    A gap counts as its TRF's mean on the task, so that all routers are scored on the same
    questions. A task with no right answer counts half of one: a zero would
    hide every other task.
    """
    choices = scores.reindex(columns=outcomes.trfs, fill_value=-np.inf).to_numpy().argmax(axis=1)
    tasks = outcomes.tasks

    def task_means(values: pd.DataFrame, never_asked: float) -> "pd.Series[float]":
        filled = values.fillna(values.groupby(tasks).transform("mean")).fillna(never_asked)
        chosen = filled.to_numpy()[np.arange(len(choices)), choices]
        return pd.Series(chosen, tasks.index).groupby(tasks).mean()

    least = 0.5 / outcomes.samples.max(axis=1).groupby(tasks).sum()
    accuracy = task_means(outcomes.accuracy, 0.0).clip(lower=least)
    tokens = task_means(outcomes.tokens, float(np.nanmax(outcomes.tokens.to_numpy())))
    return float(np.exp(np.log(gre(accuracy, tokens, alpha)).mean()))
