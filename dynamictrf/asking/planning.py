"""All that costs nothing: read, understand, pose, route and solve."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dynamictrf.asking import routing
from dynamictrf.asking.answer import Answer
from dynamictrf.asking.dependencies import find_dependency, settle
from dynamictrf.asking.intent import FREE, MAX_QUESTION_CHARACTERS, Intent, understand
from dynamictrf.asking.mentions import spaced
from dynamictrf.asking.posing import PosedQuestion, pose, solved
from dynamictrf.asking.sources import GraphSource, open_graph
from dynamictrf.console import counted
from dynamictrf.errors import UserError, unknown
from dynamictrf.graph.names import folded, words
from dynamictrf.plugins.tables import Tables
from dynamictrf.problems import OWN
from dynamictrf.problems.base import GPT
from dynamictrf.readers.graphs import Graph, ReadOptions
from dynamictrf.readers.graphs.listing import quoted, some
from dynamictrf.readers.neighbourhoods import MOST_EDGES, OWN_TASK, Extent
from dynamictrf.trfs.names import PAPER_TRFS, parse_trf
from dynamictrf.trfs.prompts import IN_PLACE_OF_A_PICTURE, Presenter

if TYPE_CHECKING:
    from dynamictrf.asking.experiments import OpenExperiment
    from dynamictrf.asking.probed import ProbedRow
    from dynamictrf.engine.requests import Request
    from dynamictrf.engine.workspace import Workspace

_NAMED_ONLY = ("about", "hops", "max_edges", "attribute")
_CAPITALISED = re.compile(r"(?<= )[A-Z][\w-]*(?: [A-Z\d][\w-]*)*")
_STEM = 5


@dataclass(frozen=True)
class Query:
    question: str = ""
    task: str | None = None
    source: str | None = None
    target: str | None = None
    trf: str | None = None
    labels: str | None = None
    names: bool | None = None
    about: Any = None  # these two as a question file's cells
    hops: Any = None
    max_edges: int | None = None
    attribute: tuple[str, ...] | None = None
    label: str | None = None  # a `task` that means no problem
    expected: Mapping[str, Any] = field(default_factory=dict)  # a row's `answer` and `match`


@dataclass(frozen=True)
class Plan:
    query: Query
    posed: PosedQuestion
    choice: routing.Choice

    def request(self, ws: "Workspace") -> "Request":
        return ws.request(self.posed.question, self.choice.trf, self.choice.prompt, [0])

    def dry_run(self) -> Answer:
        posed, choice = self.posed, self.choice
        arrow = f' (each arrow means "{posed.arrow}")' if posed.arrow else ""
        return Answer(
            task=self.query.label or FREE if posed.problem is OWN else posed.question.task,
            read_as=posed.reading + arrow,
            trf=choice.trf,
            why=choice.why,
            prompt=choice.prompt.text,
            nodes=posed.names,
            notes=posed.notes + choice.warnings,
            predicted_accuracy=choice.accuracy,
            predicted_tokens=choice.tokens,
            question=self.query.question,
            names_sent=bool(posed.question.names),
        )


class Planner:
    """For any number of questions to one experiment, or to none."""

    def __init__(self, experiment: Any, query: Query, plugins: tuple[str, ...]) -> None:
        self.opened: OpenExperiment | None = None
        if experiment is not None:
            from dynamictrf.asking.experiments import open_experiment

            self.opened = open_experiment(experiment, plugins)
        ws = self.opened and self.opened.ws
        self.tables = ws.tables if ws else Tables.from_flags(plugins)
        self._presenter = ws.presenter if ws else Presenter(texts=self.tables.texts)
        self._probed = self.opened.probed if self.opened else None
        self.own_tasks = self._probed.tasks if self._probed else {}
        own = bool(self._probed and self._probed.has_own)
        self.names = own if query.names is None else query.names
        for name in _NAMED_ONLY:
            if getattr(query, name) is not None and not self.names:
                raise UserError(f"--{name.replace('_', '-')} applies only with --names. Add that.")
        if query.trf:
            parse_trf(query.trf, tuple(self._presenter.texts))
        if query.max_edges is not None and query.max_edges not in range(2, MOST_EDGES + 1):
            raise UserError(f"max_edges is {query.max_edges!r}. Give 2 to {MOST_EDGES:,}.")

    def options_for(self, graph: Any, given: ReadOptions) -> ReadOptions:
        """The probe's graph is read as the probe reads it, but for the flags that are given."""
        probed = self._probed
        if not (probed and isinstance(graph, str | Path) and probed.is_about(Path(graph))):
            return given
        flags = {name: value for name, value in vars(given).items() if value is not None}
        return replace(probed.options.read, **flags)

    def open(self, graph: Any, options: ReadOptions) -> GraphSource:
        return open_graph(graph, self.options_for(graph, options))

    def plan(self, source: GraphSource, query: Query) -> Plan:
        if self.names and (task := query.task) and task != FREE:
            known = [FREE, *(name for name, p in self.tables.problems.items() if p.reading)]
            if label := self.own_tasks.get(folded(task)):
                query = replace(query, task=None, label=label)
            elif task not in known:
                raise UserError(unknown("--task", task, [*self.own_tasks.values(), *known]))
        posed = self._pose(source, query)
        choice = self._route(posed, query.trf)  # First, so that a huge graph is never solved.
        return Plan(query, _with_expected(solved(posed), source, query), choice)

    def _pose(self, source: GraphSource, query: Query) -> PosedQuestion:
        if self.names and self._is_own(source, query):
            return self._named(source, query)
        intent, graph, notes = self._understand(source, query)
        if self.names and intent.problem is OWN:
            return self._named(source, query, *filter(None, [intent.doubt]))
        posed = pose(intent, graph, query.labels)
        if self.names and posed.problem is OWN:
            return self._named(source, query, *filter(None, [posed.doubt]))
        left_out = _labels_left_out(graph, posed, self.names)
        return replace(posed, notes=(*graph.notes, *posed.notes, *notes, *left_out))

    def _is_own(self, source: GraphSource, query: Query) -> bool:
        """Whether it is asked as written, even if a solver could check it."""
        if query.task not in (None, FREE) or query.source or query.target:
            return False
        probed = self._probed and self._probed.same(_text(query), source.path)
        shaped = query.about is not None or query.hops is not None
        return bool(probed or query.expected or query.label or shaped) or (
            len(query.question) > MAX_QUESTION_CHARACTERS
        )

    def _understand(self, source: GraphSource, query: Query) -> tuple[Intent, Graph, list[str]]:
        index = source.exact_index if self.names else source.index
        text, notes = spaced(query.question), []
        chosen = query.task or query.source or query.target or len(text) > MAX_QUESTION_CHARACTERS
        if not chosen and (asked := find_dependency(text, index, source.listing.header)):
            if source.as_written.arrow:
                return *settle(asked, source.as_written, index), []
            notes.append(
                'Nothing says that this graph\'s arrows mean "depends on", so the answer is not '
                "checked. A file says so with columns such as `service,depends on`."
            )
        intent = understand(
            query.question,
            index,
            source.columns,
            task=query.task,
            source=query.source,
            target=query.target,
            problems=self.tables.problems,
            as_written=self.names,
        )
        graph = source.graph(intent)
        if intent.problem is not OWN and not chosen and _names_a_label(intent, graph):
            free = Intent(FREE, OWN, intent.text, intent.mentions, radius=intent.problem.radius)
            intent = replace(free, resembles=intent.task)
            graph = source.graph(intent)
        return intent, graph, notes

    def _named(self, source: GraphSource, query: Query, *notes: str) -> PosedQuestion:
        from dynamictrf.readers.own_cells import is_unset
        from dynamictrf.readers.own_questions import about_of, hops_of

        text, graph, probed = _text(query), source.named, self._probed
        same = probed.same(text, source.path) if probed else None
        row: ProbedRow | None = same or (probed.alike(text, graph) if probed else None)
        extent = probed.options.extent if probed else Extent()
        for key in query.attribute or ():
            if key not in (known := graph.graph.attributes):
                none = f"There is no node attribute {key!r}: the graph has none. Leave it out."
                raise UserError(unknown("node attribute", key, known) if known else none)
        given = (hops for hops in (query.hops, row and row.hops) if not is_unset(hops))
        extent = Extent.of(
            hops_of(next(given, extent.hops)),
            query.max_edges or extent.max_edges,
            query.attribute or extent.attributes,
        )
        about = None if query.about is None else about_of(query.about, graph)
        if about is None and same and not is_unset(same.about):
            with suppress(UserError):  # The row is about another graph.
                about = about_of(same.about, graph)
        only = next(iter(self.own_tasks.values())) if len(self.own_tasks) == 1 else OWN_TASK
        label = query.label and self.own_tasks.get(folded(query.label), query.label)
        try:
            question = graph.question(text, about or None, extent)
        except UserError as error:
            capitalised = [] if about else _CAPITALISED.findall(text)[:3]
            found = next(filter(None, map(graph.names.nearest, capitalised)), None)
            raise UserError(f"{error} Did you mean {quoted(found)}?" if found else error) from None
        question = replace(question, task=label or (row.task if row else only))
        if question.cut is not None:
            notes += (_part(question.nodes, len(graph.graph.names), extent.hops, question.cut),)
        notes = (*graph.graph.labelled.notes, *notes)
        return PosedQuestion(question, OWN, question.names or (), text, notes=notes)

    def _route(self, posed: PosedQuestion, trf: str | None) -> routing.Choice:
        presenter = self._presenter
        if trf:
            return replace(routing.first_that_fits(posed, presenter, [trf]), why="You chose it.")
        if self.opened is None:
            return routing.by_paper(posed, presenter, (*PAPER_TRFS, IN_PLACE_OF_A_PICTURE), GPT)
        experiment, (published, stale) = self.opened.ws.experiment, self.opened.current()
        trfs, alpha = experiment.probe.trfs, experiment.router.alpha
        if published:
            own = self.own_tasks.values()
            choice = routing.by_router(posed, presenter, trfs, published, alpha, own)
        else:
            choice = routing.by_paper(posed, presenter, trfs, experiment.model.service.paper_model)
        return replace(choice, warnings=(stale, *choice.warnings)) if stale else choice


def _text(query: Query) -> str:
    from dynamictrf.readers.own_cells import text_of

    if not spaced(query.question):
        raise UserError('The question is empty. Ask one, such as "Is there a cycle?".')
    return text_of(query.question, "question")


def _part(shown: int, nodes: int, hops: int, cut: tuple[int, ...]) -> str:
    fewer = ", less some edges of the crowded ones. --max-edges shows more" if cut else ""
    return (
        f"The model sees a subgraph of {shown:,} of the {nodes:,} nodes: those within "
        f"{counted(hops, 'hop')} of the question's nodes{fewer}."
    )


def _names_a_label(intent: Intent, graph: Graph) -> bool:
    """A solver takes every edge alike, so it cannot tell Ann's friends from her rivals."""
    if len(graph.relation_names) < 2:
        return False

    def stems(text: str) -> set[str]:
        return {word.removesuffix("s")[:_STEM] for word in words(text) if len(word) > 3}

    text = intent.text
    for mention in reversed(intent.mentions):
        text = f"{text[: mention.start]} {text[mention.end :]}"
    said = stems(text) - {"from", "with", "have", "that", "this"}
    return any(said & stems(label) for label in graph.relation_names)


def _labels_left_out(graph: Graph, posed: PosedQuestion, names: bool) -> list[str]:
    if not (labels := graph.relation_names):
        return []
    left_out = f"The edges' labels were left out: {some(labels, 3)}."
    if posed.problem is OWN:
        return [f"{left_out} To send them to the model, with the nodes' names, pass --names."]
    flags = "--task free" if names else "--names --task free"
    return [f"{left_out} For an unchecked answer that uses them, pass {flags}."]


def _with_expected(posed: PosedQuestion, source: GraphSource, query: Query) -> PosedQuestion:
    if not query.expected:
        return posed
    from dynamictrf.readers.own_cells import answers_of

    answers, match = answers_of(query.expected, source.named.holds)
    own = replace(posed.question, text=posed.reading, names=posed.names, plugin=None)
    return replace(posed, expected=replace(own, answers=answers, match=match))
