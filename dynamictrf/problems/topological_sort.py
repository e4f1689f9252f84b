"""Order the nodes so that every edge points forward."""

from itertools import combinations
from statistics import fmean
from typing import cast

from dynamictrf.problems.answers import Namer, Path
from dynamictrf.problems.base import NoAnswerError, Problem
from dynamictrf.problems.graphs import coverage_fault, forward, to_networkx
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Question, SmallGraph

_TRIALS = 32
_NODES_SHOWN = 12


class TopologicalSort(Problem[list[int]]):
    form = Path()
    directed = True
    graph_kind = "order"
    answer_format = "path"
    group = "ordered"

    def solution(self, question: Question, name: Namer = str) -> list[int]:
        import networkx as nx

        graph = cast("nx.DiGraph[int]", to_networkx(question))
        try:
            return list(nx.lexicographical_topological_sort(graph))
        except nx.NetworkXUnfeasible:
            cycle = [edge[0] for edge in nx.find_cycle(graph)]
        shown = [*map(name, cycle[:_NODES_SHOWN]), *["..."] * (len(cycle) > _NODES_SHOWN)]
        raise NoAnswerError(
            f"No order exists, because the graph has a cycle: {' -> '.join(shown)} -> {shown[0]}. "
            "Remove or reverse one of those edges."
        )

    def fault(self, question: Question, given: list[int], name: Namer = str) -> str | None:
        if fault := coverage_fault(question, given, name):
            return fault
        position = {node: index for index, node in enumerate(given)}
        for edge in question.edges:
            if position[edge[0]] >= position[edge[1]]:
                return f"node {name(edge[0])} must come before node {name(edge[1])}"
        return None

    def chance(self, question: Question) -> float:
        """Estimate the share of all orders that are valid, since counting them is intractable."""
        rng = SeededRandom(question=question.id)
        return fmean(_share_along_one_order(question, rng) for _ in range(_TRIALS))

    def generate(self, rng: SeededRandom, nodes: int, turn: int) -> tuple[Question, ...]:
        edges = rng.edges(combinations(rng.shuffled(range(nodes)), 2))
        return (Question("topological_sort", SmallGraph(nodes, tuple(edges))),) if edges else ()

    def from_graph(self, question: Question, rng: SeededRandom, turn: int) -> tuple[Question, ...]:
        return (question.with_graph(edges=forward(question, rng)),)


def _share_along_one_order(question: Question, rng: SeededRandom) -> float:
    """Return Knuth's unbiased estimate: the product of the shares of valid choices."""
    after: list[list[int]] = [[] for _ in range(question.nodes)]
    waiting = [0] * question.nodes
    for edge in question.edges:
        after[edge[0]].append(edge[1])
        waiting[edge[1]] += 1
    ready = [node for node, count in enumerate(waiting) if not count]
    share = 1.0
    for left in range(question.nodes, 0, -1):
        share *= len(ready) / left
        if share < 1e-9:
            return 0.0
        for node in after[ready.pop(rng.between(0, len(ready) - 1))]:
            waiting[node] -= 1
            if not waiting[node]:
                ready.append(node)
    return share
