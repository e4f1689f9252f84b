"""Keeping the contents of users' files out of Prefect's database and out of alerts.

Prefect records the text of every exception that leaves a task or a flow. That text can quote a
user's graph in any spelling: a provider may echo its input, and a reader names the row that it
cannot read. So nothing is searched for and removed. In a private run, Prefect gets a fixed
summary in place of the message, and the full message goes to the caller and to the store.
"""

import re
from collections.abc import Iterator
from contextlib import ContextDecorator, contextmanager
from contextvars import ContextVar
from types import TracebackType
from typing import TypeVar

from dynamictrf.errors import (
    CapError,
    ExpectedError,
    QuotaError,
    StoppedError,
    StragglersError,
    UserError,
)
from dynamictrf.settings import Experiment

T = TypeVar("T")

# A Dask worker does not inherit the run's context, so the default is the safe value.
_PRIVATE = ContextVar("private", default=True)

_HTTP_STATUS = re.compile(r"\bHTTP [1-5]\d\d(?=:)")
_SEE_STATUS = "The full message may quote your data, so only `dynamictrf status` shows it."
# Subclasses come before their bases.
_SUMMARIES: dict[type[Exception], str] = {
    CapError: "Stopped at budget_usd or max_calls. Everything is saved.",
    QuotaError: "The provider takes no more calls from this account for now.",
    StragglersError: "A few calls keep failing. Everything else is saved.",
    StoppedError: "Calls failed, or work is left. Everything bought is saved.",
    UserError: "An input file, a setting or the set-up is at fault.",
    ExpectedError: "A step failed.",
}


class PublicError(StoppedError):
    """An error about the runs themselves, whose message cannot quote a user's file."""


def reads_users_files(experiment: Experiment) -> bool:
    """Return whether any of the experiment's questions or graphs come from a file."""
    sets = [experiment.probe.questions, *experiment.evaluation.questions]
    borrows = experiment.probe.start_from or experiment.evaluation.transfer_from
    return bool(borrows or any(spec.file or spec.sample_from for spec in sets))


def is_private() -> bool:
    """Return whether the current run handles users' files."""
    return _PRIVATE.get()


@contextmanager
def private_run(private: bool) -> Iterator[None]:
    """Set whether the run in this block, and the tasks that it starts, handle users' files."""
    token = _PRIVATE.set(private)
    try:
        yield
    finally:
        _PRIVATE.reset(token)


class _ConcealingErrors(ContextDecorator):
    """A class, since a flow is pickled for Dask with the tasks that this decorates, and a
    generator cannot be pickled."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if isinstance(error, Exception) and (stand_in := concealed(error)) is not error:
            raise stand_in.with_traceback(trace) from None


def concealing_errors() -> _ConcealingErrors:
    """Replace an error that leaves the block with `concealed(error)`. It also decorates a task."""
    return _ConcealingErrors()


def concealed(error: BaseException) -> BaseException:
    """Return an error of the same kind that Prefect may record. `revealed` undoes it."""
    safe = isinstance(error, PublicError) or revealed(error) is not error
    if safe or not is_private() or not isinstance(error, Exception):
        return error
    kind = next((kind for kind in _SUMMARIES if isinstance(error, kind)), RuntimeError)
    summary = _SUMMARIES.get(kind, f"An unexpected {type(error).__name__} was raised.")
    if statuses := http_statuses(str(error)):
        summary += f" The provider answered {statuses}."
    stand_in = kind(f"{summary}\n{_SEE_STATUS}")
    vars(stand_in)["concealed_error"] = error
    return stand_in


def revealed(error: T) -> T:
    """Return the error that `error` stands in for, or else `error` itself."""
    return getattr(error, "concealed_error", error)


def http_statuses(message: str) -> str:
    """List the HTTP statuses that a message reports, as in "HTTP 400, HTTP 503"."""
    return ", ".join(sorted(set(_HTTP_STATUS.findall(message))))
