"""A shard of calls as a Prefect task run: the unit to watch, fail and re-run."""

from collections.abc import Callable
from functools import partial
from typing import cast

from prefect import task
from prefect.blocks.system import Secret
from prefect.cache_policies import NO_CACHE

from dynamictrf.engine.client import Client
from dynamictrf.engine.loop import block_on
from dynamictrf.engine.requests import Shard
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.settings import Experiment
from dynamictrf.settings.model import Model
from dynamictrf.storage.lock import LockWatcher
from dynamictrf.tasks.privacy import concealing_errors


def block_key(model: Model) -> str | None:
    """Load the API key from its Secret block, or return None if the environment has it."""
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
    """Hides a shard from Prefect, which would otherwise walk every prompt in search of futures."""

    def __init__(self, shard: Shard, send: Callable[[Shard], None]) -> None:
        self.name = shard.name
        self.run = partial(send, shard)


# The engine retries and the store caches, call by call, so the task does neither.
@task(name="shard", task_run_name="{work.name}", cache_policy=NO_CACHE, persist_result=False)
@concealing_errors()
def run_shard(work: ShardWork) -> None:
    work.run()


def send_here(client: Client, shard: Shard) -> None:
    """Send a shard through the run's own client."""
    block_on(client.send(shard))


def send_on_cluster(experiment: Experiment, lease: str, share: int, shard: Shard) -> None:
    """Send a shard through a worker's own client, for as long as the run holds its lock."""
    ws = Workspace(experiment)
    run = LockWatcher(ws.records / "locks/buying", lease)
    if run.signal():
        return
    client = Client(ws, block_key(experiment.model), share)

    def pass_signal_on() -> None:
        if signal := run.signal():
            client.signal(signal)

    block_on(client.send(shard), pass_signal_on, every_s=0.5)
