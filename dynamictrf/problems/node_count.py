"""How many nodes does the graph have?"""

from dynamictrf.problems.answers import Namer, Number
from dynamictrf.problems.base import Problem
from dynamictrf.problems.graphs import neighbours
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Question


class NodeCount(Problem[float]):
    form = Number(counted="node|vertices")
    one_way = True
    answer_format = "number"
    answers = "one"

    def solution(self, question: Question, name: Namer = str) -> float:
        return question.nodes

    def chance(self, question: Question) -> float:
        """Return the accuracy of guessing a number up to twice the right one."""
        return 1 / (2 * question.nodes)

    def from_graph(self, question: Question, rng: SeededRandom, turn: int) -> tuple[Question, ...]:
        return () if self.states_size(question) else (question,)

    def states_size(self, question: Question) -> bool:
        """Tell whether the prompt must give the number of nodes, which is the answer.

        It must where some node has no edge, since a list of edges would leave that node out.
        """
        return not all(neighbours(question.nodes, question.edges))
