"""The one way to buy: `buy` finds what is missing, and a runner takes it shard by shard.

Work goes in waves. A wave is as many whole questions as the caps are expected to cover, so an
ample budget makes one wave. After a wave, what is left is planned again at the costs just seen.
Calls that another buyer has claimed are waited for, and a last wave asks once more for those that
failed for a passing cause.
"""

import math
from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

from dynamictrf.console import counted
from dynamictrf.engine.batch import collect_batches
from dynamictrf.engine.budget import Amount, WorstCase, at_the_cap, is_capped, remaining
from dynamictrf.engine.claiming import Claimant, Claimed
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
    unwritable,
    without,
)
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import CapError, StoppedError, UserError, unknown
from dynamictrf.settings.model import Model
from dynamictrf.storage.claims import Call
from dynamictrf.storage.journal import JournalName
from dynamictrf.storage.ledger import Failure, Spend
from dynamictrf.storage.lock import Lock

UNCAPPED_CALLS = 5000
_MARGIN = 1.25
# Once this many shards in a row fail without one reply, the fault is not theirs.
_HOPELESS_SHARDS = 8
_STRAGGLERS = 0.2  # the share of the calls that may be left out for good

# Sends a purchase's calls: in this process, as Prefect tasks, or through a batch service.
Runner = Callable[["Purchase"], None]


def buy(
    ws: Workspace,
    requests: Sequence[Request],
    stage: str,
    runner: Runner,
    only: Collection[str] = (),
    api_key: str | None = None,
    *,
    exclusive: bool = True,
) -> "Purchase":
    """Buy the calls that are not cached, in the shards named or in all. Raises `StoppedError` if
    any are left. An `exclusive` purchase holds the experiment's lock, and first takes in what
    earlier ones left: the journals of killed shards, and batches that have ended."""
    model = ws.experiment.model
    try:
        if exclusive:
            ws.store.claims.live()  # A dead run's claims then fall silent along with its lock.
        with ws.lock("buying", f"a run's {stage} stage") if exclusive else nullcontext() as lock:
            if lock:
                ws.ledger.seal_all(ws.store.claims)
                if not (model.batch and ws.missing(requests)):
                    collect_batches(ws, requests, api_key)
            purchase = Purchase(ws, requests, stage, only, lock)
            if purchase.calls:
                require_a_cap(model, purchase.calls)
                ws.begin_buying()
                try:
                    runner(purchase)
                finally:
                    purchase.release()
                if lock:
                    ws.ledger.seal_all(ws.store.claims)
                    ws.cache.save_index()
                purchase.conclude()
            return purchase
    except OSError as error:
        raise unwritable(ws.store.root, error) from None


@dataclass(frozen=True)
class _Planned:
    shard: str
    requests: list[Request]
    need: Amount
    last_try: bool


class Purchase:
    """Which shard goes next, and with what allowance."""

    def __init__(
        self,
        ws: Workspace,
        requests: Sequence[Request],
        stage: str,
        only: Collection[str] = (),
        lock: Lock | None = None,
    ) -> None:
        self.ws, self.stage, self.lock, self._model = ws, stage, lock, ws.experiment.model
        self.places = place_questions(requests, ws.experiment.probe.shard_size, stage)
        names = dict.fromkeys(place.shard for place in self.places.values())
        for name in only:
            if name not in names:
                raise UserError(unknown("shard", name, list(names)[:5000]))
        self.wanted = [r for r in requests if not only or self._shard(r) in only]
        self.missing = ws.missing(self.wanted)
        self.calls = count_calls(self.missing)
        if ws.cache.shrunk():
            ws.ledger.recheck()
        self.failures: list[Failure] = []
        self.patient = False  # Whether a server that has not answered yet is waited for.
        self.waiting = False  # Whether another buyer holds calls or money that this one needs.
        self._claimant = Claimant(ws, minds_batches=lock is not None)
        self._passing: set[Call] = set()  # given up, and worth one try more
        self._wave_started = False
        self._wave: deque[_Planned] = deque()
        self._running: dict[str, Shard] = {}
        self._journals: set[str] = set()
        self._worst_case = WorstCase.of(self._model, ws.cache.index())
        earlier = (f for account in ws.ledger.accounts().values() for f in account.failures)
        self._failed_at = {f.request: f.at for f in sorted(earlier, key=lambda f: f.at)}
        self._fruitless = 0
        self._idle_waves = self._open_calls = 0
        self._cost_share = 1.0  # What calls cost, as a share of their worst case.
        self._warnings = ReplyWarnings(ws)

    def next_shard(self, free: int, listener: Listener | None = None) -> Shard | None:
        """None while the wave's last shards run, while `waiting`, and at the end. `free` is the
        idle workers. With a `listener`, a shard is lent no more than it needs at the moment."""
        self.waiting = False
        while self._fruitless < _HOPELESS_SHARDS:
            if not self._wave and not self._running:
                self._plan_wave()
            if not self._wave:
                break
            journal = JournalName.new(self.ws.experiment.name, self.ws.cache.shelf)
            choose = partial(self._choose, min(free, len(self._wave)), listener is not None)
            requests, allowance = self._claimant.claim(journal, choose)
            planned = self._wave.popleft()
            if not requests:
                continue
            failed = (r.key for r in requests if planned.last_try or r.key in self._failed_at)
            shard = Shard(
                *(planned.shard, requests, allowance, self._worst_case, journal),
                *(frozenset(failed), planned.last_try, self.patient),
            )
            if listener:
                top_up = partial(self._claimant.top_up, journal)
                shard = replace(shard, listener=listener, top_up=top_up)
            if planned.last_try:
                self._passing -= calls_of(requests)
            self._running[journal.id], self._wave_started = shard, True
            self._journals.add(journal.id)
            return shard
        return None

    def finished(self, shard: Shard) -> None:
        del self._running[shard.journal.id]
        self._claimant.release(shard.journal)
        if account := self.ws.ledger.accounts().get(shard.journal.id):
            self.failures += account.failures
            self._passing.update(() if shard.listener else account.passing)
            self.patient |= bool(account.spend.replies)
            # Calls that failed in an earlier run too say nothing about the provider today.
            fresh = any(failure.request not in self._failed_at for failure in account.failures)
            self._fruitless = 0 if account.spend.replies else self._fruitless + fresh
            self._worst_case = WorstCase.of(self._model, self.ws.cache.index())
            self._warnings.tell(account)

    def release(self) -> None:
        """Give up the claims of the shards that were cut short."""
        for shard in self._running.values():
            self._claimant.release(shard.journal)

    def _spent(self) -> Spend:
        """By this purchase so far."""
        accounts = self.ws.ledger.accounts()
        return Spend.total(accounts[id_].spend for id_ in self._journals & accounts.keys())

    def conclude(self) -> None:
        """Raise `StoppedError` if work is left."""
        self._update_missing(self.wanted)
        if not (left := count_calls(self.missing)):
            return
        self._claimant.refuse_stalled(self.missing)
        untried = left - len(self.failures)
        capped = untried > 0 and is_capped(self._model) and self._fruitless < _HOPELESS_SHARDS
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
        """What is missing, less the calls that this run has given up."""
        return without(self.missing, {(f.request, f.sample) for f in self.failures})

    def _shard(self, request: Request) -> str:
        return self.places[request.question_id].shard

    def _plan_wave(self) -> None:
        claimed = self._claimant.look()
        if self._wave_started:
            self._learn_from_the_last_wave()
        else:
            self._update_missing(self.missing)
        if self._idle_waves >= 2:
            return
        open_ = self._untried()
        self._open_calls = count_calls(open_)
        if last_try := not open_:
            open_ = without(self.missing, calls_of(self.missing) - self._passing)
        left = claimed.room
        chosen: list[list[Request]] = []
        shards: set[str] = set()
        for question in in_turn(without(open_, claimed.calls), self.places):
            # Only a shard's first question needs room for one call's worst case on top.
            need = self._need(question, headroom=self._shard(question[0]) not in shards)
            if not left.covers(need):
                if not chosen and self._can_start(question, claimed):
                    chosen.append(question)
                break
            chosen.append(question)
            shards.add(self._shard(question[0]))
            left -= need
        for shard, requests in by_shard(chosen, self.places).items():
            # Last, so that calls which always fail cannot use up the shard's patience first.
            requests.sort(key=lambda request: self._failed_at.get(request.key, 0.0))
            need = self._need(requests, headroom=True)
            self._wave.append(_Planned(shard, requests, need, last_try))
        self.waiting = not chosen and self._claimant.worth_waiting(claimed, open_)

    def _learn_from_the_last_wave(self) -> None:
        before, self._wave_started = self.missing, False
        self._update_missing(self.wanted)
        gained = count_calls(self._untried()) < self._open_calls
        self._idle_waves = 0 if gained else self._idle_waves + 1
        spend = self._spent()
        if spend.replies and (worst := sum(self._worst(r) * len(r.samples) for r in before)):
            mean_worst = worst / count_calls(before)
            self._cost_share = _MARGIN * spend.usd / spend.replies / mean_worst

    def _worst(self, request: Request) -> float:
        if self._model.budget_usd is None:
            return 0.0
        return self._worst_case.usd(request.prompt) or 0.0

    def _need(self, requests: Sequence[Request], *, headroom: bool) -> Amount:
        usd = sum(self._worst(r) * len(r.samples) for r in requests) * self._cost_share
        return Amount(count_calls(requests), usd + headroom * max(map(self._worst, requests)))

    def _can_start(self, question: Sequence[Request], claimed: Claimed) -> bool:
        """With at least one call. While some calls may come back, a question waits to be whole."""
        calls = count_calls(question) if claimed.lent else 1
        return claimed.room.covers(Amount(calls, min(map(self._worst, question))))

    def _choose(self, free: int, sparing: bool, claimed: Claimed) -> tuple[list[Request], Amount]:
        """The next shard's calls that are still free. Its allowance is its need, plus a part of
        what the rest of the wave does not need. One such part is left for other buyers."""
        planned, room = self._wave[0], claimed.room
        requests = self.ws.missing(without(planned.requests, claimed.calls))
        if not requests or not is_capped(self._model):
            return requests, room
        first = requests[0].question_id
        if not self._can_start([r for r in requests if r.question_id == first], claimed):
            return [], room
        need, wave = planned.need, sum((p.need for p in self._wave), Amount())
        if sparing:
            usd = sum(self._worst(request) * len(request.samples) for request in requests)
            need, wave = Amount(count_calls(requests), usd), room
        return requests, Amount(
            _share(room.calls, need.calls, wave.calls, free + 1, whole=True),
            _share(room.usd, need.usd, wave.usd, free + 1, whole=False),
        )


def _share(room: float, need: float, wave: float, parts: int, *, whole: bool) -> float:
    if math.isinf(room):
        return room
    share = min(room, need + max(0.0, room - wave) / parts)
    return math.floor(share) if whole else share


def only_stragglers_left(ws: Workspace, requests: Sequence[Request]) -> bool:
    """Whether all that is missing is a few calls that have each been given up twice."""
    accounts = ws.ledger.accounts().values()
    given_up = Counter((f.request, f.sample) for account in accounts for f in account.failures)
    missing = [(r.key, sample) for r in ws.missing(requests) for sample in r.samples]
    few = 0 < len(missing) <= _STRAGGLERS * count_calls(requests)
    return few and all(given_up[call] >= 2 for call in missing)


def require_a_cap(model: Model, calls: int) -> None:
    if not model.local and calls > UNCAPPED_CALLS and not is_capped(model):
        raise UserError(
            f"This would make {calls:,} new API calls. More than {UNCAPPED_CALLS:,} need a cap: "
            "set budget_usd or max_calls under [model].\n"
            "See what it would cost with: dynamictrf estimate"
        )
