"""Putting a dataset's test samples to any reasoner, through its experiment's cache and ledger."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from dynamictrf.console import notice
from dynamictrf.engine.requests import Request
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import StoppedError, UserError
from dynamictrf.gita.dataset import Dataset, Sample
from dynamictrf.gita.plan import read_record
from dynamictrf.gita.settings import MODALITIES, Scope
from dynamictrf.problems import generation
from dynamictrf.problems.grading import chance
from dynamictrf.reasoners.local_files import check_local, sees_pictures
from dynamictrf.reasoners.providers import check_model
from dynamictrf.settings import Experiment
from dynamictrf.settings.model import Model
from dynamictrf.stages.grading import graded

_REPLY_COLUMNS = ["question_id", "trf", "text", "correct", "parsed", "finish", "output_tokens"]


class PartlyScoredError(StoppedError):
    """Calls are left. `scores` has the samples that were answered."""

    scores: pd.DataFrame


@dataclass(frozen=True)
class Exam:
    """One model, and what it is asked."""

    workspace: Workspace
    dataset: Dataset
    asked: list[tuple[Sample, str]]  # with the modality
    requests: list[Request]
    tuned_on: str

    def lend_pictures(self) -> None:
        """Put the dataset's own PNGs in the store, so that none is drawn again, or differently."""
        pictures = self.workspace.store.pictures
        missing = self.workspace.missing(self.requests)
        wanted = {request.prompt.picture for request in missing if request.prompt.picture}
        self.workspace.begin()
        for picture in wanted:
            if (file := self.dataset.folder / self.dataset.file_of(picture)).is_file():
                pictures.put(picture.identity, file.read_bytes())

    def scores(self) -> pd.DataFrame:
        """A row for each sample and modality, with its reply and the verdict."""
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


def set_exams(dataset: Dataset, experiments: Sequence[Experiment], scope: Scope) -> list[Exam]:
    """Check every model before any is asked."""
    names = [experiment.name for experiment in experiments]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UserError(f"Two experiments are named {twice[0]!r}. Give each its own `name`.")
    return [_exam(dataset, experiment, scope) for experiment in experiments]


def _exam(dataset: Dataset, experiment: Experiment, scope: Scope) -> Exam:
    model = _greedy(experiment.model)
    record = read_record(Path(model.adapter)) if model.adapter else None
    trained = record["trained_with"] if record else {}
    sees = model.provider != "local" or sees_pictures(model.name)
    usual = [trained["modality"]] if trained else MODALITIES if sees else ["text"]
    modalities = list(dict.fromkeys(scope.modalities or usual))
    if not sees and modalities != ["text"]:
        raise UserError(f"{model.name} reads only text. Evaluate it with --modality text.")
    if model.provider == "local":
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
        check_model(model)
    tuned_on = trained.get("subset", "unknown") if model.adapter else "-"
    return Exam(workspace, dataset, asked, requests, tuned_on)


def _greedy(model: Model) -> Model:
    if model.provider != "local" and model.temperature is None:
        notice(
            f"{model.name} is asked at its own default temperature, since some models refuse any "
            "other. For greedy replies, as in the paper, set model.temperature = 0."
        )
        return model
    return model.model_copy(update={"temperature": 0.0})


def _test_samples(dataset: Dataset, subset: str | None, scope: Scope) -> list[Sample]:
    samples = dataset.samples(split="test", subset=subset)
    if not samples:
        raise UserError(f"{dataset.folder} has no test samples. Build it from more questions.")
    if scope.per_task is None:
        return samples
    chosen = generation.sample((sample.question for sample in samples), scope.per_task, seed=0)
    ids = {question.id for question in chosen}
    return [sample for sample in samples if sample.question.id in ids]
