"""Training an experiment's routers, choosing among them, and their learning curve."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dynamictrf.digest import digest
from dynamictrf.errors import has_extra
from dynamictrf.gre import Objective, Outcomes
from dynamictrf.routers.base import Router, UnavailableError, fit_router, require_replies, trainer
from dynamictrf.routers.outcome import OutcomeRouter, filled
from dynamictrf.routers.validation import held_out_score, split
from dynamictrf.settings.router import LIGHT_KINDS, ROUTERS, RouterSettings

_TIE = 1e-9

_PARTS = (16, 8, 4, 2, 1)
_MAX_REPEATS = 3


@dataclass(frozen=True)
class Trained:
    """The routers by kind, simplest first, and their validation scores, if there can be any."""

    routers: dict[str, Router]
    chosen: str
    validation: dict[str, float]
    notes: list[str]


def check_router(settings: RouterSettings) -> None:
    """Fail now if training would. `auto` never does: it goes on without a kind that cannot run."""
    if settings.kind in ROUTERS and ROUTERS[settings.kind].extra:
        trainer(settings.kind, f'router.kind = "{settings.kind}"').check(settings)


def train_routers(
    outcomes: Outcomes, settings: RouterSettings, *, checkpoints: Path | None = None, k: int = 1
) -> Trained:
    """Train each kind of router, and choose one by its score on the validation graphs.

    Once they have been scored, the lookup and the outcome router are fitted again on all replies.
    """
    outcomes = require_replies(outcomes)
    training, held_out = split(outcomes, settings.validation)
    if not training.population().questions:
        training, held_out = held_out, training
    held_out = filled(held_out)  # From its own replies alone, so that it favours no router.
    routers = {kind: fit_router(kind, training, settings) for kind in LIGHT_KINDS}
    notes: list[str] = []
    for name, kind in ROUTERS.items():
        if not kind.extra or settings.kind not in ("auto", name):
            continue
        if kind.full_grid and outcomes.adaptive:
            notes.append(f'The {name} was not trained: it needs probe.plan = "full".')
            continue
        if settings.kind == "auto" and not has_extra(kind.extra):
            notes.append(f"The {name} was not trained: the {kind.extra!r} extra is not installed.")
            continue
        try:
            slow = trainer(name, f'router.kind = "{name}"')
            if router := slow.train(outcomes, settings, checkpoints, k, notes):
                routers[name] = router
        except UnavailableError as error:
            if settings.kind == name:
                raise
            notes.append(f"The {name} was not trained. {str(error).splitlines()[0]}")
    validation = {
        kind: score
        for kind, router in routers.items()
        if (score := held_out_score(router, held_out, Objective.of(settings))) is not None
    }

    routers |= {kind: fit_router(kind, outcomes, settings) for kind in LIGHT_KINDS}

    chosen: str = settings.kind
    if not (outcomes.accuracy > 0).any(axis=None):
        chosen = LIGHT_KINDS[0]
        notes.append("No training reply is right, so there is nothing to learn. Using the lookup.")
    elif chosen == "auto" and outcomes.adaptive:
        chosen = OutcomeRouter.kind  # The calls were chosen for it.
    elif chosen == "auto" and validation:
        best = max(validation.values())
        chosen = next(
            kind for kind, score in validation.items() if score >= best - _TIE * abs(best)
        )
    elif chosen not in routers:
        chosen = LIGHT_KINDS[0]
        notes.append("There are too few labels to train and validate on. Using the lookup.")
    return Trained(routers, chosen, validation, notes)


def learning_curve(outcomes: Outcomes, settings: RouterSettings) -> pd.DataFrame:
    """Score the light routers on validation, trained on a sixteenth of the questions up to all.

    A point is the mean over up to three disjoint parts of the training questions, and `calls`
    counts the replies in one part. The frame is empty if there is nothing to validate on, and
    for an adaptive probe, where fewer calls would have been other calls.
    """
    columns = ["kind", "calls", Objective.of(settings).measure.lower()]
    if outcomes.adaptive:
        return pd.DataFrame(columns=columns)
    training, held_out = split(outcomes, settings.validation)
    held_out, objective = filled(held_out), Objective.of(settings)
    shuffled = sorted(training.questions, key=lambda id_: digest({id_: settings.seed}))
    tasks = training.tasks[shuffled]
    rank = tasks.groupby(tasks).cumcount()
    rows = []
    for parts in _PARTS:
        if tasks.empty or parts > tasks.value_counts().median():
            continue
        subsets = [
            training.subset(list(rank.index[rank % parts == part]))
            for part in range(min(parts, _MAX_REPEATS))
        ]
        calls = round(np.mean([subset.samples.to_numpy().sum() for subset in subsets]))
        for kind in LIGHT_KINDS:
            routers = [fit_router(kind, subset, settings) for subset in subsets]
            scores = [held_out_score(router, held_out, objective) for router in routers]
            if known := [score for score in scores if score is not None]:
                rows.append((kind, calls, float(np.mean(known))))
    return pd.DataFrame(rows, columns=columns)
