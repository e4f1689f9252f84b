"""The promotion gate: is a new version no worse than the current one on the same questions?"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dynamictrf.evaluation.bootstrap import MIN_GRAPHS, Resampler
from dynamictrf.evaluation.result_grid import Evidence, ResultGrid
from dynamictrf.evaluation.scorer import FLOOR
from dynamictrf.gre import Objective, Outcomes

_TOLERANCE = 0.01  # of accuracy, or a share of GRE
_CLEAR = 2.0  # A lead of so many standard errors is clear.
_NOISE = 1e-9


@dataclass(frozen=True)
class VersionChoices:
    """Each held-out question's TRF, as a version serves it and as its router alone picks it."""

    served: Mapping[str, str]
    routed: Mapping[str, str]


def run_gate(
    evidence: Evidence, grid: ResultGrid, new: VersionChoices, current: VersionChoices
) -> tuple[bool, str]:
    """Return whether the new version is no worse, and the reason as a clause.

    What it serves may be behind by noise alone: under a standard error, and under a point. That
    choice has seen these replies, which flatters it. So unless it is clearly ahead, its router,
    which has not seen them, must not be behind by more than both.
    """
    if evidence.many_missing:
        return False, "its evaluation lacks replies"
    enough = grid.questions["graph"].nunique() >= MIN_GRAPHS
    reason = "it makes the same choices on every held-out question"
    if new.served != current.served:
        if not enough:
            return False, f"comparing them takes held-out questions on {MIN_GRAPHS} graphs"
        gain, error, figures = _compare(evidence, grid, new.served, current.served)
        reason = f"on the held-out questions it is {figures}"
        if not -min(error, _TOLERANCE) - _NOISE <= gain <= _CLEAR * error:
            return gain > 0, reason
    if enough and new.routed != current.routed:
        gain, error, figures = _compare(evidence, grid, new.routed, current.routed)
        if not gain >= -max(error, _TOLERANCE):
            return False, f"on the held-out questions its router is {figures}"
    return True, reason


def _compare(
    evidence: Evidence, grid: ResultGrid, ours: Mapping[str, str], theirs: Mapping[str, str]
) -> tuple[float, float, str]:
    """Return our gain in the objective, its standard error, and both sides' figures in words."""
    labels, settings = {*ours.values(), *theirs.values()}, evidence.experiment.router
    outcomes = Outcomes.from_samples(evidence.outcomes.questions, evidence.billed, sorted(labels))
    ids, rows = list(outcomes.questions), np.arange(len(outcomes.questions))[:, None]
    columns = np.array([[outcomes.trfs.index(side[id_]) for side in (ours, theirs)] for id_ in ids])
    frames = outcomes.accuracy, outcomes.tokens, outcomes.cost(Objective())
    values = np.hstack([frame.to_numpy()[rows, columns] for frame in frames])
    graphs = pd.Series([question.graph_id for question in outcomes.questions.values()])
    tasks, both = outcomes.tasks.to_numpy(), ~np.isnan(values).any(axis=1)
    objective, rng, means = Objective.of(settings), np.random.default_rng(0), []
    for task in dict.fromkeys(tasks[both]):
        among = both & (tasks == task)
        means.append(Resampler(graphs[among], rng).means(values[among]))
        # GRE may favour a route that guesses or is under the floor, so accuracy decides then.
        right = means[-1][1]
        useless = np.quantile(right, 0.05) <= grid.chance[task]
        if (useless or right[0] < (settings.min_accuracy or 0)) and np.ptp(columns[among], 1).any():
            objective = Objective()
    if not means:
        return np.nan, np.nan, "without replies to compare"
    accuracy, tokens, bill = np.split(np.transpose(means, (0, 2, 1)), 3, axis=-1)
    scores = objective.scores(np.maximum(accuracy, FLOOR), objective.cost(tokens, bill))
    new, old = objective.overall(scores).T
    gain = (new - old) / (100 if objective.alpha is None else old)
    (right, before), (paid, paid_before) = (each[:, 0].mean(axis=0) for each in (accuracy, bill))
    times = paid / max(paid_before, 1)
    figures = f"{right:.1%} right against {before:.1%}, at {times:.2f} times the bill"
    if objective.alpha is not None:
        figures += f", with GRE {new[0]:.2f} against {old[0]:.2f}"
    return float(gain[0]), float(gain[1:].std()), figures
