"""Dividing requests into shards of whole questions, named alike in every run."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from dynamictrf.engine.requests import Request


@dataclass(frozen=True)
class Place:
    """A question's shard, and its turn: the tasks take turns, one question each."""

    shard: str
    turn: int


def place_questions(requests: Iterable[Request], size: int, stage: str) -> dict[str, Place]:
    """Places by question id. They depend on all that is wanted, and not on what is cached."""
    calls: Counter[tuple[str, str]] = Counter()
    for request in requests:
        calls[request.task, request.question_id] += len(request.samples)
    per_shard = max(1, round(size / max(calls.values(), default=1)))
    prefix = "" if stage == "probe" else f"{stage}-"
    seen: Counter[str] = Counter()
    places = {}
    for task, question in calls:
        places[question] = Place(f"{prefix}{task}-{seen[task] // per_shard:03}", seen[task])
        seen[task] += 1
    return places


def in_turn(requests: Iterable[Request], places: Mapping[str, Place]) -> list[list[Request]]:
    """Each question's requests, in an order of which any start is spread across the tasks."""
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
