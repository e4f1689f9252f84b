"""A purchase: the plan for buying some requests, shard by shard, within the caps.

Work goes in waves. A wave is as many whole questions as the caps are expected to cover, so an
ample budget makes one wave. After a wave, what is left is planned again at the costs just seen.
Calls that another buyer has claimed are waited for, and a last wave asks once more for those that
failed for a retryable cause.
"""

import math
from collections import Counter, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

from dynamictrf.console import counted
from dynamictrf.engine.budget import Amount, WorstCase, at_the_cap, is_capped, remaining
from dynamictrf.engine.claiming import Claimant, Reserved
from dynamictrf.engine.journaling import ReplyWarnings
from dynamictrf.engine.requests import (
    AGAIN,
    Listener,
    Request,
    Shard,
    by_shard,
    calls_of,
    commonest,
    count_calls,
    in_turn,
    place_questions,
    without,
)
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import CapError, StoppedError, UserError, unknown
from dynamictrf.settings.model import Model
from dynamictrf.storage.claims import Call
from dynamictrf.storage.journal import JournalName
from dynamictrf.storage.ledger import Failure, Spend
from dynamictrf.storage.lock import Lock
from dynamictrf.storage.merging import merge_small_parts

UNCAPPED_CALLS = 5000
_MARGIN = 1.25  # on the mean cost so far, when planning the next wave
# Once this many shards in a row fail without one reply, the fault is not theirs.
_MOST_SHARDS_WITHOUT_REPLY = 8
_STRAGGLERS = 0.2  # the share of the calls that may be left out for good


@dataclass(frozen=True)
class _Planned:
    """A shard of the current wave that has not been claimed yet."""

    shard: str
    requests: list[Request]
    need: Amount
    last_try: bool


class Purchase:
    """Decides which shard goes next, and with what allowance. Its methods block on the store.

    `only` limits it to the shards named. A run passes the experiment's `lock`, and asks pass the
    `listener` that waits for their replies.
    """

    def __init__(
        self,
        ws: Workspace,
        requests: Sequence[Request],
        stage: str,
        only: Collection[str] = (),
        lock: Lock | None = None,
        listener: Listener | None = None,
    ) -> None:
        self.ws, self.stage, self.lock, self._model = ws, stage, lock, ws.experiment.model
        self.listener = listener
        self.places = place_questions(requests, ws.experiment.probe.shard_size, stage)
        names = dict.fromkeys(place.shard for place in self.places.values())
        for name in only:
            if name not in names:
                raise UserError(unknown("shard", name, list(names)[:5000]))
        self.wanted = [r for r in requests if not only or self._shard(r) in only]
        self.missing = ws.missing(self.wanted)
        self.calls = count_calls(self.missing)
        if not listener:  # Asks are checked as they come, since they are grouped by chance.
            require_a_cap(self._model, self.calls)
        ws.ledger.audit()
        self.failures: list[Failure] = []
        self.waits_for_server = False  # even if it has not answered yet
        self.waiting = False  # Whether another buyer holds calls or money that this one needs.
        self._claimant = Claimant(ws, holds_lock=lock is not None)
        self._retryable: set[Call] = set()  # given up, and worth one try more
        self._wave_started = False
        self._wave: deque[_Planned] = deque()
        self._running: dict[str, Shard] = {}
        self._spent = Spend()  # by the shards that have finished
        self._worst_case = WorstCase.of(self._model, ws.cache.index(), ws.store)
        earlier = (f for account in ws.ledger.accounts().values() for f in account.failures)
        self._failed_at = {f.request: f.at for f in sorted(earlier, key=lambda f: f.at)}
        self._shards_without_reply = 0
        self._idle_waves = self._open_calls = 0
        self._cost_share = 1.0  # What calls cost, as a share of their worst case.
        self._warnings = ReplyWarnings(ws)

    def next_shard(self, free: int) -> Shard | None:
        """Claim the next shard, given the number of idle workers.

        Return None while the wave's last shards run, while `waiting`, and at the end.
        """
        self.waiting = False
        while self._shards_without_reply < _MOST_SHARDS_WITHOUT_REPLY:
            if not self._wave and not self._running:
                self._plan_wave()
            if not self._wave:
                break
            journal = JournalName.new(self.ws.experiment.name, self.ws.cache.name)
            choose = partial(self._choose, min(free, len(self._wave)))
            requests, allowance = self._claimant.claim(journal, choose)
            planned = self._wave.popleft()
            if not requests:
                continue
            failed = (r.key for r in requests if planned.last_try or r.key in self._failed_at)
            shard = Shard(
                *(planned.shard, requests, allowance, self._worst_case, journal),
                *(frozenset(failed), planned.last_try, self.waits_for_server),
                *(self.listener, partial(self._claimant.top_up, journal)),
            )
            if planned.last_try:
                self._retryable -= calls_of(requests)
            self._running[journal.id], self._wave_started = shard, True
            return shard
        return None

    def finished(self, shard: Shard) -> None:
        """Release an ended shard's claim, and learn from its costs and failures."""
        del self._running[shard.journal.id]
        try:  # While its claim stands, no merge takes its account away.
            account = self.ws.ledger.accounts().get(shard.journal.id)
        finally:
            self._claimant.release(shard.journal)
        if account:
            self._spent = Spend.total([self._spent, account.spend])
            self.failures += account.failures
            self._retryable.update(() if shard.listener else account.retryable)
            self.waits_for_server |= bool(account.spend.replies)
            # Calls that failed in an earlier run too say nothing about the provider today.
            fresh = any(failure.request not in self._failed_at for failure in account.failures)
            self._shards_without_reply = (
                0 if account.spend.replies else self._shards_without_reply + fresh
            )
            self._worst_case = WorstCase.of(self._model, self.ws.cache.index(), self.ws.store)
            self._warnings.tell(account)

    def release(self) -> None:
        """Give up the claims of the shards that were cut short."""
        for shard in self._running.values():
            self._claimant.release(shard.journal)

    def merge_small_parts(self) -> None:
        """Merge the experiment's small files, if this purchase has made them too many."""
        store = self.ws.store
        merge_small_parts(store.root, self.ws.ledger, self.ws.cache, store.claims)

    def conclude(self) -> None:
        """Raise `StoppedError`, with the cause, if any call is still missing."""
        if self.lock:
            self.ws.ledger.seal_all(self.ws.store.claims)
            self.ws.cache.save_index()
        self._update_missing(self.wanted)
        if not (left := count_calls(self.missing)):
            return
        self._claimant.refuse_blocked(self.missing)
        untried = left - len(self.failures)
        capped = (
            untried > 0
            and is_capped(self._model)
            and self._shards_without_reply < _MOST_SHARDS_WITHOUT_REPLY
        )
        if capped and not self._affords_a_call():
            spent = self.ws.spent()
            of_calls = remaining(self._model, spent).calls < 1 or self._model.budget_usd is None
            short = "" if of_calls else "another call's worst case"
            cap = at_the_cap(self._model, spent, left, short, of_calls=of_calls)
            raise CapError(f"{self._failed(0)}\n{cap}") if self.failures else cap
        if self.failures:
            raise StoppedError(
                f"{self._failed(untried)}\nEverything else is saved. "
                "Run the same command again to ask only what is missing."
            )
        raise StoppedError(f"{counted(left, 'call')} did not end. {AGAIN}")

    def _failed(self, untried: int) -> str:
        """Describe the calls that were given up."""
        shards = sorted({failure.shard for failure in self.failures})
        names = ", ".join(shards[:6]) + ", ..." * (len(shards) > 6)
        return (
            f"{len(self.failures):,} of {counted(self.calls, 'call')} failed in "
            f"{counted(len(shards), 'shard')} ({names})"
            + (f", and {untried:,} more were not sent" if untried > 0 else "")
            + f":\n{commonest(failure.reason for failure in self.failures)}"
        )

    def _affords_a_call(self) -> bool:
        dearest = max(map(self._worst, self._untried()), default=0.0)
        return remaining(self._model, self.ws.spent()).covers(Amount(1, dearest))

    def _update_missing(self, requests: Sequence[Request]) -> None:
        self.missing = self.ws.missing(requests)
        if self.failures:
            calls = calls_of(self.missing)
            self.failures = [f for f in self.failures if (f.request, f.sample) in calls]

    def _untried(self) -> list[Request]:
        """Return what is missing, less the calls that this purchase has given up."""
        return without(self.missing, {(f.request, f.sample) for f in self.failures})

    def _shard(self, request: Request) -> str:
        return self.places[request.question_id].shard

    def _plan_wave(self) -> None:
        """Choose the questions that the caps are expected to cover, and group them into shards."""
        reserved = self._claimant.look()
        if self._wave_started:
            self._learn_from_the_last_wave()
        else:
            self._update_missing(self.missing)
        if self._idle_waves >= 2:
            return
        open_ = self._untried()
        self._open_calls = count_calls(open_)
        if last_try := not open_:
            open_ = without(self.missing, calls_of(self.missing) - self._retryable)
        left = reserved.available
        chosen: list[list[Request]] = []
        shards: set[str] = set()
        for question in in_turn(without(open_, reserved.calls), self.places):
            # Only a shard's first question needs budget for one call's worst case on top.
            need = self._need(question, headroom=self._shard(question[0]) not in shards)
            if not left.covers(need):
                if not chosen and self._can_start(question, reserved):
                    chosen.append(question)
                break
            chosen.append(question)
            shards.add(self._shard(question[0]))
            left -= need
        for shard, requests in by_shard(chosen, self.places).items():
            # Last, so that calls which always fail cannot end the shard before the others are sent.
            requests.sort(key=lambda request: self._failed_at.get(request.key, 0.0))
            need = self._need(requests, headroom=True)
            self._wave.append(_Planned(shard, requests, need, last_try))
        self.waiting = not chosen and self._claimant.worth_waiting(reserved, open_)

    def _learn_from_the_last_wave(self) -> None:
        """Note whether the last wave made progress, and what its calls really cost."""
        before, self._wave_started = self.missing, False
        self._update_missing(self.wanted)
        gained = count_calls(self._untried()) < self._open_calls
        self._idle_waves = 0 if gained else self._idle_waves + 1
        spend = self._spent
        if spend.replies and (worst := sum(self._worst(r) * len(r.samples) for r in before)):
            mean_worst = worst / count_calls(before)
            self._cost_share = _MARGIN * spend.usd / spend.replies / mean_worst

    def _worst(self, request: Request) -> float:
        """Return the worst cost of one call, or zero where no budget limits it."""
        if self._model.budget_usd is None:
            return 0.0
        return self._worst_case.usd(request.prompt) or 0.0

    def _need(self, requests: Sequence[Request], *, headroom: bool) -> Amount:
        """Estimate what requests will cost. `headroom` adds one call's worst case."""
        usd = sum(self._worst(r) * len(r.samples) for r in requests) * self._cost_share
        return Amount(count_calls(requests), usd + headroom * max(map(self._worst, requests)))

    def _can_start(self, question: Sequence[Request], reserved: Reserved) -> bool:
        """Say whether the caps cover one call of a question.

        While other allowances may come back, wait until they cover the number of all its calls, so
        that it is not left half asked.
        """
        calls = count_calls(question) if reserved.may_return else 1
        return reserved.available.covers(Amount(calls, min(map(self._worst, question))))

    def _choose(self, free: int, reserved: Reserved) -> tuple[list[Request], Amount]:
        """Return the next shard's calls that are still free, and an allowance for them.

        A run's shard gets its need, plus a share of what the rest of the wave does not need; one
        such share is left for other buyers. Asks get only their worst case, and top it up later.
        """
        planned, available = self._wave[0], reserved.available
        requests = self.ws.missing(without(planned.requests, reserved.calls))
        if not requests or not is_capped(self._model):
            return requests, available
        first = requests[0].question_id
        if not self._can_start([r for r in requests if r.question_id == first], reserved):
            return [], available
        need, wave = planned.need, sum((p.need for p in self._wave), Amount())
        if self.listener:
            usd = sum(self._worst(request) * len(request.samples) for request in requests)
            need, wave = Amount(count_calls(requests), usd), available
        return requests, Amount(
            _share(available.calls, need.calls, wave.calls, free + 1, whole=True),
            _share(available.usd, need.usd, wave.usd, free + 1, whole=False),
        )


def _share(available: float, need: float, wave: float, parts: int, *, whole: bool) -> float:
    if math.isinf(available):
        return available
    share = min(available, need + max(0.0, available - wave) / parts)
    return math.floor(share) if whole else share


def only_stragglers_left(ws: Workspace, requests: Sequence[Request]) -> bool:
    """Say whether all that is missing is a few calls that have each been given up twice."""
    accounts = ws.ledger.accounts().values()
    given_up = Counter((f.request, f.sample) for account in accounts for f in account.failures)
    missing = [(r.key, sample) for r in ws.missing(requests) for sample in r.samples]
    few = 0 < len(missing) <= _STRAGGLERS * count_calls(requests)
    return few and all(given_up[call] >= 2 for call in missing)


def require_a_cap(model: Model, calls: int) -> None:
    """Raise `UserError` for a large purchase from an API that has no cap."""
    if not model.local and calls > UNCAPPED_CALLS and not is_capped(model):
        raise UserError(
            f"This would make {calls:,} new API calls. More than {UNCAPPED_CALLS:,} need a cap: "
            "set budget_usd or max_calls under [model].\n"
            "See what it would cost with: dynamictrf estimate"
        )
