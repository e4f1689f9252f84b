"""Views of a question's graph that several problems need, and bounded parts of a large one."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import chain, combinations, zip_longest
from typing import TYPE_CHECKING, cast

from dynamictrf.problems.forms import Namer
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Edge, Question

if TYPE_CHECKING:
    import networkx as nx


Neighbours = Sequence[Set[int]] | Mapping[int, Set[int]]
HOPS = 2
NEIGHBOURS_A_HOP = 5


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


def link_neighbourhood(
    around: Neighbours, u: int, v: int, max_nodes: int, rng: SeededRandom
) -> list[int]:
    """Both ends, then their neighbours. The ends take turns, so a hub cannot fill the cap."""
    turns = zip_longest(*(rng.shuffled(sorted(around[end])) for end in (u, v)), fillvalue=u)
    return list(dict.fromkeys(chain((u, v), *turns)))[:max_nodes]


def class_neighbourhood(
    around: Neighbours, target: int, max_nodes: int, rng: SeededRandom
) -> list[int]:
    """The target, up to five of its neighbours, and up to five new neighbours of each of those."""
    kept, frontier = [target], [target]
    for _ in range(HOPS):
        taken = set(kept)
        drawn = [rng.shuffled(sorted(around[n] - taken))[:NEIGHBOURS_A_HOP] for n in frontier]
        turns = chain.from_iterable(zip_longest(*drawn, fillvalue=target))
        frontier = [node for node in dict.fromkeys(turns) if node != target]
        kept += frontier
    return kept[:max_nodes]


def cut_out(
    around: Neighbours, nodes: Iterable[int], rng: SeededRandom
) -> tuple[dict[int, int], tuple[tuple[int, int], ...]]:
    """New numbers for `nodes`, and the edges among them. Neither keeps the old order.

    Files often list nodes by class or by community, so the old order would hint at the answer.
    """
    number = {node: index for index, node in enumerate(rng.shuffled(nodes))}
    kept = set(number)
    edges = [(number[u], number[v]) for u in number for v in around[u] & kept]
    return number, tuple(rng.shuffled(sorted((u, v) for u, v in edges if u < v)))
