"""The graph of a question, as every TRF shows it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

from dynamictrf.question import Question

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
    def of(cls, question: Question, *, directed: bool, weighted: bool) -> Self:
        edges = [
            (edge[0], edge[1], edge[2] if weighted and len(edge) == 3 else 1)
            for edge in question.edges
        ]
        hosts = question.hosts if question.task == "matching" else None
        if hosts is not None:
            edges = [(u, v, w) if u < v else (v, u, w) for u, v, w in edges]
        return cls(question.nodes, tuple(edges), directed or hosts is not None, weighted, hosts)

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
