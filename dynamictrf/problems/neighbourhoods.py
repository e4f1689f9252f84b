"""Bounded, seeded parts of a large graph, for questions about one link or one node."""

from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import chain, zip_longest

from dynamictrf.problems.dice import Dice

Neighbours = Sequence[Set[int]] | Mapping[int, Set[int]]
HOPS = 2
NEIGHBOURS_A_HOP = 5


def link_neighbourhood(around: Neighbours, u: int, v: int, max_nodes: int, dice: Dice) -> list[int]:
    """Both ends, then their neighbours. The ends take turns, so a hub cannot fill the cap."""
    turns = zip_longest(*(dice.shuffled(sorted(around[end])) for end in (u, v)), fillvalue=u)
    return list(dict.fromkeys(chain((u, v), *turns)))[:max_nodes]


def class_neighbourhood(around: Neighbours, target: int, max_nodes: int, dice: Dice) -> list[int]:
    """The target, up to five of its neighbours, and up to five new neighbours of each of those."""
    kept, frontier = [target], [target]
    for _ in range(HOPS):
        taken = set(kept)
        drawn = [dice.shuffled(sorted(around[n] - taken))[:NEIGHBOURS_A_HOP] for n in frontier]
        turns = chain.from_iterable(zip_longest(*drawn, fillvalue=target))
        frontier = [node for node in dict.fromkeys(turns) if node != target]
        kept += frontier
    return kept[:max_nodes]


def cut_out(
    around: Neighbours, nodes: Iterable[int], dice: Dice
) -> tuple[dict[int, int], tuple[tuple[int, int], ...]]:
    """New numbers for `nodes`, and the edges among them. Neither keeps the old order.

    Files often list nodes by class or by community, so the old order would hint at the answer.
    """
    number = {node: index for index, node in enumerate(dice.shuffled(nodes))}
    kept = set(number)
    edges = [(number[u], number[v]) for u in number for v in around[u] & kept]
    return number, tuple(dice.shuffled(sorted((u, v) for u, v in edges if u < v)))
