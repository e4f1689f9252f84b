"""What holds calls back: concurrency, rates a minute, the circuit breaker and outages."""

import asyncio
import time
from collections import deque
from collections.abc import Callable

from dynamictrf.console import counted, notice
from dynamictrf.engine.requests import AGAIN
from dynamictrf.errors import QuotaError, StoppedError
from dynamictrf.providers.base import CallError, Fault
from dynamictrf.settings.model import Model

_BACK_OFF = 0.7
_RECOVERY = 0.1
_CROWDED_RECOVERY = 0.01  # A full context fails every call in flight, so it is neared slowly.
_LOOK_S = 0.02

_QUESTIONS = 3  # One or two may be poisoned, and must fail alone.
_THROTTLED_CALLS = 4

# Between tries at a server that is away. A try that may be billed waits longer.
LEAST_GAP_S, MOST_GAP_S, MOST_BILLED_GAP_S = 0.5, 15.0, 60.0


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
        """Shrink after a 429. A burst counts once: calls sent before the last cut are ignored."""
        if sent_at >= self._shrunk_at:
            self.size = max(1.0, self.size * _BACK_OFF)
            self._shrunk_at = time.monotonic()

    def crowded(self, sent_at: float) -> None:
        """Halve the calls in flight, after they overfilled the server's shared context."""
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
        """Wait until these units fit the rate."""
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
    """A circuit breaker: it sets `cause` once too much has failed since the last reply."""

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
    """Lets waiting calls try one at a time while the server is away."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._since: float | None = None
        self._next_try = 0.0

    @property
    def ongoing(self) -> bool:
        return self._since is not None

    async def wait(self, error: CallError, stopped: Callable[[], bool] = lambda: False) -> None:
        """Wait for this call's turn, or the server's return. Raise once `outage_wait_s` is up."""
        limit = f"model.outage_wait_s = {self._model.outage_wait_s:,g} s"
        if self._since is None:
            self._since = time.monotonic()
            self._next_try = self._since + LEAST_GAP_S
            notice(f"{error}\nWaiting for the server for up to {limit}. This uses no attempts.")
        not_before = time.monotonic() + (error.retry_after_s or 0)
        while self._since is not None:
            now = time.monotonic()
            if now - self._since > self._model.outage_wait_s:
                raise StoppedError(f"The server was not back within {limit}.\n{error}\n{AGAIN}")
            if stopped():
                return
            if now >= max(self._next_try, not_before):
                most = MOST_BILLED_GAP_S if error.maybe_billed else MOST_GAP_S
                self._next_try = now + min(max((now - self._since) / 4, LEAST_GAP_S), most)
                return
            await asyncio.sleep(LEAST_GAP_S / 5)

    def end(self) -> None:
        if self._since is not None:
            notice(f"The server is back, after {time.monotonic() - self._since:,.0f} s.")
            self._since = None
