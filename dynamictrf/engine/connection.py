"""What the shards of one client share: the provider, its limits and the signal to stop."""

import asyncio
from contextlib import suppress

from dynamictrf.engine.budget import ADDED_FACT, WorstCase, is_watched
from dynamictrf.engine.journaling import GroupCommit, ReplyRecorder
from dynamictrf.engine.limits import Breaker, Outage, Pace, Slots
from dynamictrf.errors import ExpectedError, StoppedError
from dynamictrf.providers.base import Reply
from dynamictrf.providers.opening import check_model, open_reasoner
from dynamictrf.settings import Experiment
from dynamictrf.storage.store import Pictures, Store
from dynamictrf.trfs.pictures.drawing import Drawer
from dynamictrf.trfs.pictures.source import Picture
from dynamictrf.trfs.prompts import Prompt

GRACE_S = 1.5  # for the calls in flight, after Ctrl-C
# The shards of a run that send at once. More would all end together, and leave the slots idle
# until Prefect had started the next ones.
SENDING_SHARDS = 2


class PictureCache:
    """Gets a picture's PNG from the store, and draws and stores it if it is not there."""

    def __init__(self, pictures: Pictures, timeout_s: float) -> None:
        self._pictures = pictures
        self._drawer = Drawer(timeout_s=timeout_s)
        self._drawing: dict[str, asyncio.Task[bytes]] = {}

    async def png(self, picture: Picture) -> bytes:
        """Return the PNG, or raise `DrawError`. Requests that share a picture share one drawing."""
        identity = picture.identity
        if identity not in self._drawing:
            self._drawing[identity] = asyncio.create_task(self._fetch(picture))
            self._drawing[identity].add_done_callback(lambda task: self._arrived(identity, task))
        return await asyncio.shield(self._drawing[identity])

    async def close(self) -> None:
        drawing = list(self._drawing.values())
        for task in drawing:
            task.cancel()
        await asyncio.gather(*drawing, return_exceptions=True)
        await self._drawer.close()

    async def _fetch(self, picture: Picture) -> bytes:
        if stored := await asyncio.to_thread(self._pictures.get, picture.identity):
            return stored
        png = await self._drawer.draw(picture)
        return await asyncio.to_thread(self._pictures.put, picture.identity, png)

    def _arrived(self, identity: str, task: asyncio.Task[bytes]) -> None:
        del self._drawing[identity]
        if not task.cancelled():
            task.exception()  # Marks an error as seen, in case its waiter has gone.


class Connection:
    """An open provider with its limits, made and used on the engine's loop.

    It takes one of `share` equal parts of every limit. Once stopped, it sends nothing again.
    """

    def __init__(
        self, experiment: Experiment, api_key: str | None, share: int, sending_shards: int
    ) -> None:
        self.model = model = experiment.model
        check_model(model, api_key)
        self.store = Store(experiment.store)
        self.ledger = self.store.ledger(experiment.name)
        self.commits = GroupCommit()
        self.recorder = ReplyRecorder(experiment.name, model, model.endpoint)
        self.facts = self.store.server_facts(model)
        self.reasoner = open_reasoner(model, api_key, self.facts)
        self.picture_cache = PictureCache(self.store.pictures, experiment.probe.draw_timeout_s)
        self.slots = Slots(max(1, model.concurrency // share))
        self.turns = asyncio.Semaphore(sending_shards)
        self.request_pace = Pace(model.requests_per_minute and model.requests_per_minute / share)
        self.token_pace = Pace(model.tokens_per_minute and model.tokens_per_minute / share)
        self.worst_case = WorstCase(model)  # It rises with each reply that shows more.
        self.first_call = asyncio.Lock()  # Held by the one call that an untried server may have.
        self.breaker = Breaker(max(1, model.concurrency // share))
        self.outage = Outage(model)
        self.answered_at = 0.0  # when the latest call to be answered was sent
        self.stopped = asyncio.Event()
        self.cause: ExpectedError | None = None
        self.calls: set[asyncio.Task[None]] = set()

    def is_untried(self, prompt: Prompt) -> bool:
        """Tell whether the budget needs a first reply, to show what the server bills for a call.

        A picture's reply does not show what the server adds to a text.
        """
        seen = self.worst_case
        picture_known = prompt.picture and seen.most_read_with_picture
        input_known = picture_known or seen.most_added is not None
        output_known = seen.most_written or self.answered_at
        return not (input_known and output_known) and is_watched(self.model)

    def learn(self, prompt: Prompt, reply: Reply) -> None:
        """Raise the worst case of later calls by a reply's token counts."""
        written, read = reply.output_tokens + reply.reasoning_tokens, reply.input_tokens
        added = self.worst_case.added_to(prompt, read)
        self.worst_case = self.worst_case.raised(written, read * bool(prompt.picture), added)
        if added is not None:
            self.facts[ADDED_FACT] = self.worst_case.most_added

    def stop(self, cause: ExpectedError | None = None) -> None:
        """Send nothing more. Calls in flight are paid for, so they finish and are saved."""
        self.cause = self.cause or cause or StoppedError("The run was stopped.")
        self.stopped.set()

    def abort(self) -> None:
        """Stop, and drop the calls that do not end within the grace period."""
        self.stop()
        asyncio.get_running_loop().call_later(GRACE_S, self._drop_calls)

    def forget_outages(self) -> None:
        """Forget that the server has answered, so that a later ask fails fast if it is away."""
        self.answered_at, self.outage = 0.0, Outage(self.model)

    async def pause(self, seconds: float) -> None:
        """Sleep, but wake early if the connection is stopped."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.stopped.wait()

    async def close(self) -> None:
        try:
            await self.reasoner.close()
        finally:
            await self.picture_cache.close()

    def _drop_calls(self) -> None:
        for call in self.calls:
            call.cancel()
