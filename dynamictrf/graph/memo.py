"""Remembering results, for as long as the object that they depend on lives."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Made = TypeVar("Made")


class Memo:
    """Holds up to `most` results, and forgets them all when it is full. Threads may share it."""

    def __init__(self, most: int) -> None:
        self._most, self._made = most, dict[Hashable, Any]()

    def __call__(self, key: Hashable, make: Callable[[], Made]) -> Made:
        """Return the result under a key, calling `make` only if there is none."""
        made: Made = self._made.get(key, self)
        if made is self:
            if len(self._made) >= self._most:
                self._made.clear()
            made = self._made[key] = make()
        return made
