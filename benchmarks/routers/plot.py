"""The adaptive plan in the simulated worlds: GRE by calls and dollars, and the gain it reports."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from benchmarks.routers.adaptive_tables import gaps, with_regret

LINES = {
    "full": ("full grid", "#777777", "^"),
    "cold": ("adaptive", "#0072B2", "o"),
    "similar": ("adaptive, from a similar model", "#009E73", "s"),
    "misleading": ("adaptive, from a misleading one", "#D55E00", "x"),
}


def plot_plans(runs: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(12, 4.3), layout="constrained")
    figure.suptitle("A simulated reasoner in five worlds. Bars are 95% intervals of the mean.")
    by_calls, by_dollars, honesty = figure.subplots(1, 3)
    by_dollars.sharey(by_calls)
    for plan, (label, colour, marker) in LINES.items():
        own = runs[runs["plan"] == plan]
        usd = own.groupby("budget")["usd"].mean()
        draws = np.array([gaps(runs, plan, budget).mean(axis=0) for budget in usd.index])
        bars = np.abs(np.percentile(draws[:, 1:], [2.5, 97.5], axis=1) - draws[:, 0])
        style = {"color": colour, "marker": marker}
        for axes, spent in ((by_calls, usd.index), (by_dollars, usd)):
            axes.errorbar(spent, draws[:, 0], bars, markersize=4, label=label, **style)
        if plan != "full":
            own = with_regret(own, runs)
            honesty.scatter(own["gain"], own["regret"], s=12, alpha=0.6, linewidths=0.8, **style)

    recipe = runs.loc[runs["plan"] == "recipe", "usd"].mean()
    ticks = {by_calls: (1400, 2800, 5600, 11200), by_dollars: (5, 10, 20, 40)}
    for axes, name, whole in (
        (by_calls, "calls", "560,000 calls"),
        (by_dollars, "dollars", f"${recipe:,.0f}"),
    ):
        axes.axhline(0, color="k", linewidth=0.8)
        axes.annotate(
            f"0 is the paper's recipe: {whole}",
            (0.02, 1.2),
            xycoords=axes.get_yaxis_transform(),
            va="bottom",
        )
        axes.set(xscale="log", xlabel=name, ylim=(None, 2.4))
        axes.set_xticks(ticks[axes], [f"{tick:,}" for tick in ticks[axes]])
        axes.xaxis.set_minor_locator(NullLocator())
    by_calls.set(ylabel="mean GRE over the paper's recipe (%)")
    by_calls.legend(frameon=False, loc="lower right", fontsize=9)
    honesty.axline((0, 0), slope=1, color="k", linewidth=0.8)
    honesty.set(xlabel="gain left, as a run reports it (%)", ylabel="true gain left (%)", xlim=0)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
