"""Is there a path between two nodes?"""

from dynamictrf.problems.answers import Namer, YesNo
from dynamictrf.problems.base import Problem
from dynamictrf.problems.graphs import (
    all_pairs,
    breadth_first,
    components,
    ends,
    neighbours,
    to_networkx,
)
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import KnownAnswer, Question, SmallGraph, TaskInputs


class Connectivity(Problem[str]):
    form = YesNo(
        "path|route", yes="connected|in the same", no="disconnected|in separate|in different"
    )
    required = ("source", "target")
    one_way = True
    answer_format = "yes_no"
    answers = "few"
    group = "perceptual"

    def solution(self, question: Question, name: Namer = str) -> str:
        import networkx as nx

        return "yes" if nx.has_path(to_networkx(question), *ends(question)) else "no"

    def chance(self, question: Question) -> float:
        return 0.5

    def generate(self, rng: SeededRandom, nodes: int, turn: int) -> tuple[Question, ...]:
        """Draw a "yes" and a "no" with equal numbers of nodes and edges.

        Every other "yes" has several components too, so that their number gives nothing away.
        """
        parts = rng.between(2, 3) if nodes >= 9 else 2
        apart = rng.edges(_pairs_within_parts(rng, nodes, parts))
        allowed = _pairs_within_parts(rng, nodes, parts) if turn % 2 else all_pairs(nodes)
        joined = rng.shuffled(allowed)[: len(apart)]
        if not apart:
            return ()
        return _ask(rng, nodes, joined, connected=True), _ask(rng, nodes, apart, connected=False)

    def from_graph(self, question: Question, rng: SeededRandom, turn: int) -> tuple[Question, ...]:
        """Cut one region off from the rest, and ask a "yes" and a "no" about the result.

        The edges out of the region are dropped or, if they are one-way, turned inward.
        """
        import networkx as nx

        around = neighbours(question.nodes, question.edges)
        near = list(breadth_first(around, rng.choice(question.edges)[0]))
        region = set(near[: rng.between(max(1, question.nodes // 3), question.nodes // 2)])
        edges = tuple(
            (v, u) if u in region and v not in region else (u, v)
            for u, v, *_ in question.edges
            if question.directed or (u in region) == (v in region)
        )
        question = question.with_graph(edges=edges)
        graph = to_networkx(question)
        # An end with no edge would give the answer away, and so would an edge between the two.
        sources = [node for node in graph if graph[node]] or list(graph)
        source = rng.choice(sources)
        reached = nx.descendants(graph, source)
        entered = {v for _, v in edges} if question.directed else set(sources)
        others = set(graph) - reached - {source}
        targets = {"yes": reached - set(graph[source]) or reached, "no": others & entered or others}
        if not all(targets.values()):
            return ()
        return tuple(
            question.with_inputs(source=source, target=rng.choice(sorted(nodes))).with_answer(
                answer
            )
            for answer, nodes in targets.items()
        )


def _pairs_within_parts(rng: SeededRandom, nodes: int, parts: int) -> list[tuple[int, int]]:
    part = rng.shuffled(node % parts for node in range(nodes))
    return [(u, v) for u, v in all_pairs(nodes) if part[u] == part[v]]


def _ask(
    rng: SeededRandom, nodes: int, edges: list[tuple[int, int]], *, connected: bool
) -> Question:
    component = components(nodes, edges)
    pairs = [(u, v) for u, v in all_pairs(nodes) if (component[u] == component[v]) == connected]
    # An end with no edge would give the answer away.
    linked = {node for edge in edges for node in edge}
    pair = rng.choice([pair for pair in pairs if linked.issuperset(pair)] or pairs)
    source, target = rng.shuffled(pair)
    answer = "yes" if connected else "no"
    return Question(
        "connectivity",
        SmallGraph(nodes, tuple(edges)),
        TaskInputs(source=source, target=target),
        KnownAnswer.of(answer),
    )
