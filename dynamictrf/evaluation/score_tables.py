"""Acc (Tok) and GRE for each task and method: the paper's Tables 3, 4 and 5."""

from collections.abc import Sequence
from math import isnan
from typing import Any

import pandas as pd

from dynamictrf.evaluation.methods import Kind
from dynamictrf.evaluation.scopes import headings, within
from dynamictrf.evaluation.scorer import FLOOR_NOTE, OVERALL, read_estimate
from dynamictrf.evaluation.table import MISSING, Cell, Table, gre_form, interval, number, percent

# Hindsight, chance and rules are yardsticks, so they are never marked as the best.
_USABLE = ("trf", "baseline", "router", "transfer")


def score_tables(results: pd.DataFrame) -> list[Table]:
    """The tables that `results` has rows for, with the numbers that the paper gives them."""
    inside, outside = (results[results["domain"] == domain] for domain in ("in", "out"))
    singles: list[list[Kind]] = [["trf"], ["router"], ["ideal"], ["chance", "rule"]]
    rivals: list[list[Kind]] = [["baseline"], ["router", "transfer"], ["chance", "rule"]]
    everything: list[list[Kind]] = [["trf"], *rivals[:2], *singles[2:]]
    wanted = [
        ("trfs", "Single TRFs and routers (Table 5)", inside, singles),
        ("baselines", "Baselines and routers (Table 3)", inside, rivals),
        ("out_of_domain", "Tasks that the routers never saw (Table 4)", outside, everything),
    ]
    has_rivals = inside["kind"].isin(["baseline", "transfer"]).any()
    return [
        _table(name, title, rows, blocks)
        for name, title, rows, blocks in wanted
        if not rows.empty and (has_rivals or name != "baselines")
    ]


def _table(name: str, title: str, results: pd.DataFrame, blocks: Sequence[list[Kind]]) -> Table:
    shown = results[results["kind"].isin([kind for block in blocks for kind in block])]
    columns = {
        scope: "overall" if scope.task == OVERALL else heading
        for scope, heading in headings(shown).items()
    }
    if len(columns) == 2:  # One task is its own summary.
        columns.popitem()
    cells = [_column(within(shown, scope)) for scope in columns]
    methods = [
        [method for kind in block for method in shown["method"][shown["kind"] == kind].unique()]
        for block in blocks
    ]
    empty = (Cell(MISSING), Cell(MISSING))
    rows = [
        [[Cell(m), *(cell for column in cells for cell in column.get(m, empty))] for m in block]
        for block in methods
        if block
    ]
    head = ["", *["Acc (Tok)", "GRE"] * len(columns)]
    return Table(name, title, _note(shown), head, rows, shown, groups=list(columns.values()))


def _column(rows: pd.DataFrame) -> dict[str, tuple[Cell, Cell]]:
    usable = rows[rows["kind"].isin(_USABLE)]
    top = usable["gre"].max()
    form = gre_form(top)

    def pair(row: "pd.Series[Any]") -> tuple[Cell, Cell]:
        accuracy, efficiency = read_estimate(row, "accuracy"), read_estimate(row, "gre")
        tokens = "" if isnan(row["tokens"]) else f" ({number(row['tokens'])})"
        partial = "*" if row["questions"] < row["asked"] else ""
        return (
            Cell(percent(accuracy.value) + tokens + partial, interval(accuracy, ".0f", 100)),
            Cell(
                number(efficiency.value, form) + ("†" if row["floored"] else ""),
                interval(efficiency, form),
                best=row["kind"] in _USABLE and row["gre"] >= top * (1 - 1e-9) > 0,
            ),
        )

    return {row["method"]: pair(row) for _, row in rows.iterrows()}


def _note(rows: pd.DataFrame) -> str:
    sentences = [
        f"Acc is accuracy in percent, Tok is mean tokens, and GRE is Acc / Tok^"
        f"{rows['alpha'].iloc[0]:g}. Overall GRE is the geometric mean across tasks."
    ]
    if (rows["questions"] < rows["asked"]).any():
        sentences.append("* Some questions have no reply, and are left out.")
    if rows["floored"].any():
        sentences.append(FLOOR_NOTE)
    return "\n".join(sentences)
