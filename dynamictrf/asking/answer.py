"""What `ask` returns: a reply read and checked in the user's own names, and printed."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

from dynamictrf.asking.intent import FREE
from dynamictrf.asking.posing import PosedQuestion
from dynamictrf.console import printable
from dynamictrf.grading import answer_kind, answer_text, grade, known_answer, read_answer
from dynamictrf.problems import OWN, PROBLEMS
from dynamictrf.problems.answers import Path
from dynamictrf.trfs.names import has_picture

if TYPE_CHECKING:
    from dynamictrf.engine.asks import Bought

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
    r"|depends|relies|(?:does|do) .* (?:depend|rely)|are .* dependencies"
    rf"|are the (?:\w+ )?(?:nodes|vertices|neighbou?rs|friends|leaves|roots)))\b(?! {_AMOUNT})",
    re.IGNORECASE,
)
_ASKS_FOR_AMOUNTS = re.compile(rf"\b(?:{_AMOUNT}s|number)\b")
# The third number of (0, 1, 3) may be the edge's weight.
_EDGES_AND_TRIPLES = re.compile(r"\b(?:edge|road|link)s?\b.*\n.*\(\d+, ?\d+, ?\d+\)", re.DOTALL)

_ENDINGS = {
    "length": "The reply was cut off. Raise max_tokens under [model] to let it finish.",
    "refused": "The model refused to answer.",
}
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

    question: str = ""  # as it was given
    names_sent: bool = False  # whether the prompt has the nodes' names, and not numbers
    error: str | None = None  # among many questions, why this one has no answer

    @property
    def verified(self) -> bool:
        """Whether the answer was checked and found right."""
        return self.correct is True


def record(answer: Answer) -> dict[str, Any]:
    """What `--json` prints."""
    fields = asdict(answer) | {"verified": answer.verified}
    return {name: value for name, value in fields.items() if value or name != "error"}


def with_purchase(
    answer: Answer, posed: PosedQuestion, bought: "Bought", asked_at: float
) -> Answer:
    row = bought.row
    answer, ending = with_reply(answer, posed, row["text"]), _ENDINGS.get(row["finish"])
    return replace(
        answer,
        notes=(*answer.notes, ending) if ending else answer.notes,
        input_tokens=row["input_tokens"],
        output_tokens=row["output_tokens"],
        reasoning_tokens=row["reasoning_tokens"],
        cost_usd=bought.cost_usd(asked_at),
        cached=not bought.paid,
    )


def with_reply(answer: Answer, posed: PosedQuestion, reply: str) -> Answer:
    """Checked by the solver where there is one, and else against the user's own answer."""
    answer = _read(answer, posed, reply)
    if (expected := posed.expected) is None:
        return answer
    given = known_answer(expected)
    if answer.correct is not None:
        one = posed.problem.answers != "several" and answer.right_answer
        if one and not grade(expected, f"<answer>{answer.right_answer}</answer>").correct:
            note = f"Your answer is {given}, but the check went by {answer.right_answer}."
            return replace(answer, notes=(*answer.notes, note))
        return answer
    if not answer.names_sent and answer_kind(expected) in ("names", "ordered"):
        said = answer.answer if posed.problem is not OWN else _free_answer(posed, reply, nodes=True)
        answer, reply = replace(answer, answer=said), f"<answer>{said}</answer>" if said else ""
    verdict = grade(expected, reply)
    reason = None if verdict.correct else verdict.reason
    return replace(answer, correct=verdict.correct, reason=reason, right_answer=given)


def _read(answer: Answer, posed: PosedQuestion, reply: str) -> Answer:
    answer, question, problem = replace(answer, reply=reply), posed.question, posed.problem
    if problem is OWN:
        return replace(answer, answer=_free_answer(posed, reply))
    if problem.answer_is_given:
        given = read_answer(question, reply)
        said = None if given is None else _spelled(posed, given)
        if posed.truth is None:
            return replace(answer, answer=said)
        reason = None if said == posed.truth else "the labels give another class"
        return replace(
            answer, answer=said, correct=not reason, reason=reason, right_answer=posed.truth
        )

    verdict = grade(question, reply, posed.name)
    reason = None if verdict.correct else verdict.reason
    parsed: Any = verdict.parsed
    right = None if question.answer is None else problem.reference(question)
    return replace(
        answer,
        answer=None if parsed is None else _spelled(posed, parsed, valid=reason is None),
        path=tuple(map(posed.name, parsed)) if parsed and isinstance(problem.form, Path) else None,
        correct=reason is None,
        reason=reason,
        right_answer=None if right is None else _spelled(posed, right, valid=True),
    )


def _spelled(posed: PosedQuestion, value: Any, *, valid: bool = False) -> str:
    if posed.classes:
        known = 0 <= value < len(posed.classes)
        return str(posed.classes[value]) if known else f"(unknown class {value})"
    return posed.problem.printed(posed.question, value, posed.name, right=valid)


def _free_answer(posed: PosedQuestion, reply: str, *, nodes: bool = False) -> str | None:
    """Name the numbers that are plainly nodes. Any other may be a count, and stays."""
    text = answer_text(reply)
    if posed.question.names:
        return text or None

    def named(numbers: str) -> str:
        bare = re.sub(r"(?i)\b(?:nodes?|vertex|vertices):? ", "", numbers)
        spaced = re.sub(r" ?(?:->|→) ?", " -> ", bare)
        return re.sub(r"\d{1,9}", lambda number: posed.name(int(number[0])), spaced)

    if _only_nodes(posed, text) or (nodes and _ONLY_NUMBERS.fullmatch(text)):
        return named(text)
    return _NAMED.sub(lambda found: named(found[0]), text) or None


def _only_nodes(posed: PosedQuestion, text: str) -> bool:
    return bool(
        _ASKS_FOR_NODES.match(posed.reading)
        and not _ASKS_FOR_AMOUNTS.search(posed.reading)
        and _ONLY_NUMBERS.fullmatch(text)
        and not _EDGES_AND_TRIPLES.search(f"{posed.reading}\n{text}")
        and all(int(number) < posed.question.nodes for number in re.findall(r"\d{1,9}", text))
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
    if renamed and not answer.names_sent and (answer.reply is None or in_doubt):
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
