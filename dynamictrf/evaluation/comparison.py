"""Two models' recommended routes on the same questions: the figures and the verdict."""

from collections.abc import Mapping
from math import isfinite, nan
from typing import Any

import numpy as np
import pandas as pd

from dynamictrf.console import counted
from dynamictrf.evaluation.bootstrap import (
    MIN_GRAPHS,
    Array,
    Estimate,
    Resampler,
    estimate,
    unseen_share,
)
from dynamictrf.evaluation.page import wrapped
from dynamictrf.evaluation.power import more_questions
from dynamictrf.evaluation.scorer import task_order, task_title
from dynamictrf.evaluation.table import MISSING, Cell, ReportTable, number, significant, to_columns

MEASURES = ["correct", "input_tokens", "tokens", "usd", "seconds"]
SMALLEST_GAP = 0.02  # in accuracy
_FIGURES = {
    "accuracy": "accuracy (%)",
    "input_tokens": "input tokens",
    "tokens": "reply tokens",
    "usd_per_1000": "$ for 1,000 questions",
    "usd_per_right_answer": "$ for a right answer",
    "seconds": "seconds",
}
_NOISE = 1e-12

Figures = dict[str, Any]


def paired(questions: pd.DataFrame, a: pd.DataFrame, b: pd.DataFrame) -> Figures:
    """Bootstrap both sides' figures and their differences, overall and by task.

    The frames have the same rows: `task` and `graph`, and each side's means of `MEASURES`.
    """
    tasks = sorted(questions["task"].unique(), key=task_order)
    rows = {task: questions["task"] == task for task in tasks}
    return {
        "overall": _paired(questions["graph"], a, b),
        "tasks": {t: _paired(questions["graph"][r], a[r], b[r]) for t, r in rows.items()},
    }


def _paired(graphs: "pd.Series[str]", a: pd.DataFrame, b: pd.DataFrame) -> Figures:
    resampler, count = Resampler(graphs, np.random.default_rng(0)), graphs.nunique()
    first, second = (_statistics(resampler, side) for side in (a, b))
    found: Figures = {"questions": len(graphs), "graphs": count}
    for name in _FIGURES:
        statistics = {"a": first[name], "b": second[name], "difference": second[name] - first[name]}
        found[name] = {}
        for side, statistic in statistics.items():
            value, low, high = estimate(statistic, [count])
            if name == "accuracy" and high - low < _NOISE:
                # Every resample agrees, which shows only that another outcome is rare.
                least, doubt = -1 if side == "difference" else 0, unseen_share(count)
                low, high = max(value - doubt, least), min(value + doubt, 1)
            ends = {"value": value, "low": low, "high": high}
            found[name][side] = {end: x if isfinite(x) else None for end, x in ends.items()}
    return found


def _statistics(resampler: Resampler, side: pd.DataFrame) -> dict[str, Array]:
    accuracy, read, tokens, usd, seconds = resampler.means(side[MEASURES].to_numpy(float))
    each = np.divide(usd, accuracy, out=np.full_like(usd, nan), where=accuracy > 0)
    return dict(zip(_FIGURES, (accuracy, read, tokens, 1000 * usd, each, seconds), strict=True))


def conclude(overall: Figures, a: str, b: str) -> dict[str, Any]:
    """Word the verdict. A side is more accurate or cheaper only if the whole interval says so."""
    accuracy, usd = (_read(overall[name]["difference"]) for name in ("accuracy", "usd_per_1000"))
    names = {"a": a, "b": b}
    ahead, dearer = _higher(accuracy), _higher(usd)
    cheaper = dearer and {"a": "b", "b": "a"}[dearer]
    more = None
    points = f"{100 * abs(accuracy.value):.1f} points"
    saving = f"${significant(abs(usd.value))}"
    if not accuracy.has_interval:
        more = MIN_GRAPHS - overall["graphs"]
        text = (
            f"Too few to tell: an interval needs questions on {MIN_GRAPHS} graphs, and these are "
            f"on {overall['graphs']}."
        )
    elif ahead and ahead == dearer:
        extra = f"${significant(abs(usd.value / 1000 / accuracy.value))}"
        text = (
            f"A trade: {names[ahead]} is {points} more accurate, and costs {saving} more for "
            f"1,000 questions. That is {extra} for each further right answer."
        )
    elif ahead:
        verb = "Move to" if ahead == "b" else "Stay with"
        cost = f", and costs {saving} less for 1,000 questions" if cheaper else ""
        text = f"{verb} {names[ahead]}: it is {points} more accurate{cost}."
    else:
        span = (
            f"{b} is between {100 * abs(accuracy.low):.1f} points less accurate and "
            f"{100 * abs(accuracy.high):.1f} more"
        )
        text = (
            f"{names[cheaper]} costs {saving} less for 1,000 questions, and neither is shown to "
            f"be more accurate: {span}."
            if cheaper
            else f"Too close to call: {span}."
        )
        if max(-accuracy.low, accuracy.high) > SMALLEST_GAP:
            gap = max(abs(accuracy.value), SMALLEST_GAP)
            more = more_questions(accuracy, gap, overall["questions"])
            text += f" About {more:,} more questions would settle a gap of {100 * gap:.1f} points."
    return {"verdict": text, "more_accurate": ahead, "cheaper": cheaper, "more_questions": more}


def _read(ends: Mapping[str, float | None]) -> Estimate:
    return Estimate(*(nan if end is None else end for end in ends.values()))


def _higher(difference: Estimate) -> str | None:
    return "b" if difference.low > _NOISE else "a" if difference.high < -_NOISE else None


def describe_comparison(found: Figures, width: int) -> str:
    overall, tasks = found["overall"], found["tasks"]
    a, b = (found[side]["name"] for side in "ab")

    def table(first: str, rows: list[list[Cell]]) -> str:
        head = [first, a, b, "difference", "95% interval"]
        return to_columns(ReportTable("", "", "", head, [rows], pd.DataFrame()), width)

    sides = [
        f"{side['name']}: {side['model']}, routed as version {side['version']} recommends"
        for side in (found["a"], found["b"])
    ]
    figures = [
        _row(title, name, overall[name])
        for name, title in _FIGURES.items()
        if any(overall[name][side]["value"] is not None for side in "ab")
    ]
    by_task = [_row(task_title(task), "accuracy", its["accuracy"]) for task, its in tasks.items()]
    shared = (
        f"On {counted(overall['questions'], 'shared question')}. A difference is {b} less {a}, "
        "paired by question. Dollars are at each file's list prices."
    )
    paragraphs = [
        "\n".join(wrapped(line, width) for line in [*sides, shared]),
        *([table("accuracy (%)", by_task)] if len(tasks) > 1 else []),
        table("", figures),
        wrapped(found["verdict"], width),
        "\n".join(wrapped(warning, width, "! ") for warning in found["warnings"]),
    ]
    return "\n\n".join(filter(None, paragraphs))


def _row(title: str, name: str, figure: Figures) -> list[Cell]:
    def text(value: float, sign: str = "") -> str:
        if name in ("accuracy", "input_tokens", "tokens"):
            return number(value * (100 if name == "accuracy" else 1), f"{sign},.1f")
        return (sign if value > 0 else "") + significant(value)

    change = _read(figure["difference"])
    span = (
        f"{text(change.low, '+')} to {text(change.high, '+')}" if change.has_interval else MISSING
    )
    values = [text(_read(figure[side]).value) for side in "ab"]
    return [*map(Cell, (title, *values, text(change.value, "+"), span))]
