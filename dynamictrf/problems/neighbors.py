"""Which nodes does an edge lead to from a node?"""

from dynamictrf.problems.answers import Namer, NodeSet
from dynamictrf.problems.base import Problem
from dynamictrf.problems.graphs import (
    set_fault,
    step_weights,
)
from dynamictrf.question import Question


class Neighbors(Problem[list[int]]):
    form = NodeSet("share an edge|neighbour|neighbor|successor")
    required = ("source",)
    one_way = True
    simple = True
    answer_format = "nodes"
    answers = "one"

    def solution(self, question: Question, name: Namer = str) -> list[int]:
        return sorted(v for u, v in step_weights(question) if u == question.source)

    def fault(self, question: Question, given: list[int], name: Namer = str) -> str | None:
        return set_fault(question, given, self.solution(question), name)

    def chance(self, question: Question) -> float:
        """Return the accuracy of tossing a coin for each other node."""
        return 0.5 ** (question.nodes - 1)
