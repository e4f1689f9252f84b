"""Where shards run, on threads or on a Dask cluster, and how they are stopped."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from prefect.futures import PrefectFuture
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from dynamictrf.console import notice
from dynamictrf.engine.buyer import GRACE_S, SENDING_SHARDS
from dynamictrf.engine.purchase import Purchase
from dynamictrf.engine.requests import AGAIN, Order, ShardFailedError
from dynamictrf.engine.runners import BackgroundBuyer
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import StoppedError, UserError, require_extra
from dynamictrf.settings import Experiment
from dynamictrf.settings.operations import Cluster
from dynamictrf.storage.lock import Lock
from dynamictrf.tasks.shards import Job, block_key, buy_on_worker, run_shard

_WORKER_WAIT_S = 300


@dataclass(frozen=True)
class ShardRunner:
    runner: TaskRunner[Any]
    size: int
    buy: Callable[[Order], None]
    stop: Callable[[], None]  # Calls in flight finish.
    abort: Callable[[], None]  # They get only a moment.
    check: Callable[[], None] = lambda: None  # Raises if nobody is left to do the work.


def open_shard_runner(ws: Workspace, lock: Lock) -> AbstractContextManager[ShardRunner]:
    cluster = ws.experiment.cluster
    return _on_cluster(ws.experiment, cluster, lock) if cluster else _on_threads(ws.experiment)


@contextmanager
def _on_threads(experiment: Experiment) -> Iterator[ShardRunner]:
    probe = experiment.probe
    shard_calls = max(probe.shard_size, len(probe.trfs) * probe.k)
    # Enough shards to fill every slot, while one starts and some wait for their last calls.
    size = min(32, SENDING_SHARDS + 1 + math.ceil(experiment.model.concurrency / shard_calls))
    runner: ThreadPoolTaskRunner[Any] = ThreadPoolTaskRunner(max_workers=size)
    with BackgroundBuyer(experiment, block_key(experiment.model)) as buyer, runner:
        yield ShardRunner(runner, size, buyer.buy, buyer.stop, buyer.abort)


@contextmanager
def _on_cluster(experiment: Experiment, cluster: Cluster, lock: Lock) -> Iterator[ShardRunner]:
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
        yield ShardRunner(runner, size, buy, stop, abort, check)


def _wait_for_a_worker(client: Any, address: str) -> None:
    try:
        if not client.nthreads():
            notice(f"Waiting for a Dask worker. Start one with: dask worker {address}")
            client.wait_for_workers(1, timeout=_WORKER_WAIT_S)
    except OSError:
        raise StoppedError(f"The cluster at {address} has no worker. {AGAIN}") from None


def fan_out(purchase: Purchase, shard_runner: ShardRunner, tick: Callable[[], None]) -> None:
    """A failed shard leaves the others running. Any other error lets no new shard start."""
    running: dict[str, tuple[Order, PrefectFuture[Any]]] = {}
    ended: SimpleQueue[str] = SimpleQueue()
    fatal: BaseException | None = None

    def start(order: Order) -> None:
        future = shard_runner.runner.submit(run_shard, {"job": Job(order, shard_runner.buy)})
        running[order.journal.id] = order, future
        future.add_done_callback(lambda _: ended.put(order.journal.id))

    try:
        while True:
            while not fatal and (free := shard_runner.size - len(running)):
                if not (order := purchase.next_order(free)):
                    break
                start(order)
            if not running:
                break
            with suppress(Empty):
                order, future = running.pop(ended.get(timeout=0.5))
                error = _error_of(future, order)
                purchase.finished(order)
                if isinstance(error, BaseException) and not isinstance(error, ShardFailedError):
                    fatal = fatal or error
                    shard_runner.stop()
            shard_runner.check()
            tick()
    except BaseException:
        # Ctrl-C and Prefect's cancellation arrive here. Left alone, the shards would spend on.
        shard_runner.abort()
        deadline = time.monotonic() + GRACE_S + 1
        for _, future in running.values():
            future.wait(timeout=max(0.01, deadline - time.monotonic()))
        raise
    if fatal:
        raise fatal


def _error_of(future: PrefectFuture[Any], order: Order) -> object:
    try:
        return future.result(raise_on_failure=False)
    except Exception as error:  # The cluster lost the task. The next wave has its calls again.
        notice(f"The shard {order.shard} was lost with its worker ({type(error).__name__}).")
        return None
