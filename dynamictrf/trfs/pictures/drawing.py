"""Drawing pictures in worker processes, since a Graphviz layout cannot be interrupted."""

import asyncio
import base64
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

from dynamictrf.child import Child, ChildCrashError, ChildError
from dynamictrf.errors import ExpectedError
from dynamictrf.trfs.pictures.fonts import ALL_FONTS, font_obstacle, needs_other_fonts
from dynamictrf.trfs.pictures.source import Picture

_START_LIMIT_S = 120


class DrawError(ExpectedError):
    """A picture could not be drawn: a font is missing, or even straight edges failed."""


def draw(picture: Picture, timeout_s: float = 30) -> bytes:
    """Draw one picture as a PNG, blocking. For many, a `Drawer` is faster."""
    worker = _Worker(timeout_s)
    try:
        return worker.draw(picture)
    finally:
        worker.close()


class Drawer:
    """Draws pictures in a pool of processes, each started when it is first needed."""

    def __init__(self, workers: int | None = None, timeout_s: float = 30) -> None:
        count = workers or _usable_cores()
        self._timeout_s = timeout_s
        self._slots = asyncio.Semaphore(count)
        self._threads = ThreadPoolExecutor(count, thread_name_prefix="dynamictrf-draw")
        self._idle: list[_Worker] = []
        self._busy: set[_Worker] = set()

    async def draw(self, picture: Picture) -> bytes:
        """Return the picture's PNG, or raise `DrawError`."""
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
        try:
            await asyncio.to_thread(self._threads.shutdown)
        finally:  # No thread can start while Python exits.
            for worker in workers:
                worker.close()


class _Worker:
    """Owns one drawing process, and replaces it when it dies.

    Only `abandon` may be called from another thread.
    """

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._process: Child | None = None
        self._all_fonts = False
        self._abandoned = False

    def draw(self, picture: Picture) -> bytes:
        """Draw a picture. If that fails or times out, try again with straight edges."""
        if obstacle := font_obstacle(picture.source):
            raise DrawError(f"This picture cannot be drawn: {obstacle}")
        if self._process and self._all_fonts != needs_other_fonts(picture.source):
            self.close()
        straight = False
        while True:
            reused = self._process is not None
            try:
                return self._attempt(picture, straight)
            except ChildError as error:
                self.close()
                if straight:
                    raise DrawError(
                        f"Graphviz could not draw this graph with {picture.engine}, even with "
                        f"straight edges: {error}.\n"
                        "Use another layout, or a text TRF (set, list or matrix)."
                    ) from None
                # A process that was there before may have died of something else.
                straight = not (reused and isinstance(error, ChildCrashError))

    def abandon(self) -> None:
        """Kill the process, and start no other."""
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
            self._all_fonts = needs_other_fonts(picture.source)
            variables = {ALL_FONTS: "1" * self._all_fonts, "OPENBLAS_NUM_THREADS": "1"}
            self._process = Child("dynamictrf.trfs.pictures.draw_worker", variables, quiet=True)
        if self._abandoned or self._process is None:
            raise ChildError("drawing was stopped")
        if fresh:
            self._process.exchange(None, _START_LIMIT_S)
        request = asdict(picture) | {"straight": straight}
        return base64.b64decode(self._process.exchange(request, self._timeout_s))


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
