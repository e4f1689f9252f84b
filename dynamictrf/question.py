"""A question about a graph whose nodes are `0 .. nodes-1`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Self

from dynamictrf.digest import digest

if TYPE_CHECKING:
    from dynamictrf.problems import Problem

Edge = tuple[int, int] | tuple[int, int, float]


@dataclass(frozen=True)
class Question:
    """Whole weights are ints, never `3.0`: both the id and the prompt spell them out.

    One with `text` is the user's own, and its `task` is only a label.
    """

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
    directed: bool = False
    family: str | None = None
    text: str | None = None  # `question` in a row
    names: tuple[str, ...] | None = None  # for each node
    relations: tuple[str | None, ...] | None = None  # for each edge
    attributes: tuple[tuple[tuple[str, str], ...], ...] | None = None  # for each node
    # For each edge, its description and dates.
    edge_attributes: tuple[tuple[tuple[str, str], ...], ...] | None = None
    about: tuple[int, ...] | None = None
    answers: tuple[str, ...] | None = None
    match: str | None = None  # all, any or ordered
    # Set where only a part of the graph is shown: the nodes that lack some of their near edges.
    cut: tuple[int, ...] | None = None
    outside: tuple[str, ...] | None = None  # the answers that the graph has, and its part lacks
    split_key: str | None = None  # the same for rewordings
    plugin: "Problem[Any] | None" = field(default=None, compare=False, repr=False)  # in no row

    def __post_init__(self) -> None:
        if (problem := self._built_in()) and problem.directed:
            object.__setattr__(self, "directed", True)

    @cached_property
    def id(self) -> str:
        content = self._fields() | dict.fromkeys(_NOT_IN_THE_ID)
        if not ((problem := self._built_in()) and problem.answer_is_given):
            content["answer"] = None
        return digest(content)[:16]

    @cached_property
    def graph_id(self) -> str:
        """What is held out or resampled as one: a graph, whatever its edge order or weights.

        Own questions may all share a graph, so for them it is one question's rewordings.
        """
        if self.text is not None:
            about = sorted(self.names[n] if self.names else str(n) for n in self.about or ())
            answers = sorted(answer.casefold().replace("_", " ") for answer in self.answers or ())
            return digest({"about": self.split_key or about or self.text, "answers": answers})[:16]
        pairs = sorted({(e[0], e[1]) if e[0] < e[1] else (e[1], e[0]) for e in self.edges})
        return digest({"nodes": self.nodes, "edges": pairs})[:16]

    def to_row(self) -> dict[str, Any]:
        """The question as a row of a question file."""
        return {"id": self.id} | {k: v for k, v in self._fields().items() if v is not None}

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        """Invert `to_row`, unchecked. Users' files go through `readers.question_files`."""
        values = {name: _frozen(row.get(key)) for name, key in _ROW_KEYS.items()}
        values["directed"] = bool(values["directed"])
        for name in ("attributes", "edge_attributes"):
            if values[name]:
                values[name] = tuple(tuple(map(tuple, own)) for own in values[name])
        return cls(**values)

    def _fields(self) -> dict[str, Any]:
        """A direction that the task implies is not written."""
        implied = (problem := self._built_in()) and problem.directed
        values = {key: getattr(self, name) for name, key in _ROW_KEYS.items()}
        return values | {"directed": (self.directed and not implied) or None}

    def _built_in(self) -> "Problem[Any] | None":
        """Never a plug-in's problem, so that an id is the same where the plug-in is gone."""
        return _table().get(self.task) if self.text is None else None


_NOT_IN_THE_ID = ("difficulty", "family", "answers", "match", "outside", "split_key")
_ROW_KEYS = {f.name: f.name for f in fields(Question) if f.compare} | {"text": "question"}


@cache
def _table() -> "Mapping[str, Problem[Any]]":
    from dynamictrf.problems import PROBLEMS

    return PROBLEMS


def _frozen(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return tuple(tuple(item) if isinstance(item, list) else item for item in value)
