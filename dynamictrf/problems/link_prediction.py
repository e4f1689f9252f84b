"""Is there a hidden edge between two nodes? Only the question knows."""

from collections.abc import Collection

from dynamictrf.errors import UserError
from dynamictrf.problems.answers import Namer, YesNo
from dynamictrf.problems.base import Marks, NoAnswerError, Problem
from dynamictrf.problems.graphs import (
    ends,
    neighbours,
    pair_neighbourhood,
)
from dynamictrf.problems.phrasings import Asked, Phrasing, words
from dynamictrf.question import Question

_LINKING = words(
    """between and from edge link connection tie linked connected connect friends friend become
    form collaborate cite interact exist future whether if have hidden missing each other with"""
)
_PHRASINGS = (
    Phrasing(
        r"\b(?:likely|predict|probable|hidden|missing)\b|^(?:will|should)\b",
        (2,),
        _LINKING,
        yes_or_no=None,
        rank=3,
    ),
)


class LinkPrediction(Problem[str]):
    form = YesNo("hidden edge|unknown edge|missing edge|hidden link")
    required = ("source", "target")
    answer_is_given = True
    answer_format = "yes_no"
    answers = "few"
    reading = "whether a link between {source} and {target} is missing"
    phrasings = _PHRASINGS

    def validate(self, question: Question, name: Namer = str) -> None:
        super().validate(question, name)
        source, target = ends(question)
        if target in neighbours(question.nodes, question.edges)[source]:
            raise UserError(
                f"The edge {name(source)}-{name(target)} is already in the graph, so there is "
                "nothing to predict. Leave the asked link out of the edges."
            )

    def solution(self, question: Question, name: Namer = str) -> str:
        if question.answer is None:
            raise NoAnswerError("A link_prediction question needs `answer`: yes or no.")
        return self.reference(question)

    def chance(self, question: Question) -> float:
        return 0.5

    def rules(self, question: Question) -> dict[str, float]:
        source, target = ends(question)
        around = neighbours(question.nodes, question.edges)
        guess = "yes" if around[source] & around[target] else "no"
        return {"common neighbours": float(guess == self.reference(question))}

    def marks(self, question: Question) -> Marks:
        return Marks(outlined=ends(question), legend="link_picture")

    def shown(self, asked: Asked) -> list[Collection[int]]:
        return [pair_neighbourhood(asked)]
