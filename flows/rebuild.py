"""The whole DAG."""

from prefect import flow
from prefect.runtime import flow_run

from dynamictrf.engine.scheduled import finish_scheduled_probe, start_scheduled_run
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import StoppedError
from dynamictrf.flows.evaluate import evaluate
from dynamictrf.flows.hand_off import hand_off, is_deployed
from dynamictrf.flows.probe import probe
from dynamictrf.flows.train import train
from dynamictrf.settings import Experiment
from dynamictrf.stages.checks import check_run
from dynamictrf.tasks.keys import block_key


@flow(name="rebuild")
def rebuild(experiment: Experiment) -> None:
    """Probe, train and evaluate. Under its deployment, each stage runs on its own pool."""
    ws, deployed = Workspace(experiment), is_deployed()
    with ws.lock("rebuild", "a rebuild"):
        if not deployed:
            check_run(ws, block_key(experiment.model), deployed=False)
            probe.fn(experiment)
            train(experiment)
            evaluate(experiment)
        elif experiment.schedule:
            _on_schedule(ws, experiment)
        else:
            _probe_on_its_pool(experiment)
            _train_and_evaluate_on_their_pools(experiment)


def _on_schedule(ws: Workspace, experiment: Experiment) -> None:
    due, run_id = flow_run.scheduled_start_time, str(flow_run.id)
    capped = start_scheduled_run(experiment, ws.records, ws.spent(), run_id, due)
    try:
        _probe_on_its_pool(capped)
        finish_scheduled_probe(ws.records)
        _train_and_evaluate_on_their_pools(capped)
    except StoppedError as error:
        if capped.model == experiment.model:
            raise
        raise StoppedError(
            f"{error}\nThis run's cap was the one under [schedule], on top of what earlier runs "
            "had spent. The next run goes on from here."
        ) from None


def _probe_on_its_pool(experiment: Experiment) -> None:
    check_run(Workspace(experiment), block_key(experiment.model), deployed=True)
    if experiment.pools.probe_on_gpu:
        hand_off(probe, experiment)
    else:
        probe.fn(experiment)  # In this run, so that its page has the shards and their Retry.


def _train_and_evaluate_on_their_pools(experiment: Experiment) -> None:
    hand_off(train, experiment)
    hand_off(evaluate, experiment)
