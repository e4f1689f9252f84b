"""What to use for this model, what that gains, and how far to trust it.

The recommendation is the router that training chose before the evaluation. Taking the best row of
the evaluation's own tables would flatter it, so that row is only ever a note.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import isnan, nan

import pandas as pd

from dynamictrf.console import counted
from dynamictrf.evaluation.bootstrap import MIN_GRAPHS, Estimate
from dynamictrf.evaluation.methods import DEFAULT_TRF, NO_GRAPH, USABLE, router_name
from dynamictrf.evaluation.result_grid import BEST_GUESS, Evidence
from dynamictrf.evaluation.scorer import (
    OVERALL,
    Scope,
    Scorer,
    headings,
    read_estimate,
    task_title,
    within,
)
from dynamictrf.evaluation.table import interval, number, percent

LOOKUP = router_name("lookup")
STEADY_GRAPHS = 30
_DEFAULTS = {DEFAULT_TRF: "the edge set", "plain": "the edge set", "triples": "the list of triples"}


@dataclass(frozen=True)
class Verdict:
    sentence: str
    warnings: list[str]
    notes: list[str]


def default_method(scorer: Scorer) -> str | None:
    """The row that shows every graph as a plain list of its edges, if one was asked."""
    return next((name for name in _DEFAULTS if name in scorer.result_grid.kinds), None)


def judge(evidence: Evidence, scorer: Scorer, results: pd.DataFrame) -> Verdict:
    case = _Case(evidence, scorer, results)
    return Verdict(
        case.sentence(),
        [
            *case.gaps(),
            *case.chance(),
            *case.unhelped(),
            *case.lookup(),
            *case.size(),
            *evidence.warnings,
        ],
        [
            *case.choices(),
            *case.trade(),
            *case.helped(),
            *case.elsewhere(),
            *case.rivals(),
            *case.rules(),
        ],
    )


class _Case:
    def __init__(self, evidence: Evidence, scorer: Scorer, results: pd.DataFrame) -> None:
        self.evidence, self.scorer, self.results = evidence, scorer, results
        self.router, self.default = router_name(evidence.chosen), default_method(scorer)
        self.whole = Scope(min(results["domain"]))
        self.tasks = {s: title for s, title in headings(results).items() if s.task != OVERALL}
        self.default_title = _DEFAULTS[self.default or DEFAULT_TRF]
        titles = {self.default: self.default_title, LOOKUP: "the lookup"}
        self.titles = {
            name: title for name, title in titles.items() if name and name != self.router
        }
        self.gains = {
            name: scorer.compare(self.router, name) for name in [*self.titles, BEST_GUESS]
        }
        self.luck = {s: self._gain(BEST_GUESS, s, "accuracy_gain") for s in self.tasks}
        self.own = any(q.text is not None for group in evidence.sets.values() for q in group)
        self.unit = "distinct question" if self.own else "graph"
        asked = NO_GRAPH.name in scorer.result_grid.kinds
        over = scorer.compare(self.router, NO_GRAPH.name) if asked else pd.DataFrame()
        leads = {s: _read(over, s, "accuracy_gain") for s in [self.whole, *self.tasks]}
        self.graph_adds = {s: lead for s, lead in leads.items() if not isnan(lead.value)}

    def sentence(self) -> str:
        model = self.evidence.experiment.model.name
        gains = self._gains_in(self.whole)
        claim = f"the {self.router}: its GRE is {gains}" if gains else f"the {self.router}"
        if not self._gain(BEST_GUESS, self.whole, "accuracy_gain").has_interval:
            return (
                f"There are too few {self.unit}s to tell what to use for {model}. "
                f"Training chose {claim}."
            )
        skilled = {name: title for name, title in self.titles.items() if self._beats_chance(name)}
        if not self._beats_chance(self.router):
            advice = (
                f"For {model}, use {next(iter(skilled.values()))}"
                if skilled
                else f"No router can be recommended for {model} yet"
            )
            return (
                f"{advice}, as routed answers are not shown to beat chance. Training chose {claim}."
            )
        ratios = {title: self._gain(name, self.whole) for name, title in skilled.items()}
        if better := {title: ratio.value for title, ratio in ratios.items() if ratio.high < 1}:
            return (
                f"For {model}, use {min(better, key=better.__getitem__)}: on these questions it "
                f"beats what training chose, the {self.router}, whose GRE is {gains}."
            )
        doubtful = sum(
            not luck.low > 0
            for scope, luck in self.luck.items()
            if scope.domain == self.whole.domain and luck.has_interval
        )
        doubt = f", but on {counted(doubtful, 'task')} it is not shown to beat chance"
        return f"For {model}, use {claim}{doubt if doubtful else ''}."

    def gaps(self) -> Iterator[str]:
        asked = sum(self.evidence.asked.values())
        if missing := asked - len(self.evidence.answers):
            yield (
                f"{missing:,} of {asked:,} answers are missing. They are left out, not scored as "
                "wrong, and each comparison uses the questions that both sides answered."
            )

    def chance(self) -> Iterator[str]:
        below = [scope for scope, luck in self.luck.items() if luck.value <= 0]
        unsure = [scope for scope, luck in self.luck.items() if luck.value > 0 and not luck.low > 0]
        if below:
            yield (
                f"The {self.router} is no better than chance, or than one fixed answer, on "
                f"{self._names(below)}. GRE rewards a short guess, which router.min_accuracy can "
                "rule out."
            )
        if unsure:
            yield f"Its lead over chance could be luck on {self._names(unsure)}."
        if self.scorer.thin:
            yield (
                f"The overall figures leave out {self._names(self.scorer.thin)}, where too few "
                f"{self.unit}s have replies."
            )
        if self.scorer.unsolved:
            yield (
                f"No method was ever right on {self._names(self.scorer.unsolved)}, which the "
                "overall GRE therefore leaves out."
            )

    def unhelped(self) -> Iterator[str]:
        if same := [
            s for s, lead in self.graph_adds.items() if s in self.tasks and not lead.low > 0
        ]:
            yield (
                f"On {self._names(same)}, the {self.router} is not shown to beat asking with no "
                "graph. The model may know those answers already, or fail to read the graph."
            )

    def helped(self) -> Iterator[str]:
        overall = self.whole in self.graph_adds
        for scope in [self.whole] if overall else self.graph_adds:
            lead, rows = self.graph_adds[scope], within(self.results, scope).set_index("method")
            doubt = f" (95% interval {interval(lead, '+.1f', 100)})" if lead.has_interval else ""
            yield (
                f"{'With' if overall else f'On {self.tasks[scope]} with'} no graph, the model is "
                f"{percent(rows['accuracy'][NO_GRAPH.name])}% right. The routed graph changes that "
                f"by {100 * lead.value:+.1f} points{doubt}."
            )

    def lookup(self) -> Iterator[str]:
        if self.router == LOOKUP:
            return
        if self._gain(LOOKUP, self.whole).low <= 1:
            yield f"The {self.router} is not shown to beat the lookup, which is simpler."
        if worse := [s for s in self.tasks if self._gain(LOOKUP, s, "gre_gain").high < 0]:
            yield f"The lookup has the higher GRE on {self._names(worse)}."

    def size(self) -> Iterator[str]:
        fewest = self.results["graphs"][self.results["method"] == self.router].min()
        if fewest < STEADY_GRAPHS:
            effect = (
                f"Intervals need {MIN_GRAPHS}" if fewest < MIN_GRAPHS else "Intervals are rough"
            )
            way = "Add questions, or raise held_out" if self.own else "Raise per_task"
            yield (
                f"The sample is small: as few as {counted(fewest, self.unit)} a task. {effect}, "
                f"and a steady result needs {STEADY_GRAPHS} or more. {way} in [evaluation]."
            )

    def choices(self) -> Iterator[str]:
        questions = self.scorer.result_grid.questions
        route = next(route for route in self.evidence.routes if route.method.name == LOOKUP)
        picks = questions["question_id"].map(route.choices).groupby(questions["task"], sort=False)
        pairs = [f"{trfs.mode()[0]} for {task_title(str(task))}" for task, trfs in picks]
        yield f"The lookup chooses {', '.join(pairs)}."

    def trade(self) -> Iterator[str]:
        rows = within(self.results, self.whole).set_index("method")
        sides = [
            f"{title} is {percent(rows['accuracy'][name])}% right with "
            f"{number(rows['tokens'][name], ',.0f')} tokens"
            for name, title in (
                (self.router, f"the {self.router}"),
                (self.default, self.default_title),
            )
            if name and name in rows.index
        ]
        if sides:
            yield f"Averaged over tasks, {', and '.join(sides)}."
        if self.default is None:
            yield 'To measure the gain over the edge set, add "plain" to evaluation.baselines.'

    def elsewhere(self) -> Iterator[str]:
        if self.whole.domain == "in" and (gains := self._gains_in(Scope("out"))):
            yield f"On tasks that were not probed, the router's GRE is {gains}."

    def rivals(self) -> Iterator[str]:
        rows = within(self.results, self.whole).dropna(subset="gre")
        usable = rows[rows["kind"].isin(USABLE)]
        ours = usable["gre"][usable["method"] == self.router]
        if not ours.empty and usable["gre"].max() > ours.iloc[0] * (1 + 1e-9):
            best = str(usable.set_index("method")["gre"].idxmax())
            lead = _read(self.scorer.compare(best, self.router), self.whole, "gre_ratio")
            yield (
                f"The highest GRE here belongs to {best}: {_times(lead, f'the {self.router}')}. "
                f"It is the best of {len(usable)} picked on these same questions, which flatters "
                "it, so confirm it on fresh ones before you switch."
            )

    def rules(self) -> Iterator[str]:
        for scope, title in self.tasks.items():
            rows = within(self.results, scope)
            ours = rows["accuracy"][rows["method"] == self.router].max()
            better = rows[(rows["kind"] == "rule") & (rows["accuracy"] > ours)]
            for name, accuracy in zip(better["method"], better["accuracy"], strict=True):
                yield (
                    f'On {title}, the rule "{name}" needs no model and is {percent(accuracy)}% '
                    f"right, against {percent(ours)}%."
                )

    def _beats_chance(self, method: str) -> bool:
        lead = self.scorer.compare(method, BEST_GUESS)
        return _read(lead, self.whole, "accuracy_gain").low > 0

    def _gain(self, rival: str, scope: Scope, measure: str = "gre_ratio") -> Estimate:
        return _read(self.gains[rival], scope, measure)

    def _gains_in(self, scope: Scope) -> str:
        parts = []
        for rival, title in self.titles.items():
            if not isnan((ratio := self._gain(rival, scope)).value):
                floored = within(self.gains[rival], scope)["floored"].any()
                parts.append(_times(ratio, title, floored=bool(floored)))
        return " and ".join(parts)

    def _names(self, scopes: Iterable[Scope]) -> str:
        *others, last = (self.tasks[scope] for scope in scopes)
        return f"{', '.join(others)} and {last}" if others else last


def _read(gains: pd.DataFrame, scope: Scope, measure: str) -> Estimate:
    rows = gains if gains.empty else within(gains, scope)
    return Estimate(nan) if rows.empty else read_estimate(rows.iloc[0], measure)


def _times(ratio: Estimate, rival: str, *, floored: bool = False) -> str:
    doubt = f"95% interval {interval(ratio, '.2f')}" if ratio.has_interval else "no interval"
    rough = "; rough, as one side got a task all wrong" if floored else ""
    return f"{number(ratio.value, '.2f')} times that of {rival} ({doubt}{rough})"
