"""The path of least total weight between two nodes."""

from itertools import pairwise
from math import fsum

from dynamictrf.problems.base import NoAnswerError, Problem
from dynamictrf.problems.forms import Namer, Path, same_number
from dynamictrf.problems.graphs import (
    all_pairs,
    components,
    ends,
    unknown_node_fault,
    weighted_edges,
)
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Question


class ShortestPath(Problem[list[int]]):
    form = Path()
    weighted = True
    required = ("source", "target")

    def solution(self, question: Question, name: Namer = str) -> list[int]:
        import networkx as nx

        source, target = ends(question)
        graph: nx.Graph[int] = nx.Graph()
        graph.add_nodes_from((source, target))
        graph.add_weighted_edges_from(weighted_edges(question))
        try:
            return list(nx.dijkstra_path(graph, source, target))
        except nx.NetworkXNoPath:
            raise NoAnswerError(
                f"There is no path from {name(source)} to {name(target)}: they are in separate "
                "parts of the graph. Check the two nodes, and whether an edge is missing."
            ) from None

    def fault(self, question: Question, given: list[int], name: Namer = str) -> str | None:
        """Accept any minimum-weight path: ties are common with small integer weights."""
        source, target = ends(question)
        if fault := unknown_node_fault(question, given):
            return fault
        if (given[0], given[-1]) != (source, target):
            return f"the path must run from node {name(source)} to node {name(target)}"
        weights = {(u, v) if u < v else (v, u): w for u, v, w in weighted_edges(question)}
        for u, v in pairwise(given):
            if (u, v) not in weights and (v, u) not in weights:
                return f"{name(u)}-{name(v)} is not an edge"
        length, least = _length(given, weights), _length(self.reference(question), weights)
        if length > least and not same_number(length, least):
            return f"the path weighs {length:.12g}, and the shortest weighs {least:.12g}"
        return "the path visits a node twice" if len(set(given)) < len(given) else None

    def chance(self, question: Question) -> float:
        """The blind guess is one step, straight from the source to the target."""
        return float(self.fault(question, list(ends(question))) is None)

    def generate(self, rng: SeededRandom, nodes: int, turn: int) -> tuple[Question, ...]:
        edges = rng.edges(all_pairs(nodes))
        source, target, *_ = rng.shuffled(range(nodes))
        component = components(nodes, edges)
        if component[source] != component[target]:
            return ()
        return (Question("shortest_path", nodes, rng.weighted(edges), source, target),)


def _length(path: list[int], weights: dict[tuple[int, int], float]) -> float:
    return fsum(weights[(u, v) if u < v else (v, u)] for u, v in pairwise(path))
