"""Adjacency matrices: as a table, or in a Matrix Market file."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from dynamictrf.errors import UserError
from dynamictrf.readers.graphs.header import MAX_TITLE_ROWS, named_header
from dynamictrf.readers.graphs.headings import named_ends
from dynamictrf.readers.graphs.listing import Listing, ReadOptions
from dynamictrf.readers.limits import check_cells, check_count
from dynamictrf.readers.numbers import is_blank, is_number, parse_numbers
from dynamictrf.readers.table import Table
from dynamictrf.readers.text import clean, quoted, some

_ZERO = re.compile(r"[-+]?(0+[.,]?0*|[.,]0+)([eE][-+]?\d+)?")
_ONE = re.compile(r"1([.,]0*)?([eE]\+?0+)?")
_SPELLED = {"true": "1", "x": "1", "false": "0", "inf": "", "infinity": "", "∞": ""}

_BANNER = re.compile(
    r"\s*%+MatrixMarket\s+matrix\s+(coordinate|array)\s+(real|double|integer|pattern)"
    r"\s+(general|symmetric)\s",
    re.IGNORECASE,
)
_COMMENT = re.compile(r"^[ \t]*%.*", re.MULTILINE)
# SciPy reads a number up to its first odd character, so that 0,5 would be 0.
_ODD = re.compile(
    r"(?<!\S)(?!(?:-?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|-?inf|nan)(?!\S))\S+", re.I | re.A
)


@dataclass(frozen=True)
class Square:
    """An adjacency matrix, with its entries as written."""

    names: list[str]
    cells: list[list[str]]  # rows and columns both in the order of `names`
    lines: list[int]


def find_square(table: Table, options: ReadOptions) -> Square | None:
    """Return the matrix that the table holds, or None if it is an edge list."""
    forced = options.format == "matrix"
    if not forced and (options.format or options.columns):
        return None
    if not forced and named_header(table[:2000]) is not None and table[0][0]:
        return None
    for top in range(min(MAX_TITLE_ROWS, len(table) - 1)):
        square = _labelled(table, top, forced) or _two_sided(table, top, forced)
        if square := square or _unlabelled(table, top, forced):
            return square
        row = table[top]
        if len(row) == len(table[-1]) and sum(map(bool, row)) > 1:  # not a title
            if square := _unlabelled(table, top + 1, forced, names=row):
                return square
            break
    if forced:
        raise UserError(
            f"{table.origin} is not a square matrix. Give it the same names, in its first row "
            "and in its first column."
        )
    return None


def _labelled(table: Table, top: int, forced: bool) -> Square | None:
    """Find a matrix that has the same names in its first row and its first column."""
    head = table[top]
    if len(table) - top > 2 * len(head) + 5:
        return None
    body = table[top + 1 :]
    rows = [clean(row[0]) for row in body]
    cornerless = len(head) == len(body) and max(map(len, body)) > len(head)
    columns = [clean(cell) for cell in head[not cornerless :]]
    while columns and not columns[-1]:
        columns.pop()
    numeric = all(_is_entry(cell) for row in body for cell in row[1:20])
    if len(columns) < 2 or (is_number(head[0]) and not cornerless):
        return None
    if sorted(rows) != sorted(columns) or len(set(rows)) < len(rows):
        folded = {name.casefold() for name in rows} & {name.casefold() for name in columns}
        indexed = columns == ["0", "1", "2"][: len(columns)]  # an edge list from pandas
        if not indexed and (numeric or not head[0]) and len(folded) > max(1, len(columns) // 2):
            odd = set(rows) ^ set(columns)
            raise UserError(
                f"{table.place(top)} starts a matrix whose rows and columns differ, or repeat a "
                f"name: {some(sorted(odd) or rows)}.\nMake them agree, or pass --format edges."
            )
        return None
    if not (numeric or forced or not head[0]):
        return None
    size, order = len(rows), {name: n for n, name in enumerate(rows)}
    for n, row in enumerate(body):
        if any(row[size + 1 :]) or (table.separator == " " and len(row) <= size):
            raise UserError(
                f"{table.place(top + 1 + n)} has {len(row) - 1} entries for {size} nodes. "
                "Give it one for each."
            )
    cells = [(body[order[name]] + [""] * size)[1 : size + 1] for name in columns]
    return Square(columns, cells, [table.lines[top + 1 + order[name]] for name in columns])


def _two_sided(table: Table, top: int, forced: bool) -> Square | None:
    """Find a grid of ticks between two kinds of node, such as workers and jobs."""
    head = table[top]
    columns = [clean(cell) for cell in head[1:]]
    if len(columns) < 2 or not all(columns) or any(map(is_number, head)) or named_ends(head):
        return None
    below, fits = table.only(slice(top + 1, None)), _is_entry if forced else _is_tick
    if not all(len(row) == len(head) and all(map(fits, row[1:])) for row in below):
        return None
    body = below[:]
    names = [*(clean(row[0]) for row in body), *columns]
    if len(set(names) - {""}) < len(names) or (
        not forced and all(map(is_number, names[: len(body)]))
    ):
        return None
    check_cells(len(names) ** 2, table.origin)
    absent = "" if any(is_blank(cell) for row in body for cell in row) else "0"
    cells = [[absent] * len(body) + row[1:] for row in body]
    cells += [[absent] * len(names)] * len(columns)
    return Square(names, cells, [*below.lines, *[table.lines[top]] * len(columns)])


def _is_tick(cell: str) -> bool:
    return _SPELLED.get(cell.casefold(), cell) in ("0", "1", "0.0", "1.0") or is_blank(cell)


def _unlabelled(table: Table, top: int, forced: bool, names: Sequence[str] = ()) -> Square | None:
    """Find a square of numbers, under a row of names or none."""
    size = len(table) - top
    if size != len(table[top]) or (names and len(set(names) - {""}) != size):
        return None
    body = table[top:]
    if not all(len(row) == size and all(map(_is_entry, row[:20])) for row in body):
        return None
    hollow = all(is_blank(row[n]) or _ZERO.fullmatch(row[n]) for n, row in enumerate(body))
    if not (forced or (hollow and size > 2) or (size > 4 and not names)):
        return None
    if size == 3 and not forced:
        raise UserError(
            f"{table.origin} can be three weighted edges or a 3 x 3 matrix. "
            "Pass --format edges or --format matrix."
        )
    return Square([*map(clean, names)] or [*map(str, range(size))], body, [*table.lines[top:]])


def _is_entry(cell: str) -> bool:
    return is_number(cell) or is_blank(cell) or cell.casefold() in _SPELLED


def _same_number(one: str, other: str) -> bool:
    try:
        return float(one.replace(",", ".")) == float(other.replace(",", "."))
    except ValueError:
        return False


def read_square(square: Square, origin: str, options: ReadOptions, semicolons: bool) -> Listing:
    """List a matrix's edges. Where blanks mark the missing ones, a zero is an edge."""
    spelling = {
        cell: _SPELLED.get(cell.casefold(), "" if is_blank(cell) else cell)
        for cell in set().union(*square.cells)
    }
    cells = [[spelling[cell] for cell in row] for row in square.cells]
    if all(row[u].casefold() == "x" for u, row in enumerate(square.cells)):  # crossed out
        cells = [[*row[:u], "", *row[u + 1 :]] for u, row in enumerate(cells)]
    zeros = {cell for cell in spelling.values() if _ZERO.fullmatch(cell)}
    binary = all(_ONE.fullmatch(cell) for cell in set(spelling.values()) - zeros - {""})
    above = {cell for u, row in enumerate(cells) for cell in row[u + 1 :]}
    below = {cell for u, row in enumerate(cells) for cell in row[:u]}
    written = set().union(*(half for half in (above, below) if half != {""}))
    zero_is_edge = options.zero == "edge" if options.zero else "" in written and not binary
    absent = {""} if zero_is_edge else zeros | {""}
    symmetric = all(
        cell == (mirror := cells[v][u]) or {cell, mirror} <= absent or _same_number(cell, mirror)
        for u, row in enumerate(cells)
        for v, cell in enumerate(row[:u])
    )
    ends = [
        (u, v)
        for u, row in enumerate(cells)
        for v, cell in enumerate(row)
        if cell not in absent and not (u == v and cell in zeros) and not (symmetric and v < u)
    ]
    check_count(len(ends), "edges", origin)
    notes = []
    if written & zeros and not binary and not options.zero:
        reading, other = ("an edge of weight 0", "none") if zero_is_edge else ("no edge", "edge")
        notes.append(f"A 0 in the matrix is read as {reading}. If it is not, pass --zero {other}.")
    triangular = above <= absent or below <= absent
    if not (symmetric or triangular) and options.directed is None:
        notes.append("The matrix is not symmetric, so each edge runs from its row to its column.")
    return Listing(
        origin=origin,
        names=square.names,
        ends=ends,
        values={} if binary and not zero_is_edge else {"weight": [cells[u][v] for u, v in ends]},
        directed=False if symmetric else None if triangular else True,
        two_way=range(len(ends) if symmetric else 0),
        lines=[square.lines[u] for u, _ in ends],
        semicolons=semicolons,
        notes=notes,
    )


def read_matrix_market(text: str, origin: str, options: ReadOptions) -> Listing:
    """Read a Matrix Market file. Nodes are named from 1, and a listed zero is an edge."""
    from scipy.io import mminfo, mmread

    text = text.lstrip()
    banner = _BANNER.match(text)
    if not banner:
        raise UserError(
            f"{origin}, line 1: expected a real, integer or pattern matrix, general or symmetric, "
            "as in: %%MatrixMarket matrix coordinate real general"
        )
    form, field, symmetry = (part.lower() for part in banner.groups())
    check_count(text.count("\n"), "lines", origin)
    body = _COMMENT.sub("", text).partition("\n")[2]
    if "," in body or options.decimal == "comma":
        body = _with_decimal_points(body, origin, options)
    body = re.sub(r"(?<!\S)\+", "", body)
    if odd := _ODD.search(body):
        line = body.count("\n", 0, odd.start()) + 2
        raise UserError(f"{origin}, line {line}: {quoted(odd[0])} is not a number. Correct it.")
    kind = "pattern" if field == "pattern" else "real"
    data = f"%%MatrixMarket matrix {form} {kind} {symmetry}\n{body}\n".encode()
    symmetric = symmetry == "symmetric"
    try:
        size, columns, entries, *_ = mminfo(io.BytesIO(data))
        if size != columns:
            raise UserError(f"{origin} is {size} x {columns}, and an adjacency matrix is square.")
        check_count(size, "nodes", origin)
        check_count(entries // 2 if form == "array" else entries, "entries", origin)
        matrix: Any = mmread(io.BytesIO(data)) if size else None
    except (ValueError, OverflowError, RuntimeError) as error:
        raise UserError(f"{origin} is not valid Matrix Market. {error} Correct it.") from None
    names = [str(n + 1) for n in range(size)]
    if matrix is None:
        return Listing(origin, [], [], {})
    if form == "array":
        cells = [list(map(str, row)) for row in matrix.tolist()]
        return read_square(
            Square(names, cells, [1] * size), origin, replace(options, decimal=None), False
        )
    # The mirror images of a symmetric file's entries come after them.
    rows, targets, values = (part[:entries].tolist() for part in (*matrix.coords, matrix.data))
    return Listing(
        origin=origin,
        names=names,
        ends=list(zip(rows, targets, strict=True)),
        values={} if field == "pattern" else {"weight": list(map(str, values))},
        directed=not symmetric,
        two_way=range(entries if symmetric else 0),
    )


def _with_decimal_points(body: str, origin: str, options: ReadOptions) -> str:
    cells = re.findall(r"\S*[.,]\S*", body)
    numbers = iter(parse_numbers(cells, lambda _: origin, options.decimal, False))
    return re.sub(r"\S*[.,]\S*", lambda _: str(next(numbers)), body)
