"""Questions from a real graph: on its links, on its classes, and on samples of it.

Links, or labels, are split 80/10/10. Questions show only the first part and ask only the last.
Nodes are taken in the order of their names, so that the order of a file's rows changes nothing.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, combinations
from pathlib import Path
from typing import TypeVar

from dynamictrf.console import counted
from dynamictrf.errors import UserError
from dynamictrf.problems import PROBLEMS
from dynamictrf.problems.families import Family, samples_of
from dynamictrf.problems.graphs import class_neighbourhood, cut_out, link_neighbourhood, neighbours
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import KnownAnswer, Question, SmallGraph, TaskInputs
from dynamictrf.readers.graphs import ReadOptions, SimpleGraph, merge, read_listing

Item = TypeVar("Item")
Pair = tuple[int, int]


def sampled_family(path: Path, least: int) -> Family:
    """Return a family of connected samples of a graph file, of at least `least` nodes."""
    import networkx as nx

    options = ReadOptions(directed=False)
    graph = merge(read_listing(path, options), options, weighted=False)
    edges = _edges(graph)
    parts = list(nx.connected_components(nx.Graph(edges)))
    if (largest := max(map(len, parts), default=1)) < least:
        raise UserError(
            f"The largest connected part of {path} has {counted(largest, 'node')}, and a sample "
            f"needs at least {least}. Ask for fewer nodes, or sample a larger graph."
        )
    large = {node for part in parts if len(part) >= least for node in part}
    return samples_of(len(graph.names), [edge for edge in edges if edge[0] in large])


def link_questions(graph: SimpleGraph, seed: int, max_nodes: int) -> Iterator[Question]:
    """Yield distinct questions that alternate between a held-out link and an unlinked pair."""
    nodes, edges = len(graph.names), _edges(graph)
    if not 0 < len(edges) < nodes * (nodes - 1) // 2:
        raise UserError(
            f"The graph has {nodes:,} nodes and {len(edges):,} links. Link questions need both a "
            "pair of nodes with a link and a pair without one."
        )
    rng = SeededRandom(seed=seed, task="link_prediction")
    shown, held_out = _split(edges, rng)
    around = neighbours(nodes, shown)

    def ask(pair: Pair, answer: str) -> Question:
        own = SeededRandom(seed=seed, pair=pair)
        u, v = own.shuffled(pair)
        number, kept = cut_out(around, link_neighbourhood(around, u, v, max_nodes, own), own)
        return Question(
            "link_prediction",
            SmallGraph(len(number), kept),
            TaskInputs(source=number[u], target=number[v]),
            KnownAnswer.of(answer),
        )

    linked = _distinct(ask(pair, "yes") for pair in held_out)
    unlinked = _distinct(ask(pair, "no") for pair in _unlinked(nodes, edges, rng))
    return chain.from_iterable(zip(linked, unlinked, strict=False))


def class_questions(
    graph: SimpleGraph, classes: Mapping[str, int], seed: int, max_nodes: int
) -> Iterator[Question]:
    """Yield distinct questions on held-out nodes. `classes` maps a node's name to its class."""
    names = sorted(graph.names)
    around = neighbours(len(names), _edges(graph))
    labelled = [node for node, name in enumerate(names) if name in classes and around[node]]
    if not labelled:
        raise UserError("No node has both a class and a link, so there is nothing to ask about.")
    shown, held_out = _split(labelled, SeededRandom(seed=seed, task="node_classification"))
    known = {node: classes[names[node]] for node in shown}

    def ask(target: int) -> Question:
        own = SeededRandom(seed=seed, target=target)
        number, kept = cut_out(around, class_neighbourhood(around, target, max_nodes, own), own)
        return Question(
            "node_classification",
            SmallGraph(len(number), kept),
            TaskInputs(target=number[target], labels=tuple(known.get(node) for node in number)),
            KnownAnswer.of(PROBLEMS["node_classification"].form.spell(classes[names[target]])),
        )

    return _distinct(map(ask, held_out))


def _edges(graph: SimpleGraph) -> list[Pair]:
    """Return each link once, whichever way it points, so its reverse cannot stay in view."""
    rank = {name: index for index, name in enumerate(sorted(graph.names))}
    pairs = ((rank[graph.names[u]], rank[graph.names[v]]) for u, v in graph.edges)
    return sorted({(u, v) if u < v else (v, u) for u, v in pairs})


def _split(items: Sequence[Item], rng: SeededRandom) -> tuple[list[Item], list[Item]]:
    """Return the training and the test part. The validation part is not used."""
    order, tenth = rng.shuffled(items), len(items) // 10
    test = max(1, tenth)
    return order[test + tenth :], order[:test]


def _unlinked(nodes: int, edges: Sequence[Pair], rng: SeededRandom) -> Iterator[Pair]:
    """Yield random pairs that have no link, at most four for each link."""
    taken = set(edges)
    if nodes * (nodes - 1) // 2 <= 10 * len(edges):  # Too dense to find pairs by luck.
        yield from rng.shuffled(p for p in combinations(range(nodes), 2) if p not in taken)
        return
    while len(taken) < 5 * len(edges):
        u, v = sorted(rng.between(0, nodes - 1) for _ in range(2))
        if u != v and (u, v) not in taken:
            taken.add((u, v))
            yield u, v


def _distinct(questions: Iterable[Question]) -> Iterator[Question]:
    """Drop repeated questions, which tiny neighbourhoods give and which upset the balance."""
    seen = set()
    for question in questions:
        if question.id not in seen:
            seen.add(question.id)
            yield question
