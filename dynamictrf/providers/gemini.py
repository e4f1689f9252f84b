"""Gemini, at its own API and on Vertex AI, through the official SDK."""

import re
from base64 import b64encode
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import contextmanager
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
    State,
    count,
    merged,
    parse,
    table,
    tables,
    words,
)
from dynamictrf.providers.failures import Failures, Rejection, retry_after, seconds
from dynamictrf.providers.opening import Key, endpoint
from dynamictrf.providers.streaming import Heard, StreamingReasoner
from dynamictrf.settings.model import Model

# Google keeps adding reasons, and all the others say that the answer was withheld.
_FINISHES: dict[str, Finish] = {
    "STOP": "stop",
    "MAX_TOKENS": "length",
    "CONTINUATION": "length",
    "refused": "refused",
}
_UNFINISHED = ("", "FINISH_REASON_UNSPECIFIED")

_ONE_REQUEST = types.GenerateContentConfig(
    automatic_continuation=False,
    automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
)
_WHOLE = _ONE_REQUEST.model_copy(update={"should_return_http_response": True})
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
    """Everything in a request but its contents."""
    effort = model.reasoning_effort
    config = {
        "temperature": model.temperature,
        "topP": model.top_p,
        "maxOutputTokens": model.max_tokens,
        "thinkingConfig": {"thinkingLevel": effort.upper()} if effort else None,
    }
    ours = {"generationConfig": {k: v for k, v in config.items() if v is not None}}
    return merged(ours, model.extra)


def request_body(model: Model, message: Message) -> bytes:
    parts: list[Document] = [{"text": message.text}]
    if message.png is not None:
        picture = {"mimeType": "image/png", "data": b64encode(message.png).decode()}
        parts.insert(0, {"inlineData": picture})
    fields = {"contents": [{"role": "user", "parts": parts}]} | request_settings(model)
    if message.schema:
        schema = orjson.loads(message.schema)
        output = {"responseMimeType": "application/json", "responseJsonSchema": schema}
        fields = merged(fields, {"generationConfig": output})
    return orjson.dumps(fields)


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
    if candidates := tables(document.get("candidates")):
        parts = tables(table(candidates[0].get("content")).get("parts"))
        text = "".join(words(part.get("text")) for part in parts if not part.get("thought"))
        reason = words(candidates[0].get("finishReason"))
        reason = reason if reason in (*_FINISHES, *_UNFINISHED) else "refused"
    elif table(document.get("promptFeedback")).get("blockReason"):
        reason = "refused"
    elif thoughts:
        reason = "MAX_TOKENS"
    else:
        raise failures.garbled(f"no candidates in {body}" if document else words(body) or "empty")
    prompt = count(usage.get("promptTokenCount"))
    # A count of zero is left out, so only text with no count is a gap.
    visible = count(usage.get("candidatesTokenCount")) or 0
    if prompt and text and not visible:
        visible = (count(usage.get("totalTokenCount")) or 0) - prompt - thoughts
    reply = None
    if prompt and (visible > 0 or not text):
        cached = min(count(usage.get("cachedContentTokenCount")) or 0, prompt)
        served = words(document.get("modelVersion"))
        reply = Reply(text, prompt, visible, thoughts, "stop", served, cached)
    return failures.finished(reply, reason, _FINISHES)


async def _joined(chunks: AsyncIterator[types.GenerateContentResponse], heard: Heard) -> Document:
    """The response that a stream's chunks add up to."""
    whole: Document = {}
    usage: Document = {}
    parts, reason = [], None
    async for chunk in chunks:
        heard()
        document = chunk.model_dump(
            mode="json", by_alias=True, exclude_none=True, exclude={"sdk_http_response"}
        )
        whole |= document
        usage |= table(document.get("usageMetadata"))
        for candidate in tables(document.get("candidates")):
            parts += tables(table(candidate.get("content")).get("parts"))
            reason = candidate.get("finishReason") or reason
    if "candidates" in whole:
        whole["candidates"] = [{"content": {"parts": parts}, "finishReason": reason}]
    return whole | {"usageMetadata": usage} if usage else whole


class GeminiReasoner(StreamingReasoner):
    _on_vertex = False

    def __init__(self, model: Model, key: Key) -> None:
        super().__init__(model, key)
        self._client = open_client(model, key, request_settings(model), vertex=self._on_vertex)

    async def _send(self, message: Message, heard: Heard, *, stream: bool) -> Reply:
        parts = [types.Part(text=message.text)]
        if message.png is not None:
            parts.insert(0, types.Part.from_bytes(data=message.png, mime_type="image/png"))
        models, name = self._client.aio.models, self._model.name
        contents, begun = types.Content(role="user", parts=parts), []

        output = {}
        if message.schema:
            schema = orjson.loads(message.schema)
            output = {"response_mime_type": "application/json", "response_json_schema": schema}

        def chunk_heard() -> None:
            begun.append(True)
            heard()

        with classified(self._failures, begun):
            if stream:
                chunks = await models.generate_content_stream(
                    model=name, contents=contents, config=_ONE_REQUEST.model_copy(update=output)
                )
                body = await _joined(chunks, chunk_heard)
            else:
                whole = await models.generate_content(
                    model=name, contents=contents, config=_WHOLE.model_copy(update=output)
                )
                body = parse((whole.sdk_http_response and whole.sdk_http_response.body) or "")
        return read_reply(body, self._failures)

    async def close(self) -> None:
        await close_client(self._client)


class VertexReasoner(GeminiReasoner):
    _on_vertex = True


class GeminiBatches:
    """Calls always travel in a file, which holds far more than a request can."""

    # The service takes 2 GB, but a job that expires returns nothing, so smaller ones risk less.
    max_calls = 50_000
    max_bytes = 190_000_000

    def __init__(self, model: Model, key: Key) -> None:
        self._model = model
        self._failures = Failures(model, key)
        self._client = open_client(model, key)
        self._downloader = open_client(model, key, redirects=True)

    def lines(self, call_ids: Sequence[str], message: Message) -> list[bytes]:
        request = orjson.Fragment(request_body(self._model, message))
        return [orjson.dumps({"key": call_id, "request": request}) + b"\n" for call_id in call_ids]

    def result(self, line: Document) -> tuple[str, Result]:
        call_id = words(line.get("key"))
        if error := table(line.get("error") or line.get("status")):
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
        """The list comes in no promised order, so all of it is read."""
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
        """The SDK's `BatchJob` drops a failed job's error, which any kind of operation keeps."""
        operation = types.GenerateVideosOperation.model_validate({"name": job})
        found = await self._client.aio.operations.get(operation)
        return self._rejected(found.error) if found.error else None

    def _rejected(self, error: Document) -> CallError:
        code = count(error.get("code")) or 0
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
    """A client that never retries, and leaves timing a call to its caller."""
    url, version = endpoint(model), "v1"
    if versioned := re.fullmatch(r"(.*)/(v\d\w*)", url):
        url, version = versioned.groups()
    home = URL(url).origin()

    async def keep_the_key_home(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if request.url.origin() != home:
            request.headers.popall("x-goog-api-key", None)
        return await send(request)

    following = {"middlewares": (keep_the_key_home,)} if redirects else {"allow_redirects": False}
    options = types.HttpOptions(
        base_url=None if vertex and not model.base_url else url,  # The SDK knows each location's.
        api_version=version,
        extra_body=body,
        retry_options=types.HttpRetryOptions(attempts=1),
        async_client_args=following,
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
def classified(failures: Failures, begun: Collection[object] = ()) -> Iterator[None]:
    """The SDK's exceptions may quote the key, so none of them is chained.

    `begun` fills as a stream's chunks arrive."""
    try:
        yield
    except errors.APIError as error:
        wait = retry_after(getattr(error.response, "headers", {}))
        refusal = rejection(count(error.code) or 500, error.details, wait)
        raise failures.rejected(refusal, begun=bool(begun)) from None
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
    try:
        yield
    except errors.APIError as error:
        if error.code != 404:
            raise
