"""Sharing a store with other buyers, so that no call is bought twice and one cap holds for all."""

import math
import random
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from dynamictrf.console import counted, notice
from dynamictrf.engine.budget import Amount, is_capped, remaining
from dynamictrf.engine.requests import Request, calls_of, count_calls
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import StoppedError
from dynamictrf.storage.batches import OpenBatches
from dynamictrf.storage.claims import Call
from dynamictrf.storage.folder import DamagedFileError
from dynamictrf.storage.journal import JournalName, owner_of
from dynamictrf.storage.ledger import Spend

_QUIET_S = 10.0  # A shorter wait is not worth a notice.


@dataclass
class Reserved:
    """The calls and the budget that running buyers and open batches hold, at one moment."""

    available: Amount  # left under the caps, after what is spent and the buyers' allowances
    may_return: bool  # whether an allowance is out, of which a part may come back unspent
    calls: set[Call] = field(default_factory=set)
    # By experiment, the calls in open batches that are not worth waiting for.
    blocked: dict[str, set[Call]] = field(default_factory=dict)


# Picks requests that are neither cached nor reserved, and an allowance within what is available.
Choice = Callable[[Reserved], tuple[Sequence[Request], Amount]]


class Claimant:
    """Makes one buyer's claims.

    A buyer that `holds_lock` is a run: it looks after its experiment's batches itself, and waits
    for those of another running experiment. An ask or a pilot cannot wait a day for any batch.
    """

    def __init__(self, ws: Workspace, *, holds_lock: bool) -> None:
        self._ws, self._claims = ws, ws.store.claims
        self._holds_lock = holds_lock
        self._batches: dict[str, OpenBatches] = {}
        self._waiting_since = math.inf
        self._told = False

    def look(self, ignoring: str = "") -> Reserved:
        """Read what is reserved now, apart from the claim named."""
        ws, model = self._ws, self._ws.experiment.model
        live = [claim for name, claim in self._claims.live().items() if name != ignoring]
        allowances: dict[str, Amount] = defaultdict(Amount)
        available = remaining(model, Spend())
        if is_capped(model):
            owners = ws.cap.owners()
            for claim in live:
                if claim.journal.owner in owners:
                    allowances[claim.journal.id] += Amount(claim.allowed_calls, claim.allowed_usd)
            accounts = ws.cap.accounts()
            available = remaining(model, Spend.total(a.spend for a in accounts.values()))
            for journal, allowed in allowances.items():
                spent = accounts[journal].spend if journal in accounts else Spend()
                unspent = allowed - Amount(spent.calls, spent.usd)
                available -= Amount(max(0, unspent.calls), max(0, unspent.usd))
        found = Reserved(available, any(allowed != Amount() for allowed in allowances.values()))
        found.calls.update(*(claim.calls for claim in live if claim.address in ws.addresses))
        self._add_batches(found, {claim.journal.owner for claim in live})
        return found

    def claim(self, journal: JournalName, choose: Choice) -> tuple[Sequence[Request], Amount]:
        """Make a choice and hold it until `release`. A choice of no requests holds nothing."""
        while True:
            with self._claims.mutex:
                requests, allowance = choose(self.look())
                if not requests or self._try(journal, requests, allowance):
                    self._waiting_since = math.inf
                    return requests, allowance
            # Back off for a random time, so that two clashing buyers don't retry together.
            time.sleep(random.uniform(0.01, 0.1))

    def top_up(self, journal: JournalName, more: Amount) -> bool:
        """Add to a journal's allowance, and say whether the caps covered it."""
        with self._claims.mutex:
            return self.look().available.covers(more) and self._try(journal, [], more)

    def release(self, journal: JournalName) -> None:
        self._claims.release(journal)

    def worth_waiting(self, reserved: Reserved, requests: Sequence[Request]) -> bool:
        """Say whether another buyer may yet answer these requests, or free the money for them."""
        calls = calls_of(requests).difference(*reserved.blocked.values())
        if not calls or (calls.isdisjoint(reserved.calls) and not reserved.may_return):
            return False
        self._waiting_since = min(self._waiting_since, time.monotonic())
        if time.monotonic() - self._waiting_since > _QUIET_S and not self._told:
            self._told = True
            notice(
                f"Waiting for another buyer on this store, which holds some of these "
                f"{counted(len(calls), 'call')} or the money for them."
            )
        return True

    def refuse_blocked(self, requests: Sequence[Request]) -> None:
        """Raise `StoppedError` if an open batch holds some of these requests."""
        for name, calls in self.look().blocked.items():
            if shared := calls & calls_of(requests):
                raise StoppedError(
                    f"An open batch of the experiment {name} holds {counted(len(shared), 'call')} "
                    "that this would buy twice. Everything else is saved.\n"
                    f"Try again once a run of {name} has collected the batch."
                )

    def _try(self, journal: JournalName, requests: Sequence[Request], allowance: Amount) -> bool:
        """Write a claim, and keep it only if a second look shows no clash."""
        calls, address = calls_of(requests), self._ws.experiment.model.address
        most_calls, most_usd = (0 if math.isinf(x) else x for x in (allowance.calls, allowance.usd))
        name, holds = self._claims.add(journal, calls, (most_calls, most_usd), address), False
        try:
            others = self.look(ignoring=name)
            holds = (
                others.available.covers(allowance)
                and calls.isdisjoint(others.calls)
                and count_calls(self._ws.missing(requests)) == len(calls)
            )
        finally:
            if not holds:
                self._claims.withdraw(name)
        return holds

    def _add_batches(self, found: Reserved, running: Collection[str]) -> None:
        """Add the calls in open batches. `running` has the owners of live claims."""
        ws = self._ws
        for name in ws.store.experiments():
            is_own = name == ws.experiment.name
            if is_own and self._holds_lock:
                continue
            batches = self._batches.setdefault(name, OpenBatches(ws.store.records(name)))
            # Another experiment's damaged record is for that experiment to report.
            with suppress(*() if is_own else (DamagedFileError,)):
                if calls := batches.calls(ws.addresses):
                    found.calls |= calls
                    if not self._holds_lock or owner_of(name) not in running:
                        found.blocked[name] = calls
