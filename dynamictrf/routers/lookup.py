"""The `lookup` router: each task's TRF of highest task GRE. It is the baseline to beat."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from dynamictrf.gre import Outcomes, gre
from dynamictrf.question import Question
from dynamictrf.routers.base import Array, floored, unseen_task, write_manifest
from dynamictrf.routers.outcome import filled
from dynamictrf.settings.router import RouterSettings

if TYPE_CHECKING:  # Routing one question needs none, and it takes half a second to import.
    import pandas as pd

_TIE_BREAK = 1e-9


@dataclass(frozen=True, eq=False)
class LookupRouter:
    """`accuracy` and `tokens` have a row per task, and a last row for any other task."""

    trfs: list[str]
    tasks: list[str]
    accuracy: Array
    tokens: Array
    alpha: float
    min_accuracy: float | None

    kind = "lookup"

    @classmethod
    def fit(cls, outcomes: Outcomes, settings: RouterSettings) -> Self:
        outcomes = filled(outcomes)
        accuracy = outcomes.accuracy.groupby(outcomes.tasks).mean()
        tokens = outcomes.tokens.groupby(outcomes.tasks).mean().clip(lower=1)
        # Geometric, so that the task with the longest replies does not decide for all others.
        accuracy_rows = np.vstack([accuracy, accuracy.mean()])
        token_rows = np.vstack([tokens, np.exp(tokens.apply(np.log).mean())])
        return cls(
            outcomes.trfs,
            list(accuracy.index),
            np.nan_to_num(accuracy_rows, nan=0.0),  # What was never asked has earned nothing.
            np.nan_to_num(token_rows, nan=1.0),
            settings.alpha,
            settings.min_accuracy,
        )

    def scores(self, questions: Sequence[Question], alpha: float | None = None) -> "pd.DataFrame":
        """Task GRE. Ties go to the TRF that does better over all tasks."""
        import pandas as pd

        return pd.DataFrame(self._table(alpha)[self.rows(questions)], columns=self.trfs)

    def ranking(self, question: Question, alpha: float | None = None) -> dict[str, float]:
        scores = self._table(alpha)[self.rows([question])[0]]
        return dict(zip(self.trfs, scores.tolist(), strict=True))

    def _table(self, alpha: float | None) -> Array:
        table = gre(self.accuracy, self.tokens, self.alpha if alpha is None else alpha)
        return floored(table + _TIE_BREAK * table[-1], self.accuracy, self.min_accuracy)

    def unfamiliar(self, question: Question) -> str | None:
        return unseen_task(question, self.tasks)

    def rows(self, questions: Sequence[Question]) -> list[int]:
        row_of = {task: row for row, task in enumerate(self.tasks)}
        return [row_of.get(question.task, -1) for question in questions]

    def save(self, folder: Path) -> None:
        write_manifest(folder, self.kind, self.to_json())

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"accuracy": self.accuracy.tolist(), "tokens": self.tokens.tolist()}

    @classmethod
    def load(cls, folder: Path, fields: Mapping[str, Any]) -> Self:
        shape = len(fields["tasks"]) + 1, len(fields["trfs"])
        return cls(
            fields["trfs"],
            fields["tasks"],
            np.array(fields["accuracy"], float).reshape(shape),
            np.array(fields["tokens"], float).reshape(shape),
            float(fields["alpha"]),
            fields["min_accuracy"],
        )
