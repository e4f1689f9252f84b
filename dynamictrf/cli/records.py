"""`status`, `export` and `versions`: what the store holds on an experiment."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from dynamictrf.cli.arguments import AsJson, ExperimentFile, open_workspace
from dynamictrf.console import counted, notice, printable


def status(file: ExperimentFile, as_json: AsJson = False) -> None:
    """Show coverage, failed shards with their reasons, and money spent."""
    from dynamictrf.stages import status as stage

    ws = open_workspace(file)
    found = stage.status(ws)
    print(json.dumps(found) if as_json else printable(stage.describe_status(ws, found)))


def export(
    file: ExperimentFile,
    table: Annotated[Literal["questions", "replies", "preferences", "results"], typer.Argument()],
    out: Annotated[Path, typer.Argument(help="A .parquet, .csv or .jsonl file.")],
) -> None:
    """Write the probe's questions, replies or preferences, or the results."""
    from dynamictrf.formats.question_files import write_questions
    from dynamictrf.formats.rows import check_table_path, write_table
    from dynamictrf.stages.exporting import TABLES
    from dynamictrf.stages.questions import probe_questions

    check_table_path(out)
    ws = open_workspace(file)
    if table == "questions":
        questions = probe_questions(ws)
        write_questions(questions, out)
        rows = len(questions)
    else:
        frame = TABLES[table](ws)
        write_table(frame, out)
        rows = len(frame)
    notice(f"Wrote {counted(rows, 'row')} to {out}.")


def versions(
    file: ExperimentFile,
    use: Annotated[int | None, typer.Option(help="Make this version the current one.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the published versions, or go back to one."""
    import pandas as pd

    from dynamictrf.stages import versions as stage

    ws = open_workspace(file)
    if use is not None:
        stage.make_current(ws, use)
    current = stage.current_number(ws)
    manifests: list[stage.Manifest] = [
        stage.read_manifest(ws, number) | {"current": number == current}
        for number in stage.version_numbers(ws)
    ]
    if as_json:
        print(json.dumps(manifests))
    elif not manifests:
        notice(f"No version is published yet. Make one with: dynamictrf run {file}")
    else:
        rows = [
            {
                "": "*" if m["current"] else "",
                "version": m["version"],
                "created": m["created_at"],
                "router": m["chosen"],
                "validation GRE": m["validation"].get(m["chosen"]),
                "replies": m["counts"]["replies"],
                "moved": m["moved"]["changed"] if m["moved"] else "",
                "served by": ", ".join(m["served_models"]),
            }
            for m in manifests
        ]
        print(printable(pd.DataFrame(rows).round(2).to_string(index=False, na_rep="")))
        folder = next(stage.router_folder(ws, m, m["chosen"]) for m in manifests if m["current"])
        print(f"\n* is current. Its router: {folder}")
