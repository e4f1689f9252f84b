"""Single calls, asked at any moment from any thread or event loop.

In a process, the asks of one experiment share a client, its limits, and the cache's index. Those
that arrive together are bought together, and each is answered as soon as its reply is saved.
"""

import asyncio
import atexit
import os
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from dynamictrf.engine.purchase import buy, require_a_cap
from dynamictrf.engine.requests import AGAIN, Request
from dynamictrf.engine.runners import BackgroundBuyer, run_here
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import StoppedError
from dynamictrf.storage.claims import Call
from dynamictrf.storage.replies import Row

_IDLE_S = 60.0  # Then the client is closed, and a local model's memory is given back.
_GATHER_S = 0.002
_GROUP_CALLS = 64
_SPARE_GROUPS = 8  # beyond `concurrency`, for those that draw, seal or wait for another process
_KEPT_EXPERIMENTS = 16


@dataclass(frozen=True)
class Bought:
    row: Row  # the stored reply
    paid: bool  # True for one of those who asked for a call, and False if it was cached

    def cost_usd(self, asked_at: float) -> float | None:
        """What the reply cost, but nothing where this ask only waited for another's purchase."""
        cost: float | None = self.row["cost_usd"]
        waited = not self.paid and self.row["created_at"] >= asked_at * 1e6
        return 0.0 if cost and waited else cost


def submit(ws: Workspace, requests: Sequence[Request]) -> list[Future[Bought]]:
    """A future for each request, of one sample. It reads the store, so keep it off an event loop.

    A future fails alone, with an `ExpectedError`. Cancel it, and its call is not sent unless
    another waits for it too. Before the process ends early, cancel them all and call `leave`.
    """
    return _queue_of(ws).submit(requests)


def leave(ws: Workspace) -> None:
    """If nobody waits any more, give the calls in flight their grace period, and save them."""
    _queue_of(ws).leave()


async def buy_one(ws: Workspace, request: Request) -> Bought:
    submitting = asyncio.wrap_future(_submitters().submit(submit, ws, [request]))
    try:
        return await asyncio.wrap_future((await asyncio.shield(submitting))[0])
    except asyncio.CancelledError:
        (await submitting)[0].cancel()
        await asyncio.to_thread(leave, ws)
        raise


@cache
def _submitters() -> ThreadPoolExecutor:
    """Not the loop's own threads, where a call would queue behind the planning of later asks."""
    return ThreadPoolExecutor(4, thread_name_prefix="asks")


@dataclass
class _Wanted:
    request: Request
    futures: list[Future[Bought]] = field(default_factory=list)

    @property
    def awaited(self) -> bool:
        return not all(future.done() for future in self.futures)


class _Queue:
    """One experiment's asks. Each group of them is a purchase, on a thread of its own."""

    def __init__(self, ws: Workspace) -> None:
        self.ws, self._model = ws, ws.experiment.model
        self._changed = threading.Condition(threading.RLock())
        self._wanted: dict[Call, _Wanted] = {}
        self._pending: list[_Wanted] = []
        self._groups = 0
        self._gathering = self._left = False
        self._opening = threading.Condition(threading.RLock())  # guards what follows
        self._buyer: BackgroundBuyer | None = None
        self._users = 0
        self._environment: dict[str, str] = {}
        self._closer: threading.Timer | None = None

    @property
    def idle(self) -> bool:
        return not self._groups

    def submit(self, requests: Sequence[Request]) -> list[Future[Bought]]:
        calls = list(map(_call, requests))
        rows = self.ws.cache.find(calls)
        missing = {call for call, row in zip(calls, rows, strict=True) if not row}
        require_a_cap(self._model, len(missing))
        futures: list[Future[Bought]] = [Future() for _ in requests]
        with self._changed:
            for request, call, row, future in zip(requests, calls, rows, futures, strict=True):
                future.add_done_callback(_wake_if_cancelled)
                if row:
                    future.set_result(Bought(row, paid=False))
                    continue
                if call not in self._wanted or not self._wanted[call].awaited:
                    self._wanted[call] = _Wanted(request)
                    self._pending.append(self._wanted[call])
                self._wanted[call].futures.append(future)
            self._start_a_group()
        return futures

    def end(self, wanted: _Wanted, outcome: Bought | BaseException) -> None:
        with self._changed:
            if self._wanted.get(call := _call(wanted.request)) is wanted:
                del self._wanted[call]
        for future in wanted.futures:
            with suppress(InvalidStateError):  # It was cancelled.
                if isinstance(outcome, Bought):
                    future.set_result(outcome)
                    outcome = Bought(outcome.row, paid=False)
                else:
                    future.set_exception(outcome)

    def leave(self) -> None:
        with self._changed:
            if not self._groups or any(wanted.awaited for wanted in self._wanted.values()):
                return
            self._left = True
            if buyer := self._buyer:
                with suppress(RuntimeError):  # It has just been closed.
                    buyer.abort()
            self._changed.wait_for(lambda: not self._left)

    def close(self) -> None:
        with self._opening:
            if self._buyer and not self._users:
                buyer, self._buyer = self._buyer, None
                buyer.close()

    def _start_a_group(self) -> None:
        room = self._groups < self._model.concurrency + _SPARE_GROUPS
        if self._pending and room and not self._gathering and not self._left:
            self._groups, self._gathering = self._groups + 1, True
            threading.Thread(target=self._buy_a_group, name="asks", daemon=True).start()

    def _buy_a_group(self) -> None:
        try:
            buyer = self._borrow_buyer()
        except BaseException as error:
            for wanted in self._take():
                self.end(wanted, error)
        else:
            time.sleep(_GATHER_S)
            try:
                _Group(self, self._take(), buyer).buy()
            finally:
                self._return_buyer(buyer)
        finally:
            with self._changed:
                self._groups -= 1
                self._left &= bool(self._groups)
                self._changed.notify_all()
                self._start_a_group()

    def _take(self) -> list[_Wanted]:
        with self._changed:
            size = 0 if self._left else max(_GROUP_CALLS, self._model.concurrency)
            group, self._pending = self._pending[:size], self._pending[size:]
            self._gathering = False
            self._start_a_group()
        return group

    def fail_pending(self, cause: BaseException) -> None:
        """What has stopped the buyer would stop the next one too, after more wasted calls."""
        with self._changed:
            if self._left:
                return
            failed, self._pending = self._pending, []
        for wanted in failed:
            self.end(wanted, cause)

    def _borrow_buyer(self) -> BackgroundBuyer:
        with self._opening:
            self._opening.wait_for(lambda: not (self._users and self._buyer and self._buyer.cause))
            # The key, the proxy and the certificates come from the environment.
            if self._buyer and (self._buyer.cause or self._environment != dict(os.environ)):
                self.close()
            if not self._buyer:
                buyer = BackgroundBuyer(self.ws.experiment, None, sending=10**6)
                self._buyer, self._environment = buyer.open(), dict(os.environ)
            self._users += 1
            return self._buyer

    def _return_buyer(self, buyer: BackgroundBuyer) -> None:
        with self._opening:
            self._users -= 1
            self._opening.notify_all()
            if self._users:
                return
            buyer.forget_the_server()
            if self._closer:
                self._closer.cancel()
            self._closer = threading.Timer(_IDLE_S, self.close)
            self._closer.daemon = True
            self._closer.start()


class _Group:
    """The `Listener` of one purchase. Its last ask ends only once the purchase is sealed, so that
    a program which has all its answers may exit."""

    def __init__(self, queue: _Queue, group: Sequence[_Wanted], buyer: BackgroundBuyer) -> None:
        self._queue, self._buyer, self._ws = queue, buyer, queue.ws
        self._open: dict[Call, _Wanted] = {}
        self._last: list[tuple[_Wanted, Bought | BaseException]] = []
        self._mutex = threading.Lock()
        for wanted in group:
            if wanted.awaited:
                self._open[_call(wanted.request)] = wanted
            else:
                queue.end(wanted, StoppedError())

    def buy(self) -> None:
        error: BaseException = StoppedError(f"The reply is gone from the store. {AGAIN}")
        try:
            requests = [wanted.request for wanted in self._open.values()]
            run = partial(run_here, buyer=self._buyer, at_once=len(requests), listener=self)
            buy(self._ws, requests, "ask", run, exclusive=False)
        except BaseException as raised:
            error = raised
        if self._buyer.cause:
            self._queue.fail_pending(self._buyer.cause)
        try:
            self.look()
        except Exception as raised:
            error = raised
        for wanted, outcome in [*self._last, *((wanted, error) for wanted in self._open.values())]:
            self._queue.end(wanted, outcome)

    def wants(self, call: Call) -> bool:
        wanted = self._open.get(call)
        return wanted is not None and wanted.awaited

    def answered(self, row: Row) -> None:
        self._end((row["request"], row["sample"]), Bought(row, paid=True))

    def failed(self, call: Call, reason: str) -> None:
        self._end(call, self._buyer.cause or StoppedError(f"The call failed: {reason}"))

    def look(self) -> bool:
        calls = list(self._open)
        for call, row in zip(calls, self._ws.cache.find(calls), strict=True):
            if row:
                self._end(call, Bought(row, paid=False))
        return any(map(self.wants, calls))

    def _end(self, call: Call, outcome: Bought | BaseException) -> None:
        with self._mutex:
            if not (wanted := self._open.pop(call, None)):
                return
            if not self._open:
                self._last.append((wanted, outcome))
                return
        self._queue.end(wanted, outcome)


def _call(request: Request) -> Call:
    (sample,) = request.samples
    return request.key, sample


def _wake_if_cancelled(future: Future[Any]) -> None:
    """`as_completed` and `wait` hear of a cancellation only from the executor, which we are."""
    if future.cancelled():
        future.set_running_or_notify_cancel()


_queues: dict[tuple[str, ...], _Queue] = {}  # the one used last is last
_registering = threading.Lock()


def _queue_of(ws: Workspace) -> _Queue:
    settings = ws.experiment.model_dump_json(include={"name", "model", "plugins"})
    key = str(ws.store.root), ws.cache.shelf, settings
    with _registering:
        _queues[key] = queue = _queues.pop(key, None) or _Queue(ws)
        for old in list(_queues)[:-_KEPT_EXPERIMENTS]:
            if _queues[old].idle:
                del _queues[old]
    return queue


@atexit.register
def _close_all() -> None:
    for queue in list(_queues.values()):
        with suppress(RuntimeError):  # No thread can start now, and the sockets are closed first.
            queue.close()


os.register_at_fork(after_in_child=_queues.clear)
os.register_at_fork(after_in_child=_submitters.cache_clear)
