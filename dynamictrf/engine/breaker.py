"""Noticing that the fault is the server's, and not one prompt's, before it has cost much."""

from dynamictrf.console import counted
from dynamictrf.engine.order import AGAIN
from dynamictrf.errors import StoppedError
from dynamictrf.reasoners.base import CallError, Fault

_QUESTIONS = 3  # One or two may be poisoned, and must fail alone.
_THROTTLED_CALLS = 4


class Breaker:
    """Counts what has failed since the last reply."""

    def __init__(self, concurrency: int) -> None:
        self._most_billed = 2 * concurrency
        self._questions: set[str] = set()
        self._billed = self._throttled = 0
        self.cause: StoppedError | None = None

    def succeeded(self) -> None:
        self._questions.clear()
        self._billed = self._throttled = 0

    def failed(self, question_id: str, error: CallError, *, last: bool) -> None:
        if error.maybe_billed:
            self._billed += 1
            self._questions.add(question_id)
        self._throttled += last and error.fault is Fault.RATE_LIMIT
        if self._billed >= self._most_billed and len(self._questions) >= _QUESTIONS:
            why = f"{counted(self._billed, 'attempt')} in a row failed, and may have been billed"
        elif self._throttled >= _THROTTLED_CALLS:
            why = "every attempt is rate-limited, so the quota may be used up"
        else:
            return
        self.cause = self.cause or StoppedError(f"Stopped, because {why}.\n{error}\n{AGAIN}")
