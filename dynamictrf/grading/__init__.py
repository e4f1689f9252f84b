"""Grading a reply: extract its answer's text, parse that by the answer's type, and compare.

Only the last step sees the known answer.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from dynamictrf.digest import digest_bytes
from dynamictrf.grading import compare
from dynamictrf.grading.compare import answer_kind, known_answer
from dynamictrf.grading.context import context_of
from dynamictrf.grading.extract import Extracted, extract
from dynamictrf.grading.parse import abstains, own_parser, parse, parser_about
from dynamictrf.grading.parsers.base import DENIED, Parser
from dynamictrf.grading.parsers.names import Either, Unsure
from dynamictrf.grading.passages import without_boxes
from dynamictrf.graph.names import STOP_WORDS, words
from dynamictrf.problems import problem_of
from dynamictrf.problems.answers import Namer
from dynamictrf.question import Question

__all__ = [
    "Grade",
    "Outcome",
    "answer_kind",
    "answer_text",
    "chance",
    "grade",
    "grade_answer",
    "grade_computed",
    "grader_digest",
    "known_answer",
    "may_be_foreign",
    "parse_answer",
    "read_answer",
    "reference_rules",
]

Outcome = Literal["right", "wrong", "abstained", "unreadable", "cut_off"]

# Everything that a grade depends on, as patterns inside the package.
GRADING_CODE = (
    "grading/**/*.py",
    "problems/*.py",
    "graph/comparing.py",
    "graph/names.py",
    "graph/parsed_queries.py",
    "graph/query.py",
    "graph/search.py",
    "graph/written_queries.py",
    "plugins/adapters.py",
    "question.py",
    "trfs/querying.py",
    "values.py",
)
_SEVERAL = "the reply gives more than one answer"
_OWN_NOUNS = {
    "yes_no": "yes or no",
    "number": "number",
    "names": "name",
    "ordered": "list of names",
}


@dataclass(frozen=True, slots=True)
class Grade:
    """The result of grading one reply."""

    correct: bool
    parsed: object | None  # "yes" or "no", a number, a list of nodes, edges or names, or a dict
    reason: str
    tagged: bool  # whether the answer came in tags, or by the JSON schema
    outcome: Outcome


def grade(question: Question, reply: str, name: Namer = str, *, finish: str = "stop") -> Grade:
    """Grade a reply. The reason calls node `n` by `name(n)`.

    `finish` is "length" for a reply that was cut off at the token limit.
    """
    return _graded(question, reply, extract(reply), name, finish == "length")


def grade_answer(question: Question, text: str) -> Grade:
    """Grade a text that holds only an answer, as if it stood in answer tags."""
    return _graded(question, text, Extracted(text.strip(), True, True), str, False)


def grade_computed(question: Question, values: Sequence[str]) -> Grade:
    """Grade what a query found for an own question: names, or one count, or yes or no."""
    is_a_value = len(values) == 1 and answer_kind(question) in ("yes_no", "number")
    if is_a_value and (verdict := grade_answer(question, values[0])).parsed is not None:
        return verdict
    fault = compare.fault(question, list(values))
    return Grade(not fault, list(values), fault or "correct", True, "wrong" if fault else "right")


def _graded(question: Question, reply: str, found: Extracted, name: Namer, cut_off: bool) -> Grade:
    values = parse(found, _parser(question), cut_off=cut_off)
    value, is_own = _only(values), question.is_own
    if value is None:
        outcome, reason = _why_unread(question, reply, found, values, cut_off)
    else:
        if is_own:
            fault = compare.fault(question, value)
        else:
            fault = problem_of(question).fault(question, value, name)
        outcome, reason = ("wrong", fault) if fault else ("right", "correct")
        if isinstance(value, Either):  # Right only where any of the names will do.
            value = list(value)
            if fault or question.known.match != "any":
                value, outcome, reason = None, "unreadable", _SEVERAL
        elif isinstance(value, Unsure):  # It is a name only if it is the right one.
            value = None
            if fault:
                outcome, reason = _why_unread(question, reply, found, [], cut_off)
    if is_own and outcome != "right" and compare.is_verbatim(question, found.text):
        outcome, reason = "right", "correct"
    return Grade(outcome == "right", value, reason, found.tagged, outcome)


def _why_unread(
    question: Question, reply: str, found: Extracted, values: list[Any], cut_off: bool
) -> tuple[Outcome, str]:
    noun = _OWN_NOUNS[answer_kind(question)] if question.is_own else problem_of(question).form.noun
    if values and all(value is DENIED for value in values):
        return "wrong", f"the reply says that there is no such {noun}"
    if cut_off and not found.tagged:
        return "cut_off", "the reply was cut off before it gave an answer"
    if values:
        return "unreadable", _SEVERAL
    if not reply.strip():
        return "unreadable", "the reply is empty"
    if abstains(found.text):
        return "abstained", "the reply says that it does not know"
    if found.tagged:
        return "unreadable", f"the answer tags hold no {noun}"
    if not found.text:
        return "unreadable", "the reply holds only thinking, code or the prompt's example"
    return "unreadable", f"the reply has no answer tags, and states no {noun}"


def _parser(question: Question) -> Parser:
    if question.is_own:
        return own_parser(answer_kind(question), context_of(question))
    problem = problem_of(question)
    wording, inputs = problem.wording.get("question", ""), question.inputs
    return parser_about(problem.form, wording, inputs.source, inputs.target)


def _only(values: list[Any]) -> Any | None:
    """Return the one value that all of these are, or None."""
    is_one = values and values.count(values[0]) == len(values) and values[0] is not DENIED
    return values[0] if is_one else None


def read_answer(question: Question, reply: str, *, finish: str = "stop") -> Any | None:
    """Return the one answer that the reply gives, or None, without checking it."""
    value = _only(parse(extract(reply), _parser(question), cut_off=finish == "length"))
    return None if isinstance(value, Either | Unsure) else value


def parse_answer(question: Question, text: str) -> Any | None:
    """Return the value of a text that holds only an answer, such as a cell of a question file."""
    return _only(parse(Extracted(text.strip(), True, True), _parser(question)))


def may_be_foreign(verdict: Grade, reply: str) -> bool:
    """Tell whether a reply went unread in words that may be right in another language."""
    said = [word for word in words(answer_text(reply)) if not word.isdigit()]
    is_english = 5 * sum(word in STOP_WORDS for word in said) >= len(said)
    return verdict.outcome == "unreadable" and verdict.reason != _SEVERAL and not is_english


def answer_text(reply: str) -> str:
    """Return the reply's answer as the model wrote it, without its thinking or its drafts."""
    return without_boxes(extract(reply).text).strip()


def chance(question: Question) -> float:
    """Return the accuracy of a blind guess."""
    if question.is_own:
        return compare.own_chance(question)
    return problem_of(question).chance(question)


def reference_rules(question: Question) -> dict[str, float]:
    """Return how right each rule of thumb that applies to the question is, from 0 to 1."""
    return problem_of(question).rules(question)


@cache
def grader_digest() -> str:
    """Return a digest of the code that grades, so that stored grades go stale when it changes."""
    package = Path(__file__).parents[1]
    files = sorted(file for pattern in GRADING_CODE for file in package.glob(pattern))
    return digest_bytes(b"".join(file.read_bytes() for file in files))
