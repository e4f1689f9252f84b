"""What is said beside the verdict: faults that undermine it, cautions, and notes."""

from collections.abc import Iterator
from math import isnan

from dynamictrf.console import counted
from dynamictrf.evaluation.bootstrap import MIN_GRAPHS
from dynamictrf.evaluation.decision import NOISE, Decision
from dynamictrf.evaluation.faults import broken_trfs
from dynamictrf.evaluation.methods import (
    LOOKUP,
    NEIGHBOURHOOD,
    NO_GRAPH,
    listed,
    named,
    router_name,
)
from dynamictrf.evaluation.result_grid import BEST_GUESS
from dynamictrf.evaluation.scorer import within
from dynamictrf.evaluation.table import interval, percent

STEADY_GRAPHS = 30
_YARDSTICKS = [NO_GRAPH.name, NEIGHBOURHOOD.name]


def faults(case: Decision) -> Iterator[str]:
    """Yield the warnings that undermine the verdict."""
    if case.evidence.many_missing:
        yield from _missing(case)
    if case.unshown:
        yield (
            f"On {case.names(case.unshown)}, most questions are not shown their answer, so the "
            "scores there say little about the model."
        )
    yield from broken_trfs(case.replies[~case.replies["trf"].isin(_YARDSTICKS)])
    for answer in dict.fromkeys(case.fixed_answers.values()):
        scopes = [scope for scope, its in case.fixed_answers.items() if its == answer]
        trfs = sorted({trf for scope in scopes for trf in case.choices(scope)})
        yield (
            f"On {case.names(scopes)}, the model nearly always {answering(case, answer)} in "
            f"{listed(list(map(named, trfs)))}."
        )
    yield from _at_chance(case, with_interval=True)
    adds = {scope: case.graph_adds(scope) for scope in case.tasks if scope not in case.unshown}
    if unhelped := [scope for scope, lead in adds.items() if lead.has_interval and lead.value <= 0]:
        yield (
            f"On {case.names(unhelped)}, {named(case.use)} is no better than asking with no "
            "graph. The model may know those answers already, or fail to read the graph."
        )
    yield from case.evidence.faults


def cautions(case: Decision) -> Iterator[str]:
    """Yield the warnings that only limit the verdict."""
    if not case.evidence.many_missing:
        yield from _missing(case)
    yield from _at_chance(case, with_interval=False)
    tasks = [scope for scope in case.tasks if scope not in case.unshown]
    skill = {scope: case.lead(BEST_GUESS, scope) for scope in tasks}
    if unsure := [
        scope for scope, lead in skill.items() if lead.value > NOISE and not lead.low > 0
    ]:
        yield f"The lead over chance could be luck on {case.names(unsure)}."
    adds = {scope: case.graph_adds(scope) for scope in tasks}
    if unsure := [
        scope
        for scope, lead in adds.items()
        if not (isnan(lead.value) or lead.low > 0 or (lead.has_interval and lead.value <= 0))
    ]:
        yield (
            f"On {case.names(unsure)}, {named(case.use)} is not shown to beat asking with no graph."
        )
    if case.scorer.thin:
        yield (
            f"The overall figures leave out {case.names(case.scorer.thin)}, where too few "
            f"{case.unit}s have replies."
        )
    if case.scorer.unsolved:
        yield (
            f"No method was ever right on {case.names(case.scorer.unsolved)}, which the overall "
            "GRE therefore leaves out."
        )
    router = router_name(case.evidence.chosen)
    if (fewest := case.results["graphs"][case.results["method"] == router].min()) < STEADY_GRAPHS:
        effect = f"Intervals need {MIN_GRAPHS}" if fewest < MIN_GRAPHS else "Intervals are rough"
        yield (
            f"The sample is small: as few as {counted(fewest, case.unit)} a task. {effect}, and a "
            f"steady result needs {STEADY_GRAPHS} or more. {how_to_ask_more(case)}"
        )
    yield from case.evidence.warnings


def notes(case: Decision) -> Iterator[str]:
    """Yield what is worth knowing, and no reason for doubt."""
    yield from _what_the_graph_adds(case)
    router, measure = router_name(case.evidence.chosen), "GRE" if case.uses_gre else "accuracy"
    if router != LOOKUP:
        gain = case.read(router, LOOKUP, case.whole, f"{measure.lower()}_gain")
        if gain.has_interval and gain.low <= 0:
            yield f"In {measure}, the {router} is not shown to beat the {LOOKUP}, which is simpler."
    for scope in case.tasks:
        rows, ours = within(case.results, scope), case.figures(scope)["accuracy"]
        better = rows[(rows["kind"] == "rule") & (rows["accuracy"] > (ours or 0) + NOISE)]
        for name, accuracy in zip(better["method"], better["accuracy"], strict=True):
            if ours is not None:
                yield (
                    f'On {case.titles[scope]}, the rule "{name}" needs no model and is '
                    f"{percent(accuracy)}% right, against {percent(ours)}%."
                )
    if not case.uses_gre:
        yield "The tables show the paper's GRE. The verdict goes by accuracy, and then by the bill."
    yield from case.evidence.notes


def answering(case: Decision, answer: str) -> str:
    """Say that the model gives an answer, unless that may be a name: Prefect gets the verdict."""
    private = case.evidence.has_own_questions and answer not in ("yes", "no")
    return "gives one answer" if private else f'answers "{answer}"'


def how_to_ask_more(case: Decision) -> str:
    own = case.evidence.has_own_questions
    return f"{'Add questions, or raise held_out' if own else 'Raise per_task'} in [evaluation]."


def _missing(case: Decision) -> Iterator[str]:
    asked = sum(case.evidence.asked.values())
    if missing := asked - len(case.evidence.answers):
        yield (
            f"{missing:,} of {asked:,} answers are missing. They are left out, not scored as "
            "wrong, and each comparison uses the questions that both sides answered."
        )


def _at_chance(case: Decision, *, with_interval: bool) -> Iterator[str]:
    """Name the tasks at chance, except those for which another warning gives the reason."""
    explained = [*case.fixed_answers, *case.unshown]
    skill = {s: case.lead(BEST_GUESS, s) for s in case.tasks if s not in explained}
    scopes = [
        s for s, lead in skill.items() if lead.value <= NOISE and lead.has_interval == with_interval
    ]
    if scopes:
        yield (
            f"On {case.names(scopes)}, {named(case.use)} is no better than chance, or than one "
            "fixed answer."
        )


def _what_the_graph_adds(case: Decision) -> Iterator[str]:
    overall = not isnan(case.graph_adds(case.whole).value)
    for scope in [case.whole] if overall else case.tasks:
        if isnan((lead := case.graph_adds(scope)).value):
            continue
        rows = within(case.results, scope).set_index("method")
        doubt = f" (95% interval {interval(lead, '+.1f', 100)})" if lead.has_interval else ""
        yield (
            f"{'With' if overall else f'On {case.titles[scope]} with'} no graph, the model is "
            f"{percent(rows['accuracy'][NO_GRAPH.name])}% right. Showing the graph changes that "
            f"by {100 * lead.value:+.1f} points{doubt}."
        )
