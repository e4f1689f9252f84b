"""What the shards in one process share: the client, the limits and the signal to stop."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from dynamictrf.console import counted, notice
from dynamictrf.engine.budget import WorstCase
from dynamictrf.engine.journaling import GroupCommit, ReplyRecorder
from dynamictrf.engine.requests import AGAIN
from dynamictrf.errors import ExpectedError, QuotaError, StoppedError
from dynamictrf.providers.base import CallError, Fault
from dynamictrf.providers.opening import open_reasoner
from dynamictrf.settings import Experiment
from dynamictrf.settings.model import Model
from dynamictrf.storage.store import Pictures, Store
from dynamictrf.trfs.pictures.drawing import Drawer
from dynamictrf.trfs.pictures.source import Picture

GRACE_S = 1.5
# More would all end at once, and leave the slots idle until Prefect had started the next ones.
SENDING_SHARDS = 2

_BACK_OFF = 0.7
_RECOVERY = 0.1
_CROWDED_RECOVERY = 0.01  # A full context fails every call in flight, so it is neared slowly.
_LOOK_S = 0.02

_QUESTIONS = 3  # One or two may be poisoned, and must fail alone.
_THROTTLED_CALLS = 4

# Between tries at a server that is away. A try that may be billed waits longer.
_LEAST_GAP_S, _MOST_GAP_S, _MOST_BILLED_GAP_S = 0.5, 15.0, 60.0


class Slots:
    """A first-come semaphore whose size shrinks under pressure and grows back on successes."""

    def __init__(self, most: int) -> None:
        self.size = float(most)
        self._most = most
        self._taken = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._shrunk_at = 0.0
        self._recovery = _RECOVERY

    @property
    def single(self) -> bool:
        """Whether a call that is sent now has the server to itself."""
        return self._taken == int(self.size) == 1

    async def take(self) -> None:
        if self._taken < int(self.size) and not self._waiting:
            self._taken += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.give_back()
            raise

    def give_back(self) -> None:
        self._taken -= 1
        while self._waiting and self._taken < int(self.size):
            if not (turn := self._waiting.popleft()).done():
                self._taken += 1
                turn.set_result(None)

    def succeeded(self) -> None:
        self.size = min(self._most, self.size + self._recovery)

    def rate_limited(self, sent_at: float) -> None:
        """A burst of refusals counts once: calls sent before the last cut say nothing new."""
        if sent_at >= self._shrunk_at:
            self.size = max(1.0, self.size * _BACK_OFF)
            self._shrunk_at = time.monotonic()

    def crowded(self, sent_at: float) -> None:
        if sent_at < self._shrunk_at:
            return
        if self._recovery == _RECOVERY and self._taken > 1:
            notice(
                f"The server's context is too small for {self._taken} calls at once, so fewer are "
                "sent. Give it a larger context, or lower model.concurrency."
            )
        self.size = max(1.0, min(self.size, self._taken) / 2)
        self._shrunk_at, self._recovery = time.monotonic(), _CROWDED_RECOVERY


class Pace:
    """Spreads units evenly over the minute, since providers enforce limits by the second too."""

    def __init__(self, per_minute: float | None) -> None:
        self._unit_s = 60 / per_minute if per_minute else 0.0
        self._free_at = time.monotonic()
        self._queue = asyncio.Lock()

    async def spend(self, units: float, stopped: asyncio.Event) -> None:
        if not self._unit_s:
            return
        async with self._queue:
            while (wait := self._free_at - time.monotonic()) > 0 and not stopped.is_set():
                await asyncio.sleep(min(wait, _LOOK_S))  # A refund may shorten the wait.
            # Refunds and late wake-ups are kept as credit, up to about one call's worth.
            cost_s = units * self._unit_s
            self._free_at = max(self._free_at, time.monotonic() - cost_s - _LOOK_S) + cost_s

    def refund(self, units: float) -> None:
        self._free_at -= units * self._unit_s


class Breaker:
    """Counts what has failed since the last reply."""

    def __init__(self, concurrency: int) -> None:
        self._most_billed = 2 * concurrency
        self._questions: set[str] = set()
        self._billed = self._throttled = 0
        self.cause: StoppedError | None = None

    def succeeded(self) -> None:
        self._questions.clear()
        self._billed = self._throttled = 0

    def failed(self, question_id: str, error: CallError, *, last: bool) -> None:
        if error.maybe_billed:
            self._billed += 1
            self._questions.add(question_id)
        self._throttled += last and error.fault is Fault.RATE_LIMIT
        if self._billed >= self._most_billed and len(self._questions) >= _QUESTIONS:
            kind = StoppedError
            why = f"{counted(self._billed, 'attempt')} in a row failed, and may have been billed"
        elif self._throttled >= _THROTTLED_CALLS:
            kind, why = QuotaError, "every attempt is rate-limited, so the quota may be used up"
        else:
            return
        self.cause = self.cause or kind(f"Stopped, because {why}.\n{error}\n{AGAIN}")


class Outage:
    """While the server is away, the calls that wait for it try one at a time."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._since: float | None = None
        self._next_try = 0.0

    @property
    def ongoing(self) -> bool:
        return self._since is not None

    async def wait(self, error: CallError, stopped: Callable[[], bool] = lambda: False) -> None:
        """Until it is this call's turn, or the server is back. Raises once the time is up."""
        limit = f"model.outage_wait_s = {self._model.outage_wait_s:,g} s"
        if self._since is None:
            self._since = time.monotonic()
            self._next_try = self._since + _LEAST_GAP_S
            notice(f"{error}\nWaiting for the server for up to {limit}. This uses no attempts.")
        not_before = time.monotonic() + (error.retry_after_s or 0)
        while self._since is not None:
            now = time.monotonic()
            if now - self._since > self._model.outage_wait_s:
                raise StoppedError(f"The server was not back within {limit}.\n{error}\n{AGAIN}")
            if stopped():
                return
            if now >= max(self._next_try, not_before):
                most = _MOST_BILLED_GAP_S if error.maybe_billed else _MOST_GAP_S
                self._next_try = now + min(max((now - self._since) / 4, _LEAST_GAP_S), most)
                return
            await asyncio.sleep(_LEAST_GAP_S / 5)

    def end(self) -> None:
        if self._since is not None:
            notice(f"The server is back, after {time.monotonic() - self._since:,.0f} s.")
            self._since = None


class PictureCache:
    def __init__(self, pictures: Pictures, timeout_s: float) -> None:
        self._pictures = pictures
        self._drawer = Drawer(timeout_s=timeout_s)
        self._coming: dict[str, asyncio.Task[bytes]] = {}

    async def png(self, picture: Picture) -> bytes:
        """Raises `DrawError`. Requests that share a picture wait for one drawing."""
        identity = picture.identity
        if identity not in self._coming:
            self._coming[identity] = asyncio.create_task(self._fetch(picture))
            self._coming[identity].add_done_callback(lambda task: self._arrived(identity, task))
        return await asyncio.shield(self._coming[identity])

    async def close(self) -> None:
        coming = list(self._coming.values())
        for task in coming:
            task.cancel()
        await asyncio.gather(*coming, return_exceptions=True)
        await self._drawer.close()

    async def _fetch(self, picture: Picture) -> bytes:
        if stored := await asyncio.to_thread(self._pictures.get, picture.identity):
            return stored
        png = await self._drawer.draw(picture)
        return await asyncio.to_thread(self._pictures.put, picture.identity, png)

    def _arrived(self, identity: str, task: asyncio.Task[bytes]) -> None:
        del self._coming[identity]
        if not task.cancelled():
            task.exception()  # Marks an error as seen, in case its waiter has gone.


class Buyer:
    """Made and used on one event loop. It takes one of `parts` equal parts of every limit."""

    def __init__(
        self, experiment: Experiment, api_key: str | None, parts: int, sending: int
    ) -> None:
        self.model = model = experiment.model
        self.store = Store(experiment.store)
        self.ledger = self.store.ledger(experiment.name)
        self.commits = GroupCommit()
        self.recorder = ReplyRecorder(experiment.name, model, model.endpoint)
        self.reasoner = open_reasoner(model, api_key)
        self.picture_cache = PictureCache(self.store.pictures, experiment.probe.draw_timeout_s)
        self.slots = Slots(max(1, model.concurrency // parts))
        self.turns = asyncio.Semaphore(sending)
        self.request_pace = Pace(model.requests_per_minute and model.requests_per_minute / parts)
        self.token_pace = Pace(model.tokens_per_minute and model.tokens_per_minute / parts)
        self.worst_case = WorstCase(model)  # It rises with each reply that shows more.
        self.breaker = Breaker(max(1, model.concurrency // parts))
        self.outage = Outage(model)
        self.answered = 0.0  # when the latest call to be answered was sent
        self.stopped = asyncio.Event()
        self.cause: ExpectedError | None = None
        self.calls: set[asyncio.Task[None]] = set()

    def stop(self, cause: ExpectedError | None = None) -> None:
        """Send nothing more. Calls in flight are paid for, so they finish and are saved."""
        self.cause = self.cause or cause or StoppedError("The run was stopped.")
        self.stopped.set()

    def abort(self) -> None:
        """Stop, and drop the calls that do not end within the grace period."""
        self.stop()
        asyncio.get_running_loop().call_later(GRACE_S, self._drop_calls)

    def forget_the_server(self) -> None:
        self.answered, self.outage = 0.0, Outage(self.model)

    async def pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.stopped.wait()

    async def close(self) -> None:
        try:
            await self.reasoner.close()
        finally:
            await self.picture_cache.close()

    def _drop_calls(self) -> None:
        for call in self.calls:
            call.cancel()
