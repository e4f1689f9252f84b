"""The size of the largest matching between hosts, which are the first nodes, and tasks."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import product
from typing import cast

from dynamictrf.errors import UserError
from dynamictrf.problems.answers import MatchingSize, Namer, PairCount
from dynamictrf.problems.base import Problem, by_model
from dynamictrf.problems.graphs import breadth_first, neighbours, to_networkx
from dynamictrf.problems.phrasings import Asked, Phrasing, UserGraph, words
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Question

_PAIRING = words(
    """what size number to with between and at most once same time simultaneously their they want
    suitable job task partner slot shift role position room tutor mentor seat bipartite for how
    large big people staff up"""
)
_PHRASINGS = (
    Phrasing(
        r"(?:max(?:imum)?|largest|biggest)(?: possible| cardinality| size| bipartite)* matching"
        r"|(?:how many|(?:maximum|largest) number of) (?P<keep>[a-z]+s |people |staff )"
        r"(?:that |who )?can(?: i| we)? (?:(?:be )?(?:match|assign|pair|fill|staff|cover)(?:ed)?\b"
        r"|(?:get|be given)(?= an? ))"
        r"|(?:how many|(?:maximum|largest) number of) pairs(?: that)?(?: i| we)? can(?: i| we)? "
        r"(?:be )?(?:form(?:ed)?|ma[dk]e)"
        r"|^(?:match|assign|pair)(?: up)? as many (?=.* as possible)",
        (0,),
        _PAIRING | words("as"),
        any_plural=True,
        rank=8,
    ),
)


class Matching(Problem[float]):
    form = MatchingSize()
    required = ("hosts",)
    graph_kind = "matching"
    answer_format = "number"
    answers = "one"
    group = "perceptual"
    reading = "the largest number of pairs that share no node"
    preferred = by_model(gpt=("dot", "circo", "neato"), gemini=("fdp", "sfdp", "neato"))
    phrasings = _PHRASINGS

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
        """The blind guess is a size from 1 to that of the smaller side."""
        return 1 / _smaller_side(question) if self.reference(question) else 0.0

    def rules(self, question: Question) -> dict[str, float]:
        return {"smaller side": float(_smaller_side(question) == self.reference(question))}

    def generate(self, rng: SeededRandom, nodes: int, turn: int) -> tuple[Question, ...]:
        hosts = rng.between(nodes // 3, nodes - nodes // 3)
        edges = rng.edges(product(range(hosts), range(hosts, nodes)))
        return (Question("matching", nodes, tuple(edges), hosts=hosts),) if edges else ()

    def from_graph(self, question: Question, rng: SeededRandom, turn: int) -> tuple[Question, ...]:
        """Hosts are an even number of steps from a root. Edges within a side are dropped."""
        around = neighbours(question.nodes, question.edges)
        distance: dict[int, int] = {}
        for root in range(question.nodes):
            distance |= {} if root in distance else breadth_first(around, root)
        order = sorted(range(question.nodes), key=lambda node: distance[node] % 2)
        hosts = sum(steps % 2 == 0 for steps in distance.values())
        pairs = (sorted(map(order.index, (u, v))) for u, v, *_ in question.edges)
        edges = tuple((u, v) for u, v in pairs if u < hosts <= v)
        return (replace(question, edges=edges, hosts=hosts),)

    def why_unchecked(self, asked: Asked) -> str | None:
        if _one_side(asked.graph):
            return None
        return "The edges do not split the nodes into two sides, so a matching cannot be checked."

    def shown(self, asked: Asked) -> list[Collection[int]]:
        hosts = _one_side(asked.graph)
        return [hosts, set(range(len(asked.graph.names))) - hosts]

    def posed(self, question: Question, asked: Asked) -> Question:
        edges = dict.fromkeys((min(edge[:2]), max(edge[:2])) for edge in question.edges)
        return replace(question, edges=tuple(edges), hosts=len(_one_side(asked.graph)))

    def notes(self, asked: Asked) -> Iterator[str]:
        graph = asked.graph
        if both := {u for u, _ in graph.edges}.intersection(v for _, v in graph.edges):
            name = asked.quote(graph.names[min(both)])
            yield (
                f"A name at both ends of edges, such as {name}, is one node on one side. "
                "If each side is numbered on its own, give the two sides different names."
            )


def _hosts(question: Question) -> int:
    return cast("int", question.hosts)


def _smaller_side(question: Question) -> int:
    return min(_hosts(question), question.nodes - _hosts(question))


def _one_side(graph: UserGraph) -> set[int]:
    """One side of a bipartite graph, the file's first column if that is one; else nothing."""
    if graph.loops:
        return set()
    firsts = {u for u, _ in graph.edges}
    if firsts.isdisjoint(v for _, v in graph.edges):
        return firsts
    around = neighbours(len(graph.names), graph.edges)
    is_host: dict[int, bool] = {}
    for root in sorted(firsts):
        if root in is_host:
            continue
        is_host[root], reached = True, [root]
        for node in reached:
            for other in around[node]:
                if other not in is_host:
                    is_host[other] = not is_host[node]
                    reached.append(other)
                elif is_host[other] == is_host[node]:
                    return set()
    return {node for node, host in is_host.items() if host}
