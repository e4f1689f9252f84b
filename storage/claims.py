"""Claims: leases on the calls that each buyer is buying now, and on its part of the cap.

A buyer writes its claim, then reads the others, and withdraws if they clash. Of two that come at
once, at least one sees the other.
"""

import threading
from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any

from dynamictrf.storage.folder import Folder
from dynamictrf.storage.journal import JournalName
from dynamictrf.storage.lease import Lease, LeaseObserver

Call = tuple[str, int]  # a request's key and a sample number


@dataclass(frozen=True)
class Claim:
    """The calls that will be written to one journal, and the allowance for them."""

    journal: JournalName
    calls: frozenset[Call]
    allowed_calls: float
    allowed_usd: float
    address: str  # of the server that they go to


class Claims:
    """The claims on one store. Threads may share it."""

    def __init__(self, folder: Folder) -> None:
        self.mutex = threading.RLock()  # Held while claiming, it keeps threads from clashing.
        self._folder = folder
        self._observer = LeaseObserver(folder, [field.name for field in fields(Claim)])
        self._held: dict[str, tuple[Claim, Lease]] = {}
        self._others: dict[str, Claim] = {}

    def add(
        self,
        journal: JournalName,
        calls: Collection[Call],
        allowance: tuple[float, float],
        address: str,
    ) -> str:
        """Write a claim, and return its name. The allowance is in calls and dollars."""
        claim = Claim(journal, frozenset(calls), *allowance, address)
        with self.mutex:
            lease = Lease(self._folder, vars(claim) | {"calls": list(calls)})
            self._held[lease.name] = claim, lease
        return lease.name

    def withdraw(self, name: str) -> None:
        """Delete one claim of this holder."""
        with self.mutex:
            _, lease = self._held.pop(name)
            lease.release()

    def release(self, journal: JournalName) -> None:
        """Delete a journal's claims. All that it spent must be in the store by now."""
        with self.mutex:
            for name, (claim, _) in list(self._held.items()):
                if claim.journal == journal:
                    self.withdraw(name)

    def live(self) -> dict[str, Claim]:
        """Return the live claims by name, this holder's included.

        Read them before the ledger and the cache, which have a call by the time its claim goes.
        """
        with self.mutex:
            self._others = {
                name: self._others.get(name) or _from_record(seen.record)
                for name, seen in self._observer.live(ignoring=self._held).items()
                if seen.record
            }
            return self._others | {name: claim for name, (claim, _) in self._held.items()}


def _from_record(record: dict[str, Any]) -> Claim:
    return Claim(
        JournalName(**record["journal"]),
        frozenset((key, sample) for key, sample in record["calls"]),
        record["allowed_calls"],
        record["allowed_usd"],
        record["address"],
    )
