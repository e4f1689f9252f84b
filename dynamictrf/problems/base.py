"""What every problem offers, and the checks that all of them share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from types import MappingProxyType
from typing import Any, Generic, Literal, TypeVar

from dynamictrf.errors import UserError
from dynamictrf.problems.answers import AnswerType, Namer, spell_number
from dynamictrf.problems.graphs import weighted_edges
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Question

Answer = TypeVar("Answer")
# A key of the wording's [nodes] table, and what fills each of its rows.
NodeData = tuple[str, Sequence[Mapping[str, object]]]
_GUESSES = 32


class NoAnswerError(UserError):
    """The question is well formed, but its graph has no such path or order."""


class SearchTimeoutError(UserError):
    """The solver ran out of time, so the answer is unknown."""


@dataclass(frozen=True)
class Marks:
    """What a picture shows on its nodes. `legend` is the key in the wording that says so."""

    captions: Mapping[int, str] = field(default_factory=dict)
    classes: Mapping[int, int] = field(default_factory=dict)  # Each class has its own fill.
    outlined: Sequence[int] = ()
    legend: str | None = None


class Problem(ABC, Generic[Answer]):
    """One task. Wherever a method takes `name`, its messages call node `n` by `name(n)`."""

    form: AnswerType[Answer]
    weighted = False
    directed = False  # always
    one_way = False  # where the question says so
    required: tuple[str, ...] = ()  # fields of the question
    optional: tuple[str, ...] = ()
    simple = False  # An edge from a node to itself would make the question unclear.
    max_nodes: int | None = None  # the most that the solver takes
    answer_is_given = False  # No solver can derive it, so it is part of the question.
    # Whether a question has several right answers, or one, or one of a few that recur.
    answers: Literal["several", "one", "few"] = "several"

    graph_kind: str | None = None  # a table of the wording, if weights and direction say too little
    answer_format: str  # a key of the wording
    # The `question`, `answer_format` and `algorithm`, where the wording file has none.
    wording: Mapping[str, str] = MappingProxyType({})

    title: str | None = None  # if the name will not do
    group = "other"  # in the rankings

    @property
    def has_one_way_form(self) -> bool:
        return self.directed or self.one_way

    @property
    def roles(self) -> tuple[str, ...]:
        """The nodes that a question of this task names: "source", "target", both or neither."""
        return tuple(role for role in ("source", "target") if role in self.required + self.optional)

    @abstractmethod
    def solution(self, question: Question, name: Namer = str) -> Answer:
        """Work out a right answer, or raise NoAnswerError."""

    @abstractmethod
    def chance(self, question: Question) -> float:
        """Return the accuracy of a guess that does not look at the edges."""

    def generate(self, rng: SeededRandom, nodes: int, turn: int) -> tuple[Question, ...] | None:
        """Draw an Erdős-Rényi question, or a yes and a no. Return None to use `from_graph`."""
        return None

    def from_graph(self, question: Question, rng: SeededRandom, turn: int) -> tuple[Question, ...]:
        """Finish a question that has a family's graph, with directions and weights as needed.

        Give one question, or a yes and a no. None, or one with no answer, means: draw again.
        """
        named: dict[str, Any] = dict(
            zip(self.roles, rng.shuffled(range(question.nodes)), strict=False)
        )
        return (question.with_inputs(**named),)

    def share_right(self, question: Question, guess: Callable[[SeededRandom], Answer]) -> float:
        """Estimate `chance` by sampling guesses, where the right answers are too many to count."""
        rng = SeededRandom(question=question.id)
        solved = question.with_answer(question.answer or self.solve(question))
        return fmean(self.fault(solved, guess(rng)) is None for _ in range(_GUESSES))

    def require_one_way(self, task: str) -> None:
        if not self.has_one_way_form:
            raise UserError(
                f"The task {task} has no one-way form. Leave out `directed`, "
                "if its edges may be read as running both ways."
            )

    def rules(self, question: Question) -> dict[str, float]:
        """Return the score, from 0 to 1, of each rule of thumb that answers without a model."""
        return {}

    def fault(self, question: Question, given: Answer, name: Namer = str) -> str | None:
        """Say why `given` is wrong, or return None where it is right."""
        right = self.reference(question)
        return None if given == right else f"the answer is {self.form.spell(right, name)}"

    def solve(self, question: Question, name: Namer = str) -> str:
        """Return a right answer as a model should write it. `name` applies to errors only."""
        return self.form.spell(self.solution(question, name))

    def reference(self, question: Question) -> Answer:
        """Return the question's stored answer as a value, and solve it only if it has none."""
        if question.answer is None:
            return self.solution(question)
        return self.form.load(question.answer)

    def validate(self, question: Question, name: Namer = str) -> None:
        """Raise UserError unless the question is well formed. This does not solve it."""
        for needed in self.required:
            if getattr(question.inputs, needed) is None:
                raise UserError(f"A {question.task} question needs `{needed}`.")
        if question.directed:
            self.require_one_way(question.task)
        if self.max_nodes and question.nodes > self.max_nodes:
            raise UserError(
                f"The task {question.task} is solved exactly for up to {self.max_nodes:,} nodes, "
                f"and this graph has {question.nodes:,}. Use a smaller graph."
            )
        validate_nodes(question)
        if question.source is not None and question.source == question.target:
            raise UserError(
                f"The source and the target are both {name(question.source)}. Name two nodes."
            )
        _refuse_repeated_edges(question, name)
        if self.simple and (loop := next((e for e in question.edges if e[0] == e[1]), None)):
            raise UserError(
                f"An edge runs from {name(loop[0])} to itself, which leaves a {question.task} "
                "question unclear. Leave that edge out."
            )
        if self.weighted:
            _validate_weights(question, name)

    # How it is shown.

    def shows_weights(self, question: Question) -> bool:
        return self.weighted

    def states_size(self, question: Question) -> bool:
        return True

    def wording_key(self, question: Question) -> str:
        return question.task

    def marks(self, question: Question) -> Marks:
        return Marks()

    def node_data(self, question: Question, *, in_text: bool) -> NodeData | None:
        """Return what a prompt lists after the graph. `in_text` is False for a picture alone."""
        return None


def validate_nodes(question: Question) -> None:
    """Check that the question mentions only its own nodes."""
    if question.nodes < 1:
        raise UserError(f"`nodes` is {question.nodes}, but a graph needs at least one node.")
    nodes = range(question.nodes)
    span = f"the nodes are 0 to {question.nodes - 1}"
    for edge in question.edges:
        if edge[0] not in nodes or edge[1] not in nodes:
            raise UserError(f"There is an edge {list(edge)}, but {span}.")
    for role, node in (("source", question.source), ("target", question.target)):
        if node is not None and node not in nodes:
            raise UserError(f"`{role}` is {node}, but {span}.")


def _refuse_repeated_edges(question: Question, name: Namer) -> None:
    seen = set()
    directed = question.directed
    for u, v, *_ in question.edges:
        ends = (u, v) if directed or u < v else (v, u)
        if ends in seen:
            raise UserError(f"The edge {name(u)}-{name(v)} is there twice. List each edge once.")
        seen.add(ends)


def _validate_weights(question: Question, name: Namer) -> None:
    for edge in question.edges:
        if len(edge) < 3:
            raise UserError(
                f"The edge {name(edge[0])}-{name(edge[1])} has no weight. "
                f"A {question.task} question needs one on every edge."
            )
    for u, v, weight in weighted_edges(question):
        if not 0 <= weight < float("inf"):
            kind = "negative" if weight < 0 else "non-finite"
            raise UserError(
                f"The edge {name(u)}-{name(v)} has a {kind} weight, {spell_number(weight)}. "
                f"A {question.task} question needs weights of zero or more."
            )
