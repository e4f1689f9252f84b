"""The most that can flow from one node to another along directed edges."""

from fractions import Fraction
from itertools import permutations

from dynamictrf.problems.answers import AT_MOST, Namer, Number, same_number, spell_number
from dynamictrf.problems.base import Problem
from dynamictrf.problems.graphs import ends, weighted_edges
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Question, SmallGraph, TaskInputs


class MaxFlow(Problem[float]):
    form = Number("flow", counted="unit", described=AT_MOST)
    weighted = True
    required = ("source", "target")
    directed = True
    graph_kind = "flow"
    answer_format = "number"
    answers = "one"
    group = "edge-weighted"

    def solution(self, question: Question, name: Namer = str) -> float:
        """Return the maximum flow, computed in exact decimals so that 0.1 + 0.2 is 0.3."""
        import networkx as nx

        graph: nx.DiGraph[int] = nx.DiGraph()
        graph.add_nodes_from(ends(question))
        for u, v, capacity in weighted_edges(question):
            exact = capacity if isinstance(capacity, int) else Fraction(str(capacity))
            graph.add_edge(u, v, capacity=exact)
        return float(nx.maximum_flow_value(graph, *ends(question)))

    def fault(self, question: Question, given: float, name: Namer = str) -> str | None:
        flow = self.reference(question)
        return None if same_number(given, flow) else f"the maximum flow is {spell_number(flow)}"

    def chance(self, question: Question) -> float:
        """Return the accuracy of guessing a whole number up to what can leave the source."""
        leaving = sum(w for u, _, w in weighted_edges(question) if u == question.source)
        return 1 / (int(leaving) + 1) if self.reference(question) % 1 == 0 else 0.0

    def generate(self, rng: SeededRandom, nodes: int, turn: int) -> tuple[Question, ...]:
        edges = rng.weighted(rng.edges(permutations(range(nodes), 2)))
        source, target, *_ = rng.shuffled(range(nodes))
        question = Question(
            "max_flow", SmallGraph(nodes, edges), TaskInputs(source=source, target=target)
        )
        flow = self.solution(question)
        return (question.with_answer(spell_number(flow)),) if flow else ()

    def from_graph(self, question: Question, rng: SeededRandom, turn: int) -> tuple[Question, ...]:
        return tuple(q for q in super().from_graph(question, rng, turn) if self.solution(q))
