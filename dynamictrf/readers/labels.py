"""The classes of a graph's nodes, from a node attribute or from a file."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product, takewhile
from pathlib import Path
from statistics import median

from dynamictrf.console import counted
from dynamictrf.errors import UserError
from dynamictrf.readers.delimited import split_text
from dynamictrf.readers.graphs import SimpleGraph
from dynamictrf.readers.table import Table
from dynamictrf.readers.text import quoted, read_text, some

_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"})
_CLASS_HEADINGS = ("class", "category", "community", "group", "modularity_class", "y")
_NODE_HEADINGS = frozenset({"node", "node_id", "id", "name", "vertex"})
_INDEX = re.compile(r"|index|unnamed: \d+|level_\d+")
_NUMBER = re.compile(r"-?\d{1,15}(\.\d{1,15})?")
_FEATURE_COLUMNS = 50  # A line with more blanks than this is a .content file's.
_CLASSES_LISTED = 20


@dataclass(frozen=True)
class Labels:
    """The class of each node that has one."""

    classes: Mapping[str, int]  # node name -> class number
    names: tuple[str, ...]  # class number -> the class's name
    notes: tuple[str, ...]  # the numbering, and what was left out, for the user to read


def read_labels(source: str, graph: SimpleGraph) -> Labels:
    """Read the nodes' classes, and number them, since names would tell a model too much."""
    notes: list[str] = []
    if Path(source).exists() and not (Path(source).is_dir() and source in graph.attributes):
        given = _from_file(Path(source), graph, notes)
    elif source in graph.attributes:
        values = zip(graph.names, graph.attributes[source], strict=True)
        given = {name: _class_name(value or "") for name, value in values}
    else:
        attributes = ", ".join(graph.attributes) or "none"
        raise UserError(
            f"--labels {source!r} is neither a file nor a node attribute. "
            f"The graph's attributes are: {attributes}."
        )
    named = {name: label for name, label in given.items() if label}
    order = sorted(set(named.values()), key=_numbers_first)
    if not 2 <= len(order) < len(named):
        raise UserError(
            f"{source} gives {counted(len(order), 'class', 'classes')} to "
            f"{counted(len(named), 'node')}. Pass labels with two or more classes that nodes share."
        )
    if unlabelled := [name for name in graph.names if name not in named]:
        notes.append(
            f"No label for {counted(len(unlabelled), 'node')} ({some(unlabelled)}): "
            "shown without a class, and never asked about."
        )
    listed = [f"{number} = {label}" for number, label in enumerate(order[:_CLASSES_LISTED])]
    if order != [str(number) for number in range(len(order))]:
        notes.append(f"Classes: {', '.join(listed)}{', ...' * (len(order) > len(listed))}.")
    number = {label: index for index, label in enumerate(order)}
    classes = {name: number[label] for name, label in named.items()}
    return Labels(classes, tuple(order), tuple(notes))


def _class_name(cell: str) -> str:
    """Return a cell's class, or "" if it has none. pandas may write class 1 as 1.0."""
    cell = " ".join(cell.split())
    if cell.lower() in _MISSING:
        return ""
    return cell.removesuffix(".0") if _NUMBER.fullmatch(cell) else cell


def _numbers_first(label: str) -> tuple[float, str]:
    return float(label) if _NUMBER.fullmatch(label) else float("inf"), label


def _from_file(path: Path, graph: SimpleGraph, notes: list[str]) -> dict[str, str]:
    table = split_text(_without_features(read_text(path)), str(path))
    width = max(map(len, table), default=0)
    rows = [row + [""] * (width - len(row)) for row in table]
    if width < 2:
        raise UserError(f"{path} needs two columns: a node, then its class.")
    node_column, names = _node_column(path, rows, graph)
    first = next((i for i, row in enumerate(rows) if row[node_column] in names), None)
    if first is None:
        raise UserError(
            f"{path} names none of the graph's nodes, such as {some(graph.names)}. "
            "Each row needs a node, then its class."
        )
    headings = [cell.lower() for cell in rows[first - 1]] if first else []
    class_column = _class_column(table, rows[first:], headings, node_column)
    real = {row[class_column] for row in rows[first:]}
    # Above the first known node, a row with no real class is a title or the header.
    data = [i for i, row in enumerate(rows) if i >= first or row[class_column] in real - {""}]

    given: dict[str, str] = {}
    strangers = []
    for index in data:
        node, label = rows[index][node_column], _class_name(rows[index][class_column])
        if node not in names:
            strangers.append(node)
        elif label and given.setdefault(names[node], label) != label:
            raise UserError(
                f"{table.place(index)}: {quoted(node)} has the class {quoted(label)} here and "
                f"{quoted(given[names[node]])} earlier. Keep one of the two rows."
            )
    if strangers:
        dropped = counted(len(strangers), "label")
        notes.append(f"Dropped {dropped} for ids that are not in the graph ({some(strangers)}).")
    return given


def _without_features(text: str) -> str:
    """Keep the two ends of each line of a .content file, which has millions of cells between."""
    lines = text.split("\n")
    if median(len(line.split()) for line in lines[:20]) <= _FEATURE_COLUMNS:
        return text
    separator = "\t" if "\t" in text else None
    ends = (
        (line.split(separator, 1)[0], line.rsplit(separator, 1)[-1]) if line else ()
        for line in map(str.strip, lines)
    )
    return "\n".join(map("\t".join, ends))


def _node_column(
    path: Path, rows: Sequence[list[str]], graph: SimpleGraph
) -> tuple[int, dict[str, str]]:
    """Find the column that names the most nodes, and the node that each of its cells names."""
    ids = zip(graph.attributes.get("id", ()), graph.names, strict=False)
    namings = [
        {name: name for name in graph.names},
        {key: name for key, name in ids if key},
        {f"{name}.0": name for name in graph.names if name.isdecimal()},
    ]
    columns = list(zip(*rows, strict=True))

    def rank(choice: tuple[int, dict[str, str]]) -> tuple[bool, int, bool, bool]:
        """Rank a column. One that only counts the rows could pass for node numbers."""
        cells = columns[choice[0]]
        above = [cell.lower() for cell in takewhile(lambda cell: not cell.isdecimal(), cells[:20])]
        numbers = cells[len(above) :]
        index = len(columns) > 2 and any(_INDEX.fullmatch(heading) for heading in above[-1:])
        counting = numbers == tuple(map(str, range(len(numbers))))
        named = len(choice[1].keys() & set(cells))
        return not index, named, not _NODE_HEADINGS.isdisjoint(above), not counting

    ranked = sorted(product(range(len(columns)), namings), key=rank, reverse=True)
    (column, names), best = ranked[0], rank(ranked[0])
    for other, other_names in takewhile(lambda choice: rank(choice) == best, ranked):
        differ = (names.get(row[column]) != other_names.get(row[other]) for row in rows)
        if other != column and any(differ):
            raise UserError(
                f"{path}: the nodes could be in column {column + 1} or {other + 1}. "
                "Head the right column `node`."
            )
    return column, names


def _class_column(table: Table, rows: Sequence[list[str]], headings: list[str], nodes: int) -> int:
    """Find the column of classes: by its heading, or as the one that repeats its values."""
    others = [column for column in range(len(rows[0])) if column != nodes]
    headed = [c for c in others if headings and headings[c] in _CLASS_HEADINGS]
    tallies = {column: Counter(row[column] for row in rows if row[column]) for column in others}
    repeating = [c for c, tally in tallies.items() if 1 < len(tally) < tally.total()]
    candidates = headed or repeating
    if len(candidates) > 1 and headings:
        raise UserError(
            f"{table.origin}: the classes could be in {some([headings[c] for c in candidates])}. "
            "Head the right column `class`."
        )
    return (candidates or others)[-1]
