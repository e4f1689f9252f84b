"""A graph as its file lists it: before a direction and a weight are chosen, and rows merged."""

import gc
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from dynamictrf.console import counted
from dynamictrf.errors import UserError, unknown

_CHOICES = {
    "format": (
        "edges", "triples", "matrix", "graphml", "gexf", "gml", "dot", "json", "mtx", "nt", "ttl",
        "sif", "gdf",
    ),
    "parallel": ("min", "max", "sum"),
    "decimal": ("point", "comma"),
    "zero": ("edge", "none"),
}  # fmt: skip

MAX_GRAPH_BYTES = 300_000_000
MAX_ROWS = 3_000_000
MAX_DEPTH = 100
_MAX_CELLS = 30_000_000
_PLACEHOLDER = re.compile(r"[A-Za-z_]{0,4}\d+|[a-z]|[\da-f]{8}(?:-[\da-f]{4}){4}[\da-f]{8}")


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the flag of the same name. None leaves the choice to the reader."""

    directed: bool | None = None
    columns: str | None = None  # "FROM,TO": names, or positions from 1
    weight: str | None = None  # a name, a position, or "none"
    parallel: str | None = None
    header: bool | None = None
    decimal: str | None = None
    zero: str | None = None
    sheet: str | None = None
    format: str | None = None
    relation: str | None = None  # a name, a position, or "none"
    reverse: bool | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise UserError(unknown(f"--{name}", str(getattr(self, name)), choices))


@dataclass(frozen=True)
class Listing:
    origin: str
    names: Sequence[str]
    ends: Sequence[tuple[int, int]]
    values: Mapping[str, Sequence[str]]  # per column or edge attribute, a cell per row
    directed: bool | None = None  # None where the file does not say
    two_way: frozenset[int] = frozenset()  # the undirected rows of a directed graph
    attributes: Mapping[str, tuple[str | None, ...]] = field(default_factory=dict)
    lines: Sequence[int] = ()
    header: Sequence[str] = ()  # a table's columns in order, for choosing one by position
    semicolons: bool = False  # then "1.234" may well mean a thousand and more
    notes: Sequence[str] = ()
    relation: str | None = None  # the key in `values` of the labels, where the format has one
    arrow: str | None = None  # what an edge means, where the file tells: see arrows.py

    def place(self, row: int) -> str:
        if self.lines:
            return f"{self.origin}, line {self.lines[row]}"
        u, v = self.ends[row]
        return f"{self.origin}, edge {quoted(self.names[u])} - {quoted(self.names[v])}"


def clean(name: str) -> str:
    """Drop the differences that nobody can see: outer spaces, and how accents are stored."""
    if not name.isascii():
        name = unicodedata.normalize("NFC", name.encode(errors="replace").decode())
        name = name.replace("\u200b", "").replace("\u00a0", " ")
    return name.strip()


class Numbering(dict[str, int]):
    """Cell -> node. Each distinct cell is cleaned once, however many rows hold it."""

    def __init__(self) -> None:
        self.names: dict[str, int] = {}

    def __missing__(self, cell: str) -> int:
        self[cell] = number = self.names.setdefault(clean(cell) or cell, len(self.names))
        return number


def as_text(value: object) -> str:
    return f"({', '.join(map(as_text, value))})" if isinstance(value, list) else str(value).strip()


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def some(texts: Iterable[str], most: int = 8) -> str:
    items = list(texts)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(quoted, items[:most])) + more


def check_count(count: int, noun: str, origin: str) -> None:
    if count > MAX_ROWS:
        raise UserError(f"{origin} has more than the limit of {MAX_ROWS:,} {noun}. Pass a part.")


def check_cells(count: int, origin: str) -> None:
    if count > _MAX_CELLS:
        raise UserError(
            f"{origin} has more than the limit of {_MAX_CELLS:,} cells. "
            "Keep only the columns for the two ends and the weight."
        )


def too_deep(origin: str) -> UserError:
    return UserError(f"{origin} nests deeper than the limit of {MAX_DEPTH} levels. Flatten it.")


@contextmanager
def no_collection() -> Iterator[None]:
    """The cycle collector would walk millions of new rows again and again, and free none."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class Collector:
    """Builds the listing of a format that declares nodes and edges with their attributes."""

    def __init__(self, origin: str, *, verbatim: bool = False) -> None:
        """With `verbatim`, ids are the names just as they are given."""
        self.origin, self._verbatim = origin, verbatim
        self._cells = 0
        self._nodes: dict[str, dict[str, str]] = {}
        self._edges: list[tuple[str, str, Mapping[str, str], bool | None]] = []

    def node(self, key: str | None, attributes: Mapping[str, str]) -> None:
        if (key := self._key(key)) is None:
            raise UserError(f"{self.origin}: node {len(self._nodes) + 1} has no id. Give it one.")
        self._nodes.setdefault(key, {}).update(attributes)
        self._count(len(self._nodes), "nodes", attributes)

    def edge(
        self, u: str | None, v: str | None, values: Mapping[str, str], directed: bool | None
    ) -> None:
        u, v = self._key(u), self._key(v)
        if u is None or v is None:
            raise UserError(
                f"{self.origin}: edge {len(self._edges) + 1} lacks a source or a target. Add it."
            )
        self._edges.append((u, v, values, directed))
        self._count(len(self._edges), "edges", values)

    def drop(self, keys: Iterable[str | None]) -> None:
        """Remove what only frames the drawing, such as a group, unless an edge ends at it."""
        if unused := set(map(self._key, keys)):
            unused -= {end for edge in self._edges for end in edge[:2]}
            self._nodes = {key: node for key, node in self._nodes.items() if key not in unused}

    def listing(self, directed: bool | None, *, opaque_ids: bool = False) -> Listing:
        """`directed` stands for a graph with no edges; otherwise the edges say.

        With `opaque_ids`, a tool made the ids up, so any label is a better name.
        """
        declared = len(self._nodes)
        for u, v, _, _ in self._edges:
            self._nodes.setdefault(u, {})
            self._nodes.setdefault(v, {})
        notes = []
        if declared and (strays := list(self._nodes)[declared:]):
            notes.append(f"Edges name {counted(len(strays), 'undeclared node')}: {some(strays)}.")
        if self._edges and self._edges[0][3] is not None:
            directed = any(edge[3] for edge in self._edges)
        two_way = (row for row, edge in enumerate(self._edges) if directed and not edge[3])
        number = {key: position for position, key in enumerate(self._nodes)}
        columns = self._keys([edge[2] for edge in self._edges])
        attributes = {
            key: tuple(node.get(key) for node in self._nodes.values())
            for key in self._keys(list(self._nodes.values()))
        }
        return Listing(
            origin=self.origin,
            names=self._labels()
            if opaque_ids
            else self._names({} if self._verbatim else attributes),
            ends=[(number[u], number[v]) for u, v, _, _ in self._edges],
            values={key: [edge[2].get(key, "") for edge in self._edges] for key in columns},
            directed=directed,
            two_way=frozenset(two_way),
            attributes=attributes | {"id": tuple(self._nodes)},
            notes=notes,
        )

    def _count(self, items: int, noun: str, values: Mapping[str, str]) -> None:
        """Defaults are copied to every item, so a short file can hold very many values."""
        self._cells += len(values)
        check_count(items, noun, self.origin)
        check_cells(self._cells, self.origin)

    def _key(self, key: str | None) -> str | None:
        return key if key is None or self._verbatim else clean(key) or None

    def _keys(self, items: Sequence[Mapping[str, str]]) -> list[str]:
        keys = list(dict.fromkeys(key for item in items for key in item))
        check_cells(len(keys) * len(items), self.origin)
        return keys

    def _names(self, attributes: Mapping[str, Sequence[str | None]]) -> list[str]:
        """Labels, where they tell the nodes apart and the ids are such as `n0`; else the ids."""
        ids = list(self._nodes)
        choices: list[Sequence[str | None]] = [ids]
        if all(map(_PLACEHOLDER.fullmatch, ids)):
            keys = ("name", "Name", "label", "Label")
            choices = [attributes[key] for key in keys if key in attributes] + choices
        for labels in choices:
            names = [clean(label or key) for label, key in zip(labels, ids, strict=True)]
            if len(set(names)) == len(names) and all(names):
                return names
        return ids

    def _labels(self) -> list[str]:
        """Nodes with the same label are told apart by their ids."""
        keys = ("name", "Name", "title", "label", "Label", "id")
        labels = {
            key: clean(next(filter(None, map(node.get, keys)), "")) or key
            for key, node in self._nodes.items()
        }
        counts = Counter(labels.values())
        names = [name if counts[name] == 1 else f"{name} ({key})" for key, name in labels.items()]
        return names if len(set(names)) == len(names) else list(labels)
