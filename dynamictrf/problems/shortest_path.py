"""The path of least total weight between two nodes."""

from itertools import pairwise

from dynamictrf.problems.answers import Namer, Path, same_number
from dynamictrf.problems.base import NoAnswerError, Problem
from dynamictrf.problems.graphs import (
    all_pairs,
    components,
    ends,
    path_weight,
    step_fault,
    step_weights,
    to_networkx,
    unknown_node_fault,
)
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Question, SmallGraph, TaskInputs


class ShortestPath(Problem[list[int]]):
    form = Path()
    weighted = True
    required = ("source", "target")
    one_way = True
    answer_format = "path"
    group = "edge-weighted"

    def solution(self, question: Question, name: Namer = str) -> list[int]:
        import networkx as nx

        source, target = ends(question)
        try:
            return list(nx.dijkstra_path(to_networkx(question, weighted=True), source, target))
        except nx.NetworkXNoPath:
            why = (
                " that follows the edges' directions. If they run both ways, pass --undirected."
                if question.directed
                else ": they are in separate parts of the graph. Check the two nodes, and whether "
                "an edge is missing."
            )
        raise NoAnswerError(f"There is no path from {name(source)} to {name(target)}{why}")

    def fault(self, question: Question, given: list[int], name: Namer = str) -> str | None:
        """Accept any minimum-weight path: ties are common with small integer weights."""
        source, target = ends(question)
        if fault := unknown_node_fault(question, given):
            return fault
        if (given[0], given[-1]) != (source, target):
            return f"the path must run from node {name(source)} to node {name(target)}"
        weights = step_weights(question)
        if fault := step_fault(question, pairwise(given), weights, name):
            return fault
        length, least = (path_weight(path, weights) for path in (given, self.reference(question)))
        if length > least and not same_number(length, least):
            return f"the path weighs {length:.12g}, and the shortest weighs {least:.12g}"
        return "the path visits a node twice" if len(set(given)) < len(given) else None

    def chance(self, question: Question) -> float:
        """Return the accuracy of guessing one step, straight from the source to the target."""
        return float(self.fault(question, list(ends(question))) is None)

    def generate(self, rng: SeededRandom, nodes: int, turn: int) -> tuple[Question, ...]:
        edges = rng.edges(all_pairs(nodes))
        source, target, *_ = rng.shuffled(range(nodes))
        component = components(nodes, edges)
        if component[source] != component[target]:
            return ()
        return (
            Question(
                "shortest_path",
                SmallGraph(nodes, rng.weighted(edges)),
                TaskInputs(source=source, target=target),
            ),
        )
