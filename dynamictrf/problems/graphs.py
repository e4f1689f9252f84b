"""Graph helpers that several problems share, and samples of a large graph."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import chain, combinations, pairwise, zip_longest
from math import fsum
from typing import TYPE_CHECKING, TypeVar, cast

from dynamictrf.problems.answers import Namer
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Edge, Question

if TYPE_CHECKING:
    import networkx as nx


Neighbours = Sequence[Set[int]] | Mapping[int, Set[int]]
AnyEdge = TypeVar("AnyEdge", bound=Edge)
Steps = dict[tuple[int, int], float]
SAMPLE_NODES = 30
HOPS = 2
NEIGHBOURS_A_HOP = 5


def to_networkx(question: Question, *, weighted: bool = False) -> "nx.Graph[int]":
    import networkx as nx

    graph: nx.Graph[int] = nx.DiGraph() if question.directed else nx.Graph()
    graph.add_nodes_from(range(question.nodes))
    if weighted:
        graph.add_weighted_edges_from(weighted_edges(question))
    else:
        graph.add_edges_from((edge[0], edge[1]) for edge in question.edges)
    return graph


def weighted_edges(question: Question) -> Sequence[tuple[int, int, float]]:
    return cast("Sequence[tuple[int, int, float]]", question.edges)


def ends(question: Question) -> tuple[int, int]:
    """Return the source and the target of a validated question that has both."""
    return cast("tuple[int, int]", (question.source, question.target))


def neighbours(nodes: int, edges: Iterable[Edge]) -> list[set[int]]:
    """Return each node's neighbours, ignoring direction."""
    around: list[set[int]] = [set() for _ in range(nodes)]
    for edge in edges:
        around[edge[0]].add(edge[1])
        around[edge[1]].add(edge[0])
    return around


def all_pairs(nodes: int) -> list[tuple[int, int]]:
    return list(combinations(range(nodes), 2))


def components(nodes: int, edges: Iterable[Edge]) -> list[int]:
    """Label each node with its component. This is quadratic, and meant for small graphs."""
    label = list(range(nodes))
    for edge in edges:
        kept, merged = label[edge[0]], label[edge[1]]
        if kept != merged:
            label = [kept if own == merged else own for own in label]
    return label


def breadth_first(around: Neighbours, root: int) -> dict[int, int]:
    """Return the distance from the root of each node that can be reached, nearest first."""
    distance, queue = {root: 0}, [root]
    for node in queue:
        for other in sorted(around[node] - distance.keys()):
            distance[other] = distance[node] + 1
            queue.append(other)
    return distance


def spanning_forest(nodes: int, edges: Iterable[AnyEdge]) -> list[AnyEdge]:
    """Take the edges in order, and keep each one that closes no cycle."""
    from networkx.utils import UnionFind

    parts, forest = UnionFind(range(nodes)), []
    for edge in edges:
        if parts[edge[0]] != parts[edge[1]]:
            parts.union(edge[0], edge[1])
            forest.append(edge)
    return forest


def forward(question: Question, rng: SeededRandom) -> tuple[tuple[int, int], ...]:
    """Direct the edges along one random order of the nodes, so that they make no cycle."""
    place = rng.shuffled(range(question.nodes))
    return tuple((u, v) if place[u] < place[v] else (v, u) for u, v, *_ in question.edges)


def greedy_tour(question: Question, rng: SeededRandom) -> list[int]:
    """Return a walk through every node once, which jumps where no edge leads on.

    It goes next to the neighbour that has the fewest unvisited neighbours.
    """
    around = neighbours(question.nodes, question.edges)
    free, path = set(range(question.nodes)), list[int]()
    while free:
        options = (around[path[-1]] & free if path else None) or free
        path.append(min(rng.shuffled(sorted(options)), key=lambda node: len(around[node] & free)))
        free.remove(path[-1])
    return path


def missing_steps(question: Question, path: Sequence[int]) -> list[tuple[int, int]]:
    edges = step_weights(question)
    missing = [step for step in pairwise(path) if step not in edges]
    return missing if question.directed else [(min(step), max(step)) for step in missing]


def closed_corners(question: Question, rng: SeededRandom, most: int) -> list[tuple[int, int]]:
    """Return up to `most` new edges, each between two nodes that share a neighbour."""
    around = neighbours(question.nodes, question.edges)
    pairs = all_pairs(question.nodes)
    return rng.shuffled((u, v) for u, v in pairs if v not in around[u] and around[u] & around[v])[
        :most
    ]


def unknown_node_fault(question: Question, path: Sequence[int]) -> str | None:
    highest = max(path, default=0)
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


def set_fault(
    question: Question, given: Sequence[int], right: Sequence[int], name: Namer
) -> str | None:
    """Say how `given` differs from the one right set of nodes."""
    if fault := unknown_node_fault(question, given):
        return fault
    if extra := set(given) - set(right):
        return f"node {name(min(extra))} is not one of them"
    missing = set(right) - set(given)
    return f"node {name(min(missing))} is missing" if missing else None


def step_weights(question: Question) -> Steps:
    """Return the weight of each step that the edges allow, or 1 where they have none."""
    steps = {(edge[0], edge[1]): edge[2] if len(edge) == 3 else 1 for edge in question.edges}
    return steps if question.directed else steps | {(v, u): w for (u, v), w in steps.items()}


def step_fault(
    question: Question, steps: Iterable[tuple[int, int]], allowed: Steps, name: Namer
) -> str | None:
    fault = "no edge leads from {} to {}" if question.directed else "{}-{} is not an edge"
    return next((fault.format(*map(name, step)) for step in steps if step not in allowed), None)


def path_weight(path: Sequence[int], weights: Steps) -> float:
    return fsum(weights[step] for step in pairwise(path))


def link_neighbourhood(
    around: Neighbours, u: int, v: int, max_nodes: int, rng: SeededRandom
) -> list[int]:
    """Sample two nodes and their neighbours. The two take turns, so a hub cannot fill the cap."""
    turns = zip_longest(*(rng.shuffled(sorted(around[end])) for end in (u, v)), fillvalue=u)
    return list(dict.fromkeys(chain((u, v), *turns)))[:max_nodes]


def class_neighbourhood(
    around: Neighbours, target: int, max_nodes: int, rng: SeededRandom
) -> list[int]:
    """Sample the target, up to five of its neighbours, and up to five more of each of those."""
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
    """Renumber `nodes` at random, and return the numbers and the shuffled edges among them.

    Files often list nodes by class or by community, so the old order would hint at the answer.
    """
    number = {node: index for index, node in enumerate(rng.shuffled(nodes))}
    kept = set(number)
    edges = [(number[u], number[v]) for u in number for v in around[u] & kept]
    return number, tuple(rng.shuffled(sorted((u, v) for u, v in edges if u < v)))
