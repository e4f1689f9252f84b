"""Estimating the calls, tokens, dollars and time that an experiment has still to spend."""

import math
import random
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from dynamictrf.console import counted
from dynamictrf.engine.budget import dollars, remaining
from dynamictrf.engine.requests import Request, count_calls, without
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.evaluation.bootstrap import MIN_GRAPHS
from dynamictrf.evaluation.methods import NO_GRAPH
from dynamictrf.evaluation.power import detectable_gap
from dynamictrf.settings.model import Model
from dynamictrf.settings.questions import PLANS
from dynamictrf.stages.checks import tell_of_older_pictures
from dynamictrf.stages.computing import second_tries
from dynamictrf.stages.coverage import coverage, describe_coverage, missing_pictures
from dynamictrf.stages.evaluating import planned_requests
from dynamictrf.stages.planning import later_probe_calls
from dynamictrf.stages.probing import probe_requests
from dynamictrf.stages.questions import evaluation_sets, probe_questions
from dynamictrf.stages.reselecting import calls_bought_again
from dynamictrf.storage.batches import OpenBatches

# Assumptions, which hold only until there is a reply to learn from.
_LOW_DETAIL_TOKENS = 85
_FEWEST_TOKENS, _MOST_TOKENS = 8, 4096
_FIRST_TOKEN_S, _TOKENS_PER_S = 1.0, 50.0
_SLOW_TOKENS_PER_S = 10.0  # of a model on this machine's CPU, over all the calls in flight
_READ_PER_WRITTEN = 8  # the input tokens that such a model takes as long for as for one of output

_TOKEN = re.compile(r"[^\W\d]+|\d{1,3}|[^\w\s]{1,2}|\n| (?=\d)")
_MEASURED_CHARACTERS = 400


@dataclass(frozen=True)
class Usage:
    """The totals for some calls. Each pair is a low and a high estimate."""

    calls: float
    input_tokens: float
    output_tokens: tuple[float, float]
    call_seconds: tuple[float, float]
    usd: tuple[float, float]  # zero for a model with no price

    def for_calls(self, calls: float) -> "Usage":
        """Scale the totals to another number of such calls."""
        scale = calls / self.calls if self.calls else 0.0
        pairs = self.output_tokens, self.call_seconds, self.usd
        scaled = ((low * scale, high * scale) for low, high in pairs)
        return Usage(calls, self.input_tokens * scale, *scaled)


class Forecast:
    """Predicts what requests will use, from the replies that are cached for others like them."""

    def __init__(self, ws: Workspace, requests: Sequence[Request]) -> None:
        self._model = model = ws.experiment.model
        columns = ["request", "task", "trf", "input_tokens", "output_tokens", "reasoning_tokens"]
        rows = ws.replies(requests, [*columns, "seconds", "created_at"])
        # Calls to a model on this machine share its device, so more of them at once are no quicker.
        self._shared = model.on_this_machine
        if self._shared:
            rows["seconds"] *= model.concurrency / _overlap(rows.dropna(subset="seconds"))
        rows = rows.drop(columns="created_at")
        self.replies = len(rows)
        rows["written"] = rows["output_tokens"] + rows["reasoning_tokens"]
        # A prompt's samples are alike, so each prompt counts as one observation.
        self._seen = rows.groupby(["request", "task", "trf"], as_index=False).mean()
        self._known_input = dict(
            zip(self._seen["request"], self._seen["input_tokens"], strict=True)
        )

        seen = [r for r in requests if r.key in self._known_input]
        texts = [r for r in seen if not r.prompt.picture]
        counted = sum(_count_tokens(r.prompt.text) for r in texts)
        self._scale = sum(self._known_input[r.key] for r in texts) / counted if counted else 1.0
        pictures = [self._known_input[r.key] - self._text(r) for r in seen if r.prompt.picture]
        assumed = (
            _LOW_DETAIL_TOKENS if model.image_detail == "low" else model.service.picture_tokens
        )
        self._picture = sum(pictures) / len(pictures) if pictures else assumed

    def usage(self, requests: Sequence[Request]) -> Usage:
        calls = count_calls(requests)
        written = self._written(requests)
        inputs = pd.Series([self._input(request) for request in requests], dtype=float)
        samples = [len(request.samples) for request in requests]
        model, usd = self._model, [0.0, 0.0]
        if model.priced and calls:  # Each call is priced alone, since a long prompt costs more.
            costs = (model.cost(inputs, total / calls, batch=model.batch) for total in written)
            usd = [float((cost * samples).sum()) for cost in costs]
        read = float((inputs * samples).sum())
        return Usage(calls, read, written, self._seconds(calls, read, written), (usd[0], usd[1]))

    def _seconds(
        self, calls: int, read: float, written: tuple[float, float]
    ) -> tuple[float, float]:
        """Estimate the calls' times, added up as if `concurrency` of them were in flight."""
        per_read = self._shared / _READ_PER_WRITTEN
        low, high = (tokens + per_read * read for tokens in written)
        if len(timed := self._seen.dropna(subset="seconds")):
            work = timed["written"] + per_read * timed["input_tokens"]
            per_token = timed["seconds"].sum() / max(1.0, work.sum())
            return low * per_token, high * per_token
        quick, slow = (calls * _FIRST_TOKEN_S + tokens / _TOKENS_PER_S for tokens in written)
        return quick, self._model.concurrency * high / _SLOW_TOKENS_PER_S if self._shared else slow

    def _text(self, request: Request) -> float:
        return _count_tokens(request.prompt.text) * self._scale

    def _input(self, request: Request) -> float:
        if request.key in self._known_input:
            return float(self._known_input[request.key])
        return self._text(request) + (self._picture if request.prompt.picture else 0)

    def _written(self, requests: Sequence[Request]) -> tuple[float, float]:
        """Estimate the output tokens, give or take two standard errors.

        Each task and TRF takes the mean of the nearest group that has replies.
        """
        cap, calls = self._model.max_tokens, count_calls(requests)
        if self._seen.empty:
            return calls * min(_FEWEST_TOKENS, cap or _FEWEST_TOKENS), calls * (cap or _MOST_TOKENS)
        cells: Counter[tuple[str, str]] = Counter()
        for request in requests:
            cells[request.task, request.trf] += len(request.samples)
        groups: Counter[tuple[str | None, str | None]] = Counter()
        for (task, trf), number in cells.items():
            nearest = [(task, trf), (None, trf), (None, None)]
            group = next((g for g in nearest if len(self._group(*g)) >= 3), nearest[-1])
            groups[group] += number
        total = variance = 0.0
        for group, number in groups.items():
            written = self._group(*group)
            spread = written.std() if len(written) >= 3 else written.mean()
            total += number * written.mean()
            variance += (number * spread) ** 2 * (1 / len(written) + 1 / number)
        error = 2 * math.sqrt(variance)
        return max(0.0, total - error), min(total + error, max(total, calls * (cap or math.inf)))

    def _group(self, task: str | None, trf: str | None) -> "pd.Series[float]":
        rows = self._seen
        rows = rows if task is None else rows[rows["task"] == task]
        return (rows if trf is None else rows[rows["trf"] == trf])["written"]


def _overlap(replies: pd.DataFrame) -> float:
    """Return the mean number of calls in flight, over the time in which any was."""
    if not (total := float(replies["seconds"].sum())):
        return 1.0
    ends = (replies["created_at"] - replies["created_at"].min()).dt.total_seconds()
    spans = pd.DataFrame({"start": ends - replies["seconds"], "end": ends}).sort_values("start")
    covered = spans["end"].cummax().shift(fill_value=-math.inf)
    return total / float((spans["end"] - spans["start"].clip(lower=covered)).clip(lower=0).sum())


def _count_tokens(text: str) -> float:
    """Count tokens roughly, for any tokenizer. A long prompt's graph is only sampled."""
    edge = _MEASURED_CHARACTERS
    if len(text) <= 3 * edge:
        return len(_TOKEN.findall(text))
    middle = text[edge:-edge]
    density = len(_TOKEN.findall(middle[:edge])) / edge
    return len(_TOKEN.findall(text[:edge] + text[-edge:])) + density * len(middle)


def estimate(ws: Workspace) -> dict[str, Any]:
    """Estimate what is left to buy, and under "plans" a whole probe of each size."""
    model, probe = ws.experiment.model, probe_requests(ws)
    evaluation, later_calls = planned_requests(ws)
    wanted = [*probe, *evaluation]
    forecast, missing = Forecast(ws, wanted), _unbought(ws, wanted)
    calls, probe_calls = count_calls(missing) + later_calls, count_calls(_unbought(ws, probe))
    unplanned = later_probe_calls(ws)
    calls, probe_calls = calls + unplanned, probe_calls + unplanned
    typical = forecast.usage(probe)
    usage = forecast.usage(missing) if missing and not unplanned else typical
    cells = len({(request.task, request.trf) for request in probe})
    left = remaining(model, ws.spent())
    tell_of_older_pictures(ws, missing)
    held_out = [question for group in evaluation_sets(ws).values() for question in group]
    probed = probe_questions(ws)
    own = coverage([*probed, *held_out], ws.experiment.probe.trfs)
    if own:
        own["no_graph_calls"] = count_calls(r for r in missing if r.trf == NO_GRAPH.name)
        own["calls_bought_again"] = calls_bought_again(ws, [*probed, *held_out], missing)
        own["second_tries"] = second_tries(missing)
        own["held_out"] = len({q.id for q in held_out if q.text is not None})
    return {
        **_summary(model, usage.for_calls(calls)),
        "probe_calls": probe_calls,
        "unplanned_calls": unplanned,
        "evaluation_calls": calls - probe_calls,
        "cached_replies": forecast.replies,
        "budget_left_usd": None if model.budget_usd is None else left.usd,
        "calls_left": None if model.max_calls is None else left.calls,
        "plans": {
            name: {"plan": plan.kind, "per_task": plan.per_task, "k": plan.k}
            | _summary(model, typical.for_calls(plan.calls(cells)))
            for name, plan in PLANS.items()
        },
        "detectable_gap": _detectable(ws),
        **({"own_questions": own} if own else {}),
    }


def _detectable(ws: Workspace) -> dict[str, Any]:
    """Find the smallest gap in accuracy that the evaluation detects, overall and in one task."""
    probed = {question.task for question in probe_questions(ws)}
    graphs: dict[tuple[str, str], set[str]] = {}
    for name, questions in evaluation_sets(ws).items():
        for question in questions:
            graphs.setdefault((name, question.task), set()).add(question.graph_id)
    inside = [len(found) for (_, task), found in graphs.items() if task in probed]
    counts, k = inside or list(map(len, graphs.values())), ws.experiment.evaluation.k
    return {
        "overall": detectable_gap(counts, k),
        "one_task": detectable_gap([min(counts, default=0)], k),
        "tasks": len(counts),
        "fewest_graphs": min(counts, default=0),
    }


def _describe_gap(found: dict[str, Any], *, own: bool) -> str:
    unit, way = ("distinct questions", "held_out") if own else ("graphs", "per_task")
    thin = (
        f"A task needs {MIN_GRAPHS} {unit} for an interval, and the smallest has "
        f"{found['fewest_graphs']}. Raise {way} under [evaluation]."
    )
    if found["overall"] is None:
        return f"The evaluation is too small to detect any gap.\n{thin}"
    text = (
        f"The evaluation can detect a gap of about {100 * found['overall']:.0f} points of accuracy"
    )
    if found["one_task"] is None:
        return f"{text}.\n{thin}"
    if found["tasks"] > 1:
        text += f" overall, and {100 * found['one_task']:.0f} in one task"
    return f"{text}.\nFour times the questions would halve that."


def pilot_requests(ws: Workspace, calls: int) -> list[Request]:
    """Pick missing probe calls, spread over the tasks and TRFs, and over prompts before samples."""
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
    if unplanned := found["unplanned_calls"]:
        lines.append(f"The adaptive plan has yet to choose {unplanned:,}, and may stop sooner.")
    if (prices := model.prices) and None in (model.price_in, model.price_out):
        lines.append(
            f"Prices are from genai-prices: ${prices.rates.input:g} in and "
            f"${prices.rates.output:g} out, for a million tokens."
        )
    if found["usd"] is None:
        lines.append("For a cost, set price_in and price_out under [model].")
    elif (left := found["budget_left_usd"]) is not None and left < found["usd"][1]:
        lines.append(f"budget_usd has {dollars(max(0, left))} left, so the run may stop early.")
    if found["calls_left"] is not None and found["calls_left"] < found["calls"]:
        lines.append(f"max_calls has {found['calls_left']:,} left, so the run will stop early.")
    lines += ["", _describe_gap(found["detectable_gap"], own="own_questions" in found)]
    if own := found.get("own_questions"):
        split = (
            f"Own questions: {own['questions']:,}, of which {own['held_out']:,} are evaluated. "
            f"Of the calls to buy, {own['no_graph_calls']:,} ask those with no graph."
        )
        if tries := own["second_tries"]:
            split += (
                f"\nA query that fails gets a second try, which is not counted above: up to "
                f"{counted(tries, 'more call')}."
            )
        if again := own["calls_bought_again"]:
            split += (
                f"\nThe selector or the graph has changed, so {counted(again, 'call')} would be "
                "bought again, for questions that are now shown another part."
            )
        return "\n".join([*lines, "", split, *describe_coverage(own), *missing_pictures(own)])
    lines += ["", "A whole probe, by plan:"]
    for name, plan in found["plans"].items():
        most = "up to " if plan["plan"] == "adaptive" else ""
        time = _span(plan["seconds"]) if plan["seconds"] else "24 h a wave at most"
        lines += [
            f'  {name:8} plan = "{plan["plan"]}", per_task = {plan["per_task"]}, k = {plan["k"]}',
            f"  {'':8} {most}{plan['calls']:,} calls, cost {_cost(plan['usd'])}, time {time}",
        ]
    return "\n".join(lines)


def _unbought(ws: Workspace, requests: Sequence[Request]) -> list[Request]:
    """Return the missing calls, less those in an open batch, which the ledger counts already."""
    items = [item for batch in OpenBatches(ws.records).read() for item in batch.items]
    return without(ws.missing(requests), {(i.key, sample) for i in items for sample in i.samples})


def _summary(model: Model, usage: Usage) -> dict[str, Any]:
    """Put usage in the form that `estimate` gives, with the time under the model's limits."""
    seconds = []
    for written, busy in zip(usage.output_tokens, usage.call_seconds, strict=True):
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
        "usd": list(usage.usd) if model.priced else None,
        "seconds": None if model.batch else seconds,
    }


def _cost(usd: Sequence[float] | None) -> str:
    return "unknown" if usd is None else " to ".join(dict.fromkeys(map(dollars, usd)))


def _time(model: Model, seconds: Sequence[float] | None) -> str:
    if seconds is None:
        return "up to 24 hours for each wave of batches"
    return f"{_span(seconds)} at concurrency {model.concurrency}, if drawing keeps up"


def _span(seconds: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(map(_duration, seconds)))


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
