"""Choosing the device that torch runs on, and measuring its free memory. Needs the torch extra."""

import os
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from dynamictrf.console import notice
from dynamictrf.errors import UserError
from dynamictrf.settings.operations import GPU_POOL_VARIABLE

# A control group's files for its limit and its usage, and the name of its reclaimable page cache.
_CGROUP_V2 = "memory.max", "memory.current", "inactive_file"
_CGROUP_V1 = "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"


def choose_device(name: str = "auto") -> torch.device:
    """Return the named device. "auto" is CUDA where torch can use it, and otherwise the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
        if name == "cpu":
            _check_for_unusable_gpu()
    try:
        device = torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).strip().partition("\n")[0][:200]
        raise UserError(
            f'Cannot use device = "{name}": {reason}\n'
            'Set it to "auto", "cpu" or a GPU such as "cuda:0".'
        ) from None
    if device.type == "cuda":
        # cuDNN's attention builds a plan for each new shape, and ours change at every step.
        torch.backends.cuda.enable_cudnn_sdp(False)
    return device


def _check_for_unusable_gpu() -> None:
    """Stop a job of the GPU pool if it has a GPU that torch cannot use. Elsewhere, say so."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return
    assigned = os.environ.get("NVIDIA_VISIBLE_DEVICES", "") not in ("", "none", "void")
    if not (assigned or torch.cuda.device_count() or any(Path("/dev").glob("nvidia[0-9]*"))):
        return
    built = f"for CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"
    said = f"This machine has a GPU, but torch {torch.__version__}, built {built}, cannot use it."
    if os.environ.get(GPU_POOL_VARIABLE):
        raise UserError(
            f"{said}\nUpdate NVIDIA's driver, or install a build of torch for the driver's CUDA "
            'version. To run on the CPU, set CUDA_VISIBLE_DEVICES="".'
        )
    notice(f"{said} The CPU is used.")


def spare_memory(device: torch.device) -> int:
    """Return the bytes that a batch may keep. The rest is for the forward passes themselves."""
    if device.type != "cuda":
        # A small share, because a process that takes too much is killed and cannot halve.
        return available_memory() // 4
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device)[0] * 2 // 3


def available_memory(root: Path = Path("/")) -> int:
    """Return the free bytes of the machine, or of this container or job if it has fewer.

    psutil knows only the machine, so the limits of the control groups are read from under `root`.
    """
    free, listing = [psutil.virtual_memory().available], root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, group = root / "sys/fs/cgroup" / controllers, Path(path.lstrip("/"))
        limit, usage, reclaimable = _CGROUP_V1 if controllers else _CGROUP_V2
        for folder in (mount / each for each in (group, *group.parents)):
            with suppress(OSError, ValueError):  # The group is hidden, or its limit is "max".
                left = int((folder / limit).read_text()) - int((folder / usage).read_text())
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                free.append(left + int(counts.get(reclaimable, 0)))
    return max(0, min(free))
