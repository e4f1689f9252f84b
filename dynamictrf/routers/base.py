"""What every router does, its accuracy floor, and `router.json`, which holds its numbers."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dynamictrf.errors import UserError
from dynamictrf.question import Question

Array = NDArray[np.float64]

FORMAT_VERSION = 1
FILE_NAME = "router.json"
NETWORK_FOLDER = "router-network"  # Only an encoder has one.


class Router(Protocol):
    @property
    def kind(self) -> str: ...

    def scores(self, questions: Sequence[Question], alpha: float | None = None) -> pd.DataFrame:
        """A row per question, in order, and a column per TRF. The highest score is the choice.

        Without `alpha`, the one that the router was trained with applies.
        """
        ...

    def unfamiliar(self, question: Question) -> str | None:
        """Say why the choice for this question deserves less trust, if it does."""
        ...

    def save(self, folder: Path) -> None: ...


def unseen_task(question: Question, tasks: Collection[str]) -> str | None:
    if question.task in tasks:
        return None
    return f"The router never saw the task {question.task!r}, and goes by all tasks together."


def choose(router: Router, questions: Sequence[Question], alpha: float | None = None) -> list[str]:
    return [str(trf) for trf in router.scores(questions, alpha).idxmax(axis=1)]


def eligible(accuracy: Array, min_accuracy: float | None) -> NDArray[np.bool_]:
    """The TRFs (last axis) that reach the floor or, where none does, the most accurate."""
    floor: Array = np.minimum(min_accuracy or 0.0, accuracy.max(axis=-1, keepdims=True))
    return accuracy >= floor


def floored(scores: Array, accuracy: Array, min_accuracy: float | None) -> Array:
    return np.where(eligible(accuracy, min_accuracy), scores, -np.inf)


def write_manifest(folder: Path, kind: str, fields: dict[str, Any]) -> None:
    """Call this last: a folder without a manifest is not a router."""
    folder.mkdir(parents=True, exist_ok=True)
    content = {"format_version": FORMAT_VERSION, "kind": kind} | fields
    partial = folder / f"{FILE_NAME}.partial"
    partial.write_text(json.dumps(content, allow_nan=False, separators=(",", ":")), "utf-8")
    partial.replace(folder / FILE_NAME)


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / FILE_NAME
    if not path.is_file():
        raise UserError(
            f"{folder} is not a router's folder: it has no {FILE_NAME}.\n"
            "Make one with: dynamictrf fit OUTCOMES --out DIR"
        )
    content: dict[str, Any] = json.loads(path.read_bytes())
    if content["format_version"] > FORMAT_VERSION:
        raise UserError(
            f"The router in {folder} has format version {content['format_version']}, and this "
            f"release reads up to {FORMAT_VERSION}.\nUpgrade dynamictrf to use it."
        )
    return content
