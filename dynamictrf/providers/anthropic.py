"""Claude, through Anthropic's SDK."""

import asyncio
import os
from base64 import b64encode
from collections.abc import Collection, Iterator, Sequence
from contextlib import aclosing, contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import aiohttp
import anthropic
import httpx2
import orjson

from dynamictrf.digest import digest_bytes
from dynamictrf.providers.base import (
    CLOCKS_DIFFER_S,
    UNDECIDED,
    CallError,
    Document,
    Finish,
    Job,
    Message,
    Reply,
    Result,
    State,
    count,
    merged,
    output_lines,
    parse,
    table,
    tables,
    words,
)
from dynamictrf.providers.failures import Failures, Rejection, retry_after
from dynamictrf.providers.opening import Key, endpoint, is_official
from dynamictrf.providers.streaming import (
    Bodies,
    Heard,
    StreamingReasoner,
    connection_limits,
    connection_timeout,
    events,
    receive,
)
from dynamictrf.providers.tokens import thinking_share
from dynamictrf.settings.model import Model

_FINISHES: dict[str, Finish] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refused",
    "schema_enforcement_failed": "refused",  # The model gave no answer that fits the schema.
}
# Inside a stream or a batch, an error has only its type.
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "timeout_error": 504,
    "overloaded_error": 529,
}
_LAST_EVENT = b'"message_stop"'
_BATCHES = "/v1/messages/batches"


def request_body(model: Model, message: Message) -> bytes:
    content: list[Document] = [{"type": "text", "text": message.text}]
    if message.png is not None:
        data = b64encode(message.png).decode()
        source = {"type": "base64", "media_type": "image/png", "data": data}
        content.insert(0, {"type": "image", "source": source})
    fields: Document = {
        "model": model.name,
        "max_tokens": model.max_tokens,
        "messages": [{"role": "user", "content": content}],
    }
    output: Document = {"effort": model.reasoning_effort} if model.reasoning_effort else {}
    if message.schema:
        # The SDK moves constraints that Claude refuses, such as `minimum`, into descriptions.
        schema = anthropic.transform_schema(orjson.loads(message.schema))
        output["format"] = {"type": "json_schema", "schema": schema}
    if output:
        fields["output_config"] = output
    return orjson.dumps(merged(fields, model.extra))


def rejection(status: int | None, body: Any, retry_after_s: float | None = None) -> Rejection:
    error = table(body).get("error") or body
    fields = table(error)
    labels = words(fields.get("type"), table(fields.get("details")).get("error_code"))
    status = status or _STATUSES.get(words(fields.get("type")), 500)
    return Rejection(status, words(fields.get("message") or error), labels, retry_after_s)


def read_reply(body: Any, failures: Failures) -> Reply:
    document = table(body)
    if not isinstance(document.get("content"), list):
        raise failures.garbled(f"no content in {body}" if document else words(body) or "empty")
    blocks, usage = tables(document["content"]), table(document.get("usage"))
    text = "".join(words(block.get("text")) for block in blocks)
    thought = "".join(words(block.get("thinking")) for block in blocks)
    cached = count(usage.get("cache_read_input_tokens")) or 0
    cache_written = count(usage.get("cache_creation_input_tokens")) or 0
    fresh, written = count(usage.get("input_tokens")), count(usage.get("output_tokens"))
    reason = words(document.get("stop_reason"))
    if fresh is None or written is None or not fresh + cached + cache_written:
        return failures.finished(None, reason, _FINISHES)
    thinking = count(table(usage.get("output_tokens_details")).get("thinking_tokens"))
    thinking = min(written, thinking or thinking_share(written, thought, text))
    if reason == "schema_enforcement_failed":
        text = ""
    read, served = fresh + cached + cache_written, words(document.get("model"))
    reply = Reply(text, read, written - thinking, thinking, "stop", served, cached, cache_written)
    return failures.finished(reply, reason, _FINISHES)


def _joined(stream: list[Any], failures: Failures) -> Document:
    """The message that a stream's events add up to."""
    message: Document = {}
    usage: Document = {}
    blocks = []
    for place, event in enumerate(map(table, stream)):
        if not event:
            raise failures.garbled(words(stream[place]))
        if "error" in event:
            raise failures.rejected(rejection(None, event), begun=place > 0)
        message = table(event.get("message")) or message
        delta = table(event.get("delta") or event.get("content_block"))
        blocks.append(delta)
        # The counts are running totals, and those at the start hold no output yet.
        if delta.get("stop_reason") or "usage" in event:
            message["stop_reason"] = delta.get("stop_reason") or message.get("stop_reason")
            usage |= {name: n for name, n in table(event.get("usage")).items() if n is not None}
    usage = table(message.get("usage")) | {"output_tokens": None} | usage
    return message | {"content": blocks, "usage": usage}


class AnthropicReasoner(StreamingReasoner):
    def __init__(self, model: Model, key: Key) -> None:
        super().__init__(model, key)
        self._client = open_client(model, key)
        self._bodies = Bodies(partial(request_body, model), b'"stream":true')

    async def _send(self, message: Message, heard: Heard, *, stream: bool) -> Reply:
        with classified(self._failures):
            response: Any = await self._client.post(
                "/v1/messages",
                content=self._bodies.of(message, stream=stream),
                cast_to=httpx2.Response,
                stream=True,
                stream_cls=anthropic.AsyncStream[object],
            )
            async with aclosing(response):
                body = await receive(response.aiter_bytes(), heard, self._failures, _LAST_EVENT)
        parts = events(body)
        return read_reply(_joined(parts, self._failures) if parts else parse(body), self._failures)

    async def close(self) -> None:
        await self._client.close()


class AnthropicBatches:
    """A batch has no name and no input file. Its tag goes into its calls' ids, which only the
    results show."""

    max_calls = 100_000
    max_bytes = 64_000_000  # The service takes 256 MB, but this must go up within `timeout_s`.

    def __init__(self, model: Model, key: Key) -> None:
        self._model = model
        self._failures = Failures(model, key)
        self._client = open_client(model, key)
        self._marks: dict[str, str | None] = {}  # of the ended jobs that were looked into

    def lines(self, call_ids: Sequence[str], message: Message) -> list[bytes]:
        params = orjson.Fragment(request_body(self._model, message))
        return [orjson.dumps({"custom_id": name, "params": params}) + b"\n" for name in call_ids]

    def result(self, line: Document) -> tuple[str, Result]:
        call_id, result = words(line.get("custom_id")).partition("_")[2], table(line.get("result"))
        if result.get("type") in ("expired", "canceled"):
            return call_id, self._failures.never_ran()
        if result.get("type") == "errored":
            return call_id, self._failures.rejected(rejection(None, result.get("error")))
        try:
            return call_id, read_reply(result.get("message"), self._failures)
        except CallError as error:
            return call_id, error

    async def upload(self, path: Path) -> str:
        return str(path)

    async def create(self, file: str, tag: str) -> str:
        body = await asyncio.to_thread(_batch_body, Path(file), _mark(tag))
        with classified(self._failures):
            try:
                response = await self._client.post(_BATCHES, content=body, cast_to=httpx2.Response)
            except anthropic.NotFoundError:
                raise self._failures.no_batches() from None
        return words(self._document(response, "id")["id"])

    async def find(self, tag: str, since: float, calls: int, known: Collection[str]) -> str | None:
        """Any job of this size and time may be the one, until its results show otherwise."""
        found = None
        for batch in await self._made_since(since - CLOCKS_DIFFER_S):
            size = sum(count(n) or 0 for n in table(batch.get("request_counts")).values())
            job = words(batch.get("id"))
            if size != calls or job in known or batch.get("archived_at"):
                continue
            if batch.get("processing_status") != "ended" or not await self._mark_of(job):
                found = UNDECIDED
            elif self._marks[job] == _mark(tag):
                return job
        return found

    async def poll(self, job: str) -> Job | None:
        with classified(self._failures), suppress(anthropic.NotFoundError):
            response = await self._client.get(f"{_BATCHES}/{job}", cast_to=httpx2.Response)
            batch = self._document(response, "processing_status")
            if batch["processing_status"] != "ended":
                return Job("running")
            expired = table(batch.get("request_counts")).get("expired")
            state: State = "expired" if expired else "completed"
            return Job("cancelled" if batch.get("cancel_initiated_at") else state, (job,))
        return None

    async def download(self, file: str) -> bytes | None:
        """The job's `results_url` is not used, since it would take the key past a gateway."""
        with classified(self._failures), suppress(anthropic.NotFoundError):
            path = f"{_BATCHES}/{file}/results"
            return (await self._client.get(path, cast_to=httpx2.Response)).content
        return None

    async def delete(self, file: str) -> None:
        """Nothing was uploaded."""

    async def close(self) -> None:
        await self._client.close()

    async def _made_since(self, since: float) -> list[Document]:
        batches: list[Document] = []
        while True:
            cursor = {"after_id": batches[-1].get("id")} if batches else {}
            with classified(self._failures):
                response = await self._client.get(
                    _BATCHES, options={"params": {"limit": 1000, **cursor}}, cast_to=httpx2.Response
                )
                page = self._document(response, "data")
                listed = tables(page["data"])  # newest first
                recent = [batch for batch in listed if _created(batch) >= since]
            batches += recent
            if not (recent and recent == listed and page.get("has_more")):
                return batches

    async def _mark_of(self, job: str) -> str | None:
        if not self._marks.get(job):
            lines = output_lines((await self.download(job) or b"").partition(b"\n")[0])
            self._marks[job] = words(lines[0].get("custom_id")).partition("_")[0] if lines else None
        return self._marks[job]

    def _document(self, response: httpx2.Response, field: str) -> Document:
        document = table(parse(response.content))
        if document.get(field) is None:
            raise self._failures.garbled(response.text)
        return document


def _mark(tag: str) -> str:
    return digest_bytes(tag.encode())[:12]


def _created(batch: Document) -> float:
    return datetime.fromisoformat(words(batch.get("created_at"))).timestamp()


def _batch_body(path: Path, mark: str) -> bytes:
    opening = b'{"custom_id":"'
    marked = opening + mark.encode() + b"_"
    with path.open("rb") as lines:
        requests = b",".join(marked + line.removeprefix(opening) for line in lines)
    return b'{"requests":[' + requests + b"]}"


def open_client(model: Model, key: Key) -> anthropic.AsyncAnthropic:
    """A client that never retries, follows no redirect, and leaves timing a call to its caller."""
    # The SDK takes these from the environment, where they are meant for Anthropic alone.
    lines = "" if is_official(model) else os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "")
    names = (line.partition(":")[0].strip() for line in lines.splitlines())
    headers: dict[str, Any] = dict.fromkeys(names, anthropic.omit)
    return anthropic.AsyncAnthropic(
        api_key=key.value,
        base_url=endpoint(model).removesuffix("/v1"),
        max_retries=0,
        timeout=connection_timeout(model),
        default_headers=headers | {"Authorization": f"Bearer {key.value}"},
        open_telemetry=False,
        http_client=anthropic.DefaultAioHttpClient(
            follow_redirects=False, limits=connection_limits(model)
        ),
    )


@contextmanager
def classified(failures: Failures) -> Iterator[None]:
    """The SDK's exceptions may quote the key, so none of them is chained."""
    try:
        yield
    except anthropic.APIStatusError as error:
        response = error.response
        said = rejection(error.status_code, parse(response.content), retry_after(response.headers))
        raise failures.rejected(said) from None
    except (anthropic.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError) as error:
        raise failures.unreachable(error) from None
    except ValueError as error:
        raise failures.garbled(str(error)) from None
