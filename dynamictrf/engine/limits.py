"""How fast calls may go, and when a failing server must stop them."""

import asyncio
import time
from collections import deque

from dynamictrf.console import counted
from dynamictrf.engine.requests import AGAIN
from dynamictrf.errors import StoppedError
from dynamictrf.reasoners.base import CallError, Fault

_BACK_OFF = 0.7
_RECOVERY = 0.1
_LOOK_S = 0.02

_QUESTIONS = 3  # One or two may be poisoned, and must fail alone.
_THROTTLED_CALLS = 4


class Slots:
    """A first-come semaphore whose size shrinks on rate limits and grows back on successes."""

    def __init__(self, most: int) -> None:
        self.size = float(most)
        self._most = most
        self._taken = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._shrunk_at = 0.0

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
        self.size = min(self._most, self.size + _RECOVERY)

    def rate_limited(self, sent_at: float) -> None:
        """A burst of refusals counts once: calls sent before the last cut say nothing new."""
        if sent_at >= self._shrunk_at:
            self.size = max(1.0, self.size * _BACK_OFF)
            self._shrunk_at = time.monotonic()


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
            why = f"{counted(self._billed, 'attempt')} in a row failed, and may have been billed"
        elif self._throttled >= _THROTTLED_CALLS:
            why = "every attempt is rate-limited, so the quota may be used up"
        else:
            return
        self.cause = self.cause or StoppedError(f"Stopped, because {why}.\n{error}\n{AGAIN}")
