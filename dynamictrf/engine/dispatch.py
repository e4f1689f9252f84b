"""The dispatch loop: it starts a purchase's shards as workers come free, until none is left."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, replace
from typing import Any

from dynamictrf.engine.connection import GRACE_S
from dynamictrf.engine.purchase import Purchase
from dynamictrf.engine.requests import Shard, ShardFailedError
from dynamictrf.errors import ExpectedError
from dynamictrf.storage.lock import Signal

# How often to look again while another buyer holds the calls or the money.
_ASK_POLL_S, _RUN_POLL_S = 0.05, 0.25


@dataclass(frozen=True)
class Workers:
    """Where shards run: on the client itself, as Prefect tasks, or on a cluster."""

    size: int  # the shards that run at once
    run: Callable[[Shard], Coroutine[Any, Any, None]]
    signal: Callable[[Signal], None]  # It reaches every running shard, and may block.
    remote: bool = False  # whether they have connections of their own


class Dispatcher:
    """Runs one purchase. A failed shard leaves the others running; any other error stops them."""

    def __init__(
        self, purchase: Purchase, workers: Workers, cause: Callable[[], ExpectedError | None]
    ) -> None:
        self._purchase, self._workers = purchase, workers
        self._cause = cause  # gives the reason why the client has stopped, if it has
        self._running: dict[asyncio.Future[None], Shard] = {}
        self._fatal: BaseException | None = None
        self._aborted: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def run(self) -> None:
        """Run the shards. If cancelled, give the calls in flight a grace period and save them."""
        # The work itself is never cancelled: a claim that a thread is making would be left behind.
        work = asyncio.create_task(self._run_and_release())
        try:
            await asyncio.shield(work)
        except asyncio.CancelledError:
            self._aborted.set_result(None)
            await asyncio.to_thread(self._workers.signal, "abort")
            await asyncio.gather(asyncio.shield(work), return_exceptions=True)
            raise

    async def _run_and_release(self) -> None:
        try:
            while not self._aborted.done() and await self._step():
                pass
        except Exception:
            if self._running:
                await asyncio.to_thread(self._workers.signal, "abort")
            raise
        finally:
            await self._wait_for_shards()  # Their claims must stand for as long as they can spend.
            await asyncio.to_thread(self._purchase.release)
        if not self._aborted.done():
            await asyncio.to_thread(self._purchase.merge_small_parts)
        if self._fatal:
            raise self._fatal

    async def _step(self) -> bool:
        """Start the shards that can start, and wait for one to end. Return False at the end."""
        purchase, listener = self._purchase, self._purchase.listener
        while not self._fatal and (free := self._workers.size - len(self._running)):
            shard = await asyncio.to_thread(purchase.next_shard, free)
            if not shard or self._aborted.done():
                break
            if self._workers.remote:
                shard = replace(shard, top_up=None)
            self._running[asyncio.create_task(self._workers.run(shard))] = shard
        if not self._running:
            if self._fatal or not purchase.waiting:
                return False
            self._fatal = self._cause()
            await asyncio.wait([self._aborted], timeout=_ASK_POLL_S if listener else _RUN_POLL_S)
            return not listener or await listener.look()
        await asyncio.wait([*self._running, self._aborted], return_when=asyncio.FIRST_COMPLETED)
        for task in [task for task in self._running if task.done()]:
            error = task.exception()
            await asyncio.to_thread(purchase.finished, self._running.pop(task))
            if error and not isinstance(error, ShardFailedError) and not self._fatal:
                self._fatal = error
                await asyncio.to_thread(self._workers.signal, "stop")
        return True

    async def _wait_for_shards(self) -> None:
        """Wait for aborted shards to end. One on a cluster may never report, and is left."""
        if self._running:
            await asyncio.wait(self._running, timeout=GRACE_S + 1 if self._workers.remote else None)
            for task in self._running:
                task.cancel()
            await asyncio.gather(*self._running, return_exceptions=True)
