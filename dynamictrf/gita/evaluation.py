"""Asking models a dataset's test samples, and making the GITQA paper's Tables 2 to 5.

Every average weighs the tasks equally.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from math import nan
from pathlib import Path

import numpy as np
import pandas as pd

from dynamictrf.console import notice
from dynamictrf.engine.requests import Request
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import StoppedError, UserError
from dynamictrf.evaluation.bootstrap import Estimate, Resampler, estimate, unseen_share
from dynamictrf.evaluation.table import interval, percent
from dynamictrf.gita.dataset import Dataset, GitqaSample
from dynamictrf.gita.plan import read_record
from dynamictrf.gita.settings import MODALITIES, SampleChoice
from dynamictrf.grading import chance
from dynamictrf.problems import generation
from dynamictrf.providers.local.files import check_local, sees_pictures
from dynamictrf.providers.opening import check_model
from dynamictrf.settings import Experiment
from dynamictrf.settings.model import Model
from dynamictrf.stages.probing import graded
from dynamictrf.trfs.names import AUGMENTATIONS, gitqa_base

KeyOf = Callable[[Model], str | None]

_REPLY_COLUMNS = ["question_id", "trf", "text", "correct", "parsed", "finish", "output_tokens"]

_MODEL_COLUMNS = ["model", "modality"]
_LEVELS = ("easy", "medium", "hard")


class PartlyScoredError(StoppedError):
    """The evaluation stopped early. `scores` has the samples that were answered."""

    scores: pd.DataFrame


@dataclass(frozen=True)
class ModelTest:
    """One model, and what it is asked."""

    workspace: Workspace
    dataset: Dataset
    asked: list[tuple[GitqaSample, str]]  # with the modality
    requests: list[Request]
    tuned_on: str

    def store_pictures(self) -> None:
        """Put the dataset's own PNGs in the store, so that none is drawn again, or differently."""
        pictures = self.workspace.store.pictures
        missing = self.workspace.missing(self.requests)
        wanted = {request.prompt.picture for request in missing if request.prompt.picture}
        self.workspace.begin()
        for picture in wanted:
            if (file := self.dataset.folder / self.dataset.file_of(picture)).is_file():
                pictures.put(picture.identity, file.read_bytes())

    def scores(self) -> pd.DataFrame:
        """Return a row for each sample and modality, with its reply and the verdict."""
        rows = pd.DataFrame(
            {
                "model": self.workspace.experiment.name,
                "tuned_on": self.tuned_on,
                "modality": modality,
                "id": sample.id,
                "question_id": sample.question.id,
                "graph_id": sample.question.graph_id,
                "task": sample.question.task,
                "difficulty": sample.question.difficulty,
                "trf": sample.trf(modality),
                "chance": chance(sample.question),
                **asdict(sample.style),
            }
            for sample, modality in self.asked
        )
        replies = graded(self.workspace, self.dataset.questions, self.requests, _REPLY_COLUMNS)
        return rows.merge(replies, on=["question_id", "trf"])


def plan_model_tests(
    dataset: Dataset,
    experiments: Sequence[Experiment],
    scope: SampleChoice,
    key_of: KeyOf = lambda _: None,
) -> list[ModelTest]:
    """Plan each model's requests, and check them all before any is asked.

    `key_of` reads a key that is kept in a Prefect block.
    """
    names = [experiment.name for experiment in experiments]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UserError(f"Two experiments are named {twice[0]!r}. Give each its own `name`.")
    return [_model_test(dataset, experiment, scope, key_of) for experiment in experiments]


def _model_test(
    dataset: Dataset, experiment: Experiment, scope: SampleChoice, key_of: KeyOf
) -> ModelTest:
    model = _greedy(experiment.model)
    record = read_record(Path(model.adapter)) if model.adapter else None
    trained = record["trained_with"] if record else {}
    sees = not model.local or sees_pictures(model.name)
    usual = [trained["modality"]] if trained else MODALITIES if sees else ["text"]
    modalities = list(dict.fromkeys(scope.modalities or usual))
    if not sees and modalities != ["text"]:
        raise UserError(f"{model.name} reads only text. Evaluate it with --modality text.")
    if model.local:
        check_local(model, needs_pictures=False)

    workspace = Workspace(experiment.model_copy(update={"model": model}))
    asked = [
        (sample, modality)
        for modality in modalities
        for sample in _test_samples(dataset, "base" if modality == "text" else scope.subset, scope)
    ]
    distinct = {(s.question.id, s.trf(modality)): (s, modality) for s, modality in asked}
    requests = [
        workspace.request(sample.question, trf, dataset.prompt(sample, modality), [0])
        for (_, trf), (sample, modality) in distinct.items()
    ]
    if workspace.missing(requests):
        check_model(model, key_of(model))
    tuned_on = trained.get("subset", "unknown") if model.adapter else "-"
    return ModelTest(workspace, dataset, asked, requests, tuned_on)


def _greedy(model: Model) -> Model:
    """Set the temperature to 0, except for an API model whose file sets none."""
    if not model.local and model.temperature is None:
        notice(
            f"{model.name} is asked at its own default temperature, since some models refuse any "
            "other. For greedy replies, as in the paper, set model.temperature = 0."
        )
        return model
    return model.model_copy(update={"temperature": 0.0})


def _test_samples(dataset: Dataset, subset: str | None, scope: SampleChoice) -> list[GitqaSample]:
    samples = dataset.samples(split="test", subset=subset)
    if not samples:
        raise UserError(f"{dataset.folder} has no test samples. Build it from more questions.")
    if scope.per_task is None:
        return samples
    chosen = generation.sample((sample.question for sample in samples), scope.per_task, seed=0)
    ids = {question.id for question in chosen}
    return [sample for sample in samples if sample.question.id in ids]


def paper_tables(scores: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return, by title, each of the paper's tables for which there are scores."""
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
    """Return the mean accuracy over tasks, with an interval from resampling graphs."""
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
    rows = [[*names, *_task_cells(group, tasks)] for names, group in _groups(base, _MODEL_COLUMNS)]
    samples = base.drop_duplicates("id")
    chances = samples.groupby("task")["chance"].mean()[tasks]
    sizes = samples["task"].value_counts()[tasks]
    reference = [
        ["chance", "", *map(percent, chances), percent(chances.mean()), ""],
        ["questions", "", *map("{:,}".format, sizes), "", ""],
    ]
    return pd.DataFrame(rows + reference, columns=[*_MODEL_COLUMNS, *tasks, "mean", "95% interval"])


def _by_difficulty(base: pd.DataFrame) -> pd.DataFrame:
    levels = dict.fromkeys([*_LEVELS, *base["difficulty"]])
    means = {
        "/".join(names): group.groupby(["task", "difficulty"])["correct"].mean()
        for names, group in _groups(base, _MODEL_COLUMNS)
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
        [*names, subset, *_task_cells(group[_in_subset(group, subset)], tasks)]
        for subset in ("base", *subsets)
        for names, group in _groups(pictures, [*_MODEL_COLUMNS, "tuned_on"])
    ]
    head = [*_MODEL_COLUMNS, "tuned on", "tested on", *tasks, "mean", "95% interval"]
    return pd.DataFrame(rows, columns=head)


def _by_style(pictures: pd.DataFrame, subsets: Sequence[str]) -> pd.DataFrame:
    groups = {"/".join(names): group for names, group in _groups(pictures, _MODEL_COLUMNS)}
    rows, tasks = [], pictures["task"].unique()
    for subset in subsets:
        varied = [group[_in_subset(group, subset)] for group in groups.values()]
        for value in AUGMENTATIONS[subset]:
            means = (
                group[group[subset] == value].groupby("task")["correct"].mean() for group in varied
            )
            cells = (percent(mean.reindex(tasks).mean(skipna=False)) for mean in means)
            rows.append([subset, str(value), *cells])
    return pd.DataFrame(rows, columns=["attribute", "value", *groups])


def _in_subset(rows: pd.DataFrame, subset: str) -> "pd.Series[bool]":
    """Mark the rows whose style is their task's base, but for the attribute `subset`."""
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
    for names, group in rows.groupby(keys, sort=False):
        yield [str(part) for part in names], group


def _task_cells(rows: pd.DataFrame, tasks: list[str]) -> list[str]:
    """Format each task's accuracy and the mean, which is left out if a task is missing."""
    accuracies = rows.groupby("task")["correct"].mean().reindex(tasks)
    mean = mean_accuracy(rows) if accuracies.notna().all() else Estimate(nan)
    return [*map(percent, accuracies), percent(mean.value), interval(mean, scale=100)]
