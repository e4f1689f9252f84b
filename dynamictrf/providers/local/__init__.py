"""A transformers model on this machine's CPU or GPU."""

import asyncio
import gc
import time
from collections import deque
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from dynamictrf.errors import UserError, require_extra
from dynamictrf.providers.base import CallError, Fault, Message, Reply
from dynamictrf.settings.model import Model

if TYPE_CHECKING:
    from dynamictrf.providers.local.worker import WaitingCall, Worker


class LocalReasoner:
    """Asks a model in this process, in batches. torch and the weights load at the first call."""

    samples_per_call = 16

    def __init__(self, model: Model) -> None:
        self._model = model
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="local-model")
        self._waiting: deque[WaitingCall] = deque()
        self._open: set[Future[list[Reply]]] = set()
        self._worker: Worker | None = None
        self._loaded_at = 0.0

    async def ask(self, message: Message, samples: int) -> list[Reply]:
        future: Future[list[Reply]] = Future()
        asked_at = time.monotonic()
        self._open.add(future)
        self._waiting.append((message, samples, future))
        self._thread.submit(self._serve)
        try:
            replies = await asyncio.wrap_future(future)
        finally:
            self._open.discard(future)
        return [replace(r, loading_s=max(0.0, self._loaded_at - asked_at)) for r in replies]

    async def close(self) -> None:
        """Cancel every call, and give the memory back: the router may be trained next."""
        for future in list(self._open):
            future.cancel()
        await asyncio.to_thread(self._thread.shutdown)
        if self._worker:
            import torch

            self._worker = None
            gc.collect()
            torch.cuda.empty_cache()

    def _serve(self) -> None:
        """Answer the waiting calls, on the model's thread. If it cannot load, fail them all."""
        try:
            while any(not future.done() for _, _, future in list(self._waiting)):
                self._worker = self._worker or self._load()
                self._worker.answer(self._waiting)
        except Exception as error:
            failure = CallError(Fault.SETUP, str(error)) if isinstance(error, UserError) else error
            while self._waiting:
                with suppress(InvalidStateError):
                    self._waiting.popleft()[2].set_exception(failure)

    def _load(self) -> "Worker":
        require_extra("torch", "A local model")
        from dynamictrf.providers.local.worker import Worker

        worker = Worker(self._model)
        self._loaded_at = time.monotonic()
        return worker
