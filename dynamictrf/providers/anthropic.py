"""Claude, through Anthropic's SDK."""

import asyncio
import os
import re
from collections.abc import Collection, Sequence
from contextlib import aclosing, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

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
    ServerFacts,
    State,
    as_count,
    as_dict,
    as_dicts,
    as_text,
    merged,
    output_lines,
    parse,
)
from dynamictrf.providers.failures import Failures, Rejection
from dynamictrf.providers.opening import Key
from dynamictrf.providers.streaming import (
    OnData,
    StreamingReasoner,
    drain,
    events,
    most_connections,
    receive,
    sdk_errors,
    sdk_timeout,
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
_LAST_EVENT = re.compile(rb'"type": ?"message_stop"[^}]*\}.*\n')
_BATCHES = "/v1/messages/batches"


def request_body(model: Model, message: Message) -> Document:
    """Build the Messages request for one sample."""
    content: list[Document] = [{"type": "text", "text": message.text}]
    if message.cache and "cache_control" not in model.extra:
        content[0]["cache_control"] = {"type": "ephemeral"}
    if message.png is not None:
        source = {"type": "base64", "media_type": "image/png", "data": message.png_base64}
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
    return merged(fields, model.extra)


def rejection(status: int | None, body: Any, retry_after_s: float | None = None) -> Rejection:
    """Read an error. One inside a stream or a batch has no `status` of its own."""
    error = as_dict(body).get("error") or body
    fields = as_dict(error)
    labels = as_text(fields.get("type"), as_dict(fields.get("details")).get("error_code"))
    status = status or _STATUSES.get(as_text(fields.get("type")), 500)
    return Rejection(status, as_text(fields.get("message") or error), labels, retry_after_s)


def read_reply(body: Any, failures: Failures) -> Reply:
    """Turn Claude's message into a reply, or raise `CallError` if it is unfit to keep."""
    document = as_dict(body)
    if not isinstance(document.get("content"), list):
        raise failures.garbled(f"no content in {body}" if document else as_text(body) or "empty")
    blocks, usage = as_dicts(document["content"]), as_dict(document.get("usage"))
    text = "".join(as_text(block.get("text")) for block in blocks)
    thought = "".join(as_text(block.get("thinking")) for block in blocks)
    cached = as_count(usage.get("cache_read_input_tokens")) or 0
    cache_written = as_count(usage.get("cache_creation_input_tokens")) or 0
    fresh, written = as_count(usage.get("input_tokens")), as_count(usage.get("output_tokens"))
    reason = as_text(document.get("stop_reason"))
    if fresh is None or written is None or not fresh + cached + cache_written:
        return failures.finished(None, reason, _FINISHES)
    thinking = as_count(as_dict(usage.get("output_tokens_details")).get("thinking_tokens"))
    thinking = min(written, thinking or thinking_share(written, thought, text))
    if reason == "schema_enforcement_failed":
        text = ""
    read, served = fresh + cached + cache_written, as_text(document.get("model"))
    tier = "fast" if usage.get("speed") == "fast" else as_text(usage.get("service_tier"))
    visible = written - thinking
    reply = Reply(text, read, visible, thinking, "stop", served, cached, cache_written, tier)
    return failures.finished(reply, reason, _FINISHES)


def _join_events(stream: list[Any], failures: Failures) -> Document:
    """Put a stream's events together into the message that they were cut from."""
    message: Document = {}
    usage: Document = {}
    blocks = []
    for place, event in enumerate(stream):
        if not isinstance(event, dict):
            raise failures.garbled(as_text(event))
        if event.get("error") or event.get("type") == "error":
            raise failures.rejected(rejection(None, event), begun=place > 0)
        message = as_dict(event.get("message")) or message
        delta = as_dict(event.get("delta") or event.get("content_block"))
        blocks.append(delta)
        # The counts are running totals, and those at the start hold no output yet.
        if delta.get("stop_reason") or "usage" in event:
            message["stop_reason"] = delta.get("stop_reason") or message.get("stop_reason")
            usage |= {name: n for name, n in as_dict(event.get("usage")).items() if n is not None}
    usage = as_dict(message.get("usage")) | {"output_tokens": None} | usage
    return message | {"content": blocks, "usage": usage}


class AnthropicReasoner(StreamingReasoner):
    """Asks Claude through the Messages API."""

    def __init__(self, model: Model, key: Key, facts: ServerFacts | None = None) -> None:
        super().__init__(model, key, facts)
        self._client = open_client(model, key)

    async def _send(self, message: Message, on_data: OnData, *, stream: bool) -> Reply:
        fields = request_body(self._model, message) | ({"stream": True} if stream else {})
        with classified(self._failures):
            response: Any = await self._client.post(
                "/v1/messages",
                content=orjson.dumps(fields),
                cast_to=httpx2.Response,
                stream=True,
                stream_cls=anthropic.AsyncStream[object],
            )
            async with aclosing(response):
                chunks = response.aiter_bytes()
                body = await receive(chunks, on_data, self._failures, _LAST_EVENT)
                await drain(chunks)
        parts = events(body)
        whole = _join_events(parts, self._failures) if parts else parse(body)
        return read_reply(whole, self._failures)

    async def close(self) -> None:
        await self._client.close()


class AnthropicBatches:
    """A `BatchService` for Message Batches, which have no name and no input file.

    A job's tag goes into its calls' ids as a short prefix, the mark, which only its results show.
    """

    max_calls = 100_000
    max_bytes = 64_000_000  # The service takes 256 MB, but this must go up within `timeout_s`.

    def __init__(self, model: Model, key: Key) -> None:
        self._model = model
        self._failures = Failures(model, key)
        self._client = open_client(model, key)
        self._marks: dict[str, str | None] = {}  # of the ended jobs that were looked into

    def lines(self, call_ids: Sequence[str], message: Message) -> list[bytes]:
        params = request_body(self._model, message)
        return [orjson.dumps({"custom_id": name, "params": params}) + b"\n" for name in call_ids]

    def result(self, line: Document) -> tuple[str, Result]:
        call_id, result = (
            as_text(line.get("custom_id")).partition("_")[2],
            as_dict(line.get("result")),
        )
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
        return as_text(self._document(response, "id")["id"])

    async def find(self, tag: str, since: float, calls: int, known: Collection[str]) -> str | None:
        """Look into each recent job of this size. One that has no results yet may be the one."""
        found = None
        for batch in await self._made_since(since - CLOCKS_DIFFER_S):
            size = sum(as_count(n) or 0 for n in as_dict(batch.get("request_counts")).values())
            job = as_text(batch.get("id"))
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
            expired = as_dict(batch.get("request_counts")).get("expired")
            state: State = "expired" if expired else "completed"
            return Job("cancelled" if batch.get("cancel_initiated_at") else state, (job,))
        return None

    async def download(self, file: str) -> bytes | None:
        """Fetch a job's results. Its `results_url` would take the key past a gateway."""
        with classified(self._failures), suppress(anthropic.NotFoundError):
            path = f"{_BATCHES}/{file}/results"
            return (await self._client.get(path, cast_to=httpx2.Response)).content
        return None

    async def delete(self, file: str) -> None:
        """Do nothing, since no file was uploaded."""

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
                listed = as_dicts(page["data"])  # newest first
                recent = [batch for batch in listed if _created(batch) >= since]
            batches += recent
            if not (recent and recent == listed and page.get("has_more")):
                return batches

    async def _mark_of(self, job: str) -> str | None:
        if not self._marks.get(job):
            lines = output_lines((await self.download(job) or b"").partition(b"\n")[0])
            self._marks[job] = (
                as_text(lines[0].get("custom_id")).partition("_")[0] if lines else None
            )
        return self._marks[job]

    def _document(self, response: httpx2.Response, field: str) -> Document:
        document = as_dict(parse(response.content))
        if document.get(field) is None:
            raise self._failures.garbled(response.text)
        return document


def _mark(tag: str) -> str:
    return digest_bytes(tag.encode())[:12]


def _created(batch: Document) -> float:
    return datetime.fromisoformat(as_text(batch.get("created_at"))).timestamp()


def _batch_body(path: Path, mark: str) -> bytes:
    """Build the request that creates a batch, with the mark before each call's id."""
    with path.open("rb") as lines:
        calls = [orjson.loads(line) for line in lines]
    marked = [call | {"custom_id": f"{mark}_{call['custom_id']}"} for call in calls]
    return orjson.dumps({"requests": marked})


def open_client(model: Model, key: Key) -> anthropic.AsyncAnthropic:
    """Open an SDK client that never retries, follows no redirect, and times only connecting."""
    # The SDK takes these from the environment, where they are meant for Anthropic alone.
    lines = "" if model.official else os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "")
    names = (line.partition(":")[0].strip() for line in lines.splitlines())
    headers: dict[str, Any] = dict.fromkeys(names, anthropic.omit)
    return anthropic.AsyncAnthropic(
        api_key=key.value,
        base_url=model.endpoint.removesuffix("/v1"),
        max_retries=0,
        timeout=sdk_timeout(model),
        default_headers=headers | {"Authorization": f"Bearer {key.value}"},
        open_telemetry=False,
        http_client=anthropic.DefaultAioHttpClient(
            follow_redirects=False, limits=httpx2.Limits(max_connections=most_connections(model))
        ),
    )


classified = partial(sdk_errors, anthropic, rejection)
