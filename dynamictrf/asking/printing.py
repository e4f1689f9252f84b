"""An answer as the command line prints it."""

import textwrap
from collections.abc import Iterator

from dynamictrf.asking.answer import Answer
from dynamictrf.asking.phrasings import FREE
from dynamictrf.console import printable
from dynamictrf.trfs.names import parse_trf

_LABEL_WIDTH = 10
_NODES_SHOWN = 60
_REPLY_SHOWN = 300


def report(answer: Answer) -> str:
    rows = [*_outcome(answer), *_route(answer), *_usage(answer)]
    indent = "\n" + " " * _LABEL_WIDTH  # so that no name or reply can pass for a row
    lines = [f"{label + ':':{_LABEL_WIDTH}}" + text.replace("\n", indent) for label, text in rows]
    if answer.reply is None:
        picture = ", sent with a picture of the graph" if parse_trf(answer.trf).style else ""
        lines += ["", f"Prompt{picture}:", answer.prompt]
    return printable("\n".join(lines))


def _outcome(answer: Answer) -> Iterator[tuple[str, str]]:
    if answer.reply is None:
        return
    if answer.answer is None:
        start = textwrap.shorten(answer.reply, _REPLY_SHOWN, placeholder=" ...")
        yield "Answer", f"None could be read from the reply: {start!r}"
    else:
        yield "Answer", answer.answer
    judge = "your labels" if answer.task == "node_classification" else "the exact solver"
    if answer.correct is None:
        yield "Check", "Unverified: no solver covers this question."
    elif answer.correct:
        yield "Check", f"Correct, verified by {judge}."
    else:
        yield "Check", f"The model is wrong: {answer.reason}."
        if answer.right_answer:
            yield "Right", answer.right_answer


def _route(answer: Answer) -> Iterator[tuple[str, str]]:
    yield "Task", f"{answer.task}: {answer.read_as}"
    yield "TRF", f"{answer.trf}. {answer.why}"
    if answer.predicted_accuracy is not None:
        tokens = f", in {answer.predicted_tokens:,.0f} tokens" if answer.predicted_tokens else ""
        yield "Expected", f"{answer.predicted_accuracy:.0%} right{tokens}"
    numbered = [f"{n} = {name}" for n, name in enumerate(answer.nodes[:_NODES_SHOWN])]
    renamed = any(name != str(n) for n, name in enumerate(answer.nodes))
    # A free answer may hold a node's number that could not be told from a count.
    in_doubt = answer.task == FREE and any(map(str.isdigit, answer.answer or ""))
    if renamed and (answer.reply is None or in_doubt):
        more = ", ... (--json has all)" if len(answer.nodes) > _NODES_SHOWN else ""
        yield "Nodes", ", ".join(numbered) + more


def _usage(answer: Answer) -> Iterator[tuple[str, str]]:
    if answer.reply is None:
        return
    from dynamictrf.engine.pricing import dollars

    reasoning = f", {answer.reasoning_tokens:,} reasoning" if answer.reasoning_tokens else ""
    yield "Tokens", f"{answer.input_tokens:,} in, {answer.output_tokens:,} out{reasoning}"
    if answer.cached:
        yield "Cost", "Nothing: the reply was cached."
    else:
        yield "Cost", "No price is set." if answer.cost_usd is None else dollars(answer.cost_usd)
