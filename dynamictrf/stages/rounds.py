"""The rounds of an adaptive probe, as the store has them.

A round is written whole before any of it is bought, and stands from then on. So a corrected
grader, another objective or another machine's rounding changes only the rounds to come.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, count
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakSet

from dynamictrf.console import notice
from dynamictrf.digest import digest, digest_bytes
from dynamictrf.engine.requests import Request
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.question import Question
from dynamictrf.routers.planner import first_round
from dynamictrf.stages.computing import first_request, with_follow_ups
from dynamictrf.storage.folder import Folder
from dynamictrf.trfs.computed import most_calls

_WARNED: WeakSet[Workspace] = WeakSet()


class Call(NamedTuple):
    question_id: str
    trf: str
    sample: int


def planned_rounds(ws: Workspace, pool: Sequence[Question]) -> list[list[Call]]:
    """Return each round's calls that the experiment allows. The first round needs no file."""
    probe, ids = ws.experiment.probe, {question.id for question in pool}
    if (cells := len({q.task for q in pool}) * most_calls(probe.trfs)) > probe.most_calls:
        raise UserError(
            f"probe.calls is {probe.most_calls:,}, and asking each task once in each TRF takes "
            f"{cells:,}.\nRaise it, to about {100 * cells:,}, or name fewer TRFs."
        )
    stored = [record["calls"] for record in read_rounds(ws)] or [_first(ws, pool)]
    rounds: list[list[Call]] = []
    taken: set[Call] = set()
    for calls in stored:
        allowed = [
            call
            for call in calls
            if call.question_id in ids and call.trf in probe.trfs and call.sample < probe.k
            if call not in taken
        ]
        left = probe.most_calls - most_calls(call.trf for call in taken)
        totals = accumulate(most_calls([call.trf]) for call in allowed)
        rounds.append([call for call, total in zip(allowed, totals, strict=True) if total <= left])
        taken.update(rounds[-1])
    return rounds


def _first(ws: Workspace, pool: Sequence[Question]) -> list[Call]:
    trfs = ws.experiment.probe.trfs
    calls = first_round(pool, len(trfs), ws.experiment.router.seed)
    return [Call(pool[row].id, trfs[trf], 0) for row, trf in calls]


def keep_first_round(ws: Workspace, pool: Sequence[Question]) -> None:
    if next(read_rounds(ws), None) is None:
        write_round(ws, 1, _first(ws, pool), 0, None)


def read_rounds(ws: Workspace) -> Iterator[dict[str, Any]]:
    """Yield the stored rounds, up to the first that is missing or damaged."""
    folder = _folder(ws)
    names = folder.names()  # first, since a probe may be adding one
    with suppress(ValueError, TypeError, KeyError):
        for number in count(1):
            record = json.loads(folder.read(f"{stage_name(number)}.json") or b"")
            calls = [Call(id_, trf, int(sample)) for id_, trf, sample in record["calls"]]
            yield {"replies": record["replies"], "gain": record["gain"], "calls": calls}
    lost, after = (f"{stage_name(n)}.json" for n in (number, number + 1))
    if (lost in names or after in names) and ws not in _WARNED:
        _WARNED.add(ws)
        notice(
            f"{folder}/{lost} is missing or damaged, so the plan counts only up to it. "
            "`dynamictrf probe` plans it again from the same replies."
        )


def write_round(
    ws: Workspace, number: int, calls: Sequence[Call], replies: int, gain: float | None
) -> None:
    """Store a round, with the `gain` that was left after the `replies` it was planned on."""
    record = {"replies": replies, "gain": gain, "calls": calls}
    _folder(ws).write(f"{stage_name(number)}.json", json.dumps(record).encode())


def stage_name(number: int) -> str:
    return f"round-{number}"


def round_requests(ws: Workspace, pool: Iterable[Question], calls: Iterable[Call]) -> list[Request]:
    samples: dict[tuple[str, str], list[int]] = {}
    for call in calls:
        samples.setdefault((call.question_id, call.trf), []).append(call.sample)
    by_id = {question.id: question for question in pool}
    first = [first_request(ws, by_id[id_], trf, numbers) for (id_, trf), numbers in samples.items()]
    return with_follow_ups(ws, first)


def _folder(ws: Workspace) -> Folder:
    """Return the plan's folder. Another model, wording or seed has another."""
    wording = Path(ws.experiment.prompts).read_bytes() if ws.experiment.prompts else b""
    key = {"model": ws.cache.name, "wording": digest_bytes(wording)}
    return ws.records / "plans" / digest(key | {"seed": ws.experiment.router.seed})[:16]
