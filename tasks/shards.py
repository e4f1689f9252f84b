"""A shard of calls as a Prefect task run: the unit to watch, fail and re-run."""

from collections.abc import Callable
from functools import partial

from prefect import task
from prefect.cache_policies import NO_CACHE

from dynamictrf.engine.background import BackgroundBuyer
from dynamictrf.engine.order import Order
from dynamictrf.settings import Experiment
from dynamictrf.storage.lock import Follower
from dynamictrf.storage.store import Store
from dynamictrf.tasks.keys import block_key


class Job:
    """Opaque to Prefect, which would otherwise walk every prompt in search of futures."""

    def __init__(self, order: Order, buy: Callable[[Order], None]) -> None:
        self.name = order.shard
        self.run = partial(buy, order)


# The engine retries and the store caches, call by call, so the task does neither.
@task(name="shard", task_run_name="{job.name}", cache_policy=NO_CACHE, persist_result=False)
def run_shard(job: Job) -> None:
    job.run()


def buy_on_worker(experiment: Experiment, claim: str, parts: int, order: Order) -> None:
    """On a cluster: with the worker's own client, for as long as the run holds its lock."""
    run = Follower(Store(experiment.store).records(experiment.name) / "locks/buying", claim)
    if not run.signal():
        with BackgroundBuyer(experiment, block_key(experiment.model), parts) as buyer:
            buyer.buy(order, run.signal)
