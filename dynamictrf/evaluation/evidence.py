"""Everything that a report is made from."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from dynamictrf.evaluation.methods import Route
from dynamictrf.question import Question
from dynamictrf.settings import Experiment


@dataclass(frozen=True)
class Evidence:
    """`answers` has a row per question, label and sample: the graded replies, with a chain of
    calls folded into its last. A label, in the column `trf`, is a TRF or a baseline's own prompt.
    """

    experiment: Experiment
    sets: Mapping[str, Sequence[Question]]
    answers: pd.DataFrame
    asked: Mapping[str, int]  # How many answers each label should have.
    routes: Sequence[Route]
    chosen: str  # The kind of router that training chose.
    probed_tasks: Collection[str]
    preferences: Mapping[str, pd.DataFrame]  # By experiment, this one first.
    curve: pd.DataFrame = field(default_factory=pd.DataFrame)
    facts: Mapping[str, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()
