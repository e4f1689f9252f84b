"""The GITQA paper's Tables 2 to 5, from scored samples. Every average weighs the tasks equally."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from dynamictrf.evaluation.bootstrap import Estimate, Resampler, estimate
from dynamictrf.evaluation.table import Cell, Table, interval, percent
from dynamictrf.trfs.names import AUGMENTATIONS, gitqa_base

_WHO = ["model", "modality"]
_LEVELS = ("easy", "medium", "hard")


def paper_tables(scores: pd.DataFrame) -> list[Table]:
    """Those that the scores have something for: difficulties, or more than one style."""
    base = scores[_in_subset(scores, "base")]
    tables = [_by_modality(base)]
    if base["difficulty"].notna().any():
        tables.append(_by_difficulty(base))
    pictures = scores[scores["modality"] != "text"]
    subsets = [name for name in AUGMENTATIONS if _varied(pictures, name)]
    if subsets or not pictures["tuned_on"].isin(["-", "base"]).all():
        tables.append(_by_subset(pictures, subsets))
    if subsets:
        tables.append(_by_style(pictures, subsets))
    return tables


def mean_accuracy(rows: pd.DataFrame) -> Estimate:
    """The mean over tasks. Graphs are resampled, and one may be asked about in several tasks."""
    correct = rows["correct"].to_numpy(dtype=float)
    by_task = [np.where(rows["task"] == task, correct, np.nan) for task in rows["task"].unique()]
    resampler = Resampler(rows["graph_id"], np.random.default_rng(0))
    statistic = resampler.means(np.column_stack(by_task)).mean(axis=0)
    return estimate(statistic, rows.groupby("task")["graph_id"].nunique().tolist())


def _by_modality(base: pd.DataFrame) -> Table:
    tasks = list(base["task"].unique())
    rows = [[*who, *_task_cells(own, tasks)] for who, own in _groups(base, _WHO)]
    samples = base.drop_duplicates("id")
    chances = samples.groupby("task")["chance"].mean()[tasks]
    sizes = samples["task"].value_counts()[tasks]
    reference = [
        ["chance", "", *map(percent, chances), percent(chances.mean()), ""],
        ["questions", "", *map("{:,}".format, sizes), "", ""],
    ]
    head = [*_WHO, *tasks, "mean", "95% interval"]
    return _table("modality", "Accuracy (%) by modality", head, [rows, reference], words=2)


def _by_difficulty(base: pd.DataFrame) -> Table:
    known = base[base["difficulty"].notna()]
    levels = dict.fromkeys([*_LEVELS, *known["difficulty"]])
    present = set(zip(known["task"], known["difficulty"], strict=True))
    columns = [(t, level) for t in known["task"].unique() for level in levels]
    columns = [column for column in columns if column in present]
    rows = [
        [*who, *map(percent, own.groupby(["task", "difficulty"])["correct"].mean()[columns])]
        for who, own in _groups(known, _WHO)
    ]
    head = [*_WHO, *(f"{task} {level}" for task, level in columns)]
    return _table("difficulty", "Accuracy (%) by difficulty", head, [rows], words=2)


def _by_subset(pictures: pd.DataFrame, subsets: Sequence[str]) -> Table:
    tasks = list(pictures["task"].unique())
    rows = [
        [*who, subset, *_task_cells(own[_in_subset(own, subset)], tasks)]
        for subset in ("base", *subsets)
        for who, own in _groups(pictures, [*_WHO, "tuned_on"])
    ]
    head = [*_WHO, "tuned on", "tested on", *tasks, "mean", "95% interval"]
    return _table("subset", "Accuracy (%) by augmentation subset", head, [rows], words=4)


def _by_style(pictures: pd.DataFrame, subsets: Sequence[str]) -> Table:
    groups, blocks = list(_groups(pictures, _WHO)), []
    for subset in subsets:
        means = [
            own[_in_subset(own, subset)].groupby([subset, "task"])["correct"].mean()
            for _, own in groups
        ]
        blocks.append(
            [
                [subset, str(value), *(percent(mean.xs(value).mean()) for mean in means)]
                for value in AUGMENTATIONS[subset]
            ]
        )
    head = ["attribute", "value", *(" ".join(who) for who, _ in groups)]
    return _table("style", "Mean accuracy (%) by style", head, blocks, words=2)


def _in_subset(rows: pd.DataFrame, subset: str) -> "pd.Series[bool]":
    """Whether a row's style is its task's base, apart from the attribute that `subset` varies."""
    bases = {task: gitqa_base(task) for task in rows["task"].unique()}
    same = [
        rows[name] == rows["task"].map({task: getattr(base, name) for task, base in bases.items()})
        for name in AUGMENTATIONS
        if name != subset
    ]
    return pd.concat(same, axis=1).all(axis=1)


def _varied(rows: pd.DataFrame, subset: str) -> bool:
    return bool((_in_subset(rows, subset) & ~_in_subset(rows, "base")).any())


def _groups(rows: pd.DataFrame, keys: list[str]) -> Iterator[tuple[list[str], pd.DataFrame]]:
    for who, own in rows.groupby(keys, sort=False):
        yield [str(part) for part in who], own


def _task_cells(rows: pd.DataFrame, tasks: list[str]) -> list[str]:
    accuracies, mean = rows.groupby("task")["correct"].mean()[tasks], mean_accuracy(rows)
    return [*map(percent, accuracies), percent(mean.value), interval(mean, scale=100)]


def _table(
    name: str, title: str, head: list[str], blocks: list[list[list[str]]], words: int
) -> Table:
    data = pd.DataFrame([row for block in blocks for row in block], columns=head)
    cells = [[[Cell(text) for text in row] for row in block] for block in blocks]
    return Table(name, title, "", head, cells, data, words=words)
