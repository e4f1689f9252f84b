"""Edge lists with rules of their own: Cytoscape's SIF, Gephi's GDF, KONECT's and SNAP's."""

import io
import re
from dataclasses import replace

from dynamictrf.errors import UserError
from dynamictrf.readers.graphs.delimited import split_text
from dynamictrf.readers.graphs.edge_list import read_edge_list
from dynamictrf.readers.graphs.listing import Collector, Listing, ReadOptions, check_count, quoted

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
    """A node, a relation, and any number of targets. Tabs, if the file has any, allow spaces."""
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
    return replace(listing, relation="interaction" if listing.ends else None)


def read_gdf(text: str, origin: str) -> Listing:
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
    """Gephi has double quotes round a label and apostrophes round a colour, in one row."""
    cells = _GDF_CELL.findall(f",{line.strip()}")
    return [(double.replace('""', '"') or single or bare).strip() for double, single, bare in cells]


def read_konect(text: str, origin: str, options: ReadOptions) -> Listing | None:
    """None unless the first line is such as `% asym unweighted`. A fourth column is a time."""
    if not (banner := _KONECT.match(text)):
        return None
    if banner[2] == "dynamic":
        raise UserError(f"{origin} lists edges as they come and go. Keep those of one moment.")
    table = split_text(text, origin)
    if banner[1] == "bip":  # Each side is numbered from 1.
        for row in table.rows:
            row[:2] = [f"{side}{cell}" for side, cell in zip("LR", row, strict=False)]
    width = max(map(len, table.rows), default=2)
    table.rows.insert(0, ["from", "to", "weight", "timestamp"][: max(width, 2)])
    table.lines.insert(0, 1)
    listing = read_edge_list(table, replace(options, header=True))
    sides = ["Each side is numbered on its own, so the nodes are named L1, L2, ... and R1, R2, ..."]
    notes = [*listing.notes, *(sides if banner[1] == "bip" else ())]
    return replace(
        listing, directed=None if banner[1] == "bip" else banner[1] == "asym", notes=notes
    )


def with_stated_direction(listing: Listing, text: str) -> Listing:
    """SNAP opens with "# Directed graph", even where it lists each undirected edge both ways."""
    comments = _COMMENTS.match(text[:5000])
    if listing.directed is not None or not comments or not (said := _STATED.search(comments[0])):
        return listing
    if said[1]:
        return replace(listing, directed=False)
    arcs = set(listing.ends)
    return listing if all((v, u) in arcs for u, v in arcs) else replace(listing, directed=True)
