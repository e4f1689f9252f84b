"""The view of a question's graph that the text forms and pictures are written from."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple, Self

from dynamictrf.graph.graph import DESCRIPTION
from dynamictrf.problems import Problem
from dynamictrf.question import Question

Arc = tuple[int, int, float]


class Link(NamedTuple):
    """An edge from `tail` to `head`, with its weight, label and details."""

    tail: int
    head: int
    weight: float | None
    relation: str | None  # the label, and then the details
    label: str | None = None
    details: str = ""  # its description and dates


@dataclass(frozen=True, eq=False)
class Graph:
    """A question's graph with only what its problem shows, and with indexes for writing it out.

    Every edge has a weight, which is 1 where weights are not shown. In a matching, every edge
    starts at its host.
    """

    nodes: int
    edges: tuple[Arc, ...]
    directed: bool
    weighted: bool
    hosts: int | None = None
    names: tuple[str, ...] | None = None
    relations: tuple[str | None, ...] | None = None
    attributes: tuple[tuple[tuple[str, str], ...], ...] | None = None
    details: tuple[tuple[str | None, str], ...] | None = None  # each edge's label and details
    partial: bool = False  # A node with no edge here may have some that were left out.

    @classmethod
    def of(cls, question: Question, problem: Problem[Any]) -> Self:
        """Return the view of a question's graph that its problem calls for."""
        weighted = problem.shows_weights(question)
        edges = [
            (edge[0], edge[1], edge[2] if weighted and len(edge) == 3 else 1)
            for edge in question.edges
        ]
        hosts = question.inputs.hosts if "hosts" in problem.required else None
        if hosts is not None:
            edges = [(u, v, w) if u < v else (v, u, w) for u, v, w in edges]
        directed = question.directed or hosts is not None
        relations = question.graph.relations if any(question.graph.relations or ()) else None
        details = None
        if any(question.graph.edge_attributes or ()):
            texts = map(_in_words, question.graph.edge_attributes or ())
            details = tuple(zip(relations or repeat(None), texts, strict=False))
            relations = tuple(f"{a} ({b})" if a and b else a or b or None for a, b in details)
        attributes = question.graph.attributes if any(question.graph.attributes or ()) else None
        names = question.graph.names
        if names is None and (relations or attributes):
            names = tuple(map(str, range(question.nodes)))
        return cls(
            question.nodes,
            tuple(edges),
            directed,
            weighted,
            hosts,
            names,
            relations,
            attributes,
            details,
            bool(question.graph.incomplete),
        )

    @property
    def rows(self) -> range:
        """The nodes that an edge can start at."""
        return range(self.nodes if self.hosts is None else self.hosts)

    @property
    def columns(self) -> range:
        """The nodes that an edge can end at."""
        return range(self.hosts or 0, self.nodes)

    @cached_property
    def links(self) -> tuple[Link, ...]:
        """The edges, with their labels and details."""
        if not self.edges:
            return ()
        tails, heads, weights = zip(*self.edges, strict=True)
        shown = [w if w % 1 else int(w) for w in weights] if self.weighted else repeat(None)
        relations = self.relations or (None,) * len(tails)
        labels, details = (
            zip(*self.details, strict=True) if self.details else (relations, repeat(""))
        )
        columns = tails, heads, shown, [text or None for text in relations], labels, details
        return tuple(map(Link._make, zip(*columns, strict=False)))

    @cached_property
    def leaving(self) -> list[list[Link]]:
        """For each node, the links that can be followed from it, in the order of their heads."""
        found: list[list[Link]] = [[] for _ in range(self.nodes)]
        for link in self.links:
            found[link.tail].append(link)
            if not self.directed and link.tail != link.head:
                found[link.head].append(link._replace(tail=link.head, head=link.tail))
        return [sorted(links, key=lambda link: link.head) for links in found]

    @cached_property
    def isolated(self) -> list[int]:
        """The nodes that have no edge."""
        return sorted(set(range(self.nodes)).difference(*(edge[:2] for edge in self.edges)))

    @property
    def has_parallel_edges(self) -> bool:
        ends = tuple if self.directed else frozenset
        return len({ends(edge[:2]) for edge in self.edges}) < len(self.edges)

    def described(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Yield every node with its attributes."""
        return enumerate(map(dict, self.attributes or [()] * self.nodes))


def _in_words(attributes: tuple[tuple[str, str], ...]) -> str:
    """Write an edge's dates, each after its heading, and its description."""
    return "; ".join(value if key == DESCRIPTION else f"{key} {value}" for key, value in attributes)
