"""The steps of building GITQA and of fine-tuning on it."""

from collections.abc import Sequence

import pandas as pd
from prefect import task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE

from dynamictrf.gita import building
from dynamictrf.gita.dataset import Dataset
from dynamictrf.gita.evaluation import ModelTest, as_text, paper_tables
from dynamictrf.gita.plan import plan_finetune
from dynamictrf.gita.settings import Finetune


@task(name="draw", task_run_name="draw-{problem}", cache_policy=NO_CACHE)
def draw(dataset: Dataset, problem: str, timeout_s: float) -> int:
    """Draw one task's missing pictures, and return how many were new."""
    return building.draw_missing(dataset, problem, timeout_s)


@task(name="write-samples", cache_policy=NO_CACHE)
def write_samples(dataset: Dataset) -> pd.DataFrame:
    """Write the dataset's files, and return its counts of samples."""
    return building.finish(dataset)


@task(name="train-adapter", tags=["gpu"], cache_policy=NO_CACHE)
def train_adapter(settings: Finetune) -> None:
    """Fine-tune, or resume from the last checkpoint."""
    plan = plan_finetune(settings)
    from dynamictrf.gita.training import train

    train(plan)


@task(name="score-gitqa", cache_policy=NO_CACHE)
def score(model_tests: Sequence[ModelTest]) -> pd.DataFrame:
    """Grade each model's replies, and show the paper's tables."""
    scores = pd.concat([model_test.scores() for model_test in model_tests], ignore_index=True)
    create_markdown_artifact(f"```\n{as_text(paper_tables(scores))}\n```")
    return scores
