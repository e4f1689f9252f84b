"""The whole DAG."""

from prefect import flow
from prefect.runtime import flow_run

from dynamictrf.engine.scheduled import start_scheduled_run
from dynamictrf.engine.workspace import Workspace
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
        if deployed and experiment.schedule:
            due = flow_run.scheduled_start_time
            experiment = start_scheduled_run(experiment, ws.records, ws.spent(), flow_run.id, due)
        check_run(Workspace(experiment), block_key(experiment.model), deployed=deployed)
        if deployed and experiment.pools.probe_on_gpu:
            hand_off(probe, experiment)
        else:
            probe.fn(experiment)  # In this run, so that its page has the shards and their Retry.
        for stage in (train, evaluate):
            if deployed:
                hand_off(stage, experiment)
            else:
                stage(experiment)
