"""Order the nodes so that every edge points forward."""

from dataclasses import replace
from itertools import combinations
from statistics import fmean
from typing import cast

from dynamictrf.errors import UserError
from dynamictrf.problems.answers import Namer, Path
from dynamictrf.problems.base import NoAnswerError, Problem, by_model
from dynamictrf.problems.graphs import coverage_fault, forward, to_networkx
from dynamictrf.problems.phrasings import Asked, Phrasing, words
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Question

_TRIALS = 32
_NODES_SHOWN = 12
_ORDERING = words(
    """what which valid correct right feasible good all order ordering sequence take taken run
    done complete completed execute executed perform performed build built install installed
    process processed schedule scheduled list respects respecting satisfies so put for produce
    return must have happen compile compiled deploy deployed read study learn tackle start finish
    carry carried apply applied load loaded everything them how"""
)
_PHRASINGS = (
    Phrasing(
        r"topo(?:logical(?:ly)?)? ?(?:sort(?:ed|ing)?|order(?:ing)?)"
        r"|(?:sort|order|list) (?P<keep>.*)(?:topologically|by dependenc(?:y|ies)"
        r"|so(?: that)? (?:every |each |all )?(?:dependenc|prerequisite)\w+ comes? first)"
        r"|(?:what|which) (?:order(?:ing)?|sequence)\b(?! is| are| was)|order in which"
        r"|(?:valid|build|install|dependency|execution|correct|right) "
        r"(?:order(?:ing)?|sequence|schedule)\b|how (?:should|can|do) (?:i|we) (?:order|schedule)"
        r"|\border(?:ing)?\b(?=.* (?:dependenc|prerequisite))",
        (0,),
        _ORDERING | words("by"),
        any_plural=True,
        rank=7,
    ),
)


class TopologicalSort(Problem[list[int]]):
    form = Path()
    directed = True
    loops = True
    graph_kind = "order"
    answer_format = "path"
    group = "ordered"
    reading = "an order of the nodes in which every edge points forward"
    preferred = by_model(gpt=("set", "list", "dot"), gemini=("set", "list", "matrix"))
    phrasings = _PHRASINGS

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
        """The share of all orders that are valid. Counting is intractable, so this estimates."""
        rng = SeededRandom(question=question.id)
        return fmean(_share_along_one_order(question, rng) for _ in range(_TRIALS))

    def generate(self, rng: SeededRandom, nodes: int, turn: int) -> tuple[Question, ...]:
        edges = rng.edges(combinations(rng.shuffled(range(nodes)), 2))
        return (Question("topological_sort", nodes, tuple(edges)),) if edges else ()

    def from_graph(self, question: Question, rng: SeededRandom, turn: int) -> tuple[Question, ...]:
        return (replace(question, edges=forward(question, rng)),)

    def posed(self, question: Question, asked: Asked) -> Question:
        if not asked.graph.directed:
            raise UserError(
                "An order needs one-way edges, and this graph is undirected.\n"
                "If each edge runs from its first node to its second, pass --directed."
            )
        return question


def _share_along_one_order(question: Question, rng: SeededRandom) -> float:
    """Knuth's unbiased estimate: multiply the share of allowed choices at each step."""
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
