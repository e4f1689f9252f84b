"""Rows with the user's own question: each finds its graph, its answer and its split key.

A row is read with the plain neighbourhood of its nodes, which no selector can change. Splitting and
sampling go by that, and `stages.selecting` then chooses what to show.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

from dynamictrf.console import notice
from dynamictrf.digest import digest
from dynamictrf.errors import UserError, unknown
from dynamictrf.graph.bounds import MOST_HOPS, Bounds, NoNodeError
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.linking import subjects
from dynamictrf.graph.names import folded
from dynamictrf.graph.subgraph import OWN_TASK
from dynamictrf.problems import Problems
from dynamictrf.question import KnownAnswer, Question, SmallGraph
from dynamictrf.readers.graphs import ReadOptions, graph_files, graph_of_triples, read_graph
from dynamictrf.readers.graphs.listing import no_collection
from dynamictrf.readers.own_cells import answers_of, is_gap, is_unset, items_of, literal, text_of
from dynamictrf.readers.rows import shown
from dynamictrf.readers.text import quoted, some

Row = Mapping[str, Any]
# Graph files that have been read, or why they cannot be.
Graphs = dict[tuple[Path, ReadOptions], GraphIndex | UserError]

NOTHING = SmallGraph(0, (), names=(), cut=(), incomplete=True)  # shown where no node is found
_LONGEST_TASK = 100


def is_own(row: Row, problems: Problems | None) -> bool:
    """Tell whether a row is the user's own question, and not a built-in task in words.

    With None for `problems`, any label is a task.
    """
    task = None if is_gap(row.get("task")) else str(row["task"]).strip()
    is_a_task = task is not None and (problems is None or task in problems)
    if is_gap(row.get("nodes")) and is_gap(row.get("edges")):
        has_a_graph = not (is_gap(row.get("graph")) and is_gap(row.get("triples")))
        return has_a_graph or "question" in row or ("answer" in row and not is_a_task)
    return not is_gap(row.get("question")) and not (is_a_task and is_gap(row.get("names")))


@dataclass(frozen=True)
class OwnOptions:
    """What the rows of a file do not say themselves."""

    graph: Path | None = None
    bounds: Bounds = field(default_factory=Bounds)
    read: ReadOptions = field(default_factory=ReadOptions)
    aliases: Path | None = None
    needs_a_node: bool = True  # A row that names no node of a large graph is refused.


@dataclass(frozen=True)
class Asked:
    """What a row gives for choosing its part, beside its text."""

    index: GraphIndex
    about: tuple[int, ...]  # the nodes in its `about` cell
    bounds: Bounds


class OwnRows:
    """Reads each graph once, however many rows name it. Errors leave the place to the caller."""

    def __init__(
        self, file: Path, options: OwnOptions | None = None, graphs: Graphs | None = None
    ) -> None:
        self._folder, self._options = file.parent, options or OwnOptions()
        self._graphs: Graphs = {} if graphs is None else graphs
        self._unshown: set[str] = set()
        self._tasks: dict[str, str] = {}
        self._last: tuple[object, GraphIndex, str] | None = None
        self.files: dict[str, Path] = {}  # by the name that rows give it; "" is the default graph
        self.asked: dict[str, Asked] = {}  # by question id

    def question(self, row: Row, *, answered: bool = True) -> Question:
        """Return a row's question, with all of a small graph or the neighbourhood of its nodes."""
        text = question_text(row)
        index, source = self._graph(row)
        bounds = self._options.bounds
        if not is_unset(row.get("hops")):
            bounds = replace(bounds, hops=hops_of(row["hops"]))
        cell = row.get("about")
        unset = is_gap(cell) or (is_unset(cell) and not index.names.called(str(cell)))
        given = [] if unset else about_of(cell, index)
        about = given or index.names.in_text(text)
        try:
            question = index.neighbourhoods.question(text, about, bounds)
        except NoNodeError:
            if self._options.needs_a_node:
                raise
            question = Question(OWN_TASK, NOTHING, text)
            about = [node for one in subjects(index.linker.mentions(text)) for node in one.nodes]
        answers, match, outside = None, None, None
        if answered:
            answers, match = answers_of(row, index.holds)
            outside = outside_of(question.graph, answers, index)
            keys = (index.values[folded(a)] for a in outside if not index.names.called(a))
            self._unshown.update(key for key in keys if key not in bounds.attributes)
        # One wording of a question may name a node, such as "service", that another does not.
        starts = [node for node in about if not index.is_generic(node, bounds.max_edges)] or about
        key = split_key(source, index.graph.names.take(starts), text, answers)
        question = labelled(replace(question, split_key=key), row)
        task = self._tasks.setdefault(folded(question.task), question.task)  # as first spelled
        question = replace(question, task=task, known=KnownAnswer(answers, match, outside or None))
        self.asked[question.id] = Asked(index, tuple(given), bounds)
        return question

    def sources(self) -> list[str]:
        """Return the name of every graph that was read, and of each other file that it is in."""
        others = (
            os.path.relpath(part, self._folder.resolve())
            for path in self.files.values()
            for part in map(Path.resolve, graph_files(path, self._options.read).paths)
            if part != path.resolve()
        )
        return [*self.files, *others]

    def check_attributes(self) -> None:
        """Refuse attributes that no graph has, and point out those that answers need."""
        if self._unshown:
            notice(
                "Some answers are node attributes, which the model sees only if they are chosen: "
                f"attributes = {shown(sorted(self._unshown))}, or --attribute."
            )
        graphs = [self._graphs.get((path, self._options.read)) for path in self.files.values()]
        read = [graph.graph for graph in graphs if isinstance(graph, GraphIndex)]
        known = list(dict.fromkeys(key for graph in read for key in graph.attributes))
        for key in self._options.bounds.attributes:
            if read and key not in known:
                none = f"There is no node attribute {key!r}: the graph has none. Leave it out."
                raise UserError(unknown("node attribute", key, known) if known else none)

    def _graph(self, row: Row) -> tuple[GraphIndex, str]:
        """Return a row's graph, and a name for it that an edit of its file does not change."""
        if not is_gap(triples := row.get("triples")):
            if not is_gap(row.get("graph")):
                raise UserError("The row has both `graph` and `triples`. Keep one.")
            if self._last is None or self._last[0] != triples:
                listed = literal(triples)
                graph = GraphIndex(graph_of_triples(listed, "`triples`"))
                self._last = triples, graph, digest({"triples": sorted(map(str, listed))})
            return self._last[1:]
        name = "" if is_gap(row.get("graph")) else text_of(row["graph"], "graph")
        if name not in self.files:
            if not (path := graph_path(name, self._folder) if name else self._options.graph):
                raise UserError(
                    "The question has no graph. Give the row `graph` or `triples`, or give every "
                    'row one file: graph = "FILE" beside `file` in an experiment, or --graph FILE.'
                )
            self.files[name] = path
        key = self.files[name], self._options.read
        if key not in self._graphs:
            try:
                self._graphs[key] = _read(*key, quiet=bool(self._graphs))
            except UserError as error:
                self._graphs[key] = error
        if isinstance(found := self._graphs[key], UserError):
            raise UserError(str(found))
        return found, key[0].name


def graph_path(name: str, folder: Path) -> Path:
    """Resolve a row's `graph` against the folder of its file."""
    try:
        return (folder / Path(name.replace("\\", "/")).expanduser()).resolve()
    except (OSError, ValueError, RuntimeError):
        raise UserError(f"`graph` is {shown(name)}, which cannot name a file.") from None


@no_collection()
def _read(path: Path, options: ReadOptions, *, quiet: bool) -> GraphIndex:
    try:
        exists = path.exists()
    except OSError:
        exists = False
    if not exists:
        raise UserError(
            f"The graph file {path} does not exist. A row's `graph` is relative to its own file."
        )
    graph = read_graph(path, options)
    if graph.notes and not quiet:
        notice(f"{path.name}: {' '.join(graph.notes)}")
        if any("--" in note for note in graph.notes):
            notice(
                "In a question set, such flags go under `read`, as in: read = { header = false }"
            )
    return GraphIndex(graph)


def question_text(row: Row) -> str:
    """Return a row's question, which it must have."""
    if is_gap(row.get("question")):
        raise UserError("`question` is missing. Give its text, or remove the row.")
    return text_of(row["question"], "question")


def labelled(question: Question, row: Row) -> Question:
    """Return the question with the row's task, difficulty, family and split key."""
    labels: dict[str, Any] = {
        name: text_of(row[name], name)
        for name in ("task", "difficulty", "family", "split_key")
        if not is_gap(row.get(name))
    }
    labels["task"] = " ".join(labels.get("task", OWN_TASK).split())
    if labels["task"] == "overall":  # The report's name for all tasks together.
        labels["task"] = "Overall"
    if len(labels["task"]) > _LONGEST_TASK:
        raise UserError(f"`task` is a label of at most {_LONGEST_TASK} characters. Shorten it.")
    return replace(question, **labels)


def split_key(graph: str, about: Iterable[str], text: str, answers: Sequence[str] | None) -> str:
    """Return a key that rewordings share: by their nodes or, with none, by their answers."""
    telling = sorted(set(map(folded, answers or ())) - {"yes", "no"})
    shared = sorted(about) or ({"answers": telling} if telling else folded(text))
    return "k" + digest({"graph": graph, "about": shared})[:15]


def shown_names(graph: SmallGraph) -> set[str]:
    """Return the folded names and attribute values that the model sees."""
    values = (value for own in graph.attributes or () for _, value in own)
    return set(map(folded, [*(graph.names or ()), *values]))


def outside_of(graph: SmallGraph, answers: Iterable[str], index: GraphIndex) -> tuple[str, ...]:
    """Return the answers that the whole graph has, and that a part of it lacks."""
    visible = {*shown_names(graph), "yes", "no"}
    return tuple(a for a in answers if folded(a) not in visible and index.holds(a))


def hops_of(value: Any) -> int:
    """Check a `hops` cell, and return its number."""
    text = normalize("NFKC", text_of(value, "hops")).removesuffix(".0")
    if text not in map(str, range(1, MOST_HOPS + 1)):
        raise UserError(f"`hops` is {shown(value)}. Give a whole number from 1 to {MOST_HOPS}.")
    return int(text)


def about_of(value: Any, graph: GraphIndex) -> list[int]:
    """Return the nodes that an `about` cell names."""
    about = []
    for name in items_of(value, "about", lambda name: bool(graph.names.called(name)), is_list=True):
        nodes = graph.names.called(name)
        if not nodes:
            nearest = graph.names.nearest(name)
            hint = f"Did you mean {quoted(nearest)}?" if nearest else "Spell it as the graph does."
            raise UserError(f"`about` has {quoted(name)}, which is not in the graph. {hint}")
        if len(nodes) > 1:
            alike = some(graph.graph.names[node] for node in nodes)
            raise UserError(f"`about` has {quoted(name)}, which fits {alike}. Spell one exactly.")
        about += nodes
    return list(dict.fromkeys(about))
