"""The probe: its calls, the grading of stored replies, and the preference dataset."""

import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from weakref import WeakKeyDictionary

import pandas as pd

from dynamictrf.digest import digest, digest_bytes
from dynamictrf.engine.requests import Request
from dynamictrf.engine.workspace import Workspace, earliest
from dynamictrf.errors import UserError
from dynamictrf.evaluation.methods import NO_GRAPH
from dynamictrf.grading import Grade, grade, grade_computed, grader_digest
from dynamictrf.gre import Outcomes, bill
from dynamictrf.question import Question
from dynamictrf.routers.outcome import OutcomeRouter, predicted
from dynamictrf.settings import Experiment, load_experiment
from dynamictrf.stages.computing import answer_chunks, computed_digest, route_requests
from dynamictrf.stages.questions import evaluation_sets, probe_questions
from dynamictrf.stages.rounds import planned_rounds, round_requests
from dynamictrf.trfs.computed import COMPUTED

_COLUMNS = ["question_id", "trf", "correct", "tokens", "bill"]
_OF_COMPUTED_ROUTES = ["computed", "query", "calls"]
_TIMING = ["trf", "seconds", "output_tokens", "reasoning_tokens"]
_PRIORS: WeakKeyDictionary[Workspace, OutcomeRouter] = WeakKeyDictionary()


def probe_requests(ws: Workspace, questions: Sequence[Question] | None = None) -> list[Request]:
    """Return the whole grid of `questions`, or else the probe's requests as far as planned."""
    probe = ws.experiment.probe
    if probe.adaptive and not questions:
        pool = probe_pool(ws)
        return round_requests(ws, pool, chain(*planned_rounds(ws, pool)))
    return route_requests(ws, questions or probe_questions(ws), probe.trfs, probe.k)


def probe_pool(ws: Workspace) -> list[Question]:
    """Return the probe's questions that a router may learn from."""
    questions = probe_questions(ws)
    if pool := _outside_the_evaluation(ws, questions):
        return pool
    if questions[0].text is not None:
        raise UserError(
            "Every question under [probe] is evaluated too, or a rewording of it is, which "
            "leaves a router nothing to train on.\nAdd questions about other nodes."
        )
    raise UserError(
        "Every graph under [probe] is under [evaluation] too, which leaves a router nothing "
        "to train on.\nGive one of them other questions."
    )


def _outside_the_evaluation(ws: Workspace, questions: Iterable[Question]) -> list[Question]:
    held_out = {q.graph_id for questions in evaluation_sets(ws).values() for q in questions}
    return [question for question in questions if question.graph_id not in held_out]


def probe_outcomes(ws: Workspace) -> Outcomes:
    """Return the outcomes of every probe question, as far as it has been asked."""
    outcomes = _own_outcomes(ws)
    return replace(outcomes, prior=prior(ws, outcomes.questions.values()))


def _own_outcomes(ws: Workspace) -> Outcomes:
    """Grade this experiment's probe replies, or reuse the last grading if nothing changed."""
    questions = probe_questions(ws)
    folder, name = ws.records / "graded", f"{_fingerprint(ws, questions)}.parquet"
    try:
        rows = pd.read_parquet(io.BytesIO(folder.read(name) or b""))
    except (ValueError, OSError):  # It is absent, or damaged.
        rows = graded(ws, questions, probe_requests(ws), _COLUMNS)
        for stale in folder.files():
            folder.delete(stale)
        folder.write(name, rows.to_parquet())
    probe = ws.experiment.probe
    outcomes = Outcomes.from_samples({q.id: q for q in questions}, rows, probe.trfs)
    return replace(outcomes, adaptive=probe.adaptive)


def prior(ws: Workspace, questions: Iterable[Question]) -> Outcomes | None:
    """Predict how the model of `start_from` would do on these questions."""
    if (file := ws.experiment.probe.start_from) is None:
        return None
    try:
        router = _PRIORS[ws] = _PRIORS.get(ws) or _prior_router(ws, file)
    except UserError as error:
        raise UserError(f"probe.start_from: {error}") from None
    return router.expected({q.id: q for q in questions}, ws.experiment.probe.trfs)


def _prior_router(ws: Workspace, file: str) -> OutcomeRouter:
    """Fit an outcome router to the probe of the experiment that `start_from` names."""
    if not Path(file).is_file():
        raise UserError(f"{file} does not exist. Name an experiment's file, or leave it out.")
    earlier = load_experiment(file)
    settings = earlier.router.model_copy(
        update=ws.experiment.router.model_dump(include={"alpha", "tokens"})
    )
    other = Workspace(earlier.model_copy(update={"router": settings}))
    if ws.shares_replies_with(other):
        raise UserError(
            f"{file} probes this same model, whose replies would then count twice.\n"
            "Leave it out: in a shared store, a reply that is cached is not bought again."
        )
    outcomes = _own_outcomes(other)
    usable = _outside_the_evaluation(ws, outcomes.questions.values())
    outcomes = outcomes.subset([question.id for question in usable]).population()
    if not outcomes.questions:
        raise UserError(f"{file} has no probe replies.\nRun first: dynamictrf probe {file}")
    router = OutcomeRouter.fit(outcomes, settings)
    if not set(router.trfs) & set(ws.experiment.probe.trfs):
        raise UserError(
            f"{file} has replies only in {', '.join(router.trfs)}. "
            "Add one of those to probe.trfs, or leave it out."
        )
    return router


def training_outcomes(ws: Workspace, outcomes: Outcomes | None = None) -> Outcomes:
    """Return the probe's outcomes, less the graphs that an evaluation set has too."""
    outcomes = outcomes or probe_outcomes(ws)
    return outcomes.subset([q.id for q in _outside_the_evaluation(ws, outcomes.questions.values())])


def preferences(ws: Workspace, outcomes: Outcomes) -> pd.DataFrame:
    """Label each question with its preferred TRFs.

    Only a question with all k samples of every TRF is labelled. An adaptive probe has few such, and
    not a fair sample, so there the table has predictions for every question.
    """
    if outcomes.adaptive:
        return (
            predicted(outcomes).preferences(ws.experiment.router.gre_alpha).assign(predicted=True)
        )
    return outcomes.complete(ws.experiment.probe.k).preferences(ws.experiment.router.gre_alpha)


def preference_shares(labelled: pd.DataFrame, trfs: Sequence[str]) -> pd.DataFrame:
    """Return, for each task, the percentage of questions that prefer each TRF."""
    shares = {trf: [trf in chosen for chosen in labelled["preferred"]] for trf in trfs}
    return (100 * pd.DataFrame(shares).groupby(labelled["task"], sort=False).mean()).round(1)


def _fingerprint(ws: Workspace, questions: Sequence[Question]) -> str:
    """Digest everything that the grading of the probe depends on."""
    experiment = ws.experiment
    wording = Path(experiment.prompts).read_bytes() if experiment.prompts else b""
    own_answers = [question.known for question in questions if question.is_own]
    return digest(
        {
            "questions": [question.id for question in questions],
            "parts": [{r: q.shown_in(r).id for r in q.variants} for q in questions if q.variants]
            or None,
            "calls": [ws.cache.name, experiment.probe.trfs, experiment.probe.k],
            "computed": computed_digest(ws, questions),
            "answers": [[k.values, k.match] for k in own_answers if k.values] or None,
            "plan": planned_rounds(ws, probe_pool(ws)) if experiment.probe.adaptive else None,
            "prompts": [ws.pins, digest_bytes(wording)],
            "replies": ws.cache.state(),
            "tokens": experiment.router.tokens,
            "prices": [experiment.model.cost(1, 0), experiment.model.cost(0, 1)],
            "grader": grader_digest(),
            "plugins": ws.tables.used_digests() or None,
        }
    )


def graded(
    ws: Workspace,
    questions: Iterable[Question],
    requests: Sequence[Request],
    columns: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Return the cached replies with their grades. Naming `columns` keeps texts out of memory."""
    by_id = {question.id: question for question in questions}
    chunks = (_grade(chunk, by_id, ws.experiment) for chunk in answer_chunks(ws, requests))
    if ws.experiment.router.tokens != "seconds" or (columns and "tokens" not in columns):
        rows = earliest(chunks, columns)
    else:
        rows = earliest(chunks, columns and list({*columns, *_TIMING}))
        rows = rows.assign(tokens=_milliseconds(rows))[list(columns or rows.columns)]
    ws.keep_plugin_results()
    if columns:
        return rows
    of_routes = [] if set(ws.experiment.probe.trfs) & set(COMPUTED) else _OF_COMPUTED_ROUTES
    return rows.drop(columns=["said", "bill", *of_routes])


def _grade(
    rows: pd.DataFrame, questions: Mapping[str, Question], experiment: Experiment
) -> pd.DataFrame:
    columns = (rows[name].tolist() for name in ("question_id", "trf", "text", "finish", "computed"))
    # TRFs that are sent the same part share a grade.
    replies = [
        (id_, trf if trf in questions[id_].variants or not questions[id_].nodes else "", *reply)
        for id_, trf, *reply in zip(*columns, strict=True)
    ]
    known = {r: _grade_one(questions[r[0]], *r[1:]) for r in dict.fromkeys(replies)}
    verdicts = [known[reply] for reply in replies]
    written = rows["output_tokens"] + rows["reasoning_tokens"]
    return rows.assign(
        computed=rows["computed"].notna(),
        correct=pd.Series([v.correct for v in verdicts], rows.index, dtype=bool),
        parsed=pd.Series([v.parsed is not None for v in verdicts], rows.index, dtype=bool),
        said=pd.Series([_said(v.parsed) for v in verdicts], rows.index, dtype=str),
        tagged=pd.Series([v.tagged for v in verdicts], rows.index, dtype=bool),
        reason=pd.Series([v.reason for v in verdicts], rows.index, dtype=str),
        outcome=pd.Series([v.outcome for v in verdicts], rows.index, dtype=str),
        tokens=_counted_tokens(rows, experiment),
        bill=bill(rows["input_tokens"], written, experiment.model).astype(float),
    )


def _grade_one(
    question: Question, route: str, reply: str, finish: str, computed: Sequence[str] | None
) -> Grade:
    """Grade a reply by the part that it was shown. With no node found, `ask` would have refused."""
    if computed is not None:
        return grade_computed(question, computed)
    shown = question.shown_in(route)
    verdict = grade(shown, reply, finish=finish)
    if shown.nodes or route == NO_GRAPH.name:
        return verdict
    reason = "no node was found for the question"
    return replace(verdict, correct=False, outcome="wrong", reason=reason)


def _said(parsed: object) -> str:
    parts = parsed if isinstance(parsed, list) else [] if parsed is None else [parsed]
    return ", ".join(map(str, parts))[:80]


def _milliseconds(rows: pd.DataFrame) -> "pd.Series[float]":
    """Return each reply's time in milliseconds, since most would be under GRE's floor of 1 s.

    A reply from a batch has no time, and gets its length at the pace of its TRF's timed replies, or
    else of all of them.
    """
    timed = 1000 * rows["seconds"].astype(float)
    if not timed.hasnans:
        return timed
    if timed.isna().all():
        raise UserError(
            'router.tokens = "seconds" needs timed replies, and these came from batches.\n'
            'Set tokens = "total", or set model.revision to ask afresh.'
        )
    length = 1.0 + rows["output_tokens"] + rows["reasoning_tokens"]
    sums = pd.DataFrame({"time": timed, "length": length.where(timed.notna())})
    by_trf = sums.groupby(rows["trf"]).transform("sum")
    pace = (by_trf["time"] / by_trf["length"]).fillna(timed.sum() / sums["length"].sum())
    return timed.fillna(length * pace)


def _counted_tokens(rows: pd.DataFrame, experiment: Experiment) -> "pd.Series[float]":
    """Count each reply's tokens as GRE does. A `cost` is given in output tokens' worth."""
    model, tokens = experiment.model, rows["output_tokens"].astype(float)
    if experiment.router.tokens != "visible":
        tokens = tokens + rows["reasoning_tokens"]
    if experiment.router.tokens == "cost" and model.cost(0, 1):
        tokens = tokens + rows["input_tokens"] * (model.cost(1, 0) / model.cost(0, 1))
    return tokens
