"""Building a GITQA folder, with the two forms that other tools read: JSON and Parquet."""

import asyncio
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dynamictrf.console import counted, progress
from dynamictrf.errors import StoppedError, UserError, unknown
from dynamictrf.gita.dataset import (
    MANIFEST,
    QUESTIONS,
    SPLITS,
    WORDING,
    Dataset,
    GitqaSample,
    Manifest,
    split_of,
)
from dynamictrf.gita.settings import Build
from dynamictrf.question import Question
from dynamictrf.readers.question_files import read_questions, write_questions
from dynamictrf.readers.rows import replacing
from dynamictrf.trfs.pictures.drawing import Drawer, DrawError
from dynamictrf.trfs.prompts import Presenter

_DRAWINGS_AT_ONCE = 256

_JSON_NAMES = {"text": "Text_Only", "vision": "Vision_Only", "both": "Vision_Text"}
_ROW_GROUP = 256
_TEXT_COLUMNS = (
    *("id", "question_id", "graph_id", "task", "difficulty", "style"),
    *("graph", "description", "question", "answer_format", "answer"),
)
# The note makes the `datasets` library hand out pictures, not bytes.
_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in _TEXT_COLUMNS),
        ("image", pa.struct([("bytes", pa.binary()), ("path", pa.string())])),
    ],
    metadata={"huggingface": json.dumps({"info": {"features": {"image": {"_type": "Image"}}}})},
)


def chosen_questions(settings: Build) -> list[Question]:
    """Read the question file, and keep the difficulties that were asked for."""
    questions = read_questions(Path(settings.questions))
    if any(question.is_own for question in questions):
        raise UserError(
            f"{settings.questions} has questions of your own, and GITQA is made of built-in tasks. "
            "Remove the rows that have a `question`."
        )
    levels = dict.fromkeys(question.difficulty for question in questions if question.difficulty)
    for level in settings.difficulties:
        if not levels:
            raise UserError(f"{settings.questions} gives no difficulties. Leave out --difficulty.")
        if level not in levels:
            raise UserError(unknown("difficulty", level, levels))
    wanted = settings.difficulties
    return [question for question in questions if not wanted or question.difficulty in wanted]


def check_folder(folder: Path) -> Manifest | None:
    """Return the manifest of an earlier build, if any. Refuse a folder with other content."""
    if (folder / MANIFEST).exists():
        return Manifest.read(folder)
    if folder.is_file() or any(folder.glob("[!.]*")):
        raise UserError(f"{folder} holds something other than a GITQA dataset. Name a new folder.")
    return None


def start(
    questions: Sequence[Question], folder: Path, subset: str, wording: Path | None = None
) -> Dataset:
    """Begin a build by writing its manifest and questions. An earlier build's pictures stay."""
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
    missing: Iterator[tuple[Path, GitqaSample]],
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
        await asyncio.gather(*(work() for _ in range(_DRAWINGS_AT_ONCE)))
    finally:
        await drawer.close()
    return failures


def export(dataset: Dataset) -> None:
    """Write the samples as JSON and Parquet, in place of those of any earlier build."""
    folder = dataset.folder
    for split in SPLITS:
        earlier = [f"parquet/{split}-*.parquet"]
        earlier += [f"data/*/QA/{name}_{split}.json" for name in _JSON_NAMES.values()]
        for path in [path for pattern in earlier for path in folder.glob(pattern)]:
            path.unlink()
    with progress("Writing samples", len(dataset.samples())) as advance:
        for task in dataset.tasks:
            for split in SPLITS:
                samples = dataset.samples(split=split, task=task)
                files = [dataset.picture_file(sample).as_posix() for sample in samples]
                for modality, name in _JSON_NAMES.items():
                    path = folder / "data" / task / "QA" / f"{name}_{split}.json"
                    _write_json(path, dataset, list(zip(samples, files, strict=True)), modality)
                if samples:
                    path = folder / "parquet" / f"{split}-{task}.parquet"
                    _write_parquet(path, dataset, list(zip(samples, files, strict=True)))
                advance(len(samples))
    _write_card(folder)


def _write_json(
    path: Path, dataset: Dataset, samples: Sequence[tuple[GitqaSample, str]], modality: str
) -> None:
    """Write one modality's samples as conversations, in the format of GITQA's authors."""
    rows: dict[object, dict[str, Any]] = {}
    for sample, file in samples:
        prompt = dataset.prompt(sample, modality)
        turns = [
            {"from": "human", "value": ("<image>\n" if prompt.picture else "") + prompt.text},
            {"from": "gpt", "value": sample.answer},
        ]
        picture = {"image": file} if prompt.picture else {}
        # Without its picture, a question is the same in every style.
        key = sample.id if prompt.picture else sample.number
        rows.setdefault(key, {"id": sample.id, **picture, "conversations": turns})
    with replacing(path) as partial:
        lines = ",\n".join(json.dumps(row) for row in rows.values())
        partial.write_text(f"[\n{lines}\n]\n")


def _write_parquet(
    path: Path, dataset: Dataset, samples: Sequence[tuple[GitqaSample, str]]
) -> None:
    with replacing(path) as partial, pq.ParquetWriter(partial, _SCHEMA, compression="zstd") as out:
        for at in range(0, len(samples), _ROW_GROUP):
            rows = [_row(dataset, *pair) for pair in samples[at : at + _ROW_GROUP]]
            out.write_table(pa.Table.from_pylist(rows, _SCHEMA))


def _row(dataset: Dataset, sample: GitqaSample, file: str) -> dict[str, Any]:
    question = sample.question
    parts = dataset.presenter.parts(question, sample.trf("text"))
    return {
        "id": sample.id,
        "question_id": question.id,
        "graph_id": question.graph_id,
        "task": question.task,
        "difficulty": question.difficulty,
        "style": sample.style.name,
        "graph": json.dumps(question.to_row()),
        "description": parts.graph,
        "question": parts.question,
        "answer_format": parts.answer_format,
        "answer": question.answer,
        "image": {"bytes": (dataset.folder / file).read_bytes(), "path": file},
    }


def _write_card(folder: Path) -> None:
    """Write the dataset card, whose header tells `datasets.load_dataset` what to read."""
    lines = ["---", "configs:", "- config_name: default", "  data_files:"]
    for split in SPLITS:
        if any(folder.glob(f"parquet/{split}-*.parquet")):
            lines += [f"  - split: {split}", f"    path: parquet/{split}-*.parquet"]
    lines += ["---", "", "A GITQA dataset, written by `dynamictrf gitqa build`.", ""]
    with replacing(folder / "README.md") as partial:
        partial.write_text("\n".join(lines))
