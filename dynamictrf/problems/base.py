"""What every problem offers, and the checks that all of them share."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from dynamictrf.errors import UserError
from dynamictrf.problems.forms import Form, Namer, spell_number
from dynamictrf.problems.graphs import weighted_edges
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Question

Answer = TypeVar("Answer")


class NoAnswerError(UserError):
    """The question is well formed, but its graph has no such path or order."""


class Problem(ABC, Generic[Answer]):
    """One task. Wherever a method takes `name`, its messages call node `n` by `name(n)`."""

    form: Form[Answer]
    weighted = False
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()

    @abstractmethod
    def solution(self, question: Question, name: Namer = str) -> Answer:
        """Work out a right answer, or raise NoAnswerError."""

    @abstractmethod
    def chance(self, question: Question) -> float:
        """The accuracy of a guess that does not search the graph."""

    def generate(self, rng: SeededRandom, nodes: int, turn: int) -> tuple[Question, ...]:
        """Draw a question, or a yes and a no of one size. An empty result means: draw again."""
        raise UserError(
            "Link and class questions cannot be generated, since they need a real graph. "
            "Make them with `dynamictrf questions links` or `dynamictrf questions classes`."
        )

    def rules(self, question: Question) -> dict[str, float]:
        """How right each rule of thumb is, which needs no model."""
        return {}

    def fault(self, question: Question, given: Answer, name: Namer = str) -> str | None:
        """Say why `given` is wrong, or return None where it is right."""
        right = self.reference(question)
        return None if given == right else f"the answer is {self.form.spell(right, name)}"

    def solve(self, question: Question, name: Namer = str) -> str:
        """A right answer, as a model should give it. `name` applies to errors only."""
        return self.form.spell(self.solution(question, name))

    def reference(self, question: Question) -> Answer:
        """Questions are solved when they are made or read, so that grading need not solve them."""
        if question.answer is None:
            return self.solution(question)
        return self.form.read(question.answer)[0]

    def validate(self, question: Question, name: Namer = str) -> None:
        """Raise UserError unless the question is well formed. This does not solve it."""
        for field in self.required:
            if getattr(question, field) is None:
                raise UserError(f"A {question.task} question needs `{field}`.")
        validate_nodes(question)
        if question.source is not None and question.source == question.target:
            raise UserError(
                f"The source and the target are both {name(question.source)}. Name two nodes."
            )
        _refuse_repeated_edges(question, name)
        if self.weighted:
            _validate_weights(question, name)


def validate_nodes(question: Question) -> None:
    """Check that the question mentions only its own nodes."""
    if question.nodes < 1:
        raise UserError(f"`nodes` is {question.nodes}, but a graph needs at least one node.")
    nodes = range(question.nodes)
    span = f"the nodes are 0 to {question.nodes - 1}"
    for edge in question.edges:
        if edge[0] not in nodes or edge[1] not in nodes:
            raise UserError(f"There is an edge {list(edge)}, but {span}.")
    for field, node in (("source", question.source), ("target", question.target)):
        if node is not None and node not in nodes:
            raise UserError(f"`{field}` is {node}, but {span}.")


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
