"""The `encoder` router, the paper's: a text classifier that learns each question's winning TRFs.

Only `network` and `training` import torch, which takes seconds.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dynamictrf.console import counted
from dynamictrf.gre import Outcomes
from dynamictrf.routers.base import Router
from dynamictrf.routers.encoder.examples import Examples
from dynamictrf.routers.lookup import LookupRouter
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
