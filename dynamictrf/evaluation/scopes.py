"""The columns of the tables: their order and their headings."""

from collections import Counter

import numpy as np
import pandas as pd

from dynamictrf.evaluation.scorer import OVERALL, Scope
from dynamictrf.question import PROBE_TASKS

KEYS = ["domain", "set", "task"]


def task_title(task: str) -> str:
    return {"gnn": "GNN", "hamilton_path": "Hamilton path"}.get(task, task.replace("_", " "))


def task_order(task: str) -> int:
    """The paper's order, then any other task."""
    return PROBE_TASKS.index(task) if task in PROBE_TASKS else len(PROBE_TASKS)


def headings(frame: pd.DataFrame) -> dict[Scope, str]:
    """A heading for each scope in the frame, naming the set where the task alone would not do."""
    scopes = [Scope(*key) for key in frame[KEYS].drop_duplicates().itertuples(index=False)]
    sets = [scope.set for scope in scopes if scope.task != OVERALL]
    repeats = Counter(scope.task for scope in scopes)

    def place(scope: Scope) -> tuple[str, int, int]:
        whole = scope.task == OVERALL
        return scope.domain, -1 if whole else sets.index(scope.set), task_order(scope.task)

    def heading(scope: Scope) -> str:
        if scope.task == OVERALL:
            return {"in": "all probed tasks", "out": "all other tasks"}[scope.domain]
        return task_title(scope.task) + (f" ({scope.set})" if repeats[scope.task] > 1 else "")

    return {scope: heading(scope) for scope in sorted(scopes, key=place)}


def within(frame: pd.DataFrame, scope: Scope) -> pd.DataFrame:
    domain, set_, task = (frame[key].to_numpy() for key in KEYS)
    return frame.iloc[
        np.flatnonzero((domain == scope.domain) & (set_ == scope.set) & (task == scope.task))
    ]
