"""What every reasoner takes and returns."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal, Protocol

Finish = Literal["stop", "length", "refused"]


@dataclass(frozen=True)
class Message:
    """One user turn. A prompt's k samples share one object, so encodings can be kept on it."""

    text: str
    png: bytes | None = None


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    input_tokens: int
    output_tokens: int  # visible only
    reasoning_tokens: int
    finish: Finish
    served_model: str


class Fault(Enum):
    """What a failed call means for the run."""

    RATE_LIMIT = "rate_limit"  # retry, and slow down
    TRANSIENT = "transient"  # retry
    PROMPT = "prompt"  # this prompt cannot succeed, but others can
    SETUP = "setup"  # no call can succeed until the user changes a setting
    QUOTA = "quota"  # no call can succeed until the account's limit lifts


class CallError(Exception):
    """A classified failure. Its message names the cause, and never holds a key."""

    def __init__(
        self,
        fault: Fault,
        message: str,
        *,
        maybe_billed: bool = False,
        unsent: bool = False,  # no connection could be made
        retry_after_s: float | None = None,
    ) -> None:
        super().__init__(message)
        self.fault = fault
        self.maybe_billed = maybe_billed
        self.unsent = unsent
        self.retry_after_s = retry_after_s


class Reasoner(Protocol):
    """Lives on one event loop, and never retries: the engine does."""

    samples_per_call: int

    async def ask(self, message: Message, samples: int) -> list[Reply]:
        """Return `samples` replies, at most `samples_per_call`, or raise `CallError`."""
        ...

    async def close(self) -> None: ...
