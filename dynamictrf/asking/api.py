"""`ask` for Python: read, understand, check and route, which cost nothing, and then call."""

import asyncio
import os
import time
from base64 import b64encode
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from dynamictrf.asking import routing
from dynamictrf.asking.answer import Answer, with_reply
from dynamictrf.asking.intent import Intent, understand
from dynamictrf.asking.mentions import NameIndex
from dynamictrf.asking.posing import NumberedQuestion, pose, solved
from dynamictrf.errors import UserError, unknown
from dynamictrf.formats.graphs import Graph, Listing, ReadOptions, merge, read_listing
from dynamictrf.formats.graphs.headings import words
from dynamictrf.formats.graphs.numbers import is_number
from dynamictrf.formats.graphs.objects import from_networkx
from dynamictrf.plugins.tables import Tables, located
from dynamictrf.problems import OWN
from dynamictrf.problems.base import GPT
from dynamictrf.trfs.names import PAPER_TRFS
from dynamictrf.trfs.prompts import Presenter

if TYPE_CHECKING:
    import networkx as nx

    from dynamictrf.engine.workspace import Workspace
    from dynamictrf.settings import Experiment

    GraphSource = nx.Graph[Any] | str | os.PathLike[str]
    ExperimentSource = Experiment | str | os.PathLike[str] | None


__all__ = ["Answer", "ask", "ask_async", "routed_messages"]

_ENDINGS = {
    "length": "The reply was cut off. Raise max_tokens under [model] to let it finish.",
    "refused": "The model refused to answer.",
}


@dataclass(frozen=True)
class Query:
    graph: Any  # a path, or a networkx graph
    question: str
    task: str | None = None
    source: str | None = None
    target: str | None = None
    trf: str | None = None
    labels: str | None = None
    plugins: tuple[str, ...] = ()
    options: ReadOptions = ReadOptions()  # noqa: RUF009 (it is frozen)


@dataclass(frozen=True)
class Plan:
    numbered: NumberedQuestion
    choice: routing.Choice
    workspace: "Workspace | None"

    def dry_run(self) -> Answer:
        numbered, choice = self.numbered, self.choice
        return Answer(
            task=numbered.question.task,
            read_as=numbered.reading,
            trf=choice.trf,
            why=choice.why,
            prompt=choice.prompt.text,
            nodes=numbered.names,
            notes=numbered.notes + choice.warnings,
            predicted_accuracy=choice.accuracy,
            predicted_tokens=choice.tokens,
        )


def make_plan(query: Query, experiment: "Experiment | str | os.PathLike[str] | None") -> Plan:
    workspace = None if experiment is None else _open(experiment, query.plugins)
    tables = workspace.tables if workspace else Tables.from_flags(query.plugins)
    listing = _listing(query)
    numeric = [name for name, cells in listing.values.items() if any(map(is_number, cells[:20]))]
    intent = understand(
        query.question,
        NameIndex(listing.names, listing.attributes),
        [word for name in numeric for word in words(name)],
        task=query.task,
        source=query.source,
        target=query.target,
        problems=tables.problems,
    )
    graph = _graph(listing, intent, query.options)
    numbered = pose(intent, graph, query.labels)
    presenter = workspace.presenter if workspace else Presenter(texts=tables.texts)
    # First, so that a huge graph is never solved.
    choice = _route(numbered, presenter, workspace, query.trf)
    return Plan(solved(replace(numbered, notes=graph.notes + numbered.notes)), choice, workspace)


def _open(
    experiment: "Experiment | str | os.PathLike[str]", plugins: tuple[str, ...]
) -> "Workspace":
    from dynamictrf.engine.workspace import Workspace
    from dynamictrf.settings import Experiment, load_experiment

    if not isinstance(experiment, Experiment):
        experiment = load_experiment(Path(experiment))
    added = [*experiment.plugins, *located(plugins)]
    return Workspace(experiment.model_copy(update={"plugins": added}))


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
    problem = intent.problem
    if problem.answer_is_given or (intent.directed is False and options.directed is None):
        options = replace(options, directed=False)
    # A cycle is one either way round, and stored replies saw a table of tasks in their order.
    task_table = bool(listing.arrow and listing.header)
    either_way = problem is not OWN and not problem.roles
    return merge(
        listing,
        options,
        weighted=None if problem is OWN else intent.weighted,
        directed_by_default=bool(intent.directed) or problem.directed,
        in_order=problem.graph_kind == "order" or (task_table and either_way),
        weight_hints=intent.weight_hints,
    )


def _route(
    numbered: NumberedQuestion, presenter: Presenter, workspace: "Workspace | None", trf: str | None
) -> routing.Choice:
    if trf:
        return replace(routing.first_that_fits(numbered, presenter, [trf]), why="You chose it.")
    if workspace is None:
        return routing.by_paper(numbered, presenter, PAPER_TRFS, GPT)

    from dynamictrf.stages.versions import current_routers

    experiment = workspace.experiment
    trfs = experiment.probe.trfs
    if published := current_routers(workspace, chosen_only=True):
        return routing.by_router(numbered, presenter, trfs, published, experiment.router.alpha)
    return routing.by_paper(numbered, presenter, trfs, experiment.model.service.paper_model)


class Flags(TypedDict, total=False):
    """Each is the command line's flag of the same name."""

    task: str | None
    source: object
    target: object
    trf: str | None
    labels: str | os.PathLike[str] | None
    plugin: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
    directed: bool | None
    columns: str | None
    weight: str | None
    parallel: str | None
    header: bool | None
    decimal: str | None
    zero: str | None
    sheet: str | None
    format: str | None
    relation: str | None
    reverse: bool | None


class Messages(list[dict[str, Any]]):
    """Chat messages in OpenAI's form. `route` has the TRF, and the name of each numbered node."""

    route: Answer


def ask(
    graph: "GraphSource",
    question: str = "",
    experiment: "ExperimentSource" = None,
    *,
    dry_run: bool = False,
    **flags: Unpack[Flags],
) -> Answer:
    """Route a question about a networkx graph or a graph file, ask the model, and check it."""
    asked_at = time.time()
    plan = _plan(graph, question, experiment, dry_run, flags)
    if dry_run or plan.workspace is None:
        return plan.dry_run()
    call = _call(plan, plan.workspace, asked_at)
    if not _inside_a_loop():
        return asyncio.run(call)
    with ThreadPoolExecutor(1) as thread:  # as in Jupyter, whose own loop is running
        return thread.submit(asyncio.run, call).result()


async def ask_async(
    graph: "GraphSource",
    question: str = "",
    experiment: "ExperimentSource" = None,
    *,
    dry_run: bool = False,
    **flags: Unpack[Flags],
) -> Answer:
    """The same as `ask`, without blocking the event loop."""
    asked_at = time.time()
    plan = await asyncio.to_thread(_plan, graph, question, experiment, dry_run, flags)
    if dry_run or plan.workspace is None:
        return plan.dry_run()
    return await _call(plan, plan.workspace, asked_at)


def routed_messages(
    graph: "GraphSource",
    question: str = "",
    experiment: "ExperimentSource" = None,
    **flags: Unpack[Flags],
) -> Messages:
    """The routed prompt, for a model call of your own. No model is called."""
    from dynamictrf.trfs.drawing import draw

    plan = _plan(graph, question, experiment, True, flags)
    prompt, ws = plan.choice.prompt, plan.workspace
    content: str | list[dict[str, Any]] = prompt.text
    if prompt.picture:
        stored = ws.store.pictures.get(prompt.picture.identity) if ws else None
        url = "data:image/png;base64," + b64encode(stored or draw(prompt.picture)).decode()
        detail = ws.experiment.model.image_detail if ws else "high"
        content = [
            {"type": "image_url", "image_url": {"url": url, "detail": detail}},
            {"type": "text", "text": prompt.text},
        ]
    messages = Messages([{"role": "user", "content": content}])
    messages.route = plan.dry_run()
    return messages


def _plan(
    graph: "GraphSource", question: str, experiment: "ExperimentSource", dry_run: bool, flags: Flags
) -> Plan:
    if experiment is None and not dry_run:
        raise UserError(
            "Asking needs an experiment file, which names the model. Write one with "
            "`dynamictrf init`, then pass it with --experiment.\n"
            "To see the route and the prompt with no model, pass --dry-run."
        )
    given: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
    for name in flags.keys() - Flags.__optional_keys__:
        raise TypeError(unknown("argument", name, sorted(Flags.__optional_keys__)))
    reading = {f.name: given.pop(f.name) for f in fields(ReadOptions) if f.name in given}
    plugin = given.pop("plugin", ())
    plugins = tuple(map(str, [plugin] if isinstance(plugin, str | os.PathLike) else plugin))
    texts = {name: str(value) for name, value in given.items()}
    return make_plan(
        Query(graph, question, **texts, plugins=plugins, options=ReadOptions(**reading)), experiment
    )


def _inside_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


async def _call(plan: Plan, ws: "Workspace", asked_at: float) -> Answer:
    from dynamictrf.engine.asks import buy_one

    request = ws.request(plan.numbered.question, plan.choice.trf, plan.choice.prompt, [0])
    bought = await buy_one(ws, request)
    row = bought.row
    answer = with_reply(plan.dry_run(), plan.numbered, row["text"])
    ending = _ENDINGS.get(row["finish"])
    return replace(
        answer,
        notes=(*answer.notes, ending) if ending else answer.notes,
        input_tokens=row["input_tokens"],
        output_tokens=row["output_tokens"],
        reasoning_tokens=row["reasoning_tokens"],
        cost_usd=bought.cost_usd(asked_at),
        cached=not bought.paid,
    )
