"""The probe: every question in every TRF, k times, and then the preferences."""

from prefect import flow

from dynamictrf.engine.workspace import Workspace
from dynamictrf.flows.buying import buy
from dynamictrf.settings import Experiment
from dynamictrf.stages.checks import check_reasoner
from dynamictrf.stages.probing import probe_requests
from dynamictrf.tasks.keys import block_key
from dynamictrf.tasks.preferences import label_preferences


@flow(name="probe")
def probe(experiment: Experiment, shards: list[str] | None = None) -> None:
    """Ask the calls that are missing, in all shards or in those named."""
    ws = Workspace(experiment)
    with ws.lock("probe", "a run's probe stage"):
        requests = probe_requests(ws)
        check_reasoner(ws, ws.missing(requests), block_key(experiment.model))
        buy(ws, requests, "probe", shards or ())
        label_preferences(ws)
