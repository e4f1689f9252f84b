"""What a version's routers were fitted on, and fitting its files again after damage."""

from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from pydantic import ValidationError

from dynamictrf.digest import digest, digest_bytes
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError, has_extra
from dynamictrf.gre import Outcomes
from dynamictrf.routers.base import Router
from dynamictrf.routers.training import train_routers
from dynamictrf.settings import Experiment
from dynamictrf.stages.probing import preferences, probe_outcomes, training_outcomes
from dynamictrf.storage.folder import Folder


def inputs_digest(ws: Workspace, outcomes: Outcomes) -> str:
    """Identify all that training depends on. It names the folder of the routers."""
    settings, prior = ws.experiment.router, outcomes.prior
    frames = [f for name, f in outcomes.frames.items() if name != "bill" or not settings.uses_gre]
    expected = prior and prior.gre(settings.gre_alpha).round(3).to_csv().encode()
    return digest(
        {
            "outcomes": digest_bytes(pd.concat(frames, axis=1).to_numpy(dtype=float).tobytes()),
            "questions": list(outcomes.questions),
            "trfs": outcomes.trfs,
            "k": ws.experiment.probe.k,
            "adaptive": outcomes.adaptive or None,
            "prior": expected and digest_bytes(expected),
            "settings": settings.model_dump(),
            "torch": settings.kind == "auto" and has_extra("torch"),
            "code": version("dynamictrf"),
        }
    )[:16]


def save_router(router: Router, folder: Folder) -> dict[str, int]:
    """Save a router in a folder that may be remote, and return each file's size."""
    with TemporaryDirectory() as path:
        router.save(Path(path))
        draft = Folder.at(path)
        draft.copy_to(folder)
        return draft.files(recursive=True)


def remake_router(ws: Workspace, manifest: dict[str, Any], kind: str) -> Router | None:
    """Train one of a version's routers again. Return None if its inputs have changed."""
    if (then := _as_trained(ws, manifest)) is None:
        return None
    settings = then.experiment.router.model_copy(update={"kind": kind})
    return train_routers(training_outcomes(then), settings, k=then.experiment.probe.k).routers[kind]


def remake_preferences(ws: Workspace, manifest: dict[str, Any]) -> pd.DataFrame | None:
    """Build a version's preference dataset again. Return None if its inputs have changed."""
    then = _as_trained(ws, manifest)
    return None if then is None else preferences(then, probe_outcomes(then))


def _as_trained(ws: Workspace, manifest: dict[str, Any]) -> Workspace | None:
    """Open the experiment as a version had it, if the replies in hand give the same outcomes."""
    names = ("prompts", "model", "probe", "router", "evaluation")
    settings = {name: manifest["settings"][name] for name in names} | {"schedule": None}
    with suppress(UserError, ValidationError):
        then = Workspace(
            Experiment.model_validate(ws.experiment.model_dump(mode="json") | settings)
        )
        if inputs_digest(then, training_outcomes(then)) == manifest["routers"]:
            return then
    return None
