"""Tables with a task a row, and a column that lists what each task depends on."""

import re
from collections.abc import Iterator, Sequence

from dynamictrf.errors import UserError
from dynamictrf.readers.graphs.headings import is_index, is_weight, names_a_task, words
from dynamictrf.readers.numbers import is_blank
from dynamictrf.readers.table import Table
from dynamictrf.readers.text import some

Rows = Sequence[Sequence[str]]


def task_column(origin: str, header: Sequence[str], body: Rows, needs: int) -> int:
    """Return the column that dependencies refer to or, if it holds ids, the names beside it."""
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
    table: Table, header: Sequence[str], ends: tuple[int, int]
) -> tuple[Table, list[str]]:
    """Split cells that list several tasks, by name or id. Also return the tasks with no row."""
    (u, v), body = ends, [row + [""] * (len(header) - len(row)) for row in table]
    tasks = {row[v]: row[v] for row in body}
    if (key := _key_column(header, body, u)) is not None:
        tasks = {row[key]: row[v] for row in body} | tasks
    split, strangers = [], dict[str, None]()
    for row, line in zip(body, table.lines.tolist(), strict=True):
        for needed in [row[u]] if row[u] in tasks else _listed(row[u]):
            name = needed and tasks.get(needed, "" if is_blank(needed) else needed)
            if name and needed not in tasks:
                strangers[name] = None
            split.append((line, [*row[:u], name, *row[u + 1 :]]))
    return Table.of(table.origin, split, table.separator), list(strangers)


def _key_column(header: Sequence[str], body: Rows, needs: int) -> int | None:
    """Return the column that holds most dependencies. On a tie, avoid a bare row counter."""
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
