"""Sharing a store with other buyers: no call is bought twice, and one cap holds for them all."""

import math
import random
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from dynamictrf.console import counted, notice
from dynamictrf.engine.budget import Amount, is_capped, remaining
from dynamictrf.engine.requests import Request, calls_of, count_calls
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import StoppedError
from dynamictrf.storage.claims import Call
from dynamictrf.storage.folder import DamagedFileError
from dynamictrf.storage.journal import JournalName, owner_of
from dynamictrf.storage.ledger import OpenBatches, Spend

_QUIET_S = 10.0  # A shorter wait is not worth a notice.


@dataclass
class Claimed:
    """What is spoken for, at one moment."""

    room: Amount  # left under the caps, after what is spent and what is lent
    lent: bool  # whether some of what is lent may come back
    calls: set[Call] = field(default_factory=set)
    stalled: dict[str, set[Call]] = field(default_factory=dict)  # in batches that nobody awaits


# Picks requests that are neither cached nor claimed, and an allowance within the room.
Choice = Callable[[Claimed], tuple[Sequence[Request], Amount]]


class Claimant:
    def __init__(self, ws: Workspace, *, minds_batches: bool) -> None:
        """An ask cannot wait a day, so it does not mind that a batch holds its call."""
        self._ws, self._claims = ws, ws.store.claims
        self._minds_batches = minds_batches
        self._batches: dict[str, OpenBatches] = {}
        self._waiting_since = math.inf
        self._told = False

    def look(self, ignoring: str = "") -> Claimed:
        ws, model = self._ws, self._ws.experiment.model
        live = [claim for name, claim in self._claims.live().items() if name != ignoring]
        lent: dict[str, Amount] = defaultdict(Amount)
        owners = ws.cap.owners()
        for claim in live:
            if claim.journal.owner in owners:
                lent[claim.journal.id] += Amount(claim.lent_calls, claim.lent_usd)
        accounts = ws.cap.accounts() if is_capped(model) else {}
        room = remaining(model, Spend.total(account.spend for account in accounts.values()))
        for journal, loan in lent.items():
            spent = accounts[journal].spend if journal in accounts else Spend()
            room -= Amount(max(0, loan.calls - spent.calls), max(0, loan.usd - spent.usd))
        found = Claimed(room, is_capped(model) and any(loan != Amount() for loan in lent.values()))
        found.calls.update(*(claim.calls for claim in live))
        if self._minds_batches:
            self._add_batches(found, {claim.journal.owner for claim in live})
        return found

    def claim(self, journal: JournalName, choose: Choice) -> tuple[Sequence[Request], Amount]:
        """Make a choice, and hold it until `release`. One of no requests holds nothing."""
        while True:
            with self._claims.mutex:
                requests, allowance = choose(self.look())
                if not requests or self._try(journal, requests, allowance):
                    self._waiting_since = math.inf
                    return requests, allowance
            time.sleep(random.uniform(0.01, 0.1))  # Two came at once: let chance part them.

    def top_up(self, journal: JournalName, more: Amount) -> bool:
        with self._claims.mutex:
            return self.look().room.covers(more) and self._try(journal, [], more)

    def release(self, journal: JournalName) -> None:
        self._claims.release(journal)

    def worth_waiting(self, claimed: Claimed, requests: Sequence[Request]) -> bool:
        """For requests of which none can be bought now."""
        calls = calls_of(requests).difference(*claimed.stalled.values())
        if not calls or (calls.isdisjoint(claimed.calls) and not claimed.lent):
            return False
        self._waiting_since = min(self._waiting_since, time.monotonic())
        if time.monotonic() - self._waiting_since > _QUIET_S and not self._told:
            self._told = True
            notice(
                f"Waiting for another buyer on this store, which holds some of these "
                f"{counted(len(calls), 'call')} or the money for them."
            )
        return True

    def refuse_stalled(self, requests: Sequence[Request]) -> None:
        for name, calls in self.look().stalled.items():
            if shared := calls & calls_of(requests):
                raise StoppedError(
                    f"An open batch of the experiment {name} holds {counted(len(shared), 'call')} "
                    "that this run would buy twice. Everything else is saved.\n"
                    f"Run {name} to collect it, and then run this again."
                )

    def _try(self, journal: JournalName, requests: Sequence[Request], allowance: Amount) -> bool:
        calls = calls_of(requests)
        lent_calls, lent_usd = (0 if math.isinf(x) else x for x in (allowance.calls, allowance.usd))
        name, holds = self._claims.add(journal, calls, (lent_calls, lent_usd)), False
        try:
            others = self.look(ignoring=name)
            holds = (
                others.room.covers(allowance)
                and calls.isdisjoint(others.calls)
                and count_calls(self._ws.missing(requests)) == len(calls)
            )
        finally:
            if not holds:
                self._claims.withdraw(name)
        return holds

    def _add_batches(self, found: Claimed, at_work: set[str]) -> None:
        store = self._ws.store
        for name in set(store.experiments()) - {self._ws.experiment.name}:
            batches = self._batches.setdefault(name, OpenBatches(store.records(name)))
            with suppress(DamagedFileError):  # That is for its own experiment to report.
                if calls := batches.calls():
                    found.calls |= calls
                    if owner_of(name) not in at_work:
                        found.stalled[name] = calls
