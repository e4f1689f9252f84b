"""GraphML, GEXF and GML.

networkx refuses the mixed and repeated edges that real files have. It also expands XML entities,
and refuses GML that is not ASCII.
"""

import html
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from dynamictrf.errors import UserError
from dynamictrf.readers.graphs.collector import Collector
from dynamictrf.readers.graphs.listing import Listing
from dynamictrf.readers.limits import MAX_DEPTH, too_deep
from dynamictrf.readers.safe_xml import parse_xml
from dynamictrf.readers.text import quoted

_TOKEN = re.compile(r'"[^"]*"|#[^\n]*|[\[\]"]|[^\s\[\]"]+')
_ENTITY = re.compile(r"&#?\w{1,10};")
_GEXF_KEYS = ("label", "weight", "kind", "start", "end", "timestamp")
Block = list[tuple[str, "str | Block"]]


def read_xml(text: str, origin: str) -> Listing:
    """Read GraphML or GEXF."""
    builder, body = TreeBuilder(), text.lstrip()
    try:
        parse_xml(body, origin, builder)
    except expat.ExpatError as error:
        line = error.lineno + text[: len(text) - len(body)].count("\n")
        raise UserError(
            f"{origin}, line {line}: not valid XML ({expat.ErrorString(error.code)}). "
            "Correct it, or export the graph again."
        ) from None
    root = builder.close()
    graphs = root.findall("graph")
    if root.tag not in ("graphml", "gexf") or len(graphs) != 1:
        raise UserError(
            f"{origin} has {len(graphs)} <graph> elements under <{root.tag}>. "
            "Export one graph, as GraphML, GEXF or RDF/XML."
        )
    collector = Collector(origin)
    if root.tag == "graphml":
        return _graphml(root, graphs[0], collector)
    return _gexf(graphs[0], collector)


def _graphml(root: Element, graph: Element, collector: Collector) -> Listing:
    if graph.find(".//hyperedge") is not None:
        raise UserError(f"{collector.origin} has hyperedges. Export it with plain edges.")
    keys = root.findall("key")
    titles = {key.get("id"): key.get("attr.name") or key.get("id", "") for key in keys}
    defaults = {
        kind: {
            titles[key.get("id")]: default.strip()
            for key in keys
            if key.get("for", "all") in (kind, "all") and (default := key.findtext("default"))
        }
        for kind in ("node", "edge")
    }

    def values(item: Element) -> dict[str, str]:
        found = dict(defaults[item.tag])
        for data in item.findall("data"):
            if len(data) == 0:
                found[titles.get(data.get("key"), data.get("key", ""))] = (data.text or "").strip()
            elif label := _drawn_label(data):
                found["label"] = label
        if item.tag == "edge" and (label := item.get("label", "")):  # APOC's and TinkerPop's
            found.setdefault("label", label)
        return found

    # yEd's groups are frames in the drawing.
    groups = [node for node in graph.iter("node") if node.get("yfiles.foldertype")]
    frame = {node: values(group).get("label") for group in groups for node in group.iter("node")}
    for node in graph.iter("node"):
        group = {"group": name} if (name := frame.get(node)) and not node.findall("graph") else {}
        collector.node(node.get("id"), group | values(node))
    drawn = any(key.get("yfiles.type") for key in keys)
    for edge, one_way in _edges(graph, None):
        u, v = edge.get("source"), edge.get("target")
        if own := edge.get("directed"):
            one_way = own in ("true", "1")
        # yEd calls every graph directed, and shows the direction by the arrowheads.
        if one_way and (heads := edge.find("data/*/Arrows")) is not None:
            back, forth = (heads.get(end, "none") != "none" for end in ("source", "target"))
            one_way = back != forth
            u, v = (v, u) if back and one_way else (u, v)
        collector.edge(u, v, values(edge), one_way)
    collector.drop(group.get("id") for group in groups)
    made_up = drawn and all(
        re.fullmatch(r"(n\d+(::)?)+", n.get("id", "")) for n in graph.iter("node")
    )
    from_neo4j = any("labels" in node.attrib for node in graph.iter("node"))
    return collector.listing(_default_direction(graph, None), opaque_ids=made_up or from_neo4j)


def _default_direction(graph: Element, outer: bool | None) -> bool | None:
    return {"directed": True, "undirected": False}.get(graph.get("edgedefault", ""), outer)


def _edges(element: Element, outer: bool | None) -> Iterator[tuple[Element, bool | None]]:
    """Yield each edge, with the default direction of the nearest graph around it."""
    directed = _default_direction(element, outer)
    for child in element:
        if child.tag == "edge":
            yield child, directed
        if len(child) and child.tag != "data":
            yield from _edges(child, directed)


def _drawn_label(data: Element) -> str:
    """Return yEd's first label that has any text, on one line."""
    texts = (
        part.get("Text") or part.text or ""
        for part in data.iter()
        if part.tag in ("NodeLabel", "EdgeLabel", "Label", "Label.Text")
    )
    return next((" ".join(text.split()) for text in texts if text.strip()), "")


def _gexf(graph: Element, collector: Collector) -> Listing:
    titles: dict[tuple[str | None, str | None], str] = {}
    defaults: dict[str | None, dict[str, str]] = {}
    for group in graph.findall("attributes"):
        for key in group.findall("attribute"):
            titles[group.get("class"), key.get("id")] = title = key.get("title", "")
            if default := key.findtext("default"):
                defaults.setdefault(group.get("class"), {})[title] = default.strip()

    def values(item: Element) -> dict[str, str]:
        found = {key: text.strip() for key, text in item.items() if key in _GEXF_KEYS}
        for value in item.findall("attvalues/attvalue"):
            key = value.get("for", value.get("id", ""))
            found[titles.get((item.tag, key), key)] = value.get("value", "").strip()
        return defaults.get(item.tag, {}) | found

    usual = graph.get("defaultedgetype", "undirected")
    # The format's default weight is 1, and Gephi leaves it out.
    if any("weight" in edge.attrib for edge in graph.iter("edge")):
        defaults.setdefault("edge", {}).setdefault("weight", "1")
    for node in graph.iter("node"):
        collector.node(node.get("id"), values(node))
    for edge in graph.iter("edge"):
        one_way = edge.get("type", usual) == "directed"
        collector.edge(edge.get("source"), edge.get("target"), values(edge), one_way)
    return collector.listing(usual == "directed")


def read_gml(text: str, origin: str) -> Listing:
    """Read a graph in GML."""
    graphs = _blocks(_parse_gml(text, origin), "graph")
    if len(graphs) != 1:
        raise UserError(f"{origin} has {len(graphs)} `graph [...]` blocks. Give it one.")
    collector = Collector(origin)
    directed = _fields(graphs[0]).get("directed", "0").lower() not in ("0", "false")
    groups = []
    for node in map(_fields, _blocks(graphs[0], "node")):
        if node.get("isGroup") == "1":  # yEd's frames
            groups.append(node.get("id"))
        collector.node(node.pop("id", None), node)
    for edge in map(_fields, _blocks(graphs[0], "edge")):
        collector.edge(edge.pop("source", None), edge.pop("target", None), edge, directed)
    collector.drop(groups)
    return collector.listing(directed)


def _blocks(block: Block, name: str) -> list[Block]:
    return [value for key, value in block if key.lower() == name and isinstance(value, list)]


def _fields(block: Block) -> dict[str, str]:
    return {key: value for key, value in block if isinstance(value, str)}


def _parse_gml(text: str, origin: str) -> Block:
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
