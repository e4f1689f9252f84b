"""OpenAI's batch service, through the official SDK."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import httpx2
import openai
import orjson
from openai.types import Batch

from dynamictrf.providers.base import (
    CLOCKS_DIFFER_S,
    CallError,
    Document,
    Job,
    Message,
    Result,
    State,
    as_count,
    as_dict,
    as_dicts,
    as_text,
    parse,
)
from dynamictrf.providers.failures import Failures, Rejection
from dynamictrf.providers.openai.wire import (
    classified,
    open_client,
    read_reply,
    rejection,
    request_body,
)
from dynamictrf.providers.opening import Key
from dynamictrf.settings.model import Model

_ENDED: dict[str, State] = {
    "completed": "completed",
    "expired": "expired",
    "cancelled": "cancelled",
    "failed": "failed",
}
_NEVER_RAN = ("batch_expired", "batch_cancelled")


class OpenAIBatches:
    """A `BatchService` that uploads a file of requests, and tags each job in its metadata."""

    max_calls = 50_000
    max_bytes = 190_000_000

    def __init__(self, model: Model, key: Key) -> None:
        self._model = model
        self._failures = Failures(model, key)
        self._client = open_client(model, key)

    def lines(self, call_ids: Sequence[str], message: Message) -> list[bytes]:
        body = request_body(self._model, message)
        call = {"method": "POST", "url": "/v1/chat/completions", "body": body}
        return [orjson.dumps({"custom_id": call_id, **call}) + b"\n" for call_id in call_ids]

    def result(self, line: Document) -> tuple[str, Result]:
        call_id, response = as_text(line.get("custom_id")), as_dict(line.get("response"))
        if as_dict(line.get("error")).get("code") in _NEVER_RAN:
            return call_id, self._failures.never_ran()
        status = as_count(response.get("status_code")) or 400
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
        """Look through the list of jobs for the tag, to its end or to well before `since`."""
        cursor: dict[str, str] = {}
        while True:
            with classified(self._failures):
                response = await self._client.get(
                    "/batches",
                    options={"params": {"limit": 100, **cursor}},
                    cast_to=httpx2.Response,
                )
            page = as_dict(parse(response.content))
            if "data" not in page:
                raise self._failures.garbled(response.text)
            batches = as_dicts(page["data"])  # newest first
            for batch in batches:
                if as_dict(batch.get("metadata")).get("dynamictrf") == tag:
                    return as_text(batch.get("id"))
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
        labels = as_text(first.code, first.param)
        return self._failures.rejected(Rejection(400, as_text(first.message), labels))
