"""A lock that a dead holder does not keep.

Each contender takes a lease in the lock's folder, and then looks for others. Whoever sees none
holds the lock. The lease also carries a run's signals to its shards on other machines.
"""

import random
import socket
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal, Self

from dynamictrf.console import notice
from dynamictrf.errors import UserError
from dynamictrf.storage import lease
from dynamictrf.storage.folder import Folder
from dynamictrf.storage.lease import Lease, LeaseObserver, lease_names

_FIELDS = ("purpose", "host", "since", "signal")

# After "stop", the calls in flight finish. After "abort", they get only a grace period.
Signal = Literal["stop", "abort"]


class LockedError(UserError):
    """A live process holds the lock."""


class Lock:
    """A context manager that raises `LockedError` rather than wait for a live holder."""

    lease: Lease  # while it is held

    def __init__(self, folder: Folder, purpose: str) -> None:
        self.took_over = False  # whether a dead holder's lease was removed
        self._folder, self._purpose = folder, purpose

    def __enter__(self) -> Self:
        since = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
        content = {"purpose": self._purpose, "host": socket.gethostname(), "since": since}
        while True:
            self._refuse_if_held()
            self.lease, alone = Lease(self._folder, content | {"signal": None}), False
            try:
                if alone := lease_names(self._folder) == [self.lease.name]:
                    return self
            finally:
                if not alone:
                    self.lease.release()
            # Back off for a random time, so that two clashing contenders don't retry together.
            time.sleep(random.uniform(0.05, 0.5))

    def __exit__(self, *_: object) -> None:
        self.lease.release()

    def signal(self, signal: Signal) -> None:
        """Pass a signal to the shards that watch this lock from other machines."""
        with suppress(OSError):
            self.lease.renew(signal=signal)

    def _refuse_if_held(self) -> None:
        """Watch the existing leases until one proves to be alive, or all are dead."""
        observer, told = LeaseObserver(self._folder, _FIELDS), False
        while True:
            holders = observer.live().values()
            for dead in observer.removed:
                self.took_over = True
                if dead.record is None:
                    notice(f"{self._folder} had a damaged lock that nobody renews. It was removed.")
            if not holders:
                return
            for holder in holders:
                if (record := holder.record) and (holder.running or holder.renewed):
                    raise LockedError(
                        f"This experiment is in use by {record['purpose']} (process "
                        f"{record['pid']} on {record['host']}, since {record['since']}).\n"
                        "Wait for it to end, or stop it, and then try again."
                    )
                if record and not told:
                    told, who = True, f"{record['purpose']} on {record['host']}"
                    notice(f"Checking whether {who} is still running.")
            time.sleep(lease.BEAT_S / 4)


class LockWatcher:
    """Follows, from a shard in another process, the lock of the run that the shard works for."""

    def __init__(self, folder: Folder, lease_name: str) -> None:
        self._observer, self._name = LeaseObserver(folder, _FIELDS), lease_name
        self._heard_at = time.monotonic()

    def signal(self) -> Signal | None:
        """Return the run's latest signal. A run that is gone or silent counts as aborted, and
        does so before another run could take its lock."""
        signal: Signal | None = None
        with suppress(OSError):
            if (seen := self._observer.read(self._name)) is None:
                return "abort"
            if seen.record:
                signal, self._heard_at = seen.record["signal"], seen.changed_at
        return "abort" if time.monotonic() - self._heard_at > lease.SILENCE_S * 0.75 else signal


def heartbeats(folder: Folder) -> list[bytes | None]:
    """Return a value that keeps changing while the lock in this folder has a live holder."""
    return [folder.read(name) for name in lease_names(folder)]
