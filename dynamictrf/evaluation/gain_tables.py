"""Paired differences between methods: the router's gains, and the paper's Tables 6 and 7."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from dynamictrf.evaluation.methods import Route
from dynamictrf.evaluation.scopes import headings, within
from dynamictrf.evaluation.scorer import FLOOR_NOTE, OVERALL, Scorer, read_estimate
from dynamictrf.evaluation.table import MISSING, Cell, Table, interval, number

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


def router_gains(scorer: Scorer, router: str, rivals: Sequence[str]) -> Table | None:
    gains = _compare(scorer, [(router, rival) for rival in rivals if rival != router])
    return _table("gains", f"What the {router} gains", _PAIRED, gains, list(_MEASURES))


def alpha_gains(scorer: Scorer, routes: Sequence[Route], why: str) -> Table | None:
    names = {route.alpha: route.method.name for route in routes if route.method.kind == "alpha"}
    pairs = [(names[alpha], names[0.5]) for alpha in (0.0, 1.0) if alpha in names]
    gains = _summary(_compare(scorer, pairs))
    note = f"{why} {_PAIRED}"
    return _table(
        "alpha", "Changing alpha (Table 6)", note, gains, ["accuracy_gain", "tokens_gain"]
    )


def transfer_gains(scorer: Scorer, router: str, baseline: str | None) -> Table | None:
    rivals = [router, *([baseline] if baseline else [])]
    pairs = [(name, rival) for name in scorer.board.named("transfer") for rival in rivals]
    note = "This model answers, in the TRFs that another model's router chooses. "
    if baseline:
        note += f"Of the baselines, {baseline} has the highest GRE here. "
    measures = ["accuracy_gain", "tokens_gain", "gre_gain"]
    gains = _summary(_compare(scorer, pairs))
    return _table("transfer", "Another model's router (Table 7)", note + _PAIRED, gains, measures)


def _compare(scorer: Scorer, pairs: Sequence[tuple[str, str]]) -> pd.DataFrame:
    frames = [scorer.compare(method, against) for method, against in pairs]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def _summary(gains: pd.DataFrame) -> pd.DataFrame:
    """As in the paper: one column for the probed tasks, and one for each of the others."""
    return gains if gains.empty else gains[(gains["task"] == OVERALL) | (gains["domain"] == "out")]


def _table(
    name: str, title: str, note: str, gains: pd.DataFrame, measures: Sequence[str]
) -> Table | None:
    """A block per pair of methods, a row per scope and a column per measure."""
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
    return Table(name, title, note, head, blocks, gains, words=2)


def _cell(row: "pd.Series[Any]", measure: str) -> Cell:
    _, form, scale, unchanged = _MEASURES[measure]
    found = read_estimate(row, measure)
    text = number(scale * found.value, form)
    if text == MISSING:
        return Cell(text if row["task"] == OVERALL else "")
    floored = row["floored"] and measure.startswith("gre")
    clear = found.low > unchanged + 1e-9 or found.high < unchanged - 1e-9
    return Cell(text + ("†" if floored else ""), interval(found, form, scale), best=clear)
