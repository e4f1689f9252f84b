"""What a run shows in the Prefect UI."""

import base64
import json
import logging
import re
from contextlib import suppress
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

_MOST_ROWS = 200


class _ToRunLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(MissingContextError):
            get_run_logger().info("%s", record.getMessage())


NOTICES.addHandler(_ToRunLog())


def show_markdown(experiment: str, name: str, text: str) -> None:
    summary = text.partition("\n")[0][:200]
    create_markdown_artifact(text, key=_key(experiment, name), description=summary)


def show_table(experiment: str, name: str, table: pd.DataFrame, description: str) -> None:
    if len(table) > _MOST_ROWS:
        description += f" The first {_MOST_ROWS} of {len(table):,} rows."
    rows = json.loads(table.head(_MOST_ROWS).to_json(orient="records"))
    create_table_artifact(rows, key=_key(experiment, name), description=description)


def show_picture(experiment: str, name: str, png: bytes, caption: str) -> None:
    """As markdown, because an image artifact prints its whole data URL."""
    data = base64.b64encode(png).decode()
    show_markdown(experiment, name, f"{caption}\n\n![{name}](data:image/png;base64,{data})")


class LiveProgress:
    def __init__(self, experiment: str, name: str) -> None:
        self._id = cast(UUID, create_progress_artifact(0.0, key=_key(experiment, name)))

    def update(self, share: float, description: str) -> None:
        with suppress(Exception):  # A server that is briefly away must not stop the buying.
            update_progress_artifact(self._id, round(100 * share, 1), description)


def _key(experiment: str, name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", f"{experiment}-{name}".lower()).strip("-")
