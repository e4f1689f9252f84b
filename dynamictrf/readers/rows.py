"""Rows in JSON Lines, a JSON array, CSV, xlsx or Parquet: reading them and writing them."""

import json
import math
import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import dropwhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dynamictrf.errors import UserError
from dynamictrf.readers.delimited import split_text, unfenced
from dynamictrf.readers.numbers import decimal_mark, plain_number
from dynamictrf.readers.spreadsheets import read_sheets
from dynamictrf.readers.text import read_bytes, read_text, some

if TYPE_CHECKING:
    import pandas as pd


Row = dict[str, Any]
Lines = Callable[[Path, str], Iterator[tuple[str, Row]] | None]
_BLANKS = re.compile(r"\s*+")
_HEADER = re.compile(
    r"^(?:(?=.*\btask\b)(?=.*\bnodes\b)|(?=(?:.*[,;\t|])?[ \"]*"
    r'(?:questions?(?:[ _]text)?|query|q(?=[ "]*[,;\t|][ "]*a\b))[ ":*?]*(?:[,;\t|]|$)))[^{\n]+$',
    re.IGNORECASE | re.MULTILINE,
)
_ANSWERS = re.compile(r"(?=.*[,;\t|]).*\banswers?\b", re.IGNORECASE)
# Headings of the known answer. Beside one, `answer` is what a model said in an earlier run.
_TRUTHS = (
    *("expected", "expected_answer", "expected_answers", "correct_answer", "gold", "gold_answer"),
    *("ground_truth", "ground_truths", "groundtruth", "ground_truth_answer", "gt_answer", "truth"),
    *("gold_answers", "golden_answer", "golden_answers", "reference_answer", "expected_output"),
    *("correct_answers", "ideal_answer", "target_answer", "right_answer"),
)
# Other headings for the fields of an own question, in the order in which they are taken.
_SPELLINGS = {
    "question": ("questions", "question_text", "query", "q"),
    "answer": (*("answers", "answer_s", *_TRUTHS, "reference", "a"),),
    "graph": ("graph_file",),
}
_DIGITS = re.compile(r"\d[\d.,]{0,30}")
_MIDNIGHT = re.compile(r"(?<=^\d{4}-\d\d-\d\d) 00:00:00$")
_NEXT_ROW = re.compile(r"\n(?=[ \t]*\{|[^\s\]}])")
_OBJECT_LINE = re.compile(r"^[ \t]*\{", re.MULTILINE)
_DECODER = json.JSONDecoder()
_FREE_TEXT = frozenset(
    {"id", "task", "trf", "reply", "answer", "difficulty", "question", "graph", "about", "match"}
) | {"split_key"}
_NUMBERS = frozenset({"nodes", "source", "target", "hosts", "layers", "hops", "correct", "tokens"})
_TITLE_ROWS = 20
_HEAD_THEM = "Head the columns `question` and `answer`, or `task`, `nodes` and `edges`."
_TWO_ANSWERS = (
    "`reference` may be the known answer, beside a model's `answer`, or only its source. "
    "Head it `ground_truth` or `source`."
)

_FORMULA_STARTS = ("=", "+", "-", "@")


def read_rows(path: Path) -> Iterator[tuple[str, Row]]:
    """Yield each row with its place, such as `q.jsonl, line 3`, for error messages."""
    for place, row in rows_or_faults(path):
        if isinstance(row, UserError):
            raise row
        yield place, row


def rows_or_faults(path: Path, lines: Lines | None = None) -> Iterator[tuple[str, Row | UserError]]:
    """Yield each row, or why it cannot be read. `lines` may read a text file instead."""
    if binary := {b"PAR1": _parquet_rows, b"PK\x03\x04": _sheet_rows}.get(_opening(path)):
        rows = binary(path)
    else:
        text = read_text(path)
        rows = (lines and lines(path, text)) or _text_rows(path, text)
    for place, row in rows:
        if isinstance(row, dict):
            names = _field_names(tuple(row))
            fields = dict(zip(names, row.values(), strict=True)) if names else row
            unclear = {"question", "answer", "reference"} <= fields.keys()
            yield place, UserError(f"{place}: {_TWO_ANSWERS}") if unclear else fields
        elif isinstance(row, UserError):
            yield place, row
        else:
            yield place, UserError(f"{place}: expected a JSON object in braces, not {shown(row)}.")


def has_header(text: str) -> bool:
    """Tell whether the text is a table with a column of questions."""
    header = _HEADER.search(text, 0, 10_000)
    headings = re.split(r"[,;\t|]", header[0]) if header else []
    names = _field_names(tuple(headings)) or headings
    return "question" in names


@lru_cache(maxsize=64)
def _field_names(headings: tuple[str, ...]) -> list[str] | None:
    """Respell the headings of a row with a question, such as `Expected answer:`, or return None."""
    names = [re.sub(r"[\W_]+", "_", heading.lower()).strip("_") or heading for heading in headings]
    numbered = "nodes" in names and "names" not in names
    truths = [name for name in _TRUTHS if name in names]
    if truths and not numbered:
        said = "earlier_answer" if "reply" in names else "reply"
        renamed = {name: f"other_{name}" for name in (*truths, "reference")}
        renamed |= {truths[0]: "answer", "answer": said}
        names = [renamed.get(name, name) for name in names]
    for name, spellings in _SPELLINGS.items():
        given = next((other for other in (name, *spellings) if other in names), None)
        if given and not numbered:
            names[names.index(given)] = name
    return names if "question" in names and tuple(names) != headings else None


def shown(value: object) -> str:
    """Spell a bad value as the file has it, cut to fit a message."""
    text = json.dumps(value, default=str, ensure_ascii=False)
    return text if len(text) <= 60 else f"{text[:57]}..."


def _opening(path: Path) -> bytes:
    if not path.is_file():  # Looking into a pipe would consume it.
        return b""
    with path.open("rb") as file:
        return file.read(4)


def _parquet_rows(path: Path) -> Iterator[tuple[str, Any]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            rows = (row for batch in file.iter_batches(1024) for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                yield f"{path}, row {number}", row
    except (pa.ArrowException, OSError, ValueError) as error:
        raise UserError(f"{path} is a damaged Parquet file. Write it again. ({error})") from None


def _sheet_rows(path: Path) -> Iterator[tuple[str, Any]]:
    """Read the one sheet of a workbook that has a header of questions."""
    headed = {}
    for name, table in read_sheets(read_bytes(path), path).items():
        lines = ("\t".join(row).replace("\n", " ")[:10_000] for row in table[:_TITLE_ROWS])
        if tops := [top for top, line in enumerate(lines) if _HEADER.match(line)]:
            headed[name] = table, tops[0]
    if not headed:
        raise UserError(f"{path} has no sheet with a header. {_HEAD_THEM}")
    if len(headed) > 1:
        raise UserError(
            f"{path} has rows on the sheets {some(headed)}. Keep one, or hide the rest."
        )
    [(table, top)] = headed.values()
    rows = [
        (f"{table.origin}, line {line}", [_MIDNIGHT.sub("", cell) for cell in cells])
        for line, cells in table.only(slice(top, None)).numbered()
    ]
    return _table_rows(rows, semicolons=False)


def _text_rows(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    text = unfenced(text)
    start = _skip_blanks(text, 0)
    if start == len(text) or text.startswith(("{", "["), start):
        return _json_rows(path, text, start)
    if header := _HEADER.search(text, 0, 10_000):
        # Blank out any title above the header, keeping the line numbers.
        text = "\n" * text.count("\n", 0, header.start()) + text[header.start() :]
        table = split_text(text, str(path), header[0])
        rows = [(f"{path}, line {line}", cells) for line, cells in table.numbered()]
        return _table_rows(rows, semicolons=table.separator == ";")
    if _ANSWERS.match(text, start):
        raise UserError(
            f"{path} has answers, but no column that is headed `question`. Head one so."
        )
    if not _OBJECT_LINE.search(text):
        first = shown(text[start : start + 80].partition("\n")[0])
        raise UserError(f"{path} is not JSON, and has no header: it begins {first}. {_HEAD_THEM}")
    return _json_rows(path, text, start)


def _json_rows(path: Path, text: str, start: int) -> Iterator[tuple[str, Any]]:
    """Read objects that follow each other, or stand in one array. One may span lines."""
    in_array = re.match(r"\[\s*+[{\]]", text[start : start + 1000]) is not None
    end = len(text.rstrip())
    if in_array and not text.endswith("]", 0, end):
        raise UserError(f"{path}: the JSON array has no closing bracket. Is the file cut short?")
    position, end = _skip_blanks(text, start + in_array), end - in_array
    line, counted_to, name = 1, 0, str(path)
    while position < end:
        line, counted_to = line + text.count("\n", counted_to, position), position
        try:
            row, position = _DECODER.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            cause = error.msg if isinstance(error, json.JSONDecodeError) else "too large a value"
            found = shown(text[position : position + 80].partition("\n")[0])
            row = UserError(
                f"{name}, line {line}: this is not valid JSON ({cause}): {found}\n"
                "Each line must hold one object, in braces and with double quotes."
            )
            following = _NEXT_ROW.search(text, position)
            position = following.end() if following else end
        yield f"{name}, line {line}", row
        position = _skip_blanks(text, position)
        if text.startswith(",", position):
            position = _skip_blanks(text, position + 1)


def _skip_blanks(text: str, position: int) -> int:
    blanks = _BLANKS.match(text, position)
    return blanks.end() if blanks else position


def _table_rows(
    table: list[tuple[str, list[str]]], *, semicolons: bool
) -> Iterator[tuple[str, Any]]:
    """Turn rows under a header into dicts. One cell's `2,5` settles another's `1,250`."""
    names = [name.strip().lower() for name in table[0][1]]
    names = _field_names(tuple(names)) or names
    if twice := [name for name in ("question", "answer") if names.count(name) > 1]:
        raise UserError(f"{table[0][0]}: two columns are headed `{twice[0]}`. Keep one.")
    numbers = dict.fromkeys(
        cell.strip()
        for _, cells in table[1:]
        for name, cell in zip(names, cells, strict=False)
        if name in _NUMBERS and _DIGITS.fullmatch(cell.strip())
    )
    usual = decimal_mark(numbers)
    for place, cells in table[1:]:
        if any(cells[len(names) :]):
            fault = UserError(
                f"{place}: {len(cells)} cells under {len(names)} headers. "
                "Put double quotes round a cell that holds a list or a comma."
            )
            yield place, fault
            continue
        row = {}
        for name, cell in zip(names, map(str.strip, cells), strict=False):
            if name in _NUMBERS and cell in numbers and not cell.isdigit():
                mark = decimal_mark([cell]) or usual
                mark = mark or (None if semicolons or "," in cell else "point")
                if mark is None and name != "correct" and plain_number(cell, "point"):
                    raise UserError(
                        f"{place}: {cell} {name} can be a fraction or over a thousand. "
                        f"Write it without the {'comma' if ',' in cell else 'point'}."
                    )
                cell = (mark and plain_number(cell, mark)) or cell
            row[name] = _value(name, cell)
        yield place, row


def _value(name: str, cell: str) -> Any:
    if not cell or name in _FREE_TEXT:
        return cell or None
    as_json = cell.lower().replace("none", "null").replace("nan", "null")
    try:
        return json.loads(cell if '"' in cell else as_json)  # Quoted names keep their spelling.
    except (ValueError, RecursionError):
        return cell


def write_table(frame: "pd.DataFrame", path: Path) -> None:
    """Write a table, without its index, in the format that the suffix names."""
    check_table_path(path)
    with replacing(path) as draft:
        _WRITERS[path.suffix.lower()](frame, draft)


def check_table_path(path: Path) -> None:
    """Refuse a path whose suffix names no format that `write_table` has."""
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
    """Spell a value for CSV: a list as JSON, and a would-be formula after an apostrophe."""
    value = _plain(value)
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return f"'{value}" if isinstance(value, str) and _is_formula(value) else value


def _is_formula(text: str) -> bool:
    """Tell whether a spreadsheet would run a text. Some skip blanks, or take wide signs."""
    seen = dropwhile(lambda char: unicodedata.category(char)[0] in "CZ", text)
    return unicodedata.normalize("NFKC", next(seen, "")).startswith(_FORMULA_STARTS)


def _write_jsonl(frame: "pd.DataFrame", path: Path) -> None:
    """Write JSON Lines. pandas' own writer rounds, which would change weights and so ids."""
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
