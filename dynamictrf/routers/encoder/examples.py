"""The labelled questions that the encoder is trained and validated on."""

from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from dynamictrf.console import counted
from dynamictrf.gre import Outcomes
from dynamictrf.routers.base import eligible
from dynamictrf.routers.lookup import LookupRouter
from dynamictrf.routers.validation import split
from dynamictrf.settings.router import RouterSettings


@dataclass(frozen=True, eq=False)
class Examples:
    """The training and validation questions, with their labels.

    A label frame has a row for each labelled question, which is true for its preferred TRFs.
    """

    table: LookupRouter
    training: Outcomes
    labels: pd.DataFrame
    held_out: Outcomes
    held_labels: pd.DataFrame

    @classmethod
    def of(cls, outcomes: Outcomes, settings: RouterSettings, k: int = 1) -> Self:
        training, held_out = split(outcomes, settings.validation)
        table = LookupRouter.fit(training, settings)
        labels, held_labels = (_winners(side, table, k) for side in (training, held_out))
        return cls(table, training, labels, held_out, held_labels)

    @property
    def summary(self) -> str:
        training, validation = counted(len(self.labels), "label"), len(self.held_labels)
        return f"{training} to train on and {validation:,} to validate on"


def _winners(outcomes: Outcomes, table: LookupRouter, k: int) -> pd.DataFrame:
    """Label each question with its best TRFs, among those that reach the floor on its task.

    A question has no row if it lacks `k` samples of some TRF, or if no such TRF got it right.
    """
    complete = outcomes.complete(k)
    rows = table.rows(list(complete.questions.values()))
    allowed = eligible(table.accuracy, table.min_accuracy)[rows]
    labels = replace(complete, accuracy=complete.accuracy * allowed).preferred(table.alpha)
    return labels[labels.any(axis=1)]
