"""One version of a graph's files: telling it from the next, and reading exactly that version."""

import fcntl
import signal
import stat
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

from dynamictrf.errors import UserError
from dynamictrf.readers.graphs import Listing, ReadOptions, graph_files, read_listing

LARGE_BYTES = 500_000
_CLOSERS = (b"\n", b"\r", b"}", b"]", b">")  # what the last line of a whole text may end with
_PACKED = (b"\x1f\x8b", b"PK")  # gzip and xlsx, whose readers notice a missing end
_ENDING_BYTES = 64
_SETTLED_S = 5  # After this long, any further edit gives a file another timestamp.


class _Stamp(NamedTuple):
    """What tells two versions of a file apart."""

    path: Path
    size: int = -1  # for a file that is missing or is a pipe
    modified_ns: int = 0
    changed_ns: int = 0
    ending: bytes = b""  # all of a small file, since two quick edits can have one timestamp

    def ends_with(self, signs: tuple[bytes, ...]) -> bool:
        """Tell whether the last character is one of these, in UTF-8 or a wider encoding."""
        return self.ending.rstrip(b"\0").endswith(signs)


@dataclass(frozen=True)
class FileVersion:
    """A graph's file or folder as it was at one moment. Two are equal if nothing has changed."""

    path: Path
    options: ReadOptions
    stamps: tuple[_Stamp, ...]
    saves_index: bool = field(compare=False)  # false where one question would not repay that

    @classmethod
    def of(cls, path: Path, options: ReadOptions, *, saves_index: bool = False) -> Self:
        """Look at the files as they are now."""
        try:
            files = graph_files(path, options).paths
        except (UserError, OSError):  # Reading says what is wrong.
            files = [path]
        return cls(path, options, tuple(map(_stamp, files)), saves_index)

    @property
    def files(self) -> list[Path]:
        return [stamp.path for stamp in self.stamps]

    @property
    def is_regular(self) -> bool:
        """Whether all the files are there and can be read twice, which a pipe cannot."""
        return all(stamp.size >= 0 for stamp in self.stamps)

    @property
    def is_large(self) -> bool:
        return self.is_regular and sum(stamp.size for stamp in self.stamps) > LARGE_BYTES

    @property
    def is_current(self) -> bool:
        return self == self.of(self.path, self.options)

    @property
    def modified_at(self) -> float:
        return max(stamp.modified_ns for stamp in self.stamps) / 1e9

    def read(self) -> Listing:
        """Read this version, or raise UserError if the files no longer hold it."""
        listing = read_listing(self.path, self.options)
        self.require_unchanged()
        return listing

    def require_unchanged(self) -> None:
        """Raise UserError if the files have changed since this version."""
        if self.is_regular and not self.is_current:
            raise UserError(f"{self.path} is being written. Try again when it is complete.")

    def require_whole(self, earlier: "FileVersion") -> None:
        """Raise UserError if a file seems to be only partly written since `earlier`."""
        before = {stamp.path: stamp for stamp in earlier.stamps}
        for now in self.stamps:
            if now.size > 0 and now.path in before and now != before[now.path]:
                with suppress(OSError):  # Reading says what is wrong.
                    _require_whole(now, before[now.path])


class StillOpenError(UserError):
    """A file is unfinished until its writer closes it, which may change nothing else about it."""


def _require_whole(now: _Stamp, before: _Stamp) -> None:
    """Raise UserError if a file has lost its last line break, or an open writer has more to do.

    A program that keeps the file open and only adds whole lines has no more to do.
    """
    with now.path.open("rb", buffering=0) as file:
        within_line = file.read(2) not in _PACKED and not now.ends_with(_CLOSERS)
        if within_line and before.ends_with(_CLOSERS[:2]):
            raise UserError(
                f"{now.path} looks half written: its last line is unfinished. "
                "If it is complete, end it with a line break."
            )
        file.seek(before.size - len(before.ending))
        extended = file.read(len(before.ending)) == before.ending
        if (within_line or not extended) and _has_a_writer(file.fileno()):
            raise StillOpenError(f"{now.path} is half written: a program still has it open.")


def _has_a_writer(descriptor: int) -> bool:
    """Tell whether a file is open for writing, which Linux shows by refusing a read lease.

    Only the file's owner may ask. The lease ends when the descriptor is closed.
    """
    try:
        # A writer that opens it meanwhile sends us a signal, and the default one would kill us.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except (OSError, AttributeError) as error:
        return isinstance(error, BlockingIOError)
    return False


def _stamp(path: Path) -> _Stamp:
    with suppress(OSError):
        if stat.S_ISREG((status := path.stat()).st_mode):
            settled = time.time() - status.st_ctime > _SETTLED_S
            read = _with_ending if settled else _with_ending.__wrapped__
            return read(_Stamp(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return _Stamp(path)


@lru_cache(maxsize=8)
def _with_ending(stamp: _Stamp) -> _Stamp:
    with stamp.path.open("rb", buffering=0) as file:
        file.seek(stamp.size - _ENDING_BYTES if stamp.size > LARGE_BYTES else 0)
        return stamp._replace(ending=file.read(min(stamp.size, LARGE_BYTES)))
