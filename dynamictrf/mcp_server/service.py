"""What the server can do, whichever protocol asks for it."""

import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

from cachetools import LRUCache, cached

from dynamictrf.asking.contexts import Context, Contexts, check_budget, opened_experiment
from dynamictrf.asking.named import NamedQuestion
from dynamictrf.asking.sources import GraphSource
from dynamictrf.console import notice
from dynamictrf.errors import ExpectedError
from dynamictrf.graph.graph import DESCRIPTION, Graph
from dynamictrf.graph.parsed_queries import read_query
from dynamictrf.graph.query import LAPSED, answer_of, run
from dynamictrf.graph.schema import Schema

MOST_NAMES, MOST_CHARACTERS = 200, 10_000  # in one answer
_CACHED_TOKENS, _ENTRY_TOKENS = 2_000_000, 200  # about 25 MB in all, and one entry's overhead
_LONG_DESCRIPTION = 2000  # bytes
_CHECK_EVERY_S = 0.2  # Looking for a new version costs more than making a context.


@dataclass(frozen=True)
class Served:
    """The arguments of the `mcp` command, from which each worker opens its own `Service`."""

    graph: Path
    experiment: Path | None
    max_tokens: int | None
    flags: Mapping[str, Any]  # those of `context`


@dataclass(frozen=True)
class QueryAnswer:
    """The result of a query."""

    answer: list[str]  # names in alphabetical order, or one count
    count: int  # of the nodes found
    complete: bool  # false if `answer` has only the first names
    notes: tuple[str, ...]


class Service:
    """Answers from the latest graph and experiment that could be read. Threads may share it."""

    def __init__(self, served: Served) -> None:
        check_budget(served.max_tokens)
        self._served = served
        self._contexts = Contexts(opened_experiment(served.experiment), served.flags)
        self._graph = self._contexts.open(served.graph)
        self._checked_at = self._turned_away_at = time.monotonic()
        self._checking = threading.Lock()
        self._warnings: tuple[str, ...] = ()
        recent = LRUCache[Any, Context](_CACHED_TOKENS, lambda found: found.tokens + _ENTRY_TOKENS)
        self._made = cached(recent, lock=threading.Lock())(_bounded_context)
        self._cached_for: tuple[Contexts, GraphSource] | None = None

    def context(
        self, question: str, max_tokens: int | None = None, about: Sequence[str] | None = None
    ) -> Context:
        """Return a question's context, from the cache if it was asked lately."""
        source = (contexts := self._current()).source(self._graph)
        return self._context(contexts, source, question, max_tokens, about)

    def context_at_once(
        self, question: str, max_tokens: int | None, about: Sequence[str] | None
    ) -> Context | None:
        """Do as `context` does, or return None if that may take long.

        It may if the graph or the experiment must be read, or if the descriptions are long. Only
        one request is turned away to check the experiment. The others go on meanwhile.
        """
        if self._is_check_due(max(self._checked_at, self._turned_away_at)):
            self._turned_away_at = time.monotonic()
            return None
        source = (contexts := self._contexts).unchanged(self._graph)
        if not source or _has_long_descriptions(source.graph_index.graph):
            return None
        return self._context(contexts, source, question, max_tokens, about)

    def schema(self, question: str = "") -> str:
        """Return the graph's relations and attributes, with examples."""
        source = self._current().source(self._graph)
        index, graph = source.graph_index, source.graph_index.graph
        size = f"The graph has {graph.node_count:,} nodes and {graph.edge_count:,} edges."
        schema = index.cached(Schema, lambda: Schema(index))
        return "\n".join([*source.warnings, size, schema.text(question)])

    def query(self, written: str) -> QueryAnswer:
        """Run a query that is written as JSON."""
        source = self._current().source(self._graph)
        query = read_query(index := source.graph_index, written)
        result = run(index, query)
        answer = _bounded(every := answer_of(index, query, result))
        notes = (*source.warnings, *[LAPSED] * result.takes_lapsed(index))
        return QueryAnswer(answer, len(result.nodes), len(answer) == len(every), notes)

    def _context(
        self,
        contexts: Contexts,
        source: GraphSource,
        question: str,
        max_tokens: int | None,
        about: Sequence[str] | None,
    ) -> Context:
        """Return a question's context from one reading of the graph, with any warnings."""
        budget = self._served.max_tokens if max_tokens is None else max_tokens
        cells = {"about": list(about)} if about else {}
        if self._cached_for != (contexts, source):  # The entries would keep an old graph alive.
            self._cached_for = contexts, source
            self._made.cache_clear()
        found = self._made(contexts, contexts.named(source, question, budget, **cells))
        return replace(found, notes=(*self._warnings, *source.warnings, *found.notes))

    def _current(self) -> Contexts:
        """Open the experiment again now and then, to find an edit or a newly published version."""
        with self._checking:
            if self._is_check_due(self._checked_at):
                self._reopen()
                self._checked_at = time.monotonic()
        return self._contexts

    def _is_check_due(self, last: float) -> bool:
        """Tell whether it is time to look for a changed experiment, given the last look's time."""
        return bool(self._served.experiment) and time.monotonic() - last > _CHECK_EVERY_S

    def _reopen(self) -> None:
        try:
            if (opened := opened_experiment(self._served.experiment)) is not self._contexts.opened:
                self._contexts = Contexts(opened, self._served.flags)
            self._warnings = ()
        except (ExpectedError, OSError) as error:
            warnings = (f"{error} The experiment is used as it was last read.",)
            if warnings != self._warnings:
                notice(warnings[0])
            self._warnings = warnings


def _has_long_descriptions(graph: Graph) -> bool:
    """Tell whether the mean description of a node, or of an edge, takes long to rank."""
    columns = graph.attributes.get(DESCRIPTION), graph.edge_attributes.get(DESCRIPTION)
    return any(texts.array.nbytes > _LONG_DESCRIPTION * len(texts) for texts in columns if texts)


def _bounded_context(contexts: Contexts, named: NamedQuestion) -> Context:
    """Return a context without its direct answer, if that is too long to send."""
    found = contexts.made(named)
    too_long = found.answer and _bounded(found.answer) != found.answer
    return replace(found, answer=None) if too_long else found


def _bounded(names: list[str]) -> list[str]:
    """Return the first names, as many as one answer may hold."""
    lengths = accumulate(map(len, names[:MOST_NAMES]))
    return names[: sum(length <= MOST_CHARACTERS for length in lengths)]
