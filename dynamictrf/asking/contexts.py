"""`context`: the part of a graph that a question needs, as text for a prompt of the user's own."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from dynamictrf.asking.named import NamedQuestion, PartFlags, named_question
from dynamictrf.asking.opening import OpenGraph, ReadFlags, options_for, source_of
from dynamictrf.asking.sources import GraphSource
from dynamictrf.errors import UserError, unknown
from dynamictrf.graph.bounds import Select
from dynamictrf.question import Question, SmallGraph
from dynamictrf.readers.graphs import ReadOptions
from dynamictrf.readers.own_cells import is_gap, is_unset, literal, text_of
from dynamictrf.readers.own_questions import graph_path, question_text
from dynamictrf.tokens import token_counter
from dynamictrf.trfs.names import parse_trf
from dynamictrf.trfs.prompts import IN_PLACE_OF_A_PICTURE, Presenter
from dynamictrf.trfs.showing import default_presenter

if TYPE_CHECKING:
    from dynamictrf.asking.experiments import OpenExperiment
    from dynamictrf.settings import Experiment

_READ_FLAGS = [field.name for field in fields(ReadOptions)]


@dataclass(frozen=True)
class Context:
    """The part of a graph that one question needs."""

    text: str  # with no question or instructions
    tokens: int
    trf: str
    about: tuple[str, ...]  # the nodes that the question was linked to
    triples: tuple[tuple[str, str, str], ...]  # the edges shown; a missing relation is ""
    complete: bool  # false if edges that the question may need were left out
    answer: list[str] | None  # that of the `direct` route, where `ask` would give it
    notes: tuple[str, ...]


class ContextFlags(ReadFlags, total=False):
    """The keyword arguments of `context`. Each is the command line's flag of the same name."""

    trf: str | None
    about: str | Sequence[str] | None
    hops: int | None
    max_edges: int | None
    select: Select | None
    aliases: str | os.PathLike[str] | None
    attribute: str | Sequence[str] | None


def context(
    graph: Any,
    question: str,
    experiment: "Experiment | str | os.PathLike[str] | None" = None,
    max_tokens: int | None = None,
    **flags: Unpack[ContextFlags],
) -> Context:
    """Return the part of a graph that a question needs, in at most `max_tokens` tokens.

    No model is called. With an experiment, its current version chooses the part and its TRF.
    """
    return Contexts(opened_experiment(experiment), flags).of(graph, question, max_tokens)


def opened_experiment(source: Any) -> "OpenExperiment | None":
    """Open an experiment, if one is given. Only then is the engine imported."""
    if source is None:
        return None
    if isinstance(source, Integral):
        raise TypeError(f"The experiment is {source}. Pass a budget as max_tokens={source}.")
    from dynamictrf.asking.experiments import open_experiment

    return open_experiment(source, ())


class Contexts:
    """Makes contexts with one state of an experiment, or with none. Threads may share it."""

    def __init__(self, opened: "OpenExperiment | None", flags: Mapping[str, Any]) -> None:
        for name in flags.keys() - ContextFlags.__optional_keys__:
            raise TypeError(unknown("argument", name, sorted(ContextFlags.__optional_keys__)))
        given = {name: value for name, value in flags.items() if value is not None}
        self._options = ReadOptions(**{name: given.pop(name, None) for name in _READ_FLAGS})
        self._trf: str | None = given.pop("trf", None)
        if isinstance(attribute := given.get("attribute"), str):
            given["attribute"] = (attribute,)
        self._flags, self.opened = PartFlags(**given), opened
        self._probed = opened.probed if opened else None
        # Loading the version now lets a server keep its earlier state if this one is damaged.
        self._stale = opened.current()[1] if opened else None
        if opened:
            opened.selection()
        self._presenter: Presenter = opened.ws.presenter if opened else default_presenter()
        if self._trf and parse_trf(self._trf, tuple(self._presenter.texts)).style:
            texts = ", ".join(self._presenter.texts)
            raise UserError(
                f"A context is text, and {self._trf} is a picture. Choose from: {texts}."
            )

    def open(self, path: Path) -> OpenGraph:
        """Open a graph's file as the flags or the probe say, and check the flags against it."""
        graph = OpenGraph(path, options_for(path, self._options, self._probed))
        named_question(self.source(graph), "", self._flags, self.opened)
        return graph

    def source(self, graph: Any) -> GraphSource:
        """Return the latest reading of a graph."""
        return source_of(graph, options_for(graph, self._options, self._probed), only_index=True)

    def unchanged(self, graph: OpenGraph) -> GraphSource | None:
        """Return the latest reading of a graph, or None if its file must be read again."""
        return graph.unchanged(options_for(graph, self._options, self._probed))

    def of(self, graph: Any, question: str, max_tokens: int | None = None, **cells: Any) -> Context:
        """Return a question's context. `cells` are its own `about` and `hops`."""
        source = self.source(graph)
        found = self.made(self.named(source, question, max_tokens, **cells))
        return replace(found, notes=(*source.warnings, *found.notes))

    def named(
        self, source: GraphSource, question: str, max_tokens: int | None, **cells: Any
    ) -> NamedQuestion:
        """Check a question, and return it with all that decides its context."""
        if question is None or not str(question).strip():
            raise UserError('The question is empty. Ask one, such as "Who directed Alien?".')
        check_budget(max_tokens)
        opened = self.opened
        flags = replace(self._flags, **cells) if cells else self._flags
        named = named_question(source, text_of(question, "question"), flags, opened)
        tokenizer = named.bounds.tokenizer or (opened and _own_tokenizer(opened))
        bounds = named.bounds.given(context_tokens=max_tokens, tokenizer=tokenizer)
        return replace(named, bounds=bounds)

    def made(self, named: NamedQuestion) -> Context:
        """Select and write a question's part, within its budget."""
        bounds = named.bounds
        trf, shown, text, tokens = self._written(named)
        if tokens > bounds.context_tokens and bounds.select == "neighbourhood":
            named = replace(named, bounds=replace(bounds, select="learned"))
            trf, shown, text, tokens = self._written(named)
        if tokens > bounds.context_tokens or self._lacks_room(named, shown):
            raise UserError(
                f"A budget of {bounds.context_tokens:,} tokens is too small for one edge as {trf}. "
                "Give a larger one."
            )
        lacking = named.unanswerable(shown)
        notes = (
            *named.index.graph.notes,
            lacking,
            *named.notes(shown, "--max-tokens"),
            self._stale,
        )
        served = self.opened and self.opened.serves_direct(named.task)
        direct = named.learned.direct(named.index, named.text, named.about) if served else None
        return Context(
            text=text,
            tokens=tokens,
            trf=trf,
            about=shown.about_names,
            triples=shown.triples(),
            complete=named.is_complete(shown) and not lacking,
            answer=direct.answer if direct else None,
            notes=tuple(filter(None, notes)),
        )

    def of_row(
        self, graph: OpenGraph, row: Mapping[str, Any], folder: Path, max_tokens: int | None
    ) -> Context:
        """Return the context for a row of a question file, which may have a graph of its own."""
        own: Any = graph
        if not is_gap(row.get("triples")):
            own = literal(row["triples"])
        elif not is_gap(row.get("graph")):
            own = graph_path(text_of(row["graph"], "graph"), folder)
        cells = {name: row[name] for name in ("about", "hops") if not is_unset(row.get(name))}
        return self.of(own, question_text(row), max_tokens, **cells)

    def _written(self, named: NamedQuestion) -> tuple[str, SmallGraph, str, int]:
        """Return a question's TRF, the part for that TRF, the part as text, and its tokens."""
        routes: list[str] = []

        def choose(question: Question) -> list[str]:
            routes.append(self._trf or self._routed(replace(question, task=named.task)))
            return routes

        question = named.shown(choose, self._presenter)
        [trf] = routes or choose(question)
        text = self._presenter.describe(question, trf).text
        return trf, question.shown_in(trf).graph, text, token_counter(named.bounds.tokenizer)(text)

    def _routed(self, question: Question) -> str:
        """Return the experiment's TRF for a question. Only an experiment loads the routing."""
        if self.opened is None:
            return IN_PLACE_OF_A_PICTURE
        from dynamictrf.asking.routing import text_trf

        return text_trf(question, self.opened)

    def _lacks_room(self, named: NamedQuestion, shown: SmallGraph) -> bool:
        """Tell whether a part has no fact only because of the budget."""
        if shown.edges or shown.attributes or shown.complete:
            return False
        unbounded = replace(named, bounds=replace(named.bounds, context_tokens=10**9))
        whole = unbounded.shown().graph
        return bool(whole.edges or whole.attributes)


def check_budget(max_tokens: object) -> None:
    """Raise `UserError` unless a budget is a positive whole number, or None."""
    if max_tokens is None:
        return
    if isinstance(max_tokens, bool) or not isinstance(max_tokens, Integral):
        raise UserError(f"max_tokens is {max_tokens!r}. Give a whole number, such as 500.")
    if int(max_tokens) < 1:
        raise UserError(f"A budget of {max_tokens} tokens is too small. Give a larger one.")


@lru_cache(maxsize=8)
def _own_tokenizer(opened: "OpenExperiment") -> Path | None:
    """Return the tokenizer's file of a model that runs in this process, if it has one."""
    if not (model := opened.ws.experiment.model).local:
        return None
    from dynamictrf.providers.local.files import tokenizer_file

    return tokenizer_file(model.name)
