"""What is still to spend: calls, tokens, dollars and time."""

import random
from collections.abc import Sequence
from typing import Any

from dynamictrf.console import counted
from dynamictrf.engine.pricing import dollars, remaining
from dynamictrf.engine.requests import Request, count_calls, without
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.reasoners.batch import DISCOUNT
from dynamictrf.settings.model import Model
from dynamictrf.settings.plans import PLANS
from dynamictrf.stages.evaluating import planned_requests
from dynamictrf.stages.forecast import Forecast, Usage
from dynamictrf.stages.probing import probe_requests
from dynamictrf.storage.batches import OpenBatches


def estimate(ws: Workspace) -> dict[str, Any]:
    """`plans` prices a whole probe of each size, at this experiment's cost per call."""
    model, probe = ws.experiment.model, probe_requests(ws)
    evaluation, later_calls = planned_requests(ws)
    wanted = [*probe, *evaluation]
    forecast, missing = Forecast(ws, wanted), _unbought(ws, wanted)
    calls, probe_calls = count_calls(missing) + later_calls, count_calls(_unbought(ws, probe))
    typical = forecast.usage(probe)
    cells = len({(request.task, request.trf) for request in probe})
    left = remaining(model, ws.spent())
    return {
        **_priced(model, (forecast.usage(missing) if missing else typical).for_calls(calls)),
        "probe_calls": probe_calls,
        "evaluation_calls": calls - probe_calls,
        "cached_replies": forecast.replies,
        "budget_left_usd": None if model.budget_usd is None else left.usd,
        "calls_left": None if model.max_calls is None else left.calls,
        "plans": {
            name: {"per_task": plan.per_task, "k": plan.k}
            | _priced(model, typical.for_calls(cells * plan.per_task * plan.k))
            for name, plan in PLANS.items()
        },
    }


def pilot_requests(ws: Workspace, calls: int) -> list[Request]:
    """Missing probe calls, spread over the tasks and TRFs, and over prompts before samples."""
    if OpenBatches(ws.records).read():
        raise UserError(
            "A pilot could buy again what an open batch holds. Collect it first: dynamictrf probe"
        )
    missing = ws.missing(probe_requests(ws))
    random.Random(0).shuffle(missing)
    turns: dict[tuple[str, str], int] = {}
    ranked = []
    for request in missing:
        cell = request.task, request.trf
        turns[cell] = turns.get(cell, 0) + 1
        ranked += [(at, turns[cell], request) for at in range(min(calls, len(request.samples)))]
    ranked.sort(key=lambda entry: entry[:2])
    return [request.only([request.samples[at]]) for at, _, request in ranked[:calls]]


def describe_estimate(model: Model, found: dict[str, Any]) -> str:
    replies = found["cached_replies"]
    lines = [
        f"Calls to buy   {found['calls']:,} (probe {found['probe_calls']:,}, "
        f"evaluation {found['evaluation_calls']:,})",
        f"Input tokens   about {found['input_tokens']:,}, pictures included",
        "Output tokens  {:,} to {:,}".format(*found["output_tokens"]),
        f"Cost           {_cost(found['usd'])}",
        f"Time           {_time(model, found['seconds'])}",
        "",
        f"Based on {counted(replies, 'cached reply', 'cached replies')}."
        if replies
        else "No reply is cached, so these rest on assumptions. Measure with: --pilot 56",
    ]
    if found["usd"] is None:
        lines.append("For a cost, set price_in and price_out under [model].")
    elif (left := found["budget_left_usd"]) is not None and left < found["usd"][1]:
        lines.append(f"budget_usd has {dollars(max(0, left))} left, so the run may stop early.")
    if found["calls_left"] is not None and found["calls_left"] < found["calls"]:
        lines.append(f"max_calls has {found['calls_left']:,} left, so the run will stop early.")
    lines += ["", "A whole probe, by plan:"]
    lines += [
        f"  {name:8} per_task = {plan['per_task']}, k = {plan['k']}: {plan['calls']:,} calls, "
        f"cost {_cost(plan['usd'])}"
        for name, plan in found["plans"].items()
    ]
    return "\n".join(lines)


def _unbought(ws: Workspace, requests: Sequence[Request]) -> list[Request]:
    """A call in an open batch is missing still, but is counted in the ledger already."""
    items = [item for batch in OpenBatches(ws.records).read() for item in batch.items]
    return without(ws.missing(requests), {(i.key, sample) for i in items for sample in i.samples})


def _priced(model: Model, usage: Usage) -> dict[str, Any]:
    discount = DISCOUNT if model.batch else 1.0
    usd, seconds = [], []
    for written, busy in zip(usage.output_tokens, usage.call_seconds, strict=True):
        usd.append((model.cost(usage.input_tokens, written) or 0.0) * discount)
        limits = [
            (usage.calls, model.requests_per_minute),
            (usage.input_tokens + written, model.tokens_per_minute),
        ]
        paced = [60 * units / limit for units, limit in limits if limit]
        seconds.append(round(max([busy / model.concurrency, *paced]), 1))
    return {
        "calls": round(usage.calls),
        "input_tokens": round(usage.input_tokens),
        "output_tokens": [round(tokens) for tokens in usage.output_tokens],
        "usd": usd if model.priced else None,
        "seconds": None if model.batch else seconds,
    }


def _cost(usd: Sequence[float] | None) -> str:
    return "unknown" if usd is None else " to ".join(dict.fromkeys(map(dollars, usd)))


def _time(model: Model, seconds: Sequence[float] | None) -> str:
    if seconds is None:
        return "up to 24 hours for each wave of batches"
    span = " to ".join(dict.fromkeys(map(_duration, seconds)))
    return f"{span} at concurrency {model.concurrency}, if drawing keeps up"


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
