"""Graph Response Efficiency, and the outcomes that it is computed from."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dynamictrf.question import Question

if TYPE_CHECKING:  # Routing one question needs none, and it takes half a second to import.
    import pandas as pd


def gre(accuracy: Any, tokens: Any, alpha: float) -> Any:
    """100 x accuracy / tokens^alpha, for numbers, arrays or frames. Accuracy is a share."""
    return 100 * accuracy / np.maximum(tokens, 1.0) ** alpha


@dataclass(frozen=True)
class Outcomes:
    """How each TRF did on each question.

    The three frames share their shape: a row per question id, a column per TRF. Where a pair was
    never asked, `samples` is 0 and the means are NaN. Without token counts, `tokens` is 1.

    If `adaptive`, a planner chose which pairs to ask, so the questions are its whole pool, and
    plain means don't compare. `prior` has what another model is expected to do on each question.
    """

    questions: Mapping[str, Question]
    samples: "pd.DataFrame"
    accuracy: "pd.DataFrame"
    tokens: "pd.DataFrame"
    adaptive: bool = False
    prior: "Outcomes | None" = None

    @classmethod
    def from_samples(
        cls, questions: Mapping[str, Question], rows: "pd.DataFrame", trfs: Collection[str]
    ) -> "Outcomes":
        """Average rows of `question_id`, `trf`, `correct` and `tokens`, one per sample."""
        groups = rows.astype({"correct": float, "tokens": float}).groupby(["question_id", "trf"])

        def wide(values: "pd.Series[Any]") -> "pd.DataFrame":
            table = values.unstack().reindex(index=list(questions), columns=list(trfs))
            return table.astype(float).rename_axis(index="question_id", columns="trf")

        return cls(
            questions,
            wide(groups.size()).fillna(0).astype(int),
            wide(groups["correct"].mean()),
            wide(groups["tokens"].mean()),
        )

    @property
    def trfs(self) -> list[str]:
        return list(self.samples.columns)

    @property
    def tasks(self) -> "pd.Series[str]":
        """Each row's task."""
        import pandas as pd

        return pd.Series([q.task for q in self.questions.values()], self.samples.index, dtype=str)

    def subset(self, ids: Collection[str]) -> "Outcomes":
        keep = list(ids)
        return replace(
            self,
            questions={id_: self.questions[id_] for id_ in keep},
            samples=self.samples.loc[keep],
            accuracy=self.accuracy.loc[keep],
            tokens=self.tokens.loc[keep],
            prior=self.prior and self.prior.subset(keep),
        )

    def only(self, trfs: list[str]) -> "Outcomes":
        frames = {name: getattr(self, name)[trfs] for name in ("samples", "accuracy", "tokens")}
        return replace(self, **frames, prior=self.prior and self.prior.only(trfs))

    def population(self) -> "Outcomes":
        """The questions that the replies speak for: those asked, or their tasks' whole pool."""
        asked = self.samples.sum(axis=1) > 0
        if self.adaptive:
            asked = self.tasks.isin(self.tasks[asked])
        return self if asked.all() else self.subset(list(self.samples.index[asked]))

    def complete(self, k: int = 1) -> "Outcomes":
        """Only the questions that have `k` samples of every TRF."""
        return self.subset(list(self.samples.index[(self.samples >= k).all(axis=1)]))

    def gre(self, alpha: float) -> "pd.DataFrame":
        scores: pd.DataFrame = gre(self.accuracy, self.tokens, alpha)
        return scores

    def preferred(self, alpha: float) -> "pd.DataFrame":
        """True for each TRF of highest GRE. A question that no TRF got right has none."""
        scores = self.gre(alpha)
        return scores.ge(scores.max(axis=1) * (1 - 1e-9), axis=0) & (scores > 0)

    def preferences(self, alpha: float) -> "pd.DataFrame":
        """The preference dataset: `preferred`, then each TRF's accuracy, tokens and GRE."""
        import pandas as pd

        names = np.array(self.trfs)
        head = pd.DataFrame({"task": self.tasks})
        chosen = [names[row].tolist() for row in self.preferred(alpha).to_numpy()]
        head["preferred"] = pd.Series(chosen, head.index, dtype=object)
        measures = {"accuracy": self.accuracy, "tokens": self.tokens, "gre": self.gre(alpha)}
        columns = [frame.add_prefix(f"{name}_") for name, frame in measures.items()]
        return pd.concat([head, *columns], axis=1).rename_axis(columns=None).reset_index()
