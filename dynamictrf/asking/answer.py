"""What `ask` returns: a reply read and checked in the user's own names, and printed."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from dynamictrf.asking.intent import FREE
from dynamictrf.asking.posing import NumberedQuestion
from dynamictrf.console import printable
from dynamictrf.problems import OWN, PROBLEMS
from dynamictrf.problems.forms import Path
from dynamictrf.problems.grading import answers_in, grade
from dynamictrf.trfs.names import has_picture

_TAGGED = re.compile(r"<answer>((?:(?!<answer>).)*?)</answer>", re.IGNORECASE | re.DOTALL)
_NODE = r"\d{1,9}(?!\d|\.\d)"
_NAMED = re.compile(
    rf"\b(?:nodes|vertices):? {_NODE}(?:(?:, and |, | and | or ){_NODE})*"
    rf"|(?:\b(?:node|vertex) )?(?<![\d.]){_NODE}(?: ?(?:->|→) ?(?:node )?{_NODE})+"
    rf"|\b(?:node|vertex) {_NODE}",
    re.IGNORECASE,
)
_ONLY_NUMBERS = re.compile(r"(?:[\d\s,;()\[\]{}>→-]|and)+\.?")
_AMOUNT = r"(?:degree|weight|cost|distance|length|size|capacity|value|time|number)"
_ASKS_FOR_NODES = re.compile(
    rf"(?:who|list|name|which(?! (?:\w+ )?{_AMOUNT})|what (?:nodes?|is the \w+ (?:path|route|way)"
    rf"|are the (?:\w+ )?(?:nodes|vertices|neighbou?rs|friends|leaves|roots)))\b(?! {_AMOUNT})",
    re.IGNORECASE,
)
_ASKS_FOR_AMOUNTS = re.compile(rf"\b(?:{_AMOUNT}s|number)\b")
# The third number of (0, 1, 3) may be the edge's weight.
_EDGES_AND_TRIPLES = re.compile(r"\b(?:edge|road|link)s?\b.*\n.*\(\d+, ?\d+, ?\d+\)", re.DOTALL)

_LABEL_WIDTH = 10
_NODES_SHOWN = 60
_REPLY_SHOWN = 300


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

    answer: str | None = None  # the model's, in the user's names; None if it gave none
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

    @property
    def verified(self) -> bool:
        """Whether the answer was checked and found right."""
        return self.correct is True


def with_reply(answer: Answer, numbered: NumberedQuestion, reply: str) -> Answer:
    answer, question, problem = replace(answer, reply=reply), numbered.question, numbered.problem
    if problem is OWN:
        return replace(answer, answer=_free_answer(numbered, reply))
    if problem.answer_is_given:
        given = set(answers_in(reply, problem.form)[0])
        said = _spelled(numbered, given.pop()) if len(given) == 1 else None
        if numbered.truth is None:
            return replace(answer, answer=said)
        reason = None if said == numbered.truth else "the labels give another class"
        return replace(
            answer, answer=said, correct=not reason, reason=reason, right_answer=numbered.truth
        )

    verdict = grade(question, reply, numbered.name)
    reason = None if verdict.correct else verdict.reason
    parsed: Any = verdict.parsed
    right = None if question.answer is None else problem.reference(question)
    return replace(
        answer,
        answer=None if parsed is None else _spelled(numbered, parsed, valid=reason is None),
        path=tuple(map(numbered.name, parsed))
        if parsed and isinstance(problem.form, Path)
        else None,
        correct=reason is None,
        reason=reason,
        right_answer=None if right is None else _spelled(numbered, right, valid=True),
    )


def _spelled(numbered: NumberedQuestion, value: Any, *, valid: bool = False) -> str:
    if numbered.classes:
        known = 0 <= value < len(numbered.classes)
        return str(numbered.classes[value]) if known else f"(unknown class {value})"
    return numbered.problem.printed(numbered.question, value, numbered.name, right=valid)


def _free_answer(numbered: NumberedQuestion, reply: str) -> str | None:
    """Name the numbers that are plainly nodes. Any other may be a count, and stays."""
    tagged = [text.strip() for text in _TAGGED.findall(reply) if text.strip(" .…\n")]
    text = tagged[-1] if tagged else reply.strip()

    def named(numbers: str) -> str:
        bare = re.sub(r"(?i)\b(?:nodes?|vertex|vertices):? ", "", numbers)
        spaced = re.sub(r" ?(?:->|→) ?", " -> ", bare)
        return re.sub(r"\d{1,9}", lambda number: numbered.name(int(number[0])), spaced)

    if _only_nodes(numbered, text):
        return named(text)
    return _NAMED.sub(lambda found: named(found[0]), text) or None


def _only_nodes(numbered: NumberedQuestion, text: str) -> bool:
    return bool(
        _ASKS_FOR_NODES.match(numbered.reading)
        and not _ASKS_FOR_AMOUNTS.search(numbered.reading)
        and _ONLY_NUMBERS.fullmatch(text)
        and not _EDGES_AND_TRIPLES.search(f"{numbered.reading}\n{text}")
        and all(int(number) < numbered.question.nodes for number in re.findall(r"\d{1,9}", text))
    )


def report(answer: Answer) -> str:
    rows = [*_outcome(answer), *_route(answer), *_usage(answer)]
    indent = "\n" + " " * _LABEL_WIDTH  # so that no name or reply can pass for a row
    lines = [f"{label + ':':{_LABEL_WIDTH}}" + text.replace("\n", indent) for label, text in rows]
    if answer.reply is None:
        picture = ", sent with a picture of the graph" if has_picture(answer.trf) else ""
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
    judge = "your labels" if PROBLEMS.get(answer.task, OWN).answer_is_given else "the exact solver"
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
    from dynamictrf.engine.budget import dollars

    reasoning = f", {answer.reasoning_tokens:,} reasoning" if answer.reasoning_tokens else ""
    yield "Tokens", f"{answer.input_tokens:,} in, {answer.output_tokens:,} out{reasoning}"
    if answer.cached:
        yield "Cost", "Nothing: the reply was cached."
    else:
        yield "Cost", "No price is set." if answer.cost_usd is None else dollars(answer.cost_usd)
