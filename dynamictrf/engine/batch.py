"""Buying through a provider's batch service: half the price, and up to a day's wait."""

import asyncio
import math
import random
import time
from collections import Counter
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dynamictrf.console import counted, notice
from dynamictrf.engine.batch_jobs import BatchOutcome, BatchTracker, Packer
from dynamictrf.engine.budget import Amount, WorstCase, at_the_cap, remaining
from dynamictrf.engine.claiming import Claimant, Reserved
from dynamictrf.engine.connection import PictureCache
from dynamictrf.engine.journaling import ReplyWarnings
from dynamictrf.engine.limits import Outage
from dynamictrf.engine.requests import (
    AGAIN,
    Place,
    Request,
    commonest,
    count_calls,
    in_turn,
    place_questions,
    stops_the_run,
    unwritable,
    without,
)
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import ExpectedError, StoppedError
from dynamictrf.providers.base import CallError, Fault
from dynamictrf.providers.opening import open_batch_service
from dynamictrf.storage.batches import Batch, OpenBatches
from dynamictrf.storage.journal import JournalName

SHORTEST_WAIT_S, LONGEST_WAIT_S = 0.05, 60.0  # between polls
_CLEAN_UP_S = 1.0


async def buy_in_batches(
    ws: Workspace,
    requests: Sequence[Request],
    api_key: str | None = None,
    places: Mapping[str, Place] | None = None,
    *,
    waits_for_server: bool = False,
) -> None:
    """Send batches until every request is cached, or raise. The caller holds the run's lock."""
    run = _BatchLoop(ws, requests, places, waits_for_server)
    await _cancellable(run.run(_batches_within_reach(ws), api_key, buying=True))


async def collect_batches(
    ws: Workspace, requests: Sequence[Request], api_key: str | None = None
) -> None:
    """Collect the batches that have ended, before live calls are sent.

    Raises `StoppedError` if an open one holds some of these calls. The caller holds the run's lock.
    """
    if batches := _batches_within_reach(ws):
        await _cancellable(_BatchLoop(ws, requests, None).run(batches, api_key, buying=False))


class _BatchLoop:
    """Polls the open batches, and sends more while calls are missing and the caps allow."""

    def __init__(
        self,
        ws: Workspace,
        requests: Sequence[Request],
        places: Mapping[str, Place] | None,
        waits_for_server: bool = False,
    ) -> None:
        self._ws, self._model = ws, ws.experiment.model
        self._started = time.time()
        self._places = places or place_questions(requests, ws.experiment.probe.shard_size, "probe")
        self._missing = ws.missing(requests)
        self._warnings = ReplyWarnings(ws)
        self._attempts: Counter[str] = Counter()  # by request
        self._given_up: dict[tuple[str, int], str] = {}  # reasons, by request and sample
        self._cause: ExpectedError | None = None  # once set, nothing more is sent
        self._queue_limit = math.inf  # the calls that the provider lets wait at once
        self._queue_error = ""
        self._not_created: CallError | None = None  # why the queue turned the last batch away
        self._waits_for_server = waits_for_server  # through an outage
        self._outage, self._full_queue = Outage(self._model), Outage(self._model)
        self._bought = 0
        self._claimant = Claimant(ws, holds_lock=True)
        self._waiting = False  # for calls or money that another buyer holds

    async def run(self, batches: Sequence[Batch], api_key: str | None, *, buying: bool) -> None:
        ws = self._ws
        picture_cache = PictureCache(ws.store.pictures, ws.experiment.probe.draw_timeout_s)
        service = open_batch_service(self._model, api_key)
        self._tracker = BatchTracker(ws, service, batches)
        worst_case = WorstCase.of(self._model, ws.cache.index(), ws.store)
        self._packer = Packer(worst_case, service, picture_cache, self._places)
        # An empty claim tells other runs that this one's batches are worth waiting for.
        running = JournalName.new(ws.experiment.name, ws.cache.name)
        try:
            ws.begin_buying()
            ws.store.claims.add(running, [], (0, 0), self._model.address)
            await self._work(buying)
        except OSError as error:
            raise unwritable(ws.store.root, error) from None
        finally:
            await picture_cache.close()
            await service.close()
            self._claimant.release(running)
        if buying:
            self._conclude()
        elif held := count_calls(self._missing) - count_calls(self._unsent()):
            raise _still_open(held, list(self._tracker.open.values()))

    async def _work(self, buying: bool) -> None:
        """Check and send in rounds. A round that fails is repeated; nothing below retries."""
        failed_rounds, changed_at, may_send = 0, time.monotonic(), buying
        while True:
            try:
                for batch in list(self._tracker.open.values()):
                    if ended := await self._tracker.check(batch):
                        self._learn(ended)
                        may_send = buying
                if may_send and (may_send := await self._send()):
                    failed_rounds, changed_at = 0, time.monotonic()
                    self._answered()
                    continue
                self._answered()
                if not (buying and (self._tracker.open or self._waiting) and self._missing):
                    return
                may_send = self._waiting
                failed_rounds, wait = 0, (time.monotonic() - changed_at) / 10
            except CallError as error:
                if cause := stops_the_run(error):
                    raise cause from None
                away = error.unsent or (error.unavailable and failed_rounds > 0)
                if away and self._waits_for_server and self._model.outage_wait_s:
                    await self._outage.wait(error)
                    continue
                failed_rounds += 1
                if failed_rounds >= self._model.max_attempts:
                    raise StoppedError(f"{error}\nOpen batches carry on. {AGAIN}") from None
                backoff = random.uniform(0.25, 0.5) * 2 ** min(failed_rounds - 1, 10)
                wait = max(backoff, (time.monotonic() - changed_at) / 10)
                await asyncio.sleep(error.retry_after_s or 0)
            await asyncio.sleep(min(max(wait, SHORTEST_WAIT_S), LONGEST_WAIT_S))

    def _answered(self) -> None:
        self._waits_for_server = True
        self._outage.end()

    async def _wait_for_the_queue(self) -> None:
        """Wait if the provider's queue refuses even one question: others' batches fill it."""
        questions = in_turn(self._unsent(), self._places) if self._not_created else []
        if not questions or self._tracker.open or not self._model.outage_wait_s:
            return
        if self._not_created and self._queue_limit < count_calls(questions[0]):
            self._queue_limit = count_calls(questions[0])
            await self._full_queue.wait(self._not_created)

    async def _send(self) -> bool:
        """Send one more batch. Return False if nothing may be sent now."""
        self._waiting = False
        if self._cause:
            return False
        await self._wait_for_the_queue()
        journal = JournalName.new(self._ws.experiment.name, self._ws.cache.name)
        chosen, _ = self._claimant.claim(journal, self._choose)
        try:
            if chosen:
                await self._submit(chosen)
        finally:
            self._claimant.release(journal)  # The batch's record and its reservation stand for it.
        return bool(chosen)

    def _choose(self, reserved: Reserved) -> tuple[list[Request], Amount]:
        self._missing = self._ws.missing(self._missing)
        queued, unsent = sum(batch.calls for batch in self._tracker.open.values()), self._unsent()
        available = Amount(
            min(reserved.available.calls, self._queue_limit - queued), reserved.available.usd
        )
        worst_case = WorstCase.of(self._model, self._ws.cache.index(), self._ws.store)
        self._packer = replace(self._packer, worst_case=worst_case)
        chosen = self._packer.affordable(without(unsent, reserved.calls), available)
        self._waiting = not chosen and self._claimant.worth_waiting(reserved, unsent)
        return chosen, self._packer.worst(chosen)

    async def _submit(self, chosen: Sequence[Request]) -> None:
        with TemporaryDirectory(prefix="dynamictrf-") as folder:
            path = Path(folder) / "calls.jsonl"
            packed = await self._packer.pack(chosen, path)
            self._tracker.record_failures(packed.undrawn)
            for item, reason in packed.undrawn:
                self._given_up.update({(item.key, sample): reason for sample in item.samples})
            if not packed.items:
                return
            if refused := await self._tracker.submit(path, packed.items):
                self._learn(refused)
                return
        if self._full_queue.ongoing:
            self._full_queue.end()
            self._queue_limit = math.inf
        batch = list(self._tracker.open.values())[-1]
        notice(
            f"Sent batch {batch.job}: {counted(batch.calls, 'call')}. It can take a day. "
            "You may stop this command, and run it again to collect."
        )

    def _unsent(self) -> list[Request]:
        """Return the missing calls that are neither in an open batch nor given up."""
        taken = set(self._given_up)
        for batch in self._tracker.open.values():
            taken.update((item.key, sample) for item in batch.items for sample in item.samples)
        return without(self._missing, taken)

    def _learn(self, ended: BatchOutcome) -> None:
        """Decide from an ended batch which calls to send again, and whether to stop."""
        self._missing = self._ws.missing(self._missing)
        batch, job = ended.batch, ended.job
        replies = ended.account.spend.replies if ended.account else 0
        self._bought += replies
        if ended.account and batch.cache == self._ws.cache.name:
            self._warnings.tell(ended.account)
        if batch.model != self._model:  # Its failures say nothing about today's settings.
            return
        if job and job.problem and job.problem.fault is Fault.RATE_LIMIT:
            queued = sum(other.calls for other in self._tracker.open.values())
            self._queue_limit = min(self._queue_limit, max(queued, batch.calls // 2))
            self._queue_error = str(job.problem)
            self._not_created = None if batch.job else job.problem
            return
        self._attempts.update(item.key for item in batch.items)
        if job is None:
            spent = self._attempts[batch.items[0].key] >= self._model.max_attempts
            if spent and batch.created_at >= self._started:
                self._cause = StoppedError(f"The provider did not create the batch.\n{AGAIN}")
            return
        if job.state == "expired":
            notice(f"Batch {batch.job} expired with {replies:,} of {batch.calls:,} replies.")
        # Someone cancelled it, or it ran and gave nothing: sending it again would not help.
        futile = job.state == "cancelled" or (not replies and job.state != "expired")
        for item, sample, error in ended.errors:
            self._cause = self._cause or stops_the_run(error)
            spent = self._attempts[item.key] >= self._model.max_attempts
            if futile or spent or error.fault is Fault.PROMPT:
                self._given_up[item.key, sample] = str(error)
        if job.state == "cancelled" or (futile and not self._bought):
            self._cause = self._cause or StoppedError(
                f"Batch {batch.job or batch.id} ended as {job.state}, with "
                f"{counted(replies, 'reply', 'replies')} to {counted(batch.calls, 'call')}:\n"
                f"{self._reasons()}\n{AGAIN}"
            )

    def _conclude(self) -> None:
        """Raise `StoppedError`, with the cause, if any call is still missing."""
        if not (left := count_calls(self._missing)):
            return
        if self._cause:
            raise self._cause
        self._claimant.refuse_blocked(self._missing)
        if not (unsent := self._unsent()):
            raise StoppedError(f"{counted(left, 'call')} failed:\n{self._reasons()}\n{AGAIN}")
        spent = self._ws.spent()
        caps = remaining(self._model, spent)
        if self._packer.affordable(unsent, caps):
            raise StoppedError(f"The batch queue is full. {self._queue_error}\n{AGAIN}")
        of_calls = bool(self._packer.affordable(unsent, Amount(math.inf, caps.usd)))
        short = "a batch of one whole question"
        raise at_the_cap(self._model, spent, left, short, of_calls=of_calls)

    def _reasons(self) -> str:
        return commonest(self._given_up.values())


def _batches_within_reach(ws: Workspace) -> list[Batch]:
    """Return the open batches at this run's endpoint, the only one that its key may go to."""
    records, model, batches = OpenBatches(ws.records), ws.experiment.model, []
    for batch in records.read():
        if (batch.model.provider, batch.model.address) == (model.provider, model.address):
            batches.append(batch)
        else:
            notice(
                f"A batch of {counted(batch.calls, 'call')} is open at {batch.model.endpoint}, "
                "and stays counted. Run with those settings to collect it, or give it up by "
                f"deleting {records.location(batch)}"
            )
    return batches


def _still_open(calls: int, batches: Sequence[Batch]) -> StoppedError:
    jobs = ", ".join(batch.job or batch.id for batch in batches[:5]) + ", ..." * (len(batches) > 5)
    return StoppedError(
        f"Open batches ({jobs}) hold {counted(calls, 'call')} that live calls would buy twice.\n"
        "Set model.batch = true to wait for them, or cancel them at the provider and run again."
    )


async def _cancellable(work: Coroutine[Any, Any, None]) -> None:
    """Await the work, and repeat a cancellation until it ends, since a library can swallow one."""
    task = asyncio.create_task(work)
    try:
        await asyncio.shield(task)
    finally:
        while task.cancel():
            await asyncio.wait([task], timeout=_CLEAN_UP_S)
