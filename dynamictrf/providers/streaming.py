"""What the API reasoners share: streaming a reply, with a timeout on silence and not on length."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import aiohttp
import httpx2

from dynamictrf.providers.base import METER, Message, Reply, ServerFacts, parse
from dynamictrf.providers.failures import Failures, MaybeStreamingError, Rejection, retry_after
from dynamictrf.providers.opening import Key
from dynamictrf.settings.model import Model

OnData = Callable[[], None]  # called whenever a part of a reply arrives

_CONNECT_TIMEOUT_S = 10
_CLOSE_TIMEOUT_S = 1  # for a response to end, once its last event has come
_LONGEST_EVENT_BYTES = 200  # of those that end a stream
# Only a stream that never ends reaches these.
LONGEST_STREAM_S = 6 * 3600
_MOST_BYTES = 256 * 2**20
_OBJECT = re.compile(rb"data:\s*\{")
# The text that one event adds to a reply or to its thought, under any provider's name for it.
_WRITTEN = re.compile(
    rb'(?m)^data:.*?"(?:content|reasoning\w*|text|thinking)": ?("(?:[^"\\\n]|\\.)++")'
)


class StreamingReasoner(ABC):
    """Asks a model over HTTP. It streams, unless the settings or the server rule that out."""

    samples_per_call = 1  # `n` sums the usage over its choices, and recent models refuse it.

    def __init__(self, model: Model, key: Key, facts: ServerFacts | None = None) -> None:
        self._model = model
        self._failures = Failures(model, key)
        self._facts = {} if facts is None else facts
        self._streams = None if model.stream else False  # None until a call has shown it
        self._cache_written: WeakKeyDictionary[Message, asyncio.Event] = WeakKeyDictionary()

    @abstractmethod
    async def _send(self, message: Message, on_data: OnData, *, stream: bool) -> Reply:
        """Make one request, and return its reply."""

    async def ask(self, message: Message, samples: int) -> list[Reply]:
        """Return one reply. Where the provider is to cache the prompt, its first sample goes alone:
        the cache entry exists only once that reply has begun."""
        written = asyncio.Event()
        if message.cache:
            first = self._cache_written.setdefault(message, written)
            if first is not written:
                await first.wait()
        try:
            reply = await self._ask(message, written.set)
        finally:
            written.set()
        return [reply]

    async def _ask(self, message: Message, on_data: OnData) -> Reply:
        """Stream the reply, or ask for it whole if the server refuses to stream."""
        if self._streams is not False:
            try:
                reply = await self._send_with_timeout(message, on_data, stream=True)
            except MaybeStreamingError:
                if self._streams:
                    raise
            else:
                self._streams = True
                return reply
        reply = await self._send_with_timeout(message, on_data, stream=False)
        self._streams = bool(self._streams)
        return reply

    async def _send_with_timeout(self, message: Message, on_data: OnData, *, stream: bool) -> Reply:
        """Make one request, which fails once the server has been silent for `timeout_s`."""
        now, timeout_s = asyncio.get_running_loop().time, self._model.timeout_s
        deadline = now() + max(LONGEST_STREAM_S, timeout_s)

        def restart_timeout() -> None:
            on_data()
            if not timeout.expired():
                timeout.reschedule(min(now() + timeout_s, deadline))

        try:
            async with asyncio.timeout(timeout_s) as timeout:
                return await self._send(message, restart_timeout, stream=stream)
        except TimeoutError as error:
            endless = timeout.when() == deadline
            raise self._failures.endless() if endless else self._failures.silent(error) from None


async def receive(
    chunks: AsyncIterable[bytes],
    on_data: OnData,
    failures: Failures,
    last_event: re.Pattern[bytes] | None = None,
) -> bytes:
    """Read a response's body, up to its `last_event` if it has one.

    Until then, the call's meter is given the text of each whole event.
    """
    body, meter, metered = bytearray(), METER.get(), 0
    async for chunk in chunks:
        unsearched = max(0, len(body) - _LONGEST_EVENT_BYTES)
        body += chunk
        on_data()
        if len(body) > _MOST_BYTES:
            raise failures.endless()
        if last_event and (end := last_event.search(body, unsearched)):
            return bytes(body[: end.end()])
        if meter and (lines_end := body.rfind(b"\n", unsearched)) > metered:
            await meter([parse(text) for text in _WRITTEN.findall(body, metered, lines_end)])
            metered = lines_end
    return bytes(body)


async def drain(chunks: AsyncIterable[bytes]) -> None:
    """Read on past the last event, ignoring errors, so that the connection can be used again."""
    with suppress(Exception):  # Each HTTP client has its own for a broken connection.
        async with asyncio.timeout(_CLOSE_TIMEOUT_S):
            async for _ in chunks:
                pass


def events(body: bytes) -> list[Any]:
    """Parse the JSON objects of a server-sent event stream. A reply that came whole has none.

    Comments and data that is no object, such as `[DONE]` or a gateway's `ping`, are left out. An
    object that cannot be parsed is returned as its text.
    """
    lines = body.removeprefix(b"\xef\xbb\xbf").splitlines()
    data = [line[5:] for line in lines if _OBJECT.match(line)]
    parsed = parse(b"[%b]" % b",".join(data))  # One call is much faster than one for each.
    if isinstance(parsed, list):
        return parsed
    # An event's data may go on over several lines, up to an empty one.
    whole = (
        b"".join(line[5:] for line in event if line.startswith(b"data:")).strip()
        for _, event in groupby(lines, bool)
    )
    return [parse(datum) for datum in whole if datum.startswith(b"{")]


def connect_timeout_s(model: Model) -> float:
    return min(_CONNECT_TIMEOUT_S, model.timeout_s / 2)


def most_connections(model: Model) -> int:
    return max(model.concurrency, 100)


def sdk_timeout(model: Model) -> httpx2.Timeout:
    """Return a timeout for connecting only. The caller times the rest of a request."""
    return httpx2.Timeout(None, connect=connect_timeout_s(model))


@contextmanager
def sdk_errors(
    sdk: ModuleType, rejection: Callable[[int, Any, float | None], Rejection], failures: Failures
) -> Iterator[None]:
    """Turn the errors of OpenAI's or Anthropic's SDK into `CallError`.

    None is chained, since they may quote the key. `rejection` reads an error response.
    """
    try:
        yield
    except sdk.APIStatusError as error:
        response = error.response
        said = rejection(error.status_code, parse(response.content), retry_after(response.headers))
        raise failures.rejected(said) from None
    except (sdk.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError) as error:
        raise failures.unreachable(error) from None
    except ValueError as error:  # Bytes that it cannot decode, in a status line or a header.
        raise failures.garbled(str(error)) from None
