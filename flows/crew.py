"""Where shards run: on threads of this process, or on a Dask cluster."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from dynamictrf.console import notice
from dynamictrf.engine.background import BackgroundBuyer
from dynamictrf.engine.buyer import GRACE_S, SENDING_SHARDS
from dynamictrf.engine.order import AGAIN, Order
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import StoppedError, UserError
from dynamictrf.extras import require_extra
from dynamictrf.settings import Experiment
from dynamictrf.settings.operations import Cluster
from dynamictrf.storage.lock import Lock
from dynamictrf.tasks.keys import block_key
from dynamictrf.tasks.shards import buy_on_worker

_WORKER_WAIT_S = 300


@dataclass(frozen=True)
class Crew:
    runner: TaskRunner[Any]
    size: int
    buy: Callable[[Order], None]
    stop: Callable[[], None]  # Calls in flight finish.
    abort: Callable[[], None]  # They get only a moment.
    check: Callable[[], None] = lambda: None  # Raises if nobody is left to do the work.


def crew_for(ws: Workspace, lock: Lock) -> AbstractContextManager[Crew]:
    cluster = ws.experiment.cluster
    return _on_cluster(ws.experiment, cluster, lock) if cluster else _on_threads(ws.experiment)


@contextmanager
def _on_threads(experiment: Experiment) -> Iterator[Crew]:
    probe = experiment.probe
    shard_calls = max(probe.shard_size, len(probe.trfs) * probe.k)
    # Enough shards to fill every slot, while one starts and some wait for their last calls.
    size = min(32, SENDING_SHARDS + 1 + math.ceil(experiment.model.concurrency / shard_calls))
    runner: ThreadPoolTaskRunner[Any] = ThreadPoolTaskRunner(max_workers=size)
    with BackgroundBuyer(experiment, block_key(experiment.model)) as buyer, runner:
        yield Crew(runner, size, buyer.buy, buyer.stop, buyer.abort)


@contextmanager
def _on_cluster(experiment: Experiment, cluster: Cluster, lock: Lock) -> Iterator[Crew]:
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
        yield Crew(runner, size, buy, stop, abort, check)


def _wait_for_a_worker(client: Any, address: str) -> None:
    try:
        if not client.nthreads():
            notice(f"Waiting for a Dask worker. Start one with: dask worker {address}")
            client.wait_for_workers(1, timeout=_WORKER_WAIT_S)
    except OSError:
        raise StoppedError(f"The cluster at {address} has no worker. {AGAIN}") from None
