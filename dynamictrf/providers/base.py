"""What every reasoner and batch service takes and returns."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any, Literal, Protocol

import orjson

from dynamictrf.settings.model import plain_name

Document = dict[str, Any]

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")

Finish = Literal["stop", "length", "refused"]

DISCOUNT = 0.5  # of the list price

CLOCKS_DIFFER_S = 24 * 3600  # at most, between this machine and a provider
UNDECIDED = ""  # in place of a job's id: it may exist, and only time will tell

State = Literal["running", "completed", "expired", "cancelled", "failed"]


def parse(body: bytes | str) -> Any:
    """The JSON value, or else the text itself."""
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        text = body if isinstance(body, str) else body.decode(errors="replace")
    try:
        # A reply cut off inside a character is still a reply, but Parquet takes only real text.
        mended = _LONE_SURROGATE.sub("\ufffd", json.dumps(json.loads(text), ensure_ascii=False))
        return json.loads(mended)
    except (ValueError, RecursionError):
        return text


def table(value: Any) -> Document:
    return value if isinstance(value, dict) else {}


def tables(value: Any) -> list[Document]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def count(value: Any) -> int | None:
    """A token count, or None where the server gave no usable one."""
    if type(value) in (int, float) and 0 <= value < 2**31 and value == int(value):
        return int(value)
    return None


def words(*values: Any) -> str:
    return " ".join(str(value) for value in values if value)


def merged(ours: Document, extra: Document) -> Document:
    """Gemini reads `generation_config` as `generationConfig`, and refuses to get both."""
    both, spellings = dict(ours), {plain_name(name): name for name in ours}
    for name, value in extra.items():
        name = spellings.get(plain_name(name), name)
        nested = isinstance(value, dict) and isinstance(ours.get(name), dict)
        both[name] = merged(ours[name], value) if nested else value
    return both


@dataclass(frozen=True)
class Message:
    """One user turn. A prompt's k samples share one object, so encodings can be kept on it."""

    text: str
    png: bytes | None = None
    schema: str | None = None  # a JSON schema, as JSON text, that the reply must follow


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    input_tokens: int
    output_tokens: int  # visible only
    reasoning_tokens: int
    finish: Finish
    served_model: str
    cached_tokens: int = 0  # of the input, read from the provider's prompt cache
    cache_write_tokens: int = 0  # of the input, written to it


class Fault(Enum):
    """What a failed call means for the run."""

    RATE_LIMIT = "rate_limit"  # retry, and slow down
    CROWDED = "crowded"  # the calls in flight overfilled a shared context: retry with fewer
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
        unsent: bool = False,  # no connection could be made, or the model is still loading
        unavailable: bool = False,  # the server, or its gateway, says that it is down
        retry_after_s: float | None = None,
        reply: Reply | None = None,  # one that is unfit to keep, but whose counts give its cost
    ) -> None:
        super().__init__(message)
        self.fault = fault
        self.maybe_billed = maybe_billed
        self.unsent = unsent
        self.unavailable = unavailable
        self.retry_after_s = retry_after_s
        self.reply = reply


class Reasoner(Protocol):
    """Lives on one event loop, and never retries: the engine does."""

    samples_per_call: int

    async def ask(self, message: Message, samples: int) -> list[Reply]:
        """Return `samples` replies, at most `samples_per_call`, or raise `CallError`."""
        ...

    async def close(self) -> None: ...


Result = Reply | CallError


@dataclass(frozen=True)
class Job:
    state: State
    files: tuple[str, ...] = ()  # its replies and its errors
    problem: CallError | None = None  # why the job failed as a whole
    rest_is_free: bool = False  # whether a call that has no line in the files went unbilled


class BatchService(Protocol):
    """Lives on one event loop, never retries, and raises only `CallError`."""

    max_calls: int
    max_bytes: int

    def lines(self, call_ids: Sequence[str], message: Message) -> list[bytes]:
        """The lines of an input file that ask for one message's samples."""
        ...

    def result(self, line: Document) -> tuple[str, Result]:
        """The call's id, and what became of it, from a line of an output file."""
        ...

    async def upload(self, path: Path) -> str: ...

    async def create(self, file: str, tag: str) -> str:
        """Start a job, and return its id. Creating twice buys twice."""
        ...

    async def find(self, tag: str, since: float, calls: int, known: Collection[str]) -> str | None:
        """The id of the job with this tag, if one was created at about `since` or later, or else
        `UNDECIDED`. It holds this many `calls`, and is none of the `known` jobs."""
        ...

    async def poll(self, job: str) -> Job | None:
        """None if the provider knows no such job."""
        ...

    async def download(self, file: str) -> bytes | None:
        """None if the provider no longer has the file."""
        ...

    async def delete(self, file: str) -> None: ...

    async def close(self) -> None: ...


def output_lines(content: bytes) -> list[Document]:
    """Raises `CallError` on what is not a whole output file, so that it is fetched again."""
    lines = [parse(line) for line in content.split(b"\n") if line.strip()]
    if not all(isinstance(line, dict) for line in lines):
        raise CallError(Fault.TRANSIENT, "A batch's output did not arrive as JSON Lines.")
    return lines
