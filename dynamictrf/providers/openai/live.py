"""Live calls to OpenAI and compatible servers."""

import asyncio
import re
from contextlib import suppress

import orjson

from dynamictrf.console import notice
from dynamictrf.providers.base import CallError, Document, Fault, Message, Reply, ServerFacts, parse
from dynamictrf.providers.failures import MissingUsageError, retry_after
from dynamictrf.providers.openai import servers
from dynamictrf.providers.openai.connection import HttpConnection
from dynamictrf.providers.openai.wire import (
    classified,
    join_chunks,
    read_reply,
    rejection,
    request_body,
)
from dynamictrf.providers.opening import Key, weights_fact
from dynamictrf.providers.sampling import RepeatWatch
from dynamictrf.providers.streaming import OnData, StreamingReasoner, drain, events, receive
from dynamictrf.settings.model import Model

_STREAMING = {"stream": True, "stream_options": {"include_usage": True}}
_LAST_EVENT = re.compile(rb"\ndata: ?\[DONE\]")
_TRIAL_SILENCE_S = 1.0
_UNTOLD = servers.ServedModel()


class OpenAIReasoner(StreamingReasoner):
    """Asks a model through Chat Completions."""

    def __init__(self, model: Model, key: Key, facts: ServerFacts | None = None) -> None:
        super().__init__(model, key, facts)
        self._connection = HttpConnection(model, key)
        self._official = model.official
        # Whether the server's streams have token counts. None until one has shown it.
        self._counts: bool | None = self._official or self._facts.get("streams")
        if self._counts is False:
            self._streams = False
        self._trial_over: asyncio.Event | None = None
        self._trial_active_at = 0.0
        self._checks_sampling = not self._official and model.temperature != 0
        self._lookup: asyncio.Task[servers.ServedModel | None] | None = None
        self._repeats = RepeatWatch()

    async def close(self) -> None:
        if self._lookup:
            self._lookup.cancel()
        await self._connection.close()

    async def _ask(self, message: Message, on_data: OnData) -> Reply:
        """Stream only one trial call until the server is known to count a stream's tokens.

        A stream with no counts is paid for and cannot be kept. Other calls wait while the trial's
        reply is arriving, and otherwise ask for theirs whole.
        """
        if self._counts is None and self._streams is not False:
            if self._trial_over is None:
                return await self._ask_as_trial(message, on_data)
            await self._wait_for_trial(self._trial_over)
            if self._counts is None:
                return await self._send_with_timeout(message, on_data, stream=False)
        return await super()._ask(message, on_data)

    async def _ask_as_trial(self, message: Message, on_data: OnData) -> Reply:
        now = asyncio.get_running_loop().time
        over = self._trial_over = asyncio.Event()
        self._trial_active_at = now()

        def note_data() -> None:
            self._trial_active_at = now()
            on_data()

        try:
            return await super()._ask(message, note_data)
        finally:
            self._trial_over = None
            over.set()

    async def _wait_for_trial(self, over: asyncio.Event) -> None:
        now = asyncio.get_running_loop().time
        while not over.is_set() and now() < (until := self._trial_active_at + _TRIAL_SILENCE_S):
            with suppress(TimeoutError):
                async with asyncio.timeout_at(until):
                    await over.wait()

    async def _send(self, message: Message, on_data: OnData, *, stream: bool) -> Reply:
        served = await self._served_model()
        fields = request_body(self._model, message)
        if self._checks_sampling:
            fields = served.sampling_overrides | fields
        body = await self._post(_STREAMING | fields if stream else fields, on_data)
        chunks = events(body)
        completion = join_chunks(chunks, self._failures) if chunks else parse(body)
        if not self._official and isinstance(completion, dict):
            sent = completion
            completion = servers.with_ending_if_dropped(sent, message, self._model)
            stream &= completion is sent  # Estimated counts say nothing about the server's.
        try:
            reply = read_reply(completion, self._failures)
        except MissingUsageError as error:
            raise self._without_counts(chunks[0], error) if chunks else error from None
        if stream and self._counts is None:
            self._learn_of_counts(True)
        if not self._official:
            await servers.refuse_if_cut(self._connection, message, reply, completion)
        if self._checks_sampling:
            self._repeats.add(message, reply)
        if served.weights:
            self._facts.setdefault(weights_fact(self._model), served.weights)
        return reply

    async def _post(self, fields: Document, on_data: OnData) -> bytes:
        """Send a request and return its response's body, or raise the server's error."""
        with classified(self._failures):
            async with await self._connection.post(orjson.dumps(fields)) as response:
                chunks = response.content.iter_any()
                body = await receive(chunks, on_data, self._failures, _LAST_EVENT)
                if not response.content.is_eof():
                    await drain(chunks)
        if not 200 <= response.status < 300:
            said = rejection(response.status, parse(body), retry_after(response.headers))
            raise self._failures.rejected(said)
        return body

    async def _served_model(self) -> servers.ServedModel:
        """Look the model up, once for all calls, or again if the server was not up."""
        if self._official:
            return _UNTOLD
        if self._lookup is None:
            looking = servers.look_up_model(self._connection, self._model.name)
            self._lookup = asyncio.create_task(looking)
        served = await asyncio.shield(self._lookup)
        if served is None:
            self._lookup = None
        return served or _UNTOLD

    def _without_counts(self, first_chunk: Document, error: MissingUsageError) -> CallError:
        """Stop streaming if this server's streams lack token counts. Return the error to raise."""
        if "usage" in first_chunk:  # It knows `stream_options`, so asking again may not help.
            self._streams = bool(self._streams)
            return error
        said = "The server's streams have no token counts, so replies are asked for whole."
        if self._counts is not False:
            notice(f"{said} To do so from the first call, set model.stream = false.")
            self._learn_of_counts(False)
        self._streams = False
        return CallError(Fault.TRANSIENT, said, maybe_billed=True)

    def _learn_of_counts(self, counts: bool) -> None:
        self._counts = counts
        with suppress(OSError):  # Failing to save this costs only another trial in the next run.
            self._facts["streams"] = counts
