"""The user's file of further names for a graph's nodes."""

import re
from collections.abc import Sequence
from pathlib import Path

from dynamictrf.console import counted, notice
from dynamictrf.errors import UserError
from dynamictrf.graph.index import GraphIndex
from dynamictrf.readers.delimited import split_text
from dynamictrf.readers.text import read_text, some


def with_aliases(index: GraphIndex, path: Path | None, *, needed: bool = True) -> GraphIndex:
    """Return the index with the aliases in a table: each row has a node and its other names.

    A file that names none of the graph's nodes is refused, unless it is not `needed`.
    """
    if path is None:
        return index
    if not path.is_file():
        raise UserError(f"The file of aliases {path} does not exist.")
    text = read_text(path)
    return index.cached((text, needed), lambda: _aliased(index, text, path, needed))


def _aliased(index: GraphIndex, text: str, path: Path, needed: bool) -> GraphIndex:
    rows = list(split_text(text, str(path)))
    if max(map(len, rows), default=0) < 2:
        raise UserError(f"{path} needs two columns: a node, then another name for it.")
    nodes = [[index.names.called(cell) for cell in [*row, ""][:2]] for row in rows]
    column = max((0, 1), key=lambda at: sum(bool(found[at]) for found in nodes))
    aliases = [
        (alias, node)
        for row, found in zip(rows, nodes, strict=True)
        for alias in _names([*row[:column], *row[column + 1 :]])
        for node in found[column]
    ]
    if not aliases:
        if needed:
            raise UserError(
                f"{path} names none of the graph's nodes, such as {some(index.graph.names[:3])}. "
                "Each row needs a node, then another name for it."
            )
        return index
    # The first row may be a header.
    if strangers := [row[0] for row, found in zip(rows, nodes, strict=True) if not found[column]][
        not nodes[0][column] :
    ]:
        notice(f"{path.name}: {counted(len(strangers), 'row')} name no node: {some(strangers)}.")
    return index.with_aliases(aliases)


def _names(cells: Sequence[str]) -> list[str]:
    return [name.strip() for cell in cells for name in re.split("[;|\n]", cell) if name.strip()]
