"""A question's graph as every TRF shows it, and the text forms that write it out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

from dynamictrf.problems import Problem
from dynamictrf.question import Question
from dynamictrf.trfs.wording import Templates

Arc = tuple[int, int, float]


@dataclass(frozen=True, eq=False)
class Graph:
    """An edge without a weight has weight 1. In a matching, every edge starts at its host."""

    nodes: int
    edges: tuple[Arc, ...]
    directed: bool
    weighted: bool
    hosts: int | None = None

    @classmethod
    def of(cls, question: Question, problem: Problem[Any]) -> Self:
        weighted = problem.shows_weights(question)
        edges = [
            (edge[0], edge[1], edge[2] if weighted and len(edge) == 3 else 1)
            for edge in question.edges
        ]
        hosts = question.hosts if "hosts" in problem.required else None
        if hosts is not None:
            edges = [(u, v, w) if u < v else (v, u, w) for u, v, w in edges]
        directed = question.directed or hosts is not None
        return cls(question.nodes, tuple(edges), directed, weighted, hosts)

    @property
    def rows(self) -> range:
        """The nodes that an edge can start at."""
        return range(self.nodes if self.hosts is None else self.hosts)

    @property
    def columns(self) -> range:
        """The nodes that an edge can end at."""
        return range(self.hosts or 0, self.nodes)


@lru_cache(maxsize=32)
def edge_writer(template: str) -> Callable[[Arc], str]:
    """Fill `{u}`, `{v}` and `{w}`. A probe writes the same few thousand edges millions of times."""

    @lru_cache(maxsize=16_384)
    def write(edge: Arc) -> str:
        u, v, weight = edge
        return template.format(u=u, v=v, w=int(weight) if weight % 1 == 0 else weight)

    return write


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


# Each takes the graph, the wording for its kind, and the word for an empty list.
TextForm = Callable[[Graph, Templates, str], str]
TEXTS: dict[str, TextForm] = {
    "set": edge_set,
    "list": adjacency_list,
    "matrix": adjacency_matrix,
}
