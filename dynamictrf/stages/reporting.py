"""Scoring the evaluation's replies in hand, and writing the report into the store."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import starmap
from typing import Any

import pandas as pd

from dynamictrf.console import counted
from dynamictrf.digest import digest
from dynamictrf.engine.budget import dollars
from dynamictrf.engine.requests import Request, count_calls
from dynamictrf.engine.workspace import Workspace
from dynamictrf.evaluation.chains import fold_chains
from dynamictrf.evaluation.faults import broken_trfs, routed_replies
from dynamictrf.evaluation.gate import VersionChoices, run_gate
from dynamictrf.evaluation.methods import CHAINED, CHAINS, listed
from dynamictrf.evaluation.misses import misses_to_list
from dynamictrf.evaluation.page import render_page
from dynamictrf.evaluation.report import (
    Exchange,
    Report,
    SentCall,
    build_report,
    table_files,
    with_history,
    with_misses,
)
from dynamictrf.evaluation.result_grid import MEASURES, Evidence
from dynamictrf.evaluation.scorer import OVERALL
from dynamictrf.evaluation.verdict import Verdict
from dynamictrf.gre import Objective
from dynamictrf.routers.recommending import candidate_kinds, sample_routes
from dynamictrf.routers.training import learning_curve
from dynamictrf.settings.router import ROUTERS
from dynamictrf.stages import versions
from dynamictrf.stages.answers import evaluated_answers, priced
from dynamictrf.stages.computing import DirectRequest, exchanged
from dynamictrf.stages.coverage import coverage, describe_coverage, missing_pictures
from dynamictrf.stages.evaluating import Calls
from dynamictrf.stages.evaluation_routes import alpha_routes, caveats, donor_caveats, donors
from dynamictrf.stages.evaluations import FIGURES, PAGE, results_by_version, write_evaluation
from dynamictrf.stages.planning import AdaptivePlan, describe_progress
from dynamictrf.stages.probing import graded, probe_requests, training_outcomes
from dynamictrf.stages.questions import probe_questions
from dynamictrf.stages.selecting import Selecting
from dynamictrf.stages.shown_curve import shown_curve
from dynamictrf.trfs.computed import FOLLOW_UPS
from dynamictrf.trfs.prompts import Prompt

_CALL = ["question_id", "trf", "sample", "computed", "calls"]
_COLUMNS = [*_CALL, "parsed", "said", "tagged", "outcome", "finish", *MEASURES]
_OTHER_ALPHAS = (0.0, 0.25, 0.5, 0.75, 1.0)
_THIN = 0.02  # of GRE, left to gain


def write_report(calls: Calls) -> Report:
    """Score the replies in hand and store the report. A reply not yet bought counts as missing.

    The version then serves what the report recommends. One that was waiting becomes current, if it
    passes the gate.
    """
    ws, number = calls.ws, calls.published.number
    requests = [request for round_ in calls.rounds() for request in round_]
    report = build_report(_evidence(calls, requests))
    record = _record(calls, report)
    if versions.current_number(ws) != number:
        record["gate"], record["decision"] = _gate(calls, report)
        report = replace(report, verdict=_with_decision(report.verdict, record))
    report = with_history(report, results_by_version(ws, record))
    report = with_misses(report, _missed_texts(calls, requests, report))
    exchanges = _exchanges(calls, requests, {id_ for _, id_ in report.picks})
    files = {versions.RECOMMENDATION: _recommendation(calls, report), **table_files(report)}
    write_evaluation(ws, record, files | {PAGE: render_page(report, exchanges)})
    # A pin, or a choice with --use, may have come during the evaluation.
    waiting = versions.waiting_manifest(ws)
    if record.get("gate") == "passed" and waiting and waiting["version"] == number:
        versions.make_current(ws, number, "publish", record["decision"])
    return report


def _gate(calls: Calls, report: Report) -> tuple[str, str]:
    """Return `passed`, `rejected` or `waiting` for a version that is not current, and why."""
    number, current = calls.published.number, versions.current_number(calls.ws)
    passed, reason, evidence = True, "that one can no longer serve", report.evidence
    if requests := calls.gate_requests():
        replies = priced(calls.ws, graded(calls.ws, calls.gate_questions, requests, _COLUMNS))
        asked = {**evidence.asked, "the gate": count_calls(requests)}
        evidence = replace(evidence, answers=pd.concat([evidence.answers, replies]), asked=asked)
    if calls.incumbent:
        new = VersionChoices(report.grid.served, evidence.routed_by(evidence.chosen))
        passed, reason = run_gate(evidence, report.grid, new, calls.incumbent)
    if passed:
        return "passed", f"Version {number} replaces version {current}: {reason}."
    return "waiting" if evidence.many_missing else "rejected", (
        f"Version {number}, which this report is on, does not replace version {current}: {reason}. "
        f"Version {current} still serves. {versions.how_to_override(number)}"
    )


def _with_decision(verdict: Verdict, record: dict[str, Any]) -> Verdict:
    """Add the gate's decision: as a note if the version passed, and else as the first fault."""
    if record["gate"] == "passed":
        return replace(verdict, notes=[record["decision"], *verdict.notes])
    warnings = [record["decision"], *verdict.warnings]
    return replace(verdict, warnings=warnings, faults=verdict.faults + 1)


def _recommendation(calls: Calls, report: Report) -> bytes:
    """Serialise the recommendation, with the length of the replies on each task's route."""
    found, rows = (
        report.grid.recommendation,
        routed_replies(report.evidence.answers, report.grid.served),
    )
    tasks = rows["question_id"].map({question.id: question.task for question in calls.questions})
    lengths = (rows["output_tokens"] + rows["reasoning_tokens"]).groupby(tasks).mean().to_dict()
    advised = {task: replace(its, tokens=lengths.get(task)) for task, its in found.tasks.items()}
    return json.dumps(asdict(replace(found, tasks=advised)), indent=2).encode()


def _record(calls: Calls, report: Report) -> dict[str, Any]:
    """Return whose evaluation this is, and how its recommended route did over all the tasks."""
    ws, published = calls.ws, calls.published
    routed = routed_replies(report.evidence.answers, report.grid.served)
    rows = report.served if report.served.empty else report.served[report.served["task"] == OVERALL]
    overall = rows.head(1).assign(usd_per_answer=routed["cost_usd"].mean())
    figures = overall.reindex(columns=FIGURES).astype(float).mean()
    return {
        "version": published.number,
        "evaluated_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "model": ws.identity,
        "model_name": ws.experiment.model.name,
        "router": published.chosen,
        "counted": report.evidence.counted,
        "questions_digest": digest({"ids": sorted(question.id for question in calls.questions)}),
        **{str(name): None if pd.isna(value) else value for name, value in figures.items()},
    }


def _evidence(calls: Calls, requests: Sequence[Request]) -> Evidence:
    ws, published = calls.ws, calls.published
    replies = graded(ws, calls.questions, requests, _COLUMNS)
    sources = {ws.experiment.name: (ws, published.number)}
    sources |= {donor.name: (donor.ws, donor.manifest["version"]) for donor in donors(ws)}
    stale = versions.stale_warning(ws, published.manifest)
    shown = coverage(calls.questions, ws.experiment.probe.trfs)
    plan = AdaptivePlan(ws) if ws.experiment.probe.adaptive else None
    probe, settings = training_outcomes(ws), ws.experiment.router
    kinds = candidate_kinds(published.chosen, settings)
    return Evidence(
        experiment=ws.experiment,
        sets=calls.sets,
        answers=evaluated_answers(calls, replies),
        asked=_asked(calls, requests),
        routes=[*calls.routes, *alpha_routes(ws, published, calls.questions)],
        chosen=published.chosen,
        probed_tasks=published.manifest["accuracy"].keys(),
        preferences={name: versions.read_preferences(*source) for name, source in sources.items()},
        curve=learning_curve(probe, settings),
        facts=_facts(calls, requests)
        | ({"Shown": " ".join(describe_coverage(shown))} if shown else {}),
        faults=[
            *_broken_in_the_probe(ws),
            *filter(None, [stale]),
            *caveats(ws, published.manifest, calls.questions),
        ],
        warnings=[*donor_caveats(ws, calls.questions), *missing_pictures(shown)],
        notes=[
            *(_thin_alphas(plan, settings.gre_alpha) if plan and settings.uses_gre else ()),
            *(
                f"The {kind} router was not chosen, and is left out: it needs the "
                f"{ROUTERS[kind].extra!r} extra, which the evaluation's machine lacks."
                for kind in published.manifest["kinds"]
                if kind not in published.routers
            ),
        ],
        plan=describe_progress(plan.progress()) if plan else "",
        probe=probe,
        probe_routes=sample_routes({kind: published.routers[kind] for kind in kinds}, probe),
        shown_curve=shown_curve(ws, Selecting.of(published.manifest)),
    )


def _missed_texts(
    calls: Calls, requests: Sequence[Request], report: Report
) -> dict[tuple[str, int], str]:
    """Return the replies of the misses that the report lists, by question id and sample."""
    listed = misses_to_list(report.evidence, report.grid)
    samples = {(i, trf): n for i, trf, n in listed[["question_id", "trf", "sample"]].values}
    wanted = [
        r.only([samples[key]]) for r in requests if (key := (r.question_id, r.trf)) in samples
    ]
    if not wanted:
        return {}
    rows = graded(calls.ws, calls.questions, wanted, ["question_id", "sample", "text"])
    return {(id_, sample): text for id_, sample, text in rows.itertuples(index=False)}


def _broken_in_the_probe(ws: Workspace) -> Iterator[str]:
    """Name the probe's faulty TRFs, which a routed evaluation does not ask and so cannot see."""
    if ws.experiment.evaluation.mode == "routed":
        columns = ["task", "trf", "finish", "outcome"]
        replies = graded(ws, probe_questions(ws), probe_requests(ws), columns)
        yield from broken_trfs(replies, "probe ")


def _thin_alphas(plan: AdaptivePlan, alpha: float) -> Iterator[str]:
    gains = plan.gains_by_alpha(sorted({alpha, *_OTHER_ALPHAS}))
    if alpha not in gains:
        return
    limit = max(_THIN, 2 * gains[alpha])
    thin = [f"{other:g} ({gain:.1%})" for other, gain in gains.items() if gain > limit]
    opening = (
        f"The adaptive probe served alpha {alpha:g}, where more calls would add about "
        f"{gains[alpha]:.1%} to GRE."
    )
    if thin:
        yield (
            f"{opening} Its data is thin for alpha {listed(thin)}. To route at such an alpha, set "
            "it under [router], raise probe.calls and run again."
        )
    else:
        yield f"{opening} For no alpha from 0 to 1 is its data much thinner."


def _asked(calls: Calls, requests: Sequence[Request]) -> dict[str, int]:
    k = calls.ws.experiment.evaluation.k
    steps = {*CHAINED, *FOLLOW_UPS}
    questions = Counter(request.trf for request in requests if request.trf not in steps)
    questions.update({step.label: len(calls.questions) for step in calls.endings})
    return {label: count * k for label, count in questions.items()}


def _facts(calls: Calls, requests: Sequence[Request]) -> dict[str, str]:
    experiment, manifest, spent = calls.ws.experiment, calls.published.manifest, calls.ws.spent()
    replies = calls.ws.replies(requests, ["request", "sample", "served_model", "cost_usd"])
    model, bought = experiment.model, replies.drop_duplicates(["request", "sample"])
    sampling = model.model_dump(include={"temperature", "top_p", "max_tokens"}, exclude_none=True)
    scores = ", ".join(f"{kind} {score:.2f}" for kind, score in manifest["validation"].items())
    measure = Objective.of(experiment.router).measure
    sizes = (f"{name}: {counted(len(group), 'question')}" for name, group in calls.sets.items())

    def cost(usd: float) -> str:
        return f", {dollars(usd)}" if model.priced else ""

    return {
        "Model": f"{model.name} ({model.provider})",
        "Served as": ", ".join(sorted(filter(None, bought["served_model"].unique()))) or "not said",
        "Sampling": ", ".join(f"{name} {value}" for name, value in sampling.items()) or "default",
        "Questions": f"{'; '.join(sizes)}. Samples of each: {experiment.evaluation.k}.",
        "Objective": experiment.router.goal,
        "Routers": f"Version {manifest['version']}, from {manifest['counts']['replies']:,} probe "
        f"replies. Validation {measure}: {scores or 'none'}. {' '.join(manifest['notes'])}",
        "This evaluation": counted(len(bought), "call") + cost(bought["cost_usd"].sum()),
        "Bought by this experiment": counted(spent.calls, "call") + cost(spent.usd),
        "Made": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC, by dynamictrf {version('dynamictrf')}",
    }


def _has_first_sample(request: Request) -> bool:
    return 0 in (request.answered if isinstance(request, DirectRequest) else request.samples)


def _exchanges(
    calls: Calls, requests: Sequence[Request], ids: Collection[str]
) -> dict[str, list[Exchange]]:
    """Return the first sample of each label, for each of these questions."""
    firsts = [r.only([0]) for r in requests if r.question_id in ids and _has_first_sample(r)]
    exchanges: dict[str, list[Exchange]] = {id_: [] for id_ in ids}
    if not firsts:
        return exchanges
    columns = [*(name for name in _COLUMNS if name != "tokens"), "text", "reason"]
    replies = graded(calls.ws, calls.questions, firsts, columns)
    replies["tokens"] = replies["output_tokens"] + replies["reasoning_tokens"]
    texts = replies.set_index(["question_id", "trf"])["text"].to_dict()
    sent = {(request.question_id, request.trf): request for request in firsts}

    def call(prompt: Prompt, reply: str) -> SentCall:
        png = calls.ws.store.pictures.get(prompt.picture.identity) if prompt.picture else None
        return SentCall(prompt.text, reply, png)

    for _, row in fold_chains(replies).iterrows():
        id_, label = row["question_id"], row["trf"]
        labels = [step.label for step in CHAINS[label]] if label in CHAINS else [label]
        made = exchanged(calls.ws, sent[id_, label]) or [
            (sent[id_, step].prompt, texts[id_, step]) for step in labels if row["calls"]
        ]
        verdict = {name: row[name] for name in ("correct", "reason", "tokens", "finish")}
        found = row["said"] if row["computed"] else ""
        exchanges[id_].append(Exchange(label, list(starmap(call, made)), **verdict, computed=found))
    return exchanges
