"""`open_graph`: a graph that is read once for many questions, and again when its file changes."""

import gc
import os
import threading
import time
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from dynamictrf.asking.graph_files import FileVersion, StillOpenError
from dynamictrf.asking.sources import GraphSource
from dynamictrf.console import notice
from dynamictrf.errors import UserError, unknown
from dynamictrf.readers.graphs import ReadOptions, as_listing

if TYPE_CHECKING:
    from dynamictrf.asking.probed import ProbedQuestions

_QUIET_S = 0.1  # An edited file is read once nothing has been written to it for this long.
_LONGEST_WAIT_S = 2.0  # If one thread reads for longer, the others use the earlier version.

_reading = threading.RLock()
# A child process must not inherit the lock from a thread that is reading.
os.register_at_fork(
    before=_reading.acquire, after_in_parent=_reading.release, after_in_child=_reading.release
)


class ReadFlags(TypedDict, total=False):
    """How to read a graph. Each is the command line's flag of the same name."""

    directed: bool | None
    columns: str | None
    weight: str | None
    parallel: str | None
    header: bool | None
    decimal: str | None
    zero: str | None
    sheet: str | None
    format: str | None
    relation: str | None
    reverse: bool | None
    node_file: str | None


class OpenGraph:
    """A graph to pass to `context` and `ask`, from any number of threads.

    It follows its file. While the file cannot be read, it stays as it was, and answers say so.
    """

    def __init__(self, graph: Any, options: ReadOptions) -> None:
        self.options = options
        is_file = isinstance(graph, str | os.PathLike)
        self._given = Path(graph).absolute() if is_file else as_listing(graph, options)
        self.path = self._given if isinstance(self._given, Path) else None
        # For each way to read it: the latest good reading, and the version that was tried last.
        self._readings: dict[ReadOptions, tuple[GraphSource, FileVersion | None]] = {}
        self._following_since: float | None = None
        self.source()

    def __repr__(self) -> str:
        return f"<OpenGraph {self.path or 'in memory'}>"

    def source(self, options: ReadOptions | None = None) -> GraphSource:
        """Return the latest reading that succeeded, with these options or else the graph's own."""
        options = options or self.options
        if options not in self._readings:
            with _reading:
                if options not in self._readings:
                    source = self._read(options)
                    self._readings[options] = source, source.version
        if unchanged := self.unchanged(options):
            return unchanged
        waited = time.monotonic() - (self._following_since or time.monotonic())
        if _reading.acquire(timeout=max(0, _LONGEST_WAIT_S - waited)):
            self._following_since = time.monotonic()
            try:
                self._follow(options)
            finally:
                self._following_since = None
                _reading.release()
        return self._readings[options][0]

    def unchanged(self, options: ReadOptions) -> GraphSource | None:
        """Return what `source` would, or None if that takes reading the file."""
        source, tried = self._readings.get(options, (None, None))
        if source and source.version and source.version.is_regular:
            return source if FileVersion.of(source.version.path, options) == tried else None
        return source

    def _read(self, options: ReadOptions) -> GraphSource:
        given = self._given
        if isinstance(given, Path):
            return GraphSource(FileVersion.of(given, options, saves_index=True), options).indexed()
        return GraphSource(given, options).indexed()

    def _follow(self, options: ReadOptions) -> None:
        """Read the file as it is now, or leave a warning on the reading before."""
        source, tried = self._readings[options]
        assert source.version
        if (now := FileVersion.of(source.version.path, options, saves_index=True)) == tried:
            return
        try:
            if 0 <= (age := time.time() - now.modified_at) < _QUIET_S:
                time.sleep(_QUIET_S - age)
            now.require_unchanged()
            now.require_whole(source.version)
            source = GraphSource(now, options).indexed()
        except UserError as error:
            warnings = (f"{error} The graph is used as it was last read.",)
            if warnings != source.warnings:
                notice(warnings[0])
            source.warnings = warnings
            if isinstance(error, StillOpenError):  # The next call looks again.
                return
        self._readings[options] = source, now
        if now.is_large:  # Earlier versions hold reference cycles, and would pile up.
            gc.collect()


def open_graph(graph: Any, **flags: Unpack[ReadFlags]) -> OpenGraph:
    """Read a file, a folder, a networkx graph, a DataFrame or rows, and index it.

    A file is read again when it changes. An object is copied, so open it again after changing it.
    """
    known = [field.name for field in fields(ReadOptions)]
    for name in flags.keys() - known:
        raise TypeError(unknown("argument", name, known))
    options = ReadOptions(**flags)
    if not isinstance(graph, OpenGraph):
        return OpenGraph(graph, options)
    if options != ReadOptions():
        raise UserError("The graph is open already. To read it another way, pass its file.")
    return graph


def overridden(options: ReadOptions, given: ReadOptions) -> ReadOptions:
    """Return `options` with the flags that `given` sets."""
    changes = {name: value for name, value in vars(given).items() if value is not None}
    return replace(options, **changes) if changes else options


def options_for(graph: Any, given: ReadOptions, probed: "ProbedQuestions | None") -> ReadOptions:
    """Return how to read a graph. The probe's own graph takes the probe's flags as defaults."""
    if isinstance(graph, OpenGraph):
        graph, given = graph.path, overridden(graph.options, given)
    if not (probed and isinstance(graph, str | Path) and probed.is_about(Path(graph))):
        return given
    return overridden(probed.options.read, given)


_latest: list[GraphSource] = []  # the file that was last given by its path


def source_of(graph: Any, options: ReadOptions, *, only_index: bool = False) -> GraphSource:
    """Return the reading of an open graph, a graph object or a file, for one call.

    The latest file is kept until it changes. Unlike an open graph, it has no earlier version to
    fall back on. With `only_index`, a saved index takes the place of reading the file.
    """
    if isinstance(graph, OpenGraph):
        return graph.source(options)
    if not isinstance(graph, str | os.PathLike):
        return GraphSource(as_listing(graph, options), options)
    version = FileVersion.of(Path(graph), options, saves_index=only_index)
    with _reading:
        if not (_latest and version.is_regular and _latest[0].version == version):
            if only_index and _latest and (earlier := _latest[0].version):
                version.require_whole(earlier)
            _latest.clear()
            _latest.append(GraphSource(version, options))
        return _latest[0].indexed() if only_index else _latest[0].checked()
