"""OpenAI and compatible servers, through the official SDK."""

import os
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import aiohttp
import httpx2
import openai
import orjson
from openai.types import Batch

from dynamictrf.reasoners.base import (
    CallError,
    Document,
    Fault,
    Finish,
    Job,
    Message,
    Reply,
    Result,
    State,
    count,
    parse,
    table,
    tables,
    words,
)
from dynamictrf.reasoners.failures import Failures, Rejection, retry_after
from dynamictrf.reasoners.providers import Key, endpoint, is_official
from dynamictrf.settings.model import Model

_FINISHES: dict[str, Finish] = {"length": "length", "content_filter": "refused"}
_ABANDONED = ("error", "abort")

_CONNECT_TIMEOUT_S = 10
# The SDK describes this machine in headers that no server needs, and each costs time on every call.
_PLATFORM_HEADERS = [
    f"X-Stainless-{name}"
    for name in ("Lang", "Package-Version", "OS", "Arch", "Runtime", "Runtime-Version", "Async")
]

_ENDED: dict[str, State] = {
    "completed": "completed",
    "expired": "expired",
    "cancelled": "cancelled",
    "failed": "failed",
}
_NEVER_RAN = ("batch_expired", "batch_cancelled")
_QUEUE_FULL = "token_limit_exceeded"
_CLOCKS_DIFFER_S = 24 * 3600


def request_body(model: Model, message: Message) -> bytes:
    content: str | list[Document] = message.text
    if message.png is not None:
        url = "data:image/png;base64," + b64encode(message.png).decode()
        content = [
            {"type": "image_url", "image_url": {"url": url, "detail": model.image_detail}},
            {"type": "text", "text": message.text},
        ]
    # OpenAI's reasoning models refuse the old name; Ollama and others ignore the new one.
    usual_cap = "max_completion_tokens" if is_official(model) else "max_tokens"
    fields = {
        "model": model.name,
        "messages": [{"role": "user", "content": content}],
        "temperature": model.temperature,
        "top_p": model.top_p,
        "reasoning_effort": model.reasoning_effort,
        model.max_tokens_field or usual_cap: model.max_tokens,
    }
    return orjson.dumps(model.extra | {k: v for k, v in fields.items() if v is not None})


def rejection(status: int, body: Any, retry_after_s: float | None = None) -> Rejection:
    """OpenAI nests the error; vLLM has it at the top, Ollama as a string, FastAPI as `detail`."""
    if isinstance(body, list) and body:
        body = body[0]
    error = table(body).get("error") or body
    fields = table(error)
    message = fields.get("message") or fields.get("detail") or error
    labels = words(fields.get("type"), fields.get("code"), fields.get("param"))
    return Rejection(status, words(message), labels, retry_after_s)


def read_reply(body: Any, failures: Failures) -> Reply:
    document = table(body)
    choices = tables(document.get("choices"))
    if not choices:
        # Gateways report a failure upstream inside an HTTP 200.
        if 400 <= (status := count(table(document.get("error")).get("code")) or 0) < 600:
            raise failures.rejected(rejection(status, body))
        raise failures.garbled(f"no choices in {body}" if document else words(body) or "empty")
    reason, message = words(choices[0].get("finish_reason")), choices[0].get("message")
    if reason in _ABANDONED or not isinstance(message, dict):
        raise failures.garbled(f"no finished message in {choices[0]}")
    refusal = words(message.get("refusal"))
    text = _text(message.get("content")) or refusal
    tokens = _tokens(table(document.get("usage")))
    if tokens is None or (text and not any(tokens[1:])):
        raise failures.uncounted()
    return Reply(
        failures.key.hidden_in_reply(text),
        *tokens,
        finish="refused" if refusal else _FINISHES.get(reason, "stop"),
        served_model=failures.key.hidden_in_reply(words(document.get("model"))),
    )


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "".join(
        words(part.get("text")) for part in tables(content) if part.get("type") == "text"
    )


def _tokens(usage: Document) -> tuple[int, int, int] | None:
    """Input, visible and reasoning tokens."""
    prompt, completion = count(usage.get("prompt_tokens")), count(usage.get("completion_tokens"))
    if not prompt or completion is None:
        return None
    reasoning = count(table(usage.get("completion_tokens_details")).get("reasoning_tokens")) or 0
    # OpenAI counts reasoning inside the completion. Some servers count it beside, or only in all.
    beside = (count(usage.get("total_tokens")) or 0) - prompt - completion
    if beside > 0 or reasoning > completion:
        return prompt, completion, max(beside, reasoning)
    return prompt, completion - reasoning, reasoning


class OpenAIReasoner:
    samples_per_call = 1  # `n` sums the usage over its choices, and recent models refuse it.

    def __init__(self, model: Model, key: Key) -> None:
        self._model = model
        self._failures = Failures(model, key)
        self._client = open_client(model, key)
        self._url = f"{endpoint(model)}/chat/completions"  # A relative one is parsed twice a call.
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


class OpenAIBatches:
    max_calls = 50_000
    max_bytes = 190_000_000

    def __init__(self, model: Model, key: Key) -> None:
        self._model = model
        self._failures = Failures(model, key)
        self._client = open_client(model, key)

    def lines(self, call_ids: Sequence[str], message: Message) -> list[bytes]:
        body = orjson.Fragment(request_body(self._model, message))
        call = {"method": "POST", "url": "/v1/chat/completions", "body": body}
        return [orjson.dumps({"custom_id": call_id, **call}) + b"\n" for call_id in call_ids]

    def result(self, line: Document) -> tuple[str, Result]:
        call_id, response = words(line.get("custom_id")), table(line.get("response"))
        if table(line.get("error")).get("code") in _NEVER_RAN:
            return call_id, CallError(Fault.TRANSIENT, "The batch ended before this call's turn.")
        status = count(response.get("status_code")) or 400
        if status != 200:
            return call_id, self._failures.rejected(rejection(status, response.get("body") or line))
        try:
            return call_id, read_reply(response.get("body"), self._failures)
        except CallError as error:
            return call_id, error

    async def upload(self, path: Path) -> str:
        with classified(self._failures), path.open("rb") as file:
            try:
                uploaded = await self._client.files.create(file=file, purpose="batch")
            except openai.NotFoundError:
                raise self._failures.no_batches() from None
        return self._failures.identifier(uploaded, "id")

    async def create(self, file: str, tag: str) -> str:
        with classified(self._failures):
            batch = await self._client.batches.create(
                input_file_id=file,
                endpoint="/v1/chat/completions",
                completion_window="24h",
                metadata={"dynamictrf": tag},
            )
        return self._failures.identifier(batch, "id")

    async def find(self, tag: str, since: float) -> str | None:
        """Only a list read to its end, or far enough back, shows that there is no such job."""
        cursor: dict[str, str] = {}
        while True:
            with classified(self._failures):
                response = await self._client.get(
                    "/batches",
                    options={"params": {"limit": 100, **cursor}},
                    cast_to=httpx2.Response,
                )
            page = table(parse(response.content))
            if "data" not in page:
                raise self._failures.garbled(response.text)
            batches = tables(page["data"])  # newest first
            for batch in batches:
                if table(batch.get("metadata")).get("dynamictrf") == tag:
                    return words(batch.get("id"))
                if batch.get("created_at", since) < since - _CLOCKS_DIFFER_S:
                    return None
            if not (batches and page.get("has_more")):
                return None
            cursor = {"after": batches[-1]["id"]}

    async def poll(self, job: str) -> Job | None:
        with classified(self._failures), suppress(openai.NotFoundError):
            batch = await self._client.batches.retrieve(job)
            state = _ENDED.get(self._failures.identifier(batch, "status"), "running")
            files = tuple(file for file in (batch.output_file_id, batch.error_file_id) if file)
            return Job(state, files, self._problem(batch), rest_is_free=state != "completed")
        return None

    async def download(self, file: str) -> bytes | None:
        with classified(self._failures), suppress(openai.NotFoundError):
            return (await self._client.files.content(file)).content
        return None

    async def delete(self, file: str) -> None:
        with classified(self._failures):
            await self._client.files.delete(file)

    async def close(self) -> None:
        await self._client.close()

    def _problem(self, batch: Batch) -> CallError | None:
        if not (batch.errors and batch.errors.data):
            return None
        first = batch.errors.data[0]
        status = 429 if first.code == _QUEUE_FULL else 400
        labels = words(first.code, first.param)
        return self._failures.rejected(Rejection(status, words(first.message), labels))


def open_client(model: Model, key: Key) -> openai.AsyncOpenAI:
    """A client that never retries, follows no redirect, and leaves timing a call to its caller."""
    connections = max(model.concurrency, 100)
    return openai.AsyncOpenAI(
        api_key=key.value,
        base_url=endpoint(model),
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
