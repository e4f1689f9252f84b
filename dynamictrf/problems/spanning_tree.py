"""The edges of least total weight that connect all the nodes."""

from math import fsum

from dynamictrf.problems.answers import EdgeSet, Namer, same_number
from dynamictrf.problems.base import NoAnswerError, Problem
from dynamictrf.problems.graphs import (
    closed_corners,
    spanning_forest,
    step_fault,
    step_weights,
    to_networkx,
    unknown_node_fault,
)
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Question

Edges = list[tuple[int, int]]


class SpanningTree(Problem[Edges]):
    form = EdgeSet("tree|mst")
    weighted = True
    answer_format = "edges"

    def solution(self, question: Question, name: Namer = str) -> Edges:
        import networkx as nx

        tree = nx.minimum_spanning_tree(to_networkx(question, weighted=True))
        if apart := set(tree) - nx.node_connected_component(tree, 0):
            raise NoAnswerError(
                f"The graph has no spanning tree, since no path joins {name(0)} and "
                f"{name(min(apart))}. Check whether an edge is missing."
            )
        return sorted((min(edge), max(edge)) for edge in tree.edges)

    def fault(self, question: Question, given: Edges, name: Namer = str) -> str | None:
        nodes = [node for edge in given for node in edge]
        steps = step_weights(question)
        if fault := unknown_node_fault(question, nodes) or step_fault(question, given, steps, name):
            return fault
        if len(spanning_forest(question.nodes, given)) < len(given):
            return "the edges make a cycle"
        if len(given) < question.nodes - 1:
            return "the edges do not connect all the nodes"
        weight, least = (
            fsum(map(steps.__getitem__, tree)) for tree in (given, self.reference(question))
        )
        if weight > least and not same_number(weight, least):
            return f"the tree weighs {weight:.12g}, and the lightest weighs {least:.12g}"
        return None

    def chance(self, question: Question) -> float:
        """Estimate the accuracy of picking at random as many edges as a tree has."""
        edges = [(u, v) for u, v, *_ in question.edges]
        return self.share_right(question, lambda rng: rng.shuffled(edges)[: question.nodes - 1])

    def from_graph(self, question: Question, rng: SeededRandom, turn: int) -> tuple[Question, ...]:
        """Add a few edges to a graph that is a tree, which would leave nothing to choose."""
        most = (question.nodes + 2) // 3 if len(question.edges) == question.nodes - 1 else 0
        edges = [*question.edges, *rng.weighted(closed_corners(question, rng, most))]
        return (question.with_graph(edges=tuple(rng.shuffled(edges))),)
