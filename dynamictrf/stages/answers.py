"""The evaluation's answers with their grades, prices and causes, for the report and `export`."""

import pandas as pd

from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.evaluation.causes import with_causes
from dynamictrf.evaluation.chains import fold_chains
from dynamictrf.evaluation.result_grid import right_answer
from dynamictrf.stages.evaluating import Calls
from dynamictrf.stages.evaluation_routes import version_choices
from dynamictrf.stages.probing import graded

_USAGE = ["input_tokens", "output_tokens", "reasoning_tokens", "cost_usd", "seconds"]
_READ = ["question_id", "task", "trf", "sample", "text", "correct", "outcome", "reason", "finish"]
_COMPUTED = ["computed", "query", "calls"]
_EXPORTED = [
    *("task", "question", "known_answer", "reply", "correct", "cause", "reason", "trf", "served"),
    *("sample", "about", "prompt", "finish", *_COMPUTED, *_USAGE, "set", "question_id"),
]


def evaluated_answers(calls: Calls, replies: pd.DataFrame) -> pd.DataFrame:
    """Fold graded replies into a row for each answer, with its price and the cause of a miss."""
    questions = {question.id: question for question in calls.questions}
    return with_causes(fold_chains(priced(calls.ws, replies)), questions)


def priced(ws: Workspace, replies: pd.DataFrame) -> pd.DataFrame:
    """Price the replies as live calls at today's prices, which is what routing goes by."""
    written = replies["output_tokens"] + replies["reasoning_tokens"]
    if (usd := ws.experiment.model.cost(replies["input_tokens"], written)) is None:
        return replies
    return replies.assign(cost_usd=usd)


def answers_table(ws: Workspace) -> pd.DataFrame:
    """Return each evaluated reply with its question, known answer and prompt. It buys nothing."""
    calls = Calls(ws)
    requests = [request for round_ in calls.rounds() for request in round_]
    if not calls.any_answered():
        raise UserError("The evaluation has no replies. Buy them with `dynamictrf evaluate`.")
    rows = evaluated_answers(
        calls, graded(ws, calls.questions, requests, [*_READ, *_COMPUTED, "tokens", *_USAGE])
    )
    questions = {question.id: question for question in calls.questions}
    sets = {q.id: name for name, group in reversed(calls.sets.items()) for q in group}
    prompts = {(r.question_id, r.trf, n): r.prompt.text for r in requests for n in r.samples}
    keys = list(rows[["question_id", "trf", "sample"]].itertuples(index=False, name=None))
    shown = [questions[id_].shown_in(label) for id_, label, _ in keys]
    served = version_choices(calls.published, calls.questions).served
    rows = rows.assign(
        question=pd.Series([question.text for question in shown], rows.index),
        known_answer=pd.Series([right_answer(question) for question in shown], rows.index),
        reply=rows["text"],
        served=rows["trf"] == rows["question_id"].map(served),
        about=["; ".join(question.graph.about_names) for question in shown],
        prompt=[prompts.get(key, "") for key in keys],
        set=rows["question_id"].map(sets),
    )
    return rows[_EXPORTED].astype(dict.fromkeys(_USAGE[:3], "Int64"))
