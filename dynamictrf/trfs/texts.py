"""The three text forms: an edge set, an adjacency list and an adjacency matrix."""

from collections.abc import Callable

from dynamictrf.trfs.graph import Graph, edge_writer
from dynamictrf.trfs.wording import Templates


def edge_set(graph: Graph, words: Templates, none: str) -> str:
    edges = map(edge_writer(words["set_edge"]), graph.edges)
    return words["set"].format(edges=words["set_separator"].format().join(edges) or none)


def adjacency_list(graph: Graph, words: Templates, none: str) -> str:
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
    """With weights, a missing edge is `-`, since 0 is a weight like any other."""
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


TEXT_FORMS: dict[str, Callable[[Graph, Templates, str], str]] = {
    "set": edge_set,
    "list": adjacency_list,
    "matrix": adjacency_matrix,
}
