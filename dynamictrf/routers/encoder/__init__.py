"""The `encoder` router, the paper's: a text classifier that learns each question's winning TRFs.

Only the other files here import torch, which takes seconds.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from dynamictrf.console import counted
from dynamictrf.gre import Outcomes
from dynamictrf.routers.base import Router, eligible
from dynamictrf.routers.lookup import LookupRouter
from dynamictrf.routers.validation import split
from dynamictrf.settings.router import RouterSettings

_FEW_LABELS = 100


class EncoderTrainer:
    """Checks, trains and loads the encoder router."""

    @staticmethod
    def check(settings: RouterSettings) -> None:
        """Raise `UnavailableError` if the pretrained encoder cannot be loaded."""
        from dynamictrf.routers.encoder.network import load_encoder

        load_encoder(settings.encoder, ["any", "other"])

    @staticmethod
    def train(
        outcomes: Outcomes, settings: RouterSettings, folder: Path | None, k: int, notes: list[str]
    ) -> Router | None:
        """Train the encoder, or return None if there are too few labels.

        Checkpoints go in `folder`, and remarks for the user are added to `notes`.
        """
        if incomplete := len(outcomes.questions) - len(outcomes.complete(k).questions):
            notes.append(f"The encoder left out {counted(incomplete, 'question')} lacking samples.")
        examples = Examples.of(outcomes, settings, k)
        if examples.labels.empty or examples.held_labels.empty:
            notes.append(f"The encoder was not trained: it has {examples.summary}.")
            return None
        from dynamictrf.routers.encoder.training import train_encoder

        router = train_encoder(examples, settings, folder)
        if len(examples.labels) < _FEW_LABELS:
            notes.append(f"The encoder had only {examples.summary}: too few to trust its choices.")
        return router

    @staticmethod
    def load(folder: Path, fields: Mapping[str, Any]) -> Router:
        from dynamictrf.routers.encoder.network import load_trained

        return load_trained(folder, int(fields["max_length"]), LookupRouter.load(folder, fields))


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
