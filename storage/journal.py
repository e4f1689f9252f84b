"""Journals: what a buyer appends to, until its work is sealed into Parquet and the ledger.

A journal has one writer. Its events are JSON lines:

- `reserve`: `id`, `calls` and `usd`, the worst case of a call that is about to be sent;
- `settle`: `id`, what that call really cost, and its `replies`;
- `failure`: a call that was given up, and whether it is `retryable`.

On disk a journal is one file. On S3, which cannot append, each write is a small object.
"""

import os
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from dynamictrf.digest import digest_bytes
from dynamictrf.storage.folder import Folder, sync_names

Event = dict[str, Any]


@dataclass(frozen=True)
class JournalName:
    """Names a journal by its experiment, its model's cache and a random id."""

    owner: str
    cache: str  # the folder under replies/ that its replies go to
    id: str

    @classmethod
    def new(cls, experiment: str, cache: str) -> "JournalName":
        return cls(owner_of(experiment), cache, new_id())

    @classmethod
    def of_file(cls, file: str) -> "JournalName | None":
        """Parse a file's name, or return None if it is not a journal's."""
        parts = file.split(".")
        return cls(*parts[:3]) if len(parts) == 5 and file.endswith(".jsonl") else None

    def file(self, segment: int) -> str:
        return f"{self.owner}.{self.cache}.{self.id}.{segment:06}.jsonl"


def new_id() -> str:
    """Make a random id for a journal and its account."""
    return uuid.uuid4().hex[:16]


def owner_of(experiment: str) -> str:
    """Return the digest that stands for an experiment's name in its journals' names."""
    return digest_bytes(experiment.encode())[:12]


class JournalWriter:
    """Appends to one journal, and keeps its events in memory for sealing."""

    def __init__(self, folder: Folder, name: JournalName) -> None:
        self.name = name
        self.events: list[Event] = []
        self._folder = folder
        self._segments = 0
        self._torn = False

    def append(self, events: Sequence[Event]) -> None:
        """Append events, and return once they are durable. If the write fails, `self.events`
        still has them to seal."""
        self.events += events
        lines = b"".join(orjson.dumps(e, option=orjson.OPT_APPEND_NEWLINE) for e in events)
        disk = self._folder.local
        if disk is None:
            self._folder.write(self.name.file(self._segments), lines)
        else:
            if not self._segments:
                disk.mkdir(parents=True, exist_ok=True)
            # A write that failed may have left half a line, which must not swallow the next.
            lines, self._torn = b"\n" * self._torn + lines, True
            _append_durably(disk / self.name.file(0), lines)
            self._torn = False
            if not self._segments:
                sync_names(disk)
        self._segments += 1


def _append_durably(path: Path, data: bytes) -> None:
    """Append and flush in few system calls, since after each this thread waits for the GIL."""
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_DSYNC, 0o666)
    try:
        while data:
            data = data[os.write(file, data) :]
    finally:
        os.close(file)


@dataclass(frozen=True)
class _Parsed:
    """The events of a journal file, as far as it has been read."""

    size: int = 0
    whole: int = 0  # where the last whole line ends
    events: Sequence[Event] = ()

    def extended(self, data: bytes) -> "_Parsed":
        """Add the lines that the file has gained since it was last parsed."""
        if len(data) < self.size:
            return _Parsed().extended(data)
        whole = data.rfind(b"\n") + 1
        return _Parsed(len(data), whole, [*self.events, *_parse(data[self.whole : whole])])


class Journals:
    """The journals that are not sealed yet: their writers are at work, or dead."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._parsed: dict[str, _Parsed] = {}

    def writer(self, name: JournalName) -> JournalWriter:
        return JournalWriter(self._folder, name)

    def read(self, wanted: Callable[[JournalName], bool]) -> dict[JournalName, list[Event]]:
        """Return the events of each wanted journal.

        Read these before the sealed files: a journal is deleted only after those have appeared.
        """
        known, files = self._parsed, self._folder.files()
        names = {f: name for f in files if (name := JournalName.of_file(f)) and wanted(name)}
        parsed = {file: known.get(file, _Parsed()) for file in files}
        grown = [file for file in names if parsed[file].size != files[file]]
        for file, data in zip(grown, self._folder.each(self._folder.read, grown), strict=True):
            parsed[file] = parsed[file].extended(data or b"")
        self._parsed = parsed
        journals: dict[JournalName, list[Event]] = {}
        for file, name in names.items():
            journals.setdefault(name, []).extend(parsed[file].events)
        return journals

    def ids(self) -> set[str]:
        return {name.id for file in self._folder.names() if (name := JournalName.of_file(file))}

    def delete(self, name: JournalName) -> None:
        files = [file for file in self._folder.names() if JournalName.of_file(file) == name]
        self._folder.each(self._folder.delete, files)


def replies_in(events: Sequence[Event]) -> list[dict[str, Any]]:
    """Return the reply rows that these events hold."""
    return [reply for event in events for reply in event.get("replies", ())]


def _parse(data: bytes) -> list[Event]:
    events = []
    for line in data.split(b"\n"):
        with suppress(orjson.JSONDecodeError):  # A kill can cut a line short.
            if isinstance(event := orjson.loads(line), dict) and "event" in event:
                events.append(event)
    return events
