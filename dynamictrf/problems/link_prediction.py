"""Is there a hidden edge between two nodes? Only the question knows."""

from dynamictrf.errors import UserError
from dynamictrf.problems.answers import Namer, YesNo
from dynamictrf.problems.base import Marks, NoAnswerError, Problem
from dynamictrf.problems.graphs import (
    ends,
    neighbours,
)
from dynamictrf.question import Question


class LinkPrediction(Problem[str]):
    form = YesNo("hidden edge|unknown edge|missing edge|hidden link")
    required = ("source", "target")
    answer_is_given = True
    answer_format = "yes_no"
    answers = "few"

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
