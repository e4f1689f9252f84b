"""A table with an edge a row."""

import re
import sys
from collections.abc import Callable, Mapping, Sequence

from dynamictrf.console import counted
from dynamictrf.errors import UserError
from dynamictrf.readers.graphs.arrows import COMES_BEFORE, DEPENDS_ON
from dynamictrf.readers.graphs.delimited import Table
from dynamictrf.readers.graphs.header import Layout, a_dependency_a_row, find_layout
from dynamictrf.readers.graphs.headings import lists_dependencies, says_depends_on, words
from dynamictrf.readers.graphs.listing import (
    Listing,
    Numbering,
    ReadOptions,
    check_cells,
    quoted,
    some,
)

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum(me)?:?|gesamt:?", re.IGNORECASE)
_YES_NO = dict.fromkeys(("yes", "y", "true", "t", "x", "1"), True) | dict.fromkeys(
    ("no", "n", "false", "f", "0", ""), False
)
# Columns that say of each row whether it is one-way.
_ONE_WAY = {
    "type": {"directed": True, "undirected": False, "mutual": False},
    "direction": dict.fromkeys(("one-way", "one way", "oneway", "directed", "forward", "->"), True)
    | dict.fromkeys(("two-way", "two way", "twoway", "undirected", "both", "<->"), False),
    "oneway": _YES_NO,
    "directed": _YES_NO,
    "twoway": {word: not meaning for word, meaning in _YES_NO.items()},
    "bidirectional": {word: not meaning for word, meaning in _YES_NO.items()},
}


def read_edge_list(table: Table, options: ReadOptions) -> Listing:
    layout = find_layout(table, options)
    (u, v), width = layout.ends, len(layout.header)
    check_cells(width * len(table.rows), table.origin)
    heading = table.rows[layout.start - 1] if layout.start > layout.titles else None
    notes = list(layout.notes)
    if dependencies := lists_dependencies(layout.header[u]):
        for position in range(layout.start, len(table.rows)):
            fit_row(table, position, width)
        table, strangers = a_dependency_a_row(table, layout.header, layout.start, layout.ends)
        if strangers:
            notes.append(f"Needed, but with no row of their own: {some(strangers)}.")
    number, ends, kept, lone = Numbering(), [], [], []
    skipped = list(range(layout.titles))
    for position in range(layout.start, len(table.rows)):
        row = table.rows[position]
        if row == heading:  # Files that were joined repeat it.
            continue
        if len(row) != width:
            fit_row(table, position, width)
        if row[u] and row[v]:
            ends.append((number[row[u]], number[row[v]]))
            kept.append(position)
        elif name := _lone_node(table, position, layout):
            lone.append(number[name])
        else:
            skipped.append(position)

    names = list(number.names)
    # One copy of each text: a million triples have a few hundred relations.
    values = {
        name: [sys.intern(table.rows[position][n]) for position in kept]
        for n, name in enumerate(layout.header)
        if n not in layout.ends
    }
    lines = [table.lines[position] for position in kept]
    one_way = _one_way(values, lambda row: f"{table.origin}, line {lines[row]}", options)
    if skipped:
        texts = (" ".join(filter(None, table.rows[position])) for position in skipped)
        notes.append(f"Skipped {counted(len(skipped), 'line')} with no edge: {some(texts, 3)}.")
    if lone and not dependencies:
        notes.append(f"A name alone on its line is a node: {some((names[n] for n in lone), 3)}.")
    if hashed := [name for name in names if name[0] in "#%"]:
        notes.append(f"Read as names: {some(hashed, 3)}. A comment has a space after its sign.")
    arrow = COMES_BEFORE if dependencies else None
    if dependencies and says_depends_on(layout.header[u]) and not layout.needed_first:
        ends, arrow = [pair[::-1] for pair in ends], DEPENDS_ON
    return Listing(
        origin=table.origin,
        names=names,
        ends=ends,
        values=values,
        directed=any(one_way) if one_way else dependencies or layout.triples or None,
        arrow=arrow,
        relation=next(iter(values)) if layout.triples and len(values) == 1 else None,
        two_way=frozenset(row for row, one in enumerate(one_way) if not one),
        lines=lines,
        header=layout.header,
        semicolons=table.separator == ";",
        notes=notes,
    )


def fit_row(table: Table, position: int, width: int) -> None:
    """Pad a short row. A long one has a separator inside a cell, and no reading of it is safe."""
    row = table.rows[position]
    if any(row[width:]):
        raise UserError(
            f"{table.place(position)} has {len(row)} cells where the table has {width}: "
            f"{some(row)}.\nPut quotes around a name or number that holds the separator."
        )
    row.extend([""] * (width - len(row)))


def _lone_node(table: Table, position: int, layout: Layout) -> str | None:
    """The node of a row with one end; None for a total or a remark under the table."""
    row = table.rows[position]
    filled = [cell for cell in row if cell]
    name = row[layout.ends[0]] or row[layout.ends[1]]
    last_rows = position >= len(table.rows) - 5
    remark = len(filled) == 1 and (len(filled[0].split()) > 3 or re.search(r": |^\(", filled[0]))
    if _TOTAL.fullmatch(filled[0]) or (last_rows and (remark or not name)):
        return None
    if row[layout.ends[1]] and lists_dependencies(layout.header[layout.ends[0]]):
        return name  # a task that waits for no other
    indexed = min(layout.ends) > 0 and bool(row[0])
    if name and len(filled) == 1 + indexed and not re.search(r"[,;\t|]\S", name):
        return name
    raise UserError(
        f"{table.place(position)}: {quoted(' '.join(filled))} lacks one of an edge's two ends. "
        "Add it, or remove the line."
    )


def _one_way(
    values: Mapping[str, Sequence[str]], place: Callable[[int], str], options: ReadOptions
) -> list[bool]:
    for name, cells in values.items():
        meanings = _ONE_WAY.get("".join(words(name)), {})
        known = {cell for cell in set(cells) if cell.casefold() in meanings}
        # "Type" and "direction" may be about something else, such as a road's kind or bearing.
        if not any(cells if "" in meanings else known):
            continue
        odd = next((row for row, cell in enumerate(cells) if cell not in known), None)
        if odd is None:
            return [meanings[cell.casefold()] for cell in cells]
        if options.directed is None:
            raise UserError(
                f"{place(odd)}: {quoted(cells[odd])} under {quoted(name)} does not say whether the "
                f"edge is one-way.\nWrite one of {some(filter(None, meanings))}, or pass "
                "--directed or --undirected."
            )
    return []
