"""A table with an edge a row."""

import re
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from dynamictrf.console import counted
from dynamictrf.errors import UserError
from dynamictrf.graph import kernels as pc
from dynamictrf.graph.graph import Ids, Texts, first_seen
from dynamictrf.readers.graphs.arrows import COMES_BEFORE, DEPENDS_ON
from dynamictrf.readers.graphs.collector import node_names
from dynamictrf.readers.graphs.header import Layout, find_layout
from dynamictrf.readers.graphs.headings import (
    are_roles,
    is_description,
    lists_dependencies,
    name_column,
    says_depends_on,
    words,
)
from dynamictrf.readers.graphs.listing import Listing, ReadOptions, cleaned
from dynamictrf.readers.graphs.task_lists import a_dependency_a_row
from dynamictrf.readers.table import Table
from dynamictrf.readers.text import quoted, some

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum(me)?:?|gesamt:?", re.IGNORECASE)
_YES_NO = dict.fromkeys(("yes", "y", "true", "t", "x", "1"), True) | dict.fromkeys(
    ("no", "n", "false", "f", "0", ""), False
)
_NO_YES = {word: not meaning for word, meaning in _YES_NO.items()}
# Columns that say of each row whether it is one-way.
_ONE_WAY = {
    "type": {"directed": True, "undirected": False, "mutual": False},
    "direction": dict.fromkeys(("one-way", "one way", "oneway", "directed", "forward", "->"), True)
    | dict.fromkeys(("two-way", "two way", "twoway", "undirected", "both", "<->"), False),
    "oneway": _YES_NO,
    "directed": _YES_NO,
    "twoway": _NO_YES,
    "bidirectional": _NO_YES,
    "mutual": _NO_YES,
    "reciprocal": _NO_YES,
}


def read_edge_list(table: Table, options: ReadOptions) -> Listing:
    """Read a table's rows as edges, and its other columns as their values."""
    layout = find_layout(table, options)
    (u, v), notes = layout.ends, list(layout.notes)
    skipped = table[: layout.titles]
    table = rows_below(table, layout.start, len(layout.header), layout.start > layout.titles)
    if dependencies := lists_dependencies(layout.header[u]):
        table, strangers = a_dependency_a_row(table, layout.header, layout.ends)
        if strangers:
            notes.append(f"Needed, but with no row of their own: {some(strangers)}.")
    cells = np.column_stack([table.codes(u), table.codes(v)])
    is_edge, lone = cells.all(axis=1), []
    for position in np.flatnonzero(~is_edge).tolist():
        if name := _lone_node(table, position, layout):
            lone.append(name)
        else:
            skipped.append(table[position])
            cells[position] = 0
    named = cells > 0
    nodes, first = first_seen(cells[named])
    names, same = cleaned(table.texts.at(cells[named][first]))
    cells[named] = same[nodes]
    ends, table = cells[is_edge], table.only(is_edge)

    naming = [n for end in (u, v) if (n := name_column(layout.header, end)) is not None]
    attributes = {"id": names} if len(naming) == 2 else {}
    if attributes:
        names = _named(names, ends, [table.column(n) for n in naming])
    others = [
        n for n in range(len(layout.header)) if n not in (u, v, *(naming if attributes else ()))
    ]
    values = {layout.header[n]: table.column(n) for n in others}
    only = next(iter(values)) if layout.triples and len(values) == 1 else ""
    one_way = _one_way(values, table.place, options)
    if skipped:
        texts = (" ".join(filter(None, row)) for row in skipped)
        notes.append(f"Skipped {counted(len(skipped), 'line')} with no edge: {some(texts, 3)}.")
    if lone and not dependencies:
        notes.append(f"A name alone on its line is a node: {some(lone, 3)}.")
    if hashed := names.array.filter(pc.match_substring_regex(names.array, "^[#%]")).to_pylist():
        notes.append(f"Read as names: {some(hashed, 3)}. A comment has a space after its sign.")
    arrow = COMES_BEFORE if dependencies else None
    if dependencies and says_depends_on(layout.header[u]) and not layout.needed_first:
        ends, arrow = ends[:, ::-1], DEPENDS_ON
    headings = layout.header[u], layout.header[v]
    return Listing(
        origin=table.origin,
        names=names,
        ends=ends,
        values=values,
        directed=bool(one_way.any()) if len(one_way) else dependencies or layout.triples or None,
        arrow=arrow,
        relation=None if is_description(only) else only or None,
        attributes=attributes,
        roles=headings if are_roles(*headings) else None,
        two_way=np.flatnonzero(~one_way),
        lines=table.lines,
        header=layout.header,
        headings=headings,
        header_ruled_out=layout.start > layout.titles or options.header is False,
        semicolons=table.separator == ";",
        notes=notes,
    )


def _named(ids: Texts, ends: Ids, columns: list[Texts]) -> Texts:
    """Return the names that two columns give the ids at the edges' ends."""
    nodes: dict[str, dict[str, str]] = {key: {} for key in ids}
    for side, column in zip(ends.T, columns, strict=True):
        pairs = zip(ids.take(side), column, strict=True)
        nodes |= {key: {"name": name} for key, name in pairs if name}
    return Texts(node_names(nodes, made_up=True))


def rows_below(table: Table, start: int, width: int, headed: bool = True) -> Table:
    """Return the rows from `start` on, less the repeats of the header that joined files have.

    A row that is too wide has a separator inside a cell, and no reading of it is safe.
    """
    body = table.only(slice(start, None))
    if headed:
        body = body.only((body.cells != table.cells[start - 1]).any(axis=1))
    for position in np.flatnonzero(body.cells[:, width:].any(axis=1))[:1].tolist():
        row = body[position]
        raise UserError(
            f"{body.place(position)} has {len(row)} cells where the table has {width}: "
            f"{some(row)}.\nPut quotes around a name or number that holds the separator."
        )
    return body


def _lone_node(table: Table, position: int, layout: Layout) -> str | None:
    """Return the node of a row with one end, or None for a total or a remark under the table."""
    row = table[position] + [""] * len(layout.header)
    filled = [cell for cell in row if cell]
    name = row[layout.ends[0]] or row[layout.ends[1]]
    last_rows = position >= len(table) - 5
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
    values: Mapping[str, Texts], place: Callable[[int], str], options: ReadOptions
) -> NDArray[np.bool_]:
    """Return whether each row is one-way, if a column says so, and otherwise nothing."""
    for name, column in values.items():
        heading = "".join(words(name))
        if not (meanings := _ONE_WAY.get(heading)):
            continue
        distinct, codes = column.distinct()
        cells = distinct[:]
        odd = [cell for cell in cells if cell.casefold() not in meanings]
        # "Direction" may be a road's bearing, and DIRECTED a type of edge between people and films.
        labels = heading == "type" and (any(odd) or "DIRECTED" in cells)
        if labels or not (any(cells) if "" in meanings else len(odd) < len(cells)):
            continue
        if not odd:
            return np.array([meanings[cell.casefold()] for cell in cells])[codes]
        if options.directed is None:
            row = int((codes == cells.index(odd[0])).argmax())
            raise UserError(
                f"{place(row)}: {quoted(odd[0])} under {quoted(name)} does not say whether the "
                f"edge is one-way.\nWrite one of {some(filter(None, meanings))}, or pass "
                "--directed or --undirected."
            )
    return np.zeros(0, bool)
