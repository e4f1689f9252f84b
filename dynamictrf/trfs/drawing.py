"""Drawing pictures in worker processes, since a Graphviz layout cannot be interrupted.

The workers are plain subprocesses. Unlike multiprocessing's, they can start from a threaded or
daemonic parent, and from a script with no `__main__` guard.
"""

import asyncio
import base64
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from dynamictrf.errors import ExpectedError
from dynamictrf.trfs.fonts import ALL_FONTS, needs_other_fonts
from dynamictrf.trfs.pictures import Picture

_START_LIMIT_S = 120


class DrawError(ExpectedError):
    """A picture could not be drawn, even with straight edges."""


class _CrashError(DrawError):
    pass


def draw(picture: Picture, timeout_s: float = 30) -> bytes:
    """One PNG, blocking. For many, use a `Drawer`, which keeps its processes."""
    worker = _Worker(timeout_s)
    try:
        return worker.draw(picture)
    finally:
        worker.close()


class Drawer:
    """A pool of processes, each started when it is first needed."""

    def __init__(self, workers: int | None = None, timeout_s: float = 30) -> None:
        count = workers or _usable_cores()
        self._timeout_s = timeout_s
        self._slots = asyncio.Semaphore(count)
        self._threads = ThreadPoolExecutor(count, thread_name_prefix="dynamictrf-draw")
        self._idle: list[_Worker] = []
        self._busy: set[_Worker] = set()

    async def draw(self, picture: Picture) -> bytes:
        async with self._slots:
            worker = self._idle.pop() if self._idle else _Worker(self._timeout_s)
            drawing = self._threads.submit(worker.draw, picture)
            self._busy.add(worker)
            try:
                png = await asyncio.wrap_future(drawing)
            except BaseException:
                worker.abandon()
                drawing.add_done_callback(lambda _: worker.close())
                raise
            finally:
                self._busy.discard(worker)
            self._idle.append(worker)
            return png

    async def close(self) -> None:
        """End the processes, those at work included."""
        workers = [*self._idle, *self._busy]
        for worker in workers:
            worker.abandon()
        await asyncio.to_thread(self._threads.shutdown)
        for worker in workers:
            worker.close()


class _Worker:
    """One process at a time, replaced when it dies. Only `abandon` is for other threads."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._process: _Process | None = None
        self._abandoned = False

    def draw(self, picture: Picture) -> bytes:
        if self._process and self._process.all_fonts != needs_other_fonts(picture.source):
            self.close()
        straight = False
        while True:
            reused = self._process is not None
            try:
                return self._attempt(picture, straight)
            except DrawError as error:
                self.close()
                if straight:
                    raise DrawError(
                        f"Graphviz could not draw this graph with {picture.engine}, even with "
                        f"straight edges: {error}.\n"
                        "Use another layout, or a text TRF (set, list or matrix)."
                    ) from None
                # A process that was there before may have died of something else.
                straight = not (reused and isinstance(error, _CrashError))

    def abandon(self) -> None:
        self._abandoned = True
        if process := self._process:
            process.kill()

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.close()

    def _attempt(self, picture: Picture, straight: bool) -> bytes:
        fresh = self._process is None
        if fresh and not self._abandoned:
            self._process = _Process(needs_other_fonts(picture.source))
        if self._abandoned or self._process is None:
            raise DrawError("drawing was stopped")
        if fresh:
            self._process.exchange(None, _START_LIMIT_S)
        request = {"source": picture.source, "engine": picture.engine, "straight": straight}
        return base64.b64decode(self._process.exchange(request, self._timeout_s))


class _Process:
    """A running `draw_worker`, which answers a line of JSON with a line of JSON."""

    def __init__(self, all_fonts: bool) -> None:
        self.all_fonts = all_fonts
        variables = {
            "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
            ALL_FONTS: "1" if all_fonts else "",
        }
        # Nothing is ever written to this pipe. The worker ends when our end closes.
        lifeline, ours = os.pipe()
        self._lifeline = open(ours, "wb")  # noqa: SIM115, PTH123
        try:
            self._popen = subprocess.Popen(
                [sys.executable, "-P", "-m", "dynamictrf.trfs.draw_worker", str(lifeline)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | variables,
                pass_fds=(lifeline,) if os.name == "posix" else (),
                start_new_session=True,  # Ctrl-C is the parent's to handle.
            )
        finally:
            os.close(lifeline)

    def exchange(self, request: dict[str, object] | None, limit_s: float) -> str:
        """Send a request, or with None just wait for the worker to say that it is ready."""
        assert self._popen.stdin and self._popen.stdout
        late = threading.Event()

        def give_up() -> None:
            late.set()
            self.kill()

        timer = threading.Timer(limit_s, give_up)
        timer.start()
        try:
            if request is not None:
                with suppress(OSError):  # A dead worker shows below, as a missing reply.
                    self._popen.stdin.write(
                        json.dumps(request | {"limit_s": limit_s}).encode() + b"\n"
                    )
                    self._popen.stdin.flush()
            line = self._popen.stdout.readline()
        finally:
            timer.cancel()
        if not line.endswith(b"\n"):
            if late.is_set():
                raise DrawError(f"it took over {limit_s:g} s")
            raise _CrashError("it crashed")
        reply = json.loads(line)
        if "error" in reply:
            raise DrawError(reply["error"])
        return str(reply["result"])

    def kill(self) -> None:
        self._popen.kill()

    def close(self) -> None:
        self.kill()
        self._popen.wait()
        for pipe in filter(None, (self._lifeline, self._popen.stdin, self._popen.stdout)):
            with suppress(OSError):  # Closing flushes what a dead worker never read.
                pipe.close()


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
