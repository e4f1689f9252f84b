"""Training and validation graphs. A graph's side is fixed, so it holds still as a probe grows."""

from dynamictrf.gre import Outcomes
from dynamictrf.question import Question


def is_validation(question: Question, share: float) -> bool:
    return int(question.graph_id[:8], 16) < share * 16**8


def split(outcomes: Outcomes, share: float) -> tuple[Outcomes, Outcomes]:
    """The training and the validation questions, less those that were never asked."""
    sides: tuple[list[str], list[str]] = ([], [])
    for id_, question in asked(outcomes).questions.items():
        sides[is_validation(question, share)].append(id_)
    return outcomes.subset(sides[False]), outcomes.subset(sides[True])


def asked(outcomes: Outcomes) -> Outcomes:
    return outcomes.subset(list(outcomes.samples.index[outcomes.samples.sum(axis=1) > 0]))
