"""A question in the user's own words. No solver covers it: `grading` uses its known answers."""

from typing import NoReturn

from dynamictrf.problems.answers import Namer
from dynamictrf.problems.base import NoAnswerError, Problem
from dynamictrf.question import Question


class Own(Problem[object]):
    one_way = True
    answer_format = "free"

    def solution(self, question: Question, name: Namer = str) -> NoReturn:
        raise NoAnswerError("No solver covers this question.")

    def chance(self, question: Question) -> NoReturn:
        raise NoAnswerError("No solver covers this question.")

    def shows_weights(self, question: Question) -> bool:
        return any(len(edge) == 3 for edge in question.edges)
