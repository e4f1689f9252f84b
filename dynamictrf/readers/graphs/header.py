"""Where an edge list starts, and which columns are its two ends or its dependencies."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from dynamictrf.errors import UserError
from dynamictrf.graph.graph import Texts
from dynamictrf.readers.graphs.headings import (
    find_column,
    is_common_heading,
    is_description,
    is_index,
    is_weight,
    label_rank,
    lists_dependencies,
    may_be_labels,
    may_head_a_column,
    named_ends,
    triple_ends,
    twin_ends,
    words,
)
from dynamictrf.readers.graphs.listing import Listing, ReadOptions
from dynamictrf.readers.graphs.relations import are_triples
from dynamictrf.readers.graphs.task_lists import Rows, task_column
from dynamictrf.readers.graphs.weights import DATE
from dynamictrf.readers.numbers import is_blank, is_number
from dynamictrf.readers.table import Table
from dynamictrf.readers.text import quoted, some

MAX_TITLE_ROWS = 20
_SAMPLE = 2000


@dataclass(frozen=True)
class Layout:
    """Where a table has its edges."""

    start: int  # the first row that is an edge
    titles: int  # rows above the header, or above the first edge
    header: list[str]  # all different; made up where the table has none
    ends: tuple[int, int]
    notes: list[str]
    triples: bool  # head, relation and tail, which have a direction
    needed_first: bool  # whether the arrows, as written, run from a dependency


def find_layout(table: Table, options: ReadOptions) -> Layout:
    """Find the header and the ends, or refuse a table that has two readings."""
    rows = table[:_SAMPLE]
    named = None if options.header is False else named_header(rows)
    top = _first_full_row(rows, table.separator) if named is None else named
    if len(rows[0]) < _usual_width(rows) and _may_be_counts(rows[0], rows[1:]):
        top = max(top, 1)
    headed = True if named is not None else options.header
    if headed is None and options.columns:
        headed = not options.columns.replace(",", "").replace(" ", "").isdigit() or None
    notes = []
    if headed is None and (headed := _is_header(table.only(slice(top, None)))):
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
    """Find the ends of triples under no header, or under one whose words say nothing."""
    if options.format == "triples" and len(header) > 2:
        return 0, 2
    if options.format or not all(DATE.fullmatch(c) for row in body for c in row[3:] if c):
        return None
    if len(header) < 3 or is_index(header[0]) or is_weight(header[2]):
        return None
    if not _only_numbers_columns(header) and (
        twin_ends(header) or _label_comes_last(header) or is_common_heading(header[1])
    ):
        return None
    indexed = _is_serial(body) and not _is_numeric(body, 2)
    return (0, 2) if not indexed and are_triples(body) else None


def _only_numbers_columns(header: Sequence[str]) -> bool:
    """Tell whether a header is made up, by us or by a tool: `V1,V2,V3` or `_c0,_c1,_c2`."""
    return len({heading.rstrip("0123456789") for heading in header}) == 1


def _label_comes_last(header: Sequence[str]) -> bool:
    """Tell whether three headings are such as `person,film,role` or `user,friend,status`."""
    return label_rank(header[1]) is None and (
        label_rank(header[2]) is not None
        or is_description(header[2])
        or list(map(is_common_heading, header[:3])) == [True, True, False]
    )


def named_header(rows: Rows) -> int | None:
    """Find the first row with words such as From and To, unless those are nodes elsewhere."""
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


def _is_header(table: Table) -> bool:
    """Tell whether the first row is a header, though it has no words such as From and To.

    Words above a column of numbers are a header, and a row whose names come again is an edge.
    Where it could be either, the user must say.
    """
    first, *body = table[:_SAMPLE]
    if not body or (len(first) > _usual_width(body) and is_number(first[-1])):
        return False
    numeric = [_is_numeric(body, n) for n in range(len(first))]
    filled = [cell for cell in first if cell]
    if filled == list(map(str, range(len(filled)))) and (not first[0] or not any(numeric[:2])):
        return True  # pandas' default column names
    worded = [c for n, c in enumerate(first) if numeric[n] and not (is_number(c) or is_blank(c))]
    below = table.cells[(table.cells != table.cells[0]).any(axis=1)]
    again = [bool(code and (below[:, :3] == code).any()) for code in table.cells[0, :3]]
    titled = any(
        label_rank(cell) is not None and table.cells[0, n] not in below[:, n]
        for n, cell in enumerate(first[:100])
        if n > 1
    )
    # In "service,database", one heading may be a node's name. In a triple, "eats" is no heading.
    ends = zip(first[: 2 if len(first) == 2 else 1], again, strict=False)
    heading = any(_is_heading(cell) for cell, seen in ends if not seen)
    # So may one in "app,db,port" or "app,db,notes", where a later column has a heading too.
    later = [cell for cell in first[2:] if cell]
    heading |= any(cell in worded for cell in later) and not all(again[:2])
    heading |= may_head_a_column(first[0]) and not (again[0] or all(map(may_be_labels, later)))
    if any(again[:2]) and not titled:
        if any(map(is_weight, worded)) or not (heading or _may_be_counts(first, body)):
            return any(map(is_weight, worded))
    elif worded or (not any(again) and all(map(is_common_heading, filled[:2]))):
        return True
    elif twins := twin_ends(first):
        return not any(words(c)[:1] == words(first[twins[0]])[:1] for row in body for c in row)
    elif not _may_be_counts(first, body) and not titled and (any(again) or _is_data(first, body)):
        return False
    raise UserError(
        f"{table.place(0)}: {some(filled, 3)} may be a header or an edge.\n"
        "Pass --header or --no-header, or head the columns as in: from,to"
    )


def _is_data(row: Sequence[str], body: Rows) -> bool:
    """Tell whether a row reads as "Ann likes Bo", has a weight, or has signs as others do."""
    if [cell.lstrip('"')[:1].isupper() for cell in row] == [True, False, True]:
        return not _is_heading(row[0])
    if len(row) == 3 and is_number(row[2]) and not any(map(_is_heading, row)):
        return True
    below = {cell for each in body for cell in each[: len(row)]}
    if all(len(cell) == 1 for each in (row, *body) for cell in each[:1]):
        # `A,B` above `C,D` starts the alphabet, and `X,Y` is no part of it.
        letters = [ord(cell) for cell in below if len(cell) == 1]
        return any(map(is_number, row)) or any(abs(ord(row[0]) - n) <= 2 for n in letters)
    stems = {cell.rstrip("0123456789_ ") for cell in row}
    if all(may_head_a_column(s) and not any(c.startswith(s) for c in below) for s in stems):
        return False  # `id1,id3` above `u1,u2`
    shapes = set(map(_shape, below))
    signed = (cell for cell in row if re.search(r"[\d@/]|\w\.\w", cell))
    return not any(map(_is_heading, row)) and any(_shape(cell) in shapes for cell in signed)


def _shape(cell: str) -> str:
    """Reduce a name to its kinds of character: `n1` and `host17` are alike, and `10.0.0.1` not."""
    if sign := re.search("@|/.*/", cell):
        return sign[0][0]
    plain = re.sub(r"[\W_]+", ".", re.sub(r"\d+", "0", re.sub(r"[^\W\d_]+", "a", cell)))
    return "".join(sorted(set(plain)))


def doubtful_heading(listing: Listing) -> int | None:
    """Return the node that may be only a heading, though the first row was read as an edge.

    In `app,db` above `web,db`, one name comes again. The other does not, and is a word for a kind
    of node, or alone in being written in lower case.
    """
    first, later = listing.pairs[:1].ravel().tolist(), listing.pairs[1:_SAMPLE].ravel().tolist()
    if listing.header_ruled_out or not later:
        return None
    if any(
        is_number(cells[0]) or cells[0] in filter(None, cells[1:_SAMPLE])
        for cells in listing.values.values()
    ):
        return None
    cases = {name[:1].islower() for name in Texts.of(listing.names).take(later)}
    for node in first:
        name = listing.names[node]
        is_odd = name.isalpha() and name.islower() and cases == {False}
        if (is_odd or may_head_a_column(name)) and node not in listing.pairs[1:]:
            return int(node)
    return None


def _is_heading(cell: str) -> bool:
    """Tell whether a cell is a common heading, as "task" and `a.name` are and "task 1" is not."""
    is_property = cell.endswith((".name", ".id", ".title", ".label", ".email"))
    return is_property or (is_common_heading(cell) and not any(map(str.isdigit, cell)))


def _may_be_counts(first: Sequence[str], body: Rows) -> bool:
    """Tell whether the row could be the "5 8" that announces five nodes and eight edges."""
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
    """Return the ends that the header names or, failing that, the two columns of names."""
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
    plain = len(used) == 2 or (
        len(used) == 3 and (used[2] not in texts or _label_comes_last([header[n] for n in used]))
    )
    if shared or (plain and (alike or v == u + 1)):
        return u, v
    if alike and len(texts) in (0, 1) and not indexed:
        return u, v
    raise UserError(
        f"{table.origin}: it is not clear which two of {some(header)} are an edge's ends.\n"
        f"Choose them by name or position, as in --columns {u + 1},{v + 1}."
    )
