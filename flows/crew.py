"""Where shards run: on threads of this process, or on a Dask cluster."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from dynamictrf.engine.background import BackgroundBuyer
from dynamictrf.engine.buyer import GRACE_S
from dynamictrf.engine.order import Order
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.extras import require_extra
from dynamictrf.settings import Experiment
from dynamictrf.settings.operations import Cluster
from dynamictrf.storage.lock import Lock
from dynamictrf.tasks.keys import block_key
from dynamictrf.tasks.shards import buy_on_worker


@dataclass(frozen=True)
class Crew:
    runner: TaskRunner[Any]
    size: int
    buy: Callable[[Order], None]
    stop: Callable[[], None]  # Calls in flight finish.
    abort: Callable[[], None]  # They get only a moment.


def crew_for(ws: Workspace, lock: Lock) -> AbstractContextManager[Crew]:
    cluster = ws.experiment.cluster
    return _on_cluster(ws.experiment, cluster, lock) if cluster else _on_threads(ws.experiment)


@contextmanager
def _on_threads(experiment: Experiment) -> Iterator[Crew]:
    probe = experiment.probe
    shard_calls = max(probe.shard_size, len(probe.trfs) * probe.k)
    # Enough shards to fill every slot, even while some wait for their last, slow calls.
    size = min(32, 3 + math.ceil(experiment.model.concurrency / shard_calls))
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
            runner.client.wait_for_workers(1, timeout=120)
        except OSError as error:
            raise UserError(
                f"No Dask worker answers at cluster.address = {cluster.address!r}: {error}"
            ) from None
        buy = partial(buy_on_worker, experiment, lock.claim, size)
        yield Crew(runner, size, buy, partial(lock.signal, "stop"), partial(lock.signal, "abort"))
