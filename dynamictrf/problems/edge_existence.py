"""Is there an edge between two nodes?"""

from dynamictrf.problems.answers import Namer, YesNo
from dynamictrf.problems.base import Problem
from dynamictrf.problems.graphs import (
    ends,
    step_weights,
    to_networkx,
)
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Question


class EdgeExistence(Problem[str]):
    form = YesNo("direct edge|edge|link")
    required = ("source", "target")
    one_way = True
    answer_format = "yes_no"
    answers = "few"

    def solution(self, question: Question, name: Namer = str) -> str:
        return "yes" if ends(question) in step_weights(question) else "no"

    def chance(self, question: Question) -> float:
        return 0.5

    def from_graph(self, question: Question, rng: SeededRandom, turn: int) -> tuple[Question, ...]:
        """Ask a "yes" and a "no" about one source. Every other one-way "no" is an edge reversed."""
        graph = to_networkx(question)
        source, target, *_ = rng.choice(question.edges)
        if not question.directed:
            source, target = rng.shuffled((source, target))
        apart = [node for node in graph if node != source and node not in graph[source]]
        behind = [node for node in apart if turn % 2 and source in graph[node]]
        linked = [node for node in apart if graph.degree[node]]
        if not apart:
            return ()
        return (
            question.with_inputs(source=source, target=target),
            question.with_inputs(source=source, target=rng.choice(behind or linked or apart)),
        )
