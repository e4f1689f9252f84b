"""The three text forms: an edge set, an adjacency list and an adjacency matrix."""

from collections.abc import Callable

from dynamictrf.trfs.graph import Graph
from dynamictrf.trfs.wording import Templates


def edge_set(graph: Graph, words: Templates, none: str) -> str:
    edge = words["set_edge"].format
    edges = [edge(u=u, v=v, w=w) for u, v, w in graph.edges]
    return words["set"].format(edges=words["set_separator"].format().join(edges) or none)


def adjacency_list(graph: Graph, words: Templates, none: str) -> str:
    neighbours: list[list[tuple[int, float]]] = [[] for _ in graph.rows]
    for u, v, w in graph.edges:
        neighbours[u].append((v, w))
        if not graph.directed and u != v:
            neighbours[v].append((u, w))
    row, entry = words["list_row"].format, words["list_entry"].format
    rows = [
        row(u=u, entries=", ".join([entry(v=v, w=w) for v, w in sorted(ends)]) or none)
        for u, ends in enumerate(neighbours)
    ]
    return words["list"].format(rows="\n".join(rows))


def adjacency_matrix(graph: Graph, words: Templates, none: str) -> str:
    """With weights, a missing edge is `-`, since 0 is a weight like any other."""
    columns = graph.columns
    cells = [["-" if graph.weighted else "0"] * len(columns) for _ in graph.rows]
    for u, v, w in graph.edges:
        cells[u][v - columns.start] = cell = str(w)
        if not graph.directed:
            cells[v][u] = cell
    header = "   " + " ".join(map(str, columns))
    rows = [f"{u}: {' '.join(row)}" for u, row in enumerate(cells)]
    return words["matrix"].format(table="\n".join([header, *rows]))


TEXT_FORMS: dict[str, Callable[[Graph, Templates, str], str]] = {
    "set": edge_set,
    "list": adjacency_list,
    "matrix": adjacency_matrix,
}
