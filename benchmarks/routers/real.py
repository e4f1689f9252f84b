"""The routers on recorded outcomes of real models, by cross-validation over graphs."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.routers.encoder import encoder_choices
from dynamictrf.gre import Outcomes
from dynamictrf.readers.outcome_files import read_outcomes
from dynamictrf.routers.base import choose, fit_router
from dynamictrf.settings.router import LIGHT_KINDS, PAPER_ALPHA, RouterSettings

FOLDS = SPLITS = 5


def load_models(data: Path) -> dict[str, Outcomes]:
    """Those that have every question in every form."""
    models = {
        path.name.removeprefix("outcomes-").removesuffix(".jsonl.gz"): Outcomes.from_samples(
            *read_outcomes(path)
        )
        for path in sorted(data.glob("outcomes-*.jsonl.gz"))
    }
    return {name: found for name, found in models.items() if found.samples.all(axis=None)}


def folds(outcomes: Outcomes, split: int) -> Iterator[tuple[Outcomes, Outcomes]]:
    graphs = _graphs(outcomes)
    shuffled = np.random.default_rng(split).permutation(sorted(set(graphs)))
    fold_of = graphs.map({graph: place % FOLDS for place, graph in enumerate(shuffled)})
    for fold in range(FOLDS):
        held = fold_of == fold
        yield outcomes.subset(held.index[~held]), outcomes.subset(held.index[held])


def cross_validate(outcomes: Outcomes) -> pd.DataFrame:
    """A row per question and split, with the share of right replies under each method."""
    return pd.concat(
        _scored(training, test).assign(split=split)
        for split in range(SPLITS)
        for training, test in folds(outcomes, split)
    )


def one_fold(outcomes: Outcomes, cache: Path, train: bool) -> pd.DataFrame | None:
    """The same for the first fold of the first split, with the encoder."""
    training, test = next(folds(outcomes, 0))
    choices = encoder_choices(training, list(test.questions.values()), cache, train)
    return _scored(training, test).assign(encoder=_right(test, choices)) if choices else None


def _scored(training: Outcomes, test: Outcomes) -> pd.DataFrame:
    # The files repeat some questions. Weighing them by their rows scores every recorded reply.
    table = test.accuracy.assign(
        task=test.tasks, graph=_graphs(test), weight=test.samples.max(axis=1)
    )
    for kind in LIGHT_KINDS:
        router = fit_router(kind, training, RouterSettings(alpha=PAPER_ALPHA))
        table[kind] = _right(test, choose(router, list(test.questions.values())))
    return table


def _right(test: Outcomes, choices: list[str]) -> np.ndarray:
    columns = test.accuracy.columns.get_indexer(choices)
    return test.accuracy.to_numpy()[np.arange(len(choices)), columns]


def _graphs(outcomes: Outcomes) -> pd.Series:
    return pd.Series({id_: question.graph_id for id_, question in outcomes.questions.items()})
