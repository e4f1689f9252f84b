"""Solving a posed question, and checking a reply to it in the user's own names."""

import re
from collections.abc import Iterator
from dataclasses import replace
from math import fsum
from typing import Any

from dynamictrf.asking.answer import Answer
from dynamictrf.asking.posing import Alternative, PosedQuestion
from dynamictrf.console import counted
from dynamictrf.grading import (
    Grade,
    answer_kind,
    answer_text,
    grade,
    grade_answer,
    known_answer,
    may_be_foreign,
    read_answer,
)
from dynamictrf.problems import OWN
from dynamictrf.problems.answers import Path
from dynamictrf.problems.base import NoAnswerError, SearchTimeoutError
from dynamictrf.problems.best_set import BestSet
from dynamictrf.problems.graphs import path_weight, step_weights
from dynamictrf.problems.tsp import closed
from dynamictrf.question import Question
from dynamictrf.readers.own_questions import outside_of
from dynamictrf.trfs.computed import is_aggregate
from dynamictrf.trfs.escaping import in_markup, in_mermaid, quoted, tagless
from dynamictrf.trfs.evidence import is_cut_aggregate

_NODE = r"\d{1,9}(?!\d|\.\d)"
_PLAINLY_NODES = re.compile(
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


def solve(posed: PosedQuestion) -> PosedQuestion:
    """Add the right answer under each reading of the file, and a note where they differ.

    A question with no answer raises NoAnswerError, so that no call is paid for.
    """
    problem = posed.problem
    if problem is OWN or problem.answer_is_given:
        return posed
    try:
        question = posed.question.with_answer(problem.solve(posed.question, posed.name))
    except SearchTimeoutError as error:
        note = f"{error} A path that the model gives is still checked."
        return replace(posed, notes=(*posed.notes, note))
    alternatives = tuple(_solve_alternative(posed, other) for other in posed.alternatives)
    posed = replace(posed, question=question, alternatives=alternatives)
    return replace(posed, notes=(*posed.notes, *(_doubt(posed, o) for o in _disagreeing(posed))))


def with_reply(answer: Answer, posed: PosedQuestion, reply: str, finish: str = "stop") -> Answer:
    """Add a reply to a dry run's answer, and check it.

    The solver decides where every reading of the file agrees. Otherwise the user's own answer does.
    """
    answer = replace(answer, reply=reply)
    if posed.problem is OWN:
        answer = replace(answer, answer=_free_answer(posed, reply))
    elif posed.problem.answer_is_given:
        answer = _checked_by_labels(answer, posed, reply, finish)
    else:
        answer = _checked_by_solver(answer, posed, reply, finish)
    if posed.expected is None:
        return answer
    if answer.correct is None or any(_disagreeing(posed)):
        return _checked_by_user(answer, posed, posed.expected, reply, finish)
    if posed.problem.answers == "several" or _is_expected(posed, posed.question) is not False:
        return answer
    given = known_answer(posed.expected)
    note = f"Your answer is {given}, but the check went by {answer.right_answer}."
    return replace(answer, notes=(*answer.notes, note))


def _solve_alternative(posed: PosedQuestion, other: Alternative) -> Alternative:
    try:
        answer = posed.problem.solve(other.question)
    except (NoAnswerError, SearchTimeoutError):
        return other
    return replace(other, question=other.question.with_answer(answer))


def _disagreeing(posed: PosedQuestion) -> Iterator[Alternative]:
    """Yield the other readings for which neither solved answer is right under both."""
    problem, first = posed.problem, posed.question
    for other in posed.alternatives if first.answer is not None else ():
        second = other.question
        if second.answer is None or (
            problem.fault(first, problem.reference(second))
            and problem.fault(second, problem.reference(first))
        ):
            yield other


def _doubt(posed: PosedQuestion, other: Alternative) -> str:
    return f"{other.doubt}, so the answer cannot be verified. It is {_both(posed, other)}."


def _both(posed: PosedQuestion, other: Alternative) -> str:
    first = _right(posed, posed.question) or "none"
    second = _right(replace(posed, names=other.names or posed.names), other.question) or "none"
    return f"{first} {other.assumed}, and {second} {other.other}"


def _checked_by_solver(answer: Answer, posed: PosedQuestion, reply: str, finish: str) -> Answer:
    """Call a reply right, or wrong, only if it is so under every reading of the file."""
    verdict = grade(posed.question, reply, posed.name, finish=finish)
    parsed: Any = verdict.parsed
    is_path = parsed and isinstance(posed.problem.form, Path)
    answer = replace(
        answer,
        answer=None if parsed is None else _spell(posed, posed.question, parsed, verdict.correct),
        path=tuple(map(posed.name, parsed)) if is_path else None,
    )
    disagreeing = list(_disagreeing(posed))
    split = [o for o in posed.alternatives if grade(o.question, reply).correct != verdict.correct]
    in_doubt = split or disagreeing
    right = _both(posed, in_doubt[0]) if in_doubt else _right(posed, posed.question)
    if split or (disagreeing and verdict.correct):
        notes = (_doubt(posed, other) for other in split if other not in disagreeing)
        return replace(answer, right_answer=right, notes=(*answer.notes, *notes))
    return _graded(answer, "solver", verdict, right)


def _checked_by_labels(answer: Answer, posed: PosedQuestion, reply: str, finish: str) -> Answer:
    given = read_answer(posed.question, reply, finish=finish)
    answer = replace(answer, answer=None if given is None else _in_names(posed, given))
    if posed.true_class is None:
        return answer
    reason = None if answer.answer == posed.true_class else "the labels give another class"
    return _judged(answer, "labels", reason, posed.true_class)


def _checked_by_user(
    answer: Answer, posed: PosedQuestion, expected: Question, reply: str, finish: str
) -> Answer:
    """Check a reply by the row's answer, or by the reading of the file which gives that answer."""
    for question in (posed.question, *(other.question for other in posed.alternatives)):
        if _is_expected(posed, question):
            verdict = grade(question, reply, posed.name, finish=finish)
            break
    else:
        if not answer.names_sent and answer_kind(expected) in ("names", "ordered"):
            if posed.problem is OWN:
                answer = replace(answer, answer=_free_answer(posed, reply, are_nodes=True))
            verdict = grade_answer(expected, " -> ".join(answer.path or ()) or answer.answer or "")
        else:
            verdict = grade(expected, reply, finish=finish)
    if not verdict.correct and _was_cut(posed, expected):
        why = "the part that the model saw lacks edges that the answer needs"
        return replace(answer, reason=why, right_answer=known_answer(expected))
    return _graded(answer, "answer", verdict, known_answer(expected))


def _was_cut(posed: PosedQuestion, expected: Question) -> bool:
    """Tell whether the part that was shown could not have given the user's answer."""
    if posed.named is None:
        return False
    known = expected.known.values or ()
    outside = outside_of(posed.question.graph, known, posed.named.index)
    lacking = len(outside) == len(known) if expected.known.match == "any" else bool(outside)
    if is_aggregate(posed.question):  # A count may be the name of some node.
        return not posed.question.nodes or is_cut_aggregate(
            replace(posed.question, known=expected.known)
        )
    return lacking


def _is_expected(posed: PosedQuestion, question: Question) -> bool | None:
    """Tell whether the user's answer is the solver's, or its total. None if either is missing."""
    if posed.expected is None or question.answer is None:
        return None
    value = posed.problem.reference(question)
    text = _in_names(posed, value)
    if answer_kind(posed.expected) == "number" and (size := _size(posed, question, value)):
        text = size.removeprefix("total ").split()[0]
    return grade_answer(posed.expected, text).correct


def _graded(answer: Answer, by: str, verdict: Grade, right: str | None) -> Answer:
    """Add a grade to an answer, unless the reply may be right in words that cannot be read."""
    if may_be_foreign(verdict, answer.reply or ""):
        why = f"{verdict.reason} in words that are known, and it may be in another language"
        return replace(answer, reason=why, right_answer=right)
    return _judged(answer, by, None if verdict.correct else verdict.reason, right)


def _judged(answer: Answer, by: str, reason: str | None, right: str | None) -> Answer:
    return replace(answer, correct=not reason, checked_by=by, reason=reason, right_answer=right)


def _right(posed: PosedQuestion, question: Question) -> str | None:
    if question.answer is None:
        return None
    return _spell(posed, question, posed.problem.reference(question), True)


def _spell(posed: PosedQuestion, question: Question, value: Any, is_right: bool) -> str:
    """Write an answer in the user's names, with its size. A wrong path may have no total."""
    if is_right and question.task == "tsp":
        value = closed(value)
    size = _size(posed, question, value) if is_right or not posed.problem.weighted else None
    return _in_names(posed, value) + (f" ({size})" if size else "")


def _in_names(posed: PosedQuestion, value: Any) -> str:
    if posed.classes:
        known = 0 <= value < len(posed.classes)
        return str(posed.classes[value]) if known else f"(unknown class {value})"
    if value and isinstance(posed.problem.form, Path):
        return " -> ".join(map(posed.name, value))
    return posed.problem.form.spell(value, posed.name)


def _size(posed: PosedQuestion, question: Question, value: Any) -> str | None:
    """Return the total or the count that makes a path, tree, set or colouring the best one."""
    match question.task:
        case "shortest_path" | "tsp":
            return f"total {path_weight(value, step_weights(question)):.12g}"
        case "spanning_tree":
            return f"total {fsum(map(step_weights(question).__getitem__, value)):.12g}"
        case "coloring":
            return counted(len(set(value.values())), "colour")
    return counted(len(value), "node") if isinstance(posed.problem, BestSet) else None


def _free_answer(posed: PosedQuestion, reply: str, *, are_nodes: bool = False) -> str | None:
    """Return a free answer with names for the numbers that are plainly nodes.

    Any other number may be a count, and stays, unless the answer is known to be nodes.
    """
    text = answer_text(reply)
    if posed.question.graph.names:
        return _unescaped(text, posed.question) or None

    def named(numbers: str) -> str:
        bare = re.sub(r"(?i)\b(?:nodes?|vertex|vertices):? ", "", numbers)
        spaced = re.sub(r" ?(?:->|→) ?", " -> ", bare)
        return re.sub(r"\d{1,9}", lambda number: posed.name(int(number[0])), spaced)

    if _ONLY_NUMBERS.fullmatch(text) and (are_nodes or _asks_for_these_nodes(posed, text)):
        return named(text)
    return _PLAINLY_NODES.sub(lambda found: named(found[0]), text) or None


def _unescaped(text: str, question: Question) -> str:
    """Put back the graph's own spelling of each name, label or value that a TRF had to escape."""
    values = (value for pairs in question.graph.attributes or () for _, value in pairs)
    shown = [*(question.graph.names or ()), *filter(None, question.graph.relations or ()), *values]
    originals = {}
    for name in shown:
        for spelled in (quoted(name)[1:-1], in_markup(name), in_mermaid(name), tagless(name)):
            for copy in (spelled, spelled.encode("ascii", "backslashreplace").decode()):
                originals[copy] = name
                # In a list, the quotes are what keeps a name with a comma in one piece.
                keeps_quotes = text != f'"{copy}"' and re.search("[,;]", name)
                originals[f'"{copy}"'] = f'"{name}"' if keeps_quotes else name
    originals |= {name: name for name in shown}
    copies = sorted((copy for copy in originals if copy in text), key=len, reverse=True)
    pattern = "|".join(map(re.escape, copies))
    return re.sub(pattern, lambda copy: originals[copy[0]], text) if copies else text


def _asks_for_these_nodes(posed: PosedQuestion, numbers: str) -> bool:
    return bool(
        _ASKS_FOR_NODES.match(posed.reading)
        and not _ASKS_FOR_AMOUNTS.search(posed.reading)
        and not _EDGES_AND_TRIPLES.search(f"{posed.reading}\n{numbers}")
        and all(int(number) < posed.question.nodes for number in re.findall(r"\d{1,9}", numbers))
    )
