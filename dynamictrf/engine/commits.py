"""Making journal events durable, in groups."""

import asyncio
import time
from collections import defaultdict

from dynamictrf.storage.journal import Event, JournalWriter

_GATHER_S = 0.001
_QUICK_S = 0.002


class GroupCommit:
    """Events that arrive together share one flush. None is reported durable before an earlier one,
    whichever journals they are in."""

    def __init__(self) -> None:
        self._queued: list[tuple[JournalWriter, Event, asyncio.Future[None]]] = []
        self._flusher: asyncio.Task[None] | None = None
        self._quick = False
        self._flushed = asyncio.Event()
        self._flushed.set()

    def write(self, journal: JournalWriter, event: Event) -> asyncio.Future[None]:
        """The future ends when the event is durable. Cancelling it does not stop the write."""
        durable = asyncio.get_running_loop().create_future()
        if not self._queued:
            self._flushed = asyncio.Event()
        self._queued.append((journal, event, durable))
        if self._flusher is None:
            self._flusher = asyncio.create_task(self._flush())
        return durable

    async def drain(self) -> None:
        """Wait for all that has been written so far."""
        await self._flushed.wait()

    async def _flush(self) -> None:
        while self._queued:
            await asyncio.sleep(_GATHER_S)  # for the reservations that follow these replies
            group, flushed, self._queued = self._queued, self._flushed, []
            events = defaultdict(list)
            for journal, event, _ in group:
                events[journal].append(event)
            if self._quick:  # On a fast disk, the trip to a thread takes longer than the write.
                faults = [self._append(*batch) for batch in events.items()]
            else:
                appends = (asyncio.to_thread(self._append, *batch) for batch in events.items())
                faults = await asyncio.gather(*appends)
            fault_of = dict(zip(events, faults, strict=True))
            for journal, _, durable in group:
                if durable.cancelled():
                    continue
                if fault := fault_of[journal]:
                    durable.set_exception(fault)
                else:
                    durable.set_result(None)
            flushed.set()
        self._flusher = None

    def _append(self, journal: JournalWriter, events: list[Event]) -> Exception | None:
        started = time.monotonic()
        try:
            journal.append(events)
        except Exception as error:
            return error
        self._quick = time.monotonic() - started < _QUICK_S
        return None
