"""What `ask` returns, and how a reply is read and checked in the user's own names."""

import re
from dataclasses import dataclass, replace
from typing import Any

from dynamictrf.asking.one_way import one_way_path_fault, path_weight
from dynamictrf.asking.phrasings import FREE
from dynamictrf.asking.posed import Posed
from dynamictrf.problems import PROBLEMS
from dynamictrf.problems.forms import spell_number
from dynamictrf.problems.grading import grade
from dynamictrf.problems.replies import answers_in
from dynamictrf.question import PREDICTION_TASKS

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


def with_reply(answer: Answer, posed: Posed, reply: str) -> Answer:
    answer, question = replace(answer, reply=reply), posed.question
    if question.task == FREE:
        return replace(answer, answer=_free_answer(posed, reply))
    problem = PROBLEMS[question.task]
    if question.task in PREDICTION_TASKS:
        given = set(answers_in(reply, problem.form)[0])
        said = _spelled(posed, given.pop()) if len(given) == 1 else None
        if posed.truth is None:
            return replace(answer, answer=said)
        reason = None if said == posed.truth else "the labels give another class"
        return replace(
            answer, answer=said, correct=not reason, reason=reason, right_answer=posed.truth
        )

    verdict = grade(question, reply, posed.name)
    reason = None if verdict.correct else verdict.reason
    parsed: Any = verdict.parsed
    if posed.directed and isinstance(parsed, list):
        reason = one_way_path_fault(question, parsed, posed.name)
    right = None if question.answer is None else problem.reference(question)
    return replace(
        answer,
        answer=None if parsed is None else _spelled(posed, parsed, valid=reason is None),
        path=tuple(map(posed.name, parsed)) if isinstance(parsed, list) else None,
        correct=reason is None,
        reason=reason,
        right_answer=None if right is None else _spelled(posed, right, valid=True),
    )


def _spelled(posed: Posed, value: Any, *, valid: bool = False) -> str:
    task = posed.question.task
    if task == "node_classification":
        known = 0 <= value < len(posed.classes)
        return str(posed.classes[value]) if known else f"(unknown class {value})"
    if not isinstance(value, list):
        return value if isinstance(value, str) else spell_number(value)
    text = " -> ".join(map(posed.name, value))
    if task == "shortest_path" and valid:
        text += f" (total {path_weight(posed.question, value, directed=posed.directed):.12g})"
    return text


def _free_answer(posed: Posed, reply: str) -> str | None:
    """Name the numbers that are plainly nodes. Any other may be a count, and stays."""
    tagged = [text.strip() for text in _TAGGED.findall(reply) if text.strip(" .…\n")]
    text = tagged[-1] if tagged else reply.strip()

    def named(numbers: str) -> str:
        bare = re.sub(r"(?i)\b(?:nodes?|vertex|vertices):? ", "", numbers)
        spaced = re.sub(r" ?(?:->|→) ?", " -> ", bare)
        return re.sub(r"\d{1,9}", lambda number: posed.name(int(number[0])), spaced)

    if _only_nodes(posed, text):
        return named(text)
    return _NAMED.sub(lambda found: named(found[0]), text) or None


def _only_nodes(posed: Posed, text: str) -> bool:
    return bool(
        _ASKS_FOR_NODES.match(posed.reading)
        and not _ASKS_FOR_AMOUNTS.search(posed.reading)
        and _ONLY_NUMBERS.fullmatch(text)
        and not _EDGES_AND_TRIPLES.search(f"{posed.reading}\n{text}")
        and all(int(number) < posed.question.nodes for number in re.findall(r"\d{1,9}", text))
    )
