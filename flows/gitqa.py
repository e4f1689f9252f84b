"""GITQA and GITA: build the dataset, fine-tune on it, and evaluate any model on it."""

from collections.abc import Callable
from pathlib import Path
from typing import ParamSpec, TypeVar

import pandas as pd
from prefect import Flow
from prefect.runtime import flow_run
from prefect.utilities.annotations import quote

from dynamictrf.errors import StoppedError
from dynamictrf.flows.buying import buy
from dynamictrf.flows.runs import ConnectedFlow, name_for
from dynamictrf.gita import building
from dynamictrf.gita.dataset import Dataset
from dynamictrf.gita.evaluation import PartlyScoredError, plan_model_tests
from dynamictrf.gita.settings import Build, Finetune, SampleChoice
from dynamictrf.settings import Experiment
from dynamictrf.tasks.gitqa import draw, score, train_adapter, write_samples
from dynamictrf.tasks.privacy import private_run
from dynamictrf.tasks.shards import block_key

P = ParamSpec("P")
R = TypeVar("R")


def _gitqa_flow(function: Callable[P, R]) -> Flow[P, R]:
    """Make a flow whose runs are named after the dataset's or the adapter's folder."""
    step = function.__name__

    def run_name() -> str:
        given = flow_run.parameters
        return name_for(Path(given.get("data") or dict(given["settings"])["out"]).name, step)

    return ConnectedFlow(function, name=f"gitqa-{step}", flow_run_name=run_name)


@_gitqa_flow
def build(settings: Build) -> pd.DataFrame:
    """Build the dataset, and return its counts of samples.

    One task's failed pictures do not hold up those of the others.
    """
    wording = Path(settings.prompts) if settings.prompts else None
    questions = building.chosen_questions(settings)
    dataset = building.start(questions, Path(settings.out), settings.subset, wording)
    failures = []
    for problem in dataset.tasks:
        try:
            draw(dataset, problem, settings.draw_timeout_s)
        except StoppedError as error:
            failures.append(str(error))
    if failures:
        raise StoppedError("\n".join(failures))
    return write_samples(dataset)


@_gitqa_flow
def finetune(settings: Finetune) -> str:
    """Train an adapter on the dataset, and return the adapter's folder."""
    train_adapter(settings)
    return settings.out


@_gitqa_flow
def evaluate(data: Path, experiments: list[Experiment], scope: SampleChoice) -> pd.DataFrame:
    """Score each model on the test split, and return a row for each model, modality and sample.

    If calls are left unanswered, it scores the others and raises `PartlyScoredError`.
    """
    model_tests = plan_model_tests(Dataset.open(data), experiments, scope, block_key)
    stops = []
    for model_test in model_tests:
        model_test.store_pictures()
        try:
            with private_run(False):  # GITQA has only built-in tasks, on numbered nodes.
                buy(model_test.workspace, model_test.requests, "gitqa")
        except StoppedError as error:
            stops.append(f"{model_test.workspace.experiment.name}: {error}")
    # Unquoted, Prefect would search every request for futures.
    scores = score(quote(model_tests))
    if not stops:
        return scores
    asked = sum(len(model_test.asked) for model_test in model_tests)
    stop = PartlyScoredError(
        "\n".join([*stops, f"{len(scores):,} of {asked:,} samples are scored."])
    )
    stop.scores = scores
    raise stop
