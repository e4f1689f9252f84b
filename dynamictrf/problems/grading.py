"""Grading a reply, and the scores that need no model."""

from dataclasses import dataclass

from dynamictrf.problems import PROBLEMS
from dynamictrf.problems.forms import Namer
from dynamictrf.problems.replies import answers_in
from dynamictrf.question import Question


@dataclass(frozen=True, slots=True)
class Verdict:
    """`parsed` is "yes" or "no", a number, a list of nodes, vectors by node, or None."""

    correct: bool
    parsed: object | None
    reason: str
    tagged: bool


def grade(question: Question, reply: str, name: Namer = str) -> Verdict:
    """Check the reply's answer for the property asked. The reason calls node `n` by `name(n)`."""
    problem = PROBLEMS[question.task]
    answers, tagged = answers_in(reply, problem.form)
    if not answers:
        where = "the answer tags hold" if tagged else "the reply has no answer tags, and states"
        reason = f"{where} no {problem.form.noun}" if reply.strip() else "the reply is empty"
        return Verdict(False, None, reason, tagged)
    if answers.count(answers[0]) < len(answers):
        return Verdict(False, None, "the reply gives more than one answer", tagged)
    fault = problem.fault(question, answers[0], name)
    return Verdict(fault is None, answers[0], fault or "correct", tagged)


def chance(question: Question) -> float:
    """The accuracy of a blind guess."""
    return PROBLEMS[question.task].chance(question)


def reference_rules(question: Question) -> dict[str, float]:
    """How right each rule of thumb that applies to the question is, from 0 to 1."""
    return PROBLEMS[question.task].rules(question)
