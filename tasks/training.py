"""Training the routers and publishing them."""

from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE

from dynamictrf.console import notice
from dynamictrf.engine.workspace import Workspace
from dynamictrf.stages import publishing, training
from dynamictrf.stages.probing import probe_outcomes, training_outcomes
from dynamictrf.tasks.artifacts import show_markdown


@task(name="train-router", task_run_name="train-router", tags=["gpu"], cache_policy=NO_CACHE)
def train_router(ws: Workspace) -> dict[str, Any]:
    return training.train(ws, training_outcomes(ws))


@task(name="publish", task_run_name="publish", cache_policy=NO_CACHE)
def publish_version(ws: Workspace, routers: dict[str, Any]) -> int:
    outcomes = probe_outcomes(ws)
    manifest = publishing.publish(ws, outcomes, training_outcomes(ws, outcomes), routers)
    lines = publishing.describe(manifest)
    notice("\n".join(lines))
    show_markdown(ws.experiment.name, "version", "\n\n".join(lines))
    return int(manifest["version"])
