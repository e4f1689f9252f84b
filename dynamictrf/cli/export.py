"""`export`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from dynamictrf.cli.arguments import ExperimentFile, open_workspace
from dynamictrf.console import counted, notice


def export(
    file: ExperimentFile,
    table: Annotated[Literal["questions", "replies", "preferences", "results"], typer.Argument()],
    out: Annotated[Path, typer.Argument(help="A .parquet, .csv or .jsonl file.")],
) -> None:
    """Write the probe's questions, replies or preferences, or the results."""
    from dynamictrf.formats.question_files import write_questions
    from dynamictrf.formats.tables import check_table_path, write_table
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
