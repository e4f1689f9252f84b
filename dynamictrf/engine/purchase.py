"""One run's buying: which shard goes next, and with what allowance.

Work goes in waves. A wave is as many whole questions as the caps are expected to cover, so an
ample budget makes one wave. After a wave, what is left is planned again at the costs just seen.
"""

import math
from collections import Counter, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from dynamictrf.console import counted, notice
from dynamictrf.engine.budget import Amount, WorstCase, dollars, is_capped, remaining
from dynamictrf.engine.requests import (
    AGAIN,
    Order,
    Request,
    by_shard,
    commonest_reasons,
    count_calls,
    in_turn,
    place_questions,
    without,
)
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import StoppedError, UserError, unknown
from dynamictrf.reasoners.providers import endpoint
from dynamictrf.settings.model import Model
from dynamictrf.storage.journal import JournalName
from dynamictrf.storage.ledger import Account, Failure, Spend

UNCAPPED_CALLS = 5000
_MARGIN = 1.25
# Once this many shards in a row fail without one reply, the fault is not theirs.
_HOPELESS_SHARDS = 8
_STRAGGLERS = 0.2  # the share of the calls that may be left out for good
AT_THE_CAP = "Stopped at"


@dataclass(frozen=True)
class _Planned:
    shard: str
    requests: list[Request]
    need: Amount


class Purchase:
    """The caller holds the experiment's lock while it takes orders."""

    def __init__(
        self, ws: Workspace, requests: Sequence[Request], stage: str, only: Collection[str] = ()
    ) -> None:
        self._ws, self._model = ws, ws.experiment.model
        self.places = place_questions(requests, ws.experiment.probe.shard_size, stage)
        names = dict.fromkeys(place.shard for place in self.places.values())
        for name in only:
            if name not in names:
                raise UserError(unknown("shard", name, list(names)[:5000]))
        self.wanted = [r for r in requests if not only or self._shard(r) in only]
        self.missing = ws.missing(self.wanted)
        self.calls = count_calls(self.missing)
        self.failures: list[Failure] = []
        self._wave: deque[_Planned] = deque()
        self._running: dict[str, Order] = {}
        self._journals: set[str] = set()
        self._worst_case = WorstCase.of(self._model, ws.cache.index())
        earlier = (f for account in ws.ledger.accounts().values() for f in account.failures)
        self._failed_at = {f.request: f.at for f in sorted(earlier, key=lambda f: f.at)}
        self._fruitless = 0
        self._idle_waves = self._open_calls = 0
        self._cost_share = 1.0  # What calls cost, as a share of their worst case.
        self._warnings = ReplyWarnings(ws)
        if self.calls < count_calls(self.wanted):
            _warn_of_other_endpoints(ws)

    def next_order(self, free: int) -> Order | None:
        """None while the wave's last shards run, and at the end. `free` is the idle workers."""
        if self._fruitless >= _HOPELESS_SHARDS:
            return None
        if not self._wave and not self._running:
            self._plan_wave()
        if not self._wave:
            return None
        allowance = self._allowance(min(free, len(self._wave)))
        planned = self._wave.popleft()
        journal = JournalName.new(self._ws.experiment.name, self._ws.cache.shelf)
        failed = frozenset(r.key for r in planned.requests if r.key in self._failed_at)
        order = Order(planned.shard, planned.requests, allowance, self._worst_case, journal, failed)
        self._running[journal.id] = order
        self._journals.add(journal.id)
        return order

    def finished(self, order: Order) -> None:
        del self._running[order.journal.id]
        if account := self._ws.ledger.accounts().get(order.journal.id):
            self.failures += account.failures
            # Calls that failed in an earlier run too say nothing about the provider today.
            fresh = any(failure.request not in self._failed_at for failure in account.failures)
            self._fruitless = 0 if account.spend.replies else self._fruitless + fresh
            self._worst_case = WorstCase.of(self._model, self._ws.cache.index())
            self._warnings.tell(account)

    def _spent(self) -> Spend:
        """By this purchase so far."""
        accounts = self._ws.ledger.accounts()
        return Spend.total(accounts[id_].spend for id_ in self._journals & accounts.keys())

    def conclude(self) -> None:
        """Raise `StoppedError` if work is left."""
        left = count_calls(self._ws.missing(self.wanted))
        if not left:
            return
        untried = left - len(self.failures)
        capped = untried > 0 and is_capped(self._model) and self._fruitless < _HOPELESS_SHARDS
        if capped and not self._affords_a_call():
            cap = at_the_cap(self._model, self._ws.spent(), left)
            raise StoppedError(f"{self._failed(0)}\n{cap}") if self.failures else cap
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
            + f":\n{commonest_reasons(self.failures)}"
        )

    def _affords_a_call(self) -> bool:
        dearest = max(map(self._worst, self._untried()), default=0.0)
        return remaining(self._model, self._ws.spent()).covers(Amount(1, dearest))

    def _untried(self) -> list[Request]:
        """What is missing, less the calls that this run has given up."""
        return without(self.missing, {(f.request, f.sample) for f in self.failures})

    def _shard(self, request: Request) -> str:
        return self.places[request.question_id].shard

    def _plan_wave(self) -> None:
        if self._journals:
            self._learn_from_the_last_wave()
        if self._idle_waves >= 2:
            return
        open_ = self._untried()
        self._open_calls = count_calls(open_)
        left = remaining(self._model, self._ws.spent())
        chosen: list[list[Request]] = []
        shards: set[str] = set()
        for question in in_turn(open_, self.places):
            # Only a shard's first question needs room for one call's worst case on top.
            need = self._need(question, headroom=self._shard(question[0]) not in shards)
            if not left.covers(need):
                if not chosen and left.covers(Amount(1, self._worst(question[0]))):
                    chosen.append(question)
                break
            chosen.append(question)
            shards.add(self._shard(question[0]))
            left -= need
        for shard, requests in by_shard(chosen, self.places).items():
            # Last, so that calls which always fail cannot use up the shard's patience first.
            requests.sort(key=lambda request: self._failed_at.get(request.key, 0.0))
            self._wave.append(_Planned(shard, requests, self._need(requests, headroom=True)))

    def _learn_from_the_last_wave(self) -> None:
        before, self.missing = self.missing, self._ws.missing(self.wanted)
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

    def _allowance(self, free: int) -> Amount:
        """The next shard's need, plus its part of what the rest of the wave does not need."""
        if not is_capped(self._model):
            return Amount(math.inf, math.inf)
        accounts = self._ws.ledger.accounts()
        ended = Spend.total(a.spend for id_, a in accounts.items() if id_ not in self._running)
        left = remaining(self._model, ended)
        lent = sum((order.allowance for order in self._running.values()), Amount())
        need, wave = self._wave[0].need, sum((p.need for p in self._wave), Amount())
        return Amount(
            _share(left.calls, lent.calls, need.calls, wave.calls, free, whole=True),
            _share(left.usd, lent.usd, need.usd, wave.usd, free, whole=False),
        )


def _share(left: float, lent: float, need: float, wave: float, free: int, *, whole: bool) -> float:
    if math.isinf(left):
        return left
    available = max(0.0, left - lent)
    share = min(available, need + max(0.0, available - wave) / free)
    return math.floor(share) if whole else share


def only_stragglers_left(ws: Workspace, requests: Sequence[Request]) -> bool:
    """Whether all that is missing is a few calls that have each been given up twice."""
    accounts = ws.ledger.accounts().values()
    given_up = Counter((f.request, f.sample) for account in accounts for f in account.failures)
    missing = [(r.key, sample) for r in ws.missing(requests) for sample in r.samples]
    few = 0 < len(missing) <= _STRAGGLERS * count_calls(requests)
    return few and all(given_up[call] >= 2 for call in missing)


def require_a_cap(model: Model, calls: int) -> None:
    if model.provider != "local" and calls > UNCAPPED_CALLS and not is_capped(model):
        raise UserError(
            f"This would make {calls:,} new API calls. More than {UNCAPPED_CALLS:,} need a cap: "
            "set budget_usd or max_calls under [model].\n"
            "See what it would cost with: dynamictrf estimate"
        )


def at_the_cap(model: Model, spent: Spend, left: int) -> StoppedError:
    if remaining(model, spent).calls < 1 or model.budget_usd is None:
        cap, used = "max_calls", f"{spent.calls:,} of {counted(model.max_calls or 0, 'call')} made"
    else:
        cap = "budget_usd"
        used = (
            f"{dollars(spent.usd)} of {dollars(model.budget_usd)} spent, and the rest does not "
            "cover another call's worst case"
        )
    return StoppedError(
        f"{AT_THE_CAP} {cap}: {used}. {counted(left, 'call')} still to buy. Everything is saved.\n"
        f"To go on, raise {cap} and run the same command again."
    )


def _warn_of_other_endpoints(ws: Workspace) -> None:
    ours = endpoint(ws.experiment.model)
    if others := ws.cache.index().endpoints - {ours}:
        notice(
            f"Reusing replies from another endpoint: {', '.join(sorted(others))}, and not {ours}. "
            "If that was a different model, set model.revision to ask afresh."
        )


class ReplyWarnings:
    def __init__(self, ws: Workspace) -> None:
        self._model = ws.experiment.model
        self._served = set(ws.cache.index().served_models)
        self._cache = ws.cache
        self._told_of_overrun = self._told_of_pictures = False

    def tell(self, account: Account) -> None:
        for served in account.served_models:
            if self._served and served not in self._served:
                notice(
                    f"The served model changed: {served} now answers for {self._model.name}, after "
                    f"{', '.join(sorted(self._served))}. Replies record which one served them. "
                    "To ask everything afresh, set a new model.revision."
                )
            self._served.add(served)
        if account.overruns and not self._told_of_overrun:
            self._told_of_overrun = True
            notice(
                f"Overrun: {counted(account.overruns, 'reply', 'replies')} had more than "
                f"max_tokens = {self._model.max_tokens} tokens, so the server ignores the cap. "
                "They are counted at their real cost. Try the other model.max_tokens_field."
            )
        if self._model.budget_usd is not None and not self._told_of_pictures:
            self._tell_of_dear_pictures()

    def _tell_of_dear_pictures(self) -> None:
        if (most := self._cache.index().most_read_with_picture) > 2 * self._model.max_image_tokens:
            self._told_of_pictures = True
            notice(
                f"A prompt with a picture took {most:,} input tokens, and max_image_tokens is "
                f"{self._model.max_image_tokens:,}. Calls are now reserved at the higher figure. "
                'model.image_detail = "low" costs less, but a change to it buys every reply anew.'
            )
