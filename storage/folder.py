"""A folder on disk or on S3, in which a file appears whole or not at all."""

import json
import os
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar
from urllib.parse import urlsplit

from pyarrow import fs

from dynamictrf.errors import UserError

T = TypeVar("T")
_ROUND_TRIPS = 32
_STRAYS = {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"}  # what file managers leave
_ONE_PAGE = 200  # A listing this short comes from one system call or one S3 request.
_S3_CONNECT_S, _S3_SILENCE_S, _S3_ATTEMPTS = 10, 60, 5
REWRITE_S = 1.05  # Cloudflare R2 takes one write a second to a key.
_written: dict[str, float] = {}  # when each remote file was last written
_pacing = threading.Lock()


class DamagedFileError(UserError):
    """A file of the store is there, but cannot be understood."""


@dataclass(frozen=True)
class Folder:
    """A path on one of Arrow's file systems. The folder need not exist."""

    system: Any
    path: str

    @classmethod
    def at(cls, location: str) -> "Folder":
        """Open a local path or an `s3://bucket/prefix`."""
        if "://" not in location:
            return cls(fs.LocalFileSystem(), Path(location).resolve().as_posix())
        url = urlsplit(location)
        if url.scheme != "s3" or not url.netloc or "@" in url.netloc or url.query:
            raise UserError(
                "store must be a folder or s3://bucket/prefix. S3 keys and the endpoint come from "
                "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
            )
        return cls(_open_s3(url.netloc), f"{url.netloc}{url.path}".rstrip("/"))

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.system, f"{self.path}/{name}")

    def __str__(self) -> str:
        return self.path if self.local else f"s3://{self.path}"

    @property
    def local(self) -> Path | None:
        """The path on disk, or None for a remote folder."""
        return Path(self.path) if self.system.type_name == "local" else None

    def files(self, *, recursive: bool = False) -> dict[str, int]:
        """Return each file's size by its relative name, sorted. Stray files are left out."""
        if self.local:
            found = _sizes_on_disk(self.path, recursive)
        else:
            selector = fs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
            found = (
                (info.path, info.size)
                for info in self.system.get_file_info(selector)
                if info.is_file
            )
        return {
            path[len(self.path) + 1 :]: size
            for path, size in sorted(found)
            if not _is_stray(path.rpartition("/")[2])
        }

    def names(self) -> list[str]:
        """List the files and folders in it, in no order. On a disk this is much quicker than
        `files`."""
        if self.local:
            try:
                names = os.listdir(self.path)  # noqa: PTH208 (it makes no object for each)
            except (FileNotFoundError, NotADirectoryError):
                return []
        else:
            selector = fs.FileSelector(self.path, allow_not_found=True)
            names = [info.base_name for info in self.system.get_file_info(selector)]
        return [name for name in names if not _is_stray(name)]

    def snapshot(self) -> set[str]:
        """List the names that the folder held at one moment.

        A long listing is read in pages, so it could miss both a new file and the files that it
        replaces. Such a listing is repeated until two agree.
        """
        names = set(self.names())
        while len(names) > _ONE_PAGE and names != (again := set(self.names())):
            names = again
        return names

    def exists(self, name: str) -> bool:
        return bool(self.system.get_file_info(f"{self.path}/{name}").is_file)

    def open(self, name: str) -> Any:
        return self.system.open_input_file(f"{self.path}/{name}")

    def read(self, name: str) -> bytes | None:
        """Return a file's bytes, or None if there is no such file."""
        try:
            with self.open(name) as file:
                return bytes(file.read())
        except FileNotFoundError:
            return None
        except OSError:
            # On S3, a file that is deleted while it is being read raises no FileNotFoundError.
            if self.exists(name):
                raise
            return None

    def each(self, action: Callable[[str], T], names: Sequence[str]) -> list[T]:
        """Apply an action to many files. On S3 each is a round trip, so they run in parallel."""
        if self.local or len(names) < 2:
            return [action(name) for name in names]
        with ThreadPoolExecutor(_ROUND_TRIPS) as pool:
            return list(pool.map(action, names))

    def read_json(
        self, name: str, remedy: str = "Restore it from a backup.", fields: Collection[str] = ()
    ) -> Any:
        """Read a JSON object, or return None if there is no such file.

        Raises `DamagedFileError`, with `remedy` as advice, unless it has all of `fields`.
        """
        if (data := self.read(name)) is None:
            return None
        with suppress(ValueError):
            if isinstance(record := json.loads(data), dict) and record.keys() >= set(fields):
                return record
        raise DamagedFileError(f"{self}/{name} is damaged. {remedy}")

    def write(self, name: str, data: bytes, *, replace: bool = True, durable: bool = True) -> None:
        """Write a file atomically. A power cut can leave one empty that is not `durable`."""
        if not replace and self.exists(name):
            return
        if self.local:
            _write_atomically(self.local / name, data, replace, durable)
            return
        path = f"{self.path}/{name}"
        try:
            with _paced(path), self.system.open_output_stream(path, compression=None) as file:
                file.write(data)
        except OSError:
            if replace or not self.exists(name):  # Else it was refused for another's write.
                raise

    def write_json(self, name: str, value: object, *, replace: bool = True) -> None:
        self.write(name, json.dumps(value, indent=1).encode() + b"\n", replace=replace)

    def delete(self, name: str) -> None:
        """Delete a file, if it is there."""
        try:
            self.system.delete_file(f"{self.path}/{name}")
        except FileNotFoundError:
            pass
        except OSError:
            # On S3, Arrow goes on to write a marker for the folder, which a rate limit may refuse.
            if self.exists(name):
                raise

    def remove(self) -> None:
        """Delete the folder with all that it holds."""
        try:
            self.system.delete_dir(self.path)
        except FileNotFoundError:
            pass
        except OSError:
            if self.files(recursive=True):
                raise

    def copy_to(self, other: "Folder") -> None:
        for name in self.files(recursive=True):
            if (data := self.read(name)) is not None:
                other.write(name, data)

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """Yield the folder's own path, or that of a temporary copy if it is remote."""
        if self.local:
            yield self.local
            return
        with TemporaryDirectory() as copy:
            self.copy_to(Folder.at(copy))
            yield Path(copy)


def _open_s3(bucket: str) -> Any:
    """Open S3 with the environment's endpoint, region and proxy, and wait out slow answers."""
    endpoint = os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL")
    region = os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION")
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        region=region,
        proxy_options=_proxy_for(endpoint or f"{bucket}.s3.{region or 'us-east-1'}.amazonaws.com"),
        connect_timeout=_S3_CONNECT_S,
        request_timeout=_S3_SILENCE_S,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=_S3_ATTEMPTS),
        allow_delayed_open=True,
    )


def _proxy_for(endpoint: str) -> str | None:
    """Return the proxy that `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY` choose."""
    from urllib.request import getproxies, proxy_bypass  # slow to import, and only S3 needs it

    url, proxies = urlsplit(endpoint if "://" in endpoint else f"https://{endpoint}"), getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(url.netloc):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if (scheme := urlsplit(proxy).scheme) not in ("http", "https"):
        raise UserError(
            f"An S3 store cannot be reached through a {scheme} proxy. "
            f"Set {url.scheme.upper()}_PROXY to an HTTP proxy, or add {url.hostname} to NO_PROXY."
        )
    return proxy


def _is_stray(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _STRAYS


def _sizes_on_disk(folder: str, recursive: bool) -> Iterator[tuple[str, int]]:
    """Yield each file's path and size. Arrow's own listing fails if another thread makes the
    folder meanwhile."""
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_file():
                with suppress(FileNotFoundError):
                    yield f"{folder}/{entry.name}", entry.stat().st_size
            elif recursive and entry.is_dir():
                yield from _sizes_on_disk(f"{folder}/{entry.name}", recursive)


@contextmanager
def _paced(path: str) -> Iterator[None]:
    """Delay a write until a second has passed since this process last wrote that key."""
    with _pacing:
        now = time.monotonic()
        for old in [old for old, at in _written.items() if at < now - REWRITE_S]:
            del _written[old]
        _written[path] = turn = _written[path] + REWRITE_S if path in _written else now
    time.sleep(max(0.0, turn - now))
    try:
        yield
    finally:
        with _pacing:
            _written[path] = max(_written.get(path, 0.0), time.monotonic())


def _forget_writes() -> None:
    """In a forked child, replace the mutex, which a thread of the parent may have held."""
    global _pacing
    _pacing = threading.Lock()


os.register_at_fork(after_in_child=_forget_writes)


def sync_names(folder: Path) -> None:
    """Make a folder's new file names survive a power cut, where the file system allows it."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _write_atomically(path: Path, data: bytes, replace: bool, durable: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        try:
            (os.replace if replace else os.link)(draft, path)
        except FileExistsError:
            pass
        except OSError:
            if replace:
                raise
            draft.replace(path)  # Some shared file systems have no hard links.
        if durable:
            sync_names(path.parent)
    finally:
        draft.unlink(missing_ok=True)
