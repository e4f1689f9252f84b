"""The adaptive plan against the full one, replayed on recorded replies of real models."""

from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.routers.adaptive import SEEDS, cached
from benchmarks.routers.replay import Replay
from dynamictrf.gre import Objective, Outcomes
from dynamictrf.readers.outcome_files import read_outcomes
from dynamictrf.routers.base import fit_router
from dynamictrf.routers.planner import ProbePlanner
from dynamictrf.routers.validation import mean_score
from dynamictrf.settings.router import PAPER_ALPHA, RouterSettings

PER_PAIR = (30, 100)  # calls for each task and TRF
TEST_SHARE = 0.3


def replay_all(data: Path, folder: Path) -> pd.DataFrame:
    """A row for each model, plan, budget and seed."""
    rows = []
    for path in sorted(data.glob("outcomes-*.jsonl.gz")):
        model = path.name.removeprefix("outcomes-").removesuffix(".jsonl.gz")
        for seed in SEEDS:
            found = cached(folder, f"{model}-{seed}", partial(_replayed, path, seed))
            rows += [row | {"model": model} for row in found]
    return pd.DataFrame(rows)


@cache
def _record(path: Path) -> Outcomes:
    """One reply to each pair, so that a call always buys one."""
    questions, rows, trfs = read_outcomes(path)
    return Outcomes.from_samples(questions, rows.drop_duplicates(["question_id", "trf"]), trfs)


def _replayed(path: Path, seed: int) -> list[dict]:
    """The full plan learns from all its replies here, so that only the choice of calls differs."""
    record = _record(path)
    rng, settings = np.random.default_rng(seed), RouterSettings(alpha=PAPER_ALPHA, seed=seed)
    graphs = pd.Series({id_: question.graph_id for id_, question in record.questions.items()})
    held = graphs.isin([graph for graph in sorted(set(graphs)) if rng.random() < TEST_SHARE])
    pool, test = record.subset(rng.permutation(held.index[~held])), record.subset(held.index[held])
    tokens = pool.tokens.fillna(0).to_numpy()
    replay = Replay(ProbePlanner(list(pool.questions.values()), settings, 1), pool, tokens)

    def row(plan: str, budget: str, router, calls: int, spent: float) -> dict:
        score = mean_score(
            router.scores(list(test.questions.values())), test, Objective.of(settings)
        )
        figures = {"gre": score, "calls": calls, "tokens": float(spent)}
        return {"plan": plan, "budget": budget, "seed": seed} | figures

    def adaptive(budget: str, calls: np.ndarray) -> dict:
        spent = tokens[tuple(calls.T)].sum()
        return row("adaptive", budget, replay.router(calls), len(calls), spent)

    def full(budget: str, most: float) -> dict:
        turns = pool.tasks.groupby(pool.tasks).cumcount().sort_values(kind="stable")
        counts = pool.samples.sum(axis=1)[turns.index].cumsum()
        some = pool.subset(counts.index[counts <= most])
        router = fit_router("outcome", some, settings)
        return row("full", budget, router, int(some.samples.sum().sum()), some.tokens.sum().sum())

    pairs = int(pool.samples.groupby(pool.tasks).any().sum().sum())
    budgets = [pairs * each for each in PER_PAIR]
    counts_tokens = tokens.max() > 1
    calls = replay.calls(np.inf, tokens.sum() / 3) if counts_tokens else replay.calls(budgets[-1])
    rows = [r for n in budgets for r in (adaptive(f"{n:,}", calls[:n]), full(f"{n:,}", n))]
    if counts_tokens:
        rows += [adaptive("a third of the tokens", calls), full("a third of the tokens", np.inf)]
    return rows
