"""Reads each text form back, through a real parser where there is one.

A reader returns the nodes with their attributes, and edges as (tail, head, relation, weight).
"""

import html
import json
import re

import networkx as nx
import rdflib
import yaml
from pygraphviz import AGraph

STRING = r'"(?:[^"\\]|\\.)*"'
ISOLATED, ATTRIBUTES = "\nThese nodes have no edge: ", "\nThe nodes' attributes are:\n"


def read(form, text):
    """`text` is a prompt's description of its graph."""
    legend, body = text.split(":\n", 1)
    return READERS[form](body, legend)


def _from_networkx(graph, names=None):
    name = {node: str(names.get(node, node) if names else node) for node in graph}
    nodes = {name[node]: dict(data) for node, data in graph.nodes(data=True)}
    edges = graph.edges(data=True)
    return nodes, [(name[u], name[v], d.get("label"), d.get("weight")) for u, v, d in edges]


def _json(body, legend):
    graph = nx.node_link_graph(json.loads(body), edges="edges")
    assert graph.is_directed() == _directed(legend)
    return _from_networkx(graph)


def _gml(body, legend):
    graph = nx.parse_gml(body, label=None)
    assert graph.is_directed() == _directed(legend)
    return _from_networkx(graph, {n: data.pop("label", n) for n, data in graph.nodes(data=True)})


def _graphml(body, legend):
    graph = nx.parse_graphml(body)
    assert graph.is_directed() == _directed(legend)
    return _from_networkx(graph)


def _dot(body, legend):
    graph, text = AGraph(string=body), html.unescape
    assert graph.is_directed() == _directed(legend)
    nodes = {text(n): {text(k): text(v) for k, v in n.attr.items()} for n in graph.nodes()}
    return nodes, [
        (text(e[0]), text(e[1]), text(e.attr["label"] or "") or None, _number(e.attr["weight"]))
        for e in graph.edges()
    ]


def _yaml(body, legend):
    data = yaml.safe_load(body)
    sections = data if list(data) == ["edges", "attributes"] else {"edges": data, "attributes": {}}
    nodes, edges = {}, []
    for tail, value in sections["edges"].items():
        nodes[str(tail)] = {}
        labelled = isinstance(value, dict) and any(
            isinstance(each, list | dict) for each in value.values()
        )
        for relation, heads in (value if labelled else {None: value}).items():
            for head in heads:
                nodes[str(head)] = {}
                weight = heads[head] if isinstance(heads, dict) else None
                edges.append((str(tail), str(head), relation, weight))
    return nodes | sections["attributes"], edges


def _turtle(body, legend):
    graph, ours = rdflib.Graph().parse(data=body, format="turtle"), rdflib.Namespace("urn:graph:")

    def name(term):
        label = graph.value(term, rdflib.RDFS.label)
        return str(term.rpartition(":")[2] if label is None else label)

    iris = [term for term in graph.all_nodes() if isinstance(term, rdflib.URIRef)]
    nodes, edges = {name(iri): {} for iri in iris if iri.startswith("urn:node:")}, []
    for subject, verb, value in graph:
        if verb.startswith("urn:attribute:"):
            nodes[name(subject)][name(verb)] = str(value)
        elif verb == ours.edge or verb.startswith("urn:relation:"):
            head, weight = graph.value(value, ours.to) or value, graph.value(value, ours.weight)
            relation = None if verb == ours.edge else name(verb)
            edges.append((name(subject), name(head), relation, _number(weight)))
    return nodes, edges


def _cypher(body, legend):
    def properties(text):
        field = rf"(\w+|`[^`]+`): ({STRING}|[-+\d.e]+)"
        assert re.fullmatch(rf"(?:{field}(?:, |$))*", text or "")
        return {key.strip("`"): json.loads(value) for key, value in re.findall(field, text or "")}

    assert body.startswith("CREATE\n")
    names, nodes, edges = {}, {}, []
    for line in body.removesuffix(";").removeprefix("CREATE\n").split(",\n"):
        if edge := re.fullmatch(r"  \((\w+)\)-\[:(\w+|`[^`]+`)(?: \{(.*)\})?\]->\((\w+)\)", line):
            data = properties(edge[3])
            relation = data.get("label", None if edge[2] == "EDGE" else edge[2].strip("`"))
            edges.append((names[edge[1]], names[edge[4]], relation, data.get("weight")))
        else:
            variable, text = re.fullmatch(r"  \((\w+) \{(.*)\}\)", line).groups()
            data = properties(text)
            assert variable not in names
            names[variable] = str(data.pop(next(iter(data))))
            nodes[names[variable]] = data
    return nodes, edges


def _mermaid(body, legend):
    node = r'(?:n\d+\["([^"]*)"\]|(\d+))'
    arrow = "-->" if _directed(legend) else "---"
    nodes, edges = {}, []
    for line in body.removeprefix("flowchart LR\n").split("\n"):
        found = re.fullmatch(rf'  {node}(?: {arrow}(?:\|"([^"|]*)"\|)? {node})?', line)
        tail, *rows = (found[1] or found[2]).split("<br>")
        tail = html.unescape(tail)
        nodes[tail] = dict(map(html.unescape, row.split(": ", 1)) for row in rows)
        if head := html.unescape(found[4] or found[5] or ""):
            nodes[head] = {}
            edges.append((tail, head, *_details(found[3], html.unescape)))
    return nodes, edges


def _prose(reader):
    """Strings are set aside first, so that what is left of a text is its syntax."""

    def read_prose(body, legend):
        strings = []

        def aside(found):
            strings.append(json.loads(found[0]))
            return f"\0{len(strings) - 1}"

        def text(word):
            return strings[int(word[1:])] if word.startswith("\0") else word

        body, _, attributes = re.sub(STRING, aside, body).partition(ATTRIBUTES)
        body, _, isolated = body.partition(ISOLATED)
        listed, edges = reader([] if body == "none" else body.split("\n"), legend, text)
        listed += [text(name) for name in isolated.split(", ") if name]
        nodes = {name: {} for name in [*listed, *(end for edge in edges for end in edge[:2])]}
        for row in filter(None, attributes.split("\n")):
            name, pairs = row.split(": ")
            nodes[text(name)] = dict(map(text, pair.split(" = ")) for pair in pairs.split("; "))
        return nodes, edges

    return read_prose


def _rows(pattern):
    def read_rows(lines, legend, text):
        nodes, edges = [], []
        for line in lines:
            tail, entries = re.fullmatch(pattern, line).groups()
            nodes.append(text(tail.removeprefix("Node " * ("numbered" in legend))))
            entry = r"([^,()]+?)(?: \(([^()]*)\))?(?:, |$)"
            for head, details in re.findall(entry, "" if entries in (None, "none") else entries):
                edges.append((nodes[-1], text(head), *_details(details, text)))
        return nodes, edges

    return read_rows


def _matrix(lines, legend, text):
    names = [text(name) for name in lines[0].removeprefix("| ").split(" | ")]
    absent, bare = ("-", "+") if "- is no edge" in legend else ("0", "1")
    return names, [
        (text(tail), head, *_details(None if details == bare else details, text))
        for tail, *cells in (line.split(" | ") for line in lines[1:])
        for head, cell in zip(names, cells, strict=True)
        if cell != absent
        for details in cell.split("; ")
    ]


def _edge_list(lines, legend, text):
    edges = []
    for tail, head, *rest in map(str.split, lines):
        weight = float(rest.pop(0)) if "then its weight" in legend else None
        edges.append((text(tail), text(head), text(*rest) if rest else None, weight))
    return [], edges


def _triples(lines, legend, text):
    edges = []
    for tail, relation, head, *weight in (line[1:-1].split(", ") for line in lines):
        label = None if relation == "links to" else text(relation)
        edges.append((text(tail), text(head), label, _details("".join(weight), text)[1]))
    return [], edges


def _details(details, text):
    parts = details.split(", ") if details else []
    weight = float(parts.pop()[7:]) if parts and parts[-1].startswith("weight ") else None
    return text(*parts) if parts else None, weight


def _number(text):
    return float(text) if text is not None and str(text) else None


def _directed(legend):
    return "undirected" not in legend


_ARROWS = _prose(_rows(r"(.+?) <?-> (.+)"))
READERS = {
    "set": _ARROWS,
    "list": _ARROWS,
    "matrix": _prose(_matrix),
    "incident": _prose(
        _rows(r"(.+?) (?:has no (?:outgoing )?edge|(?:shares an edge with|has an edge to) (.+))\.")
    ),
    "edge_list": _prose(_edge_list),
    "triples": _prose(_triples),
    "json": _json,
    "gml": _gml,
    "graphml": _graphml,
    "mermaid": _mermaid,
    "dot_source": _dot,
    "yaml": _yaml,
    "turtle": _turtle,
    "cypher": _cypher,
}
