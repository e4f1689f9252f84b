"""Writing a table as Parquet, CSV or JSON Lines."""

import json
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dynamictrf.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_table(frame: "pd.DataFrame", path: Path) -> None:
    """The suffix picks the format. The index is not written."""
    check_table_path(path)
    with replacing(path) as draft:
        _WRITERS[path.suffix.lower()](frame, draft)


def check_table_path(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise UserError(f"Cannot tell the format of {path}. End it in {', '.join(_WRITERS)}.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft that becomes `path` once complete, so that a failure harms no older file."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from None


def _write_parquet(frame: "pd.DataFrame", path: Path) -> None:
    frame.to_parquet(path, index=False, compression="zstd")


def _write_csv(frame: "pd.DataFrame", path: Path) -> None:
    cells = frame.rename(columns=_cell)
    for column in cells.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"]):
        cells[column] = cells[column].map(_cell, na_action="ignore")
    # Excel reads UTF-8 only with a BOM. Ending rows in CRLF makes the writer quote a lone CR.
    cells.to_csv(
        path, index=False, encoding="utf-8-sig", errors="backslashreplace", lineterminator="\r\n"
    )


def _cell(value: Any) -> Any:
    """Lists become JSON, and text that a spreadsheet would run as a formula gains a quote."""
    value = _plain(value)
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value


def _write_jsonl(frame: "pd.DataFrame", path: Path) -> None:
    """pandas' own writer rounds to ten digits, which would change weights and so ids."""
    names = [str(name) for name in frame.columns]
    cells = frame.astype(object).mask(frame.isna())
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for row in cells.itertuples(index=False, name=None):
            record = dict(zip(names, map(_plain, row), strict=True))
            file.write(json.dumps(record, default=str) + "\n")


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


_WRITERS: dict[str, Callable[["pd.DataFrame", Path], None]] = {
    ".parquet": _write_parquet,
    ".csv": _write_csv,
    ".jsonl": _write_jsonl,
}
