"""Text forms that are a file format or a query language. Each holds the nodes' attributes too.

They are written here, and not by a library, since a prompt is a cache key: its bytes must not
change with a library's release.
"""

import re
from collections.abc import Callable, Iterable, Mapping

from dynamictrf.trfs.escaping import identifiers, in_markup, in_mermaid, quoted
from dynamictrf.trfs.shown import Graph, Link
from dynamictrf.trfs.wording import Templates

_YAML_WORD = re.compile(r"[^\W\d_]\w*(?:[ .'/-]\w+)*")
_YAML_CONSTANTS = frozenset({"y", "n", "yes", "no", "true", "false", "on", "off", "null"})
_YAML_KEY_LENGTH = 1000  # A longer key must be marked as one.
_CYPHER_CONSTANTS = ("null", "true", "false", "NULL", "TRUE", "FALSE", "Null", "True", "False")
_CYPHER_TICKED = re.compile(r"[\w .:/-]+")
_PREFIXES = {
    "": "urn:node:",
    "rel": "urn:relation:",
    "attr": "urn:attribute:",
    "g": "urn:graph:",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
}


def as_json(graph: Graph, words: Templates, none: str) -> str:
    """Write networkx's node-link JSON."""
    ids, keys = _ids(graph, quoted), _keys(graph, "id")

    def record(fields: Mapping[str, str]) -> str:
        return "{" + ", ".join(f"{quoted(key)}: {value}" for key, value in fields.items()) + "}"

    nodes = (
        record({"id": ids[node]} | {keys[key]: quoted(value) for key, value in values.items()})
        for node, values in graph.described()
    )
    edges = (
        record({"source": ids[link.tail], "target": ids[link.head]} | _data(link, quoted))
        for link in graph.links
    )
    lines = [
        f'{{"directed": {str(graph.directed).lower()}, '
        f'"multigraph": {str(graph.has_parallel_edges).lower()},',
        '"nodes": [' + ", ".join(nodes) + "],",
        '"edges": [' + ",".join(f"\n{edge}" for edge in edges) + "]}",
    ]
    return _block(words, "JSON", lines)


def as_gml(graph: Graph, words: Templates, none: str) -> str:
    keys = identifiers(map(_ascii, _keys(graph)), ("id", "label"))
    lines = ["graph [", f"  directed {int(graph.directed)}"]
    lines += ["  multigraph 1"] * graph.has_parallel_edges
    for node, values in graph.described():
        fields = {"label": _in_quotes(graph.names[node])} if graph.names else {}
        fields |= {keys[_ascii(key)]: _in_quotes(value) for key, value in values.items()}
        lines.append(f"  node [ id {node}{_joined(' {} {}', fields)} ]")
    for link in graph.links:
        data = _joined(" {} {}", _data(link, _in_quotes))
        lines.append(f"  edge [ source {link.tail} target {link.head}{data} ]")
    return _block(words, "GML", [*lines, "]"])


def as_graphml(graph: Graph, words: Templates, none: str) -> str:
    ids, keys = _ids(graph, in_markup), identifiers(_keys(graph), ("label", "weight"))
    declared = [(word, "node", in_markup(key), "string") for key, word in keys.items()]
    declared += [("label", "edge", "label", "string")] * bool(graph.relations)
    declared += [("weight", "edge", "weight", "double")] * graph.weighted

    def element(tag: str, ends: str, data: Mapping[str, str]) -> str:
        inner = _joined('<data key="{}">{}</data>', data)
        return f"<{tag} {ends}>{inner}</{tag}>" if data else f"<{tag} {ends}/>"

    lines = ['<graphml xmlns="http://graphml.graphdrawing.org/xmlns">']
    lines += ['<key id="{}" for="{}" attr.name="{}" attr.type="{}"/>'.format(*k) for k in declared]
    lines.append(f'<graph edgedefault="{"directed" if graph.directed else "undirected"}">')
    for node, values in graph.described():
        data = {keys[key]: in_markup(value) for key, value in values.items()}
        lines.append(element("node", f'id="{ids[node]}"', data))
    for link in graph.links:
        ends = f'source="{ids[link.tail]}" target="{ids[link.head]}"'
        lines.append(element("edge", ends, _data(link, in_markup)))
    return _block(words, "GraphML", [*lines, "</graph>", "</graphml>"])


def as_mermaid(graph: Graph, words: Templates, none: str) -> str:
    """Write a Mermaid flowchart. Every edge repeats its ends' names, so that it reads alone."""
    names = _ids(graph, in_mermaid)
    shapes = [f'n{n}["{name}"]' if graph.names else name for n, name in enumerate(names)]
    lines = ["flowchart LR"]
    for link in graph.links:
        parts = [in_mermaid(link.relation).replace(",", "&comma;")] if link.relation else []
        if link.weight is not None:
            parts.append(words["weight"].format(w=link.weight))
        label = f'|"{", ".join(parts)}"|' if parts else ""
        arrow = "-->" if graph.directed else "---"
        lines.append(f"  {shapes[link.tail]} {arrow}{label} {shapes[link.head]}")
    lines += [f"  {shapes[node]}" for node in graph.isolated]
    for node, values in graph.described():
        if values:  # The last text given to a node is the one that it shows.
            rows = "".join(f"<br>{in_mermaid(k)}: {in_mermaid(v)}" for k, v in values.items())
            lines.append(f'  n{node}["{names[node]}{rows}"]')
    return _block(words, "Mermaid", lines)


def as_dot(graph: Graph, words: Templates, none: str) -> str:
    ids, isolated = _ids(graph, _in_quotes), set(graph.isolated)
    lines = ["digraph {" if graph.directed else "graph {"]
    for node, values in graph.described():
        if values or node in isolated:
            data = {_in_quotes(key): _in_quotes(value) for key, value in values.items()}
            lines.append(f"  {ids[node]}{_listed(' [{}]', '{}={}', data)};")
    arrow = "->" if graph.directed else "--"
    for link in graph.links:
        data = _data(link, _in_quotes)
        if "e" in data.get("weight", ""):  # DOT's numerals have no exponent.
            data["weight"] = _in_quotes(data["weight"])
        lines.append(
            f"  {ids[link.tail]} {arrow} {ids[link.head]}{_listed(' [{}]', '{}={}', data)};"
        )
    return _block(words, "DOT", [*lines, "}"])


def as_yaml(graph: Graph, words: Templates, none: str) -> str:
    """Write YAML, grouped by subject and then by relation."""
    ids, isolated = _ids(graph, _yaml), set(graph.isolated)

    def heads(links: Iterable[Link]) -> str:
        if not graph.weighted:
            return "[" + ", ".join(ids[link.head] for link in links) + "]"
        weighted = (f"{_yaml_key(ids[link.head], ' ')} {_number(link.weight)}" for link in links)
        return "{" + ", ".join(weighted) + "}"

    lines = []
    for node, links in enumerate(graph.leaving):
        if graph.relations and links:
            lines.append(_yaml_key(ids[node]))
            for relation, group in _by_relation(links).items():
                key = _yaml_key("null" if relation is None else _yaml(relation), "\n  ")
                lines.append(f"  {key} {heads(group)}")
        elif links or node in isolated:
            lines.append(f"{_yaml_key(ids[node])} {heads(links)}")
    if graph.attributes:
        lines = ["edges:", *_indented(lines), "attributes:"]
        for node, values in graph.described():
            rows = [f"{_yaml_key(_yaml(key))} {_yaml(value)}" for key, value in values.items()]
            lines += _indented([_yaml_key(ids[node]), *_indented(rows)] if values else [])
    legend = words["yaml_weighted" if graph.weighted else "yaml"].format()
    return f"{legend} {_block(words, 'YAML', lines)}"


def as_turtle(graph: Graph, words: Templates, none: str) -> str:
    """Write Turtle. A name that an IRI cannot spell becomes that IRI's `rdfs:label`."""
    names = graph.names or ()
    local, keys = identifiers(names), identifiers(_keys(graph))
    ids = [f":{local[name]}" for name in names] or [f":{node}" for node in range(graph.nodes)]
    relations = identifiers(filter(None, graph.relations or ()))
    leaving: list[list[Link]] = [[] for _ in ids]
    for link in graph.links:
        leaving[link.tail].append(link)

    def target(link: Link) -> str:
        head = ids[link.head]
        return f"[ g:to {head} ; g:weight {link.weight} ]" if graph.weighted else head

    lines, isolated = [], set(graph.isolated)
    for node, values in graph.described():
        facts = ["a g:Node"] * (node in isolated)
        if names and local[names[node]] != names[node]:
            facts.append(f"rdfs:label {quoted(names[node])}")
        facts += [f"attr:{keys[key]} {quoted(value)}" for key, value in values.items()]
        for relation, group in _by_relation(leaving[node]).items():
            verb = "g:edge" if relation is None else f"rel:{relations[relation]}"
            facts.append(f"{verb} {', '.join(map(target, group))}")
        lines += [f"{ids[node]} " + " ;\n  ".join(facts) + " ."] if facts else []
    for prefix, table in (("rel", relations), ("attr", keys)):
        lines += [f"{prefix}:{w} rdfs:label {quoted(t)} ." for t, w in table.items() if t != w]
    used = {"", *re.findall(r"\b(\w+):", "\n".join(lines))}
    head = [f"@prefix {prefix}: <{iri}> ." for prefix, iri in _PREFIXES.items() if prefix in used]
    return _one_way_only(graph, words) + _block(words, "Turtle", head + lines)


def as_cypher(graph: Graph, words: Templates, none: str) -> str:
    """Write one Cypher `CREATE` statement."""
    names, keys = graph.names or (), _keys(graph, "name")
    local = identifiers(names, _CYPHER_CONSTANTS)
    ids = [local[name] for name in names] or [f"n{node}" for node in range(graph.nodes)]
    symbols = _cypher_symbols([*keys.values(), *(link.label for link in graph.links if link.label)])
    patterns = []
    for node, values in graph.described():
        fields = {"name": quoted(names[node])} if names else {"id": str(node)}
        fields |= {symbols[keys[key]]: quoted(value) for key, value in values.items()}
        patterns.append(f"({ids[node]}{_listed(' {{{}}}', '{}: {}', fields)})")
    for link in graph.links:
        kind = symbols[link.label] if link.label else "EDGE"
        data = _data(link._replace(relation=link.label), quoted)
        if kind.strip("`") == link.label != "EDGE":
            del data["label"]
        if link.details:
            data["details"] = quoted(link.details)
        properties = _listed(" {{{}}}", "{}: {}", data)
        patterns.append(f"({ids[link.tail]})-[:{kind}{properties}]->({ids[link.head]})")
    lines = ["CREATE", ",\n".join(_indented(patterns)) + ";"]
    return _one_way_only(graph, words) + _block(words, "Cypher", lines)


def _block(words: Templates, language: str, lines: Iterable[str]) -> str:
    """Wrap lines of code in the sentence that names their language."""
    return words["notation"].format(language=language, code="\n".join(lines))


def _one_way_only(graph: Graph, words: Templates) -> str:
    """Say that edges run both ways, if they do, for a notation that has only one-way edges."""
    return "" if graph.directed else words["both_ways"].format() + " "


def _ids(graph: Graph, write: Callable[[str], str]) -> list[str]:
    return list(map(write, graph.names) if graph.names else map(str, range(graph.nodes)))


def _keys(graph: Graph, reserved: str | None = None) -> dict[str, str]:
    """Map each attribute to its key in a notation, which keeps the key `reserved` for itself."""
    keys = {key: key for pairs in graph.attributes or () for key, _ in pairs}
    if reserved is not None and reserved in keys:
        keys[reserved] = identifiers([reserved], keys)[reserved]
    return keys


def _data(link: Link, write: Callable[[str], str]) -> dict[str, str]:
    """Return an edge's label and weight as fields."""
    data = {} if link.relation is None else {"label": write(link.relation)}
    return data if link.weight is None else data | {"weight": _number(link.weight)}


def _number(weight: float | None) -> str:
    """Write a weight, with the point before an exponent that GML and YAML need."""
    text = str(weight)
    return text if "." in text else text.replace("e", ".0e")


def _by_relation(links: Iterable[Link]) -> dict[str | None, list[Link]]:
    groups: dict[str | None, list[Link]] = {}
    for link in links:
        groups.setdefault(link.relation, []).append(link)
    return groups


def _joined(field: str, data: Mapping[str, str], between: str = "") -> str:
    return between.join(field.format(*item) for item in data.items())


def _listed(around: str, field: str, data: Mapping[str, str]) -> str:
    return around.format(_joined(field, data, ", ")) if data else ""


def _indented(lines: Iterable[str]) -> list[str]:
    return ["  " + line.replace("\n", "\n  ") for line in lines]


def _in_quotes(text: str) -> str:
    return f'"{in_markup(text)}"'


def _ascii(text: str) -> str:
    return text.encode("ascii", "backslashreplace").decode()


def _yaml(text: str) -> str:
    bare = _YAML_WORD.fullmatch(text) and text.lower() not in _YAML_CONSTANTS
    return text if bare else quoted(text)


def _yaml_key(scalar: str, gap: str = "\n") -> str:
    return f"{scalar}:" if len(scalar) < _YAML_KEY_LENGTH else f"? {scalar}{gap}:"


def _cypher_symbols(texts: Iterable[str]) -> dict[str, str]:
    """Map each text to a Cypher symbol.

    Cypher undoes escapes even inside backticks, so only harmless characters are put there.
    """
    return {
        text: f"`{text}`" if word != text and _CYPHER_TICKED.fullmatch(text) else word
        for text, word in identifiers(texts, ["name"]).items()
    }
