"""The size of the largest matching between hosts, which are the first nodes, and tasks."""

from itertools import product
from typing import cast

from dynamictrf.errors import UserError
from dynamictrf.problems.base import Problem
from dynamictrf.problems.forms import Namer, Number
from dynamictrf.problems.graphs import to_networkx
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Question


class Matching(Problem[float]):
    form = Number()
    required = ("hosts",)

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

    def chance(self, question: Question) -> float:
        """The blind guess is a size from 1 to that of the smaller side."""
        return 1 / _smaller_side(question) if self.reference(question) else 0.0

    def rules(self, question: Question) -> dict[str, float]:
        return {"smaller side": float(_smaller_side(question) == self.reference(question))}

    def generate(self, rng: SeededRandom, nodes: int, turn: int) -> tuple[Question, ...]:
        hosts = rng.between(nodes // 3, nodes - nodes // 3)
        edges = rng.edges(product(range(hosts), range(hosts, nodes)))
        return (Question("matching", nodes, tuple(edges), hosts=hosts),) if edges else ()


def _hosts(question: Question) -> int:
    return cast("int", question.hosts)


def _smaller_side(question: Question) -> int:
    return min(_hosts(question), question.nodes - _hosts(question))
