"""Scoring the evaluation's replies in hand, and writing the report into the store."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import pandas as pd

from dynamictrf.console import counted
from dynamictrf.digest import digest
from dynamictrf.engine.budget import dollars
from dynamictrf.engine.requests import Request
from dynamictrf.engine.workspace import Workspace
from dynamictrf.evaluation.faults import broken_trfs, routed_replies
from dynamictrf.evaluation.methods import CHAINED, CHAINS, fold_chains, listed, router_name
from dynamictrf.evaluation.page import render_page
from dynamictrf.evaluation.report import (
    Call,
    Exchange,
    Report,
    build_report,
    table_files,
    with_history,
)
from dynamictrf.evaluation.result_grid import MEASURES, Evidence
from dynamictrf.evaluation.scorer import OVERALL
from dynamictrf.routers.training import learning_curve
from dynamictrf.settings.router import ROUTERS
from dynamictrf.stages.coverage import coverage, describe_coverage, missing_pictures
from dynamictrf.stages.evaluating import Calls
from dynamictrf.stages.evaluation_routes import alpha_routes, caveats, donor_caveats, donors
from dynamictrf.stages.planning import AdaptivePlan, describe_progress
from dynamictrf.stages.probing import graded, probe_requests, training_outcomes
from dynamictrf.stages.questions import probe_questions
from dynamictrf.stages.results import FIGURES, PAGE, results_by_version, write_evaluation
from dynamictrf.stages.versions import read_preferences, stale_warning

_CALL = ["request", "question_id", "trf", "sample", "served_model"]
_COLUMNS = [*_CALL, "parsed", "said", "tagged", "finish", *MEASURES]
_OTHER_ALPHAS = (0.0, 0.25, 0.5, 0.75, 1.0)
_THIN = 0.02  # of GRE, left to gain


def write_report(calls: Calls) -> Report:
    """This makes no call: a reply that has not been bought is counted as missing."""
    requests = [request for round_ in calls.rounds() for request in round_]
    report = build_report(_evidence(calls, requests))
    record = _record(calls, report)
    report = with_history(report, results_by_version(calls.ws, record))
    exchanges = _exchanges(calls, requests, {id_ for _, id_ in report.picks})
    files = {PAGE: render_page(report, exchanges), **table_files(report)}
    write_evaluation(calls.ws, record, files)
    return report


def _record(calls: Calls, report: Report) -> dict[str, Any]:
    """Whose evaluation this is, and how the chosen router did over all the tasks."""
    ws, published, answers = calls.ws, calls.published, report.evidence.answers
    method = router_name(published.chosen)
    choices = next(route.choices for route in calls.routes if route.method.name == method)
    routed = routed_replies(answers, choices)
    rows = report.results[report.results["task"] == OVERALL].sort_values("domain")
    overall = (
        rows[rows["method"] == method].head(1).assign(usd_per_answer=routed["cost_usd"].mean())
    )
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
    versions = {ws.experiment.name: (ws, published.number)}
    versions |= {donor.name: (donor.ws, donor.manifest["version"]) for donor in donors(ws)}
    stale = stale_warning(ws, published.manifest)
    shown = coverage(calls.questions, ws.experiment.probe.trfs)
    plan = AdaptivePlan(ws) if ws.experiment.probe.adaptive else None
    return Evidence(
        experiment=ws.experiment,
        sets=calls.sets,
        answers=fold_chains(_priced(ws, replies)),
        asked=_asked(calls, requests),
        routes=[*calls.routes, *alpha_routes(ws, published, calls.questions)],
        chosen=published.chosen,
        probed_tasks=published.manifest["accuracy"].keys(),
        preferences={name: read_preferences(*source) for name, source in versions.items()},
        curve=learning_curve(training_outcomes(ws), ws.experiment.router),
        facts=_facts(calls, replies)
        | ({"Shown": " ".join(describe_coverage(shown))} if shown else {}),
        faults=[
            *_broken_in_the_probe(ws),
            *filter(None, [stale]),
            *caveats(ws, published.manifest, calls.questions),
        ],
        warnings=[*donor_caveats(ws, calls.questions), *missing_pictures(shown)],
        notes=[
            *(_thin_alphas(plan, ws.experiment.router.alpha) if plan else ()),
            *(
                f"The {kind} router was not chosen, and is left out: it needs the "
                f"{ROUTERS[kind].extra!r} extra, which the evaluation's machine lacks."
                for kind in published.manifest["kinds"]
                if kind not in published.routers
            ),
        ],
        plan=describe_progress(plan.progress()) if plan else "",
    )


def _priced(ws: Workspace, replies: pd.DataFrame) -> pd.DataFrame:
    """A reply that was bought before the file had prices gets today's."""
    written = replies["output_tokens"] + replies["reasoning_tokens"]
    if (usd := ws.experiment.model.cost(replies["input_tokens"], written)) is None:
        return replies
    return replies.assign(cost_usd=replies["cost_usd"].astype(float).fillna(usd))


def _broken_in_the_probe(ws: Workspace) -> Iterator[str]:
    """A routed evaluation never asks a TRF that lost, though it may have lost to a fault."""
    if ws.experiment.evaluation.mode == "routed":
        columns = ["task", "trf", "finish", "parsed"]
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
    questions = Counter(request.trf for request in requests if request.trf not in CHAINED)
    questions.update({step.label: len(calls.questions) for step in calls.endings})
    return {label: count * k for label, count in questions.items()}


def _facts(calls: Calls, replies: pd.DataFrame) -> dict[str, str]:
    experiment, manifest, spent = calls.ws.experiment, calls.published.manifest, calls.ws.spent()
    model, bought = experiment.model, replies.drop_duplicates(["request", "sample"])
    sampling = model.model_dump(include={"temperature", "top_p", "max_tokens"}, exclude_none=True)
    scores = ", ".join(f"{kind} {gre:.2f}" for kind, gre in manifest["validation"].items())
    sizes = (f"{name}: {counted(len(group), 'question')}" for name, group in calls.sets.items())

    def cost(usd: float) -> str:
        return f", {dollars(usd)}" if model.priced else ""

    return {
        "Model": f"{model.name} ({model.provider})",
        "Served as": ", ".join(sorted(filter(None, bought["served_model"].unique()))) or "not said",
        "Sampling": ", ".join(f"{name} {value}" for name, value in sampling.items()) or "default",
        "Questions": f"{'; '.join(sizes)}. Samples of each: {experiment.evaluation.k}.",
        "GRE": f"alpha {experiment.router.alpha:g}, tokens: {experiment.router.tokens}",
        "Routers": f"Version {manifest['version']}, from {manifest['counts']['replies']:,} probe "
        f"replies. Validation GRE: {scores or 'none'}. {' '.join(manifest['notes'])}",
        "This evaluation": counted(len(bought), "call") + cost(bought["cost_usd"].sum()),
        "Bought by this experiment": counted(spent.calls, "call") + cost(spent.usd),
        "Made": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC, by dynamictrf {version('dynamictrf')}",
    }


def _exchanges(
    calls: Calls, requests: Sequence[Request], ids: Collection[str]
) -> dict[str, list[Exchange]]:
    """The first sample of each label, for each of these questions."""
    firsts = [r.only([0]) for r in requests if r.question_id in ids and 0 in r.samples]
    exchanges: dict[str, list[Exchange]] = {id_: [] for id_ in ids}
    if not firsts:
        return exchanges
    columns = [*(name for name in _COLUMNS if name != "tokens"), "text", "reason"]
    replies = graded(calls.ws, calls.questions, firsts, columns)
    replies["tokens"] = replies["output_tokens"] + replies["reasoning_tokens"]
    texts = replies.set_index(["question_id", "trf"])["text"].to_dict()
    prompts = {(request.question_id, request.trf): request.prompt for request in firsts}

    def call(id_: str, label: str) -> Call:
        prompt = prompts[id_, label]
        png = calls.ws.store.pictures.get(prompt.picture.identity) if prompt.picture else None
        return Call(prompt.text, texts[id_, label], png)

    for _, row in fold_chains(replies).iterrows():
        id_, label = row["question_id"], row["trf"]
        labels = [step.label for step in CHAINS[label]] if label in CHAINS else [label]
        made = [call(id_, step) for step in labels]
        exchanges[id_].append(
            Exchange(label, made, *row[["correct", "reason", "tokens", "finish"]])
        )
    return exchanges
