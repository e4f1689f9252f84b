"""Acc (Tok), GRE and paired gains for each task and method: the paper's Tables 3 to 7."""

from collections.abc import Sequence
from math import isnan
from typing import Any

import pandas as pd

from dynamictrf.evaluation.bootstrap import Estimate
from dynamictrf.evaluation.methods import STEPS, USABLE, Kind, Route, label_of
from dynamictrf.evaluation.scorer import (
    FLOOR_NOTE,
    OVERALL,
    Scorer,
    headings,
    read_estimate,
    within,
)
from dynamictrf.evaluation.table import (
    MISSING,
    Cell,
    ReportTable,
    gre_form,
    interval,
    number,
    percent,
)
from dynamictrf.trfs.computed import COMPUTED

Blocks = Sequence[Sequence[Kind]]

_FLOORS: Sequence[Kind] = ["neighbourhood", "no_graph", "chance", "rule"]
_SINGLES: Blocks = [["trf"], ["router"], ["ideal"], _FLOORS]
_RIVALS: Blocks = [["baseline"], ["router", "transfer"], _FLOORS]
_EVERYTHING: Blocks = [["trf"], ["baseline"], ["router", "transfer"], ["ideal"], _FLOORS]

_PAIRED = (
    "Differences are paired on the same questions. ΔAcc is in points. Bold marks a change that "
    "holds across its whole 95% interval."
)
# column: label, format, scale, the value that means no change
_MEASURES = {
    "accuracy_gain": ("ΔAcc", "+.1f", 100, 0),
    "tokens_gain": ("ΔTok", "+.1f", 1, 0),
    "gre_gain": ("ΔGRE", "+.2f", 1, 0),
    "gre_ratio": ("GRE ×", ".2f", 1, 1),
}


def score_tables(results: pd.DataFrame) -> list[ReportTable]:
    """Build those of the paper's score tables that `results` has rows for."""
    inside, outside = (results[results["domain"] == domain] for domain in ("in", "out"))
    wanted = [
        ("trfs", "Single TRFs and routers", inside, _SINGLES),
        ("baselines", "Baselines and routers", inside, _RIVALS),
        ("out_of_domain", "Tasks that the routers never saw", outside, _EVERYTHING),
    ]
    has_rivals = inside["kind"].isin(["baseline", "transfer"]).any()
    return [
        _table(name, title, rows, blocks)
        for name, title, rows, blocks in wanted
        if not rows.empty and (has_rivals or name != "baselines")
    ]


def domain_tables(results: pd.DataFrame) -> list[ReportTable]:
    """Build one score table for the probed tasks and one for the others, with every method."""
    titles = {"in": "Probed tasks", "out": "Tasks that the routers never saw"}
    return [
        _table(str(domain), titles[str(domain)], rows, _EVERYTHING)
        for domain, rows in results.groupby("domain")
    ]


def _table(name: str, title: str, results: pd.DataFrame, blocks: Blocks) -> ReportTable:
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
    note = _note(shown, floored=any(within(shown, scope)["floored"].any() for scope in columns))
    return ReportTable(name, title, note, head, rows, shown, groups=list(columns.values()))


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


def _note(rows: pd.DataFrame, *, floored: bool) -> str:
    counted = rows["counted"].iloc[0] if "counted" in rows else "tokens"
    sentences = [
        f"Acc is accuracy in percent, Tok is mean {counted}, and GRE is Acc / Tok^"
        f"{rows['alpha'].iloc[0]:g}."
    ]
    if len(headings(rows)) > 2:
        sentences.append("Overall GRE is the geometric mean across tasks.")
    for name in rows["method"][rows["kind"] == "baseline"].unique():
        if not STEPS[name][-1].wording:
            sentences.append(f'The baseline {name} is the TRF "{label_of(name)}".')
    if (rows["kind"] == "neighbourhood").any():
        sentences.append('The row "neighbourhood" is the plain TRF with no learned selection.')
    if (rows["kind"] == "no_graph").any():
        sentences.append('The row "no graph" is the model given the question alone.')
    if rows["method"].isin(COMPUTED).any():
        sentences.append("Where a computed route has no answer, its row has the plain TRF's.")
    if (rows["questions"] < rows["asked"]).any():
        sentences.append("* Some questions have no reply, and are left out.")
    if floored:
        sentences.append(FLOOR_NOTE)
    return "\n".join(sentences)


def router_gains(scorer: Scorer, router: str, rivals: Sequence[str]) -> ReportTable | None:
    gains = _compare(scorer, [(router, rival) for rival in rivals if rival != router])
    return _gain_table("gains", f"What the {router} gains", _PAIRED, gains, list(_MEASURES))


def alpha_gains(scorer: Scorer, routes: Sequence[Route], why: str) -> ReportTable | None:
    names = {route.alpha: route.method.name for route in routes if route.method.kind == "alpha"}
    pairs = [(names[alpha], names[0.5]) for alpha in (0.0, 1.0) if alpha in names]
    gains = _summary(_compare(scorer, pairs))
    note = f"{why} {_PAIRED}"
    return _gain_table("alpha", "Changing alpha", note, gains, ["accuracy_gain", "tokens_gain"])


def transfer_gains(scorer: Scorer, router: str, baseline: str | None) -> ReportTable | None:
    rivals = [router, *([baseline] if baseline else [])]
    pairs = [(name, rival) for name in scorer.result_grid.named("transfer") for rival in rivals]
    note = "This model answers, in the TRFs that another model's router chooses. "
    if baseline:
        note += f"Of the baselines, {baseline} has the highest GRE here. "
    measures = ["accuracy_gain", "tokens_gain", "gre_gain"]
    gains = _summary(_compare(scorer, pairs))
    return _gain_table("transfer", "Another model's router", note + _PAIRED, gains, measures)


def _compare(scorer: Scorer, pairs: Sequence[tuple[str, str]]) -> pd.DataFrame:
    frames = [scorer.compare(method, against) for method, against in pairs]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def _summary(gains: pd.DataFrame) -> pd.DataFrame:
    """Keep the probed tasks' overall row and each other task's, as the paper does."""
    return gains if gains.empty else gains[(gains["task"] == OVERALL) | (gains["domain"] == "out")]


def _gain_table(
    name: str, title: str, note: str, gains: pd.DataFrame, measures: Sequence[str]
) -> ReportTable | None:
    """Tabulate a block per pair of methods, a row per scope and a column per measure."""
    if gains.empty:
        return None
    titles = headings(gains)
    blocks = []
    for (method, against), pair in gains.groupby(["method", "against"], sort=False):
        block = [
            [Cell(""), Cell(heading), *(_cell(row, measure) for measure in measures)]
            for scope, heading in titles.items()
            for _, row in within(pair, scope).iterrows()
        ]
        block[0][0] = Cell(f"{method}, against {against}")
        blocks.append(block)
    if gains["floored"].any() and "gre_gain" in measures:
        note += f" {FLOOR_NOTE}"
    head = ["", "", *(_MEASURES[measure][0] for measure in measures)]
    return ReportTable(name, title, note, head, blocks, gains, words=2)


def _cell(row: "pd.Series[Any]", measure: str) -> Cell:
    _, form, scale, unchanged = _MEASURES[measure]
    found = read_estimate(row, measure)
    text = number(scale * found.value, form)
    if text == MISSING:
        return Cell(text if row["task"] == OVERALL else "")
    floored = row["floored"] and measure.startswith("gre")
    clear = found.low > unchanged + 1e-9 or found.high < unchanged - 1e-9
    return Cell(text + ("†" if floored else ""), interval(found, form, scale), best=clear)
