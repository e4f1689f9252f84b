"""What the outcome router costs to train, keep and use."""

import time
from pathlib import Path

from benchmarks.routers.population import THRIFTY_PLAN, Population
from benchmarks.routers.worlds import WORLDS
from dynamictrf.problems import PROBE_TASKS
from dynamictrf.problems.generation import generate
from dynamictrf.routers.base import fit_router, load_router
from dynamictrf.settings.router import PAPER_ALPHA, RouterSettings


def outcome_costs(population: Population, cache: Path) -> str:
    probe = population.buy(population.truth(WORLDS[-1]), *THRIFTY_PLAN)
    started = time.process_time()
    fit_router("outcome", probe, RouterSettings(alpha=PAPER_ALPHA)).save(cache / "outcome")
    training = time.process_time() - started
    size = sum(file.stat().st_size for file in (cache / "outcome").iterdir())

    router, questions = load_router(cache / "outcome"), generate(PROBE_TASKS, 100, (30, 30))
    started = time.process_time()
    router.scores(questions)
    each = (time.process_time() - started) / len(questions)
    return (
        f"Training on {probe.samples.to_numpy().sum():,} replies: {training:.1f} s of CPU. "
        f"Saved: {size / 1000:.0f} kB. Routing a 30-node question in a batch of "
        f"{len(questions)}: {1000 * each:.3f} ms."
    )
