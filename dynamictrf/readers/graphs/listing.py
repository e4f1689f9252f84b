"""A graph as its file lists it: before a direction and a weight are chosen, and rows merged."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynamictrf.errors import UserError, unknown
from dynamictrf.graph import kernels as pc
from dynamictrf.graph.graph import Ids, Texts
from dynamictrf.readers.text import clean, quoted, some

_CHOICES = {
    "format": (
        "edges", "triples", "matrix", "graphml", "gexf", "gml", "dot", "json", "mtx", "nt", "ttl",
        "sif", "gdf", "nq", "trig", "rdf", "jsonld",
    ),
    "parallel": ("min", "max", "sum"),
    "decimal": ("point", "comma"),
    "zero": ("edge", "none"),
}  # fmt: skip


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
    node_file: str | None = None  # a table with a node a row, beside the graph's file

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise UserError(unknown(f"--{name}", str(getattr(self, name)), choices))


@dataclass(frozen=True, eq=False)
class Listing:
    """What every format's reader returns. `merge` makes a graph of it, as a question needs it."""

    origin: str
    names: Sequence[str]
    ends: Sequence[tuple[int, int]] | Ids  # for each row, two positions in `names`
    values: Mapping[str, Sequence[str]]  # per column or edge attribute, a cell per row
    directed: bool | None = None  # None where the file does not say
    two_way: Sequence[int] | NDArray[Any] = ()  # the undirected rows of a directed graph
    attributes: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    lines: Sequence[int] | NDArray[Any] = ()
    header: Sequence[str] = ()  # a table's columns in order, for choosing one by position
    semicolons: bool = False  # then "1.234" may well mean a thousand and more
    notes: Sequence[str] = ()
    relation: str | None = None  # the key in `values` of the labels, where the format has one
    arrow: str | None = None  # what an edge means, where the file tells: see arrows.py
    labels_are_arrows: bool = True  # whether labels make the edges one-way, if nothing else tells
    multigraph: bool = False  # whether rows that are alike are known to be separate edges
    roles: tuple[str, str] | None = None  # headings that make edges one-way, such as from and to
    headings: tuple[str, ...] = ()  # those of a table's two ends
    header_ruled_out: bool = True  # false where only a guess made a table's first row an edge

    @cached_property
    def pairs(self) -> Ids:
        """`ends` as an array of two columns."""
        return np.asarray(self.ends, np.int32).reshape(-1, 2)

    @cached_property
    def look_alikes(self) -> list[str]:
        """A note on the first two names that differ only in case, spaces or a final point."""
        plain = pc.utf8_lower(pc.utf8_normalize(Texts.of(self.names).array, "NFKC"))
        plain = pc.utf8_rtrim(pc.replace_substring_regex(plain, r"(\s)\s+|\.0$", r"\1"), ".")
        _, codes = Texts(plain).distinct()
        for node in np.flatnonzero(codes != np.arange(len(codes)))[:1].tolist():
            alike = some([self.names[int(codes[node])], self.names[node]])
            return [f"Names that look alike are different nodes, such as {alike}."]
        return []

    def place(self, row: int) -> str:
        """Return where a row is, for an error message."""
        if len(self.lines):
            return f"{self.origin}, line {self.lines[row]}"
        u, v = self.pairs[row].tolist()
        return f"{self.origin}, edge {quoted(self.names[u])} - {quoted(self.names[v])}"


def cleaned(cells: Sequence[str]) -> tuple[Texts, Ids]:
    """Return the distinct cells after `clean`, and each cell's position among them."""
    texts, codes = Texts.of(cells).distinct()
    if pc.all(pc.match_substring_regex(texts.array, "^[!-~](?:[ -~]*[!-~])?$")).as_py():
        return texts, codes
    texts, same = Texts([clean(text) or text.strip() for text in texts]).distinct()
    return texts, same[codes]


@contextmanager
def no_collection() -> Iterator[None]:
    """Pause the cycle collector, which would walk millions of new objects and free none."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
