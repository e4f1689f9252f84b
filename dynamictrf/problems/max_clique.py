"""A largest set of nodes that all have an edge to each other."""

from itertools import combinations

from dynamictrf.problems.answers import Namer, NodeSet
from dynamictrf.problems.best_set import BestSet, largest_clique
from dynamictrf.problems.graphs import (
    step_fault,
    step_weights,
)
from dynamictrf.question import Question


class MaxClique(BestSet):
    form = NodeSet("clique")
    title = "maximum clique"

    def solution(self, question: Question, name: Namer = str) -> list[int]:
        return largest_clique(question)

    def breach(self, question: Question, nodes: set[int], name: Namer) -> str | None:
        return step_fault(question, combinations(sorted(nodes), 2), step_weights(question), name)
