"""Training the routers on the probe's outcomes, into the store."""

from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

import pandas as pd

from dynamictrf.console import notice
from dynamictrf.digest import digest, digest_bytes
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.extras import has_extra
from dynamictrf.gre import Outcomes
from dynamictrf.routers.training import train_routers
from dynamictrf.storage.folder import Folder


def train(ws: Workspace, outcomes: Outcomes) -> dict[str, Any]:
    """Return the manifest's entries on the routers. The same inputs are trained only once."""
    if not outcomes.samples.to_numpy().any():
        raise UserError(
            f"{ws.experiment.name} has no probe replies to train on, outside the graphs of its "
            "evaluation sets. Run first: dynamictrf probe"
        )
    inputs = _inputs_digest(ws, outcomes)
    folder = ws.records / "routers" / inputs
    summary: dict[str, Any] | None = folder.read_json("training.json")
    if summary is not None:
        notice("The outcomes and the settings are unchanged, so the routers are too.")
        return summary

    checkpoints = _checkpoints(ws)
    experiment = ws.experiment
    trained = train_routers(
        outcomes, experiment.router, checkpoints=checkpoints, k=experiment.probe.k
    )
    for kind, router in trained.routers.items():
        with TemporaryDirectory() as draft:
            router.save(Path(draft))
            Folder.at(draft).copy_to(folder / kind)
    summary = {
        "routers": inputs,
        "kinds": list(trained.routers),
        "chosen": trained.chosen,
        "validation": trained.validation,
        "notes": trained.notes,
    }
    folder.write_json("training.json", summary)
    Folder.at(str(checkpoints)).remove()
    return summary


def _checkpoints(ws: Workspace) -> Path:
    """In the store, or on the training machine's disk where the store is remote."""
    if ws.records.local:
        return ws.records.local / "checkpoints"
    return Path(gettempdir()) / f"dynamictrf-{digest_bytes(str(ws.records).encode())}"


def _inputs_digest(ws: Workspace, outcomes: Outcomes) -> str:
    table = pd.concat([outcomes.samples, outcomes.accuracy, outcomes.tokens], axis=1)
    settings = ws.experiment.router
    return digest(
        {
            "outcomes": digest_bytes(table.to_numpy(dtype=float).tobytes()),
            "questions": list(outcomes.questions),
            "trfs": outcomes.trfs,
            "k": ws.experiment.probe.k,
            "settings": settings.model_dump(),
            "torch": settings.kind == "auto" and has_extra("torch"),
            "code": version("dynamictrf"),
        }
    )[:16]
