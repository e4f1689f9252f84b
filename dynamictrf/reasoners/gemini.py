"""Gemini, through the official SDK."""

import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import aiohttp
import orjson
from google import genai
from google.genai import errors, types

from dynamictrf.reasoners.base import (
    CallError,
    Document,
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
from dynamictrf.reasoners.failures import Failures, Rejection, retry_after, seconds
from dynamictrf.reasoners.providers import Key, endpoint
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


class GeminiBatches:
    """Calls always travel in a file, which holds far more than a request can."""

    # The service takes 2 GB, but a job that expires returns nothing, so smaller ones risk less.
    max_calls = 50_000
    max_bytes = 190_000_000

    def __init__(self, model: Model, key: Key) -> None:
        self._model = model
        self._failures = Failures(model, key)
        self._client = open_client(model, key)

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

    async def find(self, tag: str, since: float) -> str | None:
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
            return await self._client.aio.files.download(file=file)
        return None

    async def delete(self, file: str) -> None:
        with classified(self._failures):
            await self._client.aio.files.delete(name=file)

    async def close(self) -> None:
        await close_client(self._client)

    async def _problem(self, job: str) -> CallError | None:
        """The SDK's `BatchJob` drops a failed job's error, which any kind of operation keeps."""
        found = await self._client.aio.operations.get(types.GenerateVideosOperation(name=job))
        return self._rejected(found.error) if found.error else None

    def _rejected(self, error: Document) -> CallError:
        code = count(error.get("code")) or 0
        status = code if code >= 400 else _HTTP_STATUSES.get(code, 500)
        return self._failures.rejected(rejection(status, error))


def open_client(model: Model, key: Key, body: Document | None = None) -> genai.Client:
    """A client that never retries, follows no redirect, and leaves timing a call to its caller."""
    url, version = endpoint(model), "v1"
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


@contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except errors.APIError as error:
        if error.code != 404:
            raise
