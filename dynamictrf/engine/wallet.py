"""A shard's allowance, and the durable record of how it is spent."""

import asyncio

from dynamictrf.engine.pricing import Amount
from dynamictrf.storage.journal import Event, JournalWriter


class Wallet:
    def __init__(self, allowance: Amount) -> None:
        self._left = allowance
        self._open = 0
        self._settled = asyncio.Event()

    async def reserve(self, worst: Amount) -> bool:
        """Wait for open calls to return their change. False if the money still falls short."""
        while not self._left.covers(worst):
            if not self._open:
                return False
            self._settled.clear()
            await self._settled.wait()
        self._left -= worst
        self._open += 1
        return True

    def settle(self, worst: Amount, actual: Amount) -> None:
        self._left += worst - actual
        self._open -= 1
        self._settled.set()


class GroupCommit:
    """Appends to a journal off the event loop. Events that arrive together share one fsync."""

    def __init__(self, journal: JournalWriter) -> None:
        self._journal = journal
        self._queued: list[tuple[Event, asyncio.Future[None]]] = []
        self._flusher: asyncio.Task[None] | None = None

    def write(self, event: Event) -> asyncio.Future[None]:
        """The future ends when the event is durable. Cancelling it does not stop the write."""
        durable = asyncio.get_running_loop().create_future()
        self._queued.append((event, durable))
        if self._flusher is None:
            self._flusher = asyncio.create_task(self._flush())
        return durable

    async def drain(self) -> None:
        if self._flusher:
            await self._flusher

    async def _flush(self) -> None:
        while self._queued:
            group, self._queued = self._queued, []
            fault = None
            try:
                await asyncio.to_thread(self._journal.append, [event for event, _ in group])
            except Exception as error:
                fault = error
            for _, durable in group:
                if durable.cancelled():
                    continue
                if fault:
                    durable.set_exception(fault)
                else:
                    durable.set_result(None)
        self._flusher = None
