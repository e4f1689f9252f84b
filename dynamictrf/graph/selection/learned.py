"""A trained selector as it is stored and published: its weights, and what it was trained on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from dynamictrf.errors import UserError
from dynamictrf.graph.graph import Graph
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.selection.direct import Direct, DirectWeights, direct
from dynamictrf.graph.selection.paths import PathWeights
from dynamictrf.graph.selection.selector import Selector

FORMAT_VERSION = 1
FOLDS = 5


@dataclass(frozen=True, eq=False)
class Learned:
    """All that was learned from a set of examples. The default has seen none."""

    paths: PathWeights = field(default_factory=PathWeights)
    checks: DirectWeights = field(default_factory=DirectWeights)
    relations: frozenset[str] = frozenset()  # those on the paths to the examples' answers
    seen: frozenset[str] = frozenset()  # the examples' keys
    examples: int = 0
    answered: int = 0  # how many of the examples a path answers

    def saw(self, keys: Iterable[str]) -> bool:
        """Tell whether it was trained on a question that has one of these keys."""
        return not self.seen.isdisjoint(keys)

    def suits(self, graph: Graph) -> bool:
        """Tell whether a graph has most of the relations that the examples used."""
        return 2 * len(self.relations.intersection(graph.relations)) > len(self.relations)

    def selector(self, index: GraphIndex) -> Selector:
        """Return the selector for a graph. On one of another kind, it ranks by relevance."""

        def made() -> Selector:
            suits = self.suits(index.graph)
            return Selector(index, self.paths, self.checks) if suits else Selector(index)

        return index.cached(self, made)

    def direct(self, index: GraphIndex, text: str, about: Sequence[int] = ()) -> Direct:
        """Answer a question from its likeliest reading, or decline."""
        if not self.suits(index.graph):
            return Direct(None, 0.0, "no examples about this graph were learned from")
        return direct(self.selector(index).model, self.checks, text, about)

    def to_json(self) -> dict[str, Any]:
        """Return it as plain data, the same for the same weights."""
        return {
            "format_version": FORMAT_VERSION,
            "examples": self.examples,
            "answered": self.answered,
            "relations": sorted(self.relations),
            "seen": sorted(self.seen),
            "paths": self.paths.to_json(),
            "direct": self.checks.to_json(),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """Invert `to_json`."""
        if data["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"The selector has format {data['format_version']}, and the newest that this "
                f"dynamictrf knows is {FORMAT_VERSION}.\n"
                "Upgrade with: pip install --upgrade dynamictrf"
            )
        return cls(
            PathWeights.from_json(data["paths"]),
            DirectWeights.from_json(data["direct"]),
            frozenset(data["relations"]),
            frozenset(data["seen"]),
            data["examples"],
            data["answered"],
        )


UNTRAINED = Learned()
