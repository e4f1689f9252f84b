"""What both providers' half-price batch services look like to the engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from dynamictrf.reasoners.base import CallError, Fault, Message, Reply
from dynamictrf.reasoners.documents import Document, parse

DISCOUNT = 0.5  # of the list price

State = Literal["running", "completed", "expired", "cancelled", "failed"]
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

    async def find(self, tag: str, since: float) -> str | None:
        """The id of the job with this tag, if one was created at about `since` or later."""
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
