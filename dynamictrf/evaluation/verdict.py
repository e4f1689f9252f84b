"""The verdict in words: what to use, what that gains or costs, and how sure that is."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import isnan
from typing import Any

import pandas as pd

from dynamictrf.console import counted
from dynamictrf.evaluation import computed, misses, remarks, selection
from dynamictrf.evaluation.advice import advice_table, known, mixture
from dynamictrf.evaluation.bootstrap import MIN_GRAPHS
from dynamictrf.evaluation.decision import NOISE, Decision, Outcome
from dynamictrf.evaluation.methods import NEIGHBOURHOOD, RECOMMENDED, named
from dynamictrf.evaluation.power import more_questions
from dynamictrf.evaluation.result_grid import BEST_GUESS, Evidence
from dynamictrf.evaluation.scorer import OVERALL, Scope, Scorer, within
from dynamictrf.evaluation.table import ReportTable, interval, number, percent, significant
from dynamictrf.routers.recommending import LEAST_GRAPHS

SMALLEST_GAP = 0.05  # of accuracy, or a share of GRE. A smaller one takes too many questions.

_HEADLINES: dict[Outcome, str] = {
    "gain": "A clear gain",
    "saving": "A clear saving",
    "trade": "A trade",
    "loss": "A loss from selection",
    "tie": "Too close to call",
    "no_gain": "Nothing to gain from routing",
    "guessing": "Not shown to beat chance",
    "too_few": "Too few questions",
}
_BACK = 'set select = "neighbourhood"'


@dataclass(frozen=True)
class Verdict:
    """The report's first screen, as `verdict.json` holds it.

    The first `faults` of the warnings undermine it. `tasks` has the rows of `table`.
    """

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
    confirmed: bool = True  # whether the held-out questions alone show a gain
    selection: str = ""  # what the learned selection gained on the plain neighbourhood
    selection_gain: dict[str, dict[str, float | None]] = field(default_factory=dict)
    causes: str = ""  # the largest cause of the misses, and what to change
    misses: dict[str, int] = field(default_factory=dict)  # by cause, the largest first
    computed: str = ""  # how much `direct` and `query` answered, and what they are served for

    @property
    def details(self) -> list[str]:
        """The paragraphs that follow the sentence."""
        return list(filter(None, [self.certainty, self.selection, self.computed, self.causes]))

    @property
    def headline(self) -> str:
        if self.faults and self.outcome not in (None, "guessing", "too_few"):
            return f"{counted(self.faults, 'fault')} to look at before you decide"
        if self.outcome == "gain" and not self.confirmed:
            return "A likely gain"
        return _HEADLINES.get(self.outcome, "") if self.outcome else ""

    @property
    def table(self) -> ReportTable | None:
        if not self.tasks:
            return None
        note = "Figures are means over the held-out questions."
        if self.against and not all(row["unchanged"] for row in self.tasks):
            sending = "" if self.against == NEIGHBOURHOOD.name else "always sending "
            note += (
                f" Each arrow goes from {sending}{named(self.against)} to the route shown. "
                "Beside accuracy is the 95% interval of its change, in points."
            )
        if all(row["usd_per_1000"] is None for row in self.tasks):
            note += " To see dollars, set price_in and price_out under [model]."
        return advice_table(self.tasks, note)


def judge(evidence: Evidence, scorer: Scorer, results: pd.DataFrame) -> Verdict:
    """Judge the whole route against the plain neighbourhood, or else against the plain TRF."""
    routing = Decision(evidence, scorer, results)
    whole = Decision(evidence, scorer, results, of_selection=True)
    case = whole if whole.gain(whole.summary).has_interval else routing
    faults, (more, advice) = list(remarks.faults(routing)), _questions_to_settle(routing)
    certainty, notes = [*_price(case), *_certainty(case)], list(remarks.notes(routing))
    if case is routing:
        certainty.append(advice)
    else:
        notes.insert(0, f"{_choice_of_route(routing)} {advice}".strip())
    gained = selection.gains(whole, evidence.plain, NEIGHBOURHOOD.name)
    return Verdict(
        _sentence(case),
        [*faults, *_generated(evidence), *remarks.cautions(routing)],
        notes,
        case.outcome,
        " ".join(filter(None, certainty)),
        more,
        len(faults),
        case.use,
        case.baseline,
        list(_rows(case)),
        case.outcome == "gain" and bool(case.confirmed(case.summary)),
        selection.describe(whole, gained),
        selection.as_json(gained),
        misses.explain(evidence, case.grid),
        misses.count_causes(misses.served_misses(evidence, case.grid)),
        computed.describe(evidence, case.grid),
    )


def _generated(evidence: Evidence) -> Iterator[str]:
    """Warn that generated questions stand in for real ones, if any do."""
    if share := evidence.generated_share:
        yield (
            f"{'The' if share == 1 else 'Some of the'} evaluated questions were generated from the "
            "graph. People ask other things in other words, so expect less of real questions, "
            "above all from the selector and the direct route. Add some real ones, with their "
            "answers, to the question file: the evaluation then uses those."
        )


def _why_the_plain_trf(case: Decision) -> str | None:
    """Say why the plain TRF stays, if it does."""
    return {
        "too_few": f"there are too few {case.unit}s to tell whether another route is better",
        "guessing": "it is not shown to beat chance, but no route is shown to do better",
        "tie": f"another route looks better on {case.names(case.unproven or case.tasks)}, but is "
        "not shown to be",
        "no_gain": "no other route does better",
    }.get(case.outcome)


def _choice_of_route(routing: Decision) -> str:
    """Say what the choice of route adds to the selection."""
    plain = named(routing.baseline)
    if reason := _why_the_plain_trf(routing):
        return f"The selected edges are sent as {plain}: {reason}."
    changes = selection.in_words(selection.gains(routing, RECOMMENDED, routing.baseline))
    return f"The choice of route alone, against {plain} on the selected edges: {changes}."


def _sentence(case: Decision) -> str:
    generated = " on generated questions" * (case.evidence.generated_share == 1)
    opening = f"For {case.evidence.experiment.model.name}{generated},"
    plain = named(case.baseline)
    if reason := _why_the_plain_trf(case):
        return f"{opening} always send {plain}: {reason}."
    verb = "always send" if case.use in case.evidence.experiment.probe.trfs else "use"
    how = (
        "route by task, as in the table" if case.use == RECOMMENDED else f"{verb} {named(case.use)}"
    )
    if case.outcome == "loss":
        how = _BACK
    elif case.of_selection and verb != "use":
        how = f"send the selected edges as {named(case.use)}"
    found = case.figures(case.summary)

    def side(end: str) -> str:
        accuracy, usd = found[f"accuracy{end}"], found[f"usd_per_1000{end}"]
        if usd is not None:
            return f"{accuracy:.0%} right at ${significant(usd)} for 1,000 questions"
        read, written = found[f"input_tokens{end}"], found[f"tokens{end}"]
        return f"{accuracy:.0%} right with {read:,.0f} tokens in and {written:,.0f} out"

    if found.get("accuracy_before") is None:
        return f"{opening} {how}, going by the probe."
    where = "" if case.summary == case.whole else f"on {case.titles[case.summary]}, "
    where += "the selected edges give " * (case.outcome == "loss")
    return f"{opening} {how}: {where}{side('')}, against {side('_before')} with {plain}."


def _price(case: Decision) -> Iterator[str]:
    """Say what a trade gives up, and what it gets for that."""
    if case.outcome != "trade":
        return
    scope = case.summary
    if not case.drawbacks(scope):
        losing = [task for task in case.tasks if case.gain(task).high < 0]
        yield f"It loses accuracy on {case.names(losing)}."
        return
    accuracy, usd = case.change(scope, "accuracy"), case.change(scope, "usd_per_1000")
    share = case.change(scope, "bill") / (case.figures(scope)["bill_before"] or 1)
    amount = f"{abs(share):.0%}" if isnan(usd) else f"${significant(abs(usd))}"
    points = f"{percent(abs(accuracy))} points {'more' if accuracy > 0 else 'less'} accurate"
    yield (
        f"It is {points if abs(accuracy) > NOISE else 'as accurate'}, and costs {amount} "
        f"{'more' if (share if isnan(usd) else usd) > 0 else 'less'}"
        f"{'' if isnan(usd) else ' for 1,000 questions'}."
    )
    if accuracy * usd > 0:
        what = "further right answer costs" if accuracy > 0 else "right answer that is lost saves"
        yield f"Each {what} ${significant(usd / 1000 / accuracy)}."
    if case.of_selection and case.gain(scope).high < 0:
        yield f"To keep that accuracy, {_BACK}."
    if case.uses_gre:
        yield "GRE prefers it. To route for accuracy, take alpha and tokens out of [router]."


def _certainty(case: Decision) -> Iterator[str]:
    scope = case.summary
    if case.of_selection:
        if (case.choices(scope) != case.evidence.plain).any():
            changes = selection.in_words(selection.gains(case, RECOMMENDED, case.baseline))
            yield f"The whole route: {changes}."
        return
    if case.outcome not in ("gain", "trade"):
        return
    if (gain := case.gain(scope)).has_interval:
        yield f"The change in accuracy has a 95% interval of {interval(gain, '+.1f', 100)} points."
    if case.uses_gre:
        ratio = case.read(RECOMMENDED, case.baseline, scope, "gre_ratio")
        doubt = f"95% interval {interval(ratio, '.2f')}" if ratio.has_interval else "no interval"
        if not isnan(ratio.value):
            yield f"Its GRE is {number(ratio.value, '.2f')} times as high ({doubt})."
    if not case.confirmed(scope):
        yield "The held-out questions alone do not settle it: the choice rests on the probe too."


def _questions_to_settle(case: Decision) -> tuple[int | None, str]:
    """Return how many more questions an undecided verdict needs, and a sentence that says so."""
    how = remarks.how_to_ask_more(case)
    if case.outcome == "too_few":
        graphs = (case.grid.questions["graph"][rows] for rows in case.scorer.rows.values())
        if not (more := sum(max(0, MIN_GRAPHS - each.nunique()) for each in graphs)):
            return None, "Buy the missing replies with `dynamictrf evaluate`."
        return more, f"An interval takes {counted(more, f'more {case.unit}')} in all. {how}"
    if case.outcome == "guessing":
        if not (lead := case.lead(BEST_GUESS, case.whole)).value > NOISE:
            return None, "It has no lead over chance for more questions to confirm."
        asked = sum(map(len, case.task_rows(case.whole)))
        more = more_questions(lead, lead.value, asked)
        what = f"its lead of {percent(lead.value)} points over chance"
    elif case.outcome == "tie":
        more, asked, what = 0, 0, "it"
        for scope, rival in case.unproven.items():
            measure, smallest = "accuracy_gain", SMALLEST_GAP
            if case.uses_gre:
                measure, smallest = (
                    "gre_gain",
                    SMALLEST_GAP * within(case.results, scope)["gre"].max(),
                )
            gap = case.read(rival, case.baseline, scope, measure)
            if max(-gap.low, gap.high) >= smallest > 0:
                asked += (count := len(case.scorer.rows[scope]))
                more += more_questions(gap, max(abs(gap.value), smallest), count)
        if not more:
            return None, ""
    else:
        return None, ""
    return (
        more,
        f"About {more:,} more questions, beside these {asked:,}, would settle {what}. {how}",
    )


def _rows(case: Decision) -> Iterator[dict[str, Any]]:
    several = len(case.task_rows(case.whole)) > 1
    for scope in [*case.tasks, *([case.whole] if several else [])]:
        (tone, finding), gain = _finding(case, scope), case.gain(scope)
        overall = "by task" if case.use == RECOMMENDED else case.use
        yield {
            **vars(scope),
            "title": case.titles[scope] + (" (not probed)" if scope.domain == "out" else ""),
            "use": overall if scope.task == OVERALL else mixture(case.choices(scope)),
            "finding": finding,
            "tone": tone,
            "unchanged": not case.changes(scope),
            **case.figures(scope),
            "accuracy_gain_low": known(gain.low),
            "accuracy_gain_high": known(gain.high),
        }


def _finding(case: Decision, scope: Scope) -> tuple[str, str]:
    """Return a row's colour (`good`, `unsure`, `bad` or none) and its finding in a few words."""
    skill = case.lead(BEST_GUESS, scope)
    if isnan(skill.value):
        return "bad", "no replies"
    if scope in case.unshown:
        return "bad", "answers not shown"
    if (answer := case.fixed_answers.get(scope)) is not None:
        return "bad", f"always {remarks.answering(case, answer)}"
    if skill.has_interval and skill.value <= NOISE:
        return "bad", "no better than chance"
    if skill.has_interval and case.graph_adds(scope).value <= NOISE:
        return "bad", "no better than no graph"
    if case.changes(scope):
        if case.is_worse(scope):
            return "bad", ", ".join(case.drawbacks(scope))
        if drawbacks := case.drawbacks(scope):
            return "unsure", f"trade: {', '.join(drawbacks)}"
        if case.only_saves(scope):
            return "good", "cheaper"
        return ("good", "better") if case.confirmed(scope) else ("unsure", "likely better")
    few = scope.task != OVERALL and case.recommendation.advice(scope.task).graphs < LEAST_GRAPHS
    if few or not skill.has_interval:
        return "unsure", "too few to tell"
    if not skill.low > 0:
        return "unsure", "could be chance"
    return ("unsure", "too close to call") if scope in case.unproven else ("", "no change")
