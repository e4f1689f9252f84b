"""Building a GITQA folder: start it, draw what is missing, and write its tables."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from dynamictrf.console import counted, progress
from dynamictrf.errors import StoppedError, UserError, unknown
from dynamictrf.formats.question_files import read_questions, write_questions
from dynamictrf.formats.tables import replacing
from dynamictrf.gita.dataset import (
    MANIFEST,
    QUESTIONS,
    SPLITS,
    WORDING,
    Dataset,
    Manifest,
    Sample,
    split_of,
)
from dynamictrf.gita.exports import export
from dynamictrf.gita.settings import Build
from dynamictrf.question import Question
from dynamictrf.trfs.drawing import Drawer, DrawError
from dynamictrf.trfs.prompts import Presenter

_PICTURES_IN_HAND = 256


def chosen_questions(settings: Build) -> list[Question]:
    questions = read_questions(Path(settings.questions))
    levels = dict.fromkeys(question.difficulty for question in questions if question.difficulty)
    for level in settings.difficulties:
        if not levels:
            raise UserError(f"{settings.questions} gives no difficulties. Leave out --difficulty.")
        if level not in levels:
            raise UserError(unknown("difficulty", level, levels))
    wanted = settings.difficulties
    return [question for question in questions if not wanted or question.difficulty in wanted]


def check_folder(folder: Path) -> Manifest | None:
    """The manifest of an earlier build. A folder with anything else in it is refused."""
    if (folder / MANIFEST).exists():
        return Manifest.read(folder)
    if folder.is_file() or any(folder.glob("[!.]*")):
        raise UserError(f"{folder} holds something other than a GITQA dataset. Name a new folder.")
    return None


def start(
    questions: Sequence[Question], folder: Path, subset: str, wording: Path | None = None
) -> Dataset:
    """Claim the folder. Pictures of an earlier build stay, and are not drawn again."""
    Presenter(wording_file=wording)
    manifest = replace(check_folder(folder) or Manifest(subset), subset=subset, complete=False)
    manifest.write(folder)
    if wording:
        with replacing(folder / WORDING) as copy:
            copy.write_bytes(wording.read_bytes())
    else:
        (folder / WORDING).unlink(missing_ok=True)
    write_questions(questions, folder / QUESTIONS)
    return Dataset(folder, manifest, questions)


def draw_missing(dataset: Dataset, task: str, timeout_s: float = 30) -> int:
    """Draw a task's pictures on every core. Returns how many were new."""
    files = {dataset.folder / dataset.picture_file(s): s for s in dataset.samples(task=task)}
    missing = [(path, sample) for path, sample in files.items() if not path.exists()]
    if not missing:
        return 0
    with progress(f"Drawing {task}", len(missing)) as advance:
        failures = asyncio.run(_draw(dataset, iter(missing), timeout_s, advance))
    if failures:
        raise StoppedError(
            f"{counted(len(failures), f'{task} picture')} could not be drawn. {failures[0]}\n"
            "The others are saved. Run it again, with a longer --draw-timeout if time ran out."
        )
    return len(missing)


def finish(dataset: Dataset) -> pd.DataFrame:
    """Write the JSON and Parquet files. Returns the samples of each task, difficulty and split."""
    export(dataset)
    replace(dataset.manifest, complete=True).write(dataset.folder)
    rows = pd.DataFrame(
        (sample.question.task, sample.question.difficulty or "-", split_of(sample.question))
        for sample in dataset.samples()
    ).set_axis(["task", "difficulty", "split"], axis=1)
    counts = rows.groupby(["task", "difficulty"], sort=False)["split"].value_counts().unstack()
    counts = counts.reindex(columns=SPLITS).fillna(0).astype(int).rename_axis(columns=None)
    return counts.assign(samples=counts.sum(axis=1)).reset_index()


async def _draw(
    dataset: Dataset,
    missing: Iterator[tuple[Path, Sample]],
    timeout_s: float,
    advance: Callable[[int], None],
) -> list[str]:
    drawer, failures = Drawer(timeout_s=timeout_s), []

    async def work() -> None:
        for path, sample in missing:
            try:
                png = await drawer.draw(dataset.picture(sample))
                with replacing(path) as file:
                    file.write_bytes(png)
            except DrawError as error:
                failures.append(f"{sample.id}: {str(error).splitlines()[0]}")
            advance(1)

    try:
        await asyncio.gather(*(work() for _ in range(_PICTURES_IN_HAND)))
    finally:
        await drawer.close()
    return failures
