"""Training: from the probe's replies to a published version."""

from dynamictrf.engine.workspace import Workspace
from dynamictrf.flows.alerts import Alerts
from dynamictrf.flows.runs import experiment_flow, recorded
from dynamictrf.settings import Experiment
from dynamictrf.stages.versions import version_numbers
from dynamictrf.tasks.stages import publish_version, train_router


@experiment_flow
def train(experiment: Experiment) -> int:
    """Train on the replies in hand, and return the number of the version that holds them."""
    with recorded(experiment, "train"):
        ws = Workspace(experiment)
        with ws.lock("train", "a run's train stage"):
            earlier = version_numbers(ws)
            number = publish_version(ws, train_router(ws))
            if number not in earlier:
                Alerts(experiment, "train").if_rejected(ws, number)
            return number
