"""What a version serves: for each task, one TRF or a router, and what to expect of it.

`routers.recommending` works it out. This file is all that asking a question needs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from dynamictrf.question import Question

DEFAULT_TRF = "set"


def plain_trf(trfs: Sequence[str]) -> str:
    """Return the TRF that is sent without evidence for another: a plain list of the edges."""
    return next((trf for trf in (DEFAULT_TRF, "triples") if trf in trfs), trfs[0])


@dataclass(frozen=True)
class Advice:
    """One task's route: the TRF `trf` or, if that is None, the router of the kind `router`."""

    trf: str | None = None
    router: str | None = None
    graphs: int = 0  # how many distinct graphs the evidence is on
    accuracy: float | None = None  # expected on new questions; None if too little is known
    tokens: float | None = None  # the mean length of a reply, where it is known
    gain: float = 0.0  # the accuracy that it is expected to add to the plain TRF's
    unproven: str | None = None  # a TRF or a router that looks better, but lacks the evidence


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
        """Return each question's TRF by its id. `routes` has the same for each kind of router."""
        advised = ((question.id, self.advice(question.task)) for question in questions)
        return {id_: advice.trf or routes[str(advice.router)][id_] for id_, advice in advised}
