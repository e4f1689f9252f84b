"""Step three of grading an own question: compare a parsed answer with the known one.

This is the only module of `grading` that reads known answers. For a built-in task, the problem's
own `fault` takes this step.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from math import comb, perm
from typing import Any

from dynamictrf.grading.context import Context, context_of
from dynamictrf.grading.parse import OwnKind, abstains
from dynamictrf.grading.parsers.yes_no import VERDICTS
from dynamictrf.grading.vocabulary import same_name
from dynamictrf.graph.names import folded
from dynamictrf.problems.answers import same_number
from dynamictrf.problems.base import NoAnswerError
from dynamictrf.question import Question
from dynamictrf.values import NUMERAL, parse_numeral

_ASKS_WHETHER = re.compile(
    r"(?:^|[,.:;] )\W*+(?:is|are|was|were|do|does|did|can|could|has|have|had|will|would|should)\b"
)
_ASKS_WHICH = re.compile(r"\b(?:which|what|who|whom|whose|where|name)\b")
_ASKS_HOW_MANY = re.compile(r"\bhow (?:many|much|few)\b|\b(?:number|count) of\b")
_ASKS_FOR_A_VERSION = re.compile(r"(?i)\bversions?\b")
# Not a code such as 007 or 24/7, nor an id of more digits than a float holds.
_NUMBER = re.compile(rf"(?!-?0\d|.*/|-?\d{{16}}){NUMERAL}")
_NAMES_SHOWN = 5


def answer_kind(question: Question) -> OwnKind:
    """Return the type of an own question's answer. One name and several are of one type.

    Without a known answer, the question's wording decides.
    """
    if question.known.match == "ordered":
        return "ordered"
    known = question.known.values or ()
    if len(known) > 1 and question.known.match != "any":
        return "names"
    return _kind(question.text or "", known, context_of(question).nodes)


@lru_cache(maxsize=4096)
def _kind(text: str, known: tuple[str, ...], nodes: tuple[str, ...]) -> OwnKind:
    """Infer the type of an answer from the question and the known values.

    A value such as "No" or "1990" that is also a node is a name, unless the question says not.
    """
    text = text.lower()
    asks_whether = _ASKS_WHETHER.match(text) or (
        _ASKS_WHETHER.search(text) and not _ASKS_WHICH.search(text)
    )
    are_nodes = set(map(folded, known)) <= set(map(folded, nodes))
    if all(_verdict(answer) for answer in known) and (asks_whether or not are_nodes):
        return "yes_no"
    are_numbers = all(_number(answer) is not None for answer in known)
    if are_numbers and (_ASKS_HOW_MANY.search(text) or not are_nodes):
        return "names" if _ASKS_FOR_A_VERSION.search(text) and "." in "".join(known) else "number"
    return "names"


def _verdict(answer: str) -> str | None:
    return VERDICTS.get(answer.lower().strip(" .!"))


def _number(answer: str) -> float | None:
    return parse_numeral(answer.strip()) if _NUMBER.fullmatch(answer.strip()) else None


def known_answer(question: Question) -> str:
    """Return an own question's known answer, as a model might give it."""
    if question.known.values is None:
        raise NoAnswerError("No solver covers this question.")
    kind, known = answer_kind(question), question.known.values
    if kind in ("yes_no", "number"):
        return str(_verdict(known[0]) or _number(known[0]))
    return "; ".join(known[:1] if question.known.match == "any" else known) or "none"


def fault(question: Question, given: Any) -> str | None:
    """Say why a parsed answer is wrong, or return None where it is right."""
    known = question.known.values or ()
    if isinstance(given, list):
        return _names_fault(given, known, question.known.match, context_of(question))
    if isinstance(given, str):
        right = given in map(_verdict, known)
    else:
        right = any(n is not None and same_number(given, n) for n in map(_number, known))
    return None if right else f"the answer is {_listed(known, ' or ')}"


def is_verbatim(question: Question, text: str) -> bool:
    """Say whether the text is a known answer that the graph lacks, and so no parser could find.

    Such an answer may be a whole sentence, or "none", or "unknown" where nothing can be known.
    """
    known, context = question.known.values or (), context_of(question)
    if (len(known) != 1 and question.known.match != "any") or answer_kind(question) != "names":
        return False
    return any(
        (abstains(answer) and abstains(text)) or _is_answer(text.rstrip("."), answer, context)
        for answer in known
        if not context.vocabulary.called(answer)
    )


def _is_answer(said: str, known: str, context: Context) -> bool:
    """Tell whether a name in a reply is the known one.

    If the graph has both names, they must be one node, or differ only in case.
    """
    if said == known:
        return True
    if _ASKS_FOR_A_VERSION.search(context.text) and _number(said) and _number(known):
        return False  # 3.10 is not 3.1.
    if not (nodes := context.vocabulary.called(known)):
        # The graph may say "Springfield, Illinois" where the known answer says "Springfield".
        short = said.partition(", ")[0] if said in context.vocabulary else said
        return same_name(said, known) or same_name(short, known)
    twins = (node for node in nodes if _spelling(node) == _spelling(said))
    return said in nodes or any(context.neighbours(n) & context.neighbours(said) for n in twins)


def _spelling(name: str) -> str:
    return name.casefold().replace("_", " ")


def _names_fault(
    given: Sequence[str], known: Sequence[str], match: str | None, context: Context
) -> str | None:
    def is_among(name: str, answers: Sequence[str]) -> bool:
        return name in answers or any(_is_answer(name, answer, context) for answer in answers)

    if not given and [folded(answer) for answer in known] == ["none"]:
        return None
    extra = [name for name in given if not is_among(name, known)]
    missing = [a for a in known if a not in given and not any(is_among(n, [a]) for n in given)]
    if len(extra) == len(given) and (given or known):
        return f"the answer is {_listed(known, ' or ' if match == 'any' else '; ')}"
    if extra:
        return f"the reply also gives {_listed(extra)}"
    if missing and match != "any":
        return f"the reply leaves out {_listed(missing)}"
    in_order = len(given) == len(known) and all(map(is_among, given, zip(known)))
    return f"the order is {_listed(known)}" if match == "ordered" and not in_order else None


def _listed(names: Sequence[str], between: str = "; ") -> str:
    more = len(names) - _NAMES_SHOWN
    shown = between.join(names[:_NAMES_SHOWN]) or "none"
    return f"{shown} and {more} more" if more > 0 else shown


def own_chance(question: Question) -> float:
    """Return the accuracy of a coin, of a count up to the graph's size, or of random nodes."""
    kind, known = answer_kind(question), question.known.values or ()
    if kind == "yes_no":
        return 0.5
    if kind == "number":
        possible = range(question.nodes + 1)
        return 1 / len(possible) if known and _number(known[0]) in possible else 0.0
    context = context_of(question)
    expected = {(context.vocabulary.called(answer) or [answer])[0] for answer in known}
    pool = set(context.nodes) - (context.subjects - expected)
    if question.known.match == "any":
        return len(expected & pool) / max(1, len(pool))
    if not expected or not expected <= pool:
        return 0.0
    return 1 / (perm if kind == "ordered" else comb)(len(pool), len(expected))
