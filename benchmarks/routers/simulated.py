"""The routers in the SIMULATED worlds, scored on each test question's true accuracy and tokens."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.routers.encoder import encoder_choices
from benchmarks.routers.population import PAPER_PLAN, THRIFTY_PLAN, Population
from benchmarks.routers.stand_in import stand_in_choices
from benchmarks.routers.worlds import TRFS, World
from dynamictrf.gre import gre
from dynamictrf.problems import PROBE_TASKS
from dynamictrf.routers.base import choose, fit_router
from dynamictrf.routers.validation import split
from dynamictrf.settings.router import LIGHT_KINDS, PAPER_ALPHA, RouterSettings

ENCODER_WORLD = "steep"
ALPHA = PAPER_ALPHA
CURVE_PLANS = ((20, 1), (60, 1), (200, 1), THRIFTY_PLAN, (1000, 1), PAPER_PLAN)
EQUAL_PLANS = (THRIFTY_PLAN, (166, 3), (50, 10))
REPEATS = {THRIFTY_PLAN: 5, PAPER_PLAN: 5}  # and 3 for the other plans
DRAWS = 1000

Plan = tuple[int, int]


def calls(plan: Plan) -> int:
    return plan[0] * plan[1] * len(PROBE_TASKS) * len(TRFS)


@dataclass(frozen=True)
class Results:
    """`runs` holds, for a method and a plan, an array of (repeat, accuracy or tokens, question)."""

    tasks: np.ndarray
    runs: dict[tuple[str, Plan], np.ndarray]

    def task_gre(self, method: str, plan: Plan) -> np.ndarray:
        """(1 + draw, task): first as measured, then over resampled repeats and test questions.

        Every method gets the same resampled questions, so that ratios are paired.
        """
        runs = self.runs[method, plan]
        repeats = resampled(len(runs), np.random.default_rng([*plan, *method.encode()]))
        columns = []
        for number, task in enumerate(PROBE_TASKS):
            own = runs[:, :, self.tasks == task]
            means = own @ resampled(own.shape[2], np.random.default_rng(number)).T
            columns.append((gre(means[:, 0], means[:, 1], ALPHA) * repeats.T).sum(axis=0))
        return np.transpose(columns)

    def mean_gre(self, method: str, plan: Plan) -> np.ndarray:
        return np.exp(np.log(self.task_gre(method, plan)).mean(axis=1))


def run_world(world: World, population: Population, cache: Path, train_encoder: bool) -> Results:
    truth, test = population.truth(world), population.test
    ids, settings = [question.id for question in test], RouterSettings(alpha=ALPHA)
    table = np.array([truth.accuracy.loc[ids], truth.tokens.loc[ids]])
    runs: dict[tuple[str, Plan], list[np.ndarray]] = {}
    for plan in dict.fromkeys(CURVE_PLANS + EQUAL_PLANS):
        for repeat in range(REPEATS.get(plan, 3)):
            probe = population.buy(truth, *plan, repeat)
            # The encoder must hold out the validation graphs, so the others do without them too.
            training = split(probe, settings.validation)[0]
            routers = {kind: fit_router(kind, training, settings) for kind in LIGHT_KINDS}
            chosen = {kind: choose(router, test) for kind, router in routers.items()}
            if plan == PAPER_PLAN:
                chosen["stand-in"] = stand_in_choices(probe, test, repeat)
            if (world.name, plan, repeat) == (ENCODER_WORLD, PAPER_PLAN, 0):
                chosen["encoder"] = encoder_choices(probe, test, cache, train_encoder) or []
            for method in filter(chosen.get, chosen):
                columns = pd.Index(TRFS).get_indexer(chosen[method])
                runs.setdefault((method, plan), []).append(table[:, np.arange(len(test)), columns])
    tasks = np.array([question.task for question in test])
    return Results(tasks, {key: np.array(repeats) for key, repeats in runs.items()})


def resampled(size: int, rng: np.random.Generator) -> np.ndarray:
    """Rows of weights: first equal ones, then those of each bootstrap draw."""
    return np.vstack([np.ones(size), rng.multinomial(size, np.ones(size) / size, DRAWS)]) / size
