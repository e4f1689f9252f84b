"""Calling plug-ins in their process, and remembering what they said.

An experiment stores these results. They are data, and let it open where a plug-in is gone.
"""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from dynamictrf.child import Child, ChildCrashError, ChildError, ChildTimeoutError
from dynamictrf.digest import digest, digest_bytes
from dynamictrf.errors import UserError

ENTRY_POINTS = "dynamictrf.plugins"
LOAD_LIMIT_S, CALL_LIMIT_S = 120.0, 30.0

Offer = dict[str, Any]  # what the host says of one plug-in: its three tables and its files


@cache
def installed() -> tuple[str, ...]:
    """List the plug-in modules that installed packages offer."""
    return tuple(sorted({point.module for point in entry_points(group=ENTRY_POINTS)}))


def is_file(plugin: str) -> bool:
    """Return whether a plug-in is named by a path, and not as a module."""
    return plugin.endswith(".py") or not all(map(str.isidentifier, plugin.split(".")))


class HostProcess:
    """The process that runs a list of plug-ins. It starts on first use, and again after a fault."""

    def __init__(self, plugins: tuple[str, ...]) -> None:
        self._plugins = plugins
        self._child: Child | None = None
        self._lock = threading.RLock()
        self._offers: dict[str, Offer] = {}
        if os.name == "posix":
            os.register_at_fork(after_in_child=self._forget_process)

    def _forget_process(self) -> None:
        """Make a fork start a process of its own. Another thread may have held the lock."""
        self._child, self._lock = None, threading.RLock()

    def offers(self) -> dict[str, Offer]:
        """Return what each plug-in on this machine offers. An edited plug-in is loaded again."""
        with self._lock:
            absent = [plugin for plugin in self._plugins if plugin not in self._offers]
            may_load = any(not is_file(plugin) or Path(plugin).is_file() for plugin in absent)
            if may_load or any(_digest(o["files"]) != o["digest"] for o in self._offers.values()):
                self._start()
            return self._offers

    def call(self, entry: "Entry", action: str, fields: dict[str, Any]) -> Any:
        """Run an action of `plugins.host` for an entry, and return its result."""
        with self._lock:
            if self._child is None:
                self._start()
            if self._offers.get(entry.plugin, {}).get("digest") != entry.digest:
                raise UserError(f"The plug-in {entry.plugin} changed while in use. Start again.")
            request = {"action": action, "name": entry.name, **fields}
            what = f"{entry.facts['place']}: {entry.name!r} was stopped"
            return self._exchange(request, CALL_LIMIT_S, what)

    def _start(self) -> None:
        self._stop()
        self._offers, offers = {}, {}
        self._child = Child("dynamictrf.plugins.host", {"PYTHONHASHSEED": "0"}, quiet=False)
        self._exchange(None, LOAD_LIMIT_S, "The plug-ins' process did not start")
        for plugin in self._plugins:
            request = {"action": "load", "plugin": plugin, "is_file": is_file(plugin)}
            if offer := self._exchange(request, LOAD_LIMIT_S, f"{plugin} did not load"):
                offers[plugin] = offer | {"digest": _digest(offer["files"])}
        self._offers = offers

    def _exchange(self, request: dict[str, Any] | None, limit_s: float, what: str) -> Any:
        assert self._child
        try:
            return self._child.exchange(request, limit_s)
        except BaseException as error:  # After Ctrl-C too, a late reply must not meet a request.
            self._stop()
            if isinstance(error, ChildTimeoutError):
                raise UserError(f"{what}: {error}. Make it faster, or allow fewer nodes.") from None
            if isinstance(error, ChildCrashError):
                raise UserError(f"{what}: {error}.") from None
            if isinstance(error, ChildError):
                raise UserError(str(error)) from None
            raise

    def _stop(self) -> None:
        child, self._child = self._child, None
        if child:
            child.close()


@cache
def host_of(plugins: tuple[str, ...]) -> HostProcess:
    """Return the one host process for these plug-ins."""
    return HostProcess(plugins)


@dataclass
class Entry:
    """A task, text form or family of a plug-in. With no `host`, only cached results are left."""

    name: str
    plugin: str
    digest: str
    facts: dict[str, Any]
    results: dict[str, Any] = field(default_factory=dict)
    host: HostProcess | None = None
    used: bool = False
    unsaved: bool = False

    def call(self, action: str, **fields: Any) -> Any:
        self.used = True
        if self.host is None:
            raise self.gone()
        return self.host.call(self, action, fields)

    def remembered(self, action: str, **fields: Any) -> Any:
        """Return the cached result of a call, and make the call if there is none."""
        self.used, key = True, digest({"action": action, **fields})[:20]
        if key not in self.results:
            self.results[key], self.unsaved = self.call(action, **fields), True
        return self.results[key]

    def gone(self) -> UserError:
        return UserError(
            f"This needs {self.name!r} from the plug-in {self.plugin}, which is gone or no longer "
            "offers it.\nPut it back, or correct `plugins` in the experiment file."
        )


def _digest(files: Sequence[str]) -> str:
    """Digest a plug-in's source files. Line ends, which differ between systems, do not count."""
    sources = (Path(file).read_bytes() for file in files if Path(file).is_file())
    return digest({"sources": [digest_bytes(text.replace(b"\r\n", b"\n")) for text in sources]})
