"""`ask` for Python. The command line is a thin layer over it."""

import asyncio
import os
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from dynamictrf.asking.answer import Answer, with_reply
from dynamictrf.asking.plan import Plan, Query, make_plan
from dynamictrf.errors import UserError, unknown
from dynamictrf.formats.graphs import ReadOptions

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


class Flags(TypedDict, total=False):
    """Each is the command line's flag of the same name."""

    task: str | None
    source: object
    target: object
    trf: str | None
    labels: str | os.PathLike[str] | None
    directed: bool | None
    columns: str | None
    weight: str | None
    parallel: str | None
    header: bool | None
    decimal: str | None
    zero: str | None
    sheet: str | None
    format: str | None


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
    plan = _plan(graph, question, experiment, dry_run, flags)
    if dry_run or plan.workspace is None:
        return plan.dry_run()
    call = _call(plan, plan.workspace)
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
    plan = await asyncio.to_thread(_plan, graph, question, experiment, dry_run, flags)
    if dry_run or plan.workspace is None:
        return plan.dry_run()
    return await _call(plan, plan.workspace)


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
    texts = {name: str(value) for name, value in given.items()}
    return make_plan(Query(graph, question, **texts, options=ReadOptions(**reading)), experiment)


def _inside_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


async def _call(plan: Plan, ws: "Workspace") -> Answer:
    from dynamictrf.engine.direct import buy_directly

    requests = [ws.request(plan.posed.question, plan.choice.trf, plan.choice.prompt, [0])]
    cached = not await asyncio.to_thread(ws.missing, requests)
    await buy_directly(ws, requests)
    row = (await asyncio.to_thread(ws.replies, requests)).to_dict("records")[0]
    answer = with_reply(plan.dry_run(), plan.posed, row["text"])
    ending = _ENDINGS.get(row["finish"])
    cost = row["cost_usd"]
    return replace(
        answer,
        notes=(*answer.notes, ending) if ending else answer.notes,
        input_tokens=row["input_tokens"],
        output_tokens=row["output_tokens"],
        reasoning_tokens=row["reasoning_tokens"],
        cost_usd=cost if cost == cost else None,  # NaN without prices
        cached=cached,
    )
