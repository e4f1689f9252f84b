"""Making journal events, writing them durably in groups, and warning of odd replies."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache

from dynamictrf.console import counted, notice
from dynamictrf.engine.requests import Request
from dynamictrf.engine.workspace import Workspace
from dynamictrf.providers.base import Reply
from dynamictrf.settings.model import Model
from dynamictrf.storage.journal import Event, JournalWriter
from dynamictrf.storage.ledger import Account, Failure

_GATHER_S = 0.001
_QUICK_S = 0.002


def reservation(entry: int | str, calls: int, usd: float | None) -> Event:
    """Make the event that counts a call at its worst case, before it is sent."""
    return {"event": "reserve", "id": entry, "calls": calls, "usd": usd}


def release(entry: int | str) -> Event:
    """Make the event that frees a reservation, for a call that cost nothing."""
    return {"event": "settle", "id": entry, "calls": 0, "usd": 0.0}


def failure(
    request: Request, sample: int, shard: str, reason: str, retryable: bool = False
) -> Event:
    """Make the event that records a call as given up."""
    record = Failure(
        request.key, sample, shard, request.question_id, request.trf, reason, time.time()
    )
    return {"event": "failure", "failure": asdict(record), "retryable": retryable}


@cache
def _tell_of_missing_price(experiment: str, endpoint: str, setting: str) -> None:
    """Name the setting once for each experiment and endpoint, for live calls and batches alike."""
    notice(f"The provider caches prompts. Set model.{setting} to count them at their real price.")


@dataclass(frozen=True)
class ReplyRecorder:
    """Turns replies into settlements, at the live price or at that of a `batch`."""

    experiment: str
    model: Model
    endpoint: str
    batch: bool = False

    def loss(self, entry: int | str, reply: Reply) -> Event:
        """Make the event that charges for a reply which is unfit to keep."""
        return {"event": "settle", "id": entry, "calls": 1, "usd": self._cost(reply)}

    def _cost(self, reply: Reply) -> float | None:
        written = reply.output_tokens + reply.reasoning_tokens
        cached = reply.cached_tokens, reply.cache_write_tokens
        if any(cached) and (setting := self.model.unpriced_cache_setting(*cached)):
            _tell_of_missing_price(self.experiment, self.endpoint, setting)
        usd: float | None = self.model.cost(
            reply.input_tokens, written, *cached, tier=reply.tier, batch=self.batch
        )
        return usd

    def settlement(
        self,
        entry: int | str,
        request: Request,
        replies: Sequence[tuple[int, Reply]],
        png_digest: str | None,
        seconds: float | None = None,
    ) -> Event:
        """Make the event that stores a call's replies, each paired with its sample number."""
        rows, usd, overruns = [], 0.0, 0
        picture = request.prompt.picture
        for sample, reply in replies:
            written = reply.output_tokens + reply.reasoning_tokens
            overruns += written > (self.model.max_tokens or written)
            cost = self._cost(reply)
            usd += cost or 0.0
            rows.append(
                {
                    "request": request.key,
                    "sample": sample,
                    "question_id": request.question_id,
                    "task": request.task,
                    "trf": request.trf,
                    # Half of a surrogate pair, from a reply cut off, is not valid UTF-8.
                    "text": reply.text.encode(errors="replace").decode(),
                    "input_tokens": reply.input_tokens,
                    "output_tokens": reply.output_tokens,
                    "reasoning_tokens": reply.reasoning_tokens,
                    "finish": reply.finish,
                    "served_model": reply.served_model,
                    "endpoint": self.endpoint,
                    "picture": picture.identity if picture else None,
                    "png_digest": png_digest,
                    "cost_usd": cost,
                    "seconds": seconds,
                    "experiment": self.experiment,
                    "created_at": time.time_ns() // 1000,
                }
            )
        return {
            "event": "settle",
            "id": entry,
            "calls": len(rows),
            "usd": usd if self.model.priced else None,
            "overruns": overruns,
            "replies": rows,
        }


class ReplyWarnings:
    """Tells the user, once each, of a change of served model and of overruns."""

    def __init__(self, ws: Workspace) -> None:
        self._model = ws.experiment.model
        self._served = set(ws.cache.index().served_models)
        self._told_of_overrun = False

    def tell(self, account: Account) -> None:
        for served in account.served_models:
            if self._served and served not in self._served:
                notice(
                    f"The served model changed: {served} now answers for {self._model.name}, after "
                    f"{', '.join(sorted(self._served))}. Replies record which one served them. "
                    "To ask everything afresh, set a new model.revision."
                )
            self._served.add(served)
        if account.overruns and not self._told_of_overrun:
            self._told_of_overrun = True
            notice(
                f"Overrun: {counted(account.overruns, 'reply', 'replies')} had more than "
                f"max_tokens = {self._model.max_tokens} tokens, so the server ignores the cap. "
                "They are counted at their real cost. Try the other model.max_tokens_field."
            )


class GroupCommit:
    """Writes events that arrive together with one flush for each journal.

    No event is reported durable before an earlier one, whichever journals they are in.
    """

    def __init__(self) -> None:
        self._queued: list[tuple[JournalWriter, Event, asyncio.Future[None]]] = []
        self._flusher: asyncio.Task[None] | None = None
        self._disk_is_fast = False
        self._flushed = asyncio.Event()
        self._flushed.set()

    def write(self, journal: JournalWriter, event: Event) -> asyncio.Future[None]:
        """Queue an event, and return a future that ends once it is durable.

        Cancelling the future does not stop the write.
        """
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
            if (
                self._disk_is_fast
            ):  # On a fast disk, the trip to a thread takes longer than the write.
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
        self._disk_is_fast = time.monotonic() - started < _QUICK_S
        return None
