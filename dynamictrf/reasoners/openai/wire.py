"""OpenAI and compatible servers, through the official SDK."""

import os
from base64 import b64encode
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import aiohttp
import httpx2
import openai
import orjson
from openai.types import Batch

from dynamictrf.console import notice
from dynamictrf.reasoners.base import (
    CLOCKS_DIFFER_S,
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
from dynamictrf.reasoners.failures import Failures, Rejection, UncountedError, retry_after
from dynamictrf.reasoners.providers import Key, endpoint, is_official
from dynamictrf.reasoners.streaming import (
    Bodies,
    Heard,
    StreamingReasoner,
    connection_limits,
    connection_timeout,
    events,
    receive,
)
from dynamictrf.reasoners.tokens import left_by_cut, prompt_was_cut, split_thinking, thinking_share
from dynamictrf.settings.model import Model

# Compatible servers have their own words. Any other reason, or none, is a reply broken off.
_FINISHES: dict[str, Finish] = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("complete", "tool_calls", "function_call"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "model_length", "repetition"), "length"),
    **dict.fromkeys(("content_filter", "refusal", "safety", "recitation", "sensitive"), "refused"),
}
_STREAMING = b'"stream":true,"stream_options":{"include_usage":true}'
_MOST_CHARACTERS_A_TOKEN = 7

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
    limit = table(fields.get("metadata")).get("limit_source")
    labels = words(fields.get("type"), fields.get("code"), fields.get("param"), limit)
    return Rejection(status, words(message), labels, retry_after_s)


def read_reply(body: Any, failures: Failures) -> Reply:
    document = table(body)
    choices = tables(document.get("choices"))
    if not choices:
        # Gateways report a failure upstream inside an HTTP 200.
        if status := _status_inside(document):
            raise failures.rejected(rejection(status, body))
        raise failures.garbled(f"no choices in {body}" if document else words(body) or "empty")
    reason, message = words(choices[0].get("finish_reason")).lower(), choices[0].get("message")
    if not isinstance(message, dict):
        raise failures.garbled(f"no message in {choices[0]}")
    refusal = words(message.get("refusal"))
    thought, text = split_thinking(_text(message.get("content")) or refusal)
    usage, reply = table(document.get("usage")), None
    if tokens := _tokens(usage, thought + _thought(message), text):
        details = table(usage.get("prompt_tokens_details"))
        hits = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
        cached = min(count(hits) or 0, tokens[0])
        cache_written = min(count(details.get("cache_write_tokens")) or 0, tokens[0] - cached)
        reply = Reply(text, *tokens, "stop", words(document.get("model")), cached, cache_written)
    return failures.finished(reply, "refusal" if refusal and reason else reason, _FINISHES)


def _status_inside(document: Document) -> int | None:
    code = table(document.get("error")).get("code")
    status = int(code) if isinstance(code, str) and code.isdecimal() else count(code) or 0
    return status if 400 <= status < 600 else None


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    if content is None:
        return ""
    return "".join(
        words(part.get("text")) for part in tables(content) if part.get("type") == "text"
    )


def _thought(message: Document) -> str:
    thought = message.get("reasoning_content") or message.get("reasoning")
    if isinstance(thought, str):
        return thought
    if not (parts := tables(message.get("content"))):
        return ""
    return "".join(
        _text(p.get("thinking") or p.get("text")) for p in parts if p.get("type") == "thinking"
    )


def _tokens(usage: Document, thought: str, text: str) -> tuple[int, int, int] | None:
    """Input, visible and reasoning tokens."""
    prompt, completion = count(usage.get("prompt_tokens")), count(usage.get("completion_tokens"))
    if not prompt or completion is None:
        return None
    details = table(usage.get("completion_tokens_details"))
    reasoning = count(details.get("reasoning_tokens") or usage.get("reasoning_tokens")) or 0
    # OpenAI counts reasoning inside the completion. Some servers count it beside, or only in all.
    beside = (count(usage.get("total_tokens")) or 0) - prompt - completion
    if beside > 0 or reasoning > completion:
        return prompt, completion, max(beside, reasoning)
    reasoning = reasoning or max(0, thinking_share(completion, thought, text))
    return prompt, completion - reasoning, reasoning


def _joined(chunks: list[Any], failures: Failures) -> Document:
    """The completion that a stream's chunks add up to."""
    texts: list[str] = []
    others: list[Document] = []  # the deltas that are more than a piece of text
    usage = reason = None
    for chunk in chunks:
        if not isinstance(chunk, dict):
            raise failures.garbled(words(chunk))
        if chunk.get("error"):
            said = rejection(_status_inside(chunk) or 500, chunk)
            raise failures.rejected(said, begun=bool(texts))
        usage = chunk.get("usage") or usage
        choices = chunk.get("choices")
        if choices and isinstance(choices, list) and isinstance(choice := choices[0], dict):
            reason = choice.get("finish_reason") or reason
            delta = choice.get("delta")
            if isinstance(delta, dict) and len(delta) == 1 and type(delta.get("content")) is str:
                texts.append(delta["content"])
            else:
                others.append(delta := table(delta))
                texts.append(_text(delta.get("content")))
    message = {
        "content": "".join(texts),
        "reasoning": "".join(map(_thought, others)),
        "refusal": "".join(
            delta["refusal"] for delta in others if type(delta.get("refusal")) is str
        ),
    }
    named: Document = next((chunk for chunk in chunks if chunk.get("model")), {})
    choices = [{"message": message, "finish_reason": reason}] if texts else []
    return named | {"choices": choices, "usage": usage}


class OpenAIReasoner(StreamingReasoner):
    def __init__(self, model: Model, key: Key) -> None:
        super().__init__(model, key)
        self._http = http_client(model)
        self._client = open_client(model, key, self._http)
        self._first: httpx2.Request | None = None
        self._url = f"{endpoint(model)}/chat/completions"
        self._bodies = Bodies(partial(request_body, model), _STREAMING)

    async def _send(self, message: Message, heard: Heard, *, stream: bool) -> Reply:
        with classified(self._failures):
            response = await self._post(self._bodies.of(message, stream=stream))
            body = await receive(response, heard, self._failures, b"[DONE]")
        if not response.is_success:
            said = rejection(response.status_code, parse(body), retry_after(response.headers))
            raise self._failures.rejected(said)
        chunks = events(body)
        document = _joined(chunks, self._failures) if chunks else parse(body)
        try:
            reply = read_reply(document, self._failures)
        except UncountedError:
            if not chunks or self._streams:
                raise
            if "usage" in chunks[0]:  # It knows `stream_options`, so asking again may not help.
                self._streams = False
                raise
            raise self._stop_streaming() from None
        if prompt_was_cut(message.text, reply.input_tokens):
            await self._refuse_if_cut(message, reply, document)
        return reply

    async def close(self) -> None:
        await self._client.close()
        await self._http.aclose()

    async def _post(self, body: bytes) -> httpx2.Response:
        """Building a request takes the SDK a third of a call's CPU, and only the body differs.
        So later ones are copies of its first, sent through its own HTTP client."""
        if first := self._first:
            request = httpx2.Request(
                "POST", first.url, headers=first.headers, content=body, extensions=first.extensions
            )
            return await self._http.send(request, stream=True)
        response: Any = await self._client.post(
            self._url,
            content=body,
            cast_to=httpx2.Response,
            stream=True,
            stream_cls=openai.AsyncStream[object],
        )
        if not self._first:
            self._first = response.request
            response.request.headers.pop("Content-Length")
            # It promises to keep the connection, and hangs up after a stream, under the next call.
            if response.headers.get("Server") == "llama.cpp":
                response.request.headers["Connection"] = "close"
                self._http = http_client(self._model)
        return cast(httpx2.Response, response)

    def _stop_streaming(self) -> CallError:
        said = "The server's streams have no token counts, so replies are asked for whole."
        if self._streams is None:
            notice(f"{said} To do so from the first call, set model.stream = false.")
        self._streams = False
        return CallError(Fault.TRANSIENT, said, maybe_billed=True)

    async def _refuse_if_cut(self, message: Message, reply: Reply, document: Document) -> None:
        """A count that looks like a cut may be chance, with a tokenizer unlike the usual ones."""
        read = reply.input_tokens
        if is_official(self._model):
            return
        if contexts := await self._ollama_contexts():
            cut = any(read in left_by_cut(context) for context in contexts)
        else:
            ollama = document.get("system_fingerprint") == "fp_ollama"
            cut = ollama or len(message.text) > _MOST_CHARACTERS_A_TOKEN * read
        if cut:
            raise CallError(
                Fault.PROMPT,
                f"The server cut the prompt to {read:,} tokens, so the model did not see the graph."
                " Give it a larger context: for Ollama, restart it with a higher "
                "OLLAMA_CONTEXT_LENGTH.",
                maybe_billed=True,
                reply=reply,
            )

    async def _ollama_contexts(self) -> list[int]:
        """Those of the models that it has loaded. Any other server has none to tell."""
        url = endpoint(self._model).removesuffix("/v1") + "/api/ps"
        with suppress(CallError), classified(self._failures):
            response = await self._client.get(
                url, cast_to=httpx2.Response, options={"timeout": self._model.timeout_s / 10}
            )
            loaded = tables(table(parse(response.content)).get("models"))
            return [context for m in loaded if (context := count(m.get("context_length")))]
        return []


class OpenAIBatches:
    max_calls = 50_000
    max_bytes = 190_000_000

    def __init__(self, model: Model, key: Key) -> None:
        self._model = model
        self._failures = Failures(model, key)
        self._client = open_client(model, key, http_client(model))

    def lines(self, call_ids: Sequence[str], message: Message) -> list[bytes]:
        body = orjson.Fragment(request_body(self._model, message))
        call = {"method": "POST", "url": "/v1/chat/completions", "body": body}
        return [orjson.dumps({"custom_id": call_id, **call}) + b"\n" for call_id in call_ids]

    def result(self, line: Document) -> tuple[str, Result]:
        call_id, response = words(line.get("custom_id")), table(line.get("response"))
        if table(line.get("error")).get("code") in _NEVER_RAN:
            return call_id, self._failures.never_ran()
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

    async def find(self, tag: str, since: float, calls: int, known: Collection[str]) -> str | None:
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
                if batch.get("created_at", since) < since - CLOCKS_DIFFER_S:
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
        labels = words(first.code, first.param)
        return self._failures.rejected(Rejection(400, words(first.message), labels))


def http_client(model: Model) -> httpx2.AsyncClient:
    return openai.DefaultAioHttpClient(follow_redirects=False, limits=connection_limits(model))


def open_client(model: Model, key: Key, http: httpx2.AsyncClient) -> openai.AsyncOpenAI:
    """A client that never retries, follows no redirect, and leaves timing a call to its caller."""
    return openai.AsyncOpenAI(
        api_key=key.value,
        base_url=endpoint(model),
        max_retries=0,
        timeout=connection_timeout(model),
        default_headers=_headers(model, key),
        http_client=http,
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
