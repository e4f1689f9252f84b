"""Grading a reply: extract the answer's text, parse it by the answer's type, and compare."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from dynamictrf.digest import digest_bytes
from dynamictrf.grading.own import Kind, Own
from dynamictrf.grading.reading import answers_in, settled
from dynamictrf.grading.replies import after_withdrawal, plain, spoken
from dynamictrf.grading.subjects import parser_of
from dynamictrf.problems import problem_of
from dynamictrf.problems.answers import Namer
from dynamictrf.question import Question

Outcome = Literal["right", "wrong", "abstained", "unreadable", "cut_off"]
_OWN = Own()


@dataclass(frozen=True, slots=True)
class Grade:
    correct: bool
    parsed: object | None
    reason: str
    tagged: bool
    outcome: Outcome


def grade(question: Question, reply: str, name: Namer = str, *, finish: str = "stop") -> Grade:
    """Check the reply's answer for the property asked. The reason calls node `n` by `name(n)`."""
    answers, tagged = _answers(question, reply)
    unread: Outcome = "cut_off" if finish == "length" else "unreadable"
    if not answers:
        where = "the answer tags hold" if tagged else "the reply has no answer tags, and states"
        noun = problem_of(question).form.noun if question.text is None else _OWN.noun(question)
        reason = f"{where} no {noun}" if reply.strip() else "the reply is empty"
        if reply.strip() and not spoken(reply).strip():
            reason = "the reply holds only thinking, code or the prompt's example"
        return Grade(False, None, reason, tagged, unread)
    if answers.count(answers[0]) < len(answers):
        return Grade(False, None, "the reply gives more than one answer", tagged, unread)
    judge = problem_of(question) if question.text is None else _OWN
    fault = judge.fault(question, answers[0], name)
    return Grade(not fault, answers[0], fault or "correct", tagged, "wrong" if fault else "right")


def _answers(question: Question, reply: str) -> tuple[list[Any], bool]:
    if question.text is None:
        return answers_in(reply, parser_of(question))
    return _OWN.answers_in(question, reply)


def read_answer(question: Question, reply: str) -> Any | None:
    """Return the one answer that the reply gives, or None, without checking it."""
    answers = _answers(question, reply)[0]
    return answers[0] if answers and answers.count(answers[0]) == len(answers) else None


def answer_text(reply: str) -> str:
    """Return the reply's answer as the model wrote it, without its thinking or its drafts."""
    tags, rest = settled(reply)
    texts = [(after_withdrawal(tag.text) or tag.text).strip() for tag in tags]
    return " or ".join(texts) if tags else rest.strip()


def parse_answer(question: Question, text: str) -> Any | None:
    """Return the value of a text that holds only an answer, such as a cell of a question file."""
    given = parser_of(question).read(plain(text))
    return given[0] if given and given.count(given[0]) == len(given) else None


def answer_kind(question: Question) -> Kind:
    """Return the type of an own question's answer."""
    return _OWN.kind(question)


def known_answer(question: Question) -> str:
    """Return an own question's known answer, as a model might give it."""
    return _OWN.solve(question)


def chance(question: Question) -> float:
    """Return the accuracy of a blind guess."""
    return (problem_of(question) if question.text is None else _OWN).chance(question)


def reference_rules(question: Question) -> dict[str, float]:
    """Return how right each rule of thumb that applies to the question is, from 0 to 1."""
    return problem_of(question).rules(question)


@cache
def grader_digest() -> str:
    """Return a digest of the code that grades, so that stored grades go stale when it changes."""
    package = Path(__file__).parents[1]
    files = [*(package / "grading").rglob("*.py"), *(package / "problems").rglob("*.py")]
    files.append(package / "graph" / "names.py")
    return digest_bytes(b"".join(file.read_bytes() for file in sorted(files)))
