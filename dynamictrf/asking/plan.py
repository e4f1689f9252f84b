"""Everything that comes before the call: read, understand, check and route. It costs nothing."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dynamictrf.asking import routing
from dynamictrf.asking.answer import Answer
from dynamictrf.asking.classes import class_labels
from dynamictrf.asking.intent import Intent, understand
from dynamictrf.asking.local import pose_class, pose_link
from dynamictrf.asking.mentions import Directory
from dynamictrf.asking.phrasings import FREE
from dynamictrf.asking.posed import Posed
from dynamictrf.asking.posing import pose_free, pose_known, solved
from dynamictrf.errors import UserError
from dynamictrf.formats.graphs import Graph, Listing, ReadOptions, merge, read_listing
from dynamictrf.formats.graphs.headings import words
from dynamictrf.formats.graphs.numbers import is_number
from dynamictrf.formats.graphs.objects import from_networkx
from dynamictrf.problems import PROBLEMS
from dynamictrf.question import DIRECTED_TASKS, PREDICTION_TASKS
from dynamictrf.trfs.names import PAPER_TRFS
from dynamictrf.trfs.prompts import Presenter

if TYPE_CHECKING:
    from dynamictrf.engine.workspace import Workspace
    from dynamictrf.settings import Experiment


@dataclass(frozen=True)
class Query:
    graph: Any  # a path, or a networkx graph
    question: str
    task: str | None = None
    source: str | None = None
    target: str | None = None
    trf: str | None = None
    labels: str | None = None
    options: ReadOptions = ReadOptions()  # noqa: RUF009 (it is frozen)


@dataclass(frozen=True)
class Plan:
    posed: Posed
    choice: routing.Choice
    workspace: "Workspace | None"

    def dry_run(self) -> Answer:
        posed, choice = self.posed, self.choice
        return Answer(
            task=posed.question.task,
            read_as=posed.reading,
            trf=choice.trf,
            why=choice.why,
            prompt=choice.prompt.text,
            nodes=posed.names,
            notes=posed.notes + choice.warnings,
            predicted_accuracy=choice.accuracy,
            predicted_tokens=choice.tokens,
        )


def make_plan(query: Query, experiment: "Experiment | str | os.PathLike[str] | None") -> Plan:
    workspace = None if experiment is None else _open(experiment)
    listing = _listing(query)
    numeric = [name for name, cells in listing.values.items() if any(map(is_number, cells[:20]))]
    intent = understand(
        query.question,
        Directory(listing.names, listing.attributes),
        [word for name in numeric for word in words(name)],
        task=query.task,
        source=query.source,
        target=query.target,
    )
    graph = _graph(listing, intent, query.options)
    posed = _pose(intent, graph, query.labels)
    choice = _route(posed, workspace, query.trf)  # First, so that a huge graph is never solved.
    return Plan(solved(replace(posed, notes=graph.notes + posed.notes)), choice, workspace)


def _open(experiment: "Experiment | str | os.PathLike[str]") -> "Workspace":
    from dynamictrf.engine.workspace import Workspace
    from dynamictrf.settings import Experiment, load_experiment

    if not isinstance(experiment, Experiment):
        experiment = load_experiment(Path(experiment))
    return Workspace(experiment)


def _listing(query: Query) -> Listing:
    if isinstance(query.graph, str | os.PathLike):
        return read_listing(Path(query.graph), query.options)
    if not hasattr(query.graph, "is_directed"):
        kind = type(query.graph).__name__
        raise UserError(f"The graph is a {kind}. Pass a networkx graph, or the path of a file.")
    if not len(query.graph):
        raise UserError("The graph has no nodes.")
    return from_networkx(query.graph)


def _graph(listing: Listing, intent: Intent, options: ReadOptions) -> Graph:
    if intent.task in PREDICTION_TASKS or (intent.directed is False and options.directed is None):
        options = replace(options, directed=False)
    return merge(
        listing,
        options,
        weighted=intent.task == FREE or (PROBLEMS[intent.task].weighted and not intent.hops),
        directed_by_default=bool(intent.directed) or intent.task in DIRECTED_TASKS,
        weight_hints=intent.weight_hints,
    )


def _pose(intent: Intent, graph: Graph, labels: str | None) -> Posed:
    match intent:
        case Intent(task="link_prediction", source=int(source), target=int(target)):
            return pose_link(graph, source, target)
        case Intent(task="node_classification", target=int(target)):
            return pose_class(graph, target, class_labels(graph, labels))
    return pose_free(intent, graph) if intent.task == FREE else pose_known(intent, graph)


def _route(posed: Posed, workspace: "Workspace | None", trf: str | None) -> routing.Choice:
    presenter = workspace.presenter if workspace else Presenter()
    if trf:
        return replace(routing.first_that_fits(posed, presenter, [trf]), why="You chose it.")
    if workspace is None:
        return routing.by_paper(posed, presenter, PAPER_TRFS, "GPT-4o")

    from dynamictrf.stages.versions import current_routers

    experiment = workspace.experiment
    trfs = experiment.probe.trfs
    if published := current_routers(workspace, chosen_only=True):
        return routing.by_router(posed, presenter, trfs, published, experiment.router.alpha)
    model = "Gemini 2.5 Pro" if experiment.model.provider == "gemini" else "GPT-4o"
    return routing.by_paper(posed, presenter, trfs, model)
