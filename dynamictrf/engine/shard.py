"""Sending one shard: each call is reserved, sent, retried if need be, and journalled."""

import asyncio
import itertools
import math
import random
import time
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial

from dynamictrf.console import counted
from dynamictrf.digest import digest_bytes
from dynamictrf.engine import journaling
from dynamictrf.engine.budget import Allowance, Amount, WorstCase, broken_off, is_watched
from dynamictrf.engine.connection import Connection
from dynamictrf.engine.metering import Reservation
from dynamictrf.engine.requests import (
    Request,
    Shard,
    ShardFailedError,
    commonest,
    count_calls,
    stops_the_run,
    unwritable,
)
from dynamictrf.errors import StoppedError, UserError
from dynamictrf.providers.base import METER, CallError, Fault, Message
from dynamictrf.storage.ledger import Account
from dynamictrf.trfs.pictures.drawing import DrawError

_DRAW_AHEAD = 24
FIRST_WAIT_S, LONGEST_WAIT_S = 0.5, 30.0  # before a retry
# After this many failed attempts with no success between them, a shard is given up.
_MOST_FAILURES_IN_A_ROW = 200
_MOST_BILLED_ATTEMPTS = 5
# A server that has never answered, and refuses this many connections for one call, is not there.
_MOST_REFUSED_CONNECTIONS = 4
_RETRYABLE = (Fault.TRANSIENT, Fault.RATE_LIMIT)


@dataclass
class _Prepared:
    """A request with its picture drawn, ready to send."""

    request: Request
    message: Message
    png_digest: str | None
    _priced: tuple[WorstCase, float] | None = None

    def worst_usd(self, worst_case: WorstCase) -> float:
        """Return one call's worst cost, which the request's samples work out only once."""
        if not self._priced or self._priced[0] is not worst_case:
            self._priced = worst_case, worst_case.usd(self.request.prompt) or 0.0
        return self._priced[1]


@dataclass
class _Tries:
    """The history of one call's attempts."""

    attempts: int = 0
    billed: int = 0
    alone: bool = False  # Its latest attempt had the server to itself.
    first_sent: float = math.inf


async def buy_shard(connection: Connection, shard: Shard) -> None:
    """Buy as much of the shard as its allowance covers, and seal the journal whatever happens.

    Raises `ShardFailedError` if calls were given up, or the cause if the connection was stopped.
    """
    # A cluster reruns a dead worker's shard. Its allowance is part spent: leave it to a new one.
    if not await asyncio.to_thread(connection.ledger.has, shard.journal):
        await _CallLoop(connection, shard).run()


class _CallLoop:
    """Sends one shard's calls, as many at once as the connection's slots allow."""

    def __init__(self, connection: Connection, shard: Shard) -> None:
        self._connection, self._shard = connection, shard
        self._journal = connection.store.journals.writer(shard.journal)
        self._write = partial(connection.commits.write, self._journal)
        self._slotted: set[object] = set()  # the calls that hold a slot
        self._allowance = Allowance(shard.allowance, shard.top_up)
        self._entries = itertools.count()
        self._out_of_money = False
        self._failed_in_a_row = 0
        self._given_up: list[str] = []  # a reason for each call

    async def run(self) -> None:
        connection, known = self._connection, self._shard.worst_case
        connection.worst_case = connection.worst_case.raised(
            known.most_written, known.most_read_with_picture, known.most_added
        )
        try:
            async with asyncio.TaskGroup() as group:
                dispatch = group.create_task(self._dispatch(group))
                stopping = asyncio.create_task(connection.stopped.wait())
                stopping.add_done_callback(lambda _: dispatch.cancel())
                dispatch.add_done_callback(lambda _: stopping.cancel())
        finally:
            await connection.commits.drain()
            try:
                await asyncio.to_thread(
                    connection.ledger.seal, self._journal.name, self._journal.events
                )
            except OSError as error:
                connection.stop(unwritable(connection.store.root, error))
        account, wanted = Account.of(self._journal.events), count_calls(self._shard.requests)
        if connection.cause and account.spend.replies < wanted:
            raise connection.cause
        if self._given_up:
            failed = f"{len(self._given_up):,} of {counted(wanted, 'call')} failed."
            raise ShardFailedError(f"{failed}\n{commonest(self._given_up)}")

    @property
    def _halted(self) -> bool:
        return self._connection.stopped.is_set() or self._out_of_money

    async def _dispatch(self, group: asyncio.TaskGroup) -> None:
        """Start a task for each call, as slots come free."""
        connection = self._connection
        step = connection.reasoner.samples_per_call
        async with connection.turns, aclosing(self._prepared()) as prepared:
            async for ready in prepared:
                for start in range(0, len(ready.request.samples), step):
                    await connection.slots.take()
                    if self._halted or self._failed_in_a_row >= _MOST_FAILURES_IN_A_ROW:
                        connection.slots.give_back()
                        return
                    samples = ready.request.samples[start : start + step]
                    call = group.create_task(self._call(ready, samples))
                    connection.calls.add(call)
                    self._slotted.add(call)
                    call.add_done_callback(self._call_ended)

    def _call_ended(self, call: asyncio.Task[None]) -> None:
        self._connection.calls.discard(call)
        self._free_slot(call)

    def _free_slot(self, call: object) -> None:
        if call in self._slotted:
            self._slotted.remove(call)
            self._connection.slots.give_back()

    async def _prepared(self) -> AsyncGenerator[_Prepared]:
        """Yield the requests in order, so that questions end whole, with pictures drawn ahead."""
        upcoming = iter(self._shard.requests)
        ahead: deque[asyncio.Task[_Prepared | None]] = deque()
        try:
            while True:
                for request in itertools.islice(upcoming, _DRAW_AHEAD - len(ahead)):
                    ahead.append(asyncio.create_task(self._prepare(request)))
                if not ahead:
                    return
                if ready := await ahead.popleft():
                    yield ready
        finally:
            for task in ahead:
                task.cancel()

    async def _prepare(self, request: Request) -> _Prepared | None:
        connection, prompt = self._connection, request.prompt
        try:
            png = await connection.picture_cache.png(prompt.picture) if prompt.picture else None
        except DrawError as error:
            await self._give_up(request, request.samples, str(error))
            return None
        except OSError as error:
            connection.stop(unwritable(connection.store.root, error))
            return None
        cache = connection.model.caches_prompt(prompt.text, bool(png), len(request.samples))
        message = Message(prompt.text, png, prompt.schema, cache)
        return _Prepared(request, message, digest_bytes(png) if png else None)

    async def _call(self, ready: _Prepared, samples: Sequence[int]) -> None:
        """Make one call, with retries. No layer below this one retries."""
        tries, is_untried = _Tries(), partial(self._connection.is_untried, ready.request.prompt)
        while True:
            try:
                if is_untried():
                    async with self._connection.first_call:
                        if is_untried():
                            return await self._attempt(ready, samples, tries)
                return await self._attempt(ready, samples, tries)
            except OSError as error:
                self._connection.stop(unwritable(self._connection.store.root, error))
                return
            except CallError as error:
                tries.billed += error.maybe_billed
                if not await self._wait_to_retry(ready.request, error, tries):
                    retryable = error.fault in _RETRYABLE and tries.billed < _MOST_BILLED_ATTEMPTS
                    await self._give_up(ready.request, samples, str(error), retryable=retryable)
                    return

    async def _wait_to_retry(self, request: Request, error: CallError, tries: _Tries) -> bool:
        """Wait for the next attempt, or return False to give the call up.

        Neither an outage nor an overfilled shared context uses up attempts.
        """
        connection, model = self._connection, self._connection.model
        if error.fault is Fault.CROWDED and not tries.alone:
            self._free_slot(call := asyncio.current_task())
            await connection.slots.take()
            self._slotted.add(call)
            return True
        known_server = bool(connection.answered_at) or self._shard.waits_for_server
        last = tries.billed == _MOST_BILLED_ATTEMPTS
        if (
            self._is_outage(request, error, tries)
            and known_server
            and model.outage_wait_s
            and not last
        ):
            if error.maybe_billed:
                self._count_failure(request, error, last=False)
            try:
                await connection.outage.wait(error, connection.stopped.is_set)
            except StoppedError as cause:
                connection.stop(cause)
                return error.unsent  # Else the prompt may be at fault, which a later run must know.
            return True
        tries.attempts += 1
        last |= tries.attempts == (1 if self._shard.last_try else model.max_attempts)
        refused = min(_MOST_REFUSED_CONNECTIONS, model.max_attempts)
        if error.unsent and not known_server and tries.attempts == refused:
            connection.stop(UserError(str(error)))
            last = True
        self._count_failure(request, error, last=last)
        if last or error.fault not in _RETRYABLE or stops_the_run(error):
            return False
        wait = min(LONGEST_WAIT_S, FIRST_WAIT_S * 2 ** min(tries.attempts - 1, 10))
        await connection.pause((error.retry_after_s or 0) + random.uniform(wait / 2, wait))
        return not connection.breaker.cause

    def _is_outage(self, request: Request, error: CallError, tries: _Tries) -> bool:
        """Say whether this error means that the server is away.

        One "unavailable" is not enough. Nor are more if the prompt seems at fault: a later call has
        been answered, or the prompt failed in an earlier run.
        """
        connection = self._connection
        if not (error.unsent or error.unavailable or error.maybe_billed):
            connection.outage.end()
        own_fault = (
            connection.answered_at > tries.first_sent or request.key in self._shard.failed_before
        )
        repeated = bool(tries.attempts) or connection.outage.ongoing
        away = error.unsent or (error.unavailable and repeated and not own_fault)
        return away and error.fault is Fault.TRANSIENT

    def _count_failure(self, request: Request, error: CallError, *, last: bool) -> None:
        self._failed_in_a_row += last or error.fault is not Fault.RATE_LIMIT
        # A prompt that always fails must not stop every later run at the same place.
        if request.key not in self._shard.failed_before or error.fault is Fault.RATE_LIMIT:
            self._connection.breaker.failed(request.question_id, error, last=last)
        if self._connection.breaker.cause:
            self._connection.stop(self._connection.breaker.cause)

    async def _attempt(self, ready: _Prepared, samples: Sequence[int], tries: _Tries) -> None:
        """Send the call once, unless the run has stopped or the allowance cannot cover it."""
        connection, calls = self._connection, len(samples)
        tokens = sum(connection.worst_case.tokens(ready.request.prompt)) * calls
        await connection.request_pace.spend(1, connection.stopped)
        await connection.token_pace.spend(tokens, connection.stopped)
        listener, key = self._shard.listener, ready.request.key
        if self._halted or (listener and not any(listener.wants((key, n)) for n in samples)):
            return
        lost = await self._lost_calls() if connection.is_untried(ready.request.prompt) else 0
        worst = await self._allowance.reserve(
            lambda: Amount(calls, calls * ready.worst_usd(connection.worst_case)),
            top_up=listener is not None,
        )
        if worst is None:
            self._out_of_money = True
            return
        model, entry = connection.model, next(self._entries)
        cost: Amount | None = None  # If it stays unknown, the call counts at its reservation.

        def record(usd: float | None) -> Awaitable[None]:
            return self._write(journaling.reservation(entry, calls, usd))

        held = Reservation(
            worst, self._allowance, connection.worst_case, ready.request.prompt, record
        )
        if is_watched(model):
            METER.set(held.meter)
        try:
            await record(worst.usd if model.priced else None)
            if connection.stopped.is_set():
                cost = Amount()
                await self._write(journaling.release(entry))
                return
            tries.alone = connection.slots.single
            tries.first_sent = min(tries.first_sent, time.monotonic())
            cost = await self._ask(entry, ready, samples, tokens)
            # Calls that were lost before a server's first reply were reserved as low as this one.
            if (unreserved := lost * (cost.usd - worst.usd)) > 0:
                cost += Amount(0, unreserved)
                await self._write(journaling.reservation(next(self._entries), 0, unreserved))
        except CallError as error:
            if cause := broken_off(model) if held.broken_off else stops_the_run(error):
                connection.stop(cause)
            if error.reply:
                if not held.broken_off:
                    connection.learn(ready.request.prompt, error.reply)
                loss = connection.recorder.loss(entry, error.reply)
                await self._write(loss)
                cost = Amount(1, loss["usd"] or 0.0)
            elif not error.maybe_billed:
                cost = Amount()
                connection.token_pace.refund(tokens)
                await self._write(journaling.release(entry))
            raise
        finally:
            self._allowance.settle(held.amount, held.amount if cost is None else cost)

    async def _ask(
        self, entry: int, ready: _Prepared, samples: Sequence[int], tokens: int
    ) -> Amount:
        """Send a reserved call, make its replies durable, and return what it cost."""
        connection, sent_at = self._connection, time.monotonic()
        try:
            replies = await connection.reasoner.ask(ready.message, len(samples))
        except CallError as error:
            if error.fault is Fault.RATE_LIMIT:
                connection.slots.rate_limited(sent_at)
            elif error.fault is Fault.CROWDED:
                connection.slots.crowded(sent_at)
            raise
        self._failed_in_a_row = 0
        connection.answered_at = max(connection.answered_at, sent_at)
        connection.outage.end()
        connection.slots.succeeded()
        connection.breaker.succeeded()
        for reply in replies:
            tokens -= reply.input_tokens + reply.output_tokens + reply.reasoning_tokens
            connection.learn(ready.request.prompt, reply)
        connection.token_pace.refund(tokens)
        numbered = list(zip(samples, replies, strict=True))
        seconds = time.monotonic() - sent_at - replies[0].loading_s
        event = connection.recorder.settlement(
            entry, ready.request, numbered, ready.png_digest, seconds
        )
        durable = self._write(event)
        # The slot's next call is sent only once its reservation is durable, and so this reply too.
        # Handing the slot on now lets the two share a flush.
        self._free_slot(asyncio.current_task())
        await durable
        if listener := self._shard.listener:
            for row in event["replies"]:
                listener.answered(row)
        return Amount(len(samples), event["usd"] or 0.0)

    async def _lost_calls(self) -> int:
        """Count the experiment's calls whose outcome is unknown."""
        return (await asyncio.to_thread(self._connection.ledger.spent)).unsettled_calls

    async def _give_up(
        self, request: Request, samples: Sequence[int], reason: str, *, retryable: bool = False
    ) -> None:
        """Record that these samples have failed."""
        shard = self._shard
        self._given_up += [reason] * len(samples)
        if shard.last_try:  # A run records a call's failure once.
            return
        try:
            for sample in samples:
                await self._write(
                    journaling.failure(request, sample, shard.name, reason, retryable)
                )
                if shard.listener:
                    error = self._connection.cause or StoppedError(f"The call failed: {reason}")
                    shard.listener.failed((request.key, sample), error)
        except OSError as error:
            self._connection.stop(unwritable(self._connection.store.root, error))
