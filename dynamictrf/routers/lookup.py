"""The `lookup` router, which takes each task's best TRF. It is the baseline to beat."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from dynamictrf.gre import Objective, Outcomes
from dynamictrf.question import Question
from dynamictrf.routers.base import Array, floored, unseen_task, write_manifest
from dynamictrf.routers.outcome import filled
from dynamictrf.settings.router import RouterSettings

if TYPE_CHECKING:  # Routing one question needs none, and it takes half a second to import.
    import pandas as pd

_TIE_BREAK = 1e-9


@dataclass(frozen=True, eq=False)
class LookupRouter:
    """Each TRF's means, with a row per task and a last row for any other task.

    `alpha` is that of its `Objective`.
    """

    trfs: list[str]
    tasks: list[str]
    accuracy: Array
    tokens: Array
    alpha: float | None
    min_accuracy: float | None
    bill: Array | None = None

    kind = "lookup"

    @classmethod
    def fit(cls, outcomes: Outcomes, settings: RouterSettings) -> Self:
        outcomes = filled(outcomes)
        tasks, task_of = np.unique(outcomes.tasks.to_numpy(), return_inverse=True)
        accuracy = outcomes.accuracy.groupby(task_of).mean()

        def costs(frame: "pd.DataFrame") -> Array:
            means = np.maximum(frame.groupby(task_of).mean(), 1)
            # Geometric, so that the task with the longest replies does not decide for all others.
            rows = np.vstack([means, np.exp(np.log(means).mean())])
            return np.asarray(np.where(np.isnan(rows), np.nanmax(rows, initial=1), rows))

        return cls(
            outcomes.trfs,
            tasks.tolist(),
            # A TRF that was never asked counts as always wrong, and as the dearest.
            np.nan_to_num(np.vstack([accuracy, accuracy.mean()]), nan=0.0),
            costs(outcomes.tokens),
            Objective.of(settings).alpha,
            settings.min_accuracy,
            None if outcomes.bill is None or settings.uses_gre else costs(outcomes.bill),
        )

    def scores(self, questions: Sequence[Question], alpha: float | None = None) -> "pd.DataFrame":
        """Return the task's scores. Ties go to the TRF that does better over all tasks."""
        import pandas as pd

        return pd.DataFrame(self._table(alpha)[self.rows(questions)], columns=self.trfs)

    def ranking(self, question: Question, alpha: float | None = None) -> dict[str, float]:
        scores = self._table(alpha)[self.rows([question])[0]]
        return dict(zip(self.trfs, scores.tolist(), strict=True))

    def _table(self, alpha: float | None) -> Array:
        objective = Objective(self.alpha if alpha is None else alpha)
        table = objective.scores(self.accuracy, objective.cost(self.tokens, self.bill))
        return floored(table + _TIE_BREAK * table[-1], self.accuracy, self.min_accuracy)

    def unfamiliar(self, question: Question) -> str | None:
        return unseen_task(question, self.tasks)

    def rows(self, questions: Sequence[Question]) -> list[int]:
        row_of = {task: row for row, task in enumerate(self.tasks)}
        return [row_of.get(question.task, -1) for question in questions]

    def save(self, folder: Path) -> None:
        write_manifest(folder, self.kind, self.to_json())

    def to_json(self) -> dict[str, Any]:
        return {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in vars(self).items()}

    @classmethod
    def load(cls, folder: Path, fields: Mapping[str, Any]) -> Self:
        shape = len(fields["tasks"]) + 1, len(fields["trfs"])
        return cls(
            fields["trfs"],
            fields["tasks"],
            np.array(fields["accuracy"], float).reshape(shape),
            np.array(fields["tokens"], float).reshape(shape),
            None if fields["alpha"] is None else float(fields["alpha"]),
            fields["min_accuracy"],
            np.array(fields["bill"], float).reshape(shape) if fields.get("bill") else None,
        )
