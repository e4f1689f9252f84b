"""The flow that runs every stage: select, probe, train and evaluate."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from prefect.runtime import flow_run

from dynamictrf.engine.workspace import Workspace, finish_scheduled_probe, start_scheduled_run
from dynamictrf.errors import CapError, StragglersError
from dynamictrf.flows.evaluate import evaluate
from dynamictrf.flows.hand_off import hand_off
from dynamictrf.flows.probe import probe, probe_in_this_run
from dynamictrf.flows.runs import experiment_flow, is_deployed, recorded
from dynamictrf.flows.train import train
from dynamictrf.settings import Experiment
from dynamictrf.stages.checks import check_run
from dynamictrf.tasks.privacy import revealed
from dynamictrf.tasks.shards import block_key
from dynamictrf.tasks.stages import select_parts


@experiment_flow
def rebuild(experiment: Experiment) -> None:
    """Probe, train and evaluate. Under its deployment, each stage runs on its own pool."""
    deployed = is_deployed()
    with (
        recorded(experiment, "rebuild"),
        (ws := Workspace(experiment)).lock("rebuild", "a rebuild"),
    ):
        if deployed and experiment.schedule:
            _on_schedule(ws, experiment)
        elif deployed:
            _on_their_pools(experiment)
        else:
            select_parts(ws)
            check_run(ws, block_key(experiment.model), deployed=False)
            with _despite_stragglers(probe_in_this_run, experiment):
                train(experiment)
                evaluate(experiment)


def _on_schedule(ws: Workspace, experiment: Experiment) -> None:
    """Run the stages under the caps that the schedule gives this one run."""
    due, run_id = flow_run.scheduled_start_time, str(flow_run.id)
    capped = start_scheduled_run(experiment, ws.records, ws.spent(), run_id, due)
    try:
        _on_their_pools(capped)
    except CapError as error:
        if capped.model == experiment.model:
            raise
        raise CapError(
            f"{revealed(error)}\nThis run's cap was the one under [schedule], on top of what "
            "earlier runs had spent. The next run goes on from here."
        ) from None


def _on_their_pools(experiment: Experiment) -> None:
    """Run each stage on its work pool."""
    ws = Workspace(experiment)
    select_parts(ws)
    check_run(ws, block_key(experiment.model), deployed=True)
    # Unless it needs a GPU, the probe is in this run, whose page then has the shards and Retry.
    run_probe = partial(hand_off, probe) if experiment.pools.probe_on_gpu else probe_in_this_run
    with _despite_stragglers(run_probe, experiment):
        finish_scheduled_probe(ws.records)
        hand_off(train, experiment)
        hand_off(evaluate, experiment)


@contextmanager
def _despite_stragglers(
    run_probe: Callable[[Experiment], None], experiment: Experiment
) -> Iterator[None]:
    """Probe, and then run the block. Calls that keep failing fail the rebuild only after it."""
    try:
        run_probe(experiment)
    except StragglersError:
        yield
        raise
    yield
