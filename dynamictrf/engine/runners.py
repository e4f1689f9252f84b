"""Running a purchase's shards in this process, on an event loop of their own."""

import asyncio
import gc
import random
import threading
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import wait
from contextlib import ExitStack, suppress
from typing import Any, Self, TypeVar

from dynamictrf.engine.budget import is_capped
from dynamictrf.engine.buyer import Buyer
from dynamictrf.engine.purchase import Purchase, buy
from dynamictrf.engine.requests import Request, Shard, ShardFailedError
from dynamictrf.engine.shard import buy_shard
from dynamictrf.engine.workspace import Workspace
from dynamictrf.reasoners.providers import check_model
from dynamictrf.settings import Experiment
from dynamictrf.storage.lock import LockedError, Signal

_PURPOSE = "a question"

T = TypeVar("T")


async def buy_directly(
    ws: Workspace, requests: Sequence[Request], stage: str = "ask", *, alone: bool = False
) -> None:
    """Callers run side by side, unless they must take turns: under a cap, so that it holds, or
    `alone`, for calls that a run may be buying too."""
    interrupted = threading.Event()

    def run_here(purchase: Purchase) -> None:
        check_model(ws.experiment.model)
        with BackgroundBuyer(ws.experiment, None) as buyer:
            while shard := purchase.next_shard(1):
                with suppress(ShardFailedError):
                    buyer.buy(shard, lambda: "abort" if interrupted.is_set() else None, 0.02)
                purchase.finished(shard)

    with ExitStack() as stack:
        if (alone or is_capped(ws.experiment.model)) and ws.missing(requests):
            await _take_turn(ws, stack)
        work = asyncio.create_task(
            asyncio.to_thread(buy, ws, requests, stage, run_here, exclusive=False)
        )
        try:
            await asyncio.shield(work)
        except asyncio.CancelledError:  # The calls in flight are paid for, so they get a moment.
            interrupted.set()
            await asyncio.gather(work, return_exceptions=True)
            raise


async def _take_turn(ws: Workspace, stack: ExitStack) -> None:
    while True:
        try:
            stack.enter_context(ws.lock("buying", _PURPOSE))
            return
        except LockedError as error:
            if error.purpose != _PURPOSE:
                raise
        await asyncio.sleep(random.uniform(0.05, 0.2))


class BackgroundBuyer:
    """One loop for all shards, so that they share one client and the whole of `concurrency`."""

    def __init__(self, experiment: Experiment, api_key: str | None, parts: int = 1) -> None:
        self._arguments = experiment, api_key, parts
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="buyer", daemon=True)

    def __enter__(self) -> Self:
        async def open_() -> Buyer:
            return Buyer(*self._arguments)

        self._thread.start()
        try:
            self._buyer = self._run(open_())
        except BaseException:
            self._end_loop()
            raise
        gc.freeze()  # Walking the imported modules and the prompts took an eighth of each call.
        return self

    def __exit__(self, *_: object) -> None:
        gc.unfreeze()
        try:
            self._run(self._buyer.close())
        finally:
            self._end_loop()

    def buy(
        self, shard: Shard, signal: Callable[[], Signal | None] = lambda: None, every_s: float = 0.5
    ) -> None:
        """Block until the shard ends, looking at `signal` all along."""
        work = asyncio.run_coroutine_threadsafe(buy_shard(self._buyer, shard), self._loop)
        while not wait([work], timeout=every_s).done:
            if told := signal():
                self.abort() if told == "abort" else self.stop()
        work.result()

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._buyer.stop)

    def abort(self) -> None:
        self._loop.call_soon_threadsafe(self._buyer.abort)

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _end_loop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
