"""Requests, their grouping into shards of whole questions, and the errors that stop a purchase."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from dynamictrf.console import counted
from dynamictrf.engine.budget import Amount, WorstCase
from dynamictrf.errors import ExpectedError, QuotaError, StoppedError, UserError
from dynamictrf.providers.base import CallError, Fault
from dynamictrf.storage.claims import Call
from dynamictrf.storage.journal import JournalName
from dynamictrf.storage.replies import Row
from dynamictrf.trfs.computed import FOLLOW_UPS
from dynamictrf.trfs.prompts import Prompt

AGAIN = "Everything bought so far is saved. Run the same command again to go on."
_LONGEST_RETRY_AFTER_S = 600.0


@dataclass(frozen=True, slots=True)
class Request:
    """Some samples of one prompt. A reply is cached under `key` and its sample number."""

    key: str
    question_id: str
    task: str
    trf: str
    prompt: Prompt
    samples: tuple[int, ...]

    def only(self, samples: Iterable[int]) -> "Request":
        return Request(self.key, self.question_id, self.task, self.trf, self.prompt, tuple(samples))


def count_calls(requests: Iterable[Request]) -> int:
    return sum(len(request.samples) for request in requests)


def calls_of(requests: Iterable[Request]) -> set[Call]:
    return {(request.key, sample) for request in requests for sample in request.samples}


def without(requests: Iterable[Request], calls: Collection[Call]) -> list[Request]:
    """Return the requests with these calls taken out."""
    if not calls:
        return list(requests)
    rest = (r.only(s for s in r.samples if (r.key, s) not in calls) for r in requests)
    return [request for request in rest if request.samples]


@dataclass(frozen=True)
class Place:
    """A question's shard, and its turn. The tasks take turns, one question each."""

    shard: str
    turn: int


def place_questions(requests: Iterable[Request], size: int, stage: str) -> dict[str, Place]:
    """Assign each question id to a shard of about `size` calls, whatever is cached."""
    calls: Counter[tuple[str, str]] = Counter()
    for request in requests:
        first = request.trf not in FOLLOW_UPS  # Which calls follow depends on the cached replies.
        calls[request.task, request.question_id] += first * len(request.samples)
    per_shard = max(1, round(size / max([1, *calls.values()])))
    prefix = "" if stage == "probe" else f"{stage}-"
    seen: Counter[str] = Counter()
    places = {}
    for task, question in calls:
        places[question] = Place(f"{prefix}{task}-{seen[task] // per_shard:03}", seen[task])
        seen[task] += 1
    return places


def in_turn(requests: Iterable[Request], places: Mapping[str, Place]) -> list[list[Request]]:
    """Group requests by question, in an order of which any prefix is spread across the tasks."""
    questions: dict[str, list[Request]] = {}
    for request in requests:
        questions.setdefault(request.question_id, []).append(request)
    return sorted(questions.values(), key=lambda group: places[group[0].question_id].turn)


def by_shard(
    questions: Iterable[Sequence[Request]], places: Mapping[str, Place]
) -> dict[str, list[Request]]:
    shards: dict[str, list[Request]] = {}
    for requests in questions:
        shards.setdefault(places[requests[0].question_id].shard, []).extend(requests)
    return shards


class Listener(Protocol):
    """Waits in this process for each call's outcome. It is used on the engine's loop."""

    def wants(self, call: Call) -> bool:
        """Say whether anyone still waits for this call."""
        ...

    def answered(self, row: Row) -> None: ...

    def failed(self, call: Call, error: BaseException) -> None: ...

    async def look(self) -> bool:
        """Take in what other buyers have saved, and say whether any call is still wanted."""
        ...


@dataclass(frozen=True)
class Shard:
    """Calls that one worker sends and journals. It has an allowance of its own, so that shards
    on different machines need no coordination."""

    name: str
    requests: Sequence[Request]
    allowance: Amount
    worst_case: WorstCase
    journal: JournalName
    failed_before: frozenset[str] = frozenset()  # the keys of requests that earlier runs gave up
    last_try: bool = False  # Its calls were given up in this run, and get one attempt more.
    waits_for_server: bool = False  # through an outage, even if it has never answered
    listener: Listener | None = None
    # Tries to add to the allowance, and blocks. A shard on a cluster has none.
    top_up: Callable[[Amount], bool] | None = None


class ShardFailedError(StoppedError):
    """Some of a shard's calls were given up. Other shards can go on."""


def commonest(reasons: Iterable[str]) -> str:
    """List the three commonest reasons, each with its number of calls."""
    most = Counter(reasons).most_common(3)
    return "\n".join(f"  {counted(number, 'call')}: {reason}" for reason, number in most)


def unwritable(store: object, error: OSError) -> StoppedError:
    return StoppedError(
        f"Spending has stopped, because the store {store} cannot be written: "
        f"{error.strerror or error}.\nPut that right, then run the same command again."
    )


def stops_the_run(error: CallError) -> ExpectedError | None:
    """Return the error to stop with if no other call could succeed after this one, else None."""
    if error.fault is Fault.SETUP:
        return UserError(str(error))
    if error.fault is Fault.QUOTA:
        return QuotaError(f"{error}\n{AGAIN}")
    if (error.retry_after_s or 0) > _LONGEST_RETRY_AFTER_S:
        return QuotaError(f"{error}\nIt asks for a wait of {error.retry_after_s:,.0f} s. {AGAIN}")
    return None
