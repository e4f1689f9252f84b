"""Quality against calls, a panel for each simulated world."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, NullLocator

from benchmarks.routers.population import PAPER_PLAN, THRIFTY_PLAN
from benchmarks.routers.simulated import CURVE_PLANS, Results, calls

LINES = {
    "outcome": ("outcome router", "#0072B2", "o"),
    "stand-in": ("paper's recipe, stand-in network", "#D55E00", "s"),
    "lookup": ("lookup", "#777777", "^"),
}


def plot_worlds(worlds: dict[str, Results], path: Path) -> None:
    figure = Figure(figsize=(10.5, 6.2), layout="constrained")
    figure.suptitle("Router quality against probe calls, on a simulated reasoner")
    *panels, key = figure.subplots(2, (len(worlds) + 1) // 2).ravel()
    spent = [calls(plan) for plan in CURVE_PLANS]
    legend = {}
    for axes, (world, results) in zip(panels, worlds.items(), strict=True):
        for method, (label, colour, marker) in LINES.items():
            draws = np.array([results.mean_gre(method, plan) for plan in CURVE_PLANS])
            axes.plot(spent, draws[:, 0], color=colour, marker=marker, markersize=4, label=label)
            band = np.percentile(draws[:, 1:], [2.5, 97.5], axis=1)
            axes.fill_between(spent, *band, color=colour, alpha=0.15, linewidth=0)
        if ("encoder", PAPER_PLAN) in results.runs:
            score = results.mean_gre("encoder", PAPER_PLAN)[0]
            axes.plot(spent[-1], score, "k*", markersize=11, label="paper's recipe, MiniLM")
        thrifty = calls(THRIFTY_PLAN)
        axes.axvline(thrifty, color="k", linestyle=":", linewidth=1, label=f"{thrifty:,} calls")
        axes.set(title=world, xscale="log", xlabel="calls", ylabel="mean GRE")
        axes.xaxis.set_major_locator(FixedLocator([1e3, 1e4, 1e5, spent[-1]]))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(lambda value, _: f"{value / 1000:g}k")
        axes.spines[["top", "right"]].set_visible(False)
        handles, labels = axes.get_legend_handles_labels()
        legend |= dict(zip(labels, handles, strict=True))
    key.axis("off")
    key.legend(
        legend.values(), legend, loc="center", frameon=False, title="Bands are 95% intervals"
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
