"""The `outcome` router: predict each TRF's accuracy and tokens, then weigh them when routing.

Task GRE is a ratio of means, so the best routing does not maximise each question's own GRE. It
maximises accuracy - lambda x tokens, for the right lambda. Training records what each lambda
gives on the task's training questions; routing reads the best one off that record, for any
alpha, without looking at the other questions in the batch.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from dynamictrf.errors import UserError
from dynamictrf.gre import Outcomes
from dynamictrf.question import Question
from dynamictrf.routers.base import Array, floored, unseen_task, write_manifest
from dynamictrf.routers.features import FEATURES, Basis, measure
from dynamictrf.routers.regression import (
    COUNT,
    MAX_ROUNDS,
    SHARE,
    Family,
    Posterior,
    TaskData,
    regress,
)
from dynamictrf.settings.router import RouterSettings

if TYPE_CHECKING:  # Routing one question needs none, and it takes half a second to import.
    import pandas as pd

_FAR = 1.5  # A size this many times beyond the training range is flagged.
_FEW = 5
_RIDGE = 1e-3
_WATCHED = ("nodes", "edges", "mean degree")

_PRICES = np.concatenate([[0], np.geomspace(1e-3, 1e3, 73)])  # per typical reply


def task_rows(questions: Sequence[Question]) -> dict[str, NDArray[np.int_]]:
    labels = np.array([question.task for question in questions], object)
    return {task: np.flatnonzero(labels == task) for task in sorted(set(labels))}


class Design:
    """Questions as the regression sees them. Each task's inputs are centred on its questions."""

    def __init__(self, questions: Sequence[Question]) -> None:
        self.features = measure(questions, text=any(q.text is not None for q in questions))
        self.basis = Basis.fit(self.features)
        self.inputs = self.basis.expand(self.features)
        self.rows = task_rows(questions)
        for rows in self.rows.values():
            self.inputs[rows, 1:] -= self.inputs[rows, 1:].mean(axis=0)

    def regress(
        self, outcomes: Outcomes, tasks: Sequence[str], rounds: int = MAX_ROUNDS
    ) -> dict[Family, Posterior]:
        """Accuracy and, if they were counted, tokens. Each of `tasks` must have a reply."""
        samples, prior = outcomes.samples.to_numpy(float), outcomes.prior
        counts = np.maximum(outcomes.tokens.to_numpy(), 1)
        measures = {SHARE: (outcomes.accuracy.to_numpy(), prior and prior.accuracy.to_numpy())}
        if np.nanmax(counts) > 1:
            measures[COUNT] = counts, prior and prior.tokens.to_numpy()
        found = {}
        for family, (values, expected) in measures.items():
            data = []
            for task in tasks:
                rows = self.rows[task]
                borrowed = None
                if isinstance(expected, np.ndarray):
                    borrowed = _projected(self.inputs[rows], family.link(expected[rows]))
                rows = rows[samples[rows].any(axis=1)]
                data.append(TaskData(self.inputs[rows], values[rows], samples[rows], borrowed))
            found[family] = regress(data, family, self.basis.groups, rounds)
        return found


def _projected(inputs: Array, linear: Array) -> Array:
    """The weights that give these predictions. A TRF that has none is taken for an average one."""
    gram = inputs.T @ inputs + _RIDGE * len(inputs) * np.eye(inputs.shape[1])
    weights = np.linalg.solve(gram, inputs.T @ linear).T
    known = ~np.isnan(weights[:, :1])
    return np.where(known, weights, np.nansum(weights, axis=0) / max(known.sum(), 1))


def enough_questions(questions: NDArray[Any]) -> NDArray[np.bool_]:
    """The TRFs that can be chosen, given how many questions each got. The others are a guess."""
    enough: Array = np.minimum(_FEW, questions.max() / 2)
    return questions >= enough


def predicted(outcomes: Outcomes) -> Outcomes:
    """Predictions in place of the replies. A TRF with no reply on a task has none there."""
    outcomes = outcomes.population()
    if not outcomes.questions:
        return outcomes
    router, tried = OutcomeRouter.fit(outcomes, RouterSettings()), _tried(outcomes)
    expected = router.expected(outcomes.questions, outcomes.trfs)
    return replace(outcomes, accuracy=expected.accuracy[tried], tokens=expected.tokens[tried])


def filled(outcomes: Outcomes) -> Outcomes:
    """With predictions for the gaps, so that every TRF's mean is over the same questions."""
    outcomes = outcomes.population()
    if not (_tried(outcomes) & outcomes.accuracy.isna()).any(axis=None):
        return outcomes
    expected = predicted(outcomes)
    accuracy = outcomes.accuracy.fillna(expected.accuracy)
    return replace(outcomes, accuracy=accuracy, tokens=outcomes.tokens.fillna(expected.tokens))


def _tried(outcomes: Outcomes) -> "pd.DataFrame":
    return outcomes.samples.groupby(outcomes.tasks).transform("any")


@dataclass(frozen=True, eq=False)
class TaskModel:
    bounds: Array  # (least or most, feature) in training
    weights: Array  # (accuracy or tokens, TRF, input)
    frontier: Array
    questions: Array  # how many each TRF was asked

    @property
    def tried(self) -> NDArray[np.bool_]:
        return enough_questions(self.questions)

    def predict(self, features: Array, basis: Basis) -> tuple[Array, Array]:
        """A graph beyond the training range is treated as one at its edge."""
        inputs = basis.expand(np.clip(features, *self.bounds))
        # Unlike a matrix product, einsum rounds a row the same way in a batch of any size.
        accuracy, tokens = np.einsum("qd,ofd->oqf", inputs, self.weights)
        return SHARE.mean(accuracy), np.maximum(COUNT.mean(tokens), 1)


@dataclass(frozen=True, eq=False)
class OutcomeRouter:
    trfs: list[str]
    basis: Basis
    tasks: Mapping[str, TaskModel]
    any_task: TaskModel
    alpha: float
    min_accuracy: float | None

    kind = "outcome"

    @classmethod
    def fit(cls, outcomes: Outcomes, settings: RouterSettings) -> Self:
        outcomes = outcomes.population()
        outcomes = outcomes.only([trf for trf in outcomes.trfs if outcomes.samples[trf].any()])
        design = Design(list(outcomes.questions.values()))
        return cls.of(design, design.regress(outcomes, list(design.rows)), outcomes, settings)

    @classmethod
    def of(
        cls,
        design: Design,
        posteriors: Mapping[Family, Posterior],
        outcomes: Outcomes,
        settings: RouterSettings,
    ) -> Self:
        trfs, basis, features = outcomes.trfs, design.basis, design.features
        share, count = posteriors[SHARE], posteriors.get(COUNT)
        own = np.stack([share.weights, count.weights if count else 0 * share.weights], axis=1)
        general = np.stack([share.general, count.general if count else 0 * share.general])
        answered = outcomes.samples.to_numpy() > 0

        def model(weights: Array, among: Any) -> TaskModel:
            # The regression saw centred inputs, so that its level is the task's mean.
            weights, seen = weights.copy(), features[among]
            weights[..., 0] -= weights[..., 1:] @ basis.expand(seen).mean(axis=0)[1:]
            bounds = np.array([seen.min(axis=0), seen.max(axis=0)])
            draft = TaskModel(bounds, weights.round(5), np.empty((0, 3)), answered[among].sum(0))
            accuracy, tokens = (values[:, draft.tried] for values in draft.predict(seen, basis))
            frontier = trace_frontier(accuracy, tokens, settings.min_accuracy)
            return replace(draft, frontier=_six_digits(frontier))

        tasks = {task: model(own[i], rows) for i, (task, rows) in enumerate(design.rows.items())}
        any_task = model(general, slice(None))
        return cls(trfs, basis, tasks, any_task, settings.alpha, settings.min_accuracy)

    @property
    def counts_tokens(self) -> bool:
        return bool(self.any_task.weights[1].any())

    def scores(self, questions: Sequence[Question], alpha: float | None = None) -> "pd.DataFrame":
        """Predicted accuracy, less the task's price of a token times predicted tokens."""
        import pandas as pd

        return pd.DataFrame(self._scores(questions, alpha), columns=self.trfs)

    def ranking(self, question: Question, alpha: float | None = None) -> dict[str, float]:
        return dict(zip(self.trfs, self._scores([question], alpha)[0].tolist(), strict=True))

    def prediction(self, question: Question, trf: str) -> tuple[float, float]:
        """Its accuracy and its tokens."""
        accuracy, tokens = self._predict([question])
        return accuracy.item(self.trfs.index(trf)), tokens.item(self.trfs.index(trf))

    def _scores(self, questions: Sequence[Question], alpha: float | None) -> Array:
        accuracy, tokens = self._predict(questions)
        alpha = (self.alpha if alpha is None else alpha) if self.counts_tokens else 0.0
        tasks = {question.task for question in questions}
        price_of = {task: best_price(self._model(task).frontier, alpha) for task in tasks}
        prices = np.array([price_of[question.task] for question in questions])
        return self._allowed(questions, accuracy - prices[:, None] * tokens, accuracy)

    def scores_within(self, questions: Sequence[Question], token_budget: float) -> "pd.DataFrame":
        """Predicted accuracy where the predicted tokens fit the budget, else minus the overshoot.

        So the choice is the most accurate TRF that fits or, where none does, the cheapest.
        """
        import pandas as pd

        if not self.counts_tokens:
            raise UserError(
                "This router was trained without token counts, so it cannot keep a token budget.\n"
                "Add `tokens` to the outcome file and fit it again."
            )
        accuracy, tokens = self._predict(questions)
        scores = np.where(tokens <= token_budget, accuracy, token_budget - tokens)
        return pd.DataFrame(self._allowed(questions, scores, accuracy), columns=self.trfs)

    def explain(self, questions: Sequence[Question]) -> "pd.DataFrame":
        """A row for each question (by position) and TRF, with predicted accuracy and tokens."""
        import pandas as pd

        accuracy, tokens = self._predict(questions)
        return pd.DataFrame(
            {
                "question": np.repeat(np.arange(len(questions)), len(self.trfs)),
                "trf": self.trfs * len(questions),
                "accuracy": accuracy.ravel(),
                "tokens": tokens.ravel(),
            }
        )

    def expected(self, questions: Mapping[str, Question], trfs: list[str]) -> Outcomes:
        """Predictions, with no samples: NaN for a TRF that the router does not know."""
        import pandas as pd

        index = pd.Index(questions, name="question_id")
        accuracy, tokens = (
            pd.DataFrame(values, index, self.trfs).reindex(columns=trfs)
            for values in self._predict(list(questions.values()))
        )
        return Outcomes(questions, pd.DataFrame(0, index, trfs), accuracy, tokens)

    def unfamiliar(self, question: Question) -> str | None:
        reasons = [unseen_task(question, self.tasks)]
        features, bounds = measure([question])[0], self._model(question.task).bounds
        for name in _WATCHED:
            column = FEATURES.index(name)
            value, least, most = np.expm1([features[column], *bounds[:, column]]).round(1)
            if not least / _FAR - 2 <= value <= most * _FAR + 2:
                reasons.append(
                    f"This graph is far outside the router's training: {name} {value:,.10g}, "
                    f"against {least:,.10g} to {most:,.10g}."
                )
                break
        return " ".join(filter(None, reasons)) or None

    def save(self, folder: Path) -> None:
        parts = {
            "basis": _lists(self.basis),
            "tasks": {task: _lists(model) for task, model in self.tasks.items()},
            "any_task": _lists(self.any_task),
        }
        write_manifest(folder, self.kind, vars(self) | parts, 2 if self.basis.reads_text else 1)

    @classmethod
    def load(cls, folder: Path, fields: Mapping[str, Any]) -> Self:
        basis = Basis(**{name: np.array(values, float) for name, values in fields["basis"].items()})

        def model(saved: Mapping[str, Any]) -> TaskModel:
            return TaskModel(
                np.array(saved["bounds"], float).reshape(2, len(basis.centre)),
                np.array(saved["weights"], float).reshape(
                    2, len(fields["trfs"]), len(basis.groups)
                ),
                np.array(saved["frontier"], float).reshape(-1, 3),
                np.full(len(fields["trfs"]), saved.get("questions", _FEW), int),
            )

        return cls(
            fields["trfs"],
            basis,
            {task: model(saved) for task, saved in fields["tasks"].items()},
            model(fields["any_task"]),
            float(fields["alpha"]),
            fields["min_accuracy"],
        )

    def _model(self, task: str) -> TaskModel:
        return self.tasks.get(task, self.any_task)

    def _allowed(self, questions: Sequence[Question], scores: Array, accuracy: Array) -> Array:
        by_task = {task: self._model(task).tried for task in {q.task for q in questions}}
        tried = np.array([by_task[q.task] for q in questions], bool).reshape(scores.shape)
        known = np.where(tried, accuracy, -np.inf)
        return floored(scores, known, self.min_accuracy)

    def _predict(self, questions: Sequence[Question]) -> tuple[Array, Array]:
        features = self.basis.measure(questions)
        positions: dict[str, list[int]] = {}
        for position, question in enumerate(questions):
            positions.setdefault(question.task, []).append(position)
        accuracy, tokens = np.empty((2, len(questions), len(self.trfs)))
        for task, rows in positions.items():
            accuracy[rows], tokens[rows] = self._model(task).predict(features[rows], self.basis)
        return accuracy, tokens


def _six_digits(values: Array) -> Array:
    return np.array([float(f"{value:.6g}") for value in values.ravel()]).reshape(values.shape)


def _lists(arrays: Basis | TaskModel) -> dict[str, Any]:
    return {name: array.tolist() for name, array in vars(arrays).items()}


def trace_frontier(accuracy: Array, tokens: Array, min_accuracy: float | None) -> Array:
    """Rows of lambda, mean accuracy and mean tokens, from predictions of shape (question, TRF)."""
    rows = np.arange(len(accuracy))
    allowed = floored(accuracy, accuracy, min_accuracy)
    points: dict[tuple[float, float], list[float]] = {}
    for price in _PRICES / tokens.mean():
        choices = (allowed - price * tokens).argmax(axis=1)
        point = accuracy[rows, choices].mean(), tokens[rows, choices].mean()
        points.setdefault(point, []).append(price)
    return np.array([(np.median(prices), *point) for point, prices in points.items()])


def best_price(frontier: Array, alpha: float) -> float:
    prices, accuracy, tokens = frontier.T
    best = np.argmax(np.log(accuracy) - alpha * np.log(tokens))
    # Up to alpha = 1, the tangent of the GRE contour is at least as good as the traced point.
    return float(alpha * accuracy[best] / tokens[best] if alpha <= 1 else prices[best])
