"""The event loop on which a process makes all its model calls.

It has a thread of its own, so a caller may be synchronous, or have a loop running, as a notebook
does. A caller that is interrupted cancels its work and waits for it to end, so that paid replies
are saved.
"""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

_THREADS = 64  # for reading and writing the store, which on S3 is mostly waiting
_loops: dict[int, asyncio.AbstractEventLoop] = {}  # by process id, since a fork copies no thread


def engine_loop() -> asyncio.AbstractEventLoop:
    """Return this process's loop, and start it if need be."""
    if os.getpid() not in _loops:
        loop = asyncio.new_event_loop()
        loop.set_default_executor(ThreadPoolExecutor(_THREADS, thread_name_prefix="store"))
        if _loops.setdefault(os.getpid(), loop) is loop:
            threading.Thread(target=_run_forever, args=[loop], name="engine", daemon=True).start()
        else:  # Another thread came first.
            loop.close()
    return _loops[os.getpid()]


def block_on(
    work: Coroutine[Any, Any, T], tick: Callable[[], None] = lambda: None, every_s: float = 0.1
) -> T:
    """Run a coroutine on the engine's loop, and return its result.

    `tick` is called on this thread all along. If it raises, or Ctrl-C comes, the work is cancelled.
    """
    job = _Job(work)
    try:
        while not wait([job.ended], every_s).done:
            tick()
    except BaseException:
        job.cancel()
        wait([job.ended])
        raise
    result: T = job.ended.result().result()
    return result


async def on_engine_loop(work: Coroutine[Any, Any, T]) -> T:
    """Await a coroutine on the engine's loop, from that loop or from any other."""
    if asyncio.get_running_loop() is engine_loop():
        return await work
    job = _Job(work)
    ended = asyncio.wrap_future(job.ended)
    try:
        result: T = (await asyncio.shield(ended)).result()
    except asyncio.CancelledError:
        job.cancel()
        await asyncio.shield(ended)
        raise
    return result


class _Job:
    """A task on the engine's loop. `ended` gives the task once it is done, even if cancelled."""

    def __init__(self, work: Coroutine[Any, Any, Any]) -> None:
        self.ended: Future[asyncio.Task[Any]] = Future()
        self.ended.set_running_or_notify_cancel()
        self._loop = engine_loop()
        self._loop.call_soon_threadsafe(self._start, work)

    def cancel(self) -> None:
        self._loop.call_soon_threadsafe(lambda: self._task.cancel())

    def _start(self, work: Coroutine[Any, Any, Any]) -> None:
        self._task = self._loop.create_task(work)
        self._task.add_done_callback(self.ended.set_result)


def _run_forever(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # A task that raises one of these also ends `run_forever`. Its awaiter gets the error.
        with suppress(KeyboardInterrupt, SystemExit):
            loop.run_forever()
