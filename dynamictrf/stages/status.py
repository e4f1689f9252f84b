"""How far an experiment has come: coverage, failures and spend."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from itertools import chain
from typing import Any

import pandas as pd

from dynamictrf.console import counted
from dynamictrf.engine.budget import dollars
from dynamictrf.engine.requests import Request, count_calls, place_questions
from dynamictrf.engine.workspace import Workspace
from dynamictrf.stages.evaluating import planned_requests
from dynamictrf.stages.planning import AdaptivePlan, describe_progress, standings_table
from dynamictrf.stages.probing import probe_requests
from dynamictrf.stages.versions import read_current, read_manifest, stale_warning
from dynamictrf.storage.batches import OpenBatches
from dynamictrf.storage.ledger import Failure


def status(ws: Workspace) -> dict[str, Any]:
    """Gather what `dynamictrf status` shows, in the form that `--json` prints."""
    plan = AdaptivePlan(ws) if ws.experiment.probe.adaptive else None
    stages = plan.stages if plan else {"probe": probe_requests(ws)}
    probe, (evaluation, later_calls) = list(chain(*stages.values())), planned_requests(ws)
    model, accounts = ws.experiment.model, ws.ledger.accounts().values()
    missing = {(r.key, sample) for r in ws.missing([*probe, *evaluation]) for sample in r.samples}
    failures = sorted((f for account in accounts for f in account.failures), key=lambda f: f.at)
    open_ = {(f.request, f.sample): f for f in failures if (f.request, f.sample) in missing}
    failed = _in_todays_shards(ws, stages, list(open_.values()))
    spent = asdict(ws.spent())
    if spent["calls"] and spent["unpriced_calls"] == spent["calls"]:
        spent |= {"usd": None, "unsettled_usd": None}
    current = read_current(ws)
    return {
        "name": ws.experiment.name,
        "probe": _coverage(ws, probe),
        "plan": plan and plan.progress(),
        "evaluation": _coverage(ws, evaluation) | {"later_calls": later_calls},
        "failed_shards": failure_table(failed).to_dict("records"),
        "open_batches": [{"job": b.job, "calls": b.calls} for b in OpenBatches(ws.records).read()],
        "overruns": sum(account.overruns for account in accounts),
        "served_models": sorted(ws.cache.index().served_models),
        "spent": spent | {"budget_usd": model.budget_usd, "max_calls": model.max_calls},
        "cap_shared_with": ws.cap.shared_with(),
        "version": current and current.version,
        "pinned": bool(current and current.pinned),
        "stale": current and stale_warning(ws, read_manifest(ws, current.version)),
    }


def describe_status(ws: Workspace, found: dict[str, Any]) -> str:
    lines = []
    for stage in ("probe", "evaluation"):
        part = found[stage]
        lines.append(
            f"{stage.capitalize()}: {part['replies']:,} of {counted(part['calls'], 'call')} "
            f"answered; {part['cut_off']:,} cut off, {part['refused']:,} refused."
        )
        if part["coverage"]:
            rows = pd.DataFrame(part["coverage"])
            cells = rows["replies"].astype(str) + "/" + rows["calls"].astype(str)
            table = rows.assign(cell=cells).pivot(index="task", columns="trf", values="cell")
            table = table.loc[rows["task"].unique(), rows["trf"].unique()].fillna("")
            lines += [table.rename_axis(index=None, columns=None).to_string(), ""]
        if stage == "probe" and (plan := found["plan"]):
            standings = [standings_table(plan).to_string(index=False)] * bool(plan["tasks"])
            lines += [describe_progress(plan), *standings, ""]
    if later := found["evaluation"]["later_calls"]:
        lines.append(f"Up to {counted(later, 'more call')} wait for a router or an earlier reply.")
    for row in found["failed_shards"]:
        lines.append(f"Failed in {row['shard']}, {counted(row['calls'], 'call')}: {row['reason']}")
    for batch in found["open_batches"]:
        lines.append(f"Open batch {batch['job'] or '(being sent)'}: {batch['calls']:,} calls.")
    if found["overruns"]:
        lines.append(f"Replies that overran max_tokens: {found['overruns']:,}.")
    if found["served_models"]:
        lines.append(f"Served by: {', '.join(found['served_models'])}.")
    lines.append(describe_spend(ws))
    version, pin = found["version"], ", pinned" if found["pinned"] else ""
    lines.append(f"Current version: {version}{pin}." if version else "No router is trained yet.")
    if found["stale"]:
        lines.append(found["stale"])
    return "\n".join(lines)


def describe_spend(ws: Workspace) -> str:
    spent, model = ws.spent(), ws.experiment.model
    text = f"Spent: {counted(spent.calls, 'call')}"
    if model.max_calls is not None:
        text += f" of {model.max_calls:,}"
    if spent.calls and spent.unpriced_calls == spent.calls:
        text += "" if model.local else ", at an unknown price"
    elif spent.calls or model.priced:
        text += f", {dollars(spent.usd)}"
        text += "" if model.budget_usd is None else f" of {dollars(model.budget_usd)}"
        if spent.unpriced_calls:
            text += f", not counting {spent.unpriced_calls:,} at an unknown price"
    if spent.unsettled_calls:
        text += f". That counts {spent.unsettled_calls:,} with no outcome yet, at their worst case"
    if others := ws.cap.shared_with():
        text += f". The cap is shared with {', '.join(others)}, whose calls are included"
    return text + "."


def failure_table(failures: Sequence[Failure]) -> pd.DataFrame:
    """Count the failures by shard and reason, with one question to look at for each."""
    columns = ["shard", "reason", "question_id", "trf"]
    rows = pd.DataFrame([[getattr(f, name) for name in columns] for f in failures], columns=columns)
    table = rows.groupby(["shard", "reason"], as_index=False).agg(
        calls=("trf", "size"), question_id=("question_id", "first"), trf=("trf", "first")
    )
    return table[["shard", "calls", "reason", "question_id", "trf"]]


def _in_todays_shards(
    ws: Workspace, stages: Mapping[str, Sequence[Request]], failures: Sequence[Failure]
) -> list[Failure]:
    """Rename the failures' shards to those that `probe --shard` takes under today's settings."""
    keys = {failure.request for failure in failures}
    shards: dict[tuple[str, int], str] = {}
    for stage, requests in stages.items():
        places = place_questions(requests, ws.experiment.probe.shard_size, stage)
        failed = (request for request in requests if request.key in keys)
        shards |= {(r.key, n): places[r.question_id].shard for r in failed for n in r.samples}
    return [replace(f, shard=shards.get((f.request, f.sample), f.shard)) for f in failures]


def _coverage(ws: Workspace, requests: Sequence[Request]) -> dict[str, Any]:
    replies = ws.replies(requests, ["task", "trf", "finish"])
    held = replies.groupby(["task", "trf"]).size().to_dict()
    wanted: dict[tuple[str, str], int] = {}
    for request in requests:
        cell = request.task, request.trf
        wanted[cell] = wanted.get(cell, 0) + len(request.samples)
    return {
        "calls": count_calls(requests),
        "replies": len(replies),
        "cut_off": int((replies["finish"] == "length").sum()),
        "refused": int((replies["finish"] == "refused").sum()),
        "coverage": [
            {"task": task, "trf": trf, "calls": calls, "replies": held.get((task, trf), 0)}
            for (task, trf), calls in wanted.items()
        ],
    }
