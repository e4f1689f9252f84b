"""Which class does a node have? Only the question knows."""

from statistics import multimode
from typing import cast

from dynamictrf.errors import UserError
from dynamictrf.problems.answers import Class, Namer
from dynamictrf.problems.base import Marks, NoAnswerError, NodeData, Problem
from dynamictrf.problems.graphs import (
    neighbours,
)
from dynamictrf.question import Question


class NodeClassification(Problem[int]):
    form = Class()
    required = ("target", "labels")
    answer_is_given = True
    answer_format = "class"
    answers = "few"

    def validate(self, question: Question, name: Namer = str) -> None:
        super().validate(question, name)
        labels, target = question.inputs.labels or (), cast("int", question.target)
        if len(labels) != question.nodes:
            raise UserError(
                f"`labels` has {len(labels)} entries. Give one for each of the {question.nodes} "
                "nodes, with null where the class is hidden."
            )
        if min(_shown(question), default=0) < 0:
            raise UserError(
                f"`labels` has {min(_shown(question))}. Number the classes from 0, "
                "with null where the class is hidden."
            )
        if labels[target] is not None:
            raise UserError(
                f"`labels` shows the class of the target, node {name(target)}. Make it null."
            )

    def solution(self, question: Question, name: Namer = str) -> int:
        if question.answer is None:
            raise NoAnswerError("A node_classification question needs `answer`, such as Class 2.")
        return self.reference(question)

    def chance(self, question: Question) -> float:
        """Return the accuracy of guessing a class up to the highest shown, among two at least."""
        classes = max([1, *_shown(question)]) + 1
        return 1 / classes if self.reference(question) < classes else 0.0

    def rules(self, question: Question) -> dict[str, float]:
        """Score the majority vote of the neighbours' classes. A tie earns its share.

        If no neighbour has a class, every class that is shown votes.
        """
        labels = question.inputs.labels or ()
        near = neighbours(question.nodes, question.edges)[cast("int", question.target)]
        votes = [labels[node] for node in near if labels[node] is not None]
        winners = multimode(votes or _shown(question))
        score = (self.reference(question) in winners) / len(winners) if winners else None
        return {"neighbours' majority": self.chance(question) if score is None else score}

    def marks(self, question: Question) -> Marks:
        target, known = cast("int", question.target), _known_classes(question)
        captions = {node: f"Class {label}" for node, label in known.items()} | {target: "Class ?"}
        return Marks(captions, known, (target,), "classes_picture")

    def node_data(self, question: Question, *, in_text: bool) -> NodeData | None:
        rows = [{"u": node, "label": label} for node, label in _known_classes(question).items()]
        return ("classes", rows) if in_text else None


def _shown(question: Question) -> list[int]:
    return [label for label in question.inputs.labels or () if label is not None]


def _known_classes(question: Question) -> dict[int, int]:
    """Return the classes to show: never the target's, even where a question file gives it."""
    labels = enumerate(question.inputs.labels or ())
    return {node: label for node, label in labels if label is not None and node != question.target}
