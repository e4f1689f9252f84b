"""How many triangles does the graph have?"""

from math import comb

from dynamictrf.problems.answers import Namer, Number
from dynamictrf.problems.base import Problem
from dynamictrf.problems.graphs import (
    closed_corners,
    neighbours,
)
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Question


class Triangles(Problem[float]):
    form = Number(counted="triangle")
    answer_format = "number"
    answers = "one"

    def solution(self, question: Question, name: Namer = str) -> float:
        edges = [(u, v) for u, v, *_ in question.edges if u != v]
        around = neighbours(question.nodes, edges)
        return sum(len(around[u] & around[v]) for u, v in edges) // 3

    def chance(self, question: Question) -> float:
        """Return the accuracy of guessing a number up to that of all triples."""
        return 1 / (1 + comb(question.nodes, 3))

    def from_graph(self, question: Question, rng: SeededRandom, turn: int) -> tuple[Question, ...]:
        """Add a few edges, or none, to a graph without triangles, such as a tree or a grid."""
        most = 0 if self.solution(question) else rng.between(0, question.nodes // 2)
        edges = rng.shuffled([*question.edges, *closed_corners(question, rng, most)])
        return (question.with_graph(edges=tuple(edges)),)
