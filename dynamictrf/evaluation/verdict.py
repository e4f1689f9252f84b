"""The decision in words: what to use, what that gains, and what undermines it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from math import isnan, log
from typing import Any

import pandas as pd

from dynamictrf.console import counted
from dynamictrf.evaluation.advice import advice_table, known, mixture
from dynamictrf.evaluation.bootstrap import MIN_GRAPHS, Estimate
from dynamictrf.evaluation.decision import LOOKUP, NOISE, Decision, Outcome
from dynamictrf.evaluation.faults import broken_trfs
from dynamictrf.evaluation.methods import (
    NO_GRAPH,
    USABLE,
    listed,
    named,
)
from dynamictrf.evaluation.power import more_questions
from dynamictrf.evaluation.result_grid import BEST_GUESS, Evidence
from dynamictrf.evaluation.scorer import (
    Scope,
    Scorer,
    task_title,
    within,
)
from dynamictrf.evaluation.table import Table, interval, percent

STEADY_GRAPHS = 30
SMALLEST_GAP = 0.05  # of GRE. A smaller one is not worth the questions that it takes to show.
_MANY_MISSING = 0.05
_SHORT_GUESS = "GRE rewards a short guess, which router.min_accuracy can rule out."

_HEADLINES: dict[Outcome, str] = {
    "gain": "A clear gain",
    "tie": "Too close to call",
    "no_gain": "Nothing to gain from routing",
    "guessing": "Not shown to beat chance",
    "too_few": "Too few questions",
    "unmeasured": "Gain not measured",
}


@dataclass(frozen=True)
class Verdict:
    """The first `faults` of the warnings undermine it. `tasks` has the rows of `table`."""

    sentence: str
    warnings: list[str]
    notes: list[str]
    outcome: Outcome | None = None  # The first release wrote only the three above.
    certainty: str = ""
    more_questions: int | None = None
    faults: int = 0
    use: str | None = None
    against: str | None = None
    tasks: list[dict[str, Any]] = field(default_factory=list)

    @property
    def headline(self) -> str:
        if self.outcome is None:
            return ""
        if self.faults and self.outcome in ("gain", "tie", "no_gain", "unmeasured"):
            return f"{counted(self.faults, 'fault')} to look at before you decide"
        return _HEADLINES[self.outcome]

    @property
    def table(self) -> Table | None:
        if not self.tasks:
            return None
        note = "Figures are means over the held-out questions."
        if self.against and not all(row["unchanged"] for row in self.tasks):
            note = (
                f"Each arrow goes from always sending {named(self.against)} to the choice shown. "
                "Beside accuracy is the 95% interval of its change, in points. Better and worse "
                "go by GRE."
            )
        return advice_table(self.tasks, "use" if self.use else "router's choice", note)


def judge(evidence: Evidence, scorer: Scorer, results: pd.DataFrame) -> Verdict:
    case = _Wording(evidence, scorer, results)
    many_missing = len(evidence.answers) < (1 - _MANY_MISSING) * sum(evidence.asked.values())
    faults = [
        *(case.gaps() if many_missing else ()),
        *broken_trfs(case.replies[case.replies["trf"] != NO_GRAPH.name]),
        *case.guessing(),
        *evidence.faults,
    ]
    cautions = [
        *(() if many_missing else case.gaps()),
        *case.doubts(),
        *case.lookup(),
        *case.size(),
        *evidence.warnings,
    ]
    notes = [
        *case.helped(),
        *case.over_the_lookup(),
        *case.elsewhere(),
        *case.rivals(),
        *case.rules(),
        *evidence.notes,
    ]
    certainty, more = case.certainty()
    return Verdict(
        case.sentence(),
        [*faults, *cautions],
        notes,
        case.outcome,
        certainty,
        more,
        len(faults),
        case.use,
        case.default,
        list(case.rows()),
    )


class _Wording(Decision):
    """The decision in words."""

    def sentence(self) -> str:
        model, default = self.evidence.experiment.model.name, named(self.default or "")
        if self.outcome == "too_few":
            return f"There are too few {self.unit}s to tell what to use for {model}."
        if self.outcome == "guessing":
            return (
                f"No router can be recommended for {model} yet, as routed answers are not shown "
                "to beat chance."
            )
        if self.outcome == "tie":
            skilled = self._lead(str(self.default), BEST_GUESS, self.whole).low > 0
            standing = "will do for now" if skilled else "is itself not shown to beat chance"
            return (
                f"For {model}, {named(self.subject)} is not shown to beat always sending "
                f"{default}, which {standing}."
            )
        if self.outcome == "no_gain":
            if self._unchanged(self.router, self.whole):
                why = f"{named(self.router)} chooses it for every question"
            elif self._lead(self.router, BEST_GUESS, self.whole).low > 0:
                why = f"on these questions it beats {named(self.router)}"
            else:
                why = "routed answers are not shown to beat chance"
            return f"For {model}, always send {default}: {why}."
        found = self._figures(self.whole)
        claim = f"{found['accuracy']:.0%} right in {found['tokens']:,.0f} tokens a reply"
        if found.get("accuracy_before") is not None:
            claim += (
                f", against {found['accuracy_before']:.0%} in {found['tokens_before']:,.0f} for "
                f"always sending {default}"
            )
        but = f", but not on {self._names(self._guessed)}" if self._guessed else ""
        return f"For {model}, use {named(self.subject)}{but}: {claim}."

    def certainty(self) -> tuple[str, int | None]:
        """How sure the sentence is, and how many more questions an undecided one needs."""
        method = self.router if self.subject == self.default else self.subject
        said = []
        if self.default is None:
            said.append('To measure the gain, add "plain" to evaluation.baselines.')
        elif not self._unchanged(method, self.whole) and (
            times := self._times(method, self.default, self.whole)
        ):
            said.append(f"The GRE of {named(method)} is {times}.")
        if self.subject not in (self.router, self.default):
            said.append(
                f"Training chose {named(self.router)}, which does worse on these questions."
            )
        more, advice = self._to_settle()
        return " ".join(filter(None, [*said, advice])), more

    def _to_settle(self) -> tuple[int | None, str]:
        how = f"{self.raise_it} in [evaluation]."
        if self.outcome == "too_few":
            graphs = (self.grid.questions["graph"][rows] for rows in self.scorer.rows.values())
            if not (more := sum(max(0, MIN_GRAPHS - each.nunique()) for each in graphs)):
                return None, "Buy the missing replies with `dynamictrf evaluate`."
            return more, f"An interval takes {counted(more, f'more {self.unit}')} in all. {how}"
        if self.outcome == "guessing":
            against, found = BEST_GUESS, self._lead(self.router, BEST_GUESS, self.whole)
            if not found.value > NOISE:
                return None, "It has no lead over chance for more questions to confirm."
            gap, what = found.value, f"its lead of {percent(found.value)} points over chance"
        elif (
            self.outcome == "tie" and self._ratio(self.subject, str(self.default)).high < 1 - NOISE
        ):
            # The default's GRE may come from guessing, so accuracy has to decide.
            against = str(self.default)
            found = self._lead(self.subject, against, self.whole)
            gap = max(abs(found.value), SMALLEST_GAP)
            what = f"a gap of {percent(gap)} points in accuracy"
        elif self.outcome == "tie":
            against = str(self.default)
            found = Estimate(*map(log, self._ratio(self.subject, against)))
            smallest = log(1 + SMALLEST_GAP)
            if max(-found.low, found.high) < smallest:
                return None, f"Any gap is under {SMALLEST_GAP:.0%}, so either will do."
            gap = max(abs(found.value), smallest)
            what = "a gap of this size" if gap > smallest else f"a gap of {SMALLEST_GAP:.0%}"
        else:
            return None, ""
        asked = int(within(self._compared(self.subject, against), self.whole)["questions"].sum())
        more = more_questions(found, gap, asked)
        return more, (
            f"About {more:,} more questions, beside these {asked:,}, would settle {what}. {how}"
        )

    def rows(self) -> Iterator[dict[str, Any]]:
        pooled = len(self._pooled(self.whole)) > 1
        against = self.default or self.subject
        for scope in [*self.tasks, *([self.whole] if pooled else [])]:
            tone, finding = self._finding(scope)
            lead = self._lead(self.subject, against, scope)
            routed = scope == self.whole and self.subject != self.default
            yield {
                **vars(scope),
                "title": self.titles[scope] + (" (not probed)" if scope.domain == "out" else ""),
                "use": self.subject if routed else mixture(self._choices(self.subject, scope)),
                "finding": finding,
                "tone": tone,
                "unchanged": self._unchanged(self.subject, scope),
                **self._figures(scope),
                "accuracy_gain_low": known(lead.low),
                "accuracy_gain_high": known(lead.high),
            }

    def _finding(self, scope: Scope) -> tuple[str, str]:
        """A tone, and a few words."""
        luck = self._lead(self.subject, BEST_GUESS, scope)
        if isnan(luck.value):
            return "bad", "no replies"
        if (answer := self._fixed.get(scope)) is not None:
            return "bad", f'always answers "{answer}"'
        if not luck.has_interval:
            return "unsure", "too few to tell"
        if luck.value <= NOISE:
            return "bad", "no better than chance"
        if self._graph_adds(scope).value <= NOISE:
            return "bad", "no better than no graph"
        if not luck.low > 0:
            return "unsure", "could be chance"
        if scope == self.whole and self._guessed:
            return "unsure", "includes guesses"
        if self.default is None or self._unchanged(self.subject, scope):
            return "", "no change" if self.default else "beats chance"
        gain = self._read(self.subject, self.default, scope, "gre_gain")
        if gain.low > NOISE:
            if self._lead(self.subject, self.default, scope).high < 0:
                return "unsure", "better, but less accurate"
            return "good", "better"
        if gain.high < -NOISE:
            if self._lead(self.subject, self.default, scope).low > 0:
                return "unsure", "worse, but more accurate"
            return "bad", "worse"
        return "unsure", "too close to call"

    def gaps(self) -> Iterator[str]:
        asked = sum(self.evidence.asked.values())
        if missing := asked - len(self.evidence.answers):
            yield (
                f"{missing:,} of {asked:,} answers are missing. They are left out, not scored as "
                "wrong, and each comparison uses the questions that both sides answered."
            )

    def guessing(self) -> Iterator[str]:
        """The router's fixed answers count even where it is not recommended: `ask` uses it."""
        for method in dict.fromkeys([self.router, self.subject]):
            fixed = self._fixed_answers(method)
            for answer in dict.fromkeys(fixed.values()):
                scopes = [scope for scope, its in fixed.items() if its == answer]
                trfs = sorted({trf for scope in scopes for trf in self._choices(method, scope)})
                chooser = "" if method == self.default else f", which {named(method)} chooses"
                yield (
                    f'On {self._names(scopes)}, the model nearly always answers "{answer}" in '
                    f"{listed(list(map(named, trfs)))}{chooser}. {_SHORT_GUESS}"
                )
        if below := [s for s in self._at_chance if self._luck[s].has_interval]:
            yield self._no_better(below)
        unhelped = [
            s for s in self.tasks if (g := self._graph_adds(s)).has_interval and g.value <= 0
        ]
        if unhelped:
            yield (
                f"On {self._names(unhelped)}, {named(self.subject)} is no better than asking with "
                "no graph. The model may know those answers already, or fail to read the graph."
            )

    def doubts(self) -> Iterator[str]:
        if below := [s for s in self._at_chance if not self._luck[s].has_interval]:
            yield self._no_better(below)
        luck = self._luck.items()
        if unsure := [s for s, lead in luck if lead.value > NOISE and not lead.low > 0]:
            yield f"The lead over chance could be luck on {self._names(unsure)}."
        leads = {scope: self._graph_adds(scope) for scope in self.tasks}
        if unsure := [
            scope
            for scope, lead in leads.items()
            if not (isnan(lead.value) or lead.low > 0 or (lead.has_interval and lead.value <= 0))
        ]:
            yield (
                f"On {self._names(unsure)}, {named(self.subject)} is not shown to beat asking with "
                "no graph."
            )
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

    def _no_better(self, scopes: Iterable[Scope]) -> str:
        return (
            f"On {self._names(scopes)}, {named(self.subject)} is no better than chance, or than "
            f"one fixed answer. {_SHORT_GUESS}"
        )

    def lookup(self) -> Iterator[str]:
        if self.subject in (LOOKUP, self.default):
            return
        if self._ratio(self.router, LOOKUP).low <= 1:
            yield f"The {self.router} is not shown to beat the {LOOKUP}, which is simpler."
        gains = {s: self._read(self.router, LOOKUP, s, "gre_gain") for s in self.tasks}
        if worse := [scope for scope, gain in gains.items() if gain.high < 0]:
            yield f"The {LOOKUP} has the higher GRE on {self._names(worse)}."

    def size(self) -> Iterator[str]:
        fewest = self.results["graphs"][self.results["method"] == self.router].min()
        if fewest < STEADY_GRAPHS:
            effect = (
                f"Intervals need {MIN_GRAPHS}" if fewest < MIN_GRAPHS else "Intervals are rough"
            )
            yield (
                f"The sample is small: as few as {counted(fewest, self.unit)} a task. {effect}, "
                f"and a steady result needs {STEADY_GRAPHS} or more. {self.raise_it} in "
                "[evaluation]."
            )

    def helped(self) -> Iterator[str]:
        overall = not isnan(self._graph_adds(self.whole).value)
        for scope in [self.whole] if overall else self.tasks:
            if isnan((lead := self._graph_adds(scope)).value):
                continue
            rows = within(self.results, scope).set_index("method")
            doubt = f" (95% interval {interval(lead, '+.1f', 100)})" if lead.has_interval else ""
            yield (
                f"{'With' if overall else f'On {self.titles[scope]} with'} no graph, the model is "
                f"{percent(rows['accuracy'][NO_GRAPH.name])}% right. Showing the graph changes "
                f"that by {100 * lead.value:+.1f} points{doubt}."
            )

    def over_the_lookup(self) -> Iterator[str]:
        if self.router == LOOKUP or self.subject == LOOKUP:
            return
        questions = self.grid.questions
        picks = questions["question_id"].map(self._route(LOOKUP))
        if picks.equals(questions["question_id"].map(self._route(self.router))):
            return
        by_task = picks.groupby(questions["task"], sort=False)
        pairs = [f"{named(trfs.mode()[0])} for {task_title(str(task))}" for task, trfs in by_task]
        times = self._times(self.router, LOOKUP, self.whole)
        yield f"The {LOOKUP} chooses {listed(pairs)}." + (
            f" The GRE of the {self.router} is {times}." if times else ""
        )

    def elsewhere(self) -> Iterator[str]:
        gains = [self._times(self.router, rival, Scope("out")) for rival in self.others]
        if self.whole.domain == "in" and any(gains):
            yield (
                f"On tasks that were not probed, the GRE of the {self.router} is "
                f"{' and '.join(filter(None, gains))}."
            )

    def rivals(self) -> Iterator[str]:
        rows = within(self.results, self.whole).dropna(subset="gre")
        usable = rows[rows["kind"].isin(USABLE)]
        ours = usable["gre"][usable["method"] == self.subject]
        if not ours.empty and usable["gre"].max() > ours.iloc[0] * (1 + NOISE):
            best = str(usable.set_index("method")["gre"].idxmax())
            if best not in (self.router, self.default):
                yield (
                    f"The highest GRE here belongs to {named(best)}: "
                    f"{self._times(best, self.subject, self.whole)}. It is the best of "
                    f"{len(usable)} picked on these same questions, which flatters it, so confirm "
                    "it on fresh ones before you switch."
                )

    def rules(self) -> Iterator[str]:
        for scope in self.tasks:
            rows = within(self.results, scope)
            ours = rows["accuracy"][rows["method"] == self.subject].max()
            better = rows[(rows["kind"] == "rule") & (rows["accuracy"] > ours)]
            for name, accuracy in zip(better["method"], better["accuracy"], strict=True):
                yield (
                    f'On {self.titles[scope]}, the rule "{name}" needs no model and is '
                    f"{percent(accuracy)}% right, against {percent(ours)}%."
                )
