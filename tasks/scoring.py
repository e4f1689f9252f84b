"""Scoring the evaluation's replies, and showing the result in Prefect's UI."""

from dataclasses import dataclass

from prefect import task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE

from dynamictrf.engine.workspace import Workspace
from dynamictrf.settings import Experiment
from dynamictrf.stages.evaluating import report_location


@dataclass(frozen=True)
class Evaluated:
    verdict: str
    warnings: list[str]
    report: str  # A path, or an s3:// URL.


@task(name="score", cache_policy=NO_CACHE)
def score(experiment: Experiment) -> Evaluated:
    from dynamictrf.evaluation.summary import markdown_summary
    from dynamictrf.stages.reporting import write_report

    ws = Workspace(experiment)
    report = write_report(ws)
    create_markdown_artifact(markdown_summary(report.verdict, report.results))
    return Evaluated(report.verdict.sentence, report.verdict.warnings, report_location(ws))
