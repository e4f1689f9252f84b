"""Gemini, through the official SDK."""

import re
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import aiohttp
import orjson
from google import genai
from google.genai import errors, types

from dynamictrf.reasoners.access import Key, address
from dynamictrf.reasoners.base import (
    Document,
    Finish,
    Message,
    Reply,
    count,
    parse,
    table,
    tables,
    words,
)
from dynamictrf.reasoners.failures import Failures, Rejection, retry_after, seconds
from dynamictrf.settings.model import Model, plain_name

# Google keeps adding reasons, and all the others say that the answer was withheld.
_FINISHES: dict[str, Finish] = {
    "": "stop",
    "FINISH_REASON_UNSPECIFIED": "stop",
    "STOP": "stop",
    "MAX_TOKENS": "length",
    "CONTINUATION": "length",
}

_ONE_REQUEST = types.GenerateContentConfig(
    automatic_continuation=False,
    automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
    should_return_http_response=True,
)


def request_settings(model: Model) -> Document:
    """Everything in a request but its contents."""
    effort = model.reasoning_effort
    config = {
        "temperature": model.temperature,
        "topP": model.top_p,
        "maxOutputTokens": model.max_tokens,
        "thinkingConfig": {"thinkingLevel": effort.upper()} if effort else None,
    }
    ours = {"generationConfig": {k: v for k, v in config.items() if v is not None}}
    return _merged(ours, model.extra)


def request_body(model: Model, message: Message) -> bytes:
    parts: list[Document] = [{"text": message.text}]
    if message.png is not None:
        picture = {"mimeType": "image/png", "data": b64encode(message.png).decode()}
        parts.insert(0, {"inlineData": picture})
    return orjson.dumps({"contents": [{"role": "user", "parts": parts}]} | request_settings(model))


def _merged(ours: Document, extra: Document) -> Document:
    """The API reads `generation_config` as `generationConfig`, and refuses to get both."""
    merged, spellings = dict(ours), {plain_name(name): name for name in ours}
    for name, value in extra.items():
        name = spellings.get(plain_name(name), name)
        nested = isinstance(value, dict) and isinstance(ours.get(name), dict)
        merged[name] = _merged(ours[name], value) if nested else value
    return merged


def rejection(status: int, body: Any, retry_after_s: float | None = None) -> Rejection:
    error = table(table(body).get("error") or body)
    labels = [error.get("status")]
    for detail in tables(error.get("details")):
        labels += [detail.get("reason")]
        labels += [violation.get("quotaId") for violation in tables(detail.get("violations"))]
        if (delay := seconds(detail.get("retryDelay"))) is not None:
            retry_after_s = max(delay, retry_after_s or 0)
    return Rejection(status, words(error.get("message", body)), words(*labels), retry_after_s)


def read_reply(body: Any, failures: Failures) -> Reply:
    document = table(body)
    usage = table(document.get("usageMetadata"))
    thoughts = count(usage.get("thoughtsTokenCount")) or 0
    text = ""
    finish: Finish
    if candidates := tables(document.get("candidates")):
        parts = tables(table(candidates[0].get("content")).get("parts"))
        text = "".join(words(part.get("text")) for part in parts if not part.get("thought"))
        finish = _FINISHES.get(words(candidates[0].get("finishReason")), "refused")
    elif table(document.get("promptFeedback")).get("blockReason"):
        finish = "refused"
    elif thoughts:
        finish = "length"
    else:
        raise failures.garbled(f"no candidates in {body}" if document else words(body) or "empty")
    prompt = count(usage.get("promptTokenCount"))
    # A count of zero is left out, so only text with no count is a gap.
    visible = count(usage.get("candidatesTokenCount")) or 0
    if prompt and text and not visible:
        visible = (count(usage.get("totalTokenCount")) or 0) - prompt - thoughts
    if not prompt or (text and visible <= 0):
        raise failures.uncounted()
    hidden = failures.key.hidden_in_reply
    served = hidden(words(document.get("modelVersion")))
    return Reply(hidden(text), prompt, visible, thoughts, finish, served)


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
