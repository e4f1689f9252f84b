"""The report's charts, as SVG."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, StrMethodFormatter

from dynamictrf.evaluation.methods import NEIGHBOURHOOD
from dynamictrf.evaluation.result_grid import Evidence
from dynamictrf.evaluation.scorer import Scope, within
from dynamictrf.routers.recommendation import DEFAULT_TRF

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999"]
_MARKERS = {"trf": "o", "baseline": "s", "router": "D", "transfer": "^"}
_STYLE: dict[Any, object] = {
    "text.parse_math": False,  # Users name the experiments, and `$` would start a formula.
    "text.usetex": False,
    "svg.hashsalt": "dynamictrf",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Chart:
    title: str
    note: str
    svg: bytes


def trade_off(evidence: Evidence, results: pd.DataFrame) -> Chart | None:
    rows = within(results, Scope(min(results["domain"]))).set_index("method")
    points = rows[rows["kind"].isin(list(_MARKERS))]
    if DEFAULT_TRF in points.index:  # "plain" is the same replies, and would hide it.
        points = points.drop("plain", errors="ignore")
    if points.empty:
        return None
    alphas = {r.method.name: r.alpha for r in evidence.routes if r.method.kind == "alpha"}
    path = rows[rows.index.isin(list(alphas))]
    svg = io.BytesIO()
    with _axes(svg, f"mean {evidence.counted}", "accuracy (%)") as axes:
        for kind, marker in _MARKERS.items():
            for place, (name, row) in enumerate(points[points["kind"] == kind].iterrows()):
                colour = _COLOURS[place % len(_COLOURS)]
                axes.plot(row["tokens"], 100 * row["accuracy"], marker, color=colour, label=name)
        if not path.empty:
            x, y = path["tokens"], 100 * path["accuracy"]
            axes.plot(x, y, ".-", color="#444444", linewidth=1, zorder=1, label="as alpha varies")
            _label_alphas(axes, path.assign(alpha=path.index.map(alphas)))
        axes.axhline(100 * rows["accuracy"]["chance"], color="#999999", ls=":", label="chance")
        if points["tokens"].max() > 8 * points["tokens"].min() > 0:
            _logarithmic(axes)
        axes.margins(0.08)
    note = "Means over tasks; up and to the left is better."
    if not path.empty:
        note += " The line follows the router as a higher alpha trades accuracy for brevity."
    return Chart(f"Accuracy against {evidence.counted}", note, svg.getvalue())


def answers_shown(curve: pd.DataFrame) -> Chart | None:
    """Chart how many questions each selection shows their answer, against its size in tokens."""
    if curve.empty:
        return None
    svg = io.BytesIO()
    with _axes(svg, "mean tokens of graph, as triples", "questions shown their answer (%)") as axes:
        for name, rows in curve.groupby("selection", sort=False):
            # The neighbourhood is dashed, so that both lines show where they overlap.
            label, line, colour = (
                ("plain neighbourhood", "s--", _COLOURS[1])
                if name == NEIGHBOURHOOD.name
                else ("learned selection", "o-", _COLOURS[0])
            )
            axes.plot(rows["tokens"].clip(1), 100 * rows["shown"], line, color=colour, label=label)
        now = curve[curve["scale"] == 1]
        ring: dict[str, Any] = {"color": "black", "fillstyle": "none", "markersize": 13}
        axes.plot(now["tokens"].clip(1), 100 * now["shown"], "o", label="your settings", **ring)
        axes.set_ylim(-4, 106)
        _logarithmic(axes)
    note = (
        f"On {curve['questions'].iloc[0]:,} held-out questions, as max_edges and context_tokens go "
        "from a thirtieth of your settings to four times them. Up and to the left is better. A "
        "selection that stops growing has all that it looks for, and a graph that fits the limits "
        "is shown whole. No model was called for this."
    )
    return Chart("Answers shown against tokens", note, svg.getvalue())


def learning(curve: pd.DataFrame, measure: str) -> Chart:
    svg = io.BytesIO()
    with _axes(svg, "probe calls trained on", f"{measure} on held-out probe graphs") as axes:
        for colour, (kind, rows) in zip(_COLOURS, curve.groupby("kind", sort=False), strict=False):
            axes.plot(
                rows["calls"], rows[measure.lower()], "o-", color=colour, label=f"{kind} router"
            )
        _logarithmic(axes)
    note = (
        "Routers trained on growing parts of the probe replies in hand. Where a line has gone "
        "flat, buying more replies is unlikely to help."
    )
    return Chart("Learning curve", note, svg.getvalue())


def across_versions(history: pd.DataFrame, counted: str, note: str) -> Chart:
    panels = {
        "accuracy (%)": 100 * history[["accuracy", "accuracy_low", "accuracy_high"]],
        f"mean {counted}": history[["tokens", "tokens_low", "tokens_high"]],
        "dollars for 1,000 answers": 1000 * history[["usd_per_answer"]],
    }
    panels = {label: frame for label, frame in panels.items() if frame.notna().any(axis=None)}
    svg = io.BytesIO()
    with _figure(svg, height=2.8) as figure:
        for place, (label, frame) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(1, len(panels), place, xlabel="version", ylabel=label)
            value, *ends = frame.to_numpy().T
            axes.plot(history["version"], value, "o-", color=_COLOURS[0])
            if ends:
                axes.vlines(history["version"], ends[0], ends[1], color=_COLOURS[0], alpha=0.4)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.margins(x=0.1)
            axes.set_ylim(0, 1.08 * frame.max().max() or 1)
    return Chart("Accuracy, length and cost by version", note, svg.getvalue())


def _logarithmic(axes: Axes) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.minorticks_off()


def _label_alphas(axes: Axes, path: pd.DataFrame) -> None:
    """Label the two ends: the points between them often coincide."""
    first, last = path.iloc[0], path.iloc[-1]
    for row, offset in ((first, (6, 7)), (last, (6, -13))):
        place = (row["tokens"], 100 * row["accuracy"])
        axes.annotate(f"alpha {row['alpha']:g}", place, offset, textcoords="offset points")


@contextmanager
def _axes(svg: io.BytesIO, x: str, y: str) -> Iterator[Axes]:
    with _figure(svg, height=4.2) as figure:
        axes = figure.add_subplot(xlabel=x, ylabel=y)
        yield axes
        figure.legend(loc="outside right upper", ncols=1 + (len(axes.lines) - 1) // 21)


@contextmanager
def _figure(svg: io.BytesIO, height: float) -> Iterator[Figure]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A name in another script.
        figure = Figure(figsize=(9, height), layout="constrained")
        yield figure
        figure.savefig(svg, format="svg", metadata={"Date": None})
