"""`dynamictrf grade`: grade replies that came from anywhere."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from dynamictrf.console import counted, notice


def grade(
    file: Annotated[Path, typer.Argument(help="Rows of a question's fields plus `reply`.")],
) -> None:
    """Grade each reply in a file, and print one JSON line for each."""
    from dynamictrf.formats.question_files import read_replies
    from dynamictrf.problems import grading

    # A bad row stops the command before it prints, so that output is never partial.
    verdicts = [grading.grade(question, reply) for question, reply in read_replies(file)]
    for verdict in verdicts:
        print(json.dumps(asdict(verdict)))
    correct = sum(verdict.correct for verdict in verdicts)
    notice(f"{correct:,} of {counted(len(verdicts), 'reply', 'replies')} correct.")
