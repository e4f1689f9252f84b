"""Training the encoder: multi-label BCE on winner labels, keeping the best epoch."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from accelerate import Accelerator
from accelerate.state import is_initialized
from torch.nn.functional import binary_cross_entropy_with_logits as bce

from dynamictrf.console import counted, notice, progress
from dynamictrf.digest import digest, digest_bytes
from dynamictrf.errors import UserError
from dynamictrf.gre import Outcomes
from dynamictrf.routers.base import floored
from dynamictrf.routers.encoder import EncoderRouter
from dynamictrf.routers.encoder_files import (
    Checkpoint,
    TrainingProgress,
    load_encoder,
    moments_of,
    quiet,
    restore_moments,
    snapshot,
)
from dynamictrf.routers.labels import Examples
from dynamictrf.routers.validation import mean_gre
from dynamictrf.settings.router import RouterSettings

_WARM_UP = 0.06
_SAVE_EVERY_S = 300.0
_MANY_STEPS = 300


@dataclass(frozen=True)
class Trial:
    learning_rate: float
    weight_decay: float
    epochs: int
    batch_size: int

    def steps_per_epoch(self, examples: int) -> int:
        return ceil(examples / self.batch_size)


PAPER_GRID = [Trial(*row) for row in product((5e-5, 5e-6), (1e-2, 1e-3), (6, 8, 10), (16, 32, 64))]


def train_encoder(
    examples: Examples, settings: RouterSettings, checkpoints: Path | None = None
) -> EncoderRouter:
    own = Trial(settings.learning_rate, settings.weight_decay, settings.epochs, settings.batch_size)
    trials = PAPER_GRID if settings.grid else [own]
    lengths = [trial.epochs * trial.steps_per_epoch(len(examples.labels)) for trial in trials]
    with torch.random.fork_rng(range(torch.cuda.device_count())), quiet():
        router = _untrained(examples, settings)
        checkpoint = Checkpoint(checkpoints, _fingerprint(router, examples, settings))
        standing = checkpoint.read()
        done = sum(lengths[: standing.trial]) + standing.step
        if done < sum(lengths):
            notice(_announcement(settings.encoder, len(examples.labels), done, sum(lengths)))
        with progress("Training the encoder", sum(lengths)) as advance:
            advance(done)
            for trial in trials[standing.trial :]:
                _Run(trial, examples, settings, standing, checkpoint).train(advance)
    if not standing.best_weights:
        raise UserError("The encoder's training diverged. Lower router.learning_rate.")
    if settings.grid:
        notice(f"The best of the grid: {standing.best_at}.")
    router.network.load_state_dict(standing.best_weights)
    router.network.to(_accelerator().device)
    return router


class _Run:
    """One trial. Each step's randomness comes from its number, so resuming changes nothing."""

    def __init__(
        self,
        trial: Trial,
        examples: Examples,
        settings: RouterSettings,
        standing: TrainingProgress,
        checkpoint: Checkpoint,
    ) -> None:
        self.trial, self.examples, self.seed = trial, examples, settings.seed % 2**32
        self.standing, self.checkpoint = standing, checkpoint
        self.accelerator = _accelerator()
        self.router = _untrained(examples, settings)
        network = self.router.network.to(self.accelerator.device)
        optimizer = torch.optim.AdamW(
            network.parameters(), trial.learning_rate, weight_decay=trial.weight_decay, fused=True
        )
        if standing.step:
            network.load_state_dict(standing.weights)
            restore_moments(optimizer, standing.moments)
            if self.accelerator.scaler and standing.scaler:
                self.accelerator.scaler.load_state_dict(standing.scaler)
        self.optimizer = self.accelerator.prepare(optimizer)
        self.per_epoch = trial.steps_per_epoch(len(examples.labels))
        self.steps = trial.epochs * self.per_epoch

    def train(self, advance: Callable[[int], None]) -> None:
        saved_at = time.monotonic()
        for step in range(self.standing.step, self.steps):
            self._step(step)
            advance(1)
            epochs, within = divmod(step + 1, self.per_epoch)
            if not within:
                self._validate(epochs)
            if not within or time.monotonic() - saved_at > _SAVE_EVERY_S:
                self._save(step + 1)
                saved_at = time.monotonic()

    def _step(self, step: int) -> None:
        epoch, within = divmod(step, self.per_epoch)
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.examples.labels))
        size = self.trial.batch_size
        batch = self.examples.labels.iloc[order[within * size : (within + 1) * size]]
        warm = ceil(_WARM_UP * self.steps)
        share = min((step + 1) / warm, (self.steps - step) / (self.steps - warm + 1))
        for group in self.optimizer.param_groups:
            group["lr"] = share * self.trial.learning_rate
        torch.manual_seed(self.seed << 32 | step)
        self.router.network.train()
        with self.accelerator.autocast():
            logits = self.router.forward([self.examples.training.questions[i] for i in batch.index])
        self.accelerator.backward(bce(logits, _targets(batch).to(logits.device)))
        self.accelerator.clip_grad_norm_(self.router.network.parameters(), 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def _validate(self, epoch: int) -> None:
        """The best epoch has the highest validation GRE and, among equals, the lowest loss."""
        held_out, labels, table = (
            self.examples.held_out,
            self.examples.held_labels,
            self.router.table,
        )
        questions = list(held_out.questions.values())
        logits = self.router.logits(questions)
        if not logits.isfinite().all():
            return
        accuracy = table.accuracy[table.rows(questions)]
        scores = floored(logits.double().numpy(), accuracy, table.min_accuracy)
        labelled = torch.tensor(held_out.samples.index.get_indexer(labels.index))
        merit = [
            mean_gre(pd.DataFrame(scores, columns=table.trfs), held_out, table.alpha),
            -bce(logits[labelled], _targets(labels)).item(),
        ]
        if merit > self.standing.best:
            chosen = ", ".join(f"{name} = {value:g}" for name, value in vars(self.trial).items())
            self.standing.best, self.standing.best_at = merit, f"{chosen}, after epoch {epoch}"
            self.standing.best_weights = snapshot(self.router.network.state_dict())

    def _save(self, next_step: int) -> None:
        standing, scaler = self.standing, self.accelerator.scaler
        if next_step == self.steps:
            standing.trial, standing.step = standing.trial + 1, 0
            standing.weights, standing.moments = {}, {}
        elif self.checkpoint.folder:
            standing.step = next_step
            standing.scaler = scaler.state_dict() if scaler else {}
            standing.weights = snapshot(self.router.network.state_dict())
            standing.moments = moments_of(self.optimizer)
        self.checkpoint.write(standing)


def _announcement(encoder: str, questions: int, done: int, steps: int) -> str:
    device = _accelerator().device.type
    text = f"Training {encoder} on {counted(questions, 'question')} ({device}): "
    text += f"resuming at step {done:,} of {steps:,}." if done else f"{counted(steps, 'step')}."
    if device == "cpu" and steps - done > _MANY_STEPS:
        text += '\nWithout a GPU this can take hours. The kind "outcome" trains in seconds.'
    return text


def _accelerator() -> Any:
    # accelerate's state is process-wide, and it refuses a second choice of precision.
    if is_initialized() or not torch.cuda.is_available():
        return Accelerator()
    native = torch.cuda.is_bf16_supported(including_emulation=False)
    return Accelerator(mixed_precision="bf16" if native else "fp16")


def _untrained(examples: Examples, settings: RouterSettings) -> EncoderRouter:
    torch.manual_seed(settings.seed % 2**32)
    network, tokenizer = load_encoder(settings.encoder, examples.table.trfs)
    positions = getattr(network.config, "max_position_embeddings", settings.max_length)
    max_length = min(settings.max_length, positions, tokenizer.model_max_length)
    return EncoderRouter(network, tokenizer, max_length, examples.table)


def _targets(labels: pd.DataFrame) -> torch.Tensor:
    return torch.tensor(labels.to_numpy(np.float32))


def _fingerprint(router: EncoderRouter, examples: Examples, settings: RouterSettings) -> str:
    def of_outcomes(outcomes: Outcomes) -> list[str]:
        frames = outcomes.samples, outcomes.accuracy, outcomes.tokens
        return [digest_bytes(frame.to_csv().encode()) for frame in frames]

    weights = router.network.state_dict().values()
    return digest(
        {
            "settings": settings.model_dump(exclude={"kind"}),
            "start": [digest_bytes(tensor.numpy().tobytes()) for tensor in weights],
            "labels": [examples.labels.to_csv(), examples.held_labels.to_csv()],
            "validation": of_outcomes(examples.held_out),
        }
    )
