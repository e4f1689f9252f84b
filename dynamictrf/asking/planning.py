"""Everything before the call, which costs nothing: understand, pose, route and solve."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from dynamictrf.asking import routing
from dynamictrf.asking.checking import solve
from dynamictrf.asking.computing import query_writing
from dynamictrf.asking.coverage import (
    require_label_column,
    turns_on_labels,
    weight_misfit,
    why_unchecked,
)
from dynamictrf.asking.dependencies import read_dependency
from dynamictrf.asking.intent import MAX_QUESTION_CHARACTERS, Intent, understand
from dynamictrf.asking.mentions import spaced
from dynamictrf.asking.named import named_question
from dynamictrf.asking.opening import options_for, source_of
from dynamictrf.asking.plan import AskArguments, Plan
from dynamictrf.asking.posing import PosedQuestion, pose_free, pose_known
from dynamictrf.asking.sources import GraphSource
from dynamictrf.asking.tasks import FREE, askable
from dynamictrf.errors import UserError, unknown
from dynamictrf.graph.bounds import NoNodeError
from dynamictrf.graph.names import folded
from dynamictrf.plugins.tables import Tables
from dynamictrf.problems import OWN
from dynamictrf.question import KnownAnswer, Question
from dynamictrf.readers.graphs import ReadOptions, SimpleGraph
from dynamictrf.readers.own_cells import answers_of, text_of
from dynamictrf.readers.own_questions import NOTHING
from dynamictrf.readers.unshown import why_unanswerable
from dynamictrf.trfs.computed import COMPUTED, QUERY, is_aggregate, showing_the_graph
from dynamictrf.trfs.escaping import quoted as escaped
from dynamictrf.trfs.names import parse_trf
from dynamictrf.trfs.prompts import Presenter

if TYPE_CHECKING:
    from dynamictrf.asking.experiments import OpenExperiment

# Who gets the prompt: the experiment's model, the caller's own client, or nobody.
Recipient = Literal["experiment", "caller", "nobody"]


class Planner:
    """Plans any number of questions for one experiment, or for none."""

    def __init__(
        self,
        experiment: Any,
        arguments: AskArguments,
        plugins: tuple[str, ...],
        recipient: Recipient,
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
        self._is_probed = bool(self._probed and self._probed.has_own)
        own = self._is_probed and allowed is not False
        if allowed is None:  # The caller's own client may be anywhere.
            allowed = bool(model and recipient == "experiment" and model.on_this_machine)
        # Whether every free question has names, and whether one that needs them may.
        self._always_names = own if arguments.names is None else arguments.names
        self.may_send_names = self._always_names or (allowed and arguments.names is None)
        self._stops_without_names = arguments.names is None and recipient != "nobody"

        if arguments.given and not self.may_send_names:
            flag = arguments.given[0].replace("_", "-")
            raise UserError(f"--{flag} applies only with --names. Add that.")
        self._computes = recipient != "caller"  # Its client sends one prompt, and reads the reply.
        if arguments.trf in COMPUTED and self._computes:
            if not self.may_send_names:
                raise UserError(f"--trf {arguments.trf} applies only with --names. Add that.")
        elif arguments.trf:
            parse_trf(arguments.trf, tuple(self._presenter.texts))

    def options_for(self, graph: Any, given: ReadOptions) -> ReadOptions:
        return options_for(graph, given, self._probed)

    def open(self, graph: Any, options: ReadOptions) -> GraphSource:
        return source_of(graph, self.options_for(graph, options))

    def plan(self, source: GraphSource, arguments: AskArguments) -> Plan:
        """Plan one question. Raise UserError if it cannot be answered as it stands."""
        if self._always_names and (task := arguments.task) and task != FREE:
            known = askable(self.tables.problems)
            if label := self.own_tasks.get(folded(task)):
                arguments = replace(arguments, task=None, label=label)
            elif task not in known:
                raise UserError(unknown("--task", task, [*self.own_tasks.values(), *known]))
        posed = self._pose(source, arguments)
        posed = replace(posed, notes=(*source.warnings, *posed.notes))
        # Routing refuses a huge graph, so it comes before solving.
        named = posed.named if self._computes else None
        choice = routing.choose(posed, self._presenter, self.opened, arguments.trf, named)
        if posed.refusal and choice.trf != QUERY:
            way = "\n--trf query has the model write a query on the whole graph."
            way *= self._computes and is_aggregate(posed.question)
            raise NoNodeError(f"{posed.refusal}{way}\n--no-names shows the whole graph, bare.")
        writing = query_writing(posed, self.opened) if choice.trf == QUERY else None
        posed = _as_sent(posed, choice.reading or choice.trf)
        return Plan(arguments, _with_expected(solve(posed), source, arguments), choice, writing)

    def _pose(self, source: GraphSource, arguments: AskArguments) -> PosedQuestion:
        """Pose a known problem for its solver, and any other with names or with numbers."""
        shaped = bool(arguments.given) or arguments.trf in COMPUTED
        names = self._always_names or (self.may_send_names and bool(shaped or source.wording))
        intent, graph, notes = self._understand(source, arguments, names)
        if intent.problem is OWN and names and (self._always_names or shaped):
            return self._pose_named(source, arguments, intent)
        # A known problem that only its shape or size keeps from the solver needs no labels.
        needs_names = intent.problem is OWN and not intent.doubt and source.wording
        if needs_names and names:
            return self._pose_named(source, arguments, intent)
        if needs_names and self._stops_without_names:
            raise UserError(
                f"The question may need {source.wording}, which are not sent unless you ask. "
                "Nothing was bought.\nPass --names to send them with the nodes' names, or "
                "--no-names to ask about the bare, numbered graph.\n"
                "To allow names for good, set send_names = true under [model]."
            )
        if intent.problem is OWN:
            if self._stops_without_names and not intent.doubt:
                about = [mention.text for mention in intent.mentions]
                _refuse(why_unanswerable(graph.labelled, intent.text, about))
            posed = pose_free(intent, graph)
        else:
            posed = pose_known(intent, graph, source, arguments.labels)
        return replace(posed, notes=(*posed.notes, *notes, *_left_out(source, posed, names)))

    def _understand(
        self, source: GraphSource, arguments: AskArguments, names: bool
    ) -> tuple[Intent, SimpleGraph, list[str]]:
        """Return what is asked, the graph as it reads it, and notes.

        The intent is a known problem only if that problem's solver covers it.
        """
        if names and self._is_own(source, arguments):
            return Intent(FREE, OWN, spaced(arguments.question), ()), source.as_written, []
        index = source.index
        intent, notes = None, list[str]()
        if not (arguments.task or arguments.source or arguments.target):
            intent, notes = read_dependency(spaced(arguments.question), index, source)
        intent = intent or understand(
            arguments.question,
            index,
            source.columns,
            task=arguments.task,
            source=arguments.source,
            target=arguments.target,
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

    def _is_own(self, source: GraphSource, arguments: AskArguments) -> bool:
        """Tell whether a question is sent as written, even if a solver could check it."""
        if arguments.task not in (None, FREE) or arguments.source or arguments.target:
            return False
        if arguments.about is not None or arguments.hops is not None or arguments.trf in COMPUTED:
            return True
        return self._always_names and bool(
            (self._probed and self._probed.same(_text(arguments), source.path))
            or arguments.expected
            or arguments.label
            or len(arguments.question) > MAX_QUESTION_CHARACTERS
        )

    def _pose_named(
        self, source: GraphSource, arguments: AskArguments, intent: Intent
    ) -> PosedQuestion:
        """Pose a question as a probe poses an own question, so that the two share replies."""
        named = named_question(source, _text(arguments), arguments, self.opened)
        if arguments.label:
            named = replace(
                named, task=self.own_tasks.get(folded(arguments.label), arguments.label)
            )
        probed = self.opened.ws.experiment.probe.trfs if self.opened else []
        routes = showing_the_graph(
            [arguments.trf] if arguments.trf not in (None, *COMPUTED) else probed
        )
        try:
            question, refusal = named.shown(routes, self._presenter), None
        except NoNodeError as error:  # A query needs no node to start from.
            question, refusal = Question(named.task, NOTHING, named.text), str(error)
        question = replace(question, asked=named.text + intent.legend)
        lacking = named.unanswerable(question.graph)
        # With attributes chosen, or a probe that measured such prompts, the user knows best.
        if not (arguments.attribute or arguments.trf in COMPUTED or self._is_probed):
            _refuse(lacking)
        notes = (*named.index.graph.notes, *filter(None, [intent.doubt, lacking]))
        names = question.graph.names or ()
        return PosedQuestion(question, OWN, names, named.text, notes, named=named, refusal=refusal)


def _refuse(lacking: str | None) -> None:
    """Stop before the call if the prompt lacks what its question needs."""
    if lacking:
        raise UserError(f"{lacking}\nNothing was bought. --no-names asks about the bare graph.")


def _text(arguments: AskArguments) -> str:
    if not spaced(arguments.question):
        raise UserError('The question is empty. Ask one, such as "Is there a cycle?".')
    return text_of(arguments.question, "question")


def _as_sent(posed: PosedQuestion, trf: str) -> PosedQuestion:
    """Return an own question with the part that its route is sent."""
    if posed.named is None:
        return posed
    question = posed.question.shown_in(trf)
    return replace(posed, question=question, names=question.graph.names or ())


def _left_out(source: GraphSource, posed: PosedQuestion, names: bool) -> list[str]:
    """Return a note that a numbered prompt lacks the graph's labels, if it has any."""
    if not source.wording:
        return []
    left_out = f"The prompt leaves out {source.wording}."
    if posed.problem is OWN:
        return [f"{left_out} To send them to the model, with the nodes' names, pass --names."]
    flags = "--task free" if names else "--names --task free"
    return [f"{left_out} For an unchecked answer that uses them, pass {flags}."]


def _with_expected(
    posed: PosedQuestion, source: GraphSource, arguments: AskArguments
) -> PosedQuestion:
    """Add the answer that the question's row gives, if it gives one."""
    if not arguments.expected:
        return posed
    answers, match = answers_of(arguments.expected, source.graph_index.holds)
    own = replace(posed.question, plugin=None, asked=posed.reading).with_graph(names=posed.names)
    return replace(posed, expected=replace(own, known=KnownAnswer(answers, match=match)))
