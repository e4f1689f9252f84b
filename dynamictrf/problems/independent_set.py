"""A largest set of nodes with no edge among them."""

from dynamictrf.problems.answers import Namer, NodeSet
from dynamictrf.problems.best_set import BestSet, largest_independent_set
from dynamictrf.question import Question


class IndependentSet(BestSet):
    form = NodeSet("set")
    simple = True

    def solution(self, question: Question, name: Namer = str) -> list[int]:
        return largest_independent_set(question)

    def breach(self, question: Question, nodes: set[int], name: Namer) -> str | None:
        within = (edge for edge in question.edges if nodes.issuperset(edge[:2]))
        return next((f"{name(u)}-{name(v)} is an edge" for u, v, *_ in within), None)
