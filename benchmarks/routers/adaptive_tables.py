"""The adaptive plan's results as Markdown tables. Brackets hold 95% bootstrap intervals."""

import numpy as np
import pandas as pd

from benchmarks.routers.simulated import resampled
from benchmarks.routers.tables import interval, markdown

NAMES = {"full": "full", "cold": "adaptive"}
NAMES |= {plan: f"adaptive, from a {plan} model" for plan in ("similar", "misleading")}


def gaps(runs: pd.DataFrame, plan: str, budget: int, over: tuple = ("recipe", None)) -> np.ndarray:
    """Percent of GRE, of shape (world, 1 + draw): as measured, then over resampled seeds."""

    def means(world: int, rows: pd.DataFrame, plan: str, budget: int | None) -> np.ndarray:
        rows = rows[(rows["plan"] == plan) & ((rows["budget"] == budget) | (budget is None))]
        # Plans with the same seeds saw the same replies, and are resampled together.
        return resampled(len(rows), np.random.default_rng(world)) @ rows["gre"].to_numpy()

    worlds = enumerate(rows for _, rows in runs.groupby("world", sort=False))
    ratios = [means(at, rows, plan, budget) / means(at, rows, *over) for at, rows in worlds]
    return 100 * (np.array(ratios) - 1)


def with_regret(rows: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """The reported `gain` and the true `regret`, in percent."""
    limits = runs[runs["plan"] == "limit"].set_index("world")["gre"]
    regret = rows["world"].map(limits) / rows["gre"] - 1
    return rows.assign(gain=100 * rows["gain"], regret=100 * regret)


def plan_table(runs: pd.DataFrame) -> str:
    worlds, rows = runs["world"].unique(), []
    for plan, name in NAMES.items():
        for budget, own in runs[runs["plan"] == plan].groupby("budget"):
            found, left = gaps(runs, plan, budget), with_regret(own, runs)
            worst = found[:, 0].argmin()
            rows.append(
                {
                    "plan": name,
                    "calls": f"{budget:,.0f}",
                    "dollars": f"{own['usd'].mean():.1f}",
                    "mean of the worlds": interval(found.mean(axis=0)),
                    "worst world": f"{interval(found[worst])} ({worlds[worst]})",
                    "gain left: said": "" if plan == "full" else f"{left['gain'].mean():.1f}",
                    "true": f"{left['regret'].mean():.1f}",
                }
            )
    misled = gaps(runs, "misleading", 5600, ("cold", 5600)).mean(axis=0)
    left = with_regret(runs.dropna(subset="gain"), runs)
    by_world = left.groupby("world", sort=False)[["gain", "regret"]].mean().round(1)
    return (
        f"{markdown(rows)}\n\nFrom a misleading model, over a cold start: {interval(misled)}.\n"
        f"Gain left, said and true, correlate by {left['gain'].corr(left['regret']):.2f}. "
        f"By world: {by_world.to_dict('index')}.\n"
        f"Runs that stopped early: {(left['calls'] < left['budget']).sum()} of {len(left)}. "
        f"A run's slowest round took {left['slowest_s'].median():.2f} s of CPU in the median, "
        f"and at most {left['slowest_s'].max():.2f} s."
    )


def replay_table(runs: pd.DataFrame) -> str:
    rows = []
    for (model, budget), own in runs.groupby(["model", "budget"], sort=False):
        ours, full = (own[own["plan"] == plan] for plan in ("adaptive", "full"))
        weights = resampled(len(ours), np.random.default_rng(0))
        gains = 100 * (weights @ ours["gre"].to_numpy() / (weights @ full["gre"].to_numpy()) - 1)
        tokens = " against ".join(f"{side['tokens'].mean() / 1000:,.0f}k" for side in (ours, full))
        rows.append(
            {
                "model": model,
                "budget": budget,
                "calls": f"{ours['calls'].mean():,.0f} against {full['calls'].mean():,.0f}",
                "full": f"{full['gre'].mean():.2f}",
                "adaptive": f"{ours['gre'].mean():.2f}",
                "gain (%)": interval(gains),
                "tokens": tokens if (own["tokens"] != own["calls"]).any() else "",
            }
        )
    return markdown(rows)
