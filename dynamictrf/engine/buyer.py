"""What the shards in one process share: the client, the limits and the signal to stop."""

import asyncio
from contextlib import suppress

from dynamictrf.engine.breaker import Breaker
from dynamictrf.engine.commits import GroupCommit
from dynamictrf.engine.entries import Till
from dynamictrf.engine.gallery import Gallery
from dynamictrf.engine.pricing import Ceiling
from dynamictrf.engine.throttle import Pace, Slots
from dynamictrf.errors import ExpectedError, StoppedError
from dynamictrf.reasoners.providers import endpoint, open_reasoner
from dynamictrf.settings import Experiment
from dynamictrf.storage.store import Store

GRACE_S = 1.5
# More would all end at once, and leave the slots idle until Prefect had started the next ones.
SENDING_SHARDS = 2


class Buyer:
    """Made and used on one event loop. It takes one of `parts` equal parts of every limit."""

    def __init__(self, experiment: Experiment, api_key: str | None = None, parts: int = 1) -> None:
        self.model = model = experiment.model
        self.store = Store(experiment.store)
        self.ledger = self.store.ledger(experiment.name)
        self.commits = GroupCommit()
        self.till = Till(experiment.name, model, endpoint(model))
        self.reasoner = open_reasoner(model, api_key)
        self.gallery = Gallery(self.store.pictures, experiment.probe.draw_timeout_s)
        self.slots = Slots(max(1, model.concurrency // parts))
        self.turns = asyncio.Semaphore(SENDING_SHARDS)
        self.request_pace = Pace(model.requests_per_minute and model.requests_per_minute / parts)
        self.token_pace = Pace(model.tokens_per_minute and model.tokens_per_minute / parts)
        self.ceiling = Ceiling(model)  # It rises with each reply that shows more.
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
        await self.gallery.close()
        await self.reasoner.close()

    def _drop_calls(self) -> None:
        for call in self.calls:
            call.cancel()
