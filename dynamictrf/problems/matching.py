"""The size of the largest matching between hosts, which are the first nodes, and tasks."""

from itertools import product
from typing import cast

from dynamictrf.errors import UserError
from dynamictrf.problems.answers import MatchingSize, Namer, PairCount
from dynamictrf.problems.base import Problem
from dynamictrf.problems.graphs import breadth_first, neighbours, to_networkx
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Question, SmallGraph, TaskInputs


class Matching(Problem[float]):
    form = MatchingSize()
    required = ("hosts",)
    graph_kind = "matching"
    answer_format = "number"
    answers = "one"
    group = "perceptual"

    def validate(self, question: Question, name: Namer = str) -> None:
        super().validate(question, name)
        hosts = _hosts(question)
        if not 0 < hosts < question.nodes:
            raise UserError(
                f"`hosts` is {hosts}, but {question.nodes} nodes must include a host and a task."
            )
        for u, v, *_ in question.edges:
            if (u < hosts) == (v < hosts):
                raise UserError(
                    f"The edge {name(u)}-{name(v)} joins two {'hosts' if u < hosts else 'tasks'}. "
                    f"Each edge must join one of the first {hosts} nodes to a later one."
                )

    def solution(self, question: Question, name: Namer = str) -> float:
        from networkx.algorithms.bipartite import hopcroft_karp_matching

        return len(hopcroft_karp_matching(to_networkx(question), range(_hosts(question)))) // 2

    def fault(self, question: Question, given: float, name: Namer = str) -> str | None:
        if isinstance(given, PairCount):
            edges = {frozenset(edge[:2]) for edge in question.edges}
            nodes = [node for pair in given.pairs for node in pair]
            if not edges.issuperset(map(frozenset, given.pairs)):
                return "one of the pairs is not an edge"
            if len(set(nodes)) < len(nodes):
                return "two of the pairs share a node"
        return super().fault(question, given, name)

    def chance(self, question: Question) -> float:
        """Return the accuracy of guessing a size from 1 to that of the smaller side."""
        return 1 / _smaller_side(question) if self.reference(question) else 0.0

    def rules(self, question: Question) -> dict[str, float]:
        return {"smaller side": float(_smaller_side(question) == self.reference(question))}

    def generate(self, rng: SeededRandom, nodes: int, turn: int) -> tuple[Question, ...]:
        hosts = rng.between(nodes // 3, nodes - nodes // 3)
        edges = rng.edges(product(range(hosts), range(hosts, nodes)))
        return (
            (Question("matching", SmallGraph(nodes, tuple(edges)), TaskInputs(hosts=hosts)),)
            if edges
            else ()
        )

    def from_graph(self, question: Question, rng: SeededRandom, turn: int) -> tuple[Question, ...]:
        """Make the graph bipartite by dropping the edges within a side.

        The hosts are the nodes an even number of steps from their component's root.
        """
        around = neighbours(question.nodes, question.edges)
        distance: dict[int, int] = {}
        for root in range(question.nodes):
            distance |= {} if root in distance else breadth_first(around, root)
        order = sorted(range(question.nodes), key=lambda node: distance[node] % 2)
        hosts = sum(steps % 2 == 0 for steps in distance.values())
        pairs = (sorted(map(order.index, (u, v))) for u, v, *_ in question.edges)
        edges = tuple((u, v) for u, v in pairs if u < hosts <= v)
        return (question.with_graph(edges=edges).with_inputs(hosts=hosts),)


def _hosts(question: Question) -> int:
    return cast("int", question.inputs.hosts)


def _smaller_side(question: Question) -> int:
    return min(_hosts(question), question.nodes - _hosts(question))
