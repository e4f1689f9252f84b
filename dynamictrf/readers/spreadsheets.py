"""Excel workbooks, Parquet files and DataFrames, as tables of text."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dynamictrf.errors import UserError, unknown
from dynamictrf.graph import kernels as pc
from dynamictrf.graph.graph import Texts
from dynamictrf.readers.delimited import split_text
from dynamictrf.readers.limits import (
    MAX_CELLS,
    MAX_DOCUMENT_BYTES,
    MAX_GRAPH_BYTES,
    MAX_ROWS,
    check_cells,
    check_count,
)
from dynamictrf.readers.safe_xml import check_xml
from dynamictrf.readers.table import Table, encode_texts
from dynamictrf.readers.text import clean, decode, too_large


def read_any_table(data: bytes, path: Path) -> Table:
    """Read a workbook's first sheet, a Parquet file or delimited text, as the content says."""
    if data.startswith(b"PK\x03\x04"):
        return next(iter(read_sheets(data, path).values()), Table.of(str(path), []))
    if data.startswith(b"PAR1") and b"\x00" in data:
        return read_parquet(data, path)
    return split_text(decode(data, path), str(path))


def read_sheets(data: bytes, path: Path, sheet: str | None = None) -> dict[str, Table]:
    """Read the sheet of that name, or all that are not hidden."""
    from openpyxl import load_workbook

    with _parsing(path, "an .xlsx workbook"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions that a graph does not need
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_DOCUMENT_BYTES:
                raise too_large(path, MAX_DOCUMENT_BYTES, unpacked=True)
            for member in archive.infolist():
                check_xml(archive.read(member), str(path))
        book = load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        sheets = {page.title: page for page in book.worksheets}
        if sheet is not None:
            if sheet not in sheets:
                raise UserError(f"{path}: {unknown('sheet', sheet, sheets)}")
            return {sheet: _sheet_table(sheets[sheet], path)}
        shown = (page for page in sheets.values() if page.sheet_state == "visible")
        return {page.title: _sheet_table(page, path) for page in shown}


def _sheet_table(page: Any, path: Path) -> Table:
    origin, rows, cells_read = f"{path}, sheet {page.title}", {}, 0
    page.reset_dimensions()  # Writers often state them wrongly.
    for line, row in enumerate(page.iter_rows(), 1):
        cells_read += len(row)
        check_count(line, "rows", origin)
        check_cells(cells_read, origin)
        if any(cells := [_cell_text(cell) for cell in row]):
            rows[line] = cells
    # A sheet stores no blank cells at a row's end, and its table may start in any column.
    margin = min((next(n for n, c in enumerate(row) if c) for row in rows.values()), default=0)
    width = max(map(len, rows.values()), default=0)
    check_cells(width * len(rows), origin)
    padded = ((line, row[margin:] + [""] * (width - len(row))) for line, row in rows.items())
    return Table.of(origin, padded)


def _cell_text(cell: Any) -> str:
    text = _text(cell.value)
    if text.isdigit() and re.fullmatch("00+", cell.number_format or ""):  # 7 shown as 007
        return text.zfill(len(cell.number_format))
    return text


def read_parquet(data: bytes, path: Path) -> Table:
    """Read the columns that hold no lists, with their names as the first row."""
    import pyarrow.parquet as pq

    with _parsing(path, "a Parquet file"):
        facts = pq.read_metadata(io.BytesIO(data))
        groups = [facts.row_group(n) for n in range(facts.num_row_groups)]
        rows = max(facts.num_rows, sum(group.num_rows for group in groups))
        check_count(rows, "rows", str(path), MAX_ROWS)
        check_cells(rows * facts.num_columns, str(path), MAX_CELLS)
        if sum(group.total_byte_size for group in groups) > MAX_GRAPH_BYTES:
            raise too_large(path, MAX_GRAPH_BYTES, unpacked=True)
        flat = [item.name for item in facts.schema.to_arrow_schema() if not item.type.num_fields]
        # As dictionaries, so that one long text in every row is held once.
        stored = pq.ParquetFile(io.BytesIO(data), read_dictionary=flat).read(flat, False)
        columns = dict(zip(stored.column_names, stored.columns, strict=True))
        if "__index_level_0__" in columns:  # pandas stores its index last
            columns = {"": columns.pop("__index_level_0__")} | columns
        return _of_columns(str(path), list(columns), list(columns.values()))


def read_frame(frame: Any, origin: str) -> Table:
    """Read a pandas DataFrame. An index of names, as a matrix has, is its first column."""
    check_count(len(frame), "rows", origin, MAX_ROWS)
    if frame.index.dtype.kind not in "iu" or any(frame.index.names):
        frame = frame.reset_index(names=[name or "" for name in frame.index.names])
    columns = [
        column.map(_text, na_action="ignore") if column.dtype == object else column
        for _, column in frame.items()
    ]
    arrays = [pa.chunked_array([pa.array(column)]) for column in columns]
    return _of_columns(origin, list(map(str, frame.columns)), arrays)


def _of_columns(origin: str, header: list[str], columns: list[pa.ChunkedArray]) -> Table:
    """Build a table from Arrow columns, spelling each distinct value once."""
    if not any(header):
        return Table.of(origin, [])
    encoded = [column.dictionary_encode().combine_chunks() for column in columns]
    spelled = [_spelled(column.dictionary) for column in encoded]
    texts, (top, *known) = encode_texts([Texts(map(clean, header)).array, *spelled])
    cells = np.empty((len(encoded[0]) + 1, len(header)), np.int32)
    cells[0] = top
    for n, (column, codes) in enumerate(zip(encoded, known, strict=True)):
        cells[1:, n] = np.append(codes, 0)[column.indices.cast("int32").fill_null(-1).to_numpy()]
    widths = np.full(len(cells), len(header), np.int32)
    return Table(origin, texts, cells, widths, np.arange(len(cells))).only(cells.any(axis=1))


def _spelled(values: pa.Array) -> pa.Array:
    if pa.types.is_float32(values.type):  # Widening 0.1 would spell it with 17 digits.
        values = values.cast("string")
    if str(values.type) in ("string", "large_string") or pa.types.is_integer(values.type):
        values.validate(full=True)
        return pc.utf8_trim_whitespace(values.cast("large_string"))
    return Texts(map(_text, values.to_pylist())).array


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}" if value == value else ""
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    return "" if value is None else str(value).strip()


@contextmanager
def _parsing(path: Path, kind: str) -> Iterator[None]:
    """Turn what openpyxl and pyarrow raise on a damaged file, of any type, into a UserError."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error)[:100]}"
        raise UserError(f"{path} cannot be read as {kind} ({cause}). Save it as CSV.") from None
