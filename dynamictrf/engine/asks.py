"""Asks: single calls, each with a future that gets its reply as soon as that is saved."""

import asyncio
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dynamictrf.engine.requests import Request
from dynamictrf.storage.claims import Call
from dynamictrf.storage.replies import Replies, Row


@dataclass(frozen=True)
class Bought:
    """The reply to an ask."""

    row: Row  # as it is stored
    paid: bool  # True for one of those who asked for a call, and False if it was cached

    def cost_usd(self, asked_at: float) -> float | None:
        """Return what the reply cost, or zero if this ask only waited for another's call."""
        cost: float | None = self.row["cost_usd"]
        waited = not self.paid and self.row["created_at"] >= asked_at * 1e6
        return 0.0 if cost and waited else cost


class Ask:
    """A request of one sample, and the future that its caller waits on."""

    def __init__(self, request: Request) -> None:
        (sample,) = request.samples
        self.request, self.call = request, (request.key, sample)
        self.future: Future[Bought] = Future()
        self.future.add_done_callback(_wake_if_cancelled)


class AskGroup:
    """The asks that one purchase buys, as its `Listener`. It lives on the engine's loop.

    The last of them is answered only by `finish`, once the purchase is sealed, so that a program
    which has all its answers may exit.
    """

    def __init__(self, cache: Replies) -> None:
        self._cache = cache
        self._open: dict[Call, list[Ask]] = {}
        self._last: tuple[Call, Bought | BaseException] | None = None

    def add(self, ask: Ask) -> None:
        self._open.setdefault(ask.call, []).append(ask)

    def requests(self) -> list[Request]:
        """Return one request for each call that is still wanted."""
        return [asks[0].request for call, asks in self._open.items() if self.wants(call)]

    def wants(self, call: Call) -> bool:
        return not all(ask.future.done() for ask in self._open.get(call, ()))

    def is_awaited(self) -> bool:
        """Say whether anyone still waits for one of these calls."""
        return any(map(self.wants, self._open))

    def answered(self, row: Row) -> None:
        self._end((row["request"], row["sample"]), Bought(row, paid=True))

    def failed(self, call: Call, error: BaseException) -> None:
        self._end(call, error)

    async def look(self) -> bool:
        if calls := [] if self._last else list(self._open):
            rows = await asyncio.to_thread(self._cache.find, calls)
            for call, row in zip(calls, rows, strict=True):
                if row:
                    self._end(call, Bought(row, paid=False))
        return not self._last and self.is_awaited()

    def finish(self, error: BaseException) -> None:
        """Answer the last ask, or fail all that have no answer with this error."""
        for call, outcome in [self._last] if self._last else [(call, error) for call in self._open]:
            _resolve(self._open.pop(call), outcome)

    def _end(self, call: Call, outcome: Bought | BaseException) -> None:
        if call in self._open and len(self._open) == 1:
            self._last = self._last or (call, outcome)
        else:
            _resolve(self._open.pop(call, []), outcome)


def _resolve(asks: list[Ask], outcome: Bought | BaseException) -> None:
    """Give the outcome to all who asked for one call. Only the first of them has paid."""
    for ask in asks:
        with suppress(InvalidStateError):  # It was cancelled.
            if isinstance(outcome, Bought):
                ask.future.set_result(outcome)
                outcome = Bought(outcome.row, paid=False)
            else:
                ask.future.set_exception(outcome)


def _wake_if_cancelled(future: Future[Any]) -> None:
    """Let `as_completed` and `wait` hear of a cancellation, which is normally an executor's job."""
    if future.cancelled():
        future.set_running_or_notify_cancel()
