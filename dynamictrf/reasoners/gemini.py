"""Gemini, through the official SDK."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import aiohttp
from google import genai
from google.genai import errors, types

from dynamictrf.reasoners.access import Key, address
from dynamictrf.reasoners.base import Message, Reply
from dynamictrf.reasoners.documents import Document, parse
from dynamictrf.reasoners.failures import Failures, retry_after
from dynamictrf.reasoners.gemini_wire import read_reply, rejection, request_settings
from dynamictrf.settings.model import Model

_ONE_REQUEST = types.GenerateContentConfig(
    automatic_continuation=False,
    automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
    should_return_http_response=True,
)


class GeminiReasoner:
    samples_per_call = 1  # Gemini 3 refuses `candidate_count`.

    def __init__(self, model: Model, key: Key) -> None:
        self._name = model.name
        self._failures = Failures(model, key)
        self._client = open_client(model, key, request_settings(model))

    async def ask(self, message: Message, samples: int) -> list[Reply]:
        parts = [types.Part(text=message.text)]
        if message.png is not None:
            parts.insert(0, types.Part.from_bytes(data=message.png, mime_type="image/png"))
        with classified(self._failures):
            response = await self._client.aio.models.generate_content(
                model=self._name,
                contents=types.Content(role="user", parts=parts),
                config=_ONE_REQUEST,
            )
        raw = response.sdk_http_response
        return [read_reply(parse((raw and raw.body) or ""), self._failures)]

    async def close(self) -> None:
        await close_client(self._client)


def open_client(model: Model, key: Key, body: Document | None = None) -> genai.Client:
    """A client that never retries, follows no redirect, and leaves timing a call to its caller."""
    url, version = address(model), "v1"
    if versioned := re.fullmatch(r"(.*)/(v\d\w*)", url):
        url, version = versioned.groups()
    options = types.HttpOptions(
        base_url=url,
        api_version=version,
        extra_body=body,
        retry_options=types.HttpRetryOptions(attempts=1),
        async_client_args={"allow_redirects": False},
    )
    return genai.Client(vertexai=False, api_key=key.value, http_options=options)


async def close_client(client: genai.Client) -> None:
    await client.aio.aclose()
    client.close()


@contextmanager
def classified(failures: Failures) -> Iterator[None]:
    """The SDK's exceptions may quote the key, so none of them is chained."""
    try:
        yield
    except errors.APIError as error:
        wait = retry_after(getattr(error.response, "headers", {}))
        raise failures.rejected(rejection(error.code, error.details, wait)) from None
    except (aiohttp.ClientError, OSError) as error:
        raise failures.unreachable(error) from None
    except ValueError as error:
        raise failures.garbled(str(error)) from None
