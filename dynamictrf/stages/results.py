"""Reading the latest results, and scoring the replies again where those are stale or damaged."""

import io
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
from dynamictrf.stages.evaluating import Calls, planned_requests
from dynamictrf.stages.evaluations import (
    PAGE,
    RECORD,
    evaluated_versions,
    report_folder,
    report_location,
)
from dynamictrf.stages.records import read_record


def results_table(ws: Workspace) -> pd.DataFrame:
    """Return the latest scores by method and task, unless they are another model's."""
    folder = report_folder(ws)
    if not (folder.files().keys() & {PAGE, RECORD, "results.parquet"} or evaluated_versions(ws)):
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
        way = "" if versions.waiting_manifest(ws) else " Score that one with `dynamictrf evaluate`."
        notice(
            f"The latest results are for version {record['version']}, and version {current} is "
            f"current.{way}"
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
    """Tell whether a plug-in was edited since the evaluation. One that was removed was not."""
    used = record.get("plugins", {})
    return any(ws.tables.digests.get(plugin, then) != then for plugin, then in used.items())


def _grade_again(ws: Workspace, record: Mapping[str, Any]) -> bool:
    """Score the stored replies again, if the experiment still asks the same questions."""
    from dynamictrf.stages.reporting import write_report  # This imports matplotlib.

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
    record = read_record(folder, RECORD, ["version", "model", "sizes"])
    if record is None and not evaluated_versions(ws):
        # The first release kept no record. Its report goes with the last version that it wrote.
        old = [manifest for manifest in versions.readable_manifests(ws) if "model" not in manifest]
        record = old[-1] if old else None
    if record and record.get("sizes", {}).items() <= folder.files(recursive=True).items():
        data = folder.read("results.parquet")
        with suppress(ValueError, OSError):
            return record, pd.read_parquet(io.BytesIO(data or b""))
    return None


def _score_again(ws: Workspace) -> None:
    from dynamictrf.stages.reporting import write_report  # This imports matplotlib.

    notice(f"A file in {report_folder(ws)} is missing or damaged. Scoring the replies again.")
    calls = Calls(ws)
    if not calls.any_answered():
        raise UserError("The evaluation has no replies. Buy them with `dynamictrf evaluate`.")
    write_report(calls)


def summary(ws: Workspace) -> str:
    """Return the latest evaluation's tables and verdict, for a terminal."""
    from dynamictrf.evaluation.page import terminal_summary, terminal_width
    from dynamictrf.evaluation.verdict import Verdict

    results = results_table(ws)
    verdict = Verdict(**report_folder(ws).read_json("verdict.json"))
    text = terminal_summary(verdict, results, terminal_width())
    return f"{text}\n\nThe full report: {printable(report_location(ws))}"
