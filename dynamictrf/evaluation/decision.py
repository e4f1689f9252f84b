"""What to use for this model, and the paired comparisons that say so.

The recommendation is the router that training chose before the evaluation. Taking the best row of
the evaluation's own tables would flatter it, so that row is only ever a note.
"""

from collections.abc import Iterable
from functools import cached_property
from math import isnan, nan
from typing import Literal

import pandas as pd

from dynamictrf.evaluation.advice import figures
from dynamictrf.evaluation.bootstrap import Estimate
from dynamictrf.evaluation.faults import fixed_answer, routed_replies
from dynamictrf.evaluation.methods import (
    DEFAULT_TRF,
    NO_GRAPH,
    listed,
    named,
    router_name,
)
from dynamictrf.evaluation.result_grid import BEST_GUESS, Evidence
from dynamictrf.evaluation.scorer import (
    OVERALL,
    Scope,
    Scorer,
    headings,
    read_estimate,
    within,
)
from dynamictrf.evaluation.table import interval, number

LOOKUP = router_name("lookup")
NOISE = 1e-9

Outcome = Literal["gain", "tie", "no_gain", "guessing", "too_few", "unmeasured"]


def default_method(scorer: Scorer) -> str | None:
    """What routing is measured against: a plain list of the edges, or else the first TRF."""
    rows = [DEFAULT_TRF, "plain", "triples", *scorer.result_grid.named("trf")]
    return next((name for name in rows if name in scorer.result_grid.kinds), None)


class Decision:
    """`use` is None where nothing can be recommended."""

    def __init__(self, evidence: Evidence, scorer: Scorer, results: pd.DataFrame) -> None:
        self.evidence, self.scorer, self.results = evidence, scorer, results
        self.grid = scorer.result_grid
        self.router, self.default = router_name(evidence.chosen), default_method(scorer)
        self.whole = Scope(min(results["domain"]))
        self.titles = headings(results)
        self.tasks = [scope for scope in self.titles if scope.task != OVERALL]
        self.others = [name for name in (self.default, LOOKUP) if name and name != self.router]
        self._gains: dict[tuple[str, str], pd.DataFrame] = {}
        self.own = any(q.text is not None for group in evidence.sets.values() for q in group)
        self.unit = "distinct question" if self.own else "graph"
        self.raise_it = "Add questions, or raise held_out" if self.own else "Raise per_task"
        task_of = dict(self.grid.questions[["question_id", "task"]].to_numpy())
        self.replies = evidence.answers.assign(task=evidence.answers["question_id"].map(task_of))
        self.outcome, self.subject = self._decide()
        self.use = None if self.outcome in ("too_few", "guessing", "tie") else self.subject

    def _decide(self) -> tuple[Outcome, str]:
        """And the method whose choices and figures are shown."""
        if not self._lead(self.router, BEST_GUESS, self.whole).has_interval:
            return "too_few", self.router
        skilled = [
            name
            for name in (self.router, *self.others)
            if self._lead(name, BEST_GUESS, self.whole).low > 0
        ]
        if not skilled:
            return "guessing", self.router
        ratios = {name: self._ratio(self.router, name) for name in skilled if name != self.router}
        better = {name: ratio.value for name, ratio in ratios.items() if ratio.high < 1 - NOISE}
        use = min(better, key=better.__getitem__) if better else skilled[0]
        if use == self.default:
            return "no_gain", use
        ratio = self._ratio(use, self.default) if self.default else Estimate(nan)
        if not ratio.has_interval:
            return "unmeasured", use
        if self._unchanged(use, self.whole):
            return "no_gain", str(self.default)
        # A default that only guesses can have the higher GRE.
        clear = ratio.low > 1 + NOISE or (
            self.default not in skilled and self._lead(use, str(self.default), self.whole).low > 0
        )
        return "gain" if clear else "tie", use

    @cached_property
    def _luck(self) -> dict[Scope, Estimate]:
        return {scope: self._lead(self.subject, BEST_GUESS, scope) for scope in self.tasks}

    @property
    def _at_chance(self) -> list[Scope]:
        """Less the tasks with a fixed answer, which says why."""
        return [s for s, luck in self._luck.items() if luck.value <= NOISE and s not in self._fixed]

    @property
    def _guessed(self) -> list[Scope]:
        return [*self._fixed, *(s for s in self._at_chance if self._luck[s].has_interval)]

    @cached_property
    def _fixed(self) -> dict[Scope, str]:
        return self._fixed_answers(self.subject)

    def _fixed_answers(self, method: str) -> dict[Scope, str]:
        replies, ids = routed_replies(self.replies, self._route(method)), "question_id"
        found = {
            scope: fixed_answer(replies[replies[ids].isin(self.grid.questions[ids][rows])])
            for scope, rows in self.scorer.rows.items()
        }
        return {scope: answer for scope in self.tasks if (answer := found[scope]) is not None}

    def _graph_adds(self, scope: Scope) -> Estimate:
        asked = NO_GRAPH.name in self.grid.kinds
        return self._lead(self.subject, NO_GRAPH.name, scope) if asked else Estimate(nan)

    def _route(self, method: str) -> dict[str, str]:
        for route in self.evidence.routes:
            if route.method.name == method:
                return dict(route.choices)
        trf = DEFAULT_TRF if method == "plain" else method
        return dict.fromkeys(self.grid.questions["question_id"], trf)

    def _pooled(self, scope: Scope) -> list["pd.Index[int]"]:
        """The rows of each task that the scope's figures draw on."""
        rows = self.scorer.rows
        if scope.task != OVERALL:
            return [rows[scope]]
        return [rows[s] for s in rows if s.domain == scope.domain and s not in self.scorer.thin]

    def _choices(self, method: str, scope: Scope) -> "pd.Series[str]":
        ids = self.grid.questions["question_id"]
        asked = pd.concat([ids[rows] for rows in self._pooled(scope)])
        choices: pd.Series[str] = asked.map(self._route(method))
        return choices

    def _unchanged(self, method: str, scope: Scope) -> bool:
        if not self.default or not self._pooled(scope):
            return False
        return self._choices(method, scope).equals(self._choices(self.default, scope))

    def _figures(self, scope: Scope) -> dict[str, float | None]:
        found = figures(self.grid, self._pooled(scope), self.subject, self.default)
        if found["accuracy"] is None:  # The default has no replies here.
            found = figures(self.grid, self._pooled(scope), self.subject, None)
        if self.evidence.queued:
            found |= dict.fromkeys(["seconds", "seconds_before"])
        return found

    def _compared(self, method: str, against: str) -> pd.DataFrame:
        if (method, against) not in self._gains:
            same = method == against
            self._gains[method, against] = (
                pd.DataFrame() if same else self.scorer.compare(method, against)
            )
        return self._gains[method, against]

    def _read(self, method: str, against: str, scope: Scope, measure: str) -> Estimate:
        gains = self._compared(method, against)
        rows = gains if gains.empty else within(gains, scope)
        return Estimate(nan) if rows.empty else read_estimate(rows.iloc[0], measure)

    def _lead(self, method: str, against: str, scope: Scope) -> Estimate:
        return self._read(method, against, scope, "accuracy_gain")

    def _ratio(self, method: str, against: str) -> Estimate:
        return self._read(method, against, self.whole, "gre_ratio")

    def _times(self, method: str, against: str, scope: Scope) -> str:
        if isnan((ratio := self._read(method, against, scope, "gre_ratio")).value):
            return ""
        doubt = f"95% interval {interval(ratio, '.2f')}" if ratio.has_interval else "no interval"
        if within(self._compared(method, against), scope)["floored"].any():
            doubt += "; rough, as one side got a task all wrong"
        return f"{number(ratio.value, '.2f')} times that of {named(against)} ({doubt})"

    def _names(self, scopes: Iterable[Scope]) -> str:
        return listed([self.titles[scope] for scope in scopes])
