"""Neo4j: the CSV that it imports, and the CSV and JSON that APOC and its browser export."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from dynamictrf.errors import UserError
from dynamictrf.readers.graphs.collector import Collector, as_text
from dynamictrf.readers.graphs.edge_list import read_edge_list, rows_below
from dynamictrf.readers.graphs.listing import Listing, ReadOptions
from dynamictrf.readers.table import Table

_END = re.compile(r"[^:]*:(START|END)_ID(?:\((.*)\))?(?:\{.*\})?", re.IGNORECASE)
NODE_ID = re.compile(r"([^:]*):ID(?:\((.*)\))?(?:\{.*\})?")
_TYPED = re.compile(r"(?<=.):[A-Za-z]+(?:\[\])?(?:\{.*\})?$")
_ENDS = (
    ("start", "end"),
    ("startNode", "endNode"),
    ("fromId", "toId"),
    ("startNodeElementId", "endNodeElementId"),
)


def read_neo4j_table(table: Table, options: ReadOptions, paired: bool) -> Listing | None:
    """Read a table that has a header of Neo4j's, or return None.

    With `paired`, it is one of several files, so an id always starts with its id space.
    """
    for top, header in enumerate(table[:20]):
        if {"_id", "_start", "_end"} <= set(map(str.lower, header)):
            return _apoc_table(table, top)
        if top == 0 and any(map(NODE_ID.fullmatch, header)):
            raise UserError(
                f"{table.origin} lists only Neo4j's nodes. Pass the folder with all the files, or "
                "the file of relationships and --node-file with this one."
            )
        ends = {found[1].upper(): found for found in map(_END.fullmatch, header) if found}
        if len(ends) == 2:
            return _import_table(table, top, ends["START"], ends["END"], options, paired)
    return None


def node_columns(header: list[str]) -> tuple[int, str, list[str]]:
    """Return the id column of a header of nodes, its id space, and the attributes' names."""
    key, found = next((n, f) for n, f in enumerate(map(NODE_ID.fullmatch, header)) if f)
    names = ["labels" if name.endswith(":LABEL") else _TYPED.sub("", name) for name in header]
    names[key] = found[1] if found[1].casefold() in ("name", "title") else "id"
    return key, found[2] or "", names


def _import_table(
    table: Table,
    top: int,
    start: re.Match[str],
    end: re.Match[str],
    options: ReadOptions,
    paired: bool,
) -> Listing:
    header = table[top]
    u, v = header.index(start[0]), header.index(end[0])
    body = rows_below(table, top + 1, len(header))
    rows = body.numbered()
    if paired or (start[2] != end[2] and set(body.column(u)) & set(body.column(v)) - {""}):
        spaces = {u: start[2] or "", v: end[2] or ""}  # Person 1 is not Movie 1.
        rows = (
            (line, [c and f"{spaces[n]} {c}" if n in spaces else c for n, c in enumerate(row)])
            for line, row in rows
        )
    typed = next((name for name in header if name.upper().endswith(":TYPE")), None)
    plain = [":TYPE" if name == typed else _TYPED.sub("", name) for name in header]
    table = Table.of(table.origin, chain([(table.lines[top], plain)], rows), table.separator)
    ends = options.columns or f"{u + 1},{v + 1}"
    listing = read_edge_list(table, replace(options, header=True, columns=ends))
    relation = ":TYPE" if ":TYPE" in listing.values else None
    return replace(listing, directed=True, relation=relation)


def _apoc_table(table: Table, top: int) -> Listing:
    """Read APOC's CSV, in which a row is either a node or a relationship."""
    header, collector = table[top], Collector(table.origin)
    names = [name.lower() if name.startswith("_") else _TYPED.sub("", name) for name in header]
    for row in rows_below(table, top + 1, len(header)):
        item = {name: cell for name, cell in zip(names, row, strict=False) if cell}
        if "_start" in item or "_end" in item:
            collector.edge(item.pop("_start", None), item.pop("_end", None), item, True)
        else:
            if labels := item.pop("_labels", ""):
                item["labels"] = ", ".join(filter(None, labels.split(":")))
            collector.node(item.pop("_id", None), item)
    listing = collector.listing(True, opaque_ids=True)
    return replace(listing, relation="_type" if "_type" in listing.values else None)


def read_neo4j_json(data: Any, origin: str) -> Listing | None:
    """Read nodes and relationships from lines, lists, records or paths, or return None."""
    items = list(_items(data))
    if not any(map(_ends, items)):
        return None
    collector, seen = Collector(origin), set()
    for item in items:
        properties = item.get("properties")
        fields = {
            name: as_text(value)
            for name, value in (properties.items() if isinstance(properties, dict) else ())
            if value is not None and not isinstance(value, dict)
        }
        if not (ends := _ends(item)):
            labels = (
                {"labels": ", ".join(map(as_text, item["labels"]))} if item.get("labels") else {}
            )
            caption = {"name": as_text(item["caption"])} if item.get("caption") else {}
            collector.node(_id(item), labels | caption | fields)
        elif (key := _id(item)) is None or key not in seen:  # Paths repeat relationships.
            seen.add(key)
            fields["_type"] = as_text(item.get("label", item["type"]))
            collector.edge(_id(item[ends[0]]), _id(item[ends[1]]), fields, True)
    return replace(collector.listing(True, opaque_ids=True), relation="_type")


def _items(data: Any) -> Iterator[dict[str, Any]]:
    if isinstance(data, dict):
        labelled = isinstance(data.get("labels"), list)
        bare = "labels" not in data and (data.get("type") == "node" or "properties" in data)
        if _ends(data) or ((labelled or bare) and _id(data)):
            yield data
        data = [value for key, value in data.items() if key != "properties"]
    for member in data if isinstance(data, list) else ():
        if isinstance(member, dict | list):
            yield from _items(member)


def _ends(item: dict[str, Any]) -> tuple[str, str] | None:
    if "type" not in item or not ("properties" in item or item["type"] == "relationship"):
        return None
    return next((pair for pair in _ENDS if pair[0] in item and pair[1] in item), None)


def _id(item: Any) -> str | None:
    if isinstance(item, dict):
        item = item.get("id", item.get("identity", item.get("elementId")))
    return None if item is None else as_text(item)
