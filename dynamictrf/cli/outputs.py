"""The guard that keeps every command from writing over one of its own inputs, or into a store.

A command's inputs are the paths among its arguments, the files that its experiments name, and any
other file that it goes on to read, such as a graph that a row of a question file names.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any

from dynamictrf.errors import UserError

_OUTPUT_PARAMETERS = ("out", "output")
_EXPERIMENT_PARAMETERS = ("file", "experiment", "experiments")

_watched: list[Path] = []  # the running command's output, if that is a file already


class _OutputWasRead(BaseException):
    """Stops a command as it opens its output to read it. No reader's `except` clause takes it."""


def guarding_output(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command, so that its `out` or `output` parameter is checked before it writes."""

    @wraps(command)
    def guarded(**arguments: Any) -> None:
        out = next(filter(None, map(arguments.get, _OUTPUT_PARAMETERS)), None)
        if out is None:
            return command(**arguments)
        _refuse_a_store(out)
        if not _real(out).is_file():
            return command(**arguments)
        refuse_overwriting([out], _named_inputs(arguments))
        with _refusing_reads(out):
            return command(**arguments)

    return guarded


def refuse_overwriting(outputs: Iterable[Path], inputs: Iterable[str | Path | None]) -> None:
    """Raise if an input is one of the outputs, or is inside one, under any link or spelling.

    A command that writes a folder calls this with the entries that it replaces there.
    """
    outputs = list(outputs)
    for given in filter(None, inputs):
        source = _real(given)
        for out in outputs:
            if any(_same(place, _real(out)) for place in (source, *source.parents)):
                raise _would_overwrite(out, given)


def _named_inputs(arguments: dict[str, Any]) -> Iterator[str | Path]:
    """Yield each argument that may be a path, and the files that the experiments name."""
    for name, value in arguments.items():
        for item in value if isinstance(value, list | tuple) else [value]:
            if name not in _OUTPUT_PARAMETERS and isinstance(item, str | Path):
                yield item
                if name in _EXPERIMENT_PARAMETERS:
                    yield from _files_of_experiment(Path(item))


def _files_of_experiment(file: Path) -> Iterator[Path]:
    """Yield the files that an experiment names, and those in a graph's or a model's folder."""
    from dynamictrf.settings.experiment import read_experiment
    from dynamictrf.stages.files import experiment_paths

    with suppress(UserError):  # The command itself reports a file at fault.
        for setting, name in experiment_paths(read_experiment(file, stored=True)):
            if not (path := Path(name)).is_dir():
                yield path
            elif not setting.startswith("store"):
                yield from path.iterdir()


def _refuse_a_store(out: Path) -> None:
    for spelling in (_real(out), _real(out.parent) / out.name):
        for entry in (spelling, *spelling.parents):
            if _belongs_to_a_store(entry):
                raise UserError(
                    f"{out} would overwrite or add to the files of the store {entry.parent}. "
                    "Choose another name."
                )


def _belongs_to_a_store(entry: Path) -> bool:
    """Return whether a path is at the top of a store, and is the store's own file or folder."""
    if not (entry.parent / "store.json").exists():
        return False
    from dynamictrf.storage.store import ENTRIES

    return entry.name.lower() in ENTRIES


@contextmanager
def _refusing_reads(out: Path) -> Iterator[None]:
    """Stop the block if anything in this process opens `out` to read it."""
    _watch_opened_files()
    _watched.append(_real(out))
    try:
        yield
    except _OutputWasRead as read:
        raise _would_overwrite(out, read.args[0]) from None
    finally:
        _watched.clear()


@cache
def _watch_opened_files() -> None:
    """Have Python tell us of each file that is opened, so that no reader needs to."""

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _watched:
            path, _, flags = arguments
            if not flags & os.O_WRONLY and _same(path, _watched[0]):
                raise _OutputWasRead(path)

    sys.addaudithook(on_event)


def _would_overwrite(out: Path, source: str | Path) -> UserError:
    return UserError(f"{out} would overwrite {source}, which is an input. Choose another name.")


def _real(path: str | Path) -> Path:
    """Resolve links and `..`, also after a folder that writing would first create."""
    return Path(os.path.realpath(path))


def _same(first: str | bytes | int | Path, second: Path) -> bool:
    """Return whether a path or a file descriptor is the same file as `second`."""
    try:
        return os.path.samestat(os.stat(first), second.stat())  # noqa: PTH116
    except (OSError, ValueError):
        return False
