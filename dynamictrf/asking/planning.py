"""Everything before the call, which costs nothing: understand, pose, route and solve."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from dynamictrf.asking import routing
from dynamictrf.asking.answer import Answer
from dynamictrf.asking.checking import solve, with_reply
from dynamictrf.asking.coverage import (
    require_label_column,
    turns_on_labels,
    weight_misfit,
    why_unchecked,
)
from dynamictrf.asking.dependencies import read_dependency
from dynamictrf.asking.intent import MAX_QUESTION_CHARACTERS, Intent, understand
from dynamictrf.asking.mentions import spaced
from dynamictrf.asking.opening import OpenGraph, overridden, source_of
from dynamictrf.asking.posing import PosedQuestion, pose_free, pose_known
from dynamictrf.asking.sources import GraphSource
from dynamictrf.asking.tasks import FREE, askable
from dynamictrf.console import counted
from dynamictrf.errors import UserError, unknown
from dynamictrf.graph.names import folded
from dynamictrf.graph.neighbourhood import MOST_EDGES, Extent
from dynamictrf.graph.subgraph import OWN_TASK
from dynamictrf.plugins.tables import Tables
from dynamictrf.problems import OWN
from dynamictrf.question import KnownAnswer
from dynamictrf.readers.graphs import ReadOptions, SimpleGraph
from dynamictrf.readers.own_cells import answers_of, is_unset, text_of
from dynamictrf.readers.own_questions import about_of, hops_of
from dynamictrf.readers.text import quoted
from dynamictrf.trfs.escaping import quoted as escaped
from dynamictrf.trfs.names import parse_trf
from dynamictrf.trfs.prompts import Presenter

if TYPE_CHECKING:
    from dynamictrf.asking.experiments import OpenExperiment
    from dynamictrf.engine.asks import Bought
    from dynamictrf.engine.requests import Request
    from dynamictrf.engine.workspace import Workspace

# Who gets the prompt: the experiment's model, the caller's own client, or nobody.
Recipient = Literal["experiment", "caller", "nobody"]

_NAMED_ONLY = ("about", "hops", "max_edges", "attribute")
_CAPITALISED = re.compile(r"(?<= )[A-Z][\w-]*(?: [A-Z\d][\w-]*)*")
_ENDINGS = {
    "length": "The reply was cut off. Raise max_tokens under [model] to let it finish.",
    "refused": "The model refused to answer.",
}


@dataclass(frozen=True)
class Query:
    """A question as the user gave it: its text, the flags, and the cells of its row."""

    question: str = ""
    task: str | None = None
    source: str | None = None
    target: str | None = None
    trf: str | None = None
    labels: str | None = None
    names: bool | None = None
    about: Any = None  # as in a question file's cell, and so is `hops`
    hops: Any = None
    max_edges: int | None = None
    attribute: tuple[str, ...] | None = None
    label: str | None = None  # a `task` that is an own question's label, and names no problem
    expected: Mapping[str, Any] = field(default_factory=dict)  # a row's `answer` and `match`


@dataclass(frozen=True)
class Plan:
    """A question that is ready to be sent."""

    query: Query
    posed: PosedQuestion
    choice: routing.Choice

    def request(self, ws: "Workspace") -> "Request":
        return ws.request(self.posed.question, self.choice.trf, self.choice.prompt, [0])

    def dry_run(self) -> Answer:
        """Return the answer as it stands before any reply."""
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
            names_sent=bool(posed.question.graph.names),
        )

    def answered(self, bought: "Bought", asked_at: float) -> Answer:
        """Return the answer with the model's reply, checked, and what that reply cost."""
        row = bought.row
        answer = with_reply(self.dry_run(), self.posed, row["text"], row["finish"])
        return replace(
            answer,
            notes=(*answer.notes, *filter(None, [_ENDINGS.get(row["finish"])])),
            input_tokens=row["input_tokens"],
            output_tokens=row["output_tokens"],
            reasoning_tokens=row["reasoning_tokens"],
            cost_usd=bought.cost_usd(asked_at),
            cached=not bought.paid,
        )


class Planner:
    """Plans any number of questions for one experiment, or for none."""

    def __init__(
        self, experiment: Any, query: Query, plugins: tuple[str, ...], recipient: Recipient
    ) -> None:
        self.opened: OpenExperiment | None = None
        if experiment is not None:
            # A dry run with no experiment need not load the engine.
            from dynamictrf.asking.experiments import open_experiment

            self.opened = open_experiment(experiment, plugins)
        ws = self.opened and self.opened.ws
        self.tables = ws.tables if ws else Tables.from_flags(plugins)
        self._presenter = ws.presenter if ws else Presenter(texts=self.tables.texts)
        self._probed = self.opened.probed if self.opened else None
        self.own_tasks = self._probed.tasks if self._probed else {}

        model = ws.experiment.model if ws else None
        allowed = model.send_names if model else None
        own = bool(self._probed and self._probed.has_own and allowed is not False)
        if allowed is None:  # The caller's own client may be anywhere.
            allowed = bool(model and recipient == "experiment" and model.on_this_machine)
        # Whether every free question has names, and whether one that needs them may.
        self._always_names = own if query.names is None else query.names
        self.may_send_names = self._always_names or (allowed and query.names is None)
        self._stops_without_names = query.names is None and recipient != "nobody"

        for name in _NAMED_ONLY:
            if getattr(query, name) is not None and not self.may_send_names:
                raise UserError(f"--{name.replace('_', '-')} applies only with --names. Add that.")
        if query.trf:
            parse_trf(query.trf, tuple(self._presenter.texts))
        if query.max_edges is not None and query.max_edges not in range(2, MOST_EDGES + 1):
            raise UserError(f"max_edges is {query.max_edges!r}. Give 2 to {MOST_EDGES:,}.")

    def options_for(self, graph: Any, given: ReadOptions) -> ReadOptions:
        """Return how to read a graph. The probe's own graph takes the probe's flags as defaults."""
        probed = self._probed
        if isinstance(graph, OpenGraph):
            graph, given = graph.path, overridden(graph.options, given)
        if not (probed and isinstance(graph, str | Path) and probed.is_about(Path(graph))):
            return given
        return overridden(probed.options.read, given)

    def open(self, graph: Any, options: ReadOptions) -> GraphSource:
        return source_of(graph, self.options_for(graph, options))

    def plan(self, source: GraphSource, query: Query) -> Plan:
        """Plan one question. Raise UserError if it cannot be answered as it stands."""
        if self._always_names and (task := query.task) and task != FREE:
            known = askable(self.tables.problems)
            if label := self.own_tasks.get(folded(task)):
                query = replace(query, task=None, label=label)
            elif task not in known:
                raise UserError(unknown("--task", task, [*self.own_tasks.values(), *known]))
        posed = self._pose(source, query)
        posed = replace(posed, notes=(*source.warnings, *posed.notes))
        # Routing refuses a huge graph, so it comes before solving.
        choice = routing.choose(posed, self._presenter, self.opened, query.trf)
        return Plan(query, _with_expected(solve(posed), source, query), choice)

    def _pose(self, source: GraphSource, query: Query) -> PosedQuestion:
        """Pose a known problem for its solver, and any other with names or with numbers."""
        shaped = any(getattr(query, name) is not None for name in _NAMED_ONLY)
        names = self._always_names or (self.may_send_names and bool(shaped or source.wording))
        intent, graph, notes = self._understand(source, query, names)
        # A known problem that only its shape or size keeps from the solver needs no labels.
        needs_names = intent.problem is OWN and not intent.doubt and source.wording
        if intent.problem is OWN and names and (self._always_names or shaped or needs_names):
            return self._pose_named(source, query, intent)
        if needs_names and self._stops_without_names:
            raise UserError(
                f"The question may need {source.wording}, which are not sent unless you ask. "
                "Nothing was bought.\nPass --names to send them with the nodes' names, or "
                "--no-names to ask about the bare, numbered graph.\n"
                "To allow names for good, set send_names = true under [model]."
            )
        if intent.problem is OWN:
            posed = pose_free(intent, graph)
        else:
            posed = pose_known(intent, graph, source, query.labels)
        return replace(posed, notes=(*posed.notes, *notes, *_left_out(source, posed, names)))

    def _understand(
        self, source: GraphSource, query: Query, names: bool
    ) -> tuple[Intent, SimpleGraph, list[str]]:
        """Return what is asked, the graph as it reads it, and notes.

        The intent is a known problem only if that problem's solver covers it.
        """
        if names and self._is_own(source, query):
            return Intent(FREE, OWN, spaced(query.question), ()), source.as_written, []
        index = source.index
        intent, notes = None, list[str]()
        if not (query.task or query.source or query.target):
            intent, notes = read_dependency(spaced(query.question), index, source)
        intent = intent or understand(
            query.question,
            index,
            source.columns,
            task=query.task,
            source=query.source,
            target=query.target,
            problems=self.tables.problems,
            as_written=names,
        )
        graph = source.graph(intent)
        if intent.problem is OWN:
            return intent, graph, notes
        if turns_on_labels(intent, graph):
            return replace(intent.as_free(), resembles=intent.task), source.as_written, notes
        require_label_column(intent, graph, source)
        if doubt := why_unchecked(intent, graph, source):
            if not intent.text:
                raise UserError(f"{doubt}\nOr write the question out, to get an unchecked answer.")
            legend = ""
            if doubt == weight_misfit(intent, graph, source):
                legend = f" Each edge's weight is its {escaped(graph.weight_name or '')}."
            intent = replace(intent.as_free(), doubt=doubt, legend=legend)
        return intent, graph, notes

    def _is_own(self, source: GraphSource, query: Query) -> bool:
        """Tell whether a question is sent as written, even if a solver could check it."""
        if query.task not in (None, FREE) or query.source or query.target:
            return False
        if query.about is not None or query.hops is not None:
            return True
        return self._always_names and bool(
            (self._probed and self._probed.same(_text(query), source.path))
            or query.expected
            or query.label
            or len(query.question) > MAX_QUESTION_CHARACTERS
        )

    def _pose_named(self, source: GraphSource, query: Query, intent: Intent) -> PosedQuestion:
        """Pose a question as a probe poses an own question, so that the two share replies."""
        text, graph, probed = _text(query), source.named, self._probed
        same = probed.same(text, source.path) if probed else None
        row = same or (probed.alike(text, graph) if probed else None)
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
            hint = f"Did you mean {quoted(found)}?" if found else "--no-names shows it all, bare."
            raise UserError(f"{error} {hint}") from None
        task = label or (row.task if row else only)
        question = replace(question, task=task, asked=text + intent.legend)
        notes = [*graph.graph.notes, *filter(None, [intent.doubt])]
        if question.graph.cut is not None:
            notes.append(_subgraph_note(question.nodes, len(graph.graph.names), extent.hops))
            if question.graph.cut:
                notes[-1] += " Some edges of the crowded ones are left out: --max-edges shows more."
        return PosedQuestion(question, OWN, question.graph.names or (), text, tuple(notes))


def _text(query: Query) -> str:
    if not spaced(query.question):
        raise UserError('The question is empty. Ask one, such as "Is there a cycle?".')
    return text_of(query.question, "question")


def _subgraph_note(shown: int, nodes: int, hops: int) -> str:
    return (
        f"The model sees a subgraph of {shown:,} of the {nodes:,} nodes: those within "
        f"{counted(hops, 'hop')} of the question's nodes."
    )


def _left_out(source: GraphSource, posed: PosedQuestion, names: bool) -> list[str]:
    """Return a note that a numbered prompt lacks the graph's labels, if it has any."""
    if not source.wording:
        return []
    left_out = f"The prompt leaves out {source.wording}."
    if posed.problem is OWN:
        return [f"{left_out} To send them to the model, with the nodes' names, pass --names."]
    flags = "--task free" if names else "--names --task free"
    return [f"{left_out} For an unchecked answer that uses them, pass {flags}."]


def _with_expected(posed: PosedQuestion, source: GraphSource, query: Query) -> PosedQuestion:
    """Add the answer that the question's row gives, if it gives one."""
    if not query.expected:
        return posed
    answers, match = answers_of(query.expected, source.named.holds)
    own = replace(posed.question, plugin=None, asked=posed.reading).with_graph(names=posed.names)
    return replace(posed, expected=replace(own, known=KnownAnswer(answers, match=match)))
