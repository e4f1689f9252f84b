"""The probe: every question in every TRF, k times, and then the preferences."""

from prefect import flow

from dynamictrf.engine.purchase import only_stragglers_left
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import StoppedError, StragglersError
from dynamictrf.flows.buying import buy
from dynamictrf.flows.hand_off import labelling_stops
from dynamictrf.settings import Experiment
from dynamictrf.stages.checks import check_reasoner
from dynamictrf.stages.probing import probe_requests
from dynamictrf.tasks.shards import block_key
from dynamictrf.tasks.stages import label_preferences


@flow(name="probe")
def probe(experiment: Experiment, shards: list[str] | None = None) -> None:
    """Ask the calls that are missing, in all shards or in those named."""
    ws = Workspace(experiment)
    with labelling_stops(), ws.lock("probe", "a run's probe stage"):
        requests = probe_requests(ws)
        check_reasoner(ws, ws.missing(requests), block_key(experiment.model))
        try:
            buy(ws, requests, "probe", shards or ())
        except StoppedError as error:
            if only_stragglers_left(ws, requests):
                raise StragglersError(
                    f"{error}\nThey have failed before too, so training does not wait for them."
                ) from None
            raise
        label_preferences(ws)
