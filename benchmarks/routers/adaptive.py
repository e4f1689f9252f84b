"""The adaptive plan in the SIMULATED worlds."""

import json
from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.routers import earlier
from benchmarks.routers.population import PAPER_PLAN, THRIFTY_PLAN, Population
from benchmarks.routers.replay import Replay
from benchmarks.routers.stand_in import stand_in_choices
from benchmarks.routers.worlds import TRFS, WORLDS, World
from dynamictrf import routers
from dynamictrf.console import notice
from dynamictrf.digest import digest_bytes
from dynamictrf.gre import Objective, gre
from dynamictrf.routers.base import choose, fit_router
from dynamictrf.routers.planner import ProbePlanner, mean_gain
from dynamictrf.routers.validation import split
from dynamictrf.settings.router import PAPER_ALPHA, RouterSettings
from dynamictrf.trfs.prompts import Presenter

SEEDS = range(10)
RECIPE_SEEDS = range(5)
BUDGETS = {"cold": (1400, 2800, 5600), "similar": (1400, 2800), "misleading": (5600,)}
FULL_SIZES = (25, 50, 100, 200)  # questions a task
USD_IN, USD_OUT = 2.5e-6, 10e-6  # GPT-4o's prices
PICTURE_TOKENS, CHARACTERS_A_TOKEN = 765, 2.5
SETTINGS = RouterSettings(alpha=PAPER_ALPHA)


def cached(folder: Path, name: str, make: Callable[[], list[dict]]) -> list[dict]:
    """Results are kept for as long as the code that they measure stays the same."""
    files = [
        Path(routers.__file__).parent / f"{n}.py" for n in ("planner", "outcome", "regression")
    ]
    code = digest_bytes(b"".join(file.read_bytes() for file in files))[:8]
    if not (file := folder / f"adaptive-{code}-{name}.json").exists():
        notice(f"Running {name}")
        file.write_text(json.dumps(make()))
    return json.loads(file.read_text())


def simulate_all(population: Population, cache: Path) -> pd.DataFrame:
    """A row for each world, plan, budget and seed."""
    pool, rows = _Pool(population), []
    for world in WORLDS:
        runs = _Runs(world, pool)
        jobs = {"references": runs.references}
        jobs |= {str(seed): partial(runs.seeded, seed) for seed in SEEDS}
        for name, job in jobs.items():
            rows += [r | {"world": world.name} for r in cached(cache, f"{world.seed}-{name}", job)]
    return pd.DataFrame(rows)


class _Pool:
    def __init__(self, population: Population) -> None:
        self.population, self.ids = population, [question.id for question in population.probe]

    @cached_property
    def planner(self) -> ProbePlanner:
        return ProbePlanner(self.population.probe, SETTINGS, k=1)

    @cached_property
    def input_tokens(self) -> pd.DataFrame:
        presenter = Presenter()
        prompts = ([presenter.prompt(q, trf) for trf in TRFS] for q in self.population.probe)
        counts = [
            [len(p.text) / CHARACTERS_A_TOKEN + PICTURE_TOKENS * bool(p.picture) for p in row]
            for row in prompts
        ]
        return pd.DataFrame(counts, self.ids, TRFS)


class _Runs:
    def __init__(self, world: World, pool: _Pool) -> None:
        self._world, self._pool, self._population = world, pool, pool.population

    @cached_property
    def _truth(self):
        return self._population.truth(self._world)

    def references(self) -> list[dict]:
        """The paper's recipe; and the limit, which is the outcome router after endless calls."""
        rows = []
        for seed in RECIPE_SEEDS:
            probe = self._population.buy(self._truth, *PAPER_PLAN, seed)
            choices = stand_in_choices(probe, self._population.test, seed)
            usd = PAPER_PLAN[1] * self._usd(probe.tokens).sum()
            rows.append({"plan": "recipe", "seed": seed, "gre": self._gre(choices), "usd": usd})
        limit = fit_router("outcome", self._truth.probe(self._pool.ids, 1000, 0), SETTINGS)
        return [*rows, {"plan": "limit", "gre": self._score(limit)}]

    def seeded(self, seed: int) -> list[dict]:
        rows = [*self._full(seed), *(row for plan in BUDGETS for row in self._adaptive(plan, seed))]
        return [row | {"seed": seed} for row in rows]

    def _full(self, seed: int) -> Iterator[dict]:
        for size in FULL_SIZES:
            probe = self._population.buy(self._truth, size, 1, seed)
            router = fit_router("outcome", split(probe, SETTINGS.validation)[0], SETTINGS)
            calls, usd = probe.samples.size, self._usd(probe.tokens).sum()
            yield {"plan": "full", "budget": calls, "gre": self._score(router), "usd": usd}

    def _adaptive(self, plan: str, seed: int) -> Iterator[dict]:
        record, prior = self._truth.probe(self._pool.ids, 1, seed), None
        if plan != "cold":
            model = getattr(earlier, plan)(self._truth, seed)
            probe = self._population.buy(model, *THRIFTY_PLAN, seed)
            prior = fit_router("outcome", probe, SETTINGS).expected(record.questions, TRFS)
        planner = copy(self._pool.planner)
        planner.settings = RouterSettings(alpha=PAPER_ALPHA, seed=seed)
        replay = Replay(planner, record, self._usd(record.tokens) / USD_OUT, prior)
        calls = replay.calls(BUDGETS[plan][-1])
        for budget in BUDGETS[plan]:
            some = calls[:budget]
            contests = planner.contests(replay.seen(some), Objective.of(SETTINGS))
            yield {
                "plan": plan,
                "budget": budget,
                "calls": len(some),
                "gre": self._score(replay.router(some)),
                "usd": USD_OUT * replay.costs[tuple(some.T)].sum(),
                "gain": mean_gain([contest.standing(TRFS) for contest in contests]),
                "slowest_s": max(replay.seconds),
            }

    def _usd(self, tokens: pd.DataFrame) -> np.ndarray:
        return (USD_IN * self._pool.input_tokens.loc[tokens.index] + USD_OUT * tokens).to_numpy()

    def _score(self, router) -> float:
        return self._gre(choose(router, self._population.test))

    def _gre(self, choices: list[str]) -> float:
        """The geometric mean of task GRE, on the test questions' true accuracy and tokens."""
        test, columns = self._population.test, pd.Index(TRFS).get_indexer(choices)
        ids, tasks = [q.id for q in test], np.array([q.task for q in test])
        accuracy, tokens = (
            pd.Series(frame.loc[ids].to_numpy()[np.arange(len(ids)), columns]).groupby(tasks).mean()
            for frame in (self._truth.accuracy, self._truth.tokens)
        )
        return float(np.exp(np.log(gre(accuracy, tokens, SETTINGS.alpha)).mean()))
