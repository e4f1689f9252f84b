"""Gemini, at its own API and on Vertex AI, through the official SDK."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp
import google.auth
import orjson
from google import genai
from google.auth.exceptions import GoogleAuthError, TransportError
from google.genai import errors, types
from yarl import URL

from dynamictrf.errors import UserError
from dynamictrf.providers.base import (
    CallError,
    Document,
    Fault,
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
    parse,
)
from dynamictrf.providers.failures import Failures, Rejection, retry_after, seconds
from dynamictrf.providers.opening import Key
from dynamictrf.providers.streaming import OnData, StreamingReasoner, events, receive
from dynamictrf.settings.model import Model

# Any other reason, such as OTHER or MALFORMED_RESPONSE, says nothing about the prompt.
_FINISHES: dict[str, Finish] = {
    "STOP": "stop",
    **dict.fromkeys(("MAX_TOKENS", "CONTINUATION"), "length"),
    **dict.fromkeys(("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "SPII"), "refused"),
    **dict.fromkeys(("PROHIBITED_CONTENT", "ESCALATION", "MODEL_ARMOR"), "refused"),
    **dict.fromkeys(("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"), "refused"),
}
_SUSPENDED = "PUP_LIMITED_DISABLED"

_ONE_REQUEST = types.GenerateContentConfig(
    automatic_continuation=False,
    automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
)
_LOG_IN = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."

_ENDED: dict[object, State] = {
    types.JobState.JOB_STATE_SUCCEEDED: "completed",
    types.JobState.JOB_STATE_PARTIALLY_SUCCEEDED: "completed",
    types.JobState.JOB_STATE_EXPIRED: "expired",
    types.JobState.JOB_STATE_CANCELLED: "cancelled",
    types.JobState.JOB_STATE_FAILED: "failed",
}
# Inside a batch, an error carries a gRPC code in place of an HTTP status.
_HTTP_STATUSES = {3: 400, 4: 504, 5: 404, 7: 403, 8: 429, 9: 400, 11: 400, 14: 503, 16: 401}


def request_settings(model: Model) -> Document:
    """Build the fields of a request that are the same for every message."""
    effort = model.reasoning_effort
    config = {
        "temperature": model.temperature,
        "topP": model.top_p,
        "maxOutputTokens": model.max_tokens,
        "thinkingConfig": {"thinkingLevel": effort.upper()} if effort else None,
    }
    ours = {"generationConfig": {k: v for k, v in config.items() if v is not None}}
    return merged(ours, model.extra)


def request_body(model: Model, message: Message) -> Document:
    """Build the request for one sample in a batch. For a live call, the SDK builds it."""
    parts: list[Document] = [{"text": message.text}]
    if message.png is not None:
        picture = {"mimeType": "image/png", "data": message.png_base64}
        parts.insert(0, {"inlineData": picture})
    fields = {"contents": [{"role": "user", "parts": parts}]} | request_settings(model)
    if message.schema:
        schema = orjson.loads(message.schema)
        output = {"responseMimeType": "application/json", "responseJsonSchema": schema}
        fields = merged(fields, {"generationConfig": output})
    return fields


def rejection(status: int, body: Any, retry_after_s: float | None = None) -> Rejection:
    """Read an error response, whose details may name a quota and a time to wait."""
    error = as_dict(as_dict(body).get("error") or body)
    labels = [error.get("status")]
    for detail in as_dicts(error.get("details")):
        labels += [detail.get("reason")]
        labels += [violation.get("quotaId") for violation in as_dicts(detail.get("violations"))]
        if (delay := seconds(detail.get("retryDelay"))) is not None:
            retry_after_s = max(delay, retry_after_s or 0)
    return Rejection(status, as_text(error.get("message", body)), as_text(*labels), retry_after_s)


def read_reply(body: Any, failures: Failures) -> Reply:
    """Turn a response into a reply, or raise `CallError` if it is unfit to keep."""
    document = as_dict(body)
    usage = as_dict(document.get("usageMetadata"))
    thoughts = as_count(usage.get("thoughtsTokenCount")) or 0
    text = ""
    if candidates := as_dicts(document.get("candidates")):
        parts = as_dicts(as_dict(candidates[0].get("content")).get("parts"))
        text = "".join(as_text(part.get("text")) for part in parts if not part.get("thought"))
        reason = as_text(candidates[0].get("finishReason"))
    elif blocked := as_dict(document.get("promptFeedback")).get("blockReason"):
        reason = _SUSPENDED if blocked == _SUSPENDED else "SAFETY"
    elif thoughts:
        reason = "MAX_TOKENS"
    else:
        raise failures.garbled(f"no candidates in {body}" if document else as_text(body) or "empty")
    prompt = as_count(usage.get("promptTokenCount"))
    # A count of zero is left out, so only text with no count is a gap.
    visible = as_count(usage.get("candidatesTokenCount")) or 0
    if prompt and text and not visible:
        visible = (as_count(usage.get("totalTokenCount")) or 0) - prompt - thoughts
    reply = None
    if prompt and (visible > 0 or not text):
        cached = min(as_count(usage.get("cachedContentTokenCount")) or 0, prompt)
        served, tier = as_text(document.get("modelVersion")), as_text(usage.get("serviceTier"))
        reply = Reply(text, prompt, visible, thoughts, "stop", served, cached, tier=tier)
    if reason == _SUSPENDED:
        raise CallError(
            Fault.SETUP,
            f"Google has limited or disabled this account under its use policy ({reason}).\n"
            "Settle that with Google, or use another account's key.",
            maybe_billed=True,
            reply=reply,
        )
    return failures.finished(reply, reason, _FINISHES)


def _join_chunks(chunks: list[Any], failures: Failures) -> Document:
    """Put a stream's chunks together into the response that they were cut from."""
    whole: Document = {}
    usage: Document = {}
    parts, reason = [], None
    for place, chunk in enumerate(chunks):
        if not isinstance(chunk, dict):
            raise failures.garbled(as_text(chunk))
        if error := as_dict(chunk.get("error")):
            status = as_count(error.get("code")) or 500
            raise failures.rejected(rejection(status, chunk), begun=place > 0)
        whole |= chunk
        usage |= as_dict(chunk.get("usageMetadata"))
        for candidate in as_dicts(chunk.get("candidates")):
            parts += as_dicts(as_dict(candidate.get("content")).get("parts"))
            reason = candidate.get("finishReason") or reason
    if "candidates" in whole:
        whole["candidates"] = [{"content": {"parts": parts}, "finishReason": reason}]
    return whole | {"usageMetadata": usage} if usage else whole


@dataclass
class _Stream:
    """The streamed call that a task is making. `_read_stream` fills in its body."""

    on_data: OnData
    failures: Failures
    body: bytes = b""


_current_stream: ContextVar[_Stream | None] = ContextVar("gemini_stream", default=None)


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


class GeminiReasoner(StreamingReasoner):
    """Asks Gemini at its own API."""

    _on_vertex = False

    def __init__(self, model: Model, key: Key, facts: ServerFacts | None = None) -> None:
        super().__init__(model, key, facts)
        self._client = open_client(model, key, request_settings(model), vertex=self._on_vertex)

    async def _send(self, message: Message, on_data: OnData, *, stream: bool) -> Reply:
        parts = [types.Part(text=message.text)]
        if message.png is not None:
            parts.insert(0, types.Part.from_bytes(data=message.png, mime_type="image/png"))
        contents, config = types.Content(role="user", parts=parts), _ONE_REQUEST.model_copy()
        if message.schema:
            config.response_mime_type = "application/json"
            config.response_json_schema = orjson.loads(message.schema)
        with classified(self._failures):
            if stream:
                body = await self._streamed_body(contents, config, on_data)
            else:
                body = await self._whole_body(contents, config)
        chunks = events(body)
        whole = _join_chunks(chunks, self._failures) if chunks else parse(body)
        return read_reply(whole, self._failures)

    async def _streamed_body(
        self, contents: types.Content, config: types.GenerateContentConfig, on_data: OnData
    ) -> bytes:
        stream = _Stream(on_data, self._failures)
        token = _current_stream.set(stream)
        try:
            async for _ in await self._client.aio.models.generate_content_stream(
                model=self._model.name, contents=contents, config=config
            ):
                pass  # The middleware has read every chunk.
        finally:
            _current_stream.reset(token)
        return stream.body

    async def _whole_body(
        self, contents: types.Content, config: types.GenerateContentConfig
    ) -> bytes:
        config.should_return_http_response = True
        whole = await self._client.aio.models.generate_content(
            model=self._model.name, contents=contents, config=config
        )
        return ((whole.sdk_http_response and whole.sdk_http_response.body) or "").encode()

    async def close(self) -> None:
        await close_client(self._client)


class VertexReasoner(GeminiReasoner):
    """Asks Gemini on Vertex AI."""

    _on_vertex = True


class GeminiBatches:
    """A `BatchService` that uploads a file of requests, and uses each job's tag as its name."""

    # The service takes 2 GB, but a job that expires returns nothing, so smaller ones risk less.
    max_calls = 50_000
    max_bytes = 190_000_000

    def __init__(self, model: Model, key: Key) -> None:
        self._model = model
        self._failures = Failures(model, key)
        self._client = open_client(model, key)
        self._downloader = open_client(model, key, redirects=True)

    def lines(self, call_ids: Sequence[str], message: Message) -> list[bytes]:
        request = request_body(self._model, message)
        return [orjson.dumps({"key": call_id, "request": request}) + b"\n" for call_id in call_ids]

    def result(self, line: Document) -> tuple[str, Result]:
        call_id = as_text(line.get("key"))
        if error := as_dict(line.get("error") or line.get("status")):
            return call_id, self._rejected(error)
        try:
            return call_id, read_reply(line.get("response"), self._failures)
        except CallError as failure:
            return call_id, failure

    async def upload(self, path: Path) -> str:
        config = types.UploadFileConfig(mime_type="application/jsonl")
        with classified(self._failures), _unless_gone(), path.open("rb") as file:
            try:
                uploaded = await self._client.aio.files.upload(file=file, config=config)
            except (KeyError, ValueError) as error:  # The SDK's words for an upload gone wrong.
                raise self._failures.garbled(str(error)) from None
            return self._failures.identifier(uploaded, "name")
        raise self._failures.no_batches()

    async def create(self, file: str, tag: str) -> str:
        with classified(self._failures):
            job = await self._client.aio.batches.create(
                model=self._model.name,
                src=file,
                config=types.CreateBatchJobConfig(display_name=tag),
            )
        return self._failures.identifier(job, "name")

    async def find(self, tag: str, since: float, calls: int, known: Collection[str]) -> str | None:
        """Look through the whole list of jobs for the tag, since it comes in no promised order."""
        config = types.ListBatchJobsConfig(page_size=100)
        with classified(self._failures):
            async for job in await self._client.aio.batches.list(config=config):
                if job.display_name == tag:
                    return job.name
        return None

    async def poll(self, job: str) -> Job | None:
        with classified(self._failures), _unless_gone():
            found = await self._client.aio.batches.get(name=job)
            state = _ENDED.get(found.state, "running")
            files = (found.dest.file_name,) if found.dest and found.dest.file_name else ()
            problem = await self._problem(job) if state == "failed" else None
            return Job(state, files, problem, rest_is_free=state == "failed")
        return None

    async def download(self, file: str) -> bytes | None:
        with classified(self._failures), _unless_gone():
            return await self._downloader.aio.files.download(file=file)
        return None

    async def delete(self, file: str) -> None:
        with classified(self._failures):
            await self._client.aio.files.delete(name=file)

    async def close(self) -> None:
        await close_client(self._client)
        await close_client(self._downloader)

    async def _problem(self, job: str) -> CallError | None:
        """Fetch a failed job's error. The SDK's `BatchJob` drops it, but any operation keeps it."""
        operation = types.GenerateVideosOperation.model_validate({"name": job})
        found = await self._client.aio.operations.get(operation)
        return self._rejected(found.error) if found.error else None

    def _rejected(self, error: Document) -> CallError:
        code = as_count(error.get("code")) or 0
        status = code if code >= 400 else _HTTP_STATUSES.get(code, 500)
        return self._failures.rejected(rejection(status, error))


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


@contextmanager
def _unless_gone() -> Iterator[None]:
    """Leave the block quietly on HTTP 404."""
    try:
        yield
    except errors.APIError as error:
        if error.code != 404:
            raise
