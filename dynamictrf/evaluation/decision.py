"""The recommended route beside a baseline: their paired figures, and what those amount to."""

from collections.abc import Iterable
from functools import cached_property
from math import nan
from typing import Literal

import pandas as pd

from dynamictrf.evaluation.advice import figures
from dynamictrf.evaluation.bootstrap import Estimate
from dynamictrf.evaluation.causes import BEFORE_THE_MODEL, NO_NODE, NOT_SHOWN
from dynamictrf.evaluation.faults import fixed_answer, routed_replies
from dynamictrf.evaluation.methods import NEIGHBOURHOOD, NO_GRAPH, RECOMMENDED, listed, router_name
from dynamictrf.evaluation.result_grid import BEST_GUESS, Evidence
from dynamictrf.evaluation.scorer import OVERALL, Scope, Scorer, headings, read_estimate, within
from dynamictrf.routers.recommending import SERIOUS_LOSS
from dynamictrf.trfs.computed import COMPUTED

NOISE = 1e-9
_SAME_BILL = 0.005  # A bill that differs by a smaller share is the same.

Outcome = Literal["gain", "saving", "trade", "loss", "tie", "no_gain", "guessing", "too_few"]


class Decision:
    """Compares the recommended route with a baseline, on each task and over all of them.

    The baseline is the plain TRF. With `of_selection`, it is that TRF on the plain neighbourhood.
    """

    def __init__(
        self,
        evidence: Evidence,
        scorer: Scorer,
        results: pd.DataFrame,
        *,
        of_selection: bool = False,
    ) -> None:
        self.evidence, self.scorer, self.results = evidence, scorer, results
        self.grid, self.of_selection = scorer.result_grid, of_selection
        self.recommendation = self.grid.recommendation
        self.baseline = NEIGHBOURHOOD.name if of_selection else evidence.plain
        # GRE does not count the input tokens, which are what a selection saves.
        self.uses_gre = evidence.experiment.router.uses_gre and not of_selection
        self.whole = Scope(min(results["domain"]))
        self.titles = headings(results)
        self.tasks = [scope for scope in self.titles if scope.task != OVERALL]
        self.unit = "distinct question" if evidence.has_own_questions else "graph"
        task_of = dict(self.grid.questions[["question_id", "task"]].to_numpy())
        self.replies = evidence.answers.assign(task=evidence.answers["question_id"].map(task_of))
        self._comparisons: dict[tuple[str, str], pd.DataFrame] = {}
        self._figures: dict[Scope, dict[str, float | None]] = {}

    @cached_property
    def outcome(self) -> Outcome:
        if changed := [scope for scope in self.tasks if self.changes(scope)]:
            loses_a_task = any(self.gain(scope).high < 0 for scope in changed)
            if self.is_worse(self.summary):
                return "loss"
            if loses_a_task or self.drawbacks(self.summary):
                return "trade"
            return "saving" if self.only_saves(self.summary) else "gain"
        if not (skill := self.lead(BEST_GUESS, self.whole)).has_interval:
            return "too_few"
        if not skill.low > 0:
            return "guessing"
        return "tie" if self.unproven else "no_gain"

    @cached_property
    def summary(self) -> Scope:
        """The scope whose figures the verdict quotes: the first in which anything changes."""
        scopes = [self.whole, *(scope for scope in self.titles if scope != self.whole)]
        return next((scope for scope in scopes if self.changes(scope)), self.whole)

    @cached_property
    def use(self) -> str:
        """The one TRF or router that every task is to use, or else `RECOMMENDED`."""
        advised = (self.recommendation.advice(scope.task) for scope in self.tasks)
        names = {advice.trf or router_name(str(advice.router)) for advice in advised}
        computed = set(self.grid.served.values()) & set(COMPUTED)
        return names.pop() if len(names | computed) == 1 else RECOMMENDED

    @cached_property
    def unproven(self) -> dict[Scope, str]:
        """The tasks where a method looks better than the advised one, and that method."""
        found = {}
        for scope in self.tasks:
            if name := self.recommendation.advice(scope.task).unproven:
                found[scope] = router_name(name) if router_name(name) in self.grid.kinds else name
        return found

    @cached_property
    def fixed_answers(self) -> dict[Scope, str]:
        """The tasks on which the recommended route nearly always gives one answer."""
        found = {
            scope: fixed_answer(replies[~replies["cause"].isin(BEFORE_THE_MODEL)])
            for scope, replies in self._served.items()
        }
        return {scope: answer for scope, answer in found.items() if answer is not None}

    @cached_property
    def unshown(self) -> list[Scope]:
        """The tasks on which most replies missed because the model was not shown the answer."""
        lacking = {s: rows["cause"].isin([NO_NODE, NOT_SHOWN]) for s, rows in self._served.items()}
        return [scope for scope, misses in lacking.items() if misses.mean() > 0.5]

    @cached_property
    def _served(self) -> dict[Scope, pd.DataFrame]:
        """The recommended route's replies on each task."""
        replies, ids = routed_replies(self.replies, self.grid.served), "question_id"
        asked = {scope: self.grid.questions[ids][self.scorer.rows[scope]] for scope in self.tasks}
        return {scope: replies[replies[ids].isin(its)] for scope, its in asked.items()}

    def task_rows(self, scope: Scope) -> list["pd.Index[int]"]:
        """Return the grid's rows for each task that the scope's figures draw on."""
        return [self.scorer.rows[task] for task in self.scorer.tasks_of(scope)]

    def choices(self, scope: Scope) -> "pd.Series[str]":
        """Return the TRF that is recommended for each of the scope's questions."""
        rows = [row for task in self.task_rows(scope) for row in task]
        choices: pd.Series[str] = self.grid.questions["question_id"][rows].map(self.grid.served)
        return choices

    def changes(self, scope: Scope) -> bool:
        """Tell whether any of the scope's questions is sent otherwise than by the baseline."""
        choices = self.choices(scope)
        asked = map(
            self.evidence.questions.__getitem__, self.grid.questions["question_id"][choices.index]
        )
        selected = self.of_selection and any(self.baseline in q.variants for q in asked)
        return selected or bool((choices != self.evidence.plain).any())

    def figures(self, scope: Scope) -> dict[str, float | None]:
        """Return the recommended route's means, and the baseline's as `NAME_before`."""
        if scope in self._figures:
            return dict(self._figures[scope])
        found = figures(self.grid, self.task_rows(scope), RECOMMENDED, self.baseline)
        if found["accuracy"] is None:  # The baseline has no replies here.
            found = figures(self.grid, self.task_rows(scope), RECOMMENDED, None)
        if self.evidence.queued:
            found |= dict.fromkeys(["seconds", "seconds_before"])
        self._figures[scope] = found
        return dict(found)

    def change(self, scope: Scope, figure: str) -> float:
        """Return the recommended route's figure less the baseline's, or NaN."""
        found = self.figures(scope)
        after, before = found[figure], found.get(f"{figure}_before")
        return nan if after is None or before is None else after - before

    def drawbacks(self, scope: Scope) -> list[str]:
        """Name each way in which the recommended route did worse than the baseline."""
        bill = self.figures(scope).get("bill_before") or 0.0
        found = {
            "less accurate": self.change(scope, "accuracy") < -NOISE,
            "dearer": self.change(scope, "bill") > _SAME_BILL * bill,
        }
        return [name for name, applies in found.items() if applies]

    def is_worse(self, scope: Scope) -> bool:
        """Tell whether the selection has a drawback, and nothing to set against it."""
        gains = self.change(scope, "accuracy") > NOISE or self.change(scope, "bill") < 0
        return self.of_selection and bool(self.drawbacks(scope)) and not gains

    def only_saves(self, scope: Scope) -> bool:
        """Tell whether the selection is shown to be cheaper, and not to be more accurate."""
        if not self.of_selection or self.gain(scope).low > 0:
            return False
        return self.scorer.change(RECOMMENDED, self.baseline, scope, "bill").high < 0

    def confirmed(self, scope: Scope) -> bool:
        """Tell whether the held-out questions show the gain alone, without the probe's help."""
        cheaper, gain = self.change(scope, "bill") < 0, self.gain(scope)
        if self.uses_gre:
            return self.read(RECOMMENDED, self.baseline, scope, "gre_gain").low > NOISE
        return gain.low > 0 or (cheaper and gain.low >= -SERIOUS_LOSS)

    def gain(self, scope: Scope) -> Estimate:
        return self.lead(self.baseline, scope)

    def graph_adds(self, scope: Scope) -> Estimate:
        return self.lead(NO_GRAPH.name, scope)

    def lead(self, against: str, scope: Scope) -> Estimate:
        """Return the recommended route's accuracy less another method's."""
        return self.read(RECOMMENDED, against, scope, "accuracy_gain")

    def read(self, method: str, against: str, scope: Scope, measure: str) -> Estimate:
        """Return one measure of `Scorer.compare`. It is NaN if either method was not asked."""
        if not {method, against} <= set(self.grid.measures["correct"]):
            return Estimate(nan)
        if (method, against) not in self._comparisons:
            self._comparisons[method, against] = self.scorer.compare(method, against)
        gains = self._comparisons[method, against]
        rows = gains if gains.empty else within(gains, scope)
        return Estimate(nan) if rows.empty else read_estimate(rows.iloc[0], measure)

    def names(self, scopes: Iterable[Scope]) -> str:
        return listed([self.titles[scope] for scope in scopes])
