"""What every router does, how it is fitted and loaded, and `router.json`, which holds it."""

import json
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from dynamictrf.errors import UserError, require_extra, unknown
from dynamictrf.gre import Outcomes
from dynamictrf.question import Question
from dynamictrf.settings.router import ROUTERS, RouterSettings
from dynamictrf.trfs.computed import DIRECT

if TYPE_CHECKING:  # Routing one question needs none, and it takes half a second to import.
    import pandas as pd

Array = NDArray[np.float64]

# A router is saved in the oldest format that holds it: 2 adds the text of own questions, and 3 the
# default objective.
FORMAT_VERSION = 3
FILE_NAME = "router.json"
NETWORK_FOLDER = "router-network"  # Only an encoder has one.


class UnavailableError(UserError):
    """A pretrained network is neither on this machine nor to be had from the hub."""


class Router(Protocol):
    @property
    def kind(self) -> str: ...

    def scores(self, questions: Sequence[Question], alpha: float | None = None) -> "pd.DataFrame":
        """Return a row per question and a column per TRF. The highest score is the choice.

        It follows the objective that it was trained for or, given `alpha`, GRE at that alpha.
        """
        ...

    def ranking(self, question: Question, alpha: float | None = None) -> dict[str, float]:
        """Return one question's `scores` by TRF, without importing pandas."""
        ...

    def unfamiliar(self, question: Question) -> str | None:
        """Say why the choice for this question deserves less trust, if it does."""
        ...

    def save(self, folder: Path) -> None: ...


class Trainer(Protocol):
    """Fits and loads one kind of router. A slow kind has `check` and `train` in place of `fit`."""

    def fit(self, outcomes: Outcomes, settings: RouterSettings) -> Router: ...

    def load(self, folder: Path, fields: Mapping[str, Any]) -> Router: ...


def trainer(kind: str, needed_by: str) -> Any:
    if extra := ROUTERS[kind].extra:
        require_extra(extra, needed_by)
    return resolve_name(f"dynamictrf.routers.{ROUTERS[kind].trainer}")


def fit_router(kind: str, outcomes: Outcomes, settings: RouterSettings) -> Router:
    """Fit a lookup or an outcome router on all the replies."""
    light: Trainer = trainer(kind, f"The {kind} router")
    return light.fit(require_replies(outcomes), settings)


def require_replies(outcomes: Outcomes) -> Outcomes:
    if not (asked := outcomes.population()).questions:
        raise UserError("There are no replies to train a router on. Probe some questions first.")
    return asked


def unseen_task(question: Question, tasks: Collection[str]) -> str | None:
    if question.task in tasks:
        return None
    return f"The router never saw the task {question.task!r}, and goes by all tasks together."


def choose(router: Router, questions: Sequence[Question], alpha: float | None = None) -> list[str]:
    return [str(trf) for trf in router.scores(questions, alpha).idxmax(axis=1)]


def best_routes(
    scores: "pd.DataFrame", questions: Sequence[Question], *, direct: bool
) -> dict[str, str]:
    """Return each question's best route by its id, and the next best where `direct` declines.

    Without `direct`, it is the best of the routes that call a model.
    """
    picks = scores.idxmax(axis=1)
    if DIRECT in scores and len(scores.columns) > 1:
        answered = np.array([direct and q.direct is not None for q in questions], bool)
        picks = picks.where(answered, scores.drop(columns=DIRECT).idxmax(axis=1))
    return dict(zip((question.id for question in questions), map(str, picks), strict=True))


def eligible(accuracy: Array, min_accuracy: float | None) -> NDArray[np.bool_]:
    """Mark the TRFs (last axis) that reach the floor or, where none does, the most accurate."""
    floor: Array = np.minimum(min_accuracy or 0.0, accuracy.max(axis=-1, keepdims=True))
    return accuracy >= floor


def floored(scores: Array, accuracy: Array, min_accuracy: float | None) -> Array:
    """Return the scores, with minus infinity for the TRFs that are not `eligible`."""
    return np.where(eligible(accuracy, min_accuracy), scores, -np.inf)


def write_manifest(folder: Path, kind: str, fields: dict[str, Any], version: int = 1) -> None:
    """Write `router.json`. Call this last, since a folder without it is not a router."""
    folder.mkdir(parents=True, exist_ok=True)
    version = FORMAT_VERSION if fields["alpha"] is None else version
    content = {"format_version": version, "kind": kind} | fields
    partial = folder / f"{FILE_NAME}.partial"
    partial.write_text(json.dumps(content, allow_nan=False, separators=(",", ":")), "utf-8")
    partial.replace(folder / FILE_NAME)


def load_router(folder: Path | str) -> Router:
    try:
        return _load(Path(folder))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"The router in {folder} is damaged ({type(error).__name__}: {error}).\n"
            "Copy it again, or train it again."
        ) from None


def _load(folder: Path) -> Router:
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
    if (kind := content["kind"]) not in ROUTERS:
        raise UserError(f"{folder}: {unknown('kind of router', str(kind), ROUTERS)}")
    loader: Trainer = trainer(kind, f"The {kind} router in {folder}")
    return loader.load(folder, content)
