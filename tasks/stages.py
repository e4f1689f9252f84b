"""The steps between purchases, as Prefect tasks: select, plan, label, train, publish and score."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from prefect import task
from prefect.cache_policies import NO_CACHE

from dynamictrf.console import counted, notice
from dynamictrf.engine.workspace import Workspace
from dynamictrf.stages import training
from dynamictrf.stages.coverage import coverage
from dynamictrf.stages.evaluating import Calls
from dynamictrf.stages.evaluations import report_location
from dynamictrf.stages.planning import AdaptivePlan, describe_progress, standings_table
from dynamictrf.stages.probing import (
    preference_shares,
    preferences,
    probe_outcomes,
    training_outcomes,
)
from dynamictrf.stages.questions import evaluation_sets, probe_questions
from dynamictrf.stages.reselecting import remember_parts
from dynamictrf.stages.selecting import has_selection, open_selector, trained_selectors
from dynamictrf.tasks.artifacts import show_markdown, show_table, show_text
from dynamictrf.tasks.privacy import concealing_errors

_PARTS = ["questions", "named_answers", "inside", "no_node", "median_edges", "most_edges"]
_SHOWN = ["set", "task", "method", "questions", "accuracy", "tokens", "gre", "gre_low", "gre_high"]


@task(name="train-selector", task_run_name="train-selector", cache_policy=NO_CACHE)
@concealing_errors()
def _train_selector(ws: Workspace) -> None:
    """Train the selector and those of the folds, unless the store has them for these files."""
    learned = open_selector(ws, trained_selectors(ws).final)
    notice(
        f"The selector learned from {counted(learned.examples, 'example')}, and found a path to "
        f"the answer of {learned.answered:,}."
        if learned.examples
        else "There are too few examples to train a selector, so edges are ranked by relevance."
    )


@task(name="select", task_run_name="select", cache_policy=NO_CACHE)
@concealing_errors()
def _select(ws: Workspace) -> None:
    """Choose each own question's part, and show how large the parts are and what they hold."""
    sets = {"probe": probe_questions(ws)} | {
        f"evaluation {number}": group  # A set's name may be a user's file's.
        for number, group in enumerate(evaluation_sets(ws).values(), 1)
    }
    remember_parts(ws)
    found = {name: coverage(group, ()) for name, group in sets.items()}
    rows = [{"set": n} | {k: own[k] for k in _PARTS} for n, own in found.items() if own]
    description = "How many questions have every answer shown, and in how many edges."
    show_table(ws.experiment.name, "selection", pd.DataFrame(rows), description)


def select_parts(ws: Workspace) -> None:
    """Run the selection's tasks, if the experiment has own questions and a learned selection."""
    if has_selection(ws):
        _train_selector(ws)
        _select(ws)


@task(name="plan", task_run_name="plan-after-{last}", cache_policy=NO_CACHE)
@concealing_errors()
def plan_round(experiment: str, plan: AdaptivePlan, last: str) -> None:
    """Choose the adaptive plan's next round. `last` names the round before it."""
    found = plan.advance()
    summary = describe_progress(found, running=True)
    notice(summary)
    if found["tasks"]:
        show_table(experiment, "plan", standings_table(found), summary)


@task(name="preferences", task_run_name="preferences", cache_policy=NO_CACHE)
@concealing_errors()
def label_preferences(ws: Workspace) -> None:
    """Store the TRFs that each probe question prefers, and show their shares by task."""
    outcomes = probe_outcomes(ws)
    labelled = preferences(ws, outcomes)
    ws.records.write("preferences.parquet", labelled.to_parquet(index=False))
    notice(f"Preferences: {len(labelled):,} of {counted(len(outcomes.questions), 'question')}.")
    if len(labelled):
        shares = preference_shares(labelled, outcomes.trfs).reset_index()
        description = "The percentage of each task's questions that prefer each TRF."
        description += " They are predicted." * outcomes.adaptive
        show_table(ws.experiment.name, "preferences", shares, description)


@task(name="train-router", task_run_name="train-router", tags=["gpu"], cache_policy=NO_CACHE)
@concealing_errors()
def train_router(ws: Workspace) -> dict[str, Any]:
    """Train the routers on the probe's replies."""
    return training.train(ws, training_outcomes(ws))


@task(name="publish", task_run_name="publish", cache_policy=NO_CACHE)
@concealing_errors()
def publish_version(ws: Workspace, routers: dict[str, Any]) -> int:
    """Publish the routers as a version, and return its number."""
    outcomes = probe_outcomes(ws)
    manifest = training.publish(ws, outcomes, training_outcomes(ws, outcomes), routers)
    lines = training.describe(manifest)
    notice("\n".join(lines))
    show_text(ws.experiment.name, "version", *lines)
    return int(manifest["version"])


@dataclass(frozen=True)
class Evaluated:
    """What the evaluate flow returns."""

    verdict: str
    warnings: list[str]
    report: str  # A path, or an s3:// URL.


@task(name="score", task_run_name="score", cache_policy=NO_CACHE)
@concealing_errors()
def score(calls: Calls) -> Evaluated:
    """Score every method on the evaluation's replies, and write the report."""
    from dynamictrf.evaluation.page import markdown_summary
    from dynamictrf.stages.reporting import write_report

    report, location = write_report(calls), report_location(calls.ws)
    name, results = calls.ws.experiment.name, report.results
    show_markdown(name, "verdict", markdown_summary(report.verdict, results, location))
    rows = results.loc[results["kind"] != "alpha", _SHOWN].round(3)
    show_table(name, "results", rows, "Accuracy, tokens and GRE with its 95% interval.")
    return Evaluated(report.verdict.sentence, report.verdict.warnings, location)
