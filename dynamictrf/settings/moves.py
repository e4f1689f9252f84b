"""Remembering where experiment files were, to find the store that a moved one left behind."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dynamictrf.cache_folder import cache_folder
from dynamictrf.digest import digest, digest_bytes


class Home(NamedTuple):
    """An experiment's name, the folder of its file, and its store."""

    name: str
    folder: str
    store: str


class Sightings:
    """The notes, in the user's cache, of where one experiment file was last read.

    A move keeps a file's bytes and time, and an edit after it usually keeps its inode.
    """

    def __init__(self, file: Path, model: str, home: Home) -> None:
        self._home, self._notes = home, []
        with suppress(OSError, RuntimeError):  # The user may have no home folder.
            if file.is_file():
                status = file.stat()
                same_bytes = [digest_bytes(file.read_bytes()), str(status.st_mtime_ns)]
                same_inode = [f"{status.st_dev} {status.st_ino}", home.name, model]
                keys = (digest({"file": key}) for key in (same_bytes, same_inode))
                self._notes = [cache_folder() / "experiments" / key for key in keys]

    def earlier(self) -> Iterator[Home]:
        """Yield the homes that the file had before."""
        for note in self._notes:
            with suppress(OSError, ValueError, TypeError):
                yield Home(*map(str, json.loads(note.read_bytes())))

    def record(self) -> None:
        """Note the file's home, unless that is done already or the cache is read-only."""
        if list(self.earlier()) != [self._home] * len(self._notes):
            with suppress(OSError):
                for note in self._notes:
                    note.parent.mkdir(0o700, parents=True, exist_ok=True)
                    note.write_text(json.dumps(self._home), encoding="utf-8")
