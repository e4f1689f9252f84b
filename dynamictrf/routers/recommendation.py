"""What a version serves: for each task, one TRF or a router, and what to expect of it.

`routers.recommending` works it out. This file is all that asking a question needs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from dynamictrf.question import Question
from dynamictrf.trfs.computed import (
    DIRECT,
    QUERY,
    needs_whole_graph,
    showing_the_graph,
    with_a_model,
)

DEFAULT_TRF = "set"


def plain_trf(trfs: Sequence[str]) -> str:
    """Return the TRF that is sent without evidence for another: a plain list of the edges."""
    others = showing_the_graph(trfs) or with_a_model(trfs)
    return next((trf for trf in (DEFAULT_TRF, "triples") if trf in trfs), others[0])


def reading_trf(trfs: Sequence[str]) -> str:
    """Return the TRF in which the model reads the graph, where a computed route has no answer."""
    return plain_trf(showing_the_graph(trfs) or ["triples"])


@dataclass(frozen=True)
class Advice:
    """One task's route: the TRF `trf` or, if that is None, the router of the kind `router`.

    It takes the questions that `direct` and `queries` leave to it.
    """

    trf: str | None = None
    router: str | None = None
    graphs: int = 0  # how many distinct graphs the evidence is on
    accuracy: float | None = None  # expected on new questions; None if too little is known
    tokens: float | None = None  # the mean length of a reply, where it is known
    gain: float = 0.0  # the accuracy that it is expected to add to the plain TRF's
    unproven: str | None = None  # a TRF or a router that looks better, but lacks the evidence
    direct: float | None = None  # the expected accuracy of direct answers, if they are served
    queries: bool = False  # whether `query` takes the counts and lists that a part would cut

    def instead_of(self, route: str, question: Question) -> str:
        """Return `query` if it is to take the question from `route`, and else that route."""
        return QUERY if self.queries and needs_whole_graph(question.shown_in(route)) else route

    def route(self, question: Question, routes: Mapping[str, Mapping[str, str]]) -> str:
        """Return a question's route. `routes` has each router's choices, other than `direct`."""
        if self.direct and question.direct is not None:
            return DIRECT
        return self.instead_of(self.trf or routes[str(self.router)][question.id], question)


@dataclass(frozen=True)
class Recommendation:
    """The advice for each task that has replies. Any other task gets `otherwise`."""

    tasks: Mapping[str, Advice]
    otherwise: Advice
    goal: str  # the objective that it is for, as `RouterSettings.goal` words it
    evaluated: bool = False  # whether an evaluation's replies counted, or only the probe's

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        tasks = {task: Advice(**advice) for task, advice in fields["tasks"].items()}
        return cls(tasks, Advice(**fields["otherwise"]), fields["goal"], fields["evaluated"])

    def advice(self, task: str) -> Advice:
        return self.tasks.get(task, self.otherwise)

    def choices(
        self, questions: Sequence[Question], routes: Mapping[str, Mapping[str, str]]
    ) -> dict[str, str]:
        """Return each question's route by its id. `routes` has the same for each kind of router."""
        advised = ((question, self.advice(question.task)) for question in questions)
        return {question.id: advice.route(question, routes) for question, advice in advised}
