"""The round trip of least total weight that visits every node exactly once."""

from itertools import pairwise

from dynamictrf.problems.answers import Namer, Path, same_number
from dynamictrf.problems.base import NoAnswerError, Problem
from dynamictrf.problems.graphs import (
    coverage_fault,
    greedy_tour,
    missing_steps,
    path_weight,
    step_fault,
    step_weights,
)
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Question


class TravellingSalesman(Problem[list[int]]):
    form = Path()
    weighted = True
    one_way = True
    optional = ("source",)
    max_nodes = 15
    answer_format = "tour"
    title = "TSP"

    def solution(self, question: Question, name: Namer = str) -> list[int]:
        """Find a lightest tour by the Held-Karp algorithm.

        It keeps the lightest path through each set of nodes, for each last node.
        """
        start, steps = question.source or 0, step_weights(question)
        onward = [
            [(v, 1 << v, w) for (u, v), w in steps.items() if u == node]
            for node in range(question.nodes)
        ]
        paths: dict[tuple[int, int], tuple[float, tuple[int, ...]]] = {
            (1 << start, start): (0, (start,))
        }
        for _ in range(question.nodes - 1):
            shorter, paths = paths, {}
            for (visited, last), (length, path) in shorter.items():
                for node, bit, weight in onward[last]:
                    if not visited & bit:
                        known = paths.get(key := (visited | bit, node))
                        if not known or length + weight < known[0]:
                            paths[key] = length + weight, (*path, node)
        tours = [
            (length + steps[last, start], path)
            for (_, last), (length, path) in paths.items()
            if (last, start) in steps
        ]
        if not tours or question.nodes < 3:
            raise NoAnswerError(
                "The graph has no round trip along its edges that visits every node exactly once."
            )
        return [*min(tours)[1], start]

    def fault(self, question: Question, given: list[int], name: Namer = str) -> str | None:
        tour, steps = closed(given), step_weights(question)
        if fault := coverage_fault(question, tour[:-1], name):
            return fault
        if question.source is not None and tour[0] != question.source:
            return f"the tour must start at node {name(question.source)}"
        if fault := step_fault(question, pairwise(tour), steps, name):
            return fault
        length, least = (
            path_weight(closed(each), steps) for each in (tour, self.reference(question))
        )
        if length > least and not same_number(length, least):
            return f"the tour weighs {length:.12g}, and the shortest weighs {least:.12g}"
        return None

    def chance(self, question: Question) -> float:
        """Estimate the accuracy of visiting the nodes in a random order."""
        start = question.source or 0
        others = [node for node in range(question.nodes) if node != start]
        return self.share_right(question, lambda rng: [start, *rng.shuffled(others)])

    def from_graph(self, question: Question, rng: SeededRandom, turn: int) -> tuple[Question, ...]:
        """Walk a greedy round trip, and add an edge wherever it gets stuck."""
        added = rng.weighted(missing_steps(question, closed(greedy_tour(question, rng))))
        return (question.with_graph(edges=tuple(rng.shuffled([*question.edges, *added]))),)

    def wording_key(self, question: Question) -> str:
        return question.task if question.source is None else f"{question.task}_from"


def closed(order: list[int]) -> list[int]:
    """Return a tour that ends at its start, since a reply may leave the return unsaid."""
    return order if len(order) > 1 and order[0] == order[-1] else [*order, *order[:1]]
