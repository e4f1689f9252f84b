"""Buying from inside a flow: shards as tasks, on threads or on Dask, with progress in the UI."""

import asyncio
import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self

from prefect.futures import PrefectFuture
from prefect.runtime import deployment, flow_run
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from dynamictrf.console import counted, notice, progress
from dynamictrf.engine.client import Client
from dynamictrf.engine.connection import GRACE_S, SENDING_SHARDS
from dynamictrf.engine.dispatch import Workers
from dynamictrf.engine.loop import block_on
from dynamictrf.engine.purchase import Purchase, only_stragglers_left
from dynamictrf.engine.requests import (
    AGAIN,
    Request,
    Shard,
    calls_of,
    count_calls,
    place_questions,
    without,
)
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import StoppedError, UserError, require_extra
from dynamictrf.settings import Experiment
from dynamictrf.settings.operations import Cluster
from dynamictrf.stages.computing import with_follow_ups
from dynamictrf.stages.status import describe_spend, failure_table
from dynamictrf.storage.claims import Call
from dynamictrf.storage.lock import Lock
from dynamictrf.tasks.artifacts import LiveProgress, show_failures, show_picture, show_text
from dynamictrf.tasks.privacy import revealed
from dynamictrf.tasks.shards import ShardWork, block_key, run_shard, send_here, send_on_cluster
from dynamictrf.trfs.computed import FOLLOW_UPS

_BAR_EVERY_S, _UI_EVERY_S = 1.0, 5.0
_WORKER_WAIT_S = 300

# The endpoints that have answered, each with its outermost flow run.
_answered: set[tuple[str | None, str]] = set()


def buy(ws: Workspace, requests: Sequence[Request], stage: str, only: Collection[str] = ()) -> None:
    """Buy the missing calls, in the shards named or in all. Raise `StoppedError` if any is left.

    The calls that follow a failed query are bought too, once its reply is there.
    """
    places = place_questions(requests, ws.experiment.probe.shard_size, stage) if only else {}
    wanted = [r for r in requests if not only or places[r.question_id].shard in only]
    asked: set[Call] = set()
    stragglers = None
    while requests:
        try:
            _buy_once(ws, requests, stage, only)
        except StoppedError as error:
            if not only_stragglers_left(ws, requests):
                raise
            stragglers = error  # Training goes on without them, so the other queries must finish.
        asked, only = asked | calls_of(requests), ()
        later = [r for r in with_follow_ups(ws, wanted) if r.trf in FOLLOW_UPS]
        requests = without(ws.missing(later), asked) if later else []
    if stragglers:
        raise stragglers


def _buy_once(
    ws: Workspace, requests: Sequence[Request], stage: str, only: Collection[str]
) -> None:
    model = ws.experiment.model
    client = Client(ws, block_key(model))
    with client.locked_purchase(requests, stage, only) as purchase:
        wanted = counted(count_calls(purchase.wanted), "call")
        if purchase.calls:
            notice(f"{stage}: {purchase.calls:,} of {wanted} to ask of {model.name}.")
            _run(client, purchase)
        else:
            notice(f"{stage}: nothing to buy, with {wanted} cached.")


def _run(client: Client, purchase: Purchase) -> None:
    """Have the client buy, while this thread shows progress and watches the lock and cluster."""
    experiment, lock = purchase.ws.experiment, purchase.lock
    assert lock
    # Nobody watches a deployed run, and a server that answered an earlier stage is no typo.
    server = flow_run.root_flow_run_id, experiment.model.address
    purchase.waits_for_server = deployment.id is not None or server in _answered
    with ExitStack() as stack:
        advance = stack.enter_context(progress(purchase.stage, purchase.calls))
        monitor = stack.enter_context(Monitor(purchase, advance))
        workers, check_cluster = None, None
        if experiment.cluster and not experiment.model.batch:
            cluster = _on_cluster(experiment, experiment.cluster, lock)
            workers, check_cluster = stack.enter_context(cluster)
        elif not experiment.model.batch:
            workers = stack.enter_context(_on_threads(client))

        def tick() -> None:
            if lock.lease.lost:
                raise StoppedError("Another run has taken this experiment over, so this one stops.")
            if check_cluster:
                check_cluster()
            monitor.tick()

        try:
            block_on(client.buy(purchase, workers), tick, every_s=0.5)
        finally:
            if purchase.waits_for_server:
                _answered.add(server)


@contextmanager
def _on_threads(client: Client) -> Iterator[Workers]:
    """Yield workers that run shards as tasks in this process, through the run's one client."""
    probe, model = client.ws.experiment.probe, client.ws.experiment.model
    shard_calls = max(probe.shard_size, len(probe.trfs) * probe.k)
    # Enough shards to fill every slot, while one starts and some wait for their last calls.
    size = min(32, SENDING_SHARDS + 1 + math.ceil(model.concurrency / shard_calls))
    runner: ThreadPoolTaskRunner[Any] = ThreadPoolTaskRunner(max_workers=size)
    with runner:
        run = partial(_as_task, runner, partial(send_here, client))
        yield replace(client.workers(size), run=run)


@contextmanager
def _on_cluster(
    experiment: Experiment, cluster: Cluster, lock: Lock
) -> Iterator[tuple[Workers, Callable[[], None]]]:
    """Yield workers on Dask, and a check that raises if the cluster has none left."""
    require_extra("dask", "[cluster]")
    from prefect_dask import DaskTaskRunner

    if lock.took_over:
        time.sleep(1 + GRACE_S)  # The dead run's shards may be spending still.
    size = min(cluster.shards, experiment.model.concurrency)
    with DaskTaskRunner(address=cluster.address, client_kwargs={"timeout": 15}) as runner:
        try:
            check = partial(_wait_for_a_worker, runner.client, cluster.address)
        except OSError:
            raise UserError(
                f"No Dask scheduler answers at cluster.address = {cluster.address!r}."
            ) from None
        check()
        send = partial(send_on_cluster, experiment, lock.lease.name, size)
        yield Workers(size, partial(_as_task, runner, send), lock.signal, remote=True), check


def _wait_for_a_worker(client: Any, address: str) -> None:
    try:
        if not client.nthreads():
            notice(f"Waiting for a Dask worker. Start one with: dask worker {address}")
            client.wait_for_workers(1, timeout=_WORKER_WAIT_S)
    except OSError:
        raise StoppedError(f"The cluster at {address} has no worker. {AGAIN}") from None


async def _as_task(runner: TaskRunner[Any], send: Callable[[Shard], None], shard: Shard) -> None:
    """Run a shard as a Prefect task, and raise the error that it ends with."""
    task = await asyncio.to_thread(runner.submit, run_shard, {"work": ShardWork(shard, send)})
    ended: Future[None] = Future()
    ended.set_running_or_notify_cancel()
    task.add_done_callback(lambda _: ended.set_result(None))
    await asyncio.wrap_future(ended)
    if isinstance(error := await asyncio.to_thread(_error_of, task, shard), BaseException):
        raise error


def _error_of(future: PrefectFuture[Any], shard: Shard) -> object:
    try:
        return revealed(future.result(raise_on_failure=False))
    except Exception as error:  # The cluster lost the task. The next wave has its calls again.
        notice(f"The shard {shard.name} was lost with its worker ({type(error).__name__}).")
        return None


class Monitor:
    """Shows a purchase's progress, spending and failures, in the terminal and in Prefect's UI."""

    def __init__(self, purchase: Purchase, advance: Callable[[int], None]) -> None:
        ws, stage = purchase.ws, purchase.stage
        self._ws, self._purchase, self._stage, self._advance = ws, purchase, stage, advance
        self._live = LiveProgress(ws.experiment.name, f"{stage}-progress")
        self._sample = next((r for r in purchase.missing if r.prompt.picture), None)
        self._began, self._held = time.time(), ws.spent().replies
        self._done = 0
        self._bar_at = self._ui_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(Exception):  # Whatever ended the purchase is the error to report.
            self._conclude()

    def tick(self) -> None:
        now = time.monotonic()
        if now - self._bar_at >= (_BAR_EVERY_S if self._ws.store.root.local else _UI_EVERY_S):
            self._bar_at = now
            self._update_bar()
        if now - self._ui_at >= _UI_EVERY_S:
            self._ui_at = now
            self._update_ui()

    def _update_bar(self) -> None:
        done = min(self._purchase.calls, self._ws.spent().replies - self._held)
        self._advance(done - self._done)
        self._done = done

    def _update_ui(self) -> str:
        calls, spend = self._purchase.calls, describe_spend(self._ws)
        text = f"{self._stage}: {self._done:,} of {calls:,} calls. {spend}"
        self._live.update(self._done / calls, text)
        picture = self._sample and self._sample.prompt.picture
        if self._sample and picture and (png := self._ws.store.pictures.get(picture.identity)):
            caption = f"A {self._sample.task} question as {self._sample.trf}."
            self._sample = None
            with suppress(Exception):
                show_picture(self._ws.experiment.name, f"{self._stage}-picture", png, caption)
        return text

    def _conclude(self) -> None:
        name = self._ws.experiment.name
        self._update_bar()
        show_text(name, f"{self._stage}-spend", self._update_ui())
        accounts = self._ws.ledger.accounts().values()
        failures = [f for a in accounts for f in a.failures if f.at >= self._began]
        missing = calls_of(self._ws.missing(self._purchase.missing) if failures else [])
        if failures := [f for f in failures if (f.request, f.sample) in missing]:
            show_failures(name, f"{self._stage}-failures", failure_table(failures))
