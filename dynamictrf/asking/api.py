"""`ask` for Python: plan a question, which costs nothing, and then buy its reply."""

import asyncio
import json
import os
import time
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Unpack

from dynamictrf.asking.answer import Answer
from dynamictrf.asking.checking import with_reply
from dynamictrf.asking.opening import OpenGraph, ReadFlags
from dynamictrf.asking.plan import AskArguments, Plan
from dynamictrf.asking.planning import Planner, Recipient
from dynamictrf.asking.posing import PosedQuestion
from dynamictrf.errors import UserError, unknown
from dynamictrf.graph.bounds import Select
from dynamictrf.readers.graphs import ReadOptions

if TYPE_CHECKING:
    import networkx as nx

    from dynamictrf.asking.many import QuestionList, Questions
    from dynamictrf.engine.asks import Bought
    from dynamictrf.engine.workspace import Workspace
    from dynamictrf.settings import Experiment

    AnyGraph = OpenGraph | nx.Graph[Any] | str | os.PathLike[str]
    ExperimentSource = Experiment | str | os.PathLike[str] | None


__all__ = ["Answer", "ask", "ask_async", "ask_many", "routed_messages"]


class Flags(ReadFlags, total=False):
    """The keyword arguments of `ask`. Each is the command line's flag of the same name."""

    task: str | None
    source: object
    target: object
    trf: str | None
    labels: str | os.PathLike[str] | None
    names: bool | None
    about: str | Sequence[str] | None
    hops: int | None
    max_edges: int | None
    select: Select | None
    context_tokens: int | None
    aliases: str | os.PathLike[str] | None
    attribute: str | Sequence[str] | None
    plugin: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None


class Messages(list[dict[str, Any]]):
    """Chat messages in OpenAI's form. `route` has the TRF, and the name of each numbered node."""

    route: Answer
    schema: dict[str, Any] | None  # for `response_format`, if the experiment sets `structured`
    _posed: PosedQuestion

    def read(self, reply: str | None) -> Answer:
        """Check the text that your client received, and return the answer as `ask` would."""
        if not isinstance(reply, str | None):
            raise TypeError(
                f"The reply is a {type(reply).__name__}. Pass its text, such as "
                "response.choices[0].message.content."
            )
        return with_reply(self.route, self._posed, reply or "")


def ask(
    graph: "AnyGraph",
    question: str = "",
    experiment: "ExperimentSource" = None,
    *,
    dry_run: bool = False,
    **flags: Unpack[Flags],
) -> Answer:
    """Route a question about a graph file or object, ask the model, and check it."""
    asked_at = time.time()
    plan, ws = _plan(graph, question, experiment, _recipient(experiment, dry_run), flags)
    if dry_run or ws is None:
        return plan.dry_run()

    from dynamictrf.engine.client import client_for

    client, bought = client_for(ws), list["Bought"]()
    while request := plan.request(ws, bought):
        (future,) = client.submit([request])
        try:
            bought.append(future.result())
        finally:
            if future.cancel():  # by Ctrl-C
                client.leave()
    return plan.answered(bought, asked_at)


async def ask_async(
    graph: "AnyGraph",
    question: str = "",
    experiment: "ExperimentSource" = None,
    *,
    dry_run: bool = False,
    **flags: Unpack[Flags],
) -> Answer:
    """Do what `ask` does, without blocking the event loop."""
    asked_at = time.time()
    recipient = _recipient(experiment, dry_run)
    plan, ws = await asyncio.to_thread(_plan, graph, question, experiment, recipient, flags)
    if dry_run or ws is None:
        return plan.dry_run()

    from dynamictrf.engine.client import client_for

    bought, request = list["Bought"](), plan.request(ws)
    while request:
        bought.append(await client_for(ws).ask(request))
        # Only a query can lead to another call, and running it takes time.
        request = await asyncio.to_thread(plan.request, ws, bought) if plan.writing else None
    return await asyncio.to_thread(plan.answered, bought, asked_at)


def ask_many(
    graph: "AnyGraph",
    questions: "Questions",
    experiment: "ExperimentSource" = None,
    *,
    dry_run: bool = False,
    **flags: Unpack[Flags],
) -> list[Answer]:
    """Return an answer for each text, row or line of a file, in order.

    One that cannot be asked, or that a cap stops, has an `error`. Calling again buys only those.
    """
    batch = open_list(graph, questions, experiment, dry_run, flags)
    batch.run(dry_run=dry_run)
    return batch.answers


def routed_messages(
    graph: "AnyGraph",
    question: str = "",
    experiment: "ExperimentSource" = None,
    **flags: Unpack[Flags],
) -> Messages:
    """Return the routed prompt, for a model call of your own. No model is called.

    Your client may be anywhere, so a model on this machine is no reason to put names in it.
    """
    from dynamictrf.trfs.pictures.drawing import draw

    plan, ws = _plan(graph, question, experiment, "caller", flags)
    prompt = plan.choice.prompt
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
    messages.route, messages._posed = plan.dry_run(), plan.posed
    messages.schema = json.loads(prompt.schema) if prompt.schema else None
    return messages


def open_list(
    graph: "AnyGraph",
    questions: "Questions",
    experiment: "ExperimentSource",
    dry_run: bool,
    flags: Flags,
) -> "QuestionList":
    """Read the graph and the questions, ready to be run."""
    from dynamictrf.asking.many import QuestionList

    planner, arguments, options = _prepare("", experiment, _recipient(experiment, dry_run), flags)
    return QuestionList(planner, graph, options, arguments, questions)


def _recipient(experiment: "ExperimentSource", dry_run: bool) -> Recipient:
    """Return who gets the prompt. A dry run with an experiment shows what its model would get."""
    if experiment is None and not dry_run:
        raise UserError(
            "Asking needs an experiment file, which names the model. Write one with "
            "`dynamictrf init`, then pass it with --experiment.\n"
            "To see the route and the prompt with no model, pass --dry-run."
        )
    return "nobody" if experiment is None else "experiment"


def _plan(
    graph: "AnyGraph",
    question: str,
    experiment: "ExperimentSource",
    recipient: Recipient,
    flags: Flags,
) -> tuple[Plan, "Workspace | None"]:
    planner, arguments, options = _prepare(question, experiment, recipient, flags)
    plan = planner.plan(planner.open(graph, options), arguments)
    return plan, planner.opened.ws if planner.opened else None


def _prepare(
    question: str, experiment: "ExperimentSource", recipient: Recipient, flags: Flags
) -> tuple[Planner, AskArguments, ReadOptions]:
    """Sort the flags into those for the planner, the question and the graph's reader."""
    given: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
    for name in flags.keys() - Flags.__optional_keys__:
        raise TypeError(unknown("argument", name, sorted(Flags.__optional_keys__)))
    reading = {f.name: given.pop(f.name) for f in fields(ReadOptions) if f.name in given}
    for name in given.keys() & {"task", "source", "target", "trf", "labels", "aliases"}:
        given[name] = str(given[name])
    for name in given.keys() & {"plugin", "attribute", "about"}:
        one = isinstance(given[name], str | int | os.PathLike)
        given[name] = tuple(map(str, [given[name]] if one else given[name]))
    plugins = given.pop("plugin", ())
    arguments = AskArguments(question, **given)
    return Planner(experiment, arguments, plugins, recipient), arguments, ReadOptions(**reading)
