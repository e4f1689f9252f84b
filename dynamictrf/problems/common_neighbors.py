"""Which nodes have an edge to both of two nodes?"""

from dynamictrf.problems.answers import Namer, NodeSet
from dynamictrf.problems.base import Problem
from dynamictrf.problems.graphs import (
    ends,
    neighbours,
    set_fault,
)
from dynamictrf.question import Question


class CommonNeighbors(Problem[list[int]]):
    form = NodeSet("share an edge|neighbour|neighbor")
    required = ("source", "target")
    simple = True
    answer_format = "nodes"
    answers = "one"

    def solution(self, question: Question, name: Namer = str) -> list[int]:
        around, (source, target) = neighbours(question.nodes, question.edges), ends(question)
        return sorted(around[source] & around[target])

    def fault(self, question: Question, given: list[int], name: Namer = str) -> str | None:
        return set_fault(question, given, self.solution(question), name)

    def chance(self, question: Question) -> float:
        """Return the accuracy of tossing a coin for each other node."""
        return 0.5 ** (question.nodes - 2)
