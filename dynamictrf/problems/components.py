"""How many connected components does the graph have?"""

from itertools import pairwise

from dynamictrf.problems.answers import Namer, Number
from dynamictrf.problems.base import Problem
from dynamictrf.problems.graphs import (
    components,
    spanning_forest,
    to_networkx,
)
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Question

_MOST_CUT = 8


class Components(Problem[float]):
    form = Number(counted="component")
    answer_format = "number"
    answers = "one"

    def solution(self, question: Question, name: Namer = str) -> float:
        import networkx as nx

        return nx.number_connected_components(to_networkx(question))

    def chance(self, question: Question) -> float:
        return 1 / question.nodes

    def from_graph(self, question: Question, rng: SeededRandom, turn: int) -> tuple[Question, ...]:
        """Split the graph into regions grown from a few nodes, and drop the edges between them."""
        nodes = question.nodes
        roots = rng.shuffled(range(nodes))[: rng.between(1, min(_MOST_CUT, (nodes + 1) // 2))]
        forest = spanning_forest(nodes, [*pairwise(roots), *question.edges])[len(roots) - 1 :]
        region = components(nodes, forest)
        kept = tuple(edge for edge in question.edges if region[edge[0]] == region[edge[1]])
        return (question.with_graph(edges=kept),)
