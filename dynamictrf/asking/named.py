"""Posing a question in the user's own words and names, with the part of its graph to show."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dynamictrf.asking.sources import GraphSource
from dynamictrf.console import counted
from dynamictrf.errors import UserError, unknown
from dynamictrf.graph.bounds import (
    FEWEST_TOKENS,
    MOST_EDGES,
    NEIGHBOURHOOD_HOPS,
    SELECTIONS,
    Bounds,
    NoNodeError,
    Select,
)
from dynamictrf.graph.chains import chain_edges
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.selection.learned import UNTRAINED, Learned
from dynamictrf.graph.subgraph import OWN_TASK
from dynamictrf.question import Question, SmallGraph
from dynamictrf.readers.aliases import with_aliases
from dynamictrf.readers.own_cells import is_unset
from dynamictrf.readers.own_questions import about_of, hops_of
from dynamictrf.readers.text import quoted, some
from dynamictrf.readers.unshown import why_unanswerable
from dynamictrf.trfs.prompts import Presenter
from dynamictrf.trfs.showing import Routes, show

if TYPE_CHECKING:
    from dynamictrf.asking.experiments import OpenExperiment

_CAPITALISED = re.compile(r"(?<= )[A-Z][\w-]*(?: [A-Z\d][\w-]*)*")


@dataclass(frozen=True, kw_only=True)
class PartFlags:
    """What the user says of the part to show. What is None is left to the experiment."""

    about: Any = None  # as in a question file's cell, and so is `hops`
    hops: Any = None
    max_edges: int | None = None
    attribute: tuple[str, ...] | None = None
    select: Select | None = None
    context_tokens: int | None = None
    aliases: str | None = None

    def __post_init__(self) -> None:
        if (edges := self.max_edges) is not None and (
            isinstance(edges, float) or edges not in range(2, MOST_EDGES + 1)
        ):
            raise UserError(f"max_edges is {edges!r}. Give 2 to {MOST_EDGES:,}.")
        if (tokens := self.context_tokens) is not None and not (
            isinstance(tokens, int) and tokens >= FEWEST_TOKENS
        ):
            raise UserError(f"context_tokens is {tokens!r}. Give {FEWEST_TOKENS} or more.")
        if self.select not in (None, *SELECTIONS):
            raise UserError(unknown("--select", str(self.select), SELECTIONS))

    @property
    def given(self) -> list[str]:
        """The names of those that are set."""
        return [f.name for f in fields(PartFlags) if getattr(self, f.name) is not None]


@dataclass(frozen=True)
class NamedQuestion:
    """An own question, with all that decides what it is shown."""

    text: str
    task: str
    index: GraphIndex
    bounds: Bounds
    learned: Learned
    about: tuple[int, ...]  # its nodes, if they are given and need no linking

    def shown(self, routes: Routes = (), presenter: Presenter | None = None) -> Question:
        """Return the question with its parts, as `trfs.showing.show` chooses them."""
        try:
            question = show(
                self.index,
                self.text,
                self.bounds,
                self.learned,
                about=self.about,
                routes=routes,
                presenter=presenter,
            )
        except NoNodeError as error:
            capitalised = _CAPITALISED.findall(self.text)[:3]
            found = next(filter(None, map(self.index.names.nearest, capitalised)), None)
            hint = f" Did you mean {quoted(found)}?" if found else ""
            raise NoNodeError(f"{error}{hint}") from None
        return replace(question, task=self.task)

    def unanswerable(self, shown: SmallGraph) -> str | None:
        """Return which of the file's values the question needs, if its part leaves them out."""
        graph, attributes = self.index.graph, self.bounds.attributes
        return why_unanswerable(graph, self.text, shown.about_names, attributes)

    def lacks_chains(self, edges: Iterable[tuple[str, str, str]], about: Iterable[str]) -> bool:
        """Tell whether the question follows chains of any length that go on past some edges."""
        nodes = [node for name in about for node in self.index.names.called(name)]
        needed, whole = chain_edges(self.index, self.text, nodes)
        return not whole or bool(needed and not set(edges) >= {*self.index.graph.triples(needed)})

    def is_complete(self, shown: SmallGraph) -> bool:
        """Tell whether a part has every edge that the question may need.

        A neighbourhood is cut without regard to the question, so its chains are checked here.
        """
        if shown.cut is None or not shown.complete or self.bounds.select != "neighbourhood":
            return shown.complete
        return not self.lacks_chains(shown.triples(), shown.about_names)

    def notes(self, shown: SmallGraph, tokens_flag: str = "--context-tokens") -> list[str]:
        """Say which nodes were matched, and how much of the graph a part is."""
        if shown.cut is None:
            return []
        graph, bounds = self.index.graph, self.bounds
        note = f"The subgraph has {shown.nodes:,} of the {graph.node_count:,} nodes: "
        if bounds.select == "neighbourhood":
            hops = counted(bounds.hops or NEIGHBOURHOOD_HOPS, "hop")
            cut = " Some edges of the crowded ones are left out: --max-edges shows more."
            if not shown.cut:
                cut = " Its chains go on: --hops shows more." * (not self.is_complete(shown))
            return [f"{note}those within {hops} of the question's nodes.{cut}"]
        about = some(shown.about_names) if shown.about else "the question's words"
        note += f"{counted(len(shown.edges), 'edge')}, chosen from {about}."
        if not shown.complete:
            flag = "--max-edges" if len(shown.edges) == bounds.max_edges else tokens_flag
            flag += " or --hops" * bool(bounds.hops)
            note += f" Edges that the question may need are left out: {flag} shows more."
        return [note]


def named_question(
    source: GraphSource, text: str, flags: PartFlags, opened: "OpenExperiment | None" = None
) -> NamedQuestion:
    """Settle a question's bounds, selector and task, as the experiment's evaluation would."""
    index, bounds, learned, probed = source.graph_index, Bounds(), UNTRAINED, None
    if opened:
        probed, (select, learned) = opened.probed, opened.selection()
        bounds = replace(probed.options.bounds, select=select)
    same = probed.same(text, source.path) if probed else None
    row = same or (probed.alike(text, index) if probed else None)
    _check_attributes(flags.attribute or (), index.graph.attributes)
    hops = next((h for h in (flags.hops, row and row.hops) if not is_unset(h)), None)
    bounds = bounds.given(
        select=flags.select,
        hops=None if hops is None else hops_of(hops),
        max_edges=flags.max_edges,
        context_tokens=flags.context_tokens,
        attributes=flags.attribute,
    )
    if bounds.select == "neighbourhood" and (flags.context_tokens or flags.aliases):
        flag = "--context-tokens" if flags.context_tokens else "--aliases"
        raise UserError(f"{flag} does not apply to a neighbourhood. Add --select learned.")
    if flags.aliases:
        index = with_aliases(index, Path(flags.aliases))
    elif probed:
        index = with_aliases(index, probed.options.aliases, needed=False)

    about = [] if flags.about is None else about_of(flags.about, index)
    if flags.about is None and same and not is_unset(same.about):
        with suppress(UserError):  # The row is about another graph.
            about = about_of(same.about, index)
    tasks = list(probed.tasks.values()) if probed else []
    task = row.task if row else tasks[0] if len(tasks) == 1 else OWN_TASK
    return NamedQuestion(text, task, index, bounds, learned, tuple(about))


def _check_attributes(keys: Collection[str], known: Mapping[str, object]) -> None:
    for key in keys:
        if key not in known:
            none = f"There is no node attribute {key!r}: the graph has none. Leave it out."
            raise UserError(unknown("node attribute", key, known) if known else none)
