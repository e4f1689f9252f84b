"""A lock that works on a disk, a shared folder or S3, and that a dead holder does not keep.

Each contender writes a claim and then looks for others. Whoever sees none holds the lock, and
keeps rewriting its claim. A claim is dead if its process is gone or, from another machine, if it
stops changing. No clocks are compared.
"""

import os
import random
import re
import socket
import threading
import time
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

import psutil

from dynamictrf.console import notice
from dynamictrf.errors import UserError
from dynamictrf.storage.folder import DamagedFileError, Folder

BEAT_S = 2.0
SILENCE_S = 20.0

_CLAIM = re.compile(r"[0-9a-f]{32}\.json")

Signal = Literal["stop", "abort"]


class LockedError(UserError):
    pass


class Lock:
    def __init__(self, folder: Folder, purpose: str) -> None:
        self.claim = f"{uuid.uuid4().hex}.json"
        self.lost = False
        self.took_over = False
        self._folder = folder
        self._released = threading.Event()
        self._writing = threading.Lock()
        self._heart = threading.Thread(target=self._keep_beating, daemon=True)
        self._record: dict[str, Any] = {
            "purpose": purpose,
            "host": socket.gethostname(),
            **this_process(),
            "since": datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S UTC"),
            "beat": 0,
            "signal": None,
        }

    def __enter__(self) -> Self:
        while True:
            self._refuse_if_held()
            self._write()
            if _claims(self._folder) == [self.claim]:
                self._heart.start()
                return self
            self._folder.delete(self.claim)  # Two came at once: let chance part them.
            time.sleep(random.uniform(0.05, 0.5))

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._heart.join()
        self._folder.delete(self.claim)

    def signal(self, signal: Signal) -> None:
        """Tell the shards on other machines."""
        self._record["signal"] = signal
        with suppress(OSError):
            self._write()

    def _write(self) -> None:
        with self._writing:
            self._record["beat"] += 1
            self._folder.write_json(self.claim, self._record)

    def _keep_beating(self) -> None:
        while not self._released.wait(BEAT_S):
            with suppress(OSError):
                if not self._folder.exists(self.claim):
                    self.lost = True
                    return
                self._write()

    def _refuse_if_held(self) -> None:
        for claim in _claims(self._folder):
            record = self._read(claim)
            if record and self._alive(claim, record):
                raise LockedError(
                    f"This experiment is in use by {record['purpose']} (process {record['pid']} "
                    f"on {record['host']}, since {record['since']}).\n"
                    "Wait for it to end, or stop it, and then try again."
                )
            self._folder.delete(claim)
            self.took_over |= record is not None

    def _read(self, claim: str) -> Any:
        with suppress(DamagedFileError):
            return self._folder.read_json(claim, fields=self._record)
        time.sleep(2 * BEAT_S)  # A holder that lives writes it again.
        with suppress(DamagedFileError):
            return self._folder.read_json(claim, fields=self._record)
        notice(f"{self._folder}/{claim} is damaged, and nobody keeps it up. It was removed.")
        return None

    def _alive(self, claim: str, record: dict[str, Any]) -> bool:
        if (running := is_running(record)) is not None:
            return running
        notice(f"Checking whether {record['purpose']} on {record['host']} is still running.")
        deadline = time.monotonic() + SILENCE_S
        while time.monotonic() < deadline:
            time.sleep(BEAT_S / 4)
            if (latest := self._read(claim)) != record:
                return latest is not None
        return False


class LockWatcher:
    """A shard's view, from another process, of the run that it works for."""

    def __init__(self, folder: Folder, claim: str) -> None:
        self._folder, self._claim = folder, claim
        self._beat, self._heard = 0, time.monotonic()

    def signal(self) -> Signal | None:
        """A run that is gone, or silent, counts as aborted."""
        signal: Signal | None = None
        with suppress(OSError, DamagedFileError):
            if (record := self._folder.read_json(self._claim, fields=["signal", "beat"])) is None:
                return "abort"
            signal = record["signal"]
            if record["beat"] != self._beat:
                self._beat, self._heard = record["beat"], time.monotonic()
        return "abort" if time.monotonic() - self._heard > SILENCE_S * 0.75 else signal


def this_process() -> dict[str, Any]:
    return {"machine": _machine(), "pid": os.getpid(), "born": _birth(os.getpid())}


def is_running(process: dict[str, Any]) -> bool | None:
    """None for a process on another machine."""
    if process["machine"] != _machine():
        return None
    born = _birth(process["pid"])
    return born is not None and abs(born - process["born"]) < 1


def _claims(folder: Folder) -> list[str]:
    return sorted(filter(_CLAIM.fullmatch, folder.names()))


def _machine() -> str:
    """Process ids mean the same only within one boot of one host, in one container."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return socket.gethostname()


def _birth(pid: int) -> float | None:
    """Seconds from boot to the process's start, which a change of the clock does not move."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        return process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)
    except psutil.NoSuchProcess:
        return None


def heartbeats(folder: Folder) -> list[bytes | None]:
    """A value that keeps changing while the lock has a live holder."""
    return [folder.read(claim) for claim in _claims(folder)]
