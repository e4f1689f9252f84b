"""Where an edge list starts, and which columns are its two ends or its dependencies."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dynamictrf.errors import UserError
from dynamictrf.readers.graphs.delimited import Table
from dynamictrf.readers.graphs.headings import (
    find_column,
    is_index,
    is_weight,
    lists_dependencies,
    named_ends,
    names_a_task,
    triple_ends,
    twin_ends,
    words,
)
from dynamictrf.readers.graphs.listing import ReadOptions, quoted, some
from dynamictrf.readers.graphs.numbers import is_blank, is_number
from dynamictrf.readers.graphs.relations import are_triples

Rows = Sequence[Sequence[str]]

MAX_TITLE_ROWS = 20
_SAMPLE = 2000


def task_column(origin: str, header: Sequence[str], body: Rows, needs: int) -> int:
    """The column that the dependencies refer to or, if that holds ids, the names beside them."""
    key = _key_column(header, body, needs)
    if key is not None and not is_index(header[key]):
        return key
    columns = [n for n in _others(header, needs) if not is_index(header[n])]
    if key is not None:
        ids = len(_cells(body, key))
        columns = [n for n in columns if len(_cells(body, n)) >= ids] or [key]
    columns = [n for n in columns if names_a_task(header[n])] or columns
    if not columns or (len(columns) > 1 and key is None):
        raise UserError(
            f"{origin}: it is not clear which of {some(header)} names the tasks.\n"
            f"Give the dependencies' column and then the tasks', as in --columns {needs + 1},1."
        )
    return columns[0]


def a_dependency_a_row(
    table: Table, header: Sequence[str], start: int, ends: tuple[int, int]
) -> tuple[Table, list[str]]:
    """A cell may list several tasks or none, by name or by id. Also gives those with no row."""
    (u, v), heading, body = ends, table.rows[start - 1], table.rows[start:]
    tasks = {row[v]: row[v] for row in body}
    if (key := _key_column(header, body, u)) is not None:
        tasks = {row[key]: row[v] for row in body} | tasks
    split = Table(table.origin, table.rows[:start], table.lines[:start], table.separator)
    strangers: dict[str, None] = {}
    for row, line in zip(body, table.lines[start:], strict=True):
        for needed in [row[u]] if row[u] in tasks or row == heading else _listed(row[u]):
            name = needed and tasks.get(needed, "" if is_blank(needed) else needed)
            if name and needed not in tasks and row != heading:
                strangers[name] = None
            split.rows.append([*row[:u], name, *row[u + 1 :]])
            split.lines.append(line)
    return split, list(strangers)


def _key_column(header: Sequence[str], body: Rows, needs: int) -> int | None:
    """The column that holds the most of the dependencies. On a tie, not a bare row counter."""
    needed = {name for cell in _cells(body, needs) for name in (cell, *_listed(cell))}
    found = {n: len(needed & _cells(body, n)) for n in _others(header, needs)}

    def rank(n: int) -> tuple[int, bool, bool]:
        return found[n], names_a_task(header[n]), "id" in words(header[n])

    return max(filter(found.get, found), key=rank, default=None)


def _others(header: Sequence[str], needs: int) -> list[int]:
    return [n for n, name in enumerate(header[:100]) if n != needs and not is_weight(name)]


def _cells(body: Rows, column: int) -> set[str]:
    return {row[column] for row in body if len(row) > column and not is_blank(row[column])}


def _listed(cell: str) -> Iterator[str]:
    return map(str.strip, re.split("[,;|]", cell))


@dataclass(frozen=True)
class Layout:
    start: int  # the first row that is an edge
    titles: int  # rows above the header, or above the first edge
    header: list[str]  # all different; made up where the table has none
    ends: tuple[int, int]
    notes: list[str]
    triples: bool  # head, relation and tail, which have a direction
    needed_first: bool  # whether the arrows, as written, run from a dependency


def find_layout(table: Table, options: ReadOptions) -> Layout:
    rows = table.rows[:_SAMPLE]
    named = None if options.header is False else named_header(rows)
    top = _first_full_row(rows, table.separator) if named is None else named
    if len(rows[0]) < _usual_width(rows) and _may_be_counts(rows[0], rows[1:]):
        top = max(top, 1)
    headed = True if named is not None else options.header
    if headed is None and options.columns:
        headed = not options.columns.replace(",", "").replace(" ", "").isdigit() or None
    if headed is None:
        headed = _is_header(rows[top], rows[top + 1 :])
    notes = []
    if headed is None:
        notes.append(f"{table.place(top)} is read as an edge. If it is a header, pass --header.")
    elif headed and named is None and options.header is None:
        notes.append(f"{table.place(top)} is read as a header. If it is not, pass --no-header.")
    start = top + bool(headed)
    body = rows[start:]
    if headed:
        # R's write.table gives the column of row names no heading at all.
        unheaded = all(len(row) == len(rows[top]) + 1 for row in body) and _is_serial(body)
        header = _distinct([""] * unheaded + rows[top])
    else:
        header = [f"column {n + 1}" for n in range(_usual_width(body))]
    if options.columns:
        ends = _chosen_ends(table, header, options.columns)
        needed_first = lists_dependencies(header[ends[0]])
        if lists_dependencies(header[ends[1]]) and not needed_first:
            ends = ends[1], ends[0]
        return Layout(start, top, _indexed(header, ends, body), ends, notes, False, needed_first)
    if not named_ends(header) and (bare := _bare_triples(header, body, options)):
        if not options.format:
            notes.append(
                "The columns are read as head, relation and tail. "
                "If the first two are an edge's ends, pass --columns 1,2."
            )
        return Layout(start, top, header, bare, notes, True, False)
    ends = _evident_ends(table, header, body)
    triples = triple_ends(header) == ends or options.format == "triples"
    if not triples and {"head", "tail"} <= {*words(header[ends[0]]), *words(header[ends[1]])}:
        u, v = (quoted(header[n]) for n in ends)
        notes.append(f"A one-way edge runs from {u} to {v}. If it does not, pass --reverse.")
    # "prerequisite,course" reads from left to right, as "depends on,service" does not.
    needed_first = (
        ends[0] < ends[1] and re.match("(?i)prereq|dependency", header[ends[0]]) is not None
    )
    return Layout(start, top, _indexed(header, ends, body), ends, notes, triples, needed_first)


def _indexed(header: list[str], ends: tuple[int, int], body: Rows) -> list[str]:
    if header[0] == "column 1" and min(ends) > 0 and _is_serial(body):
        return ["index", *header[1:]]
    return header


def _bare_triples(
    header: Sequence[str], body: Rows, options: ReadOptions
) -> tuple[int, int] | None:
    """The ends of triples under no header, or under one whose words say nothing."""
    if options.format == "triples" and len(header) > 2:
        return 0, 2
    if options.format or any(any(row[3:]) for row in body):
        return None
    if len(header) < 3 or is_index(header[0]) or is_weight(header[2]):
        return None
    if header[0] != "column 1" and twin_ends(header):
        return None
    indexed = _is_serial(body) and not _is_numeric(body, 2)
    return (0, 2) if not indexed and are_triples(body) else None


def named_header(rows: Rows) -> int | None:
    """The first row with words such as From and To, unless those are nodes in other rows."""
    for top, row in enumerate(rows[:MAX_TITLE_ROWS]):
        ends = named_ends(row)
        if not ends or any(map(is_number, row)):
            continue
        others = (other for other in rows[:_SAMPLE] if other != row)
        if not {row[n] for n in ends} & {c for other in others for c in other} or (
            top == 0 and len(row) > 2
        ):
            return top
    return None


def _usual_width(rows: Rows) -> int:
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return widths.most_common(1)[0][0] if widths else 2


def _first_full_row(rows: Rows, separator: str | None) -> int:
    """Skip titles: rows with one cell, or of words where the table has another width."""
    width = _usual_width(rows)
    below = {cell for row in rows[MAX_TITLE_ROWS:] for cell in row}
    for top, row in enumerate(rows[:MAX_TITLE_ROWS]):
        filled = [cell for cell in row if cell]
        later = below.union(*rows[top + 1 : MAX_TITLE_ROWS])
        odd = len(row) != width or filled[0].endswith(":")
        # "Old Town Mill 3" is an edge whose first name lacks its quotes.
        beyond = [cell for cell in filled[2:] if not is_number(cell)] * is_number(filled[-1])
        prose = odd and not later & {*filled[:2], *beyond} and not is_number(filled[0])
        lone = len(filled) < 2 and (separator != " " or len(row[0]) > 20 or top == 0)
        if not (prose and len(filled) > 1) and not lone:
            return top
    return 0


def _is_header(first: Sequence[str], body: Rows) -> bool | None:
    """None where nothing speaks for either reading."""
    if not body:
        return False
    if _may_be_counts(first, body):
        return None
    if len(first) > _usual_width(body) and is_number(first[-1]):  # a name with a space in it
        return False
    numeric = [_is_numeric(body, n) for n in range(len(first))]
    counting = [cell for cell in first if cell] == [
        str(n) for n in range(len(first) - (not first[0]))
    ]
    if counting and (not first[0] or not any(numeric[:2])):  # pandas' default column names
        return True
    known = {cell for row in body for cell in row}
    if set(first[:2]) & known - {""}:
        return any(numeric[n] and is_weight(c) and not is_number(c) for n, c in enumerate(first))
    if any(numeric[n] and not is_number(c) and not is_blank(c) for n, c in enumerate(first)):
        return True
    if any(map(is_number, first)):
        return False
    twins = twin_ends(first)
    if twins and not any(words(c)[:1] == words(first[twins[0]])[:1] for c in known):
        return True
    return None


def _may_be_counts(first: Sequence[str], body: Rows) -> bool:
    """Whether the row could be the "5 8" that announces five nodes and eight edges."""
    if list(first[1:]) != [str(len(body))] or not re.fullmatch("[0-9]{1,9}", first[0]):
        return False
    ends = {cell for row in body for cell in row[:2]}
    return all(re.fullmatch("[0-9]{1,9}", end) and int(end) <= int(first[0]) for end in ends)


def _is_numeric(body: Rows, column: int) -> bool:
    cells = [row[column] for row in body[:200] if len(row) > column and not is_blank(row[column])]
    return bool(cells) and 10 * sum(map(is_number, cells)) >= 8 * len(cells)


def _is_serial(body: Rows) -> bool:
    first = [row[0] for row in body]
    return any(first == [str(n + base) for n in range(len(body))] for base in (0, 1))


def _distinct(header: Sequence[str]) -> list[str]:
    seen: dict[str, None] = {}
    for n, heading in enumerate(header):
        name = heading or f"Unnamed: {n}"
        while name in seen:
            name += f" ({n + 1})"
        seen[name] = None
    return list(seen)


def _chosen_ends(table: Table, header: Sequence[str], columns: str) -> tuple[int, int]:
    found = [find_column(header, name, table.origin, "--columns") for name in columns.split(",")]
    if len(set(found)) != 2 or len(found) != 2:
        raise UserError(f"--columns {columns} must name two different columns, as in From,To.")
    return found[0], found[1]


def _evident_ends(table: Table, header: Sequence[str], body: Rows) -> tuple[int, int]:
    if ends := named_ends(header):
        if lists_dependencies(header[ends[0]]) and "successor" not in words(header[ends[1]]):
            return ends[0], task_column(table.origin, header, body, ends[0])
        return ends
    if header[0] != "column 1" and (ends := twin_ends(header)):
        return ends
    cells = [{row[n] for row in body if len(row) > n} - {""} for n in range(min(len(header), 100))]
    used = [n for n, values in enumerate(cells) if values or not body]
    if len(used) > 2:
        used = [n for n in used if not is_index(header[n])]
    texts = [n for n in used if not _is_numeric(body, n)]
    if len(used) < 2 or (len(used) == 2 and used[1] not in texts and is_weight(header[used[1]])):
        raise UserError(
            f"{table.origin} has no two columns of nodes.\n"
            "An edge list has an edge a line, such as: Depot,Mill,4"
        )
    u, v = used[:2]
    indexed = u == 0 and len(used) > 2 and len(body) > 1 and _is_serial(body)
    if len(texts) == 2 and (indexed or header[0] != "column 1" or texts == [u, v]):
        return texts[0], texts[1]
    alike = (u in texts) == (v in texts)
    shared = bool(cells[u] & cells[v]) and not (indexed and len(used) > 3)
    plain = len(used) == 2 or (len(used) == 3 and used[2] not in texts)
    if shared or (plain and (alike or v == u + 1)):
        return u, v
    if alike and len(texts) in (0, 1) and not indexed:
        return u, v
    raise UserError(
        f"{table.origin}: it is not clear which two of {some(header)} are an edge's ends.\n"
        f"Choose them by name or position, as in --columns {u + 1},{v + 1}."
    )
