"""Node-link JSON, and networkx graphs from Python."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

from dynamictrf.errors import UserError
from dynamictrf.formats.graphs.headings import named_ends
from dynamictrf.formats.graphs.listing import MAX_DEPTH, Collector, Listing, quoted, too_deep


def read_json(text: str, origin: str) -> Listing:
    """As networkx, D3, vis.js and Cytoscape write it, or a bare list of edges."""
    data = _load(text, origin)
    data = {"edges": data} if isinstance(data, list) else data
    for wrapper in ("elements", "graph"):
        if isinstance(data, dict) and not {"edges", "links"} & set(data):
            data = data.get(wrapper, data)
    edges = data.get("edges", data.get("links")) if isinstance(data, dict) else None
    if not isinstance(edges, list) or not isinstance(nodes := data.get("nodes") or [], list):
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
    links = [_edge(edge) for edge in edges]
    used = {end for u, v, _ in links for end in (u, v)}
    for position, node in enumerate(nodes):
        fields = _fields(node) if isinstance(node, dict) else {"id": _text(node)}
        # With no ids, D3's links name the nodes or else give their positions.
        key = fields.pop("id", None) or fields.pop("key", None)
        by_name = "name" in fields and not all(end and end.isdigit() for end in used)
        collector.node(key or (fields["name"] if by_name else str(position)), fields)
    for u, v, values in links:
        collector.edge(u, v, values, directed)
    return collector.listing(directed)


def _load(text: str, origin: str) -> Any:
    try:
        # Numbers stay text: some are names, and weights are read like those of any other file.
        data = json.loads(text, parse_int=str, parse_float=str, parse_constant=str)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{origin}, line {error.lineno}: not valid JSON ({error.msg}). Correct it there."
        ) from None
    except RecursionError:
        raise too_deep(origin) from None
    level = [data]
    for _ in range(MAX_DEPTH):
        members = (item.values() if isinstance(item, dict) else item for item in level)
        level = [x for m in members if m and m is not True for x in m if isinstance(x, dict | list)]
    if level:
        raise too_deep(origin)
    return data


def _edge(edge: Any) -> tuple[str | None, str | None, dict[str, str]]:
    if isinstance(edge, list):
        extra = edge[2] if len(edge) > 2 and isinstance(edge[2], dict) else {}
        edge = (
            dict(zip(("source", "target", "weight"), edge[: 2 if extra else 3], strict=False))
            | extra
        )
    fields = _fields(edge) if isinstance(edge, dict) else {}
    keys = ["source", "target"]
    if "source" not in fields and (ends := named_ends(list(fields))):
        keys = [list(fields)[end] for end in ends]
    return fields.pop(keys[0], None), fields.pop(keys[1], None), fields


def _fields(item: Mapping[Any, Any]) -> dict[str, str]:
    for wrapper in ("data", "attributes"):
        if isinstance(item.get(wrapper), dict):
            item = {**item[wrapper], **item}
    return {
        str(key): _text(value)
        for key, value in item.items()
        if value is not None and not isinstance(value, dict)
    }


def _text(value: object) -> str:
    return f"({', '.join(map(_text, value))})" if isinstance(value, list) else str(value).strip()


def from_networkx(graph: Any) -> Listing:
    """Nodes are named by `str`, and keep the graph's order."""
    name, count = (Counter(map(str, graph)).most_common(1) or [("", 1)])[0]
    if count > 1:
        raise UserError(f"Several nodes are written {quoted(name)}. Relabel them so they differ.")
    collector = Collector("the graph", verbatim=True)
    for node, attributes in graph.nodes(data=True):
        collector.node(str(node), _fields(attributes))
    for u, v, values in graph.edges(data=True):
        collector.edge(str(u), str(v), _fields(values), graph.is_directed())
    return collector.listing(graph.is_directed())
