"""The life of one batch, in steps that a kill can come between.

    upload -> record the intent -> reserve -> create -> record the job -> settle -> forget

A record with no job is looked up at the provider by its tag. A batch has one account in the
ledger, where a later state replaces an earlier one, so every step is safe to repeat.
"""

import asyncio
import time
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from dynamictrf.digest import digest_bytes
from dynamictrf.engine import journaling
from dynamictrf.engine.budget import Amount, WorstCase
from dynamictrf.engine.connection import PictureCache
from dynamictrf.engine.journaling import ReplyRecorder
from dynamictrf.engine.requests import Place, Request, count_calls, in_turn
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.providers.base import (
    UNDECIDED,
    BatchService,
    CallError,
    Fault,
    Job,
    Message,
    Reply,
    Result,
    output_lines,
)
from dynamictrf.storage.batches import Batch, BatchRequest, OpenBatches
from dynamictrf.storage.journal import Event, JournalName, owner_of
from dynamictrf.storage.ledger import Account
from dynamictrf.trfs.pictures.drawing import DrawError
from dynamictrf.trfs.prompts import Prompt

_DRAWN_TOGETHER = 64

T = TypeVar("T")

_WHOLE = "batch"  # the ledger entry that holds the worst case of all the calls
_TRANSFER_TIMEOUTS = 30  # A file may take this many times `timeout_s` to go up or down.


@dataclass
class BatchFile:
    """The requests in a batch's input file, and those whose picture could not be drawn."""

    items: list[BatchRequest] = field(default_factory=list)
    undrawn: list[tuple[BatchRequest, str]] = field(default_factory=list)


@dataclass(frozen=True)
class Packer:
    """Chooses the requests for a batch, and writes its input file."""

    worst_case: WorstCase
    service: BatchService
    picture_cache: PictureCache
    places: Mapping[str, Place]

    def affordable(self, requests: Sequence[Request], left: Amount) -> list[Request]:
        """Choose the whole questions that `left` covers, spread across the tasks.

        A batch cannot be stopped half way, so every call counts at its worst case.
        """
        chosen: list[Request] = []
        for question in in_turn(requests, self.places):
            left -= self.worst(question)
            if not left.covers(Amount()):
                break
            chosen += question
        return chosen

    def worst(self, requests: Sequence[Request]) -> Amount:
        usd = sum(len(request.samples) * (self._worst_usd(request) or 0.0) for request in requests)
        return Amount(count_calls(requests), usd)

    async def pack(self, requests: Sequence[Request], path: Path) -> BatchFile:
        """Write as many of the requests, in order, as one file may hold."""
        packed, calls = BatchFile(), 0
        with path.open("wb") as file:
            for start in range(0, len(requests), _DRAWN_TOGETHER):
                group = requests[start : start + _DRAWN_TOGETHER]
                pngs = await asyncio.gather(*map(self._png, group))
                for request, png in zip(group, pngs, strict=True):
                    if isinstance(png, DrawError):
                        packed.undrawn.append((self._item(request, None), str(png)))
                        continue
                    item = self._item(request, png)
                    ids = [item.call_id(sample) for sample in item.samples]
                    message = Message(request.prompt.text, png, request.prompt.schema)
                    lines = b"".join(self.service.lines(ids, message))
                    calls += len(ids)
                    too_large = file.tell() + len(lines) > self.service.max_bytes
                    if packed.items and (too_large or calls > self.service.max_calls):
                        return packed
                    file.write(lines)
                    packed.items.append(item)
        return packed

    async def _png(self, request: Request) -> bytes | DrawError | None:
        picture = request.prompt.picture
        try:
            return await self.picture_cache.png(picture) if picture else None
        except DrawError as error:
            return error

    def _item(self, request: Request, png: bytes | None) -> BatchRequest:
        picture = request.prompt.picture
        return BatchRequest(
            request.key,
            request.question_id,
            request.task,
            request.trf,
            request.samples,
            self.places[request.question_id].shard,
            picture.identity if picture else None,
            digest_bytes(png) if png else None,
            self._worst_usd(request),
        )

    def _worst_usd(self, request: Request) -> float | None:
        return self.worst_case.usd(request.prompt, batch=True)


@dataclass(frozen=True)
class BatchOutcome:
    """How a batch ended. `job` is None if it was never created, or settled before a kill."""

    batch: Batch
    job: Job | None = None
    errors: Sequence[tuple[BatchRequest, int, CallError]] = ()
    account: Account | None = None


class BatchTracker:
    """Keeps the open batches at this experiment's endpoint. The caller holds the run lock."""

    def __init__(self, ws: Workspace, service: BatchService, batches: Sequence[Batch]) -> None:
        self.open = {batch.id: batch for batch in batches}
        self._ws, self._service = ws, service
        self._records = OpenBatches(ws.records)
        self._timeout_s = ws.experiment.model.timeout_s

    async def submit(self, path: Path, items: Sequence[BatchRequest]) -> BatchOutcome | None:
        """Upload a file and create its job. Return an outcome only if the provider refused it.

        After a `CallError`, the batch may be open all the same.
        """
        ws = self._ws
        file = await self._timed(self._service.upload(path), _TRANSFER_TIMEOUTS)
        name = JournalName.new(ws.experiment.name, ws.cache.name)
        batch = Batch(name.id, name.cache, ws.experiment.model, file, time.time(), tuple(items))
        self._record(batch)
        self._seal(batch, [])
        try:
            job = await self._timed(self._service.create(file, _tag(batch)))
        except CallError as error:
            if error.fault is Fault.TRANSIENT:  # Even after an HTTP 500, the job may exist.
                raise
            if error.retry_after_s is not None:  # too soon, and not too large
                await self._release(batch)
                raise
            return await self._settle(batch, Job("failed", (), error, rest_is_free=True), {})
        self._record(replace(batch, job=job))
        return None

    async def check(self, batch: Batch) -> BatchOutcome | None:
        """Collect the batch if it has ended."""
        account = self._ws.ledger.accounts().get(batch.id)
        if account and account.events > 1:
            await self._forget(batch)
            return BatchOutcome(batch)
        if batch.job is None:
            return await self._reattach(batch)
        job = await self._timed(self._service.poll(batch.job))
        if job is None:
            raise UserError(
                f"The provider knows no batch {batch.job}. If the key is now another account's, "
                "use the old one to collect it.\nOr give it up, and buy its calls again, by "
                f"deleting {self._records.location(batch)}"
            )
        if job.state == "running":
            return None
        results: dict[str, Result] = {}
        for file in job.files:
            content = await self._timed(self._service.download(file), _TRANSFER_TIMEOUTS)
            if content is None:
                raise CallError(
                    Fault.TRANSIENT,
                    f"The provider cannot find the results of batch {batch.job}. If they have "
                    f"expired, buy its calls again by deleting {self._records.location(batch)}",
                )
            results.update(map(self._service.result, output_lines(content)))
        return await self._settle(batch, job, results)

    async def _reattach(self, batch: Batch) -> BatchOutcome | None:
        """Look for the job of a batch whose creation had no known result."""
        # A request to create the job may still be on its way, for as long as any request may take.
        overdue = time.time() > batch.created_at + self._timeout_s
        known = {other.job for other in self.open.values() if other.job}
        finding = self._service.find(_tag(batch), batch.created_at, batch.calls, known)
        if job := await self._timed(finding):
            self._record(replace(batch, job=job))
            return await self.check(self.open[batch.id])
        return await self._release(batch) if overdue and job != UNDECIDED else None

    async def _release(self, batch: Batch) -> BatchOutcome:
        self._seal(batch, [journaling.release(_WHOLE)])
        await self._forget(batch)
        return BatchOutcome(batch)

    async def _settle(self, batch: Batch, job: Job, results: Mapping[str, Result]) -> BatchOutcome:
        """Store an ended batch's replies, costs and failures, and close its record."""
        recorder = ReplyRecorder(
            self._ws.experiment.name, batch.model, batch.model.endpoint, batch=True
        )
        events, errors, unanswered = [journaling.release(_WHOLE)], [], _unanswered(job)
        for item in batch.items:
            request = _request(item)
            for sample in item.samples:
                entry = item.call_id(sample)
                result = results.get(entry, unanswered)
                if isinstance(result, Reply):
                    event = recorder.settlement(entry, request, [(sample, result)], item.png_digest)
                    event["replies"][0]["picture"] = item.picture
                    events.append(event)
                    continue
                errors.append((item, sample, result))
                if result.reply:
                    events.append(recorder.loss(entry, result.reply))
                elif result.maybe_billed:
                    events.append(journaling.reservation(entry, 1, item.worst_usd))
                if result.fault is not Fault.RATE_LIMIT:
                    events.append(journaling.failure(request, sample, item.shard, str(result)))
        account = self._seal(batch, events)
        await self._forget(batch)
        return BatchOutcome(batch, job, errors, account)

    def record_failures(self, failed: Sequence[tuple[BatchRequest, str]]) -> None:
        """Record the failure of calls that could not be put in a batch."""
        events = [
            journaling.failure(_request(item), sample, item.shard, reason)
            for item, reason in failed
            for sample in item.samples
        ]
        ws = self._ws
        ws.ledger.seal(JournalName.new(ws.experiment.name, ws.cache.name), events)

    def _record(self, batch: Batch) -> None:
        self._records.write(batch)
        self.open[batch.id] = batch

    def _seal(self, batch: Batch, later: Sequence[Event]) -> Account:
        events = [batch.reservation(), *later]
        name = JournalName(owner_of(self._ws.experiment.name), batch.cache, batch.id)
        self._ws.ledger.seal(name, events)
        return Account.of(events)

    async def _forget(self, batch: Batch) -> None:
        """Delete a batch's record, and its input file, which would fill the account's storage."""
        with suppress(CallError):
            await self._timed(self._service.delete(batch.file))
        self._records.delete(batch)
        del self.open[batch.id]

    async def _timed(self, work: Awaitable[T], timeouts: int = 1) -> T:
        try:
            async with asyncio.timeout(self._timeout_s * timeouts):
                return await work
        except TimeoutError:
            reason = f"The batch service gave no answer in {self._timeout_s * timeouts:g} s."
            raise CallError(Fault.TRANSIENT, reason) from None


def _tag(batch: Batch) -> str:
    return f"dynamictrf-{batch.id}"


def _request(item: BatchRequest) -> Request:
    """Rebuild a request without its prompt, whose settings may have changed since."""
    return Request(item.key, item.question_id, item.task, item.trf, Prompt("", None), item.samples)


def _unanswered(job: Job) -> CallError:
    problem = job.problem or CallError(
        Fault.TRANSIENT, f"The batch ended as {job.state}, with no answer to this call."
    )
    return CallError(problem.fault, str(problem), maybe_billed=not job.rest_is_free)
