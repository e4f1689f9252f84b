"""Leases: files that show who is at work on a store, on a disk, a shared folder or S3.

A holder rewrites its lease every `BEAT_S` seconds. A lease is dead once its process is gone or,
seen from another machine, once it has not changed for `SILENCE_S`. No clocks are compared. Locks
and claims are both leases.
"""

import os
import re
import socket
import threading
import time
import uuid
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import orjson
import psutil

from dynamictrf.storage.folder import Folder

BEAT_S = 2.0
SILENCE_S = 20.0

_FILE = re.compile(r"[0-9a-f]{32}\.json")
_held_here: set[str] = set()  # Any other lease of this process is one that it failed to delete.


class Lease:
    """The holder's side: a file with this content, renewed on a thread until it is released."""

    def __init__(self, folder: Folder, content: Mapping[str, Any]) -> None:
        self.name = f"{uuid.uuid4().hex}.json"
        self.lost = False  # Someone took the holder for dead, and deleted the file.
        self._folder = folder
        self._record = {**this_process(), **content, "beat": 0}
        self._released = threading.Event()
        self._writing = threading.Lock()
        _held_here.add(self.name)
        try:
            self.renew()
        except BaseException:
            _held_here.remove(self.name)
            raise
        threading.Thread(target=self._keep_renewing, name="lease", daemon=True).start()

    def renew(self, **changes: Any) -> None:
        """Write the file again, with these changes to its content."""
        with self._writing:
            self._record |= {**changes, "beat": self._record["beat"] + 1}
            if not self._released.is_set():
                self._folder.write(self.name, orjson.dumps(self._record), durable=False)

    def release(self) -> None:
        """Stop renewing the lease, and delete its file."""
        with self._writing:
            self._released.set()
            _held_here.discard(self.name)
            self._folder.delete(self.name)

    def _keep_renewing(self) -> None:
        while not self._released.wait(BEAT_S):
            with suppress(OSError):
                if not self._folder.exists(self.name):
                    self.lost = not self._released.is_set()
                    return
                self.renew()


@dataclass(frozen=True)
class Sighting:
    """What an observer knows of a lease. Its times are on the observer's own clock."""

    data: bytes
    record: dict[str, Any] | None  # None if the file is damaged
    read_at: float
    changed_at: float
    renewed: bool  # whether the file has been seen to change

    @property
    def running(self) -> bool | None:
        """Whether the holder's process exists, or None where this machine cannot tell."""
        return is_running(self.record) if self.record else None


class LeaseObserver:
    """Follows the leases in a folder. A file that lacks one of `fields` counts as damaged."""

    def __init__(self, folder: Folder, fields: Collection[str]) -> None:
        self.removed: list[Sighting] = []  # the dead leases that the last `live` deleted
        self._folder = folder
        self._fields = {*fields, "machine", "pid", "born"}
        self._seen: dict[str, Sighting] = {}

    def live(self, ignoring: Collection[str] = ()) -> dict[str, Sighting]:
        """Return by name the leases that are not known to be dead, and delete the others."""
        live, self.removed = {}, []
        for name in set(lease_names(self._folder)).difference(ignoring):
            seen = self._seen.get(name)
            if not seen or (seen.running is None and time.monotonic() > seen.read_at + BEAT_S / 4):
                seen = self.read(name)
            if seen and _is_dead(name, seen):
                self._folder.delete(name)
                self.removed.append(seen)
            elif seen:
                live[name] = seen
        self._seen = dict(live)
        return live

    def read(self, name: str) -> Sighting | None:
        """Read one lease now, or return None if its file is gone."""
        if (data := self._folder.read(name)) is None:
            return None
        before, now = self._seen.get(name), time.monotonic()
        if before and before.data == data:
            self._seen[name] = replace(before, read_at=now)
        else:
            self._seen[name] = Sighting(data, self._parse(data), now, now, before is not None)
        return self._seen[name]

    def _parse(self, data: bytes) -> dict[str, Any] | None:
        with suppress(ValueError):
            if isinstance(record := orjson.loads(data), dict) and record.keys() >= self._fields:
                return record
        return None


def _is_dead(name: str, seen: Sighting) -> bool:
    silent_s = seen.read_at - seen.changed_at
    if seen.record is None:  # A holder that lives soon writes it again.
        return silent_s > 2 * BEAT_S
    if (running := seen.running) is None:
        return silent_s > SILENCE_S
    return not running or (seen.record["pid"] == os.getpid() and name not in _held_here)


def lease_names(folder: Folder) -> list[str]:
    """List the lease files in a folder, dead or alive."""
    return sorted(filter(_FILE.fullmatch, folder.names()))


def this_process() -> dict[str, Any]:
    """Describe this process, so that `is_running` can look for it later."""
    return dict(_describe(os.getpid()))


def is_running(process: Mapping[str, Any]) -> bool | None:
    """Say whether the described process still exists, or None if it is on another machine."""
    if process["machine"] != this_process()["machine"]:
        return None
    born = _start_time(process["pid"])
    return born is not None and abs(born - process["born"]) < 1


@cache
def _describe(pid: int) -> dict[str, Any]:
    return {"machine": _machine(), "pid": pid, "born": _start_time(pid)}


def _machine() -> str:
    """Name the scope in which a process id is unique: one boot of one host, in one container."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return socket.gethostname()


def _start_time(pid: int) -> float | None:
    """Return the seconds from boot to the process's start, which no change of the clock moves."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        return process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)
    except psutil.NoSuchProcess:
        return None
