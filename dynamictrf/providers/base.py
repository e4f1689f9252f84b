"""What every reasoner and batch service takes and returns."""

import json
import re
from base64 import b64encode
from collections.abc import Awaitable, Callable, Collection, MutableMapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Protocol

import orjson

from dynamictrf.settings.model import plain_name

Document = dict[str, Any]
ServerFacts = MutableMapping[str, Any]  # what was learned about a server, kept between runs

# Set for a call under a budget. It is given the text of each event of the call's stream as that
# arrives, and raises `CallError` to hang up.
METER: ContextVar[Callable[[Sequence[str]], Awaitable[None]] | None] = ContextVar(
    "meter", default=None
)

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")

Finish = Literal["stop", "length", "refused"]

CLOCKS_DIFFER_S = 24 * 3600  # at most, between this machine and a provider
UNDECIDED = ""  # in place of a job's id: it may exist, and only time will tell

State = Literal["running", "completed", "expired", "cancelled", "failed"]


def parse(body: bytes | str) -> Any:
    """Parse a response's JSON, or return its text if it is not JSON."""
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


def as_dict(value: Any) -> Document:
    """Return the value if it is a JSON object, and otherwise an empty one."""
    return value if isinstance(value, dict) else {}


def as_dicts(value: Any) -> list[Document]:
    """Return the objects in a JSON array. Anything but an array has none."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_count(value: Any) -> int | None:
    """Return a token count, or None where the server gave no usable one."""
    if type(value) in (int, float) and 0 <= value < 2**31 and value == int(value):
        return int(value)
    return None


def as_text(*values: Any) -> str:
    """Join the values that are not empty into one string."""
    return " ".join(str(value) for value in values if value)


def merged(ours: Document, extra: Document) -> Document:
    """Merge `extra` into a request's fields, recursively.

    Two spellings of a name count as one: Gemini reads `generation_config` as `generationConfig`,
    and refuses to get both.
    """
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
    cache: bool = False  # whether to ask the provider to cache the prompt, for its other samples

    @cached_property
    def png_base64(self) -> str:
        return b64encode(self.png or b"").decode()


@dataclass(frozen=True, slots=True)
class Reply:
    """One sample of a model's answer, with the token counts that it is billed by."""

    text: str
    input_tokens: int
    output_tokens: int  # visible only
    reasoning_tokens: int
    finish: Finish
    served_model: str
    cached_tokens: int = 0  # of the input, read from the provider's prompt cache
    cache_write_tokens: int = 0  # of the input, written to it
    tier: str = ""  # the provider's service tier, which can change the price
    loading_s: float = field(default=0.0, compare=False)  # spent waiting for the weights to load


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
    """Makes live calls to one model, on one event loop. It never retries: the engine does."""

    samples_per_call: int

    async def ask(self, message: Message, samples: int) -> list[Reply]:
        """Return `samples` replies, at most `samples_per_call`, or raise `CallError`."""
        ...

    async def close(self) -> None: ...


Result = Reply | CallError


@dataclass(frozen=True)
class Job:
    """The state of a batch at the provider."""

    state: State
    files: tuple[str, ...] = ()  # its replies and its errors
    problem: CallError | None = None  # why the job failed as a whole
    rest_is_free: bool = False  # whether a call that has no line in the files went unbilled


class BatchService(Protocol):
    """A provider's batch API. It runs on one event loop, never retries, and raises `CallError`."""

    max_calls: int
    max_bytes: int

    def lines(self, call_ids: Sequence[str], message: Message) -> list[bytes]:
        """Return the lines of an input file that ask for one message's samples."""
        ...

    def result(self, line: Document) -> tuple[str, Result]:
        """Read a line of an output file, and return the call's id with its reply or error."""
        ...

    async def upload(self, path: Path) -> str: ...

    async def create(self, file: str, tag: str) -> str:
        """Start a job, and return its id. Creating twice buys twice."""
        ...

    async def find(self, tag: str, since: float, calls: int, known: Collection[str]) -> str | None:
        """Return the id of the job with this tag, None if there is none, or `UNDECIDED`.

        It was created at about `since` or later, holds this many `calls`, and is not in `known`.
        """
        ...

    async def poll(self, job: str) -> Job | None:
        """Return the job's state, or None if the provider knows no such job."""
        ...

    async def download(self, file: str) -> bytes | None:
        """Return a file's content, or None if the provider no longer has it."""
        ...

    async def delete(self, file: str) -> None: ...

    async def close(self) -> None: ...


def output_lines(content: bytes) -> list[Document]:
    """Parse a batch's output. A damaged file raises `CallError`, so that it is fetched again."""
    lines = [parse(line) for line in content.split(b"\n") if line.strip()]
    if not all(isinstance(line, dict) for line in lines):
        raise CallError(Fault.TRANSIENT, "A batch's output did not arrive as JSON Lines.")
    return lines
