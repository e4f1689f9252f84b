"""A question in the user's own words, which no solver covers."""

from dynamictrf.problems.base import NoAnswerError, Problem
from dynamictrf.problems.forms import Namer
from dynamictrf.question import Question


class Own(Problem[str]):
    one_way = True
    loops = True
    answer_format = "free"

    def solution(self, question: Question, name: Namer = str) -> str:
        raise NoAnswerError("No solver covers this question.")

    def chance(self, question: Question) -> float:
        return 0.0

    def shows_weights(self, question: Question) -> bool:
        return any(len(edge) == 3 for edge in question.edges)
