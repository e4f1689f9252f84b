"""The first screen's table: what to use for each task, what that changes, and how sure that is."""

from collections.abc import Callable, Mapping, Sequence
from math import isnan, nan
from typing import Any

import pandas as pd

from dynamictrf.evaluation.bootstrap import Estimate
from dynamictrf.evaluation.result_grid import ResultGrid
from dynamictrf.evaluation.table import MISSING, Cell, ReportTable, interval, number, significant

# For each figure of a row: its heading, and how to write it.
_FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "accuracy": ("accuracy", lambda share: f"{share:.0%}"),
    "input_tokens": ("input tokens", lambda tokens: number(tokens, ",.0f")),
    "tokens": ("reply tokens", lambda tokens: number(tokens, ",.0f")),
    "usd_per_1000": ("$ for 1,000", significant),
    "seconds": ("seconds", significant),
}


def figures(
    grid: ResultGrid, tasks: Sequence["pd.Index[int]"], method: str, against: str | None
) -> dict[str, float | None]:
    """Average each figure by task and then over tasks, on the questions that both answered."""
    measures, sides = grid.measures, {"": method} | ({"_before": against} if against else {})
    both = measures["correct"][list(sides.values())].notna().all(axis=1)
    found: dict[str, float | None] = {}
    for suffix, name in sides.items():
        frame = pd.DataFrame(
            {
                "accuracy": measures["correct"][name],
                "input_tokens": measures["input_tokens"][name],
                "bill": measures["bill"][name],
                "tokens": measures["output_tokens"][name] + measures["reasoning_tokens"][name],
                "usd_per_1000": 1000 * measures["cost_usd"][name],
                "seconds": measures["seconds"][name],
            }
        ).where(both, axis=0)
        means = pd.DataFrame([frame.loc[rows].mean() for rows in tasks], columns=frame.columns)
        found |= {f"{figure}{suffix}": known(mean) for figure, mean in means.mean().items()}
    return found


def known(value: float) -> float | None:
    """Replace NaN, which JSON lacks, with None."""
    return None if isnan(value) else float(value)


def mixture(choices: "pd.Series[str]") -> str:
    """Describe a route's choices, as `list` or as `list 70%, dot 30%`."""
    shares = choices.value_counts(normalize=True)
    if len(shares) == 1:
        return str(shares.index[0])
    shown = ", ".join(f"{trf} {share:.0%}" for trf, share in shares.head(3).items())
    return shown + (", others" if len(shares) > 3 else "")


def advice_table(rows: Sequence[Mapping[str, Any]], note: str) -> ReportTable:
    shown = [name for name in _FIGURES if any(row.get(name) is not None for row in rows)]
    cells = [
        [
            Cell(row["title"]),
            Cell(row["use"]),
            Cell(row["finding"], tone=row["tone"]),
            *(_change(row, name) for name in shown),
        ]
        for row in rows
    ]
    wholes = [row["task"] == "overall" for row in rows]
    blocks = [
        [c for c, whole in zip(cells, wholes, strict=True) if whole is w] for w in (False, True)
    ]
    head = ["task", "use", "finding", *(_FIGURES[name][0] for name in shown)]
    data = pd.DataFrame(list(rows))
    return ReportTable("advice", "By task", note, head, list(filter(None, blocks)), data, words=3)


def _change(row: Mapping[str, Any], name: str) -> Cell:
    write, before, after = _FIGURES[name][1], row.get(f"{name}_before"), row[name]
    if after is None:
        return Cell(MISSING)
    if before is None or row["unchanged"]:
        return Cell(write(after))
    ends = [row[f"accuracy_gain_{end}"] for end in ("low", "high")]
    gain = Estimate(nan, *ends) if name == "accuracy" and None not in ends else Estimate(nan)
    return Cell(f"{write(before)} → {write(after)}", interval(gain, "+.0f", 100))
