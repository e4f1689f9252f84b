"""Edge lists with rules of their own: SIF, GDF, and those of networkx, KONECT and SNAP."""

import ast
import io
import re
from dataclasses import replace
from itertools import chain

import numpy as np

from dynamictrf.errors import UserError
from dynamictrf.readers.delimited import first_lines, split_text
from dynamictrf.readers.graphs.collector import Collector
from dynamictrf.readers.graphs.edge_list import read_edge_list
from dynamictrf.readers.graphs.listing import Listing, ReadOptions
from dynamictrf.readers.limits import check_cells, check_count
from dynamictrf.readers.table import Table
from dynamictrf.readers.text import clean, quoted

_ATTRIBUTES = re.compile(r"(\S+)\s+(\S+)\s+(\{.*\})\s*")
_SECTION = re.compile(r"\s*(node|edge)def>(.*)", re.IGNORECASE)
_COLUMN = re.compile(
    r"(.*?)(?:\s+(?:VARCHAR|BOOL\w*|DOUBLE|FLOAT|\w*INT\w*|LONG|STRING|TEXT|DATE\w*)(?:\(\d+\))?)?"
    r"(?:\s+default\s+(.*))?",
    re.IGNORECASE,
)
_GDF_CELL = re.compile(r""",\s*+(?:"((?:[^"]|"")*+)"\s*+(?=,|$)|'([^']*+)'\s*+(?=,|$)|([^,]*))""")
_KONECT = re.compile(r"\s*%\s*(a?sym|bip)\s+(\w+)")
_COMMENTS = re.compile(r"(?:\s*[#%`][^\n]*\n){1,30}")
_STATED = re.compile(
    r"^\W*(un)?directed\b(?:\W*$|[^\n]{0,40}\b(?:graph|network))", re.IGNORECASE | re.MULTILINE
)


def read_sif(text: str, origin: str) -> Listing:
    """Read lines of a node, a relation and its targets. Names between tabs may hold spaces."""
    check_count(text.count("\n"), "lines", origin)
    collector, separator = Collector(origin), "\t" if re.search(r"\S *\t\s*?\S", text) else None
    for number, line in enumerate(io.StringIO(text), 1):
        cells = [cell.strip() for cell in line.split(separator) if cell.strip()]
        if not cells or line.startswith("# "):
            continue
        if len(cells) == 2:
            raise UserError(
                f"{origin}, line {number}: {quoted(line.strip())} lacks a relation or a target. "
                "Write it as: A pp B"
            )
        collector.node(cells[0], {})
        for target in cells[2:]:
            collector.node(target, {})
            collector.edge(cells[0], target, {"interaction": cells[1]}, None)
    listing = collector.listing(None)
    return replace(
        listing, relation="interaction" if listing.ends else None, labels_are_arrows=False
    )


def read_gdf(text: str, origin: str) -> Listing:
    """Read a `nodedef>` section and an `edgedef>` section."""
    check_count(text.count("\n"), "lines", origin)
    collector, kind = Collector(origin), ""
    columns: list[tuple[str, str]] = []
    for number, line in enumerate(io.StringIO(text), 1):
        place = f"{origin}, line {number}"
        if section := _SECTION.match(line):
            declared = (_COLUMN.fullmatch(cell[:200]) for cell in _gdf_cells(section[2]))
            kind, columns = section[1].lower(), [(c[1], c[2] or "") for c in declared if c]
        elif any(cells := _gdf_cells(line)) and not line.startswith("# "):
            if any(cells[len(columns) :]):
                raise UserError(
                    f"{place} has {len(cells)} cells under {len(columns)} columns. Start with a "
                    "nodedef> line, and put quotes around a value that holds a comma."
                )
            cells += [""] * (len(columns) + 1)
            first = 1 if kind == "node" else 2
            values = {
                name: cell or default.strip("'\"")
                for (name, default), cell in zip(columns[first:], cells[first:], strict=False)
            }
            if kind == "node":
                collector.node(cells[0], {name: cell for name, cell in values.items() if cell})
            else:
                stated = values.pop("directed", None)
                one_way = None if stated is None else stated.lower() in ("true", "1")
                collector.edge(cells[0], cells[1], values, one_way)
    return collector.listing(None, opaque_ids=True)


def _gdf_cells(line: str) -> list[str]:
    """Split a row, in which Gephi puts a label in double quotes and a colour in single ones."""
    cells = _GDF_CELL.findall(f",{line.strip()}")
    return [(double.replace('""', '"') or single or bare).strip() for double, single, bare in cells]


def read_konect(text: str, origin: str, options: ReadOptions) -> Listing | None:
    """Read a file that opens like `% asym unweighted`, or return None. Column 4 is a time."""
    if not (banner := _KONECT.match(text)):
        return None
    if banner[2] == "dynamic":
        raise UserError(f"{origin} lists edges as they come and go. Keep those of one moment.")
    table = split_text(text, origin)
    rows = table.numbered()
    if banner[1] == "bip":  # Each side is numbered from 1.
        rows = ((n, [*map(str.__add__, "LR", row), *row[2:]]) for n, row in rows)
    header = ["u", "v", "weight", "timestamp"][: max(table.cells.shape[1], 2)]
    table = Table.of(origin, chain([(1, header)], rows))
    listing = read_edge_list(table, replace(options, header=True))
    sides = ["Each side is numbered on its own, so the nodes are named L1, L2, ... and R1, R2, ..."]
    notes = [*listing.notes, *(sides if banner[1] == "bip" else ())]
    return replace(
        listing, directed=None if banner[1] == "bip" else banner[1] == "asym", notes=notes
    )


def read_networkx_lines(text: str, origin: str, options: ReadOptions) -> Listing | None:
    """Read the `a b {'weight': 3}` lines of `networkx.write_edgelist`, or return None."""
    if not (sample := first_lines(text)) or not all(map(_ATTRIBUTES.fullmatch, sample)):
        return None
    check_count(text.count("\n"), "lines", origin)
    edges = []
    for number, line in enumerate(io.StringIO(text), 1):
        if not line.strip() or line.lstrip().startswith(("#", "%")):
            continue
        found = _ATTRIBUTES.fullmatch(line.strip()) if len(line) < 10_000 else None
        try:
            plain = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", found[3]) if found else ""
            values = {clean(str(k)): clean(str(v)) for k, v in ast.literal_eval(plain).items()}
        except (ValueError, SyntaxError, TypeError, AttributeError, MemoryError):
            raise UserError(
                f"{origin}, line {number}: {quoted(line.strip())} is not like the first line. "
                "Write it as: a b {'weight': 3}"
            ) from None
        edges.append((number, line.split()[:2], values))
    keys = list(dict.fromkeys(key for *_, values in edges for key in values))
    check_cells(len(keys) * len(edges), origin)
    rows = ((n, [*ends, *(values.get(key, "") for key in keys)]) for n, ends, values in edges)
    table = Table.of(origin, chain([(0, ["u", "v", *keys])], rows))
    return read_edge_list(table, replace(options, header=True, columns=options.columns or "1,2"))


def with_stated_direction(listing: Listing, text: str) -> Listing:
    """Follow an opening comment such as "# Directed graph".

    SNAP writes that comment even where it lists each undirected edge both ways.
    """
    comments = _COMMENTS.match(text[:5000])
    if listing.directed is not None or not comments or not (said := _STATED.search(comments[0])):
        return listing
    if said[1]:
        return replace(listing, directed=False)
    u, v = listing.pairs.T.astype(np.int64)
    both_ways = np.isin(v * len(listing.names) + u, u * len(listing.names) + v).all()
    return listing if both_ways else replace(listing, directed=True)
