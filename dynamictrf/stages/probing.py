"""The probe: its calls, the grading of stored replies, and the preference dataset."""

import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from dynamictrf.digest import digest, digest_bytes
from dynamictrf.engine.requests import Request
from dynamictrf.engine.workspace import Workspace, earliest
from dynamictrf.gre import Outcomes
from dynamictrf.problems.grading import grade, grader_digest
from dynamictrf.question import Question
from dynamictrf.settings import Experiment
from dynamictrf.stages.questions import evaluation_sets, probe_questions

_COLUMNS = ["question_id", "trf", "correct", "tokens"]


def probe_requests(ws: Workspace, questions: Sequence[Question] | None = None) -> list[Request]:
    probe = ws.experiment.probe
    return ws.requests(questions or probe_questions(ws), probe.trfs, probe.k)


def probe_outcomes(ws: Workspace) -> Outcomes:
    """Of every probe question, as far as it has been asked. The last grading is kept."""
    questions = probe_questions(ws)
    folder, name = ws.records / "graded", f"{_fingerprint(ws, questions)}.parquet"
    try:
        rows = pd.read_parquet(io.BytesIO(folder.read(name) or b""))
    except (ValueError, OSError):  # It is absent, or damaged.
        rows = graded(ws, questions, probe_requests(ws, questions), _COLUMNS)
        for stale in folder.files():
            folder.delete(stale)
        folder.write(name, rows.to_parquet())
    return Outcomes.from_samples({q.id: q for q in questions}, rows, ws.experiment.probe.trfs)


def training_outcomes(ws: Workspace, outcomes: Outcomes | None = None) -> Outcomes:
    """The probe's outcomes, less the graphs that an evaluation set has too."""
    outcomes = outcomes or probe_outcomes(ws)
    held_out = {q.graph_id for questions in evaluation_sets(ws).values() for q in questions}
    return outcomes.subset([i for i, q in outcomes.questions.items() if q.graph_id not in held_out])


def preferences(ws: Workspace, outcomes: Outcomes) -> pd.DataFrame:
    """Only a question with all k samples of every TRF is labelled."""
    return outcomes.complete(ws.experiment.probe.k).preferences(ws.experiment.router.alpha)


def preference_shares(labelled: pd.DataFrame, trfs: Sequence[str]) -> pd.DataFrame:
    """For each task, the percentage of questions that prefer each TRF."""
    shares = {trf: [trf in chosen for chosen in labelled["preferred"]] for trf in trfs}
    return (100 * pd.DataFrame(shares).groupby(labelled["task"], sort=False).mean()).round(1)


def _fingerprint(ws: Workspace, questions: Sequence[Question]) -> str:
    experiment = ws.experiment
    wording = Path(experiment.prompts).read_bytes() if experiment.prompts else b""
    return digest(
        {
            "questions": [question.id for question in questions],
            "calls": [ws.cache.shelf, experiment.probe.trfs, experiment.probe.k],
            "prompts": [ws.pins, digest_bytes(wording)],
            "replies": ws.cache.state(),
            "tokens": [experiment.router.tokens, experiment.model.cost(1, 0)],
            "price": experiment.model.price_out,
            "grader": grader_digest(),
        }
    )


def graded(
    ws: Workspace,
    questions: Iterable[Question],
    requests: Sequence[Request],
    columns: Sequence[str] | None = None,
) -> pd.DataFrame:
    """The cached replies with their verdicts. Naming `columns` keeps the texts out of memory."""
    by_id = {question.id: question for question in questions}
    chunks = (_grade(chunk, by_id, ws.experiment) for chunk in ws.reply_chunks(requests))
    return earliest(chunks, columns)


def _grade(
    rows: pd.DataFrame, questions: Mapping[str, Question], experiment: Experiment
) -> pd.DataFrame:
    pairs = list(zip(rows["question_id"].tolist(), rows["text"].tolist(), strict=True))
    known = {pair: grade(questions[pair[0]], pair[1]) for pair in dict.fromkeys(pairs)}
    verdicts = [known[pair] for pair in pairs]
    return rows.assign(
        correct=pd.Series([v.correct for v in verdicts], rows.index, dtype=bool),
        parsed=pd.Series([v.parsed is not None for v in verdicts], rows.index, dtype=bool),
        tagged=pd.Series([v.tagged for v in verdicts], rows.index, dtype=bool),
        reason=pd.Series([v.reason for v in verdicts], rows.index, dtype=str),
        tokens=_counted_tokens(rows, experiment),
    )


def _counted_tokens(rows: pd.DataFrame, experiment: Experiment) -> "pd.Series[float]":
    """`cost` is in output tokens' worth, so that GRE keeps its scale."""
    model, tokens = experiment.model, rows["output_tokens"].astype(float)
    if experiment.router.tokens != "visible":
        tokens = tokens + rows["reasoning_tokens"]
    if experiment.router.tokens == "cost" and model.price_in and model.price_out:
        tokens = tokens + rows["input_tokens"] * (model.price_in / model.price_out)
    return tokens
