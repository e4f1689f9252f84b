"""How the part of a large graph is chosen, and how large it may be."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from dynamictrf.errors import UserError
from dynamictrf.graph.graph import Graph

Select = Literal["learned", "neighbourhood"]
SELECTIONS: tuple[Select, ...] = ("neighbourhood", "learned")  # as pinned: versions 1 and 2

NEIGHBOURHOOD_HOPS, MAX_EDGES, CONTEXT_TOKENS = 2, 80, 1500
MOST_HOPS, MOST_EDGES, FEWEST_TOKENS = 10, 5000, 50


class NoNodeError(UserError):
    """Nothing in a graph that is too large to show fits the question."""


@dataclass(frozen=True)
class Bounds:
    """The upper bounds on what one question is shown. A neighbourhood is not bound in tokens."""

    select: Select = "learned"
    hops: int | None = None  # None is 2 for a neighbourhood, and else up to 3
    max_edges: int = MAX_EDGES
    context_tokens: int = CONTEXT_TOKENS
    attributes: tuple[str, ...] = ()  # the node attributes to show
    tokenizer: Path | None = None  # counts the tokens; without one they are estimated

    def given(self, **changes: Any) -> Self:
        """Return the bounds with those of the changes that are set."""
        changes = {name: value for name, value in changes.items() if value}
        if "attributes" in changes:
            changes["attributes"] = tuple(dict.fromkeys(changes["attributes"]))
        return replace(self, **changes) if changes else self

    def allow_all_of(self, graph: Graph) -> bool:
        """Tell whether a graph has few enough edges and nodes to be shown whole."""
        return graph.edge_count <= self.max_edges and graph.node_count <= 2 * self.max_edges

    def too_small_for(self, graph: Graph) -> str:
        """Say, as a clause, that a graph is too large to show whole."""
        return (
            f"the graph is too large to show: it has {graph.node_count:,} nodes and "
            f"{graph.edge_count:,} edges, and max_edges is {self.max_edges:,}"
        )

    def check_named(self, count: int) -> None:
        """Raise `UserError` if a question starts from more nodes than a part can have."""
        if count > self.max_edges:
            raise UserError(
                f"The question names {count:,} nodes, and max_edges is {self.max_edges:,}. "
                "Give the few to start from as `about`."
            )
