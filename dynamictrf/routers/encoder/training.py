"""Training the encoder: multi-label BCE on winner labels, keeping the best epoch."""

import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from accelerate import Accelerator
from accelerate.state import is_initialized
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch.nn.functional import binary_cross_entropy_with_logits as bce

from dynamictrf.console import counted, notice, progress
from dynamictrf.devices import choose_device
from dynamictrf.digest import digest, digest_bytes
from dynamictrf.errors import UserError
from dynamictrf.gre import Objective, Outcomes
from dynamictrf.routers.base import floored
from dynamictrf.routers.encoder.examples import Examples
from dynamictrf.routers.encoder.network import EncoderRouter, load_encoder, quiet
from dynamictrf.routers.validation import mean_score
from dynamictrf.settings.router import RouterSettings

Tensors = dict[str, torch.Tensor]

CHECKPOINT_FILE = "encoder-checkpoint.safetensors"
_PARTS = ("weights", "moments", "best_weights")
_WARM_UP = 0.06
_SAVE_EVERY_S = 300.0
_MANY_STEPS = 300


@dataclass(frozen=True)
class Trial:
    """One choice of hyperparameters."""

    learning_rate: float
    weight_decay: float
    epochs: int
    batch_size: int

    def steps_per_epoch(self, examples: int) -> int:
        return ceil(examples / self.batch_size)


PAPER_GRID = [Trial(*row) for row in product((5e-5, 5e-6), (1e-2, 1e-3), (6, 8, 10), (16, 32, 64))]


@dataclass
class TrainingState:
    """Where training resumes. `weights` and `moments` are empty between trials."""

    trial: int = 0
    step: int = 0
    scaler: dict[str, Any] = field(default_factory=dict)
    best: list[float] = field(default_factory=list)  # the validation score, then minus the loss
    best_at: str = ""
    weights: Tensors = field(default_factory=dict)
    moments: Tensors = field(default_factory=dict)
    best_weights: Tensors = field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoint:
    """The saved state of a training. One with another `fingerprint` is ignored."""

    folder: Path | None
    fingerprint: str

    def read(self) -> TrainingState:
        if self.folder is None:
            return TrainingState()
        try:
            with safe_open(self.folder / CHECKPOINT_FILE, framework="pt") as file:
                notes = file.metadata() or {}
                if notes.get("fingerprint") != self.fingerprint:
                    return TrainingState()
                state = TrainingState(**json.loads(notes["standing"]))
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    part, _, name = key.partition("/")
                    getattr(state, part)[name] = file.get_tensor(key).clone()
        except (FileNotFoundError, SafetensorError):
            return TrainingState()
        return state

    def write(self, state: TrainingState) -> None:
        if self.folder is None:
            return
        tensors = {
            f"{part}/{name}": tensor
            for part in _PARTS
            for name, tensor in getattr(state, part).items()
        }
        plain = {name: value for name, value in vars(state).items() if name not in _PARTS}
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self.folder / f"{CHECKPOINT_FILE}.partial"
        save_file(
            tensors, partial, {"fingerprint": self.fingerprint, "standing": json.dumps(plain)}
        )
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(self.folder / CHECKPOINT_FILE)


def snapshot(tensors: Tensors) -> Tensors:
    """Copy tensors to the CPU, so that further training does not change them."""
    return {name: each.detach().to("cpu", copy=True).contiguous() for name, each in tensors.items()}


def moments_of(optimizer: torch.optim.Optimizer) -> Tensors:
    """Return the optimizer's state as named tensors, for a checkpoint."""
    state = optimizer.state_dict()["state"]
    return snapshot({f"{i}/{name}": each for i in state for name, each in state[i].items()})


def restore_moments(optimizer: torch.optim.Optimizer, moments: Tensors) -> None:
    state: dict[int, Tensors] = {}
    for key, tensor in moments.items():
        index, _, name = key.partition("/")
        state.setdefault(int(index), {})[name] = tensor
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def train_encoder(
    examples: Examples, settings: RouterSettings, checkpoints: Path | None = None
) -> EncoderRouter:
    """Train each trial, resuming from any checkpoint, and return the best epoch's router."""
    choose_device()  # accelerate would take the CPU in silence where torch cannot use the GPU.
    own = Trial(settings.learning_rate, settings.weight_decay, settings.epochs, settings.batch_size)
    trials = PAPER_GRID if settings.grid else [own]
    lengths = [trial.epochs * trial.steps_per_epoch(len(examples.labels)) for trial in trials]
    with torch.random.fork_rng(range(torch.cuda.device_count())), quiet():
        router = _untrained(examples, settings)
        checkpoint = Checkpoint(checkpoints, _fingerprint(router, examples, settings))
        state = checkpoint.read()
        done = sum(lengths[: state.trial]) + state.step
        if done < sum(lengths):
            notice(_announcement(settings.encoder, len(examples.labels), done, sum(lengths)))
        with progress("Training the encoder", sum(lengths)) as advance:
            advance(done)
            for trial in trials[state.trial :]:
                _TrialRun(trial, examples, settings, state, checkpoint).train(advance)
    if not state.best_weights:
        raise UserError("The encoder's training diverged. Lower router.learning_rate.")
    if settings.grid:
        notice(f"The best of the grid: {state.best_at}.")
    router.network.load_state_dict(state.best_weights)
    router.network.to(_accelerator().device)
    return router


class _TrialRun:
    """Trains one trial. Each step is seeded by its number, so resuming changes nothing."""

    def __init__(
        self,
        trial: Trial,
        examples: Examples,
        settings: RouterSettings,
        state: TrainingState,
        checkpoint: Checkpoint,
    ) -> None:
        self.trial, self.examples, self.seed = trial, examples, settings.seed % 2**32
        self.state, self.checkpoint = state, checkpoint
        self.accelerator = _accelerator()
        self.router = _untrained(examples, settings)
        network = self.router.network.to(self.accelerator.device)
        optimizer = torch.optim.AdamW(
            network.parameters(), trial.learning_rate, weight_decay=trial.weight_decay, fused=True
        )
        if state.step:
            network.load_state_dict(state.weights)
            restore_moments(optimizer, state.moments)
            if self.accelerator.scaler and state.scaler:
                self.accelerator.scaler.load_state_dict(state.scaler)
        self.optimizer = self.accelerator.prepare(optimizer)
        self.per_epoch = trial.steps_per_epoch(len(examples.labels))
        self.steps = trial.epochs * self.per_epoch

    def train(self, advance: Callable[[int], None]) -> None:
        saved_at = time.monotonic()
        for step in range(self.state.step, self.steps):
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
        """Keep this epoch if it has the best validation score or, among equals, the lowest loss."""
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
            mean_score(pd.DataFrame(scores, columns=table.trfs), held_out, Objective(table.alpha)),
            -bce(logits[labelled], _targets(labels)).item(),
        ]
        if merit > self.state.best:
            chosen = ", ".join(f"{name} = {value:g}" for name, value in vars(self.trial).items())
            self.state.best, self.state.best_at = merit, f"{chosen}, after epoch {epoch}"
            self.state.best_weights = snapshot(self.router.network.state_dict())

    def _save(self, next_step: int) -> None:
        state, scaler = self.state, self.accelerator.scaler
        if next_step == self.steps:
            state.trial, state.step = state.trial + 1, 0
            state.weights, state.moments = {}, {}
        elif self.checkpoint.folder:
            state.step = next_step
            state.scaler = scaler.state_dict() if scaler else {}
            state.weights = snapshot(self.router.network.state_dict())
            state.moments = moments_of(self.optimizer)
        self.checkpoint.write(state)


def _announcement(encoder: str, questions: int, done: int, steps: int) -> str:
    device = _accelerator().device.type
    text = f"Training {encoder} on {counted(questions, 'question')} ({device}): "
    text += f"resuming at step {done:,} of {steps:,}." if done else f"{counted(steps, 'step')}."
    if device == "cpu" and steps - done > _MANY_STEPS:
        text += '\nWithout a GPU this can take hours. The kind "outcome" trains in seconds.'
    return text


def _accelerator() -> Any:
    """Return an accelerator, with mixed precision on a GPU."""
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
    """Digest the settings, the starting weights and the data, which a checkpoint must match."""

    def of_outcomes(outcomes: Outcomes) -> list[str]:
        frames = outcomes.samples, outcomes.accuracy, outcomes.cost(Objective.of(settings))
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
