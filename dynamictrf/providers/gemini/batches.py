"""Gemini's batch service."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import orjson
from google.genai import errors, types

from dynamictrf.providers.base import (
    CallError,
    Document,
    Job,
    Message,
    Result,
    State,
    as_count,
    as_dict,
    as_text,
)
from dynamictrf.providers.failures import Failures
from dynamictrf.providers.gemini.connection import classified, close_client, open_client
from dynamictrf.providers.gemini.wire import read_reply, rejection, request_body
from dynamictrf.providers.opening import Key
from dynamictrf.settings.model import Model

_ENDED: dict[object, State] = {
    types.JobState.JOB_STATE_SUCCEEDED: "completed",
    types.JobState.JOB_STATE_PARTIALLY_SUCCEEDED: "completed",
    types.JobState.JOB_STATE_EXPIRED: "expired",
    types.JobState.JOB_STATE_CANCELLED: "cancelled",
    types.JobState.JOB_STATE_FAILED: "failed",
}
# Inside a batch, an error carries a gRPC code in place of an HTTP status.
_HTTP_STATUSES = {3: 400, 4: 504, 5: 404, 7: 403, 8: 429, 9: 400, 11: 400, 14: 503, 16: 401}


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


@contextmanager
def _unless_gone() -> Iterator[None]:
    """Leave the block quietly on HTTP 404."""
    try:
        yield
    except errors.APIError as error:
        if error.code != 404:
            raise
