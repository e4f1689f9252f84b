"""How many edges does the graph have?"""

from math import comb

from dynamictrf.problems.answers import Namer, Number
from dynamictrf.problems.base import Problem
from dynamictrf.question import Question


class EdgeCount(Problem[float]):
    form = Number(counted="edge")
    one_way = True
    answer_format = "number"
    answers = "one"

    def solution(self, question: Question, name: Namer = str) -> float:
        return len(question.edges)

    def chance(self, question: Question) -> float:
        """Return the accuracy of guessing a number up to that of all pairs."""
        return 1 / (1 + comb(question.nodes, 2) * (2 if question.directed else 1))
