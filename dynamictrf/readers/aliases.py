"""The user's table of further names for a graph's nodes."""

from collections.abc import Sequence
from pathlib import Path

from dynamictrf.console import counted, notice
from dynamictrf.errors import UserError
from dynamictrf.graph.index import GraphIndex
from dynamictrf.readers.graphs.headings import words
from dynamictrf.readers.own_cells import is_unset, items_of
from dynamictrf.readers.spreadsheets import read_any_table
from dynamictrf.readers.text import clean, read_bytes, some

_KINDS = ("aka", "synonym", "nickname", "name", "label", "altlabel", "acronym", "abbreviation")
_PLURALS = frozenset({"aliases", *(f"{kind}s" for kind in _KINDS)})
_HEADINGS = _PLURALS | {"alias", *_KINDS}
_LAYOUT = "Each row needs a node and another name for it, under a header such as: node,alias"


def with_aliases(index: GraphIndex, path: Path | None, *, needed: bool = True) -> GraphIndex:
    """Return the index with the aliases in a table: each row has a node and its other names.

    A file that names none of the graph's nodes is refused, unless it is not `needed`.
    """
    if path is None:
        return index
    if not path.is_file():
        raise UserError(f"The file of aliases {path} does not exist.")
    data = read_bytes(path)
    return index.cached((data, needed), lambda: _aliased(index, data, path, needed))


def _aliased(index: GraphIndex, data: bytes, path: Path, needed: bool) -> GraphIndex:
    table = read_any_table(data, path)
    if (width := int(table.widths.max(initial=0))) < 2:
        raise UserError(f"{path} needs two columns. {_LAYOUT}")
    rows = [row + [""] * (width - len(row)) for row in table]
    column = max(range(width), key=lambda at: _fit(index, [row[at] for row in rows]))
    nodes = [index.names.called(row[column]) for row in rows]
    first = next((at for at, found in enumerate(nodes) if found), 0)
    top = next((at for at in range(first) if _alias_columns(rows[at], column)), None)
    header = [""] * width if top is None else rows[top]
    unheaded = (at for at in range(width) if at != column and not header[at])
    columns = [*_alias_columns(header, column), *unheaded]
    aliases = [
        (alias, node)
        for row, found in zip(rows, nodes, strict=True)
        for node in found
        for at in columns
        for alias in _names(row[at], header[at])
    ]
    if not aliases:
        if needed:
            examples = some(index.graph.names[:3])
            raise UserError(
                f"{path} has an alias for none of the graph's nodes, such as {examples}. {_LAYOUT}"
            )
        return index
    if unread := [name for at, name in enumerate(header) if name and at not in (column, *columns)]:
        notice(f"{path.name}: no aliases are taken from the columns {some(unread)}.")
    below = range((top or 0) + 1, len(rows))  # Any first row may be a header.
    if strangers := [rows[at][column] for at in below if not nodes[at]]:
        skipped = counted(len(strangers), "row")
        notice(f"{path.name}: skipped {skipped}. The graph has no {some(strangers)}.")
    return index.with_aliases(aliases)


def _fit(index: GraphIndex, cells: Sequence[str]) -> tuple[int, int]:
    """Count the cells that name a node, and then those of them that are no row's number."""
    known = [cell for cell in cells if index.names.called(cell)]
    return len(known), sum(not cell.isdigit() for cell in known)


def _alias_columns(header: Sequence[str], nodes: int) -> list[int]:
    """Return the columns that are headed as other names, apart from the column of `nodes`."""
    headed = (at for at, name in enumerate(header) if _HEADINGS.intersection(words(name)))
    return [at for at in headed if at != nodes]


def _names(cell: str, heading: str) -> list[str]:
    """Split a cell into names. A name may have a comma, unless the heading is a plural."""
    if is_unset(clean(cell)):
        return []
    is_list = bool(_PLURALS.intersection(words(heading)))
    return items_of(cell, "alias", lambda _: False, is_list=is_list)
