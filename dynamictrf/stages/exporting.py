"""The tables that the `export` command writes, by name."""

from collections.abc import Callable

import pandas as pd

from dynamictrf.engine.workspace import Workspace
from dynamictrf.stages.answers import answers_table
from dynamictrf.stages.probing import graded, preferences, probe_outcomes, probe_requests
from dynamictrf.stages.questions import probe_questions
from dynamictrf.stages.results import results_table


def _replies(ws: Workspace) -> pd.DataFrame:
    return graded(ws, probe_questions(ws), probe_requests(ws))


TABLES: dict[str, Callable[[Workspace], pd.DataFrame]] = {
    "replies": _replies,
    "preferences": lambda ws: preferences(ws, probe_outcomes(ws)),
    "results": results_table,
    "answers": answers_table,
}
