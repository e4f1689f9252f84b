"""What a fine-tune leaves in its folder: a checkpoint while it runs, and then the adapter."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from dynamictrf.errors import UserError
from dynamictrf.gita.plan import CHECKPOINT, Step
from dynamictrf.reasoners.local_files import ADAPTER_FILES

Parameters = dict[str, torch.nn.Parameter]


def save_checkpoint(
    folder: Path,
    parameters: Parameters,
    optimizer: torch.optim.Optimizer,
    scaler: torch.GradScaler,
    log: list[Step],
) -> None:
    """One file, replaced whole. The order of samples and the dropout follow from the step."""
    tensors = {name: parameter.detach() for name, parameter in parameters.items()}
    for name, parameter in parameters.items():
        tensors |= {f"{name}/{key}": value for key, value in optimizer.state[parameter].items()}
    partial = folder / f"{CHECKPOINT}.partial"
    save_file(
        tensors,
        partial,
        metadata={"log": json.dumps(log), "scaler": json.dumps(scaler.state_dict())},
    )
    partial.replace(folder / CHECKPOINT)


def load_checkpoint(
    folder: Path, parameters: Parameters, optimizer: torch.optim.Optimizer, scaler: torch.GradScaler
) -> list[Step]:
    """Restore the weights and the optimizer, and return the log of the steps taken."""
    path = folder / CHECKPOINT
    if not path.exists():
        return []
    try:
        tensors = load_file(path)
        with safe_open(path, "pt") as file:
            log: list[Step] = json.loads(file.metadata()["log"])
            if scaling := json.loads(file.metadata()["scaler"]):
                scaler.load_state_dict(scaling)
    except SafetensorError as error:
        raise UserError(f"{path} is damaged: {error}. Delete it to train afresh.") from None
    for name, parameter in parameters.items():
        parameter.data.copy_(tensors.pop(name))
    for name, value in tensors.items():
        owner, _, key = name.partition("/")
        parameter = parameters[owner]
        optimizer.state[parameter][key] = value.to("cpu" if key == "step" else parameter.device)
    return log


def save_adapter(folder: Path, tuned: Any) -> None:
    """peft's own format, so that any tool that reads LoRA adapters reads this one."""
    with TemporaryDirectory(dir=folder) as temporary:
        tuned.save_pretrained(temporary, save_embedding_layers=False)
        for name in ADAPTER_FILES:
            Path(temporary, name).replace(folder / name)
