"""How fast calls may go: calls in flight, and requests and tokens a minute."""

import asyncio
import time
from collections import deque

_BACK_OFF = 0.7
_RECOVERY = 0.1
_LOOK_S = 0.02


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
