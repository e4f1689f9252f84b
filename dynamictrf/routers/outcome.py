"""The `outcome` router: predict each TRF's accuracy, tokens and bill, then weigh them when routing.

The default objective scores each question's predictions directly. GRE takes one more step.
Task GRE is a ratio of means, so the best routing does not maximise each question's own GRE. It
maximises accuracy - lambda x tokens, for the right lambda. Training records what each lambda
gives on the task's training questions; routing reads the best one off that record, for any
alpha, without looking at the other questions in the batch.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from dynamictrf.errors import UserError
from dynamictrf.gre import Objective, Outcomes
from dynamictrf.question import Question
from dynamictrf.routers.base import Array, floored, unseen_task, write_manifest
from dynamictrf.routers.features import FEATURES, Basis, measure
from dynamictrf.routers.regression import COUNT, MAX_ROUNDS, SHARE, Posterior, TaskData, regress
from dynamictrf.settings.router import RouterSettings

if TYPE_CHECKING:  # Routing one question needs none, and it takes half a second to import.
    import pandas as pd

_FAR_FACTOR = 1.5  # A size this many times beyond the training range is flagged.
_FEW_QUESTIONS = 5
_RIDGE = 1e-3
_RANGE_CHECKED = ("nodes", "edges", "mean degree")

_PRICES = np.concatenate([[0], np.geomspace(1e-3, 1e3, 73)])  # per typical reply


def task_rows(questions: Sequence[Question]) -> dict[str, NDArray[np.int_]]:
    labels = np.array([question.task for question in questions], object)
    return {task: np.flatnonzero(labels == task) for task in sorted(set(labels))}


class Design:
    """Questions as the regression sees them. Each task's inputs are centred on its questions."""

    def __init__(self, questions: Sequence[Question]) -> None:
        self.features = measure(questions, text=any(q.is_own for q in questions))
        self.basis = Basis.fit(self.features)
        self.inputs = self.basis.expand(self.features)
        self.rows = task_rows(questions)
        for rows in self.rows.values():
            self.inputs[rows, 1:] -= self.inputs[rows, 1:].mean(axis=0)

    def regress(
        self, outcomes: Outcomes, tasks: Sequence[str], measure: str, rounds: int = MAX_ROUNDS
    ) -> Posterior | None:
        """Regress `accuracy`, `tokens` or `bill`, on tasks that each have a reply.

        Return None for a cost that was not counted.
        """
        if measure not in outcomes.frames:
            return None
        family = SHARE if measure == "accuracy" else COUNT
        samples, values = outcomes.samples.to_numpy(float), outcomes.frames[measure].to_numpy()
        if family is COUNT and np.nanmax(values := np.maximum(values, 1)) == 1:
            return None
        expected = outcomes.prior.frames.get(measure) if outcomes.prior else None
        data = []
        for task in tasks:
            rows, borrowed = self.rows[task], None
            if expected is not None:
                borrowed = _projected(self.inputs[rows], family.link(expected.to_numpy()[rows]))
            rows = rows[samples[rows].any(axis=1)]
            data.append(TaskData(self.inputs[rows], values[rows], samples[rows], borrowed))
        return regress(data, family, self.basis.groups, rounds)

    def posteriors(
        self, outcomes: Outcomes, tasks: Sequence[str], objective: Objective, rounds: int
    ) -> list[Posterior]:
        """Regress accuracy and then, if it was counted, the cost that the objective weighs."""
        cost = objective.cost("tokens", None if outcomes.bill is None else "bill")
        found = (self.regress(outcomes, tasks, name, rounds) for name in ("accuracy", cost))
        return [posterior for posterior in found if posterior]


def _projected(inputs: Array, linear: Array) -> Array:
    """Find the weights that give these predictions. A TRF with none gets the average weights."""
    gram = inputs.T @ inputs + _RIDGE * len(inputs) * np.eye(inputs.shape[1])
    weights = np.linalg.solve(gram, inputs.T @ linear).T
    known = ~np.isnan(weights[:, :1])
    return np.where(known, weights, np.nansum(weights, axis=0) / max(known.sum(), 1))


def enough_questions(questions: NDArray[Any]) -> NDArray[np.bool_]:
    """Mark the TRFs that were asked enough questions to be chosen."""
    enough: Array = np.minimum(_FEW_QUESTIONS, questions.max() / 2)
    return questions >= enough


def predicted(outcomes: Outcomes) -> Outcomes:
    """Replace the replies with predictions. A TRF with no reply on a task gets none there."""
    outcomes = outcomes.population()
    if not outcomes.questions:
        return outcomes
    router, tried = OutcomeRouter.fit(outcomes, RouterSettings()), _tried(outcomes)
    expected = router.expected(outcomes.questions, outcomes.trfs).frames
    measured = outcomes.frames.keys() - {"samples"}
    return replace(outcomes, **{name: expected[name][tried] for name in measured})


def filled(outcomes: Outcomes) -> Outcomes:
    """Fill the gaps with predictions, so that every TRF's mean is over the same questions."""
    outcomes = outcomes.population()
    gaps = np.isnan(outcomes.accuracy.to_numpy())
    if not (gaps.any() and (gaps & _tried(outcomes).to_numpy()).any()):
        return outcomes
    expected = predicted(outcomes).frames
    return replace(
        outcomes, **{n: frame.fillna(expected[n]) for n, frame in outcomes.frames.items()}
    )


def _tried(outcomes: Outcomes) -> "pd.DataFrame":
    return outcomes.samples.groupby(outcomes.tasks).transform("any")


@dataclass(frozen=True, eq=False)
class TaskModel:
    bounds: Array  # (least or most, feature) in training
    weights: Array  # (measure, TRF, input), for accuracy, tokens and maybe the bill
    frontier: Array
    questions: Array  # how many each TRF was asked

    @property
    def tried(self) -> NDArray[np.bool_]:
        return enough_questions(self.questions)

    def predict(self, features: Array, basis: Basis) -> tuple[Array, Array, Array]:
        """Predict accuracy, tokens and the bill, for which the tokens stand if it is unknown.

        A graph beyond the training range is treated as one at its edge.
        """
        inputs = basis.expand(np.clip(features, *self.bounds))
        # Unlike a matrix product, einsum rounds a row the same way in a batch of any size.
        linear = np.einsum("qd,ofd->oqf", inputs, self.weights)
        costs = np.maximum(COUNT.mean(linear[1:]), 1)
        return SHARE.mean(linear[0]), costs[0], costs[-1]


@dataclass(frozen=True, eq=False)
class OutcomeRouter:
    """A model for each task, and one for any other. `alpha` is that of its `Objective`."""

    trfs: list[str]
    basis: Basis
    tasks: Mapping[str, TaskModel]
    any_task: TaskModel
    alpha: float | None
    min_accuracy: float | None

    kind = "outcome"

    @classmethod
    def fit(cls, outcomes: Outcomes, settings: RouterSettings) -> Self:
        outcomes = outcomes.population()
        outcomes = outcomes.only(list(compress(outcomes.trfs, outcomes.samples.to_numpy().sum(0))))
        design = Design(list(outcomes.questions.values()))
        basis, features = design.basis, design.features
        billed = outcomes.bill is not None and not settings.uses_gre
        measures = ["accuracy", "tokens", *["bill"] * billed]
        fits = [design.regress(outcomes, list(design.rows), name) for name in measures]
        unit = np.zeros((len(design.rows), len(outcomes.trfs), len(basis.groups)))  # a cost of 1
        own = np.stack([fit.weights if fit else unit for fit in fits], axis=1)
        general = np.stack([fit.general if fit else unit[0] for fit in fits])
        answered = outcomes.samples.to_numpy() > 0

        def model(weights: Array, among: Any) -> TaskModel:
            # The regression saw centred inputs, so that its level is the task's mean.
            weights, seen = weights.copy(), features[among]
            weights[..., 0] -= weights[..., 1:] @ basis.expand(seen).mean(axis=0)[1:]
            bounds = np.array([seen.min(axis=0), seen.max(axis=0)])
            draft = TaskModel(bounds, weights.round(5), np.empty((0, 3)), answered[among].sum(0))
            accuracy, tokens, _ = (values[:, draft.tried] for values in draft.predict(seen, basis))
            frontier = trace_frontier(accuracy, tokens, settings.min_accuracy)
            return replace(draft, frontier=_six_digits(frontier))

        tasks = {task: model(own[i], rows) for i, (task, rows) in enumerate(design.rows.items())}
        any_task, alpha = model(general, slice(None)), Objective.of(settings).alpha
        return cls(outcomes.trfs, basis, tasks, any_task, alpha, settings.min_accuracy)

    @property
    def counts_tokens(self) -> bool:
        return bool(self.any_task.weights[1].any())

    def scores(self, questions: Sequence[Question], alpha: float | None = None) -> "pd.DataFrame":
        """Return the predicted accuracy, adjusted by what the objective makes of the cost."""
        import pandas as pd

        return pd.DataFrame(self._scores(questions, alpha), columns=self.trfs)

    def ranking(self, question: Question, alpha: float | None = None) -> dict[str, float]:
        return dict(zip(self.trfs, self._scores([question], alpha)[0].tolist(), strict=True))

    def _scores(self, questions: Sequence[Question], alpha: float | None) -> Array:
        accuracy, tokens, bill = self._predict(questions)
        if (alpha := self.alpha if alpha is None else alpha) is None:
            known = np.where(self._tried(questions), accuracy, -np.inf)
            return floored(Objective().scores(known, bill), known, self.min_accuracy)
        alpha *= self.counts_tokens
        tasks = {question.task for question in questions}
        price_of = {task: best_price(self._model(task).frontier, alpha) for task in tasks}
        prices = np.array([price_of[question.task] for question in questions])
        return self._allowed(questions, accuracy - prices[:, None] * tokens, accuracy)

    def scores_within(self, questions: Sequence[Question], token_budget: float) -> "pd.DataFrame":
        """Score by accuracy where the predicted reply fits the budget, else by minus the overshoot.

        So the choice is the most accurate TRF that fits or, where none does, the cheapest.
        """
        import pandas as pd

        if not self.counts_tokens:
            raise UserError(
                "This router was trained without token counts, so it cannot keep a token budget.\n"
                "Add `tokens` to the outcome file and fit it again."
            )
        accuracy, tokens, _ = self._predict(questions)
        scores = np.where(tokens <= token_budget, accuracy, token_budget - tokens)
        return pd.DataFrame(self._allowed(questions, scores, accuracy), columns=self.trfs)

    def explain(self, questions: Sequence[Question]) -> "pd.DataFrame":
        """Return the predicted accuracy and tokens of each question (by position) and TRF."""
        import pandas as pd

        accuracy, tokens, _ = self._predict(questions)
        return pd.DataFrame(
            {
                "question": np.repeat(np.arange(len(questions)), len(self.trfs)),
                "trf": self.trfs * len(questions),
                "accuracy": accuracy.ravel(),
                "tokens": tokens.ravel(),
            }
        )

    def expected(self, questions: Mapping[str, Question], trfs: list[str]) -> Outcomes:
        """Return predictions as outcomes with no samples. An unknown TRF gets NaN."""
        import pandas as pd

        index = pd.Index(questions, name="question_id")
        accuracy, tokens, bill = (
            pd.DataFrame(values, index, self.trfs).reindex(columns=trfs)
            for values in self._predict(list(questions.values()))
        )
        return Outcomes(questions, pd.DataFrame(0, index, trfs), accuracy, tokens, bill=bill)

    def unfamiliar(self, question: Question) -> str | None:
        reasons = [unseen_task(question, self.tasks)]
        features, bounds = measure([question])[0], self._model(question.task).bounds
        for name in _RANGE_CHECKED:
            column = FEATURES.index(name)
            value, least, most = np.expm1([features[column], *bounds[:, column]]).round(1)
            if not least / _FAR_FACTOR - 2 <= value <= most * _FAR_FACTOR + 2:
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
                    len(saved["weights"]), len(fields["trfs"]), len(basis.groups)
                ),
                np.array(saved["frontier"], float).reshape(-1, 3),
                np.full(len(fields["trfs"]), saved.get("questions", _FEW_QUESTIONS), int),
            )

        return cls(
            fields["trfs"],
            basis,
            {task: model(saved) for task, saved in fields["tasks"].items()},
            model(fields["any_task"]),
            None if fields["alpha"] is None else float(fields["alpha"]),
            fields["min_accuracy"],
        )

    def _model(self, task: str) -> TaskModel:
        return self.tasks.get(task, self.any_task)

    def _tried(self, questions: Sequence[Question]) -> NDArray[np.bool_]:
        by_task = {task: self._model(task).tried for task in {q.task for q in questions}}
        return np.array([by_task[q.task] for q in questions], bool).reshape(-1, len(self.trfs))

    def _allowed(self, questions: Sequence[Question], scores: Array, accuracy: Array) -> Array:
        known = np.where(self._tried(questions), accuracy, -np.inf)
        return floored(scores, known, self.min_accuracy)

    def _predict(self, questions: Sequence[Question]) -> Array:
        """Return an array of (accuracy, tokens or bill; question; TRF)."""
        features = self.basis.measure(questions)
        found = np.empty((3, len(questions), len(self.trfs)))
        for task, rows in task_rows(questions).items():
            found[:, rows] = self._model(task).predict(features[rows], self.basis)
        return found


def _six_digits(values: Array) -> Array:
    return np.array([float(f"{value:.6g}") for value in values.ravel()]).reshape(values.shape)


def _lists(arrays: Basis | TaskModel) -> dict[str, Any]:
    return {name: array.tolist() for name, array in vars(arrays).items()}


def trace_frontier(accuracy: Array, tokens: Array, min_accuracy: float | None) -> Array:
    """Return rows of lambda, mean accuracy and mean tokens, from (question, TRF) predictions."""
    rows = np.arange(len(accuracy))
    allowed = floored(accuracy, accuracy, min_accuracy)
    points: dict[tuple[float, float], list[float]] = {}
    for price in _PRICES / tokens.mean():
        choices = (allowed - price * tokens).argmax(axis=1)
        point = accuracy[rows, choices].mean(), tokens[rows, choices].mean()
        points.setdefault(point, []).append(price)
    return np.array([(np.median(prices), *point) for point, prices in points.items()])


def best_price(frontier: Array, alpha: float) -> float:
    """Return the lambda, the price of a token in accuracy, that gives the highest task GRE."""
    prices, accuracy, tokens = frontier.T
    best = np.argmax(np.log(accuracy) - alpha * np.log(tokens))
    # Up to alpha = 1, the tangent of the GRE contour is at least as good as the traced point.
    return float(alpha * accuracy[best] / tokens[best] if alpha <= 1 else prices[best])
