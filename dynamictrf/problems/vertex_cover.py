"""A smallest set of nodes that holds an end of every edge."""

from dynamictrf.problems.answers import Namer, NodeSet
from dynamictrf.problems.best_set import BestSet, largest_independent_set
from dynamictrf.question import Question


class VertexCover(BestSet):
    form = NodeSet("cover")
    simple = True

    def solution(self, question: Question, name: Namer = str) -> list[int]:
        independent = largest_independent_set(question)
        return sorted(set(range(question.nodes)).difference(independent))

    def breach(self, question: Question, nodes: set[int], name: Namer) -> str | None:
        bare = (edge for edge in question.edges if nodes.isdisjoint(edge[:2]))
        return next((f"the edge {name(u)}-{name(v)} is not covered" for u, v, *_ in bare), None)
