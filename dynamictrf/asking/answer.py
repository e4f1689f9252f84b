"""What `ask` returns, and how the command line prints it."""

import json
import textwrap
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from dynamictrf.asking.tasks import FREE
from dynamictrf.console import printable
from dynamictrf.trfs.names import has_picture

_JUDGES = {"solver": "the exact solver", "labels": "your labels", "answer": "your answer"}
_LABEL_WIDTH = 10
_NODES_SHOWN = 60
_REPLY_SHOWN = 300
_EDGES_SHOWN = 10


@dataclass(frozen=True)
class Answer:
    """A question, its route and, unless it was a dry run, the model's answer."""

    task: str  # "free" for a question that is none of the known problems
    read_as: str
    trf: str
    why: str
    prompt: str
    nodes: tuple[str, ...]  # the name of each node that the prompt numbers
    notes: tuple[str, ...]
    predicted_accuracy: float | None = None
    predicted_tokens: float | None = None

    answer: str | None = None  # in the user's names; None if the model gave none
    path: tuple[str, ...] | None = None  # the same as nodes, for a path or an order
    correct: bool | None = None  # None where nothing can check it
    reason: str | None = None  # why it is wrong
    right_answer: str | None = None
    reply: str | None = None  # as the model wrote it, with numbered nodes
    input_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost_usd: float | None = None  # of the reply when it was bought; None without prices
    cached: bool | None = None

    question: str = ""  # as it was given
    names_sent: bool = False  # whether the prompt has the nodes' names, and not numbers
    error: str | None = None  # among many questions, why this one has no answer
    checked_by: str | None = None  # "solver", "labels", or "answer" for the one in its row
    about: tuple[str, ...] = ()  # the nodes that a question with names was linked to
    complete: bool = True  # false if edges that the question may need were left out
    model_calls: int | None = None  # cached ones too; 0 if the answer needed no model
    query: dict[str, Any] | None = None  # what was run on the whole graph to give the answer
    support: tuple[tuple[str, str, str], ...] = ()  # the edges that this query took to it

    @property
    def verified(self) -> bool:
        """Whether the answer was checked and found right."""
        return self.correct is True


def record(answer: Answer) -> dict[str, Any]:
    """Return the object that `--json` prints."""
    fields = asdict(answer) | {"verified": answer.verified}
    return {name: value for name, value in fields.items() if value or name != "error"}


def report(answer: Answer) -> str:
    """Return the text that the command prints: labelled rows, and the prompt of a dry run."""
    rows = [*_outcome(answer), *_route(answer), *_usage(answer)]
    indent = "\n" + " " * _LABEL_WIDTH  # so that no name or reply can pass for a row
    lines = [f"{label + ':':{_LABEL_WIDTH}}" + text.replace("\n", indent) for label, text in rows]
    if answer.reply is None and not answer.query:
        picture = ", sent with a picture of the graph" if has_picture(answer.trf) else ""
        lines += ["", f"Prompt{picture}:", answer.prompt]
    return printable("\n".join(lines))


def _outcome(answer: Answer) -> Iterator[tuple[str, str]]:
    if answer.reply is None and not answer.query:
        return
    if answer.answer is None:
        start = textwrap.shorten(answer.reply or "", _REPLY_SHOWN, placeholder=" ...")
        yield "Answer", f"None could be read from the reply: {start!r}"
    else:
        yield "Answer", answer.answer
    if not answer.complete:
        yield "Partial", "The model saw only some of the edges, so a count or a list may be short."
    if answer.query:
        yield "Query", json.dumps(answer.query, ensure_ascii=False)
        edges = [" | ".join(filter(None, edge)) for edge in answer.support[:_EDGES_SHOWN]]
        more = ["... (--json has more)"] * (len(answer.support) > _EDGES_SHOWN)
        yield "Edges", "\n".join([*edges, *more]) or "None."
    if answer.correct is None and answer.reason:
        yield "Check", f"Not graded: {answer.reason}."
        yield "Right", answer.right_answer or ""
    elif answer.correct is None and answer.right_answer:
        yield "Check", "Unverified: the file can be read in two ways, with different answers."
        yield "Solver", answer.right_answer
    elif answer.correct is None:
        yield "Check", "Unverified: no solver covers this question."
    elif answer.correct:
        yield "Check", f"Correct, verified by {_JUDGES[answer.checked_by or 'solver']}."
    else:
        yield "Check", f"The {'query' if answer.query else 'model'} is wrong: {answer.reason}."
        if answer.right_answer:
            yield "Right", answer.right_answer


def _route(answer: Answer) -> Iterator[tuple[str, str]]:
    yield "Task", f"{answer.task}: {answer.read_as}"
    if answer.about:
        yield "About", ", ".join(answer.about[:_NODES_SHOWN])
    yield "TRF", f"{answer.trf}. {answer.why}"
    if answer.predicted_accuracy is not None:
        tokens = f", in {answer.predicted_tokens:,.0f} tokens" if answer.predicted_tokens else ""
        yield "Expected", f"{answer.predicted_accuracy:.0%} right{tokens}"
    numbered = [f"{n} = {name}" for n, name in enumerate(answer.nodes[:_NODES_SHOWN])]
    renamed = any(name != str(n) for n, name in enumerate(answer.nodes))
    # A free answer may hold a node's number that could not be told from a count.
    in_doubt = answer.task == FREE and any(map(str.isdigit, answer.answer or ""))
    if renamed and not answer.names_sent and (answer.reply is None or in_doubt):
        more = ", ... (--json has all)" if len(answer.nodes) > _NODES_SHOWN else ""
        yield "Nodes", ", ".join(numbered) + more


def _usage(answer: Answer) -> Iterator[tuple[str, str]]:
    if answer.model_calls == 0:
        yield "Cost", "Nothing: no model was asked."
    if answer.reply is None:
        return
    from dynamictrf.engine.budget import dollars

    reasoning = f", {answer.reasoning_tokens:,} reasoning" if answer.reasoning_tokens else ""
    calls = f", in {answer.model_calls} calls" if (answer.model_calls or 0) > 1 else ""
    yield "Tokens", f"{answer.input_tokens:,} in, {answer.output_tokens:,} out{reasoning}{calls}"
    if answer.cached:
        yield "Cost", "Nothing: the reply was cached."
    else:
        yield "Cost", "No price is set." if answer.cost_usd is None else dollars(answer.cost_usd)
