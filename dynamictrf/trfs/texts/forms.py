"""The table of text forms, and those that are prose. Their words come from the wording file."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from dynamictrf.graph.graph import DESCRIPTION
from dynamictrf.trfs.escaping import plain, quoted
from dynamictrf.trfs.shown import Arc, Graph, Link
from dynamictrf.trfs.texts import notations
from dynamictrf.trfs.wording import Templates


@lru_cache(maxsize=32)
def edge_writer(template: str) -> Callable[[Arc], str]:
    """Return a function that fills `{u}`, `{v}` and `{w}` from an edge.

    It caches its results, since a probe writes the same few thousand edges millions of times.
    """

    @lru_cache(maxsize=16_384)
    def write(edge: Arc) -> str:
        u, v, weight = edge
        return template.format(u=u, v=v, w=int(weight) if weight % 1 == 0 else weight)

    return write


def edge_set(graph: Graph, words: Templates, none: str) -> str:
    """Write the edges one after another."""
    if graph.names:
        return _named_set(graph, words, none)
    edges = map(edge_writer(words["set_edge"]), graph.edges)
    return words["set"].format(edges=words["set_separator"].format().join(edges) or none)


def adjacency_list(graph: Graph, words: Templates, none: str) -> str:
    """Write each node with its neighbours."""
    if graph.names:
        return _named_list(graph, words, none)
    row, entry = words["list_row"].format, edge_writer(words["list_entry"])
    neighbours: list[dict[int, str]] = [{} for _ in graph.rows]
    for edge in graph.edges:
        u, v, w = edge
        neighbours[u][v] = entry(edge)
        if not graph.directed:
            neighbours[v][u] = entry((v, u, w))
    rows = [
        row(u=u, entries=", ".join(map(ends.__getitem__, sorted(ends))) or none)
        for u, ends in enumerate(neighbours)
    ]
    return words["list"].format(rows="\n".join(rows))


def adjacency_matrix(graph: Graph, words: Templates, none: str) -> str:
    """Write the adjacency matrix. With weights, a missing edge is `-`, since 0 is a weight."""
    if graph.names:
        return _named_matrix(graph, words, none)
    columns, weight = graph.columns, edge_writer("{w}")
    cells = [["-" if graph.weighted else "0"] * len(columns) for _ in graph.rows]
    for edge in graph.edges:
        u, v, _ = edge
        cells[u][v - columns.start] = cell = weight(edge) if graph.weighted else "1"
        if not graph.directed:
            cells[v][u] = cell
    header = "   " + " ".join(map(str, columns))
    rows = [f"{u}: {' '.join(row)}" for u, row in enumerate(cells)]
    return words["matrix"].format(table="\n".join([header, *rows]))


def incident(graph: Graph, words: Templates, none: str) -> str:
    """Write a sentence for each node about its edges."""
    names, kind = _names(graph, none), "incident_directed" if graph.directed else "incident"
    subjects = names if graph.names else [words["node"].format(u=name) for name in names]
    rows = [
        words[kind].format(u=subject, entries=_entries(links, names, words))
        if links
        else words[f"{kind}_none"].format(u=subject)
        for subject, links in zip(subjects, graph.leaving, strict=True)
    ]
    text = words["sentences"].format(rows="\n".join(rows))
    return text + attribute_list(graph, words, none)


def edge_list(graph: Graph, words: Templates, none: str) -> str:
    """Write a line for each edge: its ends, and then any weight and label."""

    def field(text: str) -> str:
        return plain(text, none) if len(text.split()) == 1 else quoted(text)

    names = list(map(field, graph.names or map(str, range(graph.nodes))))
    rows = [
        f"{names[link.tail]} {names[link.head]}"
        + ("" if link.weight is None else f" {link.weight}")
        + ("" if link.relation is None else f" {field(link.relation)}")
        for link in graph.links
    ]
    columns = words["columns_directed" if graph.directed else "columns"].format()
    columns += words["columns_weight"].format() * graph.weighted
    columns += words["columns_label"].format() * bool(graph.relations)
    text = words["edge_list"].format(columns=columns, rows="\n".join(rows) or none)
    return text + _afterword(graph, words, none)


def triples(graph: Graph, words: Templates, none: str) -> str:
    """Write a line of (subject, relation, object) for each edge."""
    names, unlabelled = _names(graph, none), words["unlabelled"].format()
    rows = []
    for tail, head, weight, _, label, details in graph.links:
        parts = [names[tail], plain(label, unlabelled) if label else unlabelled, names[head]]
        parts += [] if weight is None else [words["weight"].format(w=weight)]
        rows.append(f"({', '.join(parts)})" + (f" {quoted(details)}" if details else ""))
    both_ways = "" if graph.directed else words["both_ways"].format() + " "
    text = words["triples"].format(rows="\n".join(rows) or none)
    return both_ways + text + _afterword(graph, words, none)


def attribute_list(graph: Graph, words: Templates, none: str) -> str:
    """Write the nodes' attributes, or nothing if they have none."""
    if not graph.attributes:
        return ""
    names = _names(graph, none)
    described = [(names[node], values) for node, values in graph.described() if values]
    # Only a part that was cut to a budget spares the key, since stored prompts of others have it.
    if graph.partial and all(list(values) == [DESCRIPTION] for _, values in described):
        rows = [f"{name}: {plain(values[DESCRIPTION])}" for name, values in described]
        return "\n" + words["descriptions"].format(rows="\n".join(rows))
    rows = [
        f"{name}: " + "; ".join(f"{plain(key)} = {plain(values[key])}" for key in values)
        for name, values in described
    ]
    return "\n" + words["attributes"].format(rows="\n".join(rows))


def _named_set(graph: Graph, words: Templates, none: str) -> str:
    names, edge = _names(graph, none), words["set_edge"].format
    edges = [edge(u=names[link.tail], v=_entries([link], names, words)) for link in graph.links]
    text = words["set"].format(edges=words["set_separator"].format().join(edges) or none)
    return text + _afterword(graph, words, none)


def _named_list(graph: Graph, words: Templates, none: str) -> str:
    names, row = _names(graph, none), words["list_row"].format
    rows = [
        row(u=name, entries=_entries(links, names, words) or none)
        for name, links in zip(names, graph.leaving, strict=True)
    ]
    return words["list"].format(rows="\n".join(rows)) + attribute_list(graph, words, none)


def _named_matrix(graph: Graph, words: Templates, none: str) -> str:
    names, detailed = _names(graph, none), graph.weighted or bool(graph.relations)
    rows = [" | ".join(["", *names]).strip()]
    for name, links in zip(names, graph.leaving, strict=True):
        cells: dict[int, list[str]] = {}
        for link in links:
            cells.setdefault(link.head, []).append(_details(link, words) or "1+"[detailed])
        row = ("; ".join(cells.get(node, "0-"[detailed])) for node in range(graph.nodes))
        rows.append(" | ".join([name, *row]))
    text = words["matrix_detailed" if detailed else "matrix"].format(table="\n".join(rows))
    return text + attribute_list(graph, words, none)


def _names(graph: Graph, none: str) -> list[str]:
    return [plain(name, none) for name in graph.names or map(str, range(graph.nodes))]


def _details(link: Link, words: Templates) -> str:
    """Write an edge's label and weight."""
    parts = [] if link.relation is None else [plain(link.relation)]
    return ", ".join(
        parts if link.weight is None else [*parts, words["weight"].format(w=link.weight)]
    )


def _entries(links: Iterable[Link], names: Sequence[str], words: Templates) -> str:
    """Write the far end of each edge, with its label and weight."""
    return ", ".join(
        f"{names[link.head]} ({details})"
        if (details := _details(link, words))
        else names[link.head]
        for link in links
    )


def _afterword(graph: Graph, words: Templates, none: str) -> str:
    """Write what a list of edges leaves out: the isolated nodes, and the nodes' attributes."""
    text = ""
    if not graph.partial and graph.isolated:
        names = _names(graph, none)
        text = "\n" + words["isolated"].format(names=", ".join(names[n] for n in graph.isolated))
    return text + attribute_list(graph, words, none)


# Each takes the graph, the wording for its kind, and the word for an empty list.
TextForm = Callable[[Graph, Templates, str], str]
TEXTS: dict[str, TextForm] = {
    "set": edge_set,
    "list": adjacency_list,
    "matrix": adjacency_matrix,
    "incident": incident,
    "edge_list": edge_list,
    "triples": triples,
    "json": notations.as_json,
    "gml": notations.as_gml,
    "graphml": notations.as_graphml,
    "mermaid": notations.as_mermaid,
    "dot_source": notations.as_dot,
    "yaml": notations.as_yaml,
    "turtle": notations.as_turtle,
    "cypher": notations.as_cypher,
}
