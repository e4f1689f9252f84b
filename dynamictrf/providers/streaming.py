"""What the API reasoners share: a reply is streamed, and times out on silence, not on length."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, Callable
from typing import Any
from weakref import WeakKeyDictionary

import httpx2

from dynamictrf.console import notice
from dynamictrf.providers.base import Message, Reply, parse
from dynamictrf.providers.failures import Failures, UnexplainedError
from dynamictrf.providers.opening import Key
from dynamictrf.settings.model import Model

Heard = Callable[[], None]

_CONNECT_TIMEOUT_S = 10
# Only a stream that never ends reaches these.
_LONGEST_S = 6 * 3600
_MOST_BYTES = 256 * 2**20


class StreamingReasoner(ABC):
    samples_per_call = 1  # `n` sums the usage over its choices, and recent models refuse it.

    def __init__(self, model: Model, key: Key) -> None:
        self._model = model
        self._failures = Failures(model, key)
        self._streams = None if model.stream else False  # None until the server has shown it
        self._told_of_prices = not model.priced

    @abstractmethod
    async def _send(self, message: Message, heard: Heard, *, stream: bool) -> Reply:
        """Make one request, and call `heard` whenever a part of its answer arrives."""

    async def ask(self, message: Message, samples: int) -> list[Reply]:
        if self._streams is not False:
            try:
                reply = await self._timed(message, stream=True)
                self._streams = True
                return [reply]
            except UnexplainedError:
                if self._streams:
                    raise
        reply = await self._timed(message, stream=False)
        self._streams = bool(self._streams)
        return [reply]

    async def _timed(self, message: Message, *, stream: bool) -> Reply:
        now, patience = asyncio.get_running_loop().time, self._model.timeout_s
        last = now() + max(_LONGEST_S, patience)

        def heard() -> None:
            if not silence.expired():
                silence.reschedule(min(now() + patience, last))

        try:
            async with asyncio.timeout(patience) as silence:
                reply = await self._send(message, heard, stream=stream)
        except TimeoutError as error:
            endless = silence.when() == last
            raise self._failures.endless() if endless else self._failures.silent(error) from None
        if not self._told_of_prices and (setting := self._missing_price(reply)):
            self._told_of_prices = True
            notice(f"The provider caches prompts. Set model.{setting}, or they count at price_in.")
        return reply

    def _missing_price(self, reply: Reply) -> str | None:
        if reply.cache_write_tokens and self._model.price_cache_write is None:
            return "price_cache_write"
        return "price_cached" if reply.cached_tokens and self._model.price_cached is None else None


class Bodies:
    """A prompt's request body, encoded once for all its samples."""

    def __init__(self, encode: Callable[[Message], bytes], streaming_fields: bytes) -> None:
        self._encode, self._ending = encode, b"," + streaming_fields + b"}"
        self._streamed: WeakKeyDictionary[Message, bytes] = WeakKeyDictionary()

    def of(self, message: Message, *, stream: bool) -> bytes:
        body = self._streamed.get(message)
        if body is None:
            body = self._streamed[message] = self._encode(message)[:-1] + self._ending
        return body if stream else body.removesuffix(self._ending) + b"}"


async def receive(
    chunks: AsyncIterable[bytes], heard: Heard, failures: Failures, end: bytes
) -> bytes:
    """The whole body. A connection that breaks after the stream's `end` has lost nothing."""
    body = bytearray()
    try:
        async for chunk in chunks:
            body += chunk
            heard()
            if len(body) > _MOST_BYTES:
                raise failures.endless()
    except Exception:  # Each SDK has its own for a broken connection.
        if end not in body[-100:]:
            raise
    return bytes(body)


def events(body: bytes) -> list[Any]:
    """The data of a stream's events. There are none where the server sent its reply whole."""
    data = [line[5:] for line in body.splitlines() if line[:5] == b"data:"]
    if data and data[-1].strip() == b"[DONE]":
        data.pop()
    whole = parse(b"[%b]" % b",".join(data))  # at once, which is faster
    return whole if isinstance(whole, list) else [parse(datum) for datum in data]


def connection_timeout(model: Model) -> httpx2.Timeout:
    return httpx2.Timeout(None, connect=min(_CONNECT_TIMEOUT_S, model.timeout_s / 2))


def connection_limits(model: Model) -> httpx2.Limits:
    return httpx2.Limits(max_connections=max(model.concurrency, 100))
