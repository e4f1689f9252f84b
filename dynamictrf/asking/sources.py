"""The graph that is asked about, in each reading that a question may need."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Self

from dynamictrf.asking.graph_files import FileVersion
from dynamictrf.asking.saved_indexes import saved_index
from dynamictrf.asking.tasks import FREE
from dynamictrf.graph.graph import DESCRIPTION
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.names import NodeNames
from dynamictrf.problems import OWN, PROBLEMS
from dynamictrf.readers.graphs import (
    Listing,
    ReadOptions,
    SimpleGraph,
    merge,
)
from dynamictrf.readers.graphs.headings import is_index, may_be_labels, words
from dynamictrf.readers.graphs.relations import is_text
from dynamictrf.readers.graphs.weights import sample
from dynamictrf.readers.numbers import is_number
from dynamictrf.readers.text import some

if TYPE_CHECKING:  # A context has no need of these, and they are slow to import.
    from dynamictrf.asking.intent import Intent
    from dynamictrf.asking.mentions import NameIndex

# Tasks whose answers take no account of direction, and which are solved on undirected graphs.
_IGNORE_DIRECTION = frozenset(
    {"components", "triangles", "spanning_tree", "coloring"}
    | {"max_clique", "independent_set", "vertex_cover"}
)


class GraphSource:
    """One version of a graph, from which each question gets the reading that it needs."""

    def __init__(self, given: Listing | FileVersion, options: ReadOptions) -> None:
        self._given, self.options = given, options
        self.version = given if isinstance(given, FileVersion) else None
        self.path = self.version.path if self.version else None
        self.warnings: tuple[str, ...] = ()  # why a later version is not used
        self._merged = lru_cache(maxsize=8)(self._merge)

    def checked(self) -> Self:
        """Read the file now, so that a fault in it is raised here."""
        _ = self.listing
        return self

    def indexed(self) -> Self:
        """Map the saved index now, or else read the file."""
        _ = self.graph_index
        return self

    @cached_property
    def listing(self) -> Listing:
        """The graph as its file lists it. With a saved index, only `ask` needs to read it."""
        return self._given if isinstance(self._given, Listing) else self._given.read()

    @cached_property
    def graph_index(self) -> GraphIndex:
        """The graph as a probe reads it, with its indexes. Those of a large file are saved."""

        def build() -> GraphIndex:
            return GraphIndex(self.as_written.labelled, self._names)

        return (
            saved_index(self.version, build) if self.version and self.version.is_large else build()
        )

    @cached_property
    def _names(self) -> NodeNames:
        return NodeNames(self.listing.names)

    @cached_property
    def index(self) -> "NameIndex":
        from dynamictrf.asking.mentions import NameIndex

        return NameIndex(self._names, self.listing.attributes)

    @cached_property
    def columns(self) -> list[str]:
        """The words in the headings of the columns that hold numbers."""
        return [word for name in self._numeric for word in words(name)]

    @cached_property
    def text_columns(self) -> list[str]:
        """The headings of the columns that may hold the edges' labels."""
        return [
            name
            for name, cells in self.listing.values.items()
            if name not in self._numeric and may_be_labels(name) and is_text(name, sample(cells))
        ]

    @cached_property
    def _numeric(self) -> list[str]:
        values = self.listing.values
        return [name for name, cells in values.items() if any(map(is_number, cells[:20]))]

    def graph(self, intent: "Intent", **flags: Any) -> SimpleGraph:
        """Return the graph with the direction and weights that a question, or `flags`, call for."""
        problem, listing, options = intent.problem, self.listing, replace(self.options, **flags)
        # Headings such as `caller,callee` make edges one-way, but need not rule these tasks out.
        undirected_plugin = intent.task not in (*PROBLEMS, FREE) and not problem.directed
        ignored = intent.task in _IGNORE_DIRECTION or undirected_plugin
        ignored &= not (listing.directed or intent.directed)
        undirected = options.directed is None and (ignored or intent.directed is False)
        if problem.answer_is_given or undirected:
            options = replace(options, directed=False)
        # Arrows that mean "depends on" are turned for an order. In a table of tasks they are also
        # turned for problems that ignore it, since the cached prompts show them so.
        task_table = bool(listing.arrow and listing.header)
        either_way = intent.task in PROBLEMS and not problem.roles
        weighted = None if problem is OWN else intent.weighted
        graph = self._merged(
            options,
            weighted,
            bool(intent.directed) or problem.directed,
            problem.graph_kind == "order" or (task_table and either_way),
            () if weighted is False else self._column_words(intent.weight_hints),
        )
        return graph.turned_round() if intent.turned else graph

    def multiplicities(
        self, graph: SimpleGraph, repeats: bool = False, either_way: bool = False
    ) -> dict[tuple[int, int], int]:
        """Return how many of the file's edges each merged edge stands for. A missing one has 1.

        Rows count apart if a value tells them apart, and with `repeats` even if none does. An
        undirected edge that is listed from both of its ends counts once, as does everything that
        --parallel merges. With `either_way`, a two-way row counts only in its own direction.
        """
        listing = self.listing
        if not (graph.duplicates or graph.reverses or (either_way and len(listing.two_way))):
            return {}
        pairs, two_way = listing.pairs.tolist(), set(listing.two_way)
        first = next(((u, v) for u, v in pairs if u != v), None)
        turned = bool(graph.edges) and graph.edges[0] != first
        columns = [list(cells) for name, cells in listing.values.items() if not is_index(name)]
        rows: Counter[tuple[int, int, tuple[str, ...]]] = Counter()
        for row, (start, end) in enumerate(pairs):
            u, v = (end, start) if turned else (start, end)
            values = tuple(cells[row] for cells in columns)
            rows[u, v, values] += 1
            if graph.directed and row in two_way and u != v:
                rows[v, u, values] += not either_way
        if not graph.directed:
            rows |= Counter({(v, u, values): count for (u, v, values), count in rows.items()})
        counts: Counter[tuple[int, int]] = Counter()
        for (u, v, _), count in rows.items():
            counts[u, v] += count if repeats or listing.multigraph else min(count, 1)
        most = 1 if self.options.parallel else len(pairs)
        return {pair: min(count, most) for pair, count in counts.items()}

    @cached_property
    def wording(self) -> str:
        """The graph's labels and descriptions, as a message names them. Empty if it has none."""
        graph = self._merged(self.options, False, False, False, ())
        parts = [f"the edges' labels ({some(graph.relation_names, 3)})"] * graph.has_relations
        whole = graph.labelled
        if DESCRIPTION in (*whole.attributes, *whole.edge_attributes):
            parts.append("the descriptions")
        elif whole.edge_attributes:
            parts.append(f"the edges' values under {some(whole.edge_attributes, 3)}")
        return " and ".join(parts)

    @property
    def as_written(self) -> SimpleGraph:
        """The graph as a probe reads it, whatever the question."""
        return self._merged(self.options, None, False, False, ())

    def _merge(
        self,
        options: ReadOptions,
        weighted: bool | None,
        directed: bool,
        in_order: bool,
        hints: tuple[str, ...],
    ) -> SimpleGraph:
        return merge(
            self.listing,
            options,
            weighted=weighted,
            directed_by_default=directed,
            in_order=in_order,
            weight_hints=hints,
        )

    def _column_words(self, hints: Iterable[str]) -> tuple[str, ...]:
        """Keep the words that can choose a column, so that more questions share one reading."""
        headings = {word for name in self.listing.values for word in words(name)}
        kept = (" ".join(sorted(headings.intersection(words(hint)))) for hint in hints)
        return tuple(filter(None, kept))
