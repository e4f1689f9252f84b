"""The graph that is asked about: read once, and settled as each kind of question needs it."""

import os
import threading
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dynamictrf.asking.intent import Intent
from dynamictrf.asking.mentions import NameIndex
from dynamictrf.errors import UserError
from dynamictrf.problems import OWN, PROBLEMS
from dynamictrf.readers.graphs import Graph, Listing, ReadOptions, merge, read_listing
from dynamictrf.readers.graphs.headings import words
from dynamictrf.readers.graphs.numbers import is_number
from dynamictrf.readers.graphs.objects import from_networkx

if TYPE_CHECKING:
    from dynamictrf.readers.neighbourhoods import NamedGraph


class GraphSource:
    def __init__(self, listing: Listing, options: ReadOptions, path: Path | None = None) -> None:
        self.listing, self.options, self.path = listing, options, path
        self.index = NameIndex(listing.names, listing.attributes)
        # Looking for near names takes long in a large graph, and a text sent as written needs none.
        self.exact_index = NameIndex(listing.names, listing.attributes, guesses=False)
        numeric = [
            name for name, cells in listing.values.items() if any(map(is_number, cells[:20]))
        ]
        self.columns = [word for name in numeric for word in words(name)]
        self._merged = lru_cache(maxsize=8)(self._merge)

    def graph(self, intent: Intent) -> Graph:
        problem, listing, options = intent.problem, self.listing, self.options
        if problem.answer_is_given or (intent.directed is False and options.directed is None):
            options = replace(options, directed=False)
        # A cycle is one either way round, and stored replies saw a table of tasks in their order.
        task_table = bool(listing.arrow and listing.header)
        either_way = intent.task in PROBLEMS and not problem.roles
        weighted = None if problem is OWN else intent.weighted
        return self._merged(
            options,
            weighted,
            bool(intent.directed) or problem.directed,
            problem.graph_kind == "order" or (task_table and either_way),
            () if weighted is False else self._telling(intent.weight_hints),
        )

    @property
    def as_written(self) -> Graph:
        """As a probe reads it."""
        return self._merged(self.options, None, False, False, ())

    @cached_property
    def named(self) -> "NamedGraph":
        from dynamictrf.readers.neighbourhoods import NamedGraph

        return NamedGraph(self.as_written)

    def _merge(
        self,
        options: ReadOptions,
        weighted: bool | None,
        directed: bool,
        in_order: bool,
        hints: tuple[str, ...],
    ) -> Graph:
        return merge(
            self.listing,
            options,
            weighted=weighted,
            directed_by_default=directed,
            in_order=in_order,
            weight_hints=hints,
        )

    def _telling(self, hints: Iterable[str]) -> tuple[str, ...]:
        """Only the words that can choose a column, so that other questions share the graph."""
        headings = {word for name in self.listing.values for word in words(name)}
        kept = (" ".join(sorted(headings.intersection(words(hint)))) for hint in hints)
        return tuple(filter(None, kept))


_last: dict[object, GraphSource] = {}
_reading = threading.Lock()


def open_graph(graph: Any, options: ReadOptions) -> GraphSource:
    """The file that was read last is kept until it changes."""
    if isinstance(graph, str | os.PathLike):
        path = Path(graph)
        with _reading:
            key = path, path.resolve(), options, _content(path) or object()
            if key not in _last:
                _last.clear()
                _last[key] = GraphSource(read_listing(path, options), options, path)
            return _last[key]
    if not hasattr(graph, "is_directed"):
        kind = type(graph).__name__
        raise UserError(f"The graph is a {kind}. Pass a networkx graph, or the path of a file.")
    if not len(graph):
        raise UserError("The graph has no nodes.")
    return GraphSource(from_networkx(graph), options)


def _content(path: Path) -> object:
    """None for a pipe, which looking would consume. Two quick edits can have one time."""
    try:
        stat = path.stat()
        if stat.st_size > 1_000_000:
            return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        return path.read_bytes() if path.is_file() else None
    except OSError:
        return None
