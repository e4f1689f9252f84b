"""Training: from the probe's replies to a published version."""

from prefect import flow

from dynamictrf.engine.workspace import Workspace
from dynamictrf.settings import Experiment
from dynamictrf.tasks.stages import publish_version, train_router


@flow(name="train")
def train(experiment: Experiment) -> int:
    """Train on the replies in hand, and return the number of the version that holds them."""
    ws = Workspace(experiment)
    with ws.lock("train", "a run's train stage"):
        return publish_version(ws, train_router(ws))
