"""Published versions of the preference dataset and the routers. A version never changes."""

import io
from dataclasses import dataclass
from typing import Any

import pandas as pd

from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.routers.base import Router
from dynamictrf.routers.kinds import load_router
from dynamictrf.storage.folder import Folder

Manifest = dict[str, Any]


@dataclass(frozen=True)
class Published:
    number: int
    routers: dict[str, Router]
    chosen: str
    manifest: Manifest


def version_numbers(ws: Workspace) -> list[int]:
    files = (ws.records / "versions").files(recursive=True)
    return sorted(int(f.partition("/")[0]) for f in files if f.endswith("/manifest.json"))


def read_manifest(ws: Workspace, number: int) -> Manifest:
    manifest: Manifest | None = _folder(ws, number).read_json("manifest.json")
    if manifest is None:
        known = ", ".join(map(str, version_numbers(ws))) or "none yet"
        raise UserError(f"{ws.experiment.name} has no version {number}. Its versions: {known}.")
    return manifest


def read_preferences(ws: Workspace, number: int) -> pd.DataFrame:
    return pd.read_parquet(io.BytesIO(_folder(ws, number).read("preferences.parquet") or b""))


def write_version(ws: Workspace, manifest: Manifest, preferences: pd.DataFrame) -> None:
    """The manifest goes last: a version exists once it has one."""
    folder = _folder(ws, manifest["version"])
    folder.write("preferences.parquet", preferences.to_parquet(index=False))
    folder.write_json("manifest.json", manifest, replace=False)


def current_number(ws: Workspace) -> int | None:
    number: int | None = (ws.records.read_json("current.json") or {}).get("version")
    return number


def make_current(ws: Workspace, number: int) -> None:
    read_manifest(ws, number)
    ws.records.write_json("current.json", {"version": number})


def router_folder(ws: Workspace, manifest: Manifest, kind: str) -> Folder:
    """Versions trained from the same inputs share their routers' files."""
    return ws.records / f"routers/{manifest['routers']}/{kind}"


def open_router(ws: Workspace, manifest: Manifest, kind: str) -> Router:
    with router_folder(ws, manifest, kind).on_disk() as folder:
        return load_router(folder)


def current_routers(ws: Workspace, *, chosen_only: bool = False) -> Published | None:
    """`chosen_only` leaves the others unloaded, and so torch too unless the chosen one needs it."""
    if (number := current_number(ws)) is None:
        return None
    manifest = read_manifest(ws, number)
    kinds = [manifest["chosen"]] if chosen_only else manifest["kinds"]
    routers = {kind: open_router(ws, manifest, kind) for kind in kinds}
    return Published(number, routers, manifest["chosen"], manifest)


def _folder(ws: Workspace, number: int) -> Folder:
    return ws.records / "versions" / f"{number:04}"
