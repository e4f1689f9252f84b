"""A dataset in the two forms that other tools read: the GITA authors' JSON, and Parquet."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dynamictrf.console import progress
from dynamictrf.formats.tables import replacing
from dynamictrf.gita.dataset import SPLITS, Dataset, Sample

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


def export(dataset: Dataset) -> None:
    """Replace the files of any earlier build."""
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
    path: Path, dataset: Dataset, samples: Sequence[tuple[Sample, str]], modality: str
) -> None:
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


def _write_parquet(path: Path, dataset: Dataset, samples: Sequence[tuple[Sample, str]]) -> None:
    with replacing(path) as partial, pq.ParquetWriter(partial, _SCHEMA, compression="zstd") as out:
        for at in range(0, len(samples), _ROW_GROUP):
            rows = [_row(dataset, *pair) for pair in samples[at : at + _ROW_GROUP]]
            out.write_table(pa.Table.from_pylist(rows, _SCHEMA))


def _row(dataset: Dataset, sample: Sample, file: str) -> dict[str, Any]:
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
    """The header tells `datasets.load_dataset(folder)` which files to read."""
    lines = ["---", "configs:", "- config_name: default", "  data_files:"]
    for split in SPLITS:
        if any(folder.glob(f"parquet/{split}-*.parquet")):
            lines += [f"  - split: {split}", f"    path: parquet/{split}-*.parquet"]
    lines += ["---", "", "A GITQA dataset, written by `dynamictrf gitqa build`.", ""]
    with replacing(folder / "README.md") as partial:
        partial.write_text("\n".join(lines))
