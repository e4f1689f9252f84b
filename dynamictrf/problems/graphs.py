"""Views of a question's graph that several problems need."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, cast

from dynamictrf.problems.forms import Namer
from dynamictrf.question import Edge, Question

if TYPE_CHECKING:
    import networkx as nx


def to_networkx(question: Question) -> "nx.Graph[int]":
    """The graph without its weights."""
    import networkx as nx

    graph: nx.Graph[int] = nx.DiGraph() if question.directed else nx.Graph()
    graph.add_nodes_from(range(question.nodes))
    graph.add_edges_from((edge[0], edge[1]) for edge in question.edges)
    return graph


def weighted_edges(question: Question) -> Sequence[tuple[int, int, float]]:
    return cast("Sequence[tuple[int, int, float]]", question.edges)


def ends(question: Question) -> tuple[int, int]:
    """The source and the target of a validated question that has both."""
    return cast("tuple[int, int]", (question.source, question.target))


def neighbours(nodes: int, edges: Iterable[Edge]) -> list[set[int]]:
    """Each node's neighbours, ignoring direction."""
    around: list[set[int]] = [set() for _ in range(nodes)]
    for edge in edges:
        around[edge[0]].add(edge[1])
        around[edge[1]].add(edge[0])
    return around


def all_pairs(nodes: int) -> list[tuple[int, int]]:
    return list(combinations(range(nodes), 2))


def components(nodes: int, edges: Iterable[Edge]) -> list[int]:
    """Label each node with its component. For the generator's small graphs."""
    label = list(range(nodes))
    for edge in edges:
        kept, merged = label[edge[0]], label[edge[1]]
        if kept != merged:
            label = [kept if own == merged else own for own in label]
    return label


def unknown_node_fault(question: Question, path: Sequence[int]) -> str | None:
    highest = max(path)
    return f"there is no node {highest}" if highest >= question.nodes else None


def coverage_fault(question: Question, path: Sequence[int], name: Namer) -> str | None:
    """Say why `path` does not hold every node exactly once."""
    if fault := unknown_node_fault(question, path):
        return fault
    visited = set(path)
    if len(visited) < len(path):
        return f"node {name(Counter(path).most_common(1)[0][0])} comes more than once"
    if len(visited) < question.nodes:
        return f"node {name(min(set(range(question.nodes)) - visited))} is missing"
    return None
