"""Claims: the calls that each buyer on a store is buying now, and the money lent to it.

A buyer writes its claim, then looks at the others, and withdraws if they clash. Of two that come
at once, at least one sees the other. As with a lock, a claim is dead if its process is gone or,
from another machine, if its holder stops beating.
"""

import re
import threading
import time
import uuid
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import orjson

from dynamictrf.storage import lock
from dynamictrf.storage.folder import Folder
from dynamictrf.storage.journal import JournalName

_FILE = re.compile(r"[0-9a-f]{32}\.json")
_held_here: set[str] = set()  # Any other claim of this process is one that it failed to delete.

Call = tuple[str, int]  # a request's key and a sample number


@dataclass(frozen=True)
class Claim:
    journal: JournalName
    calls: frozenset[Call]
    lent_calls: float
    lent_usd: float
    process: dict[str, Any]
    holder: str


class Claims:
    def __init__(self, folder: Folder) -> None:
        self.mutex = threading.RLock()  # Held while claiming, it keeps threads from clashing.
        self._folder, self._id = folder, uuid.uuid4().hex
        self._own: dict[str, Claim] = {}
        self._seen: dict[str, Claim | None] = {}
        self._heard: dict[str, tuple[bytes | None, float]] = {}
        self._released = threading.Event()

    def add(self, journal: JournalName, calls: Collection[Call], lent: tuple[float, float]) -> str:
        name = f"{uuid.uuid4().hex}.json"
        claim = Claim(journal, frozenset(calls), *lent, lock.this_process(), self._id)
        with self.mutex:
            _held_here.add(name)
            try:
                self._folder.write(name, orjson.dumps(claim, default=list), durable=False)
            except BaseException:
                _held_here.remove(name)
                raise
            if not self._own:
                self._released = threading.Event()
                threading.Thread(target=self._beat, args=[self._released], daemon=True).start()
            self._own[name] = claim
        return name

    def withdraw(self, name: str) -> None:
        with self.mutex:
            del self._own[name]
            _held_here.remove(name)
            if not self._own:
                self._released.set()
            self._folder.delete(name)

    def release(self, journal: JournalName) -> None:
        """Once all that the journal spent is in the store."""
        with self.mutex:
            for name in [name for name, claim in self._own.items() if claim.journal == journal]:
                self.withdraw(name)

    def live(self) -> dict[str, Claim]:
        """By name, this holder's included. Read them before the ledger and the cache."""
        with self.mutex:
            names = [n for n in self._folder.names() if _FILE.fullmatch(n) and n not in self._own]
            self._seen = {name: self._seen.get(name) or self._read(name) for name in names}
            holders = {claim.holder: claim for claim in self._seen.values() if claim}
            alive = {holder for holder, claim in holders.items() if self._alive(claim)}
            self._heard = {holder: self._heard[holder] for holder in self._heard.keys() & alive}
            here = lock.this_process() if alive else None
            live = {
                name: claim
                for name, claim in self._seen.items()
                if claim and claim.holder in alive and (claim.process != here or name in _held_here)
            }
            beats = {f"{holder}.beat" for holder in holders.keys() - alive}
            for dead in self._seen.keys() - live.keys() | beats:
                self._folder.delete(dead)
            return live | self._own

    def _read(self, name: str) -> Claim | None:
        try:
            data = orjson.loads(self._folder.read(name) or b"")
            calls = frozenset((key, sample) for key, sample in data["calls"])
            return Claim(**data | {"journal": JournalName(**data["journal"]), "calls": calls})
        except (ValueError, KeyError, TypeError):  # It is gone, or a power cut left it unwritten.
            return None

    def _alive(self, claim: Claim) -> bool:
        if (running := lock.is_running(claim.process)) is not None:
            return running
        beat, now = self._folder.read(f"{claim.holder}.beat"), time.monotonic()
        if claim.holder not in self._heard or self._heard[claim.holder][0] != beat:
            self._heard[claim.holder] = beat, now
        return now - self._heard[claim.holder][1] < lock.SILENCE_S

    def _beat(self, released: threading.Event) -> None:
        beaten = False
        while not released.wait(lock.BEAT_S):
            beaten = True
            with suppress(OSError):
                self._folder.write(f"{self._id}.beat", uuid.uuid4().bytes, durable=False)
        if beaten:
            with suppress(OSError):
                self._folder.delete(f"{self._id}.beat")
