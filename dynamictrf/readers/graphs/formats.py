"""Telling which format a graph has, and calling the reader for it."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dynamictrf.errors import UserError
from dynamictrf.readers.delimited import split_text, unfenced
from dynamictrf.readers.graphs.dialects import (
    read_gdf,
    read_konect,
    read_networkx_lines,
    read_sif,
    with_stated_direction,
)
from dynamictrf.readers.graphs.dot import read_dot
from dynamictrf.readers.graphs.edge_list import read_edge_list
from dynamictrf.readers.graphs.folders import (
    Parts,
    graph_files,
    joined,
    unread_nodes_note,
    with_nodes,
)
from dynamictrf.readers.graphs.header import named_header
from dynamictrf.readers.graphs.listing import Listing, ReadOptions, no_collection
from dynamictrf.readers.graphs.markup import read_gml, read_xml
from dynamictrf.readers.graphs.matrix import find_square, read_matrix_market, read_square
from dynamictrf.readers.graphs.neo4j import read_neo4j_table
from dynamictrf.readers.graphs.notations import read_notation
from dynamictrf.readers.graphs.objects import from_networkx, read_json, read_objects
from dynamictrf.readers.graphs.rdf import SYNTAXES, read_rdf
from dynamictrf.readers.graphs.relations import from_triples, may_be_edges
from dynamictrf.readers.limits import MAX_DOCUMENT_BYTES, MAX_GRAPH_BYTES
from dynamictrf.readers.spreadsheets import read_any_table, read_frame, read_parquet, read_sheets
from dynamictrf.readers.table import Table
from dynamictrf.readers.text import decode, quoted, read_bytes, some, too_large

_READERS: dict[str, Callable[[str, str], Listing]] = {
    "graphml": read_xml,
    "gexf": read_xml,
    "gml": read_gml,
    "dot": read_dot,
    "gv": read_dot,
    "json": read_json,
    "jsonl": read_json,
    "jsonld": read_json,
    "sif": read_sif,
    "gdf": read_gdf,
}
_COMMENTS = r"(?:\s|#[^\n]*+|//[^\n]*+|/\*.*?\*/)*+"
_STATEMENT = r'(?:<[^\s>]*>|_:\S+)\s+(?:a\s+)?<[^\s>]*:[^\s>]*>\s*[<"_.;]'
# The content outranks the extension, which is often .txt or wrong.
_OPENINGS = {
    "mtx": r"\s*%+MatrixMarket",
    "rdf": r"\s*<(?:[?!].*?<)?(?:\w+:)?RDF\b",
    "graphml": r"\s*<(?:\?xml|!--|!DOCTYPE|graphml|gexf)",
    "json": r'\s*(?:\{\s*"|\[\s*[\[{])',
    "dot": _COMMENTS + r'(?:strict\s+)?(?:di)?graph(?:\s+\w+|\s*"[^"]*")?\s*\{',
    "gml": _COMMENTS + r"(?:(?:Creator|Version)\s[^\n]*+\s*)*graph\s*\[",
    "ttl": _COMMENTS + rf"(?:@?(?:prefix\s+[\w.-]*:|base)\s*<|@?version\s+\W1\.\d|{_STATEMENT})",
    "gdf": _COMMENTS + r"(?:node|edge)def>",
    "sif": r"(?:\s*+\S++[ \t]++(?:pp|pd|pr|rc|cr|gl|pm|mp)[ \t]++[^\d\s][^\n]*+\n){2}",
}
_OTHER_TEXTS = {
    "a Cypher script": _COMMENTS
    + r"(?::begin\n|(?:CREATE|MERGE)\s*\(\w*[:)]|CREATE CONSTRAINT |UNWIND \[)",
    "a DIMACS file": r"(?:c\b.*\n)*p (?:edge|col|sp|max|min) \d+ \d+\n",
    "a Mermaid diagram": r"(?:\s|%%.*+|---\n(?:.*+\n){0,30}?---|#.*+)*+(?:flowchart\s"
    r"|graph[ \t]+(?:TD|TB|BT|LR|RL)\b(?!\s*\{)|(?:class|er|sequence|state)Diagram|mindmap\n)"
    r"|(?:.*+\n)*?```mermaid",
    "a YAML file": r"(?:(?:#.*+|---|\w+: .*+|)\n)*+\w+:\n(?: *- | +\w+:\s)",
    "a PlantUML diagram": r"\s*@start\w+",
}
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password",
    b"BZh91AY": "a bzip2 archive",
    b"\xfd7zXZ": "an xz archive",
    b"%PDF": "a PDF document",
    b"\x89PNG": "a picture",
    b"*Vertices": "a Pajek file",
    b"*vertices": "a Pajek file",
}


def read_object(graph: Any, options: ReadOptions) -> Listing:
    """Read a networkx graph, a pandas DataFrame, or rows of triples, from Python."""
    if hasattr(graph, "is_directed"):
        listing = from_networkx(graph)
    elif hasattr(graph, "reset_index") and hasattr(graph, "columns"):
        listing = _read_table(read_frame(graph, "the DataFrame"), replace(options, header=True))
    elif type(graph).__module__.startswith("networkx."):
        raise UserError(f"The graph is networkx's {type(graph).__name__}. Pass the graph itself.")
    elif isinstance(graph, Iterable) and not isinstance(graph, str | bytes | Mapping):
        rows = [row.tolist() if hasattr(row, "tolist") else row for row in graph]
        keyed = rows and isinstance(rows[0], dict)
        listing = read_objects(rows, "the rows") if keyed else from_triples(rows, "the rows")
        if not keyed and options.format != "triples" and may_be_edges(rows):
            raise UserError(
                f"Rows such as {quoted(str(rows[0]))} look like two ends and a value. Give head, "
                'relation and tail, or a DataFrame. If they are that, pass format="triples".'
            )
    else:
        raise UserError(
            f"The graph is a {type(graph).__name__}. Pass the path of a file, a networkx graph, a "
            "DataFrame, or rows of head, relation and tail."
        )
    if not listing.names:
        raise UserError("The graph has no nodes.")
    return listing


def read_files(path: Path, options: ReadOptions) -> Listing:
    """Read a graph's file or folder. The format is told from the content."""
    files = graph_files(path, options)
    paired = len(files.paths) > 1
    with no_collection():
        listings = [_read(parts, options, paired) for parts in files.edges]
        listing = joined(listings, str(path))
        if files.nodes:
            tables = [read_any_table(_bytes_of(parts), parts[0]) for parts in files.nodes]
            listing = with_nodes(listing, tables)
        elif notes := unread_nodes_note(path):
            listing = replace(listing, notes=[*listing.notes, *notes])
    if not listing.names:
        raise UserError(f"{path} has no nodes. An edge list has lines such as: Depot,Mill,4")
    return listing


def _bytes_of(parts: Parts) -> bytes:
    """Return a file's content, or that of a header's file followed by its rows' files."""
    return b"\n".join(read_bytes(path, MAX_GRAPH_BYTES) for path in parts)


def _read(parts: Parts, options: ReadOptions, paired: bool) -> Listing:
    data, path = _bytes_of(parts), parts[0]
    if data.startswith(b"PK\x03\x04"):
        return _read_table(
            _edge_sheet(read_sheets(data, path, options.sheet), path), options, paired
        )
    if data.startswith(b"PAR1") and b"\x00" in data:
        return _read_table(read_parquet(data, path), replace(options, header=True), paired)
    for magic, kind in _OTHER_FORMATS.items():
        if data.startswith(magic):
            raise UserError(f"{path} is {kind}. Save the graph as CSV, xlsx or GraphML.")
    text = unfenced(decode(data, path))
    del data
    kind = options.format or _format(text, path)
    if len(text) > MAX_DOCUMENT_BYTES and (kind == "mtx" or kind in _READERS):
        raise too_large(path, MAX_DOCUMENT_BYTES)
    if kind == "mtx":
        return read_matrix_market(text, str(path), options)
    for other, opening in _OTHER_TEXTS.items():
        if not options.format and re.match(opening, text[:20_000]):
            raise UserError(f"{path} is {other}. Save the graph as CSV, xlsx, JSON or GraphML.")
    if kind in _READERS:
        return _READERS[kind](text, str(path))
    if kind in SYNTAXES:
        return read_rdf(text, str(path), kind)
    if listing := read_konect(text, str(path), options):
        return listing
    as_a_table = options.format or options.columns or options.header is not None
    if not as_a_table and (listing := read_notation(text, str(path))):
        return listing
    opening, listing = text[:5000], read_networkx_lines(text, str(path), options)
    if listing is None:
        table = split_text(text, str(path))
        del text
        listing = _read_table(table, options, paired)
    return with_stated_direction(listing, opening)


def _edge_sheet(tables: dict[str, Table], path: Path) -> Table:
    """Return the one sheet of a workbook that has edges."""
    wide = [name for name, t in tables.items() if ((t.cells > 0).sum(axis=1) > 1).any()]
    likely = [name for name in wide if named_header(tables[name][:2000]) is not None] or wide
    if len(likely) > 1:
        raise UserError(
            f'{path} has tables on the sheets {some(likely)}.\nChoose with --sheet "{likely[0]}".'
        )
    return tables[likely[0]] if likely else Table.of(str(path), [])


def _format(text: str, path: Path) -> str:
    for kind, opening in _OPENINGS.items():
        if re.match(opening, text[:20_000], re.IGNORECASE | re.DOTALL):
            return kind
    return path.name.lower().removesuffix(".gz").rpartition(".")[2]


def _read_table(table: Table, options: ReadOptions, paired: bool = False) -> Listing:
    if not table:
        return Listing(table.origin, [], [], {})
    if listing := read_neo4j_table(table, options, paired):
        return listing
    if square := find_square(table, options):
        return read_square(square, table.origin, options, table.separator == ";")
    return read_edge_list(table, options)
