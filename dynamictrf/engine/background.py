"""A buyer on its own thread, for shards that run on threads of their own."""

import asyncio
import gc
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import wait
from typing import Any, Self, TypeVar

from dynamictrf.engine.buyer import Buyer
from dynamictrf.engine.order import Order
from dynamictrf.engine.shard import buy_shard
from dynamictrf.settings import Experiment
from dynamictrf.storage.lock import Signal

T = TypeVar("T")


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

    def buy(self, order: Order, signal: Callable[[], Signal | None] = lambda: None) -> None:
        """Block until the shard ends, looking at `signal` twice a second."""
        shard = asyncio.run_coroutine_threadsafe(buy_shard(self._buyer, order), self._loop)
        while not wait([shard], timeout=0.5).done:
            if told := signal():
                self.abort() if told == "abort" else self.stop()
        shard.result()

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
