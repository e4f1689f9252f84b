"""The folder in which large graphs' indexes are kept, so that another process starts at once.

Each graph file has a private subfolder, with its path and the index of its latest content.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from operator import attrgetter
from pathlib import Path

from xxhash import xxh3_128

from dynamictrf.asking.graph_files import FileVersion
from dynamictrf.cache_folder import cache_folder
from dynamictrf.graph import saving
from dynamictrf.graph.index import GraphIndex

MOST_KEPT, MOST_IDLE_DAYS = 8, 30
_GRAPH_PATH, _LOCK = "graph-path", "lock"
# A `GraphIndex` builds these when they are first read.
_SAVED_PARTS = (
    "steps", "relation_words", "node_descriptions", "edge_descriptions", "linker.names.index",
    "linker.names.longest", "linker.spellings", "linker.name_words",
)  # fmt: skip


def saved_index(version: FileVersion, build: Callable[[], GraphIndex]) -> GraphIndex:
    """Map the saved index of this version of a graph, or else build it, and perhaps save it."""
    graph, index = os.fsencode(version.path.absolute()), None
    # With no folder to write to, or files that have changed since, the index lives in memory.
    with suppress(OSError):
        folder = _root() / xxh3_128(graph + ascii(version.options).encode()).hexdigest()
        file = folder / f"{_digest(version.files)}-{_code_digest()}.index"
        if version.is_current:
            index = _load(file)
            if index is None and version.saves_index:
                index = _build_once(file, graph, build)
            os.utime(folder)
            _remove_unused()
    return index or build()


def _build_once(file: Path, graph: bytes, build: Callable[[], GraphIndex]) -> GraphIndex:
    """Build and save an index, unless another process does so first."""
    from filelock import FileLock  # It is slow to import, and only a writer needs it.

    _root().mkdir(0o700, parents=True, exist_ok=True)
    file.parent.mkdir(0o700, exist_ok=True)
    (file.parent / _GRAPH_PATH).write_bytes(graph)
    with FileLock(file.parent / _LOCK):
        if saved := _load(file):
            return saved
        index = build()
        with suppress(OSError):
            _save(index, file)
        return _load(file) or index  # Processes share the memory of a mapped one.


def _root() -> Path:
    return cache_folder() / "indexes"


def _load(file: Path) -> GraphIndex | None:
    with suppress(OSError, ValueError):
        if isinstance(index := saving.load(file), GraphIndex):
            return index
    return None


def _save(index: GraphIndex, file: Path) -> None:
    """Put the index in place of the older ones. A process that has one mapped keeps its copy."""
    for part in _SAVED_PARTS:
        attrgetter(part)(index)
    for older in file.parent.glob("*.index"):
        older.unlink()
    draft = file.with_name("draft.index")
    try:
        with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as out:
            saving.save(index, out)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _remove_unused() -> None:
    """Remove the indexes of deleted graphs, those long unused, and all but the latest few."""
    used = {path.parent: path.parent.stat().st_mtime for path in _root().glob(f"*/{_GRAPH_PATH}")}
    kept = 0
    for folder in sorted(used, key=used.__getitem__, reverse=True):
        graph = Path(os.fsdecode((folder / _GRAPH_PATH).read_bytes()))
        recent = time.time() - used[folder] < MOST_IDLE_DAYS * 86_400
        if kept < MOST_KEPT and recent and os.path.exists(graph):  # noqa: PTH110 (never raises)
            kept += 1
        else:
            shutil.rmtree(folder, ignore_errors=True)


def _digest(files: Iterable[Path]) -> str:
    """Digest the files' names and content. A copy keeps these, unlike its timestamps."""
    digest = xxh3_128()
    for path in files:
        digest.update(os.fsencode(f"\n{path.name}\n{path.stat().st_size}\n"))
        with path.open("rb") as file:
            while chunk := file.read(1 << 18):
                digest.update(chunk)
    return digest.hexdigest()


@cache
def _code_digest() -> str:
    """Digest the code that reads and indexes graphs, so that an upgrade makes new indexes."""
    package = Path(__file__).parents[1]
    return _digest(sorted([*package.glob("graph/*.py"), *package.glob("readers/**/*.py")]))
