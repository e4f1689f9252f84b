"""The evaluations in the store: the latest, and each version's own."""

import io
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from dynamictrf.console import notice, printable
from dynamictrf.digest import digest
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.grading import grader_digest
from dynamictrf.stages import versions
from dynamictrf.storage.folder import Folder

PAGE = "report.html"
_RECORD = "evaluation.json"
FIGURES = [
    *(f"{name}{end}" for name in ("accuracy", "tokens", "gre") for end in ("", "_low", "_high")),
    "usd_per_answer",
]
_ABOUT = ["version", "evaluated_at", "model_name", "router", "questions_digest"]


def report_folder(ws: Workspace) -> Folder:
    return ws.records / "report"


def report_location(ws: Workspace) -> str:
    return f"{report_folder(ws)}/{PAGE}"


def kept_folder(ws: Workspace, number: int) -> Folder:
    """The latest evaluation of one version, with the same files as `report_folder`."""
    return ws.records / f"evaluations/{number:04}"


def write_evaluation(ws: Workspace, record: Mapping[str, Any], files: Mapping[str, bytes]) -> None:
    """The record says whose results these are, so it is absent while they are being replaced."""
    for folder in (kept_folder(ws, record["version"]), report_folder(ws)):
        folder.delete(_RECORD)
        for name, data in files.items():
            folder.write(name, data)
        for stale in (folder / "tables").files():
            if f"tables/{stale}" not in files:
                folder.delete(f"tables/{stale}")
        sizes = {name: len(data) for name, data in files.items()}
        graders = {"grader": grader_digest(), "plugins": ws.tables.used_digests()}
        folder.write_json(_RECORD, {**record, **graders, "sizes": sizes})


def results_by_version(ws: Workspace, unwritten: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """A row for each evaluated version, oldest first: its chosen router, over all probed tasks.

    Rows with one `questions_digest` were scored on the same questions. `usd_per_answer` is the
    mean cost of a routed reply, and NaN without prices. `counted` says what `tokens` holds.
    `unwritten` is about to be stored.
    """
    records = [dict(unwritten)] if unwritten else []
    for number in _evaluated_versions(ws):
        if unwritten and number == unwritten["version"]:
            continue
        folder = kept_folder(ws, number)
        if record := versions.read_record(folder, _RECORD, [*_ABOUT, *FIGURES]):
            records.append(record)
        else:
            notice(
                f"{folder}/{_RECORD} is missing or damaged. `dynamictrf evaluate` makes it again "
                f"while version {number} is current."
            )
    records.sort(key=lambda record: record["version"])
    rows = pd.DataFrame(records, columns=[*_ABOUT, *FIGURES]).astype(dict.fromkeys(FIGURES, float))
    return rows.assign(counted=[record.get("counted", "tokens") for record in records])


def _evaluated_versions(ws: Workspace) -> list[int]:
    files = (ws.records / "evaluations").files(recursive=True)
    names = "|".join(map(re.escape, [_RECORD, PAGE]))
    found = (re.fullmatch(rf"([0-9]{{4,}})/(?:{names})", name) for name in files)
    return sorted({int(match[1]) for match in found if match})


def results_table(ws: Workspace) -> pd.DataFrame:
    """The latest evaluation's scores: a row per method and task. Never another model's."""
    folder = report_folder(ws)
    if not (folder.files().keys() & {PAGE, _RECORD, "results.parquet"} or _evaluated_versions(ws)):
        raise UserError(
            f"{ws.experiment.name} has no results yet. Make them with `dynamictrf evaluate`, or "
            "do every stage with `dynamictrf run`."
        )
    if (found := _read_latest(ws)) is None:
        _score_again(ws)
        return pd.read_parquet(io.BytesIO(folder.read("results.parquet") or b""))
    record, results = found
    if change := versions.model_change(ws, record):
        stale = f"The latest results are for {change}. Make new ones with `dynamictrf run`."
        if change.another_model:
            raise UserError(f"{stale}\nThe old ones are in {folder}.")
        notice(stale)
    elif "sizes" in record and record["version"] != (current := versions.current_number(ws)):
        notice(
            f"The latest results are for version {record['version']}, and version {current} is "
            "current. Score that one with `dynamictrf evaluate`."
        )
    elif record.get("grader") != grader_digest() or _plugin_changed(ws, record):
        if _grade_again(ws, record):
            return pd.read_parquet(io.BytesIO(folder.read("results.parquet") or b""))
        notice(
            "The latest results are from an earlier grader or plug-in. `dynamictrf evaluate` "
            "grades again, and buys only the replies that the store lacks."
        )
    return results


def _plugin_changed(ws: Workspace, record: Mapping[str, Any]) -> bool:
    """One that is gone still has its stored results."""
    used = record.get("plugins", {})
    return any(ws.tables.digests.get(plugin, then) != then for plugin, then in used.items())


def _grade_again(ws: Workspace, record: Mapping[str, Any]) -> bool:
    """Only where the experiment still asks what was evaluated, so that no result is lost."""
    from dynamictrf.stages.evaluating import Calls, planned_requests
    from dynamictrf.stages.reporting import write_report

    with suppress(UserError):
        if _plugin_changed(ws, record) and ws.missing(planned_requests(ws)[0]):
            return False  # Its prompts have changed too.
        calls = Calls(ws)
        asked = digest({"ids": sorted(question.id for question in calls.questions)})
        if record.get("questions_digest") == asked and calls.any_answered():
            notice("The grader has changed. Scoring the stored replies again.")
            write_report(calls)
            return True
    return False


def _read_latest(ws: Workspace) -> tuple[dict[str, Any], pd.DataFrame] | None:
    folder = report_folder(ws)
    record = versions.read_record(folder, _RECORD, ["version", "model", "sizes"])
    if record is None and not _evaluated_versions(ws):
        # The first release kept no record. Its report goes with the last version that it wrote.
        old = [manifest for manifest in versions.readable_manifests(ws) if "model" not in manifest]
        record = old[-1] if old else None
    if record and record.get("sizes", {}).items() <= folder.files(recursive=True).items():
        data = folder.read("results.parquet")
        with suppress(ValueError, OSError):
            return record, pd.read_parquet(io.BytesIO(data or b""))
    return None


def _score_again(ws: Workspace) -> None:
    from dynamictrf.stages.evaluating import Calls
    from dynamictrf.stages.reporting import write_report

    notice(f"A file in {report_folder(ws)} is missing or damaged. Scoring the replies again.")
    calls = Calls(ws)
    if not calls.any_answered():
        raise UserError("The evaluation has no replies. Buy them with `dynamictrf evaluate`.")
    write_report(calls)


def summary(ws: Workspace) -> str:
    """The latest evaluation's tables and verdict, for a terminal."""
    from dynamictrf.evaluation.page import terminal_summary, terminal_width
    from dynamictrf.evaluation.verdict import Verdict

    results = results_table(ws)
    verdict = Verdict(**report_folder(ws).read_json("verdict.json"))
    text = terminal_summary(verdict, results, terminal_width())
    return f"{text}\n\nThe full report: {printable(report_location(ws))}"
