"""The most edges that a shortest path between two nodes has."""

from collections.abc import Iterator

from dynamictrf.problems.answers import Namer, Number
from dynamictrf.problems.base import NoAnswerError, Problem
from dynamictrf.problems.graphs import to_networkx
from dynamictrf.problems.phrasings import (
    NODES,
    OF_THE_GRAPH,
    Asked,
    Phrasing,
    words,
)
from dynamictrf.question import Question

_PHRASING = Phrasing(
    r"(?:diameter|(?:length of the longest|how long is the longest) shortest path"
    rf"|longest shortest path length|(?:max(?:imum)?|largest|greatest) (?:eccentricity"
    rf"|number of (?:hops|steps) between any (?:two|pair of) {NODES}))"
    rf"{OF_THE_GRAPH.removesuffix('$')}(?: in (?:hops|edges|steps))?$",
    (0,),
    words("what how large big"),
)


class Diameter(Problem[float]):
    form = Number("diameter")
    max_nodes = 1000
    answer_format = "number"
    answers = "one"
    reading = "the most edges that a shortest path between two nodes has"
    phrasings = (_PHRASING,)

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

    def notes(self, asked: Asked) -> Iterator[str]:
        yield "The diameter is counted in edges, whatever they weigh."
