"""Two SIMULATED earlier models for `start_from`. Both were fixed before the first run on them."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from benchmarks.routers.worlds import Truth
from dynamictrf.gre import gre


def similar(truth: Truth, seed: int) -> Truth:
    """A little weaker, and each task and TRF is off in level, slopes and length of reply."""
    rng = np.random.default_rng([seed, 1])
    accuracy, tokens = truth.accuracy.copy(), truth.tokens.copy()
    for ids in _tasks(truth):
        questions = [truth.questions[id_] for id_ in ids]
        shape = np.array([(q.nodes, len(q.edges) / (q.nodes * (q.nodes - 1))) for q in questions])
        shape = (shape - shape.mean(axis=0)) / shape.std(axis=0)
        trfs = accuracy.shape[1]
        shift = rng.normal(-0.3, 0.25, trfs) + shape @ rng.normal(0, 0.1, (2, trfs))
        accuracy.loc[ids] = expit(logit(accuracy.loc[ids]) + shift)
        tokens.loc[ids] *= np.exp(rng.normal(0, 0.15, trfs))
    return Truth(truth.questions, accuracy, tokens)


def misleading(truth: Truth, seed: int) -> Truth:
    """As similar, so that it earns trust, but each task's best and worst TRF trade places."""
    earlier = similar(truth, seed)
    for ids in _tasks(truth):
        scores = gre(truth.accuracy.loc[ids].mean(), truth.tokens.loc[ids].mean(), 0.5)
        pair = [scores.idxmax(), scores.idxmin()]
        for frame in (earlier.accuracy, earlier.tokens):
            frame.loc[ids, pair] = frame.loc[ids, pair[::-1]].to_numpy()
    return earlier


def _tasks(truth: Truth) -> list[pd.Index]:
    tasks = pd.Series({id_: question.task for id_, question in truth.questions.items()})
    return list(tasks.groupby(tasks).groups.values())
