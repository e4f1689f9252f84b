"""What a command does while its Prefect server starts: import, make the questions, and draw."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from itertools import chain, zip_longest
from pkgutil import resolve_name

from dynamictrf import providers
from dynamictrf.engine.requests import Request
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import ExpectedError
from dynamictrf.question import Question
from dynamictrf.settings import Experiment
from dynamictrf.stages.probing import probe_requests
from dynamictrf.stages.questions import probe_questions
from dynamictrf.trfs.pictures.drawing import Drawer, DrawError

_LOOK_S = 0.05
_MOST_DRAWERS = 8
# Imported on first use, which would be between the server's start and the first call.
_LATE_IMPORTS = ("prefect.flow_engine", "prefect.task_engine", "prefect.events.clients", "fastapi")


def warm_up(experiment: Experiment, flow: str, server_up: Callable[[], bool]) -> None:
    """Only the store keeps the results. A fault is left for the flow to meet, record and report."""
    import_module(f"dynamictrf.flows.{flow}")
    for module in _LATE_IMPORTS:
        with suppress(ImportError):  # Another release of Prefect may lack it.
            import_module(module)
    if flow not in ("probe", "rebuild"):
        return
    with suppress(ExpectedError, OSError):
        ws = Workspace(experiment)
        missing = _missing(ws, server_up)
        if first := next(missing, None):
            if not experiment.model.local:
                resolve_name(f"{providers.__name__}.{experiment.model.service.reasoner}")
            asyncio.run(_draw(ws, chain([first], missing), server_up))


def _missing(ws: Workspace, server_up: Callable[[], bool]) -> Iterator[Request]:
    """The tasks take turns, as their shards will. A large probe is planned only in part."""
    if ws.experiment.probe.adaptive:
        yield from ws.missing(probe_requests(ws))
        return
    by_task: dict[str, list[Question]] = {}
    for question in probe_questions(ws):
        by_task.setdefault(question.task, []).append(question)
    for turn in zip_longest(*by_task.values()):
        if server_up():
            return
        yield from ws.missing(probe_requests(ws, list(filter(None, turn))))


async def _draw(ws: Workspace, requests: Iterator[Request], server_up: Callable[[], bool]) -> None:
    count = min(_MOST_DRAWERS, max(1, (os.cpu_count() or 1) - 1))  # The server needs a core.
    drawer, store = Drawer(count, ws.experiment.probe.draw_timeout_s), ws.store.pictures

    async def work() -> None:
        for request in requests:
            if (picture := request.prompt.picture) and not store.get(picture.identity):
                with suppress(DrawError):
                    store.put(picture.identity, await drawer.draw(picture))
            await asyncio.sleep(0)

    workers = [asyncio.create_task(work()) for _ in range(count)]
    try:
        while (await asyncio.wait(workers, timeout=_LOOK_S))[1] and not server_up():
            pass
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
        await drawer.close()
