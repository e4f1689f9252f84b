"""The SDK's client for Gemini: opening it, reading its streams, and classifying its errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import aiohttp
import google.auth
from google import genai
from google.auth.exceptions import GoogleAuthError, TransportError
from google.genai import errors, types
from yarl import URL

from dynamictrf.errors import UserError
from dynamictrf.providers.base import (
    CallError,
    Document,
    Fault,
    as_count,
)
from dynamictrf.providers.failures import Failures, retry_after
from dynamictrf.providers.gemini.wire import (
    rejection,
)
from dynamictrf.providers.opening import Key
from dynamictrf.providers.streaming import OnData, receive
from dynamictrf.settings.model import Model

_LOG_IN = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."


@dataclass
class _Stream:
    """The streamed call that a task is making. `_read_stream` fills in its body."""

    on_data: OnData
    failures: Failures
    body: bytes = b""


_current_stream: ContextVar[_Stream | None] = ContextVar("gemini_stream", default=None)


@contextmanager
def streaming(on_data: OnData, failures: Failures) -> Iterator[_Stream]:
    """Collect the body of the streamed call that this task makes inside the block."""
    token = _current_stream.set(stream := _Stream(on_data, failures))
    try:
        yield stream
    finally:
        _current_stream.reset(token)


async def _read_stream(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Read a streamed reply before the SDK does, as aiohttp middleware.

    The SDK parses every line as JSON, so a gateway's `: ping` would lose it a paid reply.
    """
    response = await send(request)
    if (stream := _current_stream.get()) and response.status == 200:
        try:
            chunks = response.content.iter_any()
            stream.body = await receive(chunks, stream.on_data, stream.failures)
        except BaseException:
            response.close()
            raise
    return response


def open_client(
    model: Model,
    key: Key,
    body: Document | None = None,
    *,
    vertex: bool = False,
    redirects: bool = False,
) -> genai.Client:
    """Open an SDK client that never retries or times out. It adds `body` to each request."""
    url, version = model.endpoint, "v1"
    if versioned := re.fullmatch(r"(.*)/(v\d\w*)", url):
        url, version = versioned.groups()
    home = URL(url).origin()

    async def drop_key_on_redirect(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if request.url.origin() != home:
            request.headers.popall("x-goog-api-key", None)
        return await send(request)

    middleware = drop_key_on_redirect if redirects else _read_stream
    options = types.HttpOptions(
        base_url=None if vertex and not model.base_url else url,  # The SDK knows each location's.
        api_version=version,
        extra_body=body,
        retry_options=types.HttpRetryOptions(attempts=1),
        async_client_args={"middlewares": (middleware,), "allow_redirects": redirects},
    )
    return genai.Client(
        enterprise=vertex,
        api_key=None if key.is_login else key.value,
        credentials=_default_credentials() if key.is_login else None,
        project=model.project,
        location=(model.location or "global") if model.project else None,
        http_options=options,
    )


def _default_credentials() -> Any:
    try:
        return google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])[0]
    except GoogleAuthError as error:
        raise UserError(
            f"Google's default credentials cannot be used: {error.args[0]}\n{_LOG_IN}"
        ) from None


async def close_client(client: genai.Client) -> None:
    await client.aio.aclose()
    client.close()


@contextmanager
def classified(failures: Failures) -> Iterator[None]:
    """Turn the SDK's errors into `CallError`. None is chained, since they may quote the key."""
    try:
        yield
    except errors.APIError as error:
        wait = retry_after(getattr(error.response, "headers", {}))
        refusal = rejection(as_count(error.code) or 500, error.details, wait)
        raise failures.rejected(refusal) from None
    except GoogleAuthError as error:  # No token, so no request.
        said = f"Google gave no access token: {failures.quoted(str(error))}"
        if isinstance(error, TransportError) or error.retryable:
            raise CallError(Fault.TRANSIENT, said, unsent=True) from None
        raise CallError(Fault.SETUP, f"{said}\n{_LOG_IN}") from None
    except errors.UnknownApiResponseError as error:
        raise failures.garbled(getattr(error.__cause__, "doc", str(error))) from None
    except (aiohttp.ClientError, OSError) as error:
        raise failures.unreachable(error) from None
    except ValueError as error:
        raise failures.garbled(str(error)) from None
