"""Training: from the probe's replies to a published version."""

from dynamictrf.engine.workspace import Workspace
from dynamictrf.flows.runs import experiment_flow, recorded
from dynamictrf.settings import Experiment
from dynamictrf.tasks.stages import publish_version, train_router


@experiment_flow
def train(experiment: Experiment) -> int:
    """Train on the replies in hand, and return the number of the version that holds them."""
    with recorded(experiment, "train"):
        ws = Workspace(experiment)
        with ws.lock("train", "a run's train stage"):
            return publish_version(ws, train_router(ws))
