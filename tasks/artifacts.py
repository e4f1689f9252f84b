"""What a run shows in the Prefect UI: its artifacts and its log.

A private run shows figures and task labels, but no picture and no text from a provider or a file.
"""

import base64
import json
import logging
import re
from contextlib import suppress
from pathlib import Path
from typing import cast
from uuid import UUID

import pandas as pd
from prefect import get_run_logger
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)
from prefect.exceptions import MissingContextError

from dynamictrf.console import NOTICES
from dynamictrf.evaluation.table import markdown_text
from dynamictrf.tasks.privacy import http_statuses, is_private

_MOST_ROWS = 200
_MARKUP = re.compile(r"<|\][(:]")
# The packages whose notices report only on the run itself. Those of others may quote a user's file.
_LOGGED_WHEN_PRIVATE = ("flows", "tasks", "storage")


class _RunLogHandler(logging.Handler):
    """Copies each notice to the log of the current flow run or task run."""

    def emit(self, record: logging.LogRecord) -> None:
        if not is_private() or Path(record.pathname).parent.name in _LOGGED_WHEN_PRIVATE:
            with suppress(MissingContextError):
                get_run_logger().info("%s", record.getMessage())


NOTICES.addHandler(_RunLogHandler())


def show_markdown(experiment: str, name: str, markdown: str) -> None:
    """Show Markdown whose labels the caller has escaped. Its first line describes it."""
    summary = markdown.partition("\n")[0][:200]
    create_markdown_artifact(markdown, key=_key(experiment, name), description=summary)


def show_text(experiment: str, name: str, *paragraphs: str) -> None:
    """Show plain text, in which nothing is taken for Markdown."""
    show_markdown(experiment, name, "\n\n".join(map(markdown_text, paragraphs)))


def show_table(experiment: str, name: str, table: pd.DataFrame, description: str) -> None:
    """Show the first rows of a table, under a description in plain text."""
    if len(table) > _MOST_ROWS:
        description += f" The first {_MOST_ROWS} of {len(table):,} rows."
    rows = json.loads(table.head(_MOST_ROWS).to_json(orient="records"))
    rows = [{column: _inert(cell) for column, cell in row.items()} for row in rows]
    create_table_artifact(rows, key=_key(experiment, name), description=markdown_text(description))


def _inert(cell: object) -> object:
    """Escape a cell that holds a tag, a link or an image, which Prefect's older UI would render.

    Other cells stay as they are, because its newer UI would show the backslashes.
    """
    return markdown_text(cell) if isinstance(cell, str) and _MARKUP.search(cell) else cell


def show_failures(experiment: str, name: str, table: pd.DataFrame) -> None:
    """Show a table of failed calls. A private run cuts each `reason` down to its HTTP status."""
    description = "Calls that were given up."
    if is_private():
        table = table.assign(reason=table["reason"].map(http_statuses))
        description += " The status command has the reasons in full."
    show_table(experiment, name, table, description)


def show_picture(experiment: str, name: str, png: bytes, caption: str) -> None:
    """Show a picture of a generated graph. A private run shows none.

    It goes in a Markdown artifact, because an image artifact prints its whole data URL.
    """
    if not is_private():
        image = f"![{name}](data:image/png;base64,{base64.b64encode(png).decode()})"
        show_markdown(experiment, name, f"{markdown_text(caption)}\n\n{image}")


class LiveProgress:
    """A progress bar in the UI."""

    def __init__(self, experiment: str, name: str) -> None:
        self._id = cast(UUID, create_progress_artifact(0.0, key=_key(experiment, name)))

    def update(self, share: float, description: str) -> None:
        with suppress(Exception):  # A server that is briefly away must not stop the buying.
            update_progress_artifact(self._id, round(100 * share, 1), description)


def _key(experiment: str, name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", f"{experiment}-{name}".lower()).strip("-")
