"""What the shards in one process share: the client, the limits and the signal to stop."""

import asyncio
from contextlib import suppress

from dynamictrf.engine.budget import WorstCase
from dynamictrf.engine.journaling import GroupCommit, ReplyRecorder
from dynamictrf.engine.limits import Breaker, Pace, Slots
from dynamictrf.errors import ExpectedError, StoppedError
from dynamictrf.reasoners.providers import endpoint, open_reasoner
from dynamictrf.settings import Experiment
from dynamictrf.storage.store import Pictures, Store
from dynamictrf.trfs.drawing import Drawer
from dynamictrf.trfs.pictures import Picture

GRACE_S = 1.5
# More would all end at once, and leave the slots idle until Prefect had started the next ones.
SENDING_SHARDS = 2


class PictureCache:
    def __init__(self, pictures: Pictures, timeout_s: float) -> None:
        self._pictures = pictures
        self._drawer = Drawer(timeout_s=timeout_s)
        self._coming: dict[str, asyncio.Task[bytes]] = {}

    async def png(self, picture: Picture) -> bytes:
        """Raises `DrawError`. Requests that share a picture wait for one drawing."""
        identity = picture.identity
        if identity not in self._coming:
            self._coming[identity] = asyncio.create_task(self._fetch(picture))
            self._coming[identity].add_done_callback(lambda task: self._arrived(identity, task))
        return await asyncio.shield(self._coming[identity])

    async def close(self) -> None:
        coming = list(self._coming.values())
        for task in coming:
            task.cancel()
        await asyncio.gather(*coming, return_exceptions=True)
        await self._drawer.close()

    async def _fetch(self, picture: Picture) -> bytes:
        if stored := await asyncio.to_thread(self._pictures.get, picture.identity):
            return stored
        png = await self._drawer.draw(picture)
        return await asyncio.to_thread(self._pictures.put, picture.identity, png)

    def _arrived(self, identity: str, task: asyncio.Task[bytes]) -> None:
        del self._coming[identity]
        if not task.cancelled():
            task.exception()  # Marks an error as seen, in case its waiter has gone.


class Buyer:
    """Made and used on one event loop. It takes one of `parts` equal parts of every limit."""

    def __init__(self, experiment: Experiment, api_key: str | None = None, parts: int = 1) -> None:
        self.model = model = experiment.model
        self.store = Store(experiment.store)
        self.ledger = self.store.ledger(experiment.name)
        self.commits = GroupCommit()
        self.recorder = ReplyRecorder(experiment.name, model, endpoint(model))
        self.reasoner = open_reasoner(model, api_key)
        self.picture_cache = PictureCache(self.store.pictures, experiment.probe.draw_timeout_s)
        self.slots = Slots(max(1, model.concurrency // parts))
        self.turns = asyncio.Semaphore(SENDING_SHARDS)
        self.request_pace = Pace(model.requests_per_minute and model.requests_per_minute / parts)
        self.token_pace = Pace(model.tokens_per_minute and model.tokens_per_minute / parts)
        self.worst_case = WorstCase(model)  # It rises with each reply that shows more.
        self.breaker = Breaker(max(1, model.concurrency // parts))
        self.answered = False
        self.stopped = asyncio.Event()
        self.cause: ExpectedError | None = None
        self.calls: set[asyncio.Task[None]] = set()

    def stop(self, cause: ExpectedError | None = None) -> None:
        """Send nothing more. Calls in flight are paid for, so they finish and are saved."""
        self.cause = self.cause or cause or StoppedError("The run was stopped.")
        self.stopped.set()

    def abort(self) -> None:
        """Stop, and drop the calls that do not end within the grace period."""
        self.stop()
        asyncio.get_running_loop().call_later(GRACE_S, self._drop_calls)

    async def pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.stopped.wait()

    async def close(self) -> None:
        await self.picture_cache.close()
        await self.reasoner.close()

    def _drop_calls(self) -> None:
        for call in self.calls:
            call.cancel()
