"""Buying from inside a flow: shards as tasks, on threads or on Dask, with progress in the UI."""

import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Self

from prefect.futures import PrefectFuture
from prefect.runtime import deployment, flow_run
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from dynamictrf.console import counted, notice, progress
from dynamictrf.engine import purchase as purchasing
from dynamictrf.engine.batch import buy_in_batches
from dynamictrf.engine.buyer import GRACE_S, SENDING_SHARDS
from dynamictrf.engine.purchase import Purchase
from dynamictrf.engine.requests import (
    AGAIN,
    Request,
    Shard,
    ShardFailedError,
    calls_of,
    count_calls,
)
from dynamictrf.engine.runners import BackgroundBuyer
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import StoppedError, UserError, require_extra
from dynamictrf.providers.opening import endpoint
from dynamictrf.settings import Experiment
from dynamictrf.settings.operations import Cluster
from dynamictrf.stages.status import describe_spend, failure_table
from dynamictrf.storage.lock import Lock
from dynamictrf.tasks.artifacts import LiveProgress, show_failures, show_picture, show_text
from dynamictrf.tasks.privacy import revealed
from dynamictrf.tasks.shards import ShardWork, block_key, buy_on_worker, run_shard

_BAR_EVERY_S, _UI_EVERY_S = 1.0, 5.0
_WORKER_WAIT_S = 300

_answered: set[tuple[str | None, str]] = set()  # outermost flow runs, with each endpoint they heard


def buy(ws: Workspace, requests: Sequence[Request], stage: str, only: Collection[str] = ()) -> None:
    """Raises `StoppedError` if work is left. `only` limits the work to the shards named."""
    if not requests:
        return
    purchase = purchasing.buy(ws, requests, stage, _run, only, block_key(ws.experiment.model))
    if not purchase.calls:
        wanted = counted(count_calls(purchase.wanted), "call")
        notice(f"{stage}: nothing to buy, with {wanted} cached.")


def _run(purchase: Purchase) -> None:
    ws, lock, model = purchase.ws, purchase.lock, purchase.ws.experiment.model
    assert lock
    # Nobody watches a deployed run, and a server that answered an earlier stage is no typo.
    server = flow_run.root_flow_run_id, endpoint(model)
    purchase.patient = deployment.id is not None or server in _answered
    wanted = counted(count_calls(purchase.wanted), "call")
    notice(f"{purchase.stage}: {purchase.calls:,} of {wanted} to ask of {model.name}.")
    with progress(purchase.stage, purchase.calls) as advance, Monitor(purchase, advance) as monitor:

        def tick() -> None:
            if lock.lost:
                raise StoppedError("Another run has taken this experiment over, so this one stops.")
            monitor.tick()

        if model.batch:
            buy_in_batches(
                ws,
                purchase.wanted,
                block_key(model),
                purchase.places,
                tick,
                patient=purchase.patient,
            )
        else:
            with _open_workers(ws, lock) as workers:
                _fan_out(purchase, workers, tick)
    if purchase.patient:
        _answered.add(server)


@dataclass(frozen=True)
class Workers:
    runner: TaskRunner[Any]
    size: int
    buy: Callable[[Shard], None]
    stop: Callable[[], None]  # Calls in flight finish.
    abort: Callable[[], None]  # They get only a moment.
    check: Callable[[], None] = lambda: None  # Raises if nobody is left to do the work.


def _open_workers(ws: Workspace, lock: Lock) -> AbstractContextManager[Workers]:
    cluster = ws.experiment.cluster
    return _on_cluster(ws.experiment, cluster, lock) if cluster else _on_threads(ws.experiment)


@contextmanager
def _on_threads(experiment: Experiment) -> Iterator[Workers]:
    probe = experiment.probe
    shard_calls = max(probe.shard_size, len(probe.trfs) * probe.k)
    # Enough shards to fill every slot, while one starts and some wait for their last calls.
    size = min(32, SENDING_SHARDS + 1 + math.ceil(experiment.model.concurrency / shard_calls))
    runner: ThreadPoolTaskRunner[Any] = ThreadPoolTaskRunner(max_workers=size)
    with BackgroundBuyer(experiment, block_key(experiment.model)) as buyer, runner:
        yield Workers(runner, size, buyer.buy, buyer.stop, buyer.abort)


@contextmanager
def _on_cluster(experiment: Experiment, cluster: Cluster, lock: Lock) -> Iterator[Workers]:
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
        buy = partial(buy_on_worker, experiment, lock.claim, size)
        stop, abort = partial(lock.signal, "stop"), partial(lock.signal, "abort")
        yield Workers(runner, size, buy, stop, abort, check)


def _wait_for_a_worker(client: Any, address: str) -> None:
    try:
        if not client.nthreads():
            notice(f"Waiting for a Dask worker. Start one with: dask worker {address}")
            client.wait_for_workers(1, timeout=_WORKER_WAIT_S)
    except OSError:
        raise StoppedError(f"The cluster at {address} has no worker. {AGAIN}") from None


def _fan_out(purchase: Purchase, workers: Workers, tick: Callable[[], None]) -> None:
    """A failed shard leaves the others running. Any other error lets no new shard start."""
    running: dict[str, tuple[Shard, PrefectFuture[Any]]] = {}
    ended: SimpleQueue[str] = SimpleQueue()
    fatal: BaseException | None = None

    def start(shard: Shard) -> None:
        future = workers.runner.submit(run_shard, {"work": ShardWork(shard, workers.buy)})
        running[shard.journal.id] = shard, future
        future.add_done_callback(lambda _: ended.put(shard.journal.id))

    try:
        while True:
            while not fatal and (free := workers.size - len(running)):
                if not (shard := purchase.next_shard(free)):
                    break
                start(shard)
            if not running and (fatal or not purchase.waiting):
                break
            with suppress(Empty):
                shard, future = running.pop(ended.get(timeout=0.5))
                error = _error_of(future, shard)
                purchase.finished(shard)
                if isinstance(error, BaseException) and not isinstance(error, ShardFailedError):
                    fatal = fatal or error
                    workers.stop()
            workers.check()
            tick()
    except BaseException:
        # Ctrl-C and Prefect's cancellation arrive here. Left alone, the shards would spend on.
        workers.abort()
        deadline = time.monotonic() + GRACE_S + 1
        for _, future in running.values():
            future.wait(timeout=max(0.01, deadline - time.monotonic()))
        raise
    if fatal:
        raise fatal


def _error_of(future: PrefectFuture[Any], shard: Shard) -> object:
    try:
        return revealed(future.result(raise_on_failure=False))
    except Exception as error:  # The cluster lost the task. The next wave has its calls again.
        notice(f"The shard {shard.name} was lost with its worker ({type(error).__name__}).")
        return None


class Monitor:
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
