"""Grading a reply: finding the part that is its answer, and checking that."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from dynamictrf.digest import digest_bytes
from dynamictrf.problems import problem_of
from dynamictrf.problems.forms import Namer
from dynamictrf.problems.own import Own
from dynamictrf.problems.reading import answers_in
from dynamictrf.problems.replies import plain, spoken
from dynamictrf.question import Question

__all__ = ["Verdict", "answers_in", "chance", "grade", "grader_digest", "plain", "reference_rules"]


@dataclass(frozen=True, slots=True)
class Verdict:
    """`parsed` is "yes" or "no", a number, a list of nodes, edges or names, a dict, or None."""

    correct: bool
    parsed: object | None
    reason: str
    tagged: bool


def grade(question: Question, reply: str, name: Namer = str) -> Verdict:
    """Check the reply's answer for the property asked. The reason calls node `n` by `name(n)`."""
    problem = problem_of(question)
    answers: list[Any]
    if isinstance(problem, Own):
        answers, tagged = problem.answers_in(question, reply)
    else:
        answers, tagged = answers_in(reply, problem.form)
    if not answers:
        where = "the answer tags hold" if tagged else "the reply has no answer tags, and states"
        noun = problem.noun(question) if isinstance(problem, Own) else problem.form.noun
        reason = f"{where} no {noun}" if reply.strip() else "the reply is empty"
        if reply.strip() and not spoken(reply).strip():
            reason = "the reply holds only thinking, code or the prompt's example"
        return Verdict(False, None, reason, tagged)
    if answers.count(answers[0]) < len(answers):
        return Verdict(False, None, "the reply gives more than one answer", tagged)
    fault = problem.fault(question, answers[0], name)
    return Verdict(fault is None, answers[0], fault or "correct", tagged)


def chance(question: Question) -> float:
    """The accuracy of a blind guess."""
    return problem_of(question).chance(question)


def reference_rules(question: Question) -> dict[str, float]:
    """How right each rule of thumb that applies to the question is, from 0 to 1."""
    return problem_of(question).rules(question)


@cache
def grader_digest() -> str:
    """Whatever keeps verdicts is keyed by this, so that a corrected grader meets no old ones."""
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return digest_bytes(b"".join(file.read_bytes() for file in files))
