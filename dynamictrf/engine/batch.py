"""Buying through a provider's batch service: half the price, and up to a day's wait."""

import asyncio
import math
import random
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent import futures
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dynamictrf.console import counted, notice
from dynamictrf.engine.batch_jobs import BatchOutcome, BatchTracker, Packer
from dynamictrf.engine.budget import Amount, WorstCase, at_the_cap, remaining
from dynamictrf.engine.buyer import Outage, PictureCache
from dynamictrf.engine.claiming import Claimant, Claimed
from dynamictrf.engine.journaling import ReplyWarnings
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
from dynamictrf.storage.journal import JournalName
from dynamictrf.storage.ledger import Batch, OpenBatches

_SHORTEST_WAIT_S, _LONGEST_WAIT_S = 0.05, 60.0
_CLEAN_UP_S = 1.0


def buy_in_batches(
    ws: Workspace,
    requests: Sequence[Request],
    api_key: str | None = None,
    places: Mapping[str, Place] | None = None,
    tick: Callable[[], None] = lambda: None,
    *,
    patient: bool = False,
) -> None:
    """Block until every request is cached, or raise. The caller holds the run lock.

    `tick` is called on this thread all along, and stops the work by raising.
    """
    run = _BatchLoop(ws, requests, places, patient)
    _on_a_thread(run.run(_batches_within_reach(ws), api_key, buying=True), tick)


def collect_batches(ws: Workspace, requests: Sequence[Request], api_key: str | None = None) -> None:
    """Before live calls: collect the batches that have ended, and raise `StoppedError` if one
    that is still open holds some of these calls. The caller holds the run lock."""
    if batches := _batches_within_reach(ws):
        _on_a_thread(
            _BatchLoop(ws, requests, None).run(batches, api_key, buying=False), lambda: None
        )


class _BatchLoop:
    def __init__(
        self,
        ws: Workspace,
        requests: Sequence[Request],
        places: Mapping[str, Place] | None,
        patient: bool = False,
    ) -> None:
        self._ws, self._model = ws, ws.experiment.model
        self._started = time.time()
        self._places = places or place_questions(requests, ws.experiment.probe.shard_size, "probe")
        self._missing = ws.missing(requests)
        self._warnings = ReplyWarnings(ws)
        self._attempts: Counter[str] = Counter()  # by request
        self._given_up: dict[tuple[str, int], str] = {}  # reasons, by request and sample
        self._cause: ExpectedError | None = None  # once set, nothing more is sent
        self._queue_room = math.inf  # the calls that the provider lets wait at once
        self._queue_error = ""
        self._not_created: CallError | None = None  # why the queue turned the last batch away
        self._patient = patient  # Whether a service that is away is waited for.
        self._outage, self._full_queue = Outage(self._model), Outage(self._model)
        self._bought = 0
        self._claimant = Claimant(ws, minds_batches=True)
        self._waiting = False  # for calls or money that another buyer holds

    async def run(self, batches: Sequence[Batch], api_key: str | None, *, buying: bool) -> None:
        ws = self._ws
        picture_cache = PictureCache(ws.store.pictures, ws.experiment.probe.draw_timeout_s)
        service = open_batch_service(self._model, api_key)
        self._tracker = BatchTracker(ws, service, batches)
        worst_case = WorstCase.of(self._model, ws.cache.index())
        self._packer = Packer(worst_case, service, picture_cache, self._places)
        at_work = JournalName.new(ws.experiment.name, ws.cache.shelf)
        try:
            ws.begin_buying()
            ws.store.claims.add(at_work, [], (0, 0))  # Others then wait for its batches.
            await self._work(buying)
        except OSError as error:
            raise unwritable(ws.store.root, error) from None
        finally:
            await picture_cache.close()
            await service.close()
            self._claimant.release(at_work)
        if buying:
            self._conclude()
        elif held := count_calls(self._missing) - count_calls(self._unsent()):
            raise _still_open(held, list(self._tracker.open.values()))

    async def _work(self, buying: bool) -> None:
        """The one retry layer: a round that fails is made again."""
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
                if away and self._patient and self._model.outage_wait_s:
                    await self._outage.wait(error)
                    continue
                failed_rounds += 1
                if failed_rounds >= self._model.max_attempts:
                    raise StoppedError(f"{error}\nOpen batches carry on. {AGAIN}") from None
                backoff = random.uniform(0.25, 0.5) * 2 ** min(failed_rounds - 1, 10)
                wait = max(backoff, (time.monotonic() - changed_at) / 10)
                await asyncio.sleep(error.retry_after_s or 0)
            await asyncio.sleep(min(max(wait, _SHORTEST_WAIT_S), _LONGEST_WAIT_S))

    def _answered(self) -> None:
        self._patient = True
        self._outage.end()

    async def _wait_for_the_queue(self) -> None:
        """If it turns even one question away, others' batches fill it, and they will end."""
        questions = in_turn(self._unsent(), self._places) if self._not_created else []
        if not questions or self._tracker.open or not self._model.outage_wait_s:
            return
        if self._not_created and self._queue_room < count_calls(questions[0]):
            self._queue_room = count_calls(questions[0])
            await self._full_queue.wait(self._not_created)

    async def _send(self) -> bool:
        """Send one more batch. False if there is nothing that may be sent now."""
        self._waiting = False
        if self._cause:
            return False
        await self._wait_for_the_queue()
        journal = JournalName.new(self._ws.experiment.name, self._ws.cache.shelf)
        chosen, _ = self._claimant.claim(journal, self._choose)
        try:
            if chosen:
                await self._submit(chosen)
        finally:
            self._claimant.release(journal)  # The batch's record and its reservation stand for it.
        return bool(chosen)

    def _choose(self, claimed: Claimed) -> tuple[list[Request], Amount]:
        self._missing = self._ws.missing(self._missing)
        queued, unsent = sum(batch.calls for batch in self._tracker.open.values()), self._unsent()
        room = Amount(min(claimed.room.calls, self._queue_room - queued), claimed.room.usd)
        self._packer = replace(
            self._packer, worst_case=WorstCase.of(self._model, self._ws.cache.index())
        )
        chosen = self._packer.affordable(without(unsent, claimed.calls), room)
        self._waiting = not chosen and self._claimant.worth_waiting(claimed, unsent)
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
            self._queue_room = math.inf
        batch = list(self._tracker.open.values())[-1]
        notice(
            f"Sent batch {batch.job}: {counted(batch.calls, 'call')}. It can take a day. "
            "You may stop this command, and run it again to collect."
        )

    def _unsent(self) -> list[Request]:
        taken = set(self._given_up)
        for batch in self._tracker.open.values():
            taken.update((item.key, sample) for item in batch.items for sample in item.samples)
        return without(self._missing, taken)

    def _learn(self, ended: BatchOutcome) -> None:
        self._missing = self._ws.missing(self._missing)
        batch, job = ended.batch, ended.job
        replies = ended.account.spend.replies if ended.account else 0
        self._bought += replies
        if ended.account and batch.shelf == self._ws.cache.shelf:
            self._warnings.tell(ended.account)
        if batch.model != self._model:  # Its failures say nothing about today's settings.
            return
        if job and job.problem and job.problem.fault is Fault.RATE_LIMIT:
            queued = sum(other.calls for other in self._tracker.open.values())
            self._queue_room = min(self._queue_room, max(queued, batch.calls // 2))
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
        hopeless = job.state == "cancelled" or (not replies and job.state != "expired")
        for item, sample, error in ended.errors:
            self._cause = self._cause or stops_the_run(error)
            spent = self._attempts[item.key] >= self._model.max_attempts
            if hopeless or spent or error.fault is Fault.PROMPT:
                self._given_up[item.key, sample] = str(error)
        if job.state == "cancelled" or (hopeless and not self._bought):
            self._cause = self._cause or StoppedError(
                f"Batch {batch.job or batch.id} ended as {job.state}, with "
                f"{counted(replies, 'reply', 'replies')} to {counted(batch.calls, 'call')}:\n"
                f"{self._reasons()}\n{AGAIN}"
            )

    def _conclude(self) -> None:
        if not (left := count_calls(self._missing)):
            return
        if self._cause:
            raise self._cause
        self._claimant.refuse_stalled(self._missing)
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
    """This run's key is for this run's endpoint, and goes nowhere else."""
    records, model, batches = OpenBatches(ws.records), ws.experiment.model, []
    for batch in records.read():
        if batch.model.provider == model.provider and batch.model.address in ws.addresses:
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


def _on_a_thread(work: Coroutine[Any, Any, None], tick: Callable[[], None]) -> None:
    """The caller's thread may have a running loop, as in a notebook. Ctrl-C cancels the work."""
    with futures.ThreadPoolExecutor(1, thread_name_prefix="batches") as pool:
        loop = asyncio.new_event_loop()
        task = loop.create_task(work)
        done = pool.submit(loop.run_until_complete, task)
        pool.submit(loop.close)
        try:
            while not futures.wait([done], timeout=_SHORTEST_WAIT_S / 2).done:
                tick()
            done.result()
        except BaseException:
            with suppress(RuntimeError):  # The work has ended, and its loop is closed.
                loop.call_soon_threadsafe(_cancel_until_done, task)
            raise


def _cancel_until_done(task: asyncio.Task[None]) -> None:
    """A library can swallow a cancellation, and the run would then go on sending batches."""
    if task.cancel():
        task.get_loop().call_later(_CLEAN_UP_S, _cancel_until_done, task)
