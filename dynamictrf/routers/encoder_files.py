"""The encoder on disk: its pretrained network, and where its training stands."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from transformers import AutoModelForSequenceClassification, AutoTokenizer
from transformers.utils import logging as transformers_logging

from dynamictrf.console import notice
from dynamictrf.errors import UserError

Tensors = dict[str, torch.Tensor]

FILE_NAME = "encoder-checkpoint.safetensors"
_PARTS = ("weights", "moments", "best_weights")


class EncoderUnavailableError(UserError):
    """The encoder is neither on this machine nor to be had from the hub."""


@contextmanager
def quiet() -> Iterator[None]:
    loggers = [logging.getLogger(n) for n in ("transformers", "huggingface_hub", "accelerate")]
    levels = [logger.level for logger in loggers]
    had_bars = transformers_logging.is_progress_bar_enabled()
    transformers_logging.disable_progress_bar()
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
        if had_bars:
            transformers_logging.enable_progress_bar()


def load_encoder(name: str, trfs: list[str]) -> tuple[Any, Any]:
    """A pretrained network with a fresh head of one output a TRF, and its tokenizer."""
    head = {
        "id2label": dict(enumerate(trfs)),
        "label2id": {trf: index for index, trf in enumerate(trfs)},
        "problem_type": "multi_label_classification",
        "ignore_mismatched_sizes": True,
    }
    # Else transformers asks the hub to convert an old checkpoint, and fetches a second copy.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    # The libraries raise errors of many types for a missing, partial or unsuitable model.
    with suppress(Exception):
        return _load(name, local_files_only=True, **head)
    is_folder = Path(name).is_dir()
    if not is_folder:
        notice(f"Fetching the encoder {name}.")
    try:
        return _load(name, local_files_only=is_folder, **head)
    except Exception as error:
        raise EncoderUnavailableError(
            f"Cannot load the encoder {name!r}: {_first_line(error)}\n"
            "Name another model or a folder (router.encoder, or --encoder), or use the kind "
            '"outcome", which needs none.'
        ) from None


def load_trained(folder: Path) -> tuple[Any, Any]:
    try:
        return _load(str(folder.resolve()), local_files_only=True, use_safetensors=True)
    except Exception as error:
        raise ValueError(_first_line(error)) from None


def _load(name: str, *, local_files_only: bool, **options: Any) -> tuple[Any, Any]:
    with quiet():
        # DeBERTaV3's checkpoint is float16, which gives NaN under AdamW.
        model = AutoModelForSequenceClassification.from_pretrained(
            name, dtype=torch.float32, local_files_only=local_files_only, **options
        )
        tokenizer = AutoTokenizer.from_pretrained(name, local_files_only=local_files_only)
    # Without its vocabulary file, a tokenizer still loads, and reads every word as unknown.
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise ValueError("its tokenizer has no vocabulary.")
    if tokenizer.pad_token is None:
        raise ValueError("its tokenizer has no padding token, so it is not an encoder.")
    return model, tokenizer


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__


@dataclass
class TrainingProgress:
    """`trial` and `step` come next. `weights` and `moments` are empty between trials."""

    trial: int = 0
    step: int = 0
    scaler: dict[str, Any] = field(default_factory=dict)
    best: list[float] = field(default_factory=list)  # validation GRE, then minus the loss
    best_at: str = ""
    weights: Tensors = field(default_factory=dict)
    moments: Tensors = field(default_factory=dict)
    best_weights: Tensors = field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoint:
    """A file left by other data or settings has another `fingerprint`, and is ignored."""

    folder: Path | None
    fingerprint: str

    def read(self) -> TrainingProgress:
        if self.folder is None:
            return TrainingProgress()
        try:
            with safe_open(self.folder / FILE_NAME, framework="pt") as file:
                notes = file.metadata() or {}
                if notes.get("fingerprint") != self.fingerprint:
                    return TrainingProgress()
                standing = TrainingProgress(**json.loads(notes["standing"]))
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    part, _, name = key.partition("/")
                    getattr(standing, part)[name] = file.get_tensor(key).clone()
        except (FileNotFoundError, SafetensorError):
            return TrainingProgress()
        return standing

    def write(self, standing: TrainingProgress) -> None:
        if self.folder is None:
            return
        tensors = {
            f"{part}/{name}": tensor
            for part in _PARTS
            for name, tensor in getattr(standing, part).items()
        }
        plain = {name: value for name, value in vars(standing).items() if name not in _PARTS}
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self.folder / f"{FILE_NAME}.partial"
        save_file(
            tensors, partial, {"fingerprint": self.fingerprint, "standing": json.dumps(plain)}
        )
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(self.folder / FILE_NAME)


def snapshot(tensors: Tensors) -> Tensors:
    return {name: each.detach().to("cpu", copy=True).contiguous() for name, each in tensors.items()}


def moments_of(optimizer: torch.optim.Optimizer) -> Tensors:
    state = optimizer.state_dict()["state"]
    return snapshot({f"{i}/{name}": each for i in state for name, each in state[i].items()})


def restore_moments(optimizer: torch.optim.Optimizer, moments: Tensors) -> None:
    state: dict[int, Tensors] = {}
    for key, tensor in moments.items():
        index, _, name = key.partition("/")
        state.setdefault(int(index), {})[name] = tensor
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
