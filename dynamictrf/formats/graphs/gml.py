"""GML. networkx refuses repeated edges and text that is not ASCII, which real files have."""

import html
import re

from dynamictrf.errors import UserError
from dynamictrf.formats.graphs.listing import MAX_DEPTH, Collector, Listing, quoted, too_deep

_TOKEN = re.compile(r'"[^"]*"|#[^\n]*|[\[\]"]|[^\s\[\]"]+')
_ENTITY = re.compile(r"&#?\w{1,10};")
Block = list[tuple[str, "str | Block"]]


def read_gml(text: str, origin: str) -> Listing:
    graphs = _blocks(_parse(text, origin), "graph")
    if len(graphs) != 1:
        raise UserError(f"{origin} has {len(graphs)} `graph [...]` blocks. Give it one.")
    collector = Collector(origin)
    directed = _fields(graphs[0]).get("directed", "0").lower() not in ("0", "false")
    for node in map(_fields, _blocks(graphs[0], "node")):
        collector.node(node.pop("id", None), node)
    for edge in map(_fields, _blocks(graphs[0], "edge")):
        collector.edge(edge.pop("source", None), edge.pop("target", None), edge, directed)
    return collector.listing(directed)


def _blocks(block: Block, name: str) -> list[Block]:
    return [value for key, value in block if key.lower() == name and isinstance(value, list)]


def _fields(block: Block) -> dict[str, str]:
    return {key: value for key, value in block if isinstance(value, str)}


def _parse(text: str, origin: str) -> Block:
    stack: list[Block] = [[]]
    key = None
    for found in _TOKEN.finditer(text):
        token = found[0]
        if token[0] == "#":
            continue
        if key is None and token == "]" and len(stack) > 1:
            stack.pop()
        elif key is None and (token[0].isalpha() or token[0] == "_"):
            key = token
        elif key is None or token in ("]", '"'):
            line = text.count("\n", 0, found.start()) + 1
            raise UserError(
                f"{origin}, line {line}: {quoted(token)} is out of place in GML. "
                "Check the quotes and brackets before it."
            )
        elif token == "[":
            inner: Block = []
            stack[-1].append((key, inner))
            stack.append(inner)
            key = None
            if len(stack) > MAX_DEPTH:
                raise too_deep(origin)
        else:
            value = _ENTITY.sub(lambda entity: html.unescape(entity[0]), token.strip('"'))
            stack[-1].append((key, value.strip()))
            key = None
    if len(stack) > 1 or key:
        raise UserError(f"{origin} ends before its last `]`. Get the whole file again.")
    return stack[0]
