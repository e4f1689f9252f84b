"""The learning curve: would buying more replies give a better router?"""

import numpy as np
import pandas as pd

from dynamictrf.digest import digest
from dynamictrf.gre import Outcomes
from dynamictrf.routers.kinds import LIGHT_KINDS, fit_router
from dynamictrf.routers.split import split
from dynamictrf.routers.validation import held_out_score
from dynamictrf.settings.router import RouterSettings

_PARTS = (16, 8, 4, 2, 1)
_MAX_REPEATS = 3


def learning_curve(outcomes: Outcomes, settings: RouterSettings) -> pd.DataFrame:
    """Validation GRE of the light routers, trained on a sixteenth of the questions up to all.

    A point is the mean over up to three disjoint parts of the training questions, and `calls`
    counts the replies in one part. The frame is empty if there is nothing to validate on.
    """
    training, held_out = split(outcomes, settings.validation)
    shuffled = sorted(training.questions, key=lambda id_: digest({id_: settings.seed}))
    tasks = training.tasks[shuffled]
    rank = tasks.groupby(tasks).cumcount()
    rows = []
    for parts in _PARTS:
        if tasks.empty or parts > tasks.value_counts().median():
            continue
        subsets = [
            training.subset(list(rank.index[rank % parts == part]))
            for part in range(min(parts, _MAX_REPEATS))
        ]
        calls = round(np.mean([subset.samples.to_numpy().sum() for subset in subsets]))
        for kind in LIGHT_KINDS:
            routers = [fit_router(kind, subset, settings) for subset in subsets]
            scores = [held_out_score(router, held_out, settings.alpha) for router in routers]
            if known := [score for score in scores if score is not None]:
                rows.append((kind, calls, float(np.mean(known))))
    return pd.DataFrame(rows, columns=["kind", "calls", "gre"])
