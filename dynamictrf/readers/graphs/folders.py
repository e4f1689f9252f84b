"""Graphs in several files: tables of nodes beside tables of edges, as GraphRAG and Neo4j have."""

import gzip
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dynamictrf.errors import UserError
from dynamictrf.readers.graphs.collector import node_names
from dynamictrf.readers.graphs.edge_list import rows_below
from dynamictrf.readers.graphs.headings import is_description
from dynamictrf.readers.graphs.listing import Listing, ReadOptions
from dynamictrf.readers.graphs.neo4j import NODE_ID, node_columns
from dynamictrf.readers.limits import check_cells
from dynamictrf.readers.table import Table
from dynamictrf.readers.text import clean, some

_TABLE = re.compile(r"(.*)\.(?:csv|tsv|parquet|xlsx)(?:\.gz)?", re.IGNORECASE)
_DOCUMENT = re.compile(r".*\.(?:graphml|gexf|gml|ttl|nt)(?:\.gz)?", re.IGNORECASE)
_NODES = re.compile(r"(?<![a-z])(?:entities|nodes?|vertices)(?![a-z])", re.IGNORECASE)
_EDGES = re.compile(r"(?<![a-z])(?:relationships?|relations|rels|edges?|links)(?![a-z])", re.I)
_GRAPHRAG = re.compile(r"(create_final_)?(?:entities|relationships)\.parquet")
_NEO4J = re.compile(rb":(START_)?ID\b")
_HEADER_FILE = re.compile(r"[-_.]?headers?$", re.IGNORECASE)

Parts = tuple[Path, ...]  # one table: a file, or a file with the header and those with its rows


@dataclass(frozen=True)
class GraphFiles:
    """The files that make up one graph."""

    edges: tuple[Parts, ...]
    nodes: tuple[Parts, ...] = ()

    @property
    def paths(self) -> list[Path]:
        return [path for parts in (*self.edges, *self.nodes) for path in parts]


def graph_files(path: Path, options: ReadOptions) -> GraphFiles:
    """Find the files that a path stands for: a folder's tables, or a file and its nodes' file."""
    if path.is_dir():
        files = _in_folder(path)
    elif pair := _GRAPHRAG.fullmatch(path.name):
        edges, nodes = (f"{pair[1] or ''}{n}.parquet" for n in ("relationships", "entities"))
        both = path.with_name(edges).is_file() and path.with_name(nodes).is_file()
        whole = GraphFiles(((path.with_name(edges),),), ((path.with_name(nodes),),))
        files = whole if both else GraphFiles(((path,),))
    else:
        files = GraphFiles(((path,),))
    if options.node_file:
        given = Path(options.node_file)
        beside = (path if path.is_dir() else path.parent) / given
        files = replace(files, nodes=((beside if beside.exists() else given,),))
    return files


def unread_nodes_note(path: Path) -> list[str]:
    """Point out a file such as nodes.csv that lies beside edges.csv, and was not read."""
    names = (_EDGES.sub(word, path.name) for word in ("nodes", "entities", "vertices"))
    for name in names if _EDGES.search(path.name) else ():
        if path.with_name(name).is_file():
            return [f"{name} was not read. For its names and attributes, pass --node-file {name}."]
    return []


def _in_folder(folder: Path) -> GraphFiles:
    try:
        files = sorted(p for p in folder.iterdir() if p.is_file() and p.name[0] not in ".~")
    except OSError as error:
        raise UserError(f"Cannot read {folder}: {error.strerror}.") from None
    tables = {path: found[1] for path in files if (found := _TABLE.fullmatch(path.name))}
    if pair := next((path for path in tables if _GRAPHRAG.fullmatch(path.name)), None):
        return graph_files(pair, ReadOptions())
    stated = {path: kind for path in tables if (kind := _neo4j_kind(path))}
    named = {
        path: kind
        for path, stem in tables.items()
        for kind, pattern in (("nodes", _NODES), ("edges", _EDGES))
        if pattern.search(stem)
    }
    groups: dict[str, list[Parts]] = {"edges": [], "nodes": []}
    for path, kind in (stated or named).items():
        stem = _HEADER_FILE.sub("", tables[path])
        rows = (p for p in tables if p not in stated and tables[p].startswith(stem))
        groups[kind].append((path, *rows) if stated and stem != tables[path] else (path,))
    if groups["edges"]:
        return GraphFiles(tuple(groups["edges"]), tuple(groups["nodes"]))
    if len(documents := [path for path in files if _DOCUMENT.fullmatch(path.name)]) == 1:
        return GraphFiles(((documents[0],),))
    if (output := folder / "output").is_dir() and not output.is_symlink():  # GraphRAG's project
        return _in_folder(output)
    holds = f"It has {some(path.name for path in files)}." if files else "It has no files."
    raise UserError(
        f"{folder} is a folder with no one graph in it. {holds}\nPass a file, or a folder with "
        "tables such as nodes.csv and edges.csv, GraphRAG's or Neo4j's, or one GraphML file."
    )


def _neo4j_kind(path: Path) -> str | None:
    """Return "nodes" or "edges" if a text file opens with a header of Neo4j's import."""
    if path.suffix.lower() in (".parquet", ".xlsx"):
        return None
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            found = _NEO4J.findall(file.readline(10_000).replace(b"\0", b""))
    except (OSError, EOFError):
        return None
    return ("edges" if any(found) else "nodes") if found else None


def joined(listings: Sequence[Listing], origin: str) -> Listing:
    """Return the edges of several tables as one listing."""
    if len(listings) == 1:
        return listings[0]
    numbers: dict[str, int] = {}
    ends: list[tuple[int, int]] = []
    two_way = []
    values: dict[str, list[str]] = {key: [] for listing in listings for key in listing.values}
    check_cells(len(values) * sum(len(listing.ends) for listing in listings), origin)
    for listing in listings:
        node = [numbers.setdefault(name, len(numbers)) for name in listing.names]
        two_way += [len(ends) + row for row in listing.two_way]
        ends += [(node[u], node[v]) for u, v in listing.pairs.tolist()]
        for key, column in values.items():
            column += listing.values.get(key, [""] * len(listing.ends))
    directions = {listing.directed for listing in listings}
    return Listing(
        origin=origin,
        names=list(numbers),
        ends=ends,
        values=values,
        directed=True if True in directions else directions.pop(),
        two_way=two_way,
        relation=next(filter(None, (listing.relation for listing in listings)), None),
        roles=listings[0].roles,
        semicolons=listings[0].semicolons,
        notes=[note for listing in listings for note in listing.notes],
    )


def with_nodes(listing: Listing, tables: Sequence[Table]) -> Listing:
    """Add the names, attributes and lone nodes of tables that have a node a row."""
    nodes: dict[str, dict[str, str]] = {name: {} for name in listing.names}
    made_up, listed = False, set()
    for table in filter(None, tables):
        header = table[0]
        body = rows_below(table, 1, len(header))
        if any(map(NODE_ID.fullmatch, header)):
            (key, space, header), made_up = node_columns(header), True
        else:
            key, space = _key_column(body, header, set(listing.names)), ""
        for row in body:
            if len(row) > key and (name := clean(row[key])):
                listed.add(name := f"{space} {name}".strip())
                _add_row(nodes.setdefault(name, {}), header, row)
    keys = dict.fromkeys(key for node in nodes.values() for key in node)
    check_cells(len(keys) * len(nodes), listing.origin)
    attributes = {key: [node.get(key, "") for node in nodes.values()] for key in keys}
    notes = list(listing.notes)
    if strays := [name for name in listing.names if name not in listed]:
        notes.append(f"Edges name nodes that have no row of their own: {some(strays, 3)}.")
    names = node_names(nodes, made_up=made_up)
    return replace(listing, names=names, attributes={"id": list(nodes)} | attributes, notes=notes)


def _key_column(body: Table, header: Sequence[str], ends: set[str]) -> int:
    """Return the column that the edges' ends refer to."""
    found = [len(ends.intersection(map(clean, body.column(n)))) for n in range(len(header[:100]))]
    if not max(found):
        raise UserError(
            f"{body.origin} has no column with the edges' ends, such as {some(sorted(ends), 3)}. "
            "Give it a header, and a row for each node."
        )
    return max(range(len(found)), key=lambda n: (found[n], header[n].casefold() == "id"))


def _add_row(node: dict[str, str], header: Sequence[str], row: Sequence[str]) -> None:
    """Give a node a row's values. One with several rows keeps every description."""
    for key, cell in zip(header, row, strict=False):
        if key and cell and cell not in node.setdefault(key, cell) and is_description(key):
            node[key] += f" {cell}"
