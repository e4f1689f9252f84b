"""Where the encoder's training stands, in one safetensors file that is replaced atomically."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

Tensors = dict[str, torch.Tensor]

FILE_NAME = "encoder-checkpoint.safetensors"
_PARTS = ("weights", "moments", "best_weights")


@dataclass
class Standing:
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

    def read(self) -> Standing:
        if self.folder is None:
            return Standing()
        try:
            with safe_open(self.folder / FILE_NAME, framework="pt") as file:
                notes = file.metadata() or {}
                if notes.get("fingerprint") != self.fingerprint:
                    return Standing()
                standing = Standing(**json.loads(notes["standing"]))
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    part, _, name = key.partition("/")
                    getattr(standing, part)[name] = file.get_tensor(key).clone()
        except (FileNotFoundError, SafetensorError):
            return Standing()
        return standing

    def write(self, standing: Standing) -> None:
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
