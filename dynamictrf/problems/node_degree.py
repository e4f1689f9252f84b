"""How many edges meet at a node, or leave it on one-way edges?"""

from dynamictrf.problems.answers import Namer, Number
from dynamictrf.problems.base import Problem
from dynamictrf.question import Question


class NodeDegree(Problem[float]):
    form = Number("degree", counted="neighbour|neighbor|edge")
    required = ("source",)
    one_way = True
    simple = True
    answer_format = "number"
    answers = "one"

    def solution(self, question: Question, name: Namer = str) -> float:
        ends = 1 if question.directed else 2
        return sum(question.source in edge[:ends] for edge in question.edges)

    def chance(self, question: Question) -> float:
        return 1 / question.nodes
