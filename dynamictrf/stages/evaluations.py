"""The evaluations in the store: the latest, and each version's own."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from dynamictrf.console import notice
from dynamictrf.engine.workspace import Workspace
from dynamictrf.grading import grader_digest
from dynamictrf.stages import versions
from dynamictrf.stages.records import read_record
from dynamictrf.stages.versions import kept_folder
from dynamictrf.storage.folder import Folder

PAGE = "report.html"
RECORD = "evaluation.json"
FIGURES = [
    *(f"{name}{end}" for name in ("accuracy", "tokens", "gre") for end in ("", "_low", "_high")),
    "usd_per_answer",
]
_ABOUT = ["version", "evaluated_at", "model_name", "router", "questions_digest"]


def report_folder(ws: Workspace) -> Folder:
    return ws.records / "report"


def report_location(ws: Workspace) -> str:
    return f"{report_folder(ws)}/{PAGE}"


def write_evaluation(ws: Workspace, record: Mapping[str, Any], files: Mapping[str, bytes]) -> None:
    """Store an evaluation as the latest and as its version's.

    The record says whose results these are, so it is absent while they are being replaced.
    """
    for folder in (kept_folder(ws, record["version"]), report_folder(ws)):
        folder.delete(RECORD)
        for name, data in files.items():
            folder.write(name, data)
        for stale in (folder / "tables").files():
            if f"tables/{stale}" not in files:
                folder.delete(f"tables/{stale}")
        sizes = {name: len(data) for name, data in files.items()}
        graders = {"grader": grader_digest(), "plugins": ws.tables.used_digests()}
        folder.write_json(RECORD, {**record, **graders, "sizes": sizes})


def rejection(ws: Workspace, manifest: versions.Manifest) -> str | None:
    """Return the gate's words if it has rejected this version's routers, under any number."""
    for other in reversed(versions.readable_manifests(ws)):
        if other["routers"] == manifest["routers"]:
            record = read_record(kept_folder(ws, other["version"]), RECORD, ["gate"])
            if record and record["gate"] == "rejected":
                return str(record["decision"])
    return None


def results_by_version(ws: Workspace, unwritten: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """Return a row for each evaluated version, oldest first, on what it serves.

    Rows with one `questions_digest` were scored on the same questions. `usd_per_answer` is the
    mean cost of a routed reply, and NaN without prices. `counted` says what `tokens` holds.
    `unwritten` is about to be stored.
    """
    records = [dict(unwritten)] if unwritten else []
    for number in evaluated_versions(ws):
        if unwritten and number == unwritten["version"]:
            continue
        folder = kept_folder(ws, number)
        if record := read_record(folder, RECORD, [*_ABOUT, *FIGURES]):
            records.append(record)
        else:
            notice(
                f"{folder}/{RECORD} is missing or damaged. `dynamictrf evaluate` makes it again "
                f"while version {number} is current."
            )
    records.sort(key=lambda record: record["version"])
    rows = pd.DataFrame(records, columns=[*_ABOUT, *FIGURES]).astype(dict.fromkeys(FIGURES, float))
    return rows.assign(counted=[record.get("counted", "tokens") for record in records])


def evaluated_versions(ws: Workspace) -> list[int]:
    files = (ws.records / "evaluations").files(recursive=True)
    names = "|".join(map(re.escape, [RECORD, PAGE]))
    found = (re.fullmatch(rf"([0-9]{{4,}})/(?:{names})", name) for name in files)
    return sorted({int(match[1]) for match in found if match})
