"""What every router does."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Protocol

import pandas as pd

from dynamictrf.question import Question


class Router(Protocol):
    @property
    def kind(self) -> str: ...

    def scores(self, questions: Sequence[Question], alpha: float | None = None) -> pd.DataFrame:
        """A row per question, in order, and a column per TRF. The highest score is the choice.

        Without `alpha`, the one that the router was trained with applies.
        """
        ...

    def unfamiliar(self, question: Question) -> str | None:
        """Say why the choice for this question deserves less trust, if it does."""
        ...

    def save(self, folder: Path) -> None: ...


def unseen_task(question: Question, tasks: Collection[str]) -> str | None:
    if question.task in tasks:
        return None
    return f"The router never saw the task {question.task!r}, and goes by all tasks together."


def choose(router: Router, questions: Sequence[Question], alpha: float | None = None) -> list[str]:
    return [str(trf) for trf in router.scores(questions, alpha).idxmax(axis=1)]
