"""A question about a graph whose nodes are `0 .. nodes-1`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

from dynamictrf.digest import digest

Edge = tuple[int, int] | tuple[int, int, float]

PROBE_TASKS = (
    "connectivity",
    "cycle",
    "topological_sort",
    "shortest_path",
    "max_flow",
    "matching",
    "hamilton_path",
)
DIRECTED_TASKS = frozenset({"topological_sort", "max_flow"})
# No solver can derive these answers from the graph, so they are part of the question.
PREDICTION_TASKS = frozenset({"link_prediction", "node_classification"})


@dataclass(frozen=True)
class Question:
    """Whole weights are ints, never `3.0`: both the id and the prompt spell them out."""

    task: str
    nodes: int
    edges: tuple[Edge, ...]
    source: int | None = None
    target: int | None = None
    hosts: int | None = None
    features: tuple[tuple[float, ...], ...] | None = None
    layers: int | None = None
    labels: tuple[int | None, ...] | None = None
    answer: str | None = None
    difficulty: str | None = None

    @property
    def directed(self) -> bool:
        return self.task in DIRECTED_TASKS

    @cached_property
    def id(self) -> str:
        content = self._fields() | {"difficulty": None}
        if self.task not in PREDICTION_TASKS:
            content["answer"] = None
        return digest(content)[:16]

    @cached_property
    def graph_id(self) -> str:
        """The same for every question about one graph, whatever its edge order or weights."""
        pairs = sorted({(e[0], e[1]) if e[0] < e[1] else (e[1], e[0]) for e in self.edges})
        return digest({"nodes": self.nodes, "edges": pairs})[:16]

    def to_row(self) -> dict[str, Any]:
        """The question as a row of a question file."""
        return {"id": self.id} | {k: v for k, v in self._fields().items() if v is not None}

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        """Invert `to_row`, unchecked. Users' files go through `formats.question_files`."""
        values = {field.name: row.get(field.name) for field in fields(cls)}
        return cls(**{name: _frozen(value) for name, value in values.items()})

    def _fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def _frozen(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return tuple(tuple(item) if isinstance(item, list) else item for item in value)
