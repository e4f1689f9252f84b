"""The GITQA paper's Tables 2 to 5, from scored samples. Every average weighs the tasks equally."""

from collections.abc import Iterator, Sequence
from math import nan

import numpy as np
import pandas as pd

from dynamictrf.evaluation.bootstrap import Estimate, Resampler, estimate, unseen_share
from dynamictrf.evaluation.table import interval, percent
from dynamictrf.trfs.names import AUGMENTATIONS, gitqa_base

_WHO = ["model", "modality"]
_LEVELS = ("easy", "medium", "hard")


def paper_tables(scores: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """By title, each table that the scores have something for."""
    base = scores[_in_subset(scores, "base")]
    tables = {"Accuracy (%) by modality": _by_modality(base)} if len(base) else {}
    if base["difficulty"].notna().any():
        tables["Accuracy (%) by difficulty"] = _by_difficulty(base.dropna(subset="difficulty"))
    pictures = scores[scores["modality"] != "text"]
    subsets = [name for name in AUGMENTATIONS if _varied(pictures, name)]
    if subsets or pictures["tuned_on"].isin(["aug", *AUGMENTATIONS]).any():
        tables["Accuracy (%) by augmentation subset"] = _by_subset(pictures, subsets)
    if subsets:
        tables["Mean accuracy (%) by style"] = _by_style(pictures, subsets)
    return tables


def as_text(tables: dict[str, pd.DataFrame]) -> str:
    return "\n\n".join(f"{title}\n{rows.to_string(index=False)}" for title, rows in tables.items())


def mean_accuracy(rows: pd.DataFrame) -> Estimate:
    """The mean over tasks. Graphs are resampled, and one may be asked about in several tasks."""
    correct = rows["correct"].to_numpy(dtype=float)
    by_task = [np.where(rows["task"] == task, correct, nan) for task in rows["task"].unique()]
    resampler = Resampler(rows["graph_id"], np.random.default_rng(0))
    statistic = resampler.means(np.column_stack(by_task)).mean(axis=0)
    found = estimate(statistic, rows.groupby("task")["graph_id"].nunique().tolist())
    if not found.has_interval or found.value not in (0, 1):
        return found
    # Every resample of a perfect score is perfect, though other graphs might not be.
    doubt = unseen_share(rows["graph_id"].nunique())
    return Estimate(found.value, max(0, found.value - doubt), min(1, found.value + doubt))


def _by_modality(base: pd.DataFrame) -> pd.DataFrame:
    tasks = list(base["task"].unique())
    rows = [[*who, *_task_cells(own, tasks)] for who, own in _groups(base, _WHO)]
    samples = base.drop_duplicates("id")
    chances = samples.groupby("task")["chance"].mean()[tasks]
    sizes = samples["task"].value_counts()[tasks]
    reference = [
        ["chance", "", *map(percent, chances), percent(chances.mean()), ""],
        ["questions", "", *map("{:,}".format, sizes), "", ""],
    ]
    return pd.DataFrame(rows + reference, columns=[*_WHO, *tasks, "mean", "95% interval"])


def _by_difficulty(base: pd.DataFrame) -> pd.DataFrame:
    levels = dict.fromkeys([*_LEVELS, *base["difficulty"]])
    means = {
        "/".join(who): own.groupby(["task", "difficulty"])["correct"].mean()
        for who, own in _groups(base, _WHO)
    }
    present = set(zip(base["task"], base["difficulty"], strict=True))
    rows = [
        [task, level, *(percent(mean.get((task, level), nan)) for mean in means.values())]
        for task in base["task"].unique()
        for level in levels
        if (task, level) in present
    ]
    return pd.DataFrame(rows, columns=["task", "difficulty", *means])


def _by_subset(pictures: pd.DataFrame, subsets: Sequence[str]) -> pd.DataFrame:
    tasks = list(pictures["task"].unique())
    rows = [
        [*who, subset, *_task_cells(own[_in_subset(own, subset)], tasks)]
        for subset in ("base", *subsets)
        for who, own in _groups(pictures, [*_WHO, "tuned_on"])
    ]
    head = [*_WHO, "tuned on", "tested on", *tasks, "mean", "95% interval"]
    return pd.DataFrame(rows, columns=head)


def _by_style(pictures: pd.DataFrame, subsets: Sequence[str]) -> pd.DataFrame:
    groups = {"/".join(who): own for who, own in _groups(pictures, _WHO)}
    rows, tasks = [], pictures["task"].unique()
    for subset in subsets:
        varied = [own[_in_subset(own, subset)] for own in groups.values()]
        for value in AUGMENTATIONS[subset]:
            means = (own[own[subset] == value].groupby("task")["correct"].mean() for own in varied)
            cells = (percent(mean.reindex(tasks).mean(skipna=False)) for mean in means)
            rows.append([subset, str(value), *cells])
    return pd.DataFrame(rows, columns=["attribute", "value", *groups])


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
    """A mean that lacked a task could not be compared with the others, so there is none."""
    accuracies = rows.groupby("task")["correct"].mean().reindex(tasks)
    mean = mean_accuracy(rows) if accuracies.notna().all() else Estimate(nan)
    return [*map(percent, accuracies), percent(mean.value), interval(mean, scale=100)]
