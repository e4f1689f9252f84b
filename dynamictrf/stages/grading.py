"""Grading stored replies. It costs nothing, so verdicts are never stored with the replies."""

from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from dynamictrf.engine.requests import Request
from dynamictrf.engine.workspace import Workspace, earliest
from dynamictrf.problems.grading import grade
from dynamictrf.question import Question
from dynamictrf.settings import Experiment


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
