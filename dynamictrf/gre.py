"""The objective that routing maximises, and the outcomes that it is computed from.

By default the objective is accuracy, with the whole bill deciding between routes that are about as
accurate. The alternative is the paper's Graph Response Efficiency (GRE).
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from dynamictrf.question import Question

if TYPE_CHECKING:  # Routing one question needs none, and it takes half a second to import.
    import pandas as pd

    from dynamictrf.settings.model import Model
    from dynamictrf.settings.router import RouterSettings

MARGIN = 0.02  # By default, the most accuracy that a saving of the whole bill is worth.
INPUT_PRICE = 0.25  # An input token's price as a share of an output token's, if none is known.
_MEASURES = ("samples", "accuracy", "tokens", "bill")


def gre(accuracy: Any, tokens: Any, alpha: float) -> Any:
    """Return 100 x accuracy / tokens^alpha, for numbers, arrays or frames. Accuracy is a share."""
    return 100 * accuracy / np.maximum(tokens, 1.0) ** alpha


def bill(input_tokens: Any, output_tokens: Any, model: "Model | None" = None) -> Any:
    """Return what a call costs, as a number of tokens of the dearer kind. Pictures are input."""
    if model and model.priced and (unit := max(model.cost(1, 0), model.cost(0, 1))):
        return model.cost(input_tokens, output_tokens) / unit
    return INPUT_PRICE * input_tokens + output_tokens


@dataclass(frozen=True)
class Objective:
    """What makes one route better than another: GRE at `alpha` or, without one, the default."""

    alpha: float | None = None

    @classmethod
    def of(cls, settings: "RouterSettings") -> Self:
        return cls(settings.gre_alpha if settings.uses_gre else None)

    @property
    def measure(self) -> str:
        """What its scores are called."""
        return "accuracy" if self.alpha is None else "GRE"

    @property
    def elasticity(self) -> float:
        """The share of accuracy that it gives up for a small share of the cost."""
        return MARGIN / 2 if self.alpha is None else self.alpha

    def cost(self, tokens: Any, bill: Any) -> Any:
        """Return the one that it counts. Where no bill is known, the tokens stand for it."""
        return bill if self.alpha is None and bill is not None else tokens

    def scores(self, accuracy: Any, cost: Any) -> Any:
        """Score the alternatives along the last axis of two arrays. The highest is the best.

        The default score is accuracy in percent. A route that costs half as much as the most
        accurate one gains a point, and one that costs nothing gains two.
        """
        if self.alpha is not None:
            return gre(accuracy, cost, self.alpha)
        cost = np.maximum(cost, 1.0)
        most_accurate = accuracy == accuracy.max(axis=-1, keepdims=True)
        reference = np.where(most_accurate, cost, np.inf).min(axis=-1, keepdims=True)
        return 100 * (accuracy + MARGIN * (1 - cost / reference))

    def overall(self, task_scores: Any) -> Any:
        """Average scores over the first axis, which is the tasks. GRE takes the geometric mean."""
        if self.alpha is None:
            return np.mean(task_scores, axis=0)
        return np.exp(np.log(task_scores).mean(axis=0))


@dataclass(frozen=True)
class Outcomes:
    """How each TRF did on each question.

    The frames share their shape: a row per question id, a column per TRF. Where a pair was never
    asked, `samples` is 0 and the means are NaN. `tokens` is what GRE counts, or 1 if that is
    unknown. `bill` is the cost of the whole call, where its input is known.

    If `adaptive`, a planner chose which pairs to ask, so the questions are its whole pool, and
    plain means don't compare. `prior` has what another model is expected to do on each question.
    """

    questions: Mapping[str, Question]
    samples: "pd.DataFrame"
    accuracy: "pd.DataFrame"
    tokens: "pd.DataFrame"
    adaptive: bool = False
    prior: "Outcomes | None" = None
    bill: "pd.DataFrame | None" = None

    @classmethod
    def from_samples(
        cls, questions: Mapping[str, Question], rows: "pd.DataFrame", trfs: Collection[str]
    ) -> "Outcomes":
        """Average rows of `question_id`, `trf`, `correct`, `tokens` and maybe `bill`."""
        import pandas as pd

        index = pd.Index(list(questions), name="question_id")
        columns = pd.Index(list(trfs), name="trf")
        row = index.get_indexer(pd.Index(rows["question_id"]))
        column = columns.get_indexer(pd.Index(rows["trf"]))
        kept, shape = (row >= 0) & (column >= 0), (len(index), len(columns))
        cells = (row * len(columns) + column)[kept]

        def wide(name: str) -> "pd.DataFrame":
            means = pd.Series(rows[name].astype(float).to_numpy()[kept]).groupby(cells).mean()
            table = np.full(shape, np.nan)
            table.flat[means.index] = means.to_numpy()
            return pd.DataFrame(table, index, columns)

        samples = np.bincount(cells, minlength=len(index) * len(columns)).reshape(shape)
        return cls(
            questions,
            pd.DataFrame(samples, index, columns),
            wide("correct"),
            wide("tokens"),
            bill=wide("bill") if "bill" in rows else None,
        )

    @property
    def trfs(self) -> list[str]:
        return list(self.samples.columns)

    @cached_property
    def tasks(self) -> "pd.Series[str]":
        """Each row's task."""
        import pandas as pd

        return pd.Series([q.task for q in self.questions.values()], self.samples.index, dtype=str)

    @property
    def frames(self) -> dict[str, Any]:
        """The frames that it has, by their field's name."""
        return {name: frame for name in _MEASURES if (frame := getattr(self, name)) is not None}

    def cost(self, objective: Objective) -> "pd.DataFrame":
        counted: pd.DataFrame = objective.cost(self.tokens, self.bill)
        return counted

    def subset(self, ids: Collection[str]) -> "Outcomes":
        import pandas as pd

        keep = list(ids)
        rows = self.samples.index.get_indexer(pd.Index(keep))
        return replace(
            self,
            questions={id_: self.questions[id_] for id_ in keep},
            prior=self.prior and self.prior.subset(keep),
            **{name: frame.take(rows) for name, frame in self.frames.items()},
        )

    def only(self, trfs: list[str]) -> "Outcomes":
        if trfs == self.trfs and not self.prior:
            return self
        frames = {name: frame[trfs] for name, frame in self.frames.items()}
        return replace(self, **frames, prior=self.prior and self.prior.only(trfs))

    def population(self) -> "Outcomes":
        """Keep the questions that were asked or, after an adaptive probe, their tasks' pools."""
        asked = self.samples.to_numpy().sum(axis=1) > 0
        if self.adaptive and not asked.all():
            asked = self.tasks.isin(self.tasks[asked]).to_numpy()
        return self if asked.all() else self.subset(list(self.samples.index[asked]))

    def complete(self, k: int = 1) -> "Outcomes":
        """Keep the questions that have `k` samples of every TRF."""
        return self.subset(list(self.samples.index[(self.samples >= k).all(axis=1)]))

    def gre(self, alpha: float) -> "pd.DataFrame":
        scores: pd.DataFrame = gre(self.accuracy, self.tokens, alpha)
        return scores

    def preferred(self, alpha: float | None) -> "pd.DataFrame":
        """Mark each question's best TRFs under `Objective(alpha)`, if any TRF got it right."""
        objective, accuracy = Objective(alpha), self.accuracy.fillna(0)
        scores = objective.scores(accuracy.to_numpy(), self.cost(objective).fillna(1).to_numpy())
        best: pd.DataFrame = (accuracy > 0) & (
            scores >= scores.max(axis=1, keepdims=True) * (1 - 1e-9)
        )
        return best

    def preferences(self, alpha: float) -> "pd.DataFrame":
        """Build the paper's preference dataset: the TRFs of highest GRE, and each TRF's figures."""
        import pandas as pd

        names = np.array(self.trfs)
        head = pd.DataFrame({"task": self.tasks})
        chosen = [names[row].tolist() for row in self.preferred(alpha).to_numpy()]
        head["preferred"] = pd.Series(chosen, head.index, dtype=object)
        measures = {"accuracy": self.accuracy, "tokens": self.tokens, "gre": self.gre(alpha)}
        columns = [frame.add_prefix(f"{name}_") for name, frame in measures.items()]
        return pd.concat([head, *columns], axis=1).rename_axis(columns=None).reset_index()
