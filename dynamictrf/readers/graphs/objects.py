"""Graphs in JSON, and networkx graphs from Python."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from dynamictrf.errors import UserError
from dynamictrf.readers.graphs.arrows import DEPENDS_ON
from dynamictrf.readers.graphs.collector import Collector, as_text
from dynamictrf.readers.graphs.headings import are_roles, is_description, named_ends, triple_ends
from dynamictrf.readers.graphs.listing import Listing
from dynamictrf.readers.graphs.neo4j import read_neo4j_json
from dynamictrf.readers.graphs.rdf import read_rdf
from dynamictrf.readers.graphs.relations import are_triples, from_triples
from dynamictrf.readers.limits import MAX_DEPTH, too_deep
from dynamictrf.readers.text import quoted

_NOT_BLANK = re.compile(r"\S")
_named_ends = lru_cache(maxsize=64)(named_ends)
_EDGE_LISTS = ("edges", "links", "relationships", "relations")
_NODE_LISTS = ("nodes", "entities", "vertices")
_NODE_KEYS = ("uuid", "uid", "_id", "node_id", "entity_id", "identifier", "title")
Link = tuple[str | None, str | None, dict[str, str]]


def read_json(text: str, origin: str) -> Listing:
    """Read JSON or JSON Lines."""
    data = _load(text, origin)
    tops = data[:10] if isinstance(data, list) else [data]
    if any(isinstance(top, dict) and top.keys() & {"@context", "@graph", "@id"} for top in tops):
        return read_rdf(text, origin, "jsonld")
    return ('"type"' in text and read_neo4j_json(data, origin)) or read_objects(data, origin)


def read_objects(data: Any, origin: str) -> Listing:
    """Read what networkx, D3, vis.js, Cytoscape and pipdeptree write, or a list of edges."""
    for wrapper in ("elements", "graph", "triples"):
        if isinstance(data, dict) and data.keys().isdisjoint(_EDGE_LISTS):
            data = data.get(wrapper, data)
    if isinstance(data, list):
        if _are_triples(data):
            return from_triples(data, origin)
        if data and all(isinstance(item, dict) and "dependencies" in item for item in data):
            return _packages(data, origin)
        data = _sorted_out(data)
    edges = _first_of(data, _EDGE_LISTS)
    nodes = _first_of(data, _NODE_LISTS) or []
    if isinstance(nodes, dict) and all(isinstance(node, dict) for node in nodes.values()):
        nodes = [node | {"id": key} for key, node in nodes.items()]  # JSON Graph Format
    if not isinstance(edges, list) or not isinstance(nodes, list):
        raise UserError(
            f"{origin} is not node-link JSON, which looks like:\n"
            '{"nodes": [{"id": "a"}, {"id": "b"}], "edges": [{"source": "a", "target": "b"}]}'
        )
    stated = str(data.get("directed")).lower()
    if stated not in (meanings := {"true": True, "1": True, "false": False, "0": False}) | {
        "none": None
    }:
        raise UserError(f'{origin}: "directed" must be true or false, not {quoted(stated)}.')
    directed, collector = meanings.get(stated), Collector(origin)
    if directed is None and edges and isinstance(edges[0], dict) and triple_ends(list(edges[0])):
        directed = True
    links = [_edge(edge) for edge in edges]
    used = {end for u, v, _ in links for end in (u, v)}
    numbered = all(end and end.isdigit() for end in used)
    keys, parents = [], set()
    for position, node in enumerate(nodes):
        fields = _fields(node) if isinstance(node, dict) else {"id": as_text(node)}
        # With no ids, D3's links name the nodes or else give their positions.
        key = fields.pop("id", None) or fields.pop("key", None)
        key = key or next(
            (fields[name] for name in _NODE_KEYS if name in fields and fields[name] in used), None
        )
        key = key or fields.get("entity_name")
        keys.append(key or (fields["name"] if "name" in fields and not numbered else str(position)))
        collector.node(keys[-1], fields)
        if isinstance(node, dict) and "data" in node:
            parents.add(fields.get("parent"))  # Cytoscape's frames
    # networkx 1 gave positions too, and up to 1.9 it wrote "graph" as a list.
    at: dict[str | None, str] = {str(position): key for position, key in enumerate(keys)}
    by_position = used <= at.keys() and (
        not used <= set(keys) or isinstance(data.get("graph"), list)
    )
    for u, v, values in links:
        collector.edge(*((at[u], at[v]) if by_position else (u, v)), values, directed)
    collector.drop(parents)
    listing = replace(collector.listing(directed), roles=_roles(edges, bool(nodes)))
    if by_position and any(key.isdigit() and key != position for position, key in at.items()):
        note = "The links are read as positions in the list of nodes, from 0, and not as ids."
        return replace(listing, notes=[*listing.notes, note])
    return listing


def _first_of(data: Any, keys: Sequence[str]) -> Any:
    return (
        next((data[key] for key in keys if key in data), None) if isinstance(data, dict) else None
    )


def _roles(edges: list[Any], node_link: bool) -> tuple[str, str] | None:
    """Return the keys of the edges' ends if they make them one-way.

    Beside a list of nodes, as vis.js has it, the ends are from and to in any graph.
    """
    keys = list(map(str, edges[0])) if edges and isinstance(edges[0], dict) else []
    if not (ends := named_ends(keys)):
        return None
    start, end = keys[ends[0]], keys[ends[1]]
    idle = node_link and start == "from"
    return (start, end) if are_roles(start, end) and not idle else None


def _are_triples(rows: Sequence[Any]) -> bool:
    sample = rows[:2000]
    plain = all(isinstance(row, list) and list(map(type, row)) == [str] * 3 for row in sample)
    return plain and are_triples(sample)


def _sorted_out(items: Sequence[Any]) -> dict[str, list[Any]]:
    """Split one list into nodes and edges: Cytoscape's, or the lines of MCP's memory server."""
    groups: dict[str, list[Any]] = {"nodes": [], "edges": []}
    for item in items:
        data = item.get("data") if isinstance(item, dict) else None
        is_node = isinstance(data, dict) and "id" in data and _edge(item)[:2] == (None, None)
        if isinstance(item, dict) and item.get("type") in ("entity", "node", "relation", "edge"):
            is_node = _edge(item)[:2] == (None, None)
            item = {key: value for key, value in item.items() if key != "type"}
            item = {"id": item.get("name")} | item if is_node else item
        groups["nodes" if is_node else "edges"].append(item)
    return groups


def _packages(items: list[Any], origin: str) -> Listing:
    """Read what pipdeptree writes with --json or --json-tree."""
    collector, seen = Collector(origin), set()

    def name(item: Any) -> str | None:
        item = item.get("package", item) if isinstance(item, dict) else item
        fields = _fields(item) if isinstance(item, dict) else {"key": as_text(item)}
        key = next(filter(None, map(fields.get, ("key", "name", "id"))), None)
        collector.node(key, {k: v for k, v in fields.items() if k == "installed_version"})
        return key

    for item in items:  # It grows as nested dependencies are found.
        needs = item["dependencies"] if isinstance(item["dependencies"], list) else []
        package = name(item)
        for needed in needs:
            if (pair := (package, name(needed))) not in seen:
                seen.add(pair)
                collector.edge(*pair, {}, True)
            if isinstance(needed, dict) and "dependencies" in needed:
                items.append(needed)
    return replace(collector.listing(True), arrow=DEPENDS_ON)


def _load(text: str, origin: str) -> Any:
    """Parse JSON. Several values, as in JSON Lines, give a list of them."""
    # Numbers stay text: some are names, and weights are read like those of any other file.
    hook = _whole_number if '"high"' in text else None
    decoder = json.JSONDecoder(object_hook=hook, parse_int=str, parse_float=str, parse_constant=str)
    values: list[Any] = []
    at = 0
    try:
        while (start := _NOT_BLANK.search(text, at)) or not values:
            value, at = decoder.raw_decode(text, start.start() if start else at)
            values.append(value)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{origin}, line {error.lineno}: not valid JSON ({error.msg}). Correct it there."
        ) from None
    except RecursionError:
        raise too_deep(origin) from None
    data = values[0] if len(values) == 1 else values
    level = [data]
    for _ in range(MAX_DEPTH):
        members = (item.values() if isinstance(item, dict) else item for item in level)
        level = [x for m in members if m and m is not True for x in m if isinstance(x, dict | list)]
    if level:
        raise too_deep(origin)
    return data


def _whole_number(item: dict[str, Any]) -> Any:
    """Join the two halves in which Neo4j's JavaScript driver writes an integer."""
    halves = [str(item.get(half)) for half in ("low", "high")]
    if len(item) == 2 and all(re.fullmatch("-?[0-9]{1,10}", half) for half in halves):
        return str(int(halves[1]) * 2**32 + int(halves[0]) % 2**32)
    return item


def _edge(edge: Any) -> Link:
    if isinstance(edge, list):
        extra = edge[2] if len(edge) > 2 and isinstance(edge[2], dict) else {}
        edge = (
            dict(zip(("source", "target", "weight"), edge[: 2 if extra else 3], strict=False))
            | extra
        )
    fields = _fields(edge) if isinstance(edge, dict) else {}
    keys = ["source", "target"]
    for end in keys if isinstance(edge, dict) else ():
        if isinstance(edge.get(end), dict):  # A D3 simulation puts the node itself there.
            node = _fields(edge[end])
            fields[end] = node.get("id") or node.get("name", "")
            fields.pop("index", None)
    if not set(keys) <= set(fields) and (ends := _named_ends(tuple(fields))):
        keys = [list(fields)[end] for end in ends]
    return fields.pop(keys[0], None), fields.pop(keys[1], None), fields


def _fields(item: Mapping[Any, Any]) -> dict[str, str]:
    for wrapper in ("data", "attributes", "properties", "metadata"):
        if isinstance(item.get(wrapper), dict):
            item = {**item[wrapper], **item}
    return {
        str(key): _spelled(str(key), value)
        for key, value in item.items()
        if value is not None and not isinstance(value, dict)
    }


def _spelled(key: str, value: Any) -> str:
    """Spell a value. A list of observations or of aliases is joined with semicolons."""
    listed = isinstance(value, list) and (is_description(key) or key in ("aliases", "synonyms"))
    return "; ".join(map(as_text, value)) if listed else as_text(value)


def from_networkx(graph: Any) -> Listing:
    """Read a networkx graph. Nodes are named by `str`, and keep their order."""
    name, count = (Counter(map(str, graph)).most_common(1) or [("", 1)])[0]
    if count > 1:
        raise UserError(f"Several nodes are written {quoted(name)}. Relabel them so they differ.")
    collector = Collector("the graph", verbatim=True)
    for node, attributes in graph.nodes(data=True):
        collector.node(str(node), _fields(attributes))
    for u, v, *key, values in graph.edges(
        data=True, **({"keys": True} if graph.is_multigraph() else {})
    ):
        named = {"key": key[0]} if key and isinstance(key[0], str) else {}  # add_edge(u, v, "owns")
        collector.edge(str(u), str(v), named | _fields(values), graph.is_directed())
    return replace(collector.listing(graph.is_directed()), multigraph=graph.is_multigraph())
