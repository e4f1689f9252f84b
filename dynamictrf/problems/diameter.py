"""The most edges that a shortest path between two nodes has."""

from dynamictrf.problems.answers import Namer, Number
from dynamictrf.problems.base import NoAnswerError, Problem
from dynamictrf.problems.graphs import to_networkx
from dynamictrf.question import Question


class Diameter(Problem[float]):
    form = Number("diameter")
    max_nodes = 1000
    answer_format = "number"
    answers = "one"

    def solution(self, question: Question, name: Namer = str) -> float:
        import networkx as nx

        graph = to_networkx(question)
        if apart := set(graph) - nx.node_connected_component(graph, 0):
            raise NoAnswerError(
                f"The graph has no diameter, since no path joins {name(0)} and {name(min(apart))}. "
                "Check whether an edge is missing."
            )
        return nx.diameter(graph, usebounds=True)

    def chance(self, question: Question) -> float:
        return 1 / max(1, question.nodes - 1)
