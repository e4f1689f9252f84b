"""Scoring the evaluation's replies, and showing the result in Prefect's UI."""

from dataclasses import dataclass

from prefect import task
from prefect.cache_policies import NO_CACHE

from dynamictrf.stages.evaluating import report_location
from dynamictrf.stages.evaluation_calls import Calls
from dynamictrf.tasks.artifacts import show_markdown, show_table

_SHOWN = ["set", "task", "method", "questions", "accuracy", "tokens", "gre", "gre_low", "gre_high"]


@dataclass(frozen=True)
class Evaluated:
    verdict: str
    warnings: list[str]
    report: str  # A path, or an s3:// URL.


@task(name="score", task_run_name="score", cache_policy=NO_CACHE)
def score(calls: Calls) -> Evaluated:
    from dynamictrf.evaluation.summary import markdown_summary
    from dynamictrf.stages.reporting import write_report

    report, location = write_report(calls), report_location(calls.ws)
    name, results = calls.ws.experiment.name, report.results
    show_markdown(name, "verdict", markdown_summary(report.verdict, results, location))
    rows = results.loc[results["kind"] != "alpha", _SHOWN].round(3)
    show_table(name, "results", rows, "Accuracy, tokens and GRE with its 95% interval.")
    return Evaluated(report.verdict.sentence, report.verdict.warnings, location)
