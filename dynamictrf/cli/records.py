"""`status`, `export` and `versions`: what the store holds on an experiment."""

import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from dynamictrf.cli.arguments import AsJson, ExperimentFile, open_workspace
from dynamictrf.console import counted, notice, printable
from dynamictrf.errors import UserError

if TYPE_CHECKING:
    from dynamictrf.engine.workspace import Workspace


def status(file: ExperimentFile, as_json: AsJson = False) -> None:
    """Show coverage, failed shards with their reasons, money spent, and the runs."""
    from dynamictrf.stages import status as stage
    from dynamictrf.stages.runs import describe_runs, run_status

    ws = open_workspace(file)
    found = stage.status(ws) | run_status(ws.records)
    if as_json:
        print(json.dumps(found))
    else:
        print(printable("\n".join([stage.describe_status(ws, found), *describe_runs(found)])))


def export(
    file: ExperimentFile,
    table: Annotated[
        Literal["questions", "replies", "preferences", "results", "answers"], typer.Argument()
    ],
    out: Annotated[Path, typer.Argument(help="A .parquet, .csv or .jsonl file.")],
) -> None:
    """Write the probe's questions, replies or preferences, or the results and answers."""
    from dynamictrf.readers.question_files import write_questions
    from dynamictrf.readers.rows import check_table_path, write_table
    from dynamictrf.stages.exporting import TABLES
    from dynamictrf.stages.questions import probe_questions

    check_table_path(out)
    ws = open_workspace(file)
    if table == "questions":
        questions = probe_questions(ws)
        write_questions(questions, out)
        rows = len(questions)
    else:
        ws.ledger.accounts()  # It names any part that has been lost.
        frame = TABLES[table](ws)
        write_table(frame, out)
        rows = len(frame)
    notice(f"Wrote {counted(rows, 'row')} to {out}.")


def versions(
    file: ExperimentFile,
    use: Annotated[int | None, typer.Option(help="Make this version the current one.")] = None,
    as_json: AsJson = False,
    pin: Annotated[
        int | None, typer.Option(help="Make this version current, and hold it through rebuilds.")
    ] = None,
    unpin: Annotated[bool, typer.Option("--unpin", help="Let rebuilds replace it again.")] = False,
    reason: Annotated[str, typer.Option(help="Why, for the history.")] = "",
    history: Annotated[
        bool, typer.Option("--history", help="List each change of the current version.")
    ] = False,
) -> None:
    """List the published versions, go back to one, or pin one."""
    from dynamictrf.stages import versions as stage

    changes = (use is not None) + (pin is not None) + unpin
    if changes > 1:
        raise UserError("Give only one of --use, --pin and --unpin.")
    if reason and not changes:
        raise UserError("--reason goes with --use, --pin or --unpin.")
    ws = open_workspace(file)
    if use is not None:
        stage.make_current(ws, use, "use", reason)
    elif pin is not None:
        stage.make_current(ws, pin, "pin", reason)
    elif unpin:
        stage.unpin(ws, reason)
    if history:
        _list_history(ws, as_json)
    else:
        _list_versions(ws, file, as_json)


def _list_history(ws: "Workspace", as_json: bool) -> None:
    """Print each change of the current version."""
    from dynamictrf.stages.versions import history

    changes = history(ws)
    if as_json:
        print(json.dumps(changes))
        return
    if not changes:
        notice("No change of the current version is recorded yet.")
    for change in changes:
        reason = " ".join((change["reason"] or "").split())
        line = f"{change['at']}  {change['action']:<7}  version {change['version']}  {reason}"
        print(printable(line.rstrip()))


def _list_versions(ws: "Workspace", file: Path, as_json: bool) -> None:
    """Print the published versions with their results, and say where the current one is."""
    import pandas as pd

    from dynamictrf.stages import versions as stage
    from dynamictrf.stages.evaluations import PAGE, results_by_version

    current, manifests = stage.read_current(ws), stage.readable_manifests(ws)
    for manifest in manifests:
        manifest["current"] = current is not None and manifest["version"] == current.version
        if current and current.pinned and manifest["current"]:
            manifest["pinned"] = True
    if manifests and as_json:
        print(json.dumps(manifests))
    elif manifests:
        rows = pd.DataFrame(
            {
                "": "*" if m["current"] else "",
                "version": m["version"],
                "created": m["created_at"],
                "router": m["chosen"],
                "validation score": m["validation"].get(m["chosen"]),
                "replies": m["counts"]["replies"],
                "moved": m["moved"]["changed"] if m["moved"] else "",
                "served by": ", ".join(m["served_models"]),
            }
            for m in manifests
        )
        if len(scores := results_by_version(ws)):
            lengths = scores.pivot(index="version", columns="counted", values="tokens")
            rows = rows.merge(scores[["version", "accuracy"]].join(lengths, "version"), how="left")
        print(printable(rows.round(2).to_string(index=False, na_rep="")))
    elif as_json:
        print("[]")
    elif current is None:
        notice(f"No version is published yet. Make one with: dynamictrf run {file}")
    if current is None:
        return
    manifest = stage.read_manifest(ws, current.version)
    if not as_json:
        folder = stage.router_folder(ws, manifest, manifest["chosen"])
        print(f"\n* is current{', and pinned' if current.pinned else ''}. Its router: {folder}")
        if (kept := stage.kept_folder(ws, current.version)).exists(PAGE):
            print(f"Its report: {kept}/{PAGE}")
        elif kept.files():
            notice(f"{kept}/{PAGE} is missing. `dynamictrf evaluate` makes it again.")
    with suppress(UserError):  # A local model's weights need not be on this machine.
        if warning := stage.stale_warning(ws, manifest):
            notice(warning)
