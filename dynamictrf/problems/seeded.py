"""Random draws that are the same on every Python version, since questions are cache keys."""

from collections.abc import Iterable, Sequence
from random import Random
from typing import TypeVar

from dynamictrf.digest import digest

Item = TypeVar("Item")
EDGE_PROBABILITY = (0.1, 0.7)
WEIGHTS = (1, 10)


class SeededRandom:
    """A random generator built only on `Random.random`, whose stream Python keeps stable."""

    def __init__(self, **identity: object) -> None:
        self.random = Random(int(digest(identity), 16)).random

    def between(self, least: int, most: int) -> int:
        return least + int(self.random() * (most - least + 1))

    def choice(self, items: Sequence[Item]) -> Item:
        return items[self.between(0, len(items) - 1)]

    def shuffled(self, items: Iterable[Item]) -> list[Item]:
        return sorted(items, key=lambda _: self.random())

    def edges(self, pairs: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
        """Draw an Erdős-Rényi graph on the allowed pairs, and return its edges in random order."""
        least, most = EDGE_PROBABILITY
        probability = least + self.random() * (most - least)
        return self.shuffled([pair for pair in pairs if self.random() < probability])

    def weighted(self, edges: Iterable[tuple[int, int]]) -> tuple[tuple[int, int, float], ...]:
        return tuple((u, v, self.between(*WEIGHTS)) for u, v in edges)
