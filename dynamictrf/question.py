"""A question: a graph, what is asked of it, and the known answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from dynamictrf.digest import digest

Edge = tuple[int, int] | tuple[int, int, float]
Attributes = tuple[tuple[tuple[str, str], ...], ...]  # (key, value) pairs for each node or edge

# A node, a relation, whether its edges end at the node, how many are shown, and how many exist.
CutLists = tuple[tuple[int, str, bool, int, int], ...]

# Ids depend on these facts about the built-in tasks, so neither set may lose or gain an old task.
ALWAYS_DIRECTED = frozenset({"topological_sort", "max_flow"})
ANSWER_IN_THE_ID = frozenset({"link_prediction", "node_classification"})

GENERATED = "generated"  # the `family` of an own question that was made from its graph


@dataclass(frozen=True)
class SmallGraph:
    """The graph that one question shows to a model. Its nodes are `0 .. nodes-1`.

    Whole weights are ints, never `3.0`, because the id and the prompt both spell them out.
    """

    nodes: int
    edges: tuple[Edge, ...]
    directed: bool = False
    names: tuple[str, ...] | None = None  # for each node
    relations: tuple[str | None, ...] | None = None  # for each edge
    attributes: Attributes | None = None  # for each node
    edge_attributes: Attributes | None = None  # each edge's description and dates

    # How it was selected from the user's graph.
    about: tuple[int, ...] | None = None  # the nodes that the question names
    cut: tuple[int, ...] | None = None  # the nodes that lack edges; None if the graph is whole
    cut_lists: CutLists | None = None  # the lists of edges that are shown in part
    incomplete: bool | None = None  # true if a selector left out edges that may be needed

    @property
    def about_names(self) -> tuple[str, ...]:
        """The names of the nodes that the question was linked to."""
        return tuple(self.names[node] for node in self.about or ()) if self.names else ()

    def triples(self) -> tuple[tuple[str, str, str], ...]:
        """Return the edges of a graph with names. A missing relation is the empty text."""
        names, relations = self.names or (), self.relations or [None] * len(self.edges)
        pairs = zip(self.edges, relations, strict=True)
        return tuple((names[edge[0]], relation or "", names[edge[1]]) for edge, relation in pairs)

    @property
    def complete(self) -> bool:
        """Whether it has every edge that the question may need."""
        return not (self.cut or self.incomplete)


@dataclass(frozen=True)
class TaskInputs:
    """What a task needs besides the graph, such as the two ends of a path."""

    source: int | None = None
    target: int | None = None
    hosts: int | None = None  # In a matching, the nodes below this number are one side.
    features: tuple[tuple[float, ...], ...] | None = None  # for each node
    layers: int | None = None
    labels: tuple[int | None, ...] | None = None  # each node's class, where it is shown


@dataclass(frozen=True)
class KnownAnswer:
    """The answer that replies are graded against.

    A task has one value, which is a solution as a model should write it. An own question has the
    values that its file lists. `values` is None where the answer is not known.
    """

    values: tuple[str, ...] | None = None
    match: str | None = None  # how a reply must match several values: all, any or ordered
    outside: tuple[str, ...] | None = None  # the values that are in the graph, but are not shown

    @classmethod
    def of(cls, solution: str | None) -> Self:
        """Return a task's answer, which is unknown if `solution` is None."""
        return cls(None if solution is None else (solution,))


class Variant(NamedTuple):
    """Another part of an own question's graph, with the known answers that it lacks."""

    graph: SmallGraph
    outside: tuple[str, ...] | None = None


_NO_INPUTS = TaskInputs()


@dataclass(frozen=True)
class Question:
    """One question, whether it was generated, read from a file or typed into `ask`.

    `asked` is either the inputs of the task that `task` names, or a sentence in the user's own
    words. Such an own question has no solver, and its `task` is only a label to group results by.
    """

    task: str
    graph: SmallGraph
    asked: TaskInputs | str = _NO_INPUTS
    known: KnownAnswer = KnownAnswer()

    difficulty: str | None = None
    family: str | None = None
    split_key: str | None = None  # the same for rewordings of one question
    plugin: Any = field(default=None, compare=False, repr=False)  # a plug-in's `Problem`
    # The parts for the routes that are not sent `graph`, such as a wider one, by route.
    variants: Mapping[str, Variant] = field(default_factory=dict, compare=False, repr=False)
    # The answer of the likeliest path, by a selector that never saw this one; None if it declined.
    direct: tuple[str, ...] | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self._is_one_of(ALWAYS_DIRECTED) and not self.graph.directed:
            object.__setattr__(self, "graph", replace(self.graph, directed=True))

    @property
    def is_own(self) -> bool:
        """Whether it is in the user's own words."""
        return isinstance(self.asked, str)

    @property
    def is_generated(self) -> bool:
        """Whether it is an own question that was made from the graph, and not asked by anyone."""
        return self.is_own and self.family == GENERATED

    @property
    def text(self) -> str | None:
        """The user's sentence, or None for a task."""
        return self.asked if isinstance(self.asked, str) else None

    @property
    def inputs(self) -> TaskInputs:
        """The task's inputs. An own question has none set."""
        return _NO_INPUTS if isinstance(self.asked, str) else self.asked

    @property
    def answer(self) -> str | None:
        """The task's known solution, or None for an own question or an unsolved one."""
        return self.known.values[0] if self.known.values and not self.is_own else None

    # Short names for what every solver reads.

    @property
    def nodes(self) -> int:
        return self.graph.nodes

    @property
    def edges(self) -> tuple[Edge, ...]:
        return self.graph.edges

    @property
    def directed(self) -> bool:
        return self.graph.directed

    @property
    def source(self) -> int | None:
        return self.inputs.source

    @property
    def target(self) -> int | None:
        return self.inputs.target

    def shown_in(self, route: str) -> Self:
        """Return the question with the part of its graph that a route is sent."""
        if (variant := self.variants.get(route)) is None:
            return self
        known = replace(self.known, outside=variant.outside)
        return replace(self, graph=variant.graph, known=known, variants={})

    def with_graph(self, **changes: Any) -> Self:
        """Return a copy with these fields of its graph changed."""
        return replace(self, graph=replace(self.graph, **changes))

    def with_inputs(self, **changes: Any) -> Self:
        """Return a copy with these inputs of its task changed."""
        return replace(self, asked=replace(self.inputs, **changes))

    def with_answer(self, solution: str | None) -> Self:
        """Return a copy with this solution of its task, or unsolved if that is None."""
        return replace(self, known=KnownAnswer.of(solution))

    @cached_property
    def id(self) -> str:
        """A digest of what the model is shown and asked, which stays the same across releases."""
        content = {key: value for key, value in self._row().items() if key not in _NOT_IN_THE_ID}
        if not self._is_one_of(ANSWER_IN_THE_ID):
            content["answer"] = None
        return digest(content)[:16]

    @cached_property
    def graph_id(self) -> str:
        """The key of the group that is held out or resampled together.

        For a task that is its graph, whatever the edge order or weights. Own questions may all
        share one graph, so their group is the rewordings of one question.
        """
        if self.is_own:
            names = self.graph.names
            about = sorted(names[n] if names else str(n) for n in self.graph.about or ())
            answers = sorted(a.casefold().replace("_", " ") for a in self.known.values or ())
            return digest({"about": self.split_key or about or self.text, "answers": answers})[:16]
        pairs = sorted({(e[0], e[1]) if e[0] < e[1] else (e[1], e[0]) for e in self.edges})
        return digest({"nodes": self.nodes, "edges": pairs})[:16]

    def to_row(self) -> dict[str, Any]:
        """Return the question as a flat row of a question file."""
        return {"id": self.id} | self._row()

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        """Invert `to_row`, unchecked. Users' files go through `readers.question_files`."""
        given = {key: _frozen(row[key]) for key in _ROW_KEYS if row.get(key) is not None}
        graph = {key: given.get(key) for key in _GRAPH_KEYS}
        graph["directed"] = bool(graph["directed"])
        for key in ("attributes", "edge_attributes"):
            if key in given:
                graph[key] = tuple(tuple(map(tuple, pairs)) for pairs in given[key])
        if "question" in given:
            asked = given["question"]
            known = KnownAnswer(*map(given.get, ("answers", "match", "outside")))
        else:
            asked = TaskInputs(*map(given.get, INPUT_KEYS))
            known = KnownAnswer.of(given.get("answer"))
        labels = {key: given.get(key) for key in _LABEL_KEYS}
        return cls(given.get("task", ""), SmallGraph(**graph), asked, known, **labels)  # type: ignore[arg-type]

    def _row(self) -> dict[str, Any]:
        """Return the fields that are set. A direction that the task implies is not written."""
        row = {key: getattr(self.graph, key) for key in _GRAPH_KEYS}
        row |= {key: getattr(self, key) for key in ("task", *_LABEL_KEYS)}
        row["directed"] = (self.directed and not self._is_one_of(ALWAYS_DIRECTED)) or None
        if self.is_own:
            row |= {"question": self.asked, "answers": self.known.values}
            row |= {"match": self.known.match, "outside": self.known.outside}
        else:
            row |= vars(self.asked) | {"answer": self.answer}
        return {key: row[key] for key in _ROW_KEYS if row.get(key) is not None}

    def _is_one_of(self, tasks: frozenset[str]) -> bool:
        return self.task in tasks and not self.is_own


INPUT_KEYS = tuple(f.name for f in fields(TaskInputs))
_GRAPH_KEYS = tuple(f.name for f in fields(SmallGraph))
_LABEL_KEYS = ("difficulty", "family", "split_key")
# The columns of a row, in the order in which files list them.
_ROW_KEYS = (
    *("task", "nodes", "edges", *INPUT_KEYS, "answer", "difficulty", "directed", "family"),
    *("question", "names", "relations", "attributes", "edge_attributes", "about"),
    *("answers", "match", "cut", "cut_lists", "incomplete", "outside", "split_key"),
)
_NOT_IN_THE_ID = frozenset({*_LABEL_KEYS, "answers", "match", "outside", "incomplete"})


def _frozen(value: Any) -> Any:
    """Turn a JSON list, and the lists in it, into tuples."""
    if not isinstance(value, list):
        return value
    return tuple(tuple(item) if isinstance(item, list) else item for item in value)
