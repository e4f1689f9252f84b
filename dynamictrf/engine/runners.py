"""Running a purchase's shards in this process, on an event loop of their own."""

import asyncio
import gc
import threading
import time
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, Self, TypeVar

from dynamictrf.engine.buyer import SENDING_SHARDS, Buyer
from dynamictrf.engine.purchase import Purchase, buy
from dynamictrf.engine.requests import Listener, Request, Shard, ShardFailedError
from dynamictrf.engine.shard import buy_shard
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import ExpectedError
from dynamictrf.providers.opening import check_model
from dynamictrf.settings import Experiment
from dynamictrf.storage.lock import Signal

_LOOK_S = 0.05

T = TypeVar("T")


class BackgroundBuyer:
    """One loop for all shards, so that they share one client and the whole of `concurrency`."""

    def __init__(
        self,
        experiment: Experiment,
        api_key: str | None,
        parts: int = 1,
        sending: int = SENDING_SHARDS,
    ) -> None:
        self._arguments = experiment, api_key, parts, sending
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="buyer", daemon=True)

    def __enter__(self) -> Self:
        self.open()
        gc.freeze()  # Walking the imported modules and the prompts took an eighth of each call.
        return self

    def __exit__(self, *_: object) -> None:
        gc.unfreeze()
        self.close()

    def open(self) -> Self:
        async def open_() -> Buyer:
            check_model(self._arguments[0].model, self._arguments[1])
            return Buyer(*self._arguments)

        self._thread.start()
        try:
            self._buyer = self._run(open_())
        except BaseException:
            self._end_loop()
            raise
        return self

    def close(self) -> None:
        try:
            self._run(self._buyer.close())
        finally:
            self._end_loop()

    @property
    def cause(self) -> ExpectedError | None:
        """Why it has stopped, if it has."""
        return self._buyer.cause

    def start(self, shard: Shard) -> Future[None]:
        return asyncio.run_coroutine_threadsafe(buy_shard(self._buyer, shard), self._loop)

    def buy(self, shard: Shard, signal: Callable[[], Signal | None] = lambda: None) -> None:
        """Block until the shard ends, looking at `signal` twice a second."""
        work = self.start(shard)
        while not wait([work], timeout=0.5).done:
            if told := signal():
                self.abort() if told == "abort" else self.stop()
        work.result()

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._buyer.stop)

    def abort(self) -> None:
        self._loop.call_soon_threadsafe(self._buyer.abort)

    def forget_the_server(self) -> None:
        """While idle: a later ask does not wait out an outage because an earlier was answered."""
        self._loop.call_soon_threadsafe(self._buyer.forget_the_server)

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _end_loop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


def run_here(
    purchase: Purchase,
    buyer: BackgroundBuyer,
    at_once: int = 1,
    listener: Listener | None = None,
    interrupted: Callable[[], bool] = lambda: False,
) -> None:
    """A failed shard leaves the others running. Any other error lets no new shard start."""
    running: dict[Future[None], Shard] = {}
    fatal: BaseException | None = None
    try:
        while True:
            while not fatal and (free := at_once - len(running)):
                if not (shard := purchase.next_shard(free, listener)):
                    break
                running[buyer.start(shard)] = shard
            if interrupted():
                buyer.abort()
            if not running:
                fatal = fatal or (buyer.cause if purchase.waiting else None)
                if fatal or not purchase.waiting or (listener and not listener.look()):
                    break
                time.sleep(_LOOK_S)
            for work in wait(running, _LOOK_S, FIRST_COMPLETED).done:
                purchase.finished(running.pop(work))
                if not isinstance(work.exception(), ShardFailedError):
                    fatal = fatal or work.exception()
    finally:
        wait(running)  # Their claims must stand for as long as they can spend.
    if fatal:
        raise fatal


async def buy_directly(ws: Workspace, requests: Sequence[Request], stage: str = "ask") -> None:
    """Buy with no flow and no lock, shard after shard."""
    interrupted = threading.Event()

    def run(purchase: Purchase) -> None:
        with BackgroundBuyer(ws.experiment, None) as buyer:
            run_here(purchase, buyer, interrupted=interrupted.is_set)

    work = asyncio.create_task(asyncio.to_thread(buy, ws, requests, stage, run, exclusive=False))
    try:
        await asyncio.shield(work)
    except asyncio.CancelledError:  # The calls in flight are paid for, so they get a moment.
        interrupted.set()
        await asyncio.gather(work, return_exceptions=True)
        raise
