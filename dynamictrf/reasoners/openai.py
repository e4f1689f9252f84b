"""OpenAI and compatible servers, through the official SDK."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import aiohttp
import httpx2
import openai

from dynamictrf.reasoners.access import Key, address, is_official
from dynamictrf.reasoners.base import Message, Reply
from dynamictrf.reasoners.documents import parse
from dynamictrf.reasoners.failures import Failures, retry_after
from dynamictrf.reasoners.openai_wire import read_reply, rejection, request_body
from dynamictrf.settings.model import Model

_CONNECT_TIMEOUT_S = 10
# The SDK describes this machine in headers that no server needs, and each costs time on every call.
_PLATFORM_HEADERS = [
    f"X-Stainless-{name}"
    for name in ("Lang", "Package-Version", "OS", "Arch", "Runtime", "Runtime-Version", "Async")
]


class OpenAIReasoner:
    samples_per_call = 1  # `n` sums the usage over its choices, and recent models refuse it.

    def __init__(self, model: Model, key: Key) -> None:
        self._model = model
        self._failures = Failures(model, key)
        self._client = open_client(model, key)
        self._url = f"{address(model)}/chat/completions"  # A relative one is parsed twice a call.
        self._bodies: WeakKeyDictionary[Message, bytes] = WeakKeyDictionary()

    async def ask(self, message: Message, samples: int) -> list[Reply]:
        body = self._bodies.get(message)
        if body is None:
            body = self._bodies[message] = request_body(self._model, message)
        # `chat.completions.create` would check, copy and encode the picture for every sample.
        with classified(self._failures):
            response = await self._client.post(self._url, content=body, cast_to=httpx2.Response)
        return [read_reply(parse(response.content), self._failures)]

    async def close(self) -> None:
        await self._client.close()


def open_client(model: Model, key: Key) -> openai.AsyncOpenAI:
    """A client that never retries, follows no redirect, and leaves timing a call to its caller."""
    connections = max(model.concurrency, 100)
    return openai.AsyncOpenAI(
        api_key=key.value,
        base_url=address(model),
        max_retries=0,
        timeout=httpx2.Timeout(None, connect=min(_CONNECT_TIMEOUT_S, model.timeout_s / 2)),
        default_headers=_headers(model, key),
        http_client=openai.DefaultAioHttpClient(
            follow_redirects=False, limits=httpx2.Limits(max_connections=connections)
        ),
    )


def _headers(model: Model, key: Key) -> dict[str, Any]:
    omitted = [*_PLATFORM_HEADERS]
    if not is_official(model):
        # The SDK takes these from the environment, where they are meant for OpenAI alone.
        lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
        omitted += ["OpenAI-Organization", "OpenAI-Project"]
        omitted += [line.partition(":")[0].strip() for line in lines]
    headers = {name: openai.omit for name in omitted if name.lower() != "authorization"}
    return {**headers, "Authorization": f"Bearer {key.value}"}


@contextmanager
def classified(failures: Failures) -> Iterator[None]:
    """The SDK's exceptions may quote the key, so none of them is chained."""
    try:
        yield
    except openai.APIStatusError as error:
        response = error.response
        said = rejection(error.status_code, parse(response.content), retry_after(response.headers))
        raise failures.rejected(said) from None
    except (openai.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError) as error:
        raise failures.unreachable(error) from None
    except ValueError as error:  # Bytes that it cannot decode, in a status line or a header.
        raise failures.garbled(str(error)) from None
