"""Running a stage on another work pool, through the stage's own deployment.

Prefect places flow runs on pools, and cannot place a single task.
"""

import time
from contextlib import suppress
from typing import Any, cast

import httpx
from prefect import Flow
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.objects import FlowRun, State, WorkerStatus
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.runtime import deployment
from prefect.states import Cancelled, Cancelling, Crashed

from dynamictrf.console import notice
from dynamictrf.errors import StoppedError, UserError
from dynamictrf.flows.runs import HANDED_OFF, STOP_LABEL, STOPS, name_for
from dynamictrf.settings import Experiment
from dynamictrf.stages.runs import read_runs
from dynamictrf.storage.lock import heartbeats
from dynamictrf.storage.store import Store
from dynamictrf.tasks.artifacts import show_text
from dynamictrf.tasks.privacy import PublicError

_POLL_S, _SILENCE_S = 2.0, 120.0


def hand_off(stage: Flow[..., Any], experiment: Experiment) -> None:
    """Run a stage's deployment and wait for it. Raise if the run does not complete."""
    name = f"{stage.name}/{deployment.name}"
    parameters = {"experiment": experiment.model_dump(mode="json")}
    try:
        run = run_deployment(
            name,
            parameters=parameters,
            flow_run_name=name_for(experiment.name, stage.name),
            tags=[HANDED_OFF],
            timeout=0,
        )
    except ObjectNotFound:
        raise UserError(f"The deployment {name} is gone. Run again: dynamictrf deploy") from None
    child = cast(FlowRun, run)
    with get_client(sync_client=True) as client:
        try:
            child = wait_for_stage(client, child, stage.name, experiment)
        except BaseException:
            with suppress(Exception):
                _cancel(client, client.read_flow_run(child.id))
            raise
    if child.state and not child.state.is_completed():
        ended = f"The {stage.name} run {child.name} ended {child.state.name}."
        runs = read_runs(Store(experiment.store).records(experiment.name))
        if record := next((run for run in runs if run.flow_run_id == str(child.id)), None):
            kind = STOPS.get(str(child.labels.get(STOP_LABEL)), StoppedError)
            raise kind(f"{ended} {record.message}")
        raise PublicError(f"{ended} {child.state.message or ''}")


def wait_for_stage(
    client: SyncPrefectClient, child: FlowRun, stage: str, experiment: Experiment
) -> FlowRun:
    """Return the run once it has ended. Mark it as crashed if its heartbeat stops."""
    child = _wait_for_start(client, child, stage, experiment)
    # Prefect leaves a killed worker's run Running for ever, so listen to the stage's own lock.
    lock = Store(experiment.store).records(experiment.name) / "locks" / stage
    beats: list[bytes | None] | None = None
    heard = time.monotonic()
    while not (child.state and child.state.is_final()):
        try:
            latest = heartbeats(lock)
        except OSError:  # A store that is away says nothing about the stage.
            latest = None
        if latest is None or latest != beats:
            beats, heard = latest, time.monotonic()
        elif time.monotonic() - heard > _SILENCE_S:
            crash: State[None] = Crashed(
                message="It fell silent, so its worker is gone. Retry to resume."
            )
            client.set_flow_run_state(child.id, crash, force=True)
        child = _poll(client, child)
    return child


def _wait_for_start(
    client: SyncPrefectClient, child: FlowRun, stage: str, experiment: Experiment
) -> FlowRun:
    """Return the run once a worker has started it. Give up after `pools.wait_s`."""
    deadline, told = time.monotonic() + experiment.pools.wait_s, False
    while child.state is None or child.state.is_scheduled() or child.state.is_pending():
        pool = child.work_pool_name or ""
        if not told and not _has_worker(client, pool):
            told = True
            message = (
                f"The {stage} run {child.name} is waiting for a worker in the pool {pool}, which "
                f"has none up. Start one with: prefect worker start --pool {pool}"
            )
            notice(message)
            show_text(experiment.name, "waiting", message)
        if time.monotonic() > deadline:
            raise PublicError(
                f"The {stage} run {child.name} had no worker in the pool {pool} for "
                f"pools.wait_s = {experiment.pools.wait_s:g}. Start one, then Retry."
            )
        child = _poll(client, child)
    return child


def _poll(client: SyncPrefectClient, child: FlowRun) -> FlowRun:
    """Wait, and read the run again. The stage goes on while the server is away, so we do too."""
    time.sleep(_POLL_S)
    with suppress(httpx.HTTPError):
        return client.read_flow_run(child.id)
    return child


def _has_worker(client: SyncPrefectClient, pool: str) -> bool:
    """Return whether a pool has a worker online. Push and managed pools need none."""
    found = client.read_work_pool(pool)
    if found.is_push_pool or found.is_managed_pool:
        return True
    return any(w.status == WorkerStatus.ONLINE for w in client.read_workers_for_work_pool(pool))


def _cancel(client: SyncPrefectClient, child: FlowRun) -> None:
    if child.state and not child.state.is_final():
        state: State[None] = Cancelled() if child.state.is_scheduled() else Cancelling()
        client.set_flow_run_state(child.id, state)
