"""Which TRFs the probe prefers: the paper's Tables 2 and A11, and its Appendix C."""

from collections.abc import Mapping
from math import nan

import pandas as pd

from dynamictrf.evaluation.methods import listed
from dynamictrf.evaluation.scorer import task_title
from dynamictrf.evaluation.table import Cell, ReportTable, number, percent, shaded
from dynamictrf.problems import PROBLEMS
from dynamictrf.trfs.names import has_picture

_GROUPS = {
    "perceptual": "Perceptual tasks can be seen at a glance.",
    "edge-weighted": "Edge-weighted ones need sums of weights.",
    "ordered": "Ordered ones ask for a sequence of nodes.",
}


def preference_tables(preferences: Mapping[str, pd.DataFrame]) -> list[ReportTable]:
    """Tabulate each experiment's preference dataset, and compare the others with the first."""
    (name, ours), *rest = ((name, _shares(labelled)) for name, labelled in preferences.items())
    if ours.empty:
        return []
    others = {other: shares for other, shares in rest if not shares.empty}
    predicted = [name for name, labelled in preferences.items() if "predicted" in labelled]
    caveat = (
        f" The probe of {listed(predicted)} was adaptive and did not ask every question in every "
        "TRF, so its figures are the outcome router's predictions, which have no ties."
        if predicted
        else ""
    )
    tables = [
        _heat_map(ours, caveat if name in predicted else ""),
        _rankings({name: ours} | others, caveat),
    ]
    return [*tables, _agreement(ours, others)] if others else tables


def _shares(labelled: pd.DataFrame) -> pd.DataFrame:
    """Return the share of each task's questions that prefer each TRF."""
    trfs = [name.removeprefix("gre_") for name in labelled.columns if name.startswith("gre_")]
    kinds = {task: g for g in _GROUPS for task, problem in PROBLEMS.items() if problem.group == g}
    by_task = dict(list(labelled.groupby("task")["preferred"]))
    rows = [
        (
            kinds.get(task, "other"),
            task,
            trf,
            sum(trf in c for c in chosen) / len(chosen),
            len(chosen),
        )
        for task in dict.fromkeys([*kinds, *map(str, by_task)])
        if (chosen := by_task.get(task)) is not None
        for trf in trfs
    ]
    return pd.DataFrame(rows, columns=["kind", "task", "trf", "share", "questions"])


def _heat_map(shares: pd.DataFrame, caveat: str) -> ReportTable:
    def row(kind: str, task: str, rows: pd.DataFrame) -> list[Cell]:
        means = rows.groupby("trf", sort=False)["share"].mean()
        count = rows.drop_duplicates("task")["questions"].sum()
        return [Cell(kind), Cell(task), *map(shaded, means), Cell(f"{count:,}")]

    blocks = [
        [
            row(str(kind), "all", of_kind),
            *(row("", task_title(str(t)), rows) for t, rows in of_kind.groupby("task", sort=False)),
        ]
        for kind, of_kind in shares.groupby("kind", sort=False)
    ]
    note = (
        "The percentage of probe questions on which each TRF has the highest GRE. Ties count for "
        "each TRF, and a question that no TRF got right counts for none."
    )
    note += caveat + "".join(f" {_GROUPS[k]}" for k in shares["kind"].unique() if k in _GROUPS)
    head = ["kind", "task", *shares["trf"].unique(), "questions"]
    return ReportTable("preferences", "Preferred TRFs", note, head, blocks, shares, words=2)


def _rankings(models: Mapping[str, pd.DataFrame], caveat: str) -> ReportTable:
    frames = [shares.assign(model=name) for name, shares in models.items()]
    data = pd.concat(frames, ignore_index=True)
    data["rank"] = data.groupby(["model", "task"])["share"].rank("min", ascending=False)
    places = max(1, int((data["share"] > 0).groupby([data["model"], data["task"]]).sum().max()))

    def row(rows: pd.DataFrame) -> list[Cell]:
        ranked = rows[rows["share"] > 0].sort_values("share", ascending=False, kind="stable")
        cells = [
            Cell(f"{trf} {percent(share)}", best=has_picture(trf))
            for trf, share in zip(ranked["trf"], ranked["share"], strict=True)
        ] or [Cell("none")]
        kind, task, model = rows[["kind", "task", "model"]].iloc[0]
        named = [Cell(kind), Cell(task_title(task)), Cell(model)]
        return [*named, *cells, *[Cell("")] * (places - len(cells))]

    blocks = [
        [
            row(rows)
            for _, of_task in of_kind.groupby("task", sort=False)
            for _, rows in of_task.groupby("model", sort=False)
        ]
        for _, of_kind in data.groupby("kind", sort=False)
    ]
    note = (
        "TRFs in order of how often they are preferred, in percent, at each experiment's own "
        "alpha. Those with a picture are bold, and those never preferred are left out."
    )
    head = ["kind", "task", "experiment", *map(str, range(1, places + 1))]
    return ReportTable("rankings", "Rankings", note + caveat, head, blocks, data, words=len(head))


def _agreement(ours: pd.DataFrame, others: Mapping[str, pd.DataFrame]) -> ReportTable:
    data = pd.DataFrame(
        [
            (name, kind, task, len(rows), _rank_correlation(rows["share_x"], rows["share_y"]))
            for name, theirs in others.items()
            for (kind, task), rows in ours.merge(theirs, on=["kind", "task", "trf"]).groupby(
                ["kind", "task"], sort=False
            )
        ],
        columns=["model", "kind", "task", "shared_trfs", "correlation"],
    )
    blocks = [
        [
            [*map(Cell, (name, kind, task_title(task), str(shared), number(correlation, "+.2f")))]
            for name, kind, task, shared, correlation in rows.itertuples(index=False)
        ]
        for _, rows in data.groupby("model", sort=False)
    ]
    note = (
        "Spearman's correlation between this model's ranking and the other's, over the TRFs that "
        "both probed. There is none where either model ranks them all alike."
    )
    head = ["against", "kind", "task", "shared TRFs", "correlation"]
    title = "Do the models agree?"
    return ReportTable("agreement", title, note, head, blocks, data, words=3)


def _rank_correlation(ours: "pd.Series[float]", theirs: "pd.Series[float]") -> float:
    return nan if min(ours.nunique(), theirs.nunique()) < 2 else ours.rank().corr(theirs.rank())
