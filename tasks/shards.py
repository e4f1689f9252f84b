"""A shard of calls as a Prefect task run: the unit to watch, fail and re-run."""

from collections.abc import Callable
from functools import partial
from typing import cast

from prefect import task
from prefect.blocks.system import Secret
from prefect.cache_policies import NO_CACHE

from dynamictrf.engine.requests import Shard
from dynamictrf.engine.runners import BackgroundBuyer
from dynamictrf.errors import UserError
from dynamictrf.settings import Experiment
from dynamictrf.settings.model import Model
from dynamictrf.storage.lock import LockWatcher
from dynamictrf.storage.store import Store
from dynamictrf.tasks.privacy import concealing_errors


def block_key(model: Model) -> str | None:
    """None where the key comes from the environment."""
    if model.api_key_block is None:
        return None
    try:
        block = cast(Secret[str], Secret.load(model.api_key_block))
    except ValueError:
        raise UserError(
            f"The Prefect server has no Secret block named {model.api_key_block!r}. "
            "Create it under Blocks in the UI, or change model.api_key_block."
        ) from None
    return str(block.get())


class ShardWork:
    """Opaque to Prefect, which would otherwise walk every prompt in search of futures."""

    def __init__(self, shard: Shard, buy: Callable[[Shard], None]) -> None:
        self.name = shard.name
        self.run = partial(buy, shard)


# The engine retries and the store caches, call by call, so the task does neither.
@task(name="shard", task_run_name="{work.name}", cache_policy=NO_CACHE, persist_result=False)
@concealing_errors()
def run_shard(work: ShardWork) -> None:
    work.run()


def buy_on_worker(experiment: Experiment, claim: str, parts: int, shard: Shard) -> None:
    """On a cluster: with the worker's own client, for as long as the run holds its lock."""
    run = LockWatcher(Store(experiment.store).records(experiment.name) / "locks/buying", claim)
    if not run.signal():
        with BackgroundBuyer(experiment, block_key(experiment.model), parts) as buyer:
            buyer.buy(shard, run.signal)
