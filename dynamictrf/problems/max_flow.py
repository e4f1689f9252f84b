"""The most that can flow from one node to another along directed edges."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import permutations

from dynamictrf.problems.answers import Namer, Number, same_number, spell_number
from dynamictrf.problems.base import Problem, by_model
from dynamictrf.problems.graphs import ends, weighted_edges
from dynamictrf.problems.phrasings import ENDS, GO, SEND, Asked, Phrasing, words
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Question

_SENT = r"(?:sent|shipped|pumped|pushed|moved|delivered|transferred|transported|carried)"
_FLOW = ENDS | words(
    """what value amount total rate get go through across per second minute hour day send pushed
    sent at most pipes roads"""
)
_PHRASINGS = (
    Phrasing(
        r"max(?:imum|imal)? ?(?:possible |total |rate of )?(?:flow|throughput)"
        r"|(?:largest|greatest) flow"
        r"|(?:how (?:much|many)|maximum amount(?: of)?|the most)"
        r"(?: (?!time|money|path|route|way|road|edge|link|node|hop|step|stop)\w+)?(?: per \w+)?"
        r"(?: that)?(?: i| we)? (?:can|could) "
        rf"(?:{GO}|be {_SENT}|(?:i |we |the network )?{SEND})\b",
        (2,),
        _FLOW,
        needs_nodes=True,
        rank=2,
    ),
)


class MaxFlow(Problem[float]):
    form = Number("flow", counted="unit")
    weighted = True
    required = ("source", "target")
    directed = True
    graph_kind = "flow"
    answer_format = "number"
    answers = "one"
    group = "edge-weighted"
    reading = "the most that can flow from {source} to {target}"
    preferred = by_model(gpt=("list", "set", "matrix"), gemini=("matrix", "list", "set"))
    phrasings = _PHRASINGS

    def solution(self, question: Question, name: Namer = str) -> float:
        """Capacities are taken as the decimals that the prompt shows, so 0.1 + 0.2 is 0.3."""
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
        """The blind guess is a whole number, up to what can leave the source."""
        leaving = sum(w for u, _, w in weighted_edges(question) if u == question.source)
        return 1 / (int(leaving) + 1) if self.reference(question) % 1 == 0 else 0.0

    def generate(self, rng: SeededRandom, nodes: int, turn: int) -> tuple[Question, ...]:
        edges = rng.weighted(rng.edges(permutations(range(nodes), 2)))
        source, target, *_ = rng.shuffled(range(nodes))
        question = Question("max_flow", nodes, edges, source, target)
        flow = self.solution(question)
        return (replace(question, answer=spell_number(flow)),) if flow else ()

    def from_graph(self, question: Question, rng: SeededRandom, turn: int) -> tuple[Question, ...]:
        return tuple(q for q in super().from_graph(question, rng, turn) if self.solution(q))

    def posed(self, question: Question, asked: Asked) -> Question:
        back = () if asked.graph.directed else [(v, u, w) for u, v, w in weighted_edges(question)]
        return replace(question, edges=(*question.edges, *back))

    def notes(self, asked: Asked) -> Iterator[str]:
        column = asked.graph.weight_name
        yield f"Capacities are from {asked.quote(column)}." if column else "Each capacity is 1."
        if not asked.graph.directed:
            yield "The graph is undirected, so each edge carries flow either way."
        if asked.graph.duplicates:
            yield "Where repeated rows are separate pipes, --parallel sum adds them up."
