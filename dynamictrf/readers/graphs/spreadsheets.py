"""Excel workbooks and Parquet files, as tables of text."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dynamictrf.errors import UserError, unknown
from dynamictrf.readers.graphs.delimited import Table
from dynamictrf.readers.graphs.header import named_header
from dynamictrf.readers.graphs.listing import MAX_GRAPH_BYTES, check_cells, check_count, some
from dynamictrf.readers.graphs.markup import check_xml
from dynamictrf.readers.text import too_large


def read_sheets(data: bytes, path: Path, sheet: str | None = None) -> dict[str, Table]:
    """The sheet of that name, or all that are not hidden."""
    from openpyxl import load_workbook

    with _parsing(path, "an .xlsx workbook"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions that a graph does not need
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_GRAPH_BYTES:
                raise too_large(path, MAX_GRAPH_BYTES, unpacked=True)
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


def read_workbook(data: bytes, path: Path, sheet: str | None) -> Table:
    """The sheet with the edges."""
    tables = read_sheets(data, path, sheet)
    if sheet is not None:
        return tables[sheet]
    wide = [n for n, t in tables.items() if any(sum(map(bool, row)) > 1 for row in t.rows)]
    likely = [name for name in wide if named_header(tables[name].rows) is not None] or wide
    if len(likely) > 1:
        raise UserError(
            f'{path} has tables on the sheets {some(likely)}.\nChoose with --sheet "{likely[0]}".'
        )
    return tables[likely[0]] if likely else Table(str(path), [], [])


def _sheet_table(page: Any, path: Path) -> Table:
    table, cells_read = Table(f"{path}, sheet {page.title}", [], []), 0
    page.reset_dimensions()  # Writers often state them wrongly.
    for line, row in enumerate(page.iter_rows(), 1):
        cells_read += len(row)
        check_count(line, "rows", table.origin)
        check_cells(cells_read, table.origin)
        cells = [_cell_text(cell) for cell in row]
        if any(cells):
            table.rows.append(cells)
            table.lines.append(line)
    # A sheet stores no blank cells at a row's end, and its table may start in any column.
    margin = min((next(n for n, c in enumerate(row) if c) for row in table.rows), default=0)
    width = max(map(len, table.rows), default=0)
    check_cells(width * len(table.rows), table.origin)
    table.rows[:] = [row[margin:] + [""] * (width - len(row)) for row in table.rows]
    return table


def _cell_text(cell: Any) -> str:
    text = _text(cell.value)
    if text.isdigit() and re.fullmatch("00+", cell.number_format or ""):  # 7 shown as 007
        return text.zfill(len(cell.number_format))
    return text


def read_parquet(data: bytes, path: Path) -> Table:
    import pyarrow.parquet as pq

    with _parsing(path, "a Parquet file"):
        facts = pq.read_metadata(io.BytesIO(data))
        groups = [facts.row_group(n) for n in range(facts.num_row_groups)]
        rows = max(facts.num_rows, sum(group.num_rows for group in groups))
        check_count(rows, "rows", str(path))
        check_cells(rows * facts.num_columns, str(path))
        if sum(group.total_byte_size for group in groups) > MAX_GRAPH_BYTES:
            raise too_large(path, MAX_GRAPH_BYTES, unpacked=True)
        flat = [item.name for item in facts.schema.to_arrow_schema() if not item.type.num_fields]
        # As dictionaries, so that one long text in every row is held once.
        stored = pq.ParquetFile(io.BytesIO(data), read_dictionary=flat).read(flat, False)
        columns = dict(zip(stored.column_names, map(_column_texts, stored.columns), strict=True))
    if "__index_level_0__" in columns:  # pandas stores its index last
        columns = {"": columns.pop("__index_level_0__")} | columns
    body = [list(row) for row in zip(*columns.values(), strict=True)]
    lines = [0, *(n for n, row in enumerate(body, 1) if any(row))]
    header = [name.strip() for name in columns]
    return Table(str(path), [header, *filter(any, body)] if any(header) else [], lines)


def _column_texts(column: Any) -> list[str]:
    texts: list[str] = []
    for chunk in column.chunks:
        if hasattr(chunk, "dictionary"):
            known = [_text(value) for value in chunk.dictionary.to_pylist()]
            texts += ["" if n is None else known[n] for n in chunk.indices.to_pylist()]
        elif str(chunk.type) == "float":  # Widening 0.1 would spell it with 17 digits.
            texts += map(_text, chunk.cast("string").to_pylist())
        else:
            texts += map(_text, chunk.to_pylist())
    return texts


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}" if value == value else ""
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    return "" if value is None else str(value).strip()


@contextmanager
def _parsing(path: Path, kind: str) -> Iterator[None]:
    """openpyxl and pyarrow raise errors of every type on a damaged file."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error)[:100]}"
        raise UserError(f"{path} cannot be read as {kind} ({cause}). Save it as CSV.") from None
