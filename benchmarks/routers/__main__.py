"""Print the tables of docs/routers.md, and draw its plot."""

import argparse
from pathlib import Path

from benchmarks.routers import adaptive, adaptive_real, adaptive_tables, real, served, tables
from benchmarks.routers.cost import outcome_costs
from benchmarks.routers.plot import plot_plans
from benchmarks.routers.population import Population
from benchmarks.routers.simulated import run_world
from benchmarks.routers.worlds import WORLDS
from dynamictrf.console import notice

PARTS = ("served", "real", "simulated", "adaptive", "replay", "cost")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.routers", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with outcomes-MODEL.jsonl.gz files")
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--light", action="store_true", help="use only cached encoder runs")
    parser.add_argument("--worlds", type=int, default=200, help="for each probe size of `served`")
    parser.add_argument("--cache", type=Path, default=Path("build/bench-router"))
    parser.add_argument("--plot", type=Path, default=Path("docs/images/router-calls.png"))
    options = parser.parse_args()
    parts = [options.only] if options.only else PARTS
    options.cache.mkdir(parents=True, exist_ok=True)

    if "served" in parts:
        figures = served.summary(range(options.worlds))
        show("SIMULATED: what is served by default (%)", figures.round(1).to_string())
    if "real" in parts:
        if not (models := real.load_models(options.data)):
            parser.error(f"{options.data} has no outcomes-*.jsonl.gz. Try --only simulated.")
        trfs = {model: outcomes.trfs for model, outcomes in models.items()}
        scored = {model: real.cross_validate(outcomes) for model, outcomes in models.items()}
        show("Real models: accuracy (%), cross-validated", tables.real_table(scored, trfs, True))
        show("Real models: outcome - lookup, by task", tables.gain_table(scored, trfs))
        fold = {m: real.one_fold(o, options.cache, not options.light) for m, o in models.items()}
        if all(table is not None for table in fold.values()):
            show("Real models: one fold, with the encoder", tables.real_table(fold, trfs, False))
    if "simulated" in parts:
        population, worlds = Population.load(options.cache), {}
        for world in WORLDS:
            notice(f"Simulating the world {world.name!r}")
            worlds[world.name] = run_world(world, population, options.cache, not options.light)
        show("SIMULATED: GRE (%) over the paper's recipe", tables.task_table(worlds))
        show("SIMULATED: mean GRE, by router and calls", tables.world_table(worlds))
        show("SIMULATED: mean GRE (%) over the paper's recipe", tables.plan_table(worlds))
    if "adaptive" in parts:
        runs = adaptive.simulate_all(Population.load(options.cache), options.cache)
        show("SIMULATED: the plans, against the paper's recipe", adaptive_tables.plan_table(runs))
        plot_plans(runs, options.plot)
    if "replay" in parts:
        if (runs := adaptive_real.replay_all(options.data, options.cache)).empty:
            parser.error(f"{options.data} has no outcomes-*.jsonl.gz. Try --only adaptive.")
        show("Real models: mean GRE, by plan", adaptive_tables.replay_table(runs))
    if "cost" in parts:
        show("The outcome router", outcome_costs(Population.load(options.cache), options.cache))


def show(title: str, body: str) -> None:
    print(f"## {title}\n\n{body}\n", flush=True)


if __name__ == "__main__":
    main()
