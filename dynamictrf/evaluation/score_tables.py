"""Acc (Tok) and GRE for each task and method: the paper's Tables 3, 4 and 5."""

from collections.abc import Sequence
from math import isnan
from typing import Any

import pandas as pd

from dynamictrf.evaluation.bootstrap import Estimate
from dynamictrf.evaluation.methods import USABLE, Kind
from dynamictrf.evaluation.scopes import headings, within
from dynamictrf.evaluation.scorer import FLOOR_NOTE, OVERALL, read_estimate
from dynamictrf.evaluation.table import MISSING, Cell, Table, gre_form, interval, number, percent

Blocks = Sequence[Sequence[Kind]]

_SINGLES: Blocks = [["trf"], ["router"], ["ideal"], ["chance", "rule"]]
_RIVALS: Blocks = [["baseline"], ["router", "transfer"], ["chance", "rule"]]
_EVERYTHING: Blocks = [["trf"], ["baseline"], ["router", "transfer"], ["ideal"], ["chance", "rule"]]


def score_tables(results: pd.DataFrame) -> list[Table]:
    """The tables that `results` has rows for, with the numbers that the paper gives them."""
    inside, outside = (results[results["domain"] == domain] for domain in ("in", "out"))
    wanted = [
        ("trfs", "Single TRFs and routers (Table 5)", inside, _SINGLES),
        ("baselines", "Baselines and routers (Table 3)", inside, _RIVALS),
        ("out_of_domain", "Tasks that the routers never saw (Table 4)", outside, _EVERYTHING),
    ]
    has_rivals = inside["kind"].isin(["baseline", "transfer"]).any()
    return [
        _table(name, title, rows, blocks)
        for name, title, rows, blocks in wanted
        if not rows.empty and (has_rivals or name != "baselines")
    ]


def domain_tables(results: pd.DataFrame) -> list[Table]:
    """The same figures with no row twice: one table for the probed tasks, one for the others."""
    titles = {"in": "Probed tasks", "out": "Tasks that the routers never saw"}
    return [
        _table(str(domain), titles[str(domain)], rows, _EVERYTHING)
        for domain, rows in results.groupby("domain")
    ]


def _table(name: str, title: str, results: pd.DataFrame, blocks: Blocks) -> Table:
    shown = results[results["kind"].isin([kind for block in blocks for kind in block])]
    columns = {
        scope: "overall" if scope.task == OVERALL else heading
        for scope, heading in headings(shown).items()
    }
    if len(columns) == 2:  # One task is its own summary.
        columns = {scope: title for scope, title in columns.items() if scope.task != OVERALL}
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
    usable = rows[rows["kind"].isin(USABLE)]
    top = usable["gre"].max()
    form = gre_form(top)

    def pair(row: "pd.Series[Any]") -> tuple[Cell, Cell]:
        accuracy, efficiency = read_estimate(row, "accuracy"), read_estimate(row, "gre")
        tokens = "" if isnan(row["tokens"]) else f" ({_tokens(row['tokens'])})"
        partial = "*" if row["questions"] < row["asked"] else ""
        if row["kind"] == "chance":  # It is worked out, not sampled.
            accuracy, efficiency = Estimate(accuracy.value), Estimate(efficiency.value)
        return (
            Cell(percent(accuracy.value) + tokens + partial, interval(accuracy, ".0f", 100, "–")),
            Cell(
                number(efficiency.value, form) + ("†" if row["floored"] else ""),
                interval(efficiency, form, 1, "–"),
                best=row["kind"] in USABLE and row["gre"] >= top * (1 - 1e-9) > 0,
            ),
        )

    return {row["method"]: pair(row) for _, row in rows.iterrows()}


def _tokens(mean: float) -> str:
    return number(mean, ".1f" if mean < 99.95 else ".0f")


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
