"""Which of the names in a reply's clauses answer an own question, and which only lead there.

The choice rests on the question's words and on the graph, never on the known answer.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from dynamictrf.grading.context import Context
from dynamictrf.grading.masking import KINDS, NAME, is_ordinary
from dynamictrf.graph.names import STOP_WORDS, words

ARTICLE = r"(?:(?:the|an?|node) )?"
_IS_THE_COMPLEMENT = re.compile(rf"(?:\b(?:is|are|was|were|be)(?: also| again)?|:) {ARTICLE}$")
_ALONE = re.compile(rf"\W*+(?:(?:a|it is|it's|and|the|so|yes)\W++)*+{ARTICLE}")
_OWNED_NOUN = re.compile(r" ?'s (\w+)")
_NOUN_OF = re.compile(rf"(?:(\w+) of|via|through|than) {ARTICLE}$")
_ASKS_WHEN = re.compile(r"(?i)^\W*+when\b|\b(?:what|which) (?:date|day|year|time)\b")
ASKS_TO_CHOOSE = re.compile(r"[,:] [^,]+ or [^,]+$")


class Listed(NamedTuple):
    """Names that stand together in a clause, and the clause's text on either side."""

    names: list[str]
    rivals: bool
    before: str
    after: str


def choose(clauses: Sequence[Sequence[Listed]], context: Context, *, ordered: bool) -> list[Listed]:
    """Drop the question's own nodes, and those on the way from them to another."""
    subjects, known = context.subjects, context.vocabulary
    lists = [listed for clause in clauses for listed in clause]
    if ordered:
        several = [listed for listed in lists if len(listed.names) > 1]
        return several[-1:] or lists
    if len(clauses) and all(is_alone(clause, context) for clause in clauses):
        return lists
    if ASKS_TO_CHOOSE.search(context.text):
        choices = [n for n in lists if len(n.names) == 1 and n.names[0] in subjects]
        chosen = [n for n in choices if _is_the_complement(n)]
        # "The older is Risk", or else "Risk is older than Search".
        return chosen[-1:] or [n for n in choices if re.match(r" (?:is|was|has|\w+s)\b", n.after)]
    if _ASKS_WHEN.search(context.text):
        lists = [n for n in lists if re.search(r"\d", n.names[0])] or lists
    modifiers = {
        n.names[0] for n in lists if _NOUN_OF.search(n.before) or _OWNED_NOUN.match(n.after)
    }
    others = [
        n for n in lists if not subjects.issuperset(n.names) and not _only_modifies(n, context)
    ]
    heads = [listed for listed in others if not modifiers.issuperset(listed.names)]
    last = lists[-1] if lists else None
    if last and _is_the_complement(last) and not any(n in heads for n in clauses[-1]):
        return [last]  # A node of the question, as in "... and his mother is Anna".
    others = heads or others
    # A name that the graph lacks counts beside the question's words, or if there is no other.
    unknown = [listed for listed in others if not any(name in known for name in listed.names)]
    asked = [
        n for n in unknown if "ǂ" not in n.before and any(map(context.has_word, words(n.before)))
    ]
    others = asked[-1:] or [listed for listed in others if listed not in unknown] or others
    passed = _passed({name for listed in others for name in listed.names}, context)
    return [listed for listed in others if not passed.issuperset(listed.names)] or others


def _only_modifies(listed: Listed, context: Context) -> bool:
    """Say whether the name only identifies something else, as in "Ida's brother"."""
    found = _OWNED_NOUN.match(listed.after) or _NOUN_OF.search(listed.before)
    if not found or not found[1] or context.has_word(found[1]):
        return False
    if found.re is _OWNED_NOUN:
        return found[1] not in STOP_WORDS
    if is_ordinary(found[1], context):
        return False
    # But "Ida is the author of The Kiln" does name the book.
    return not re.search(
        rf"(?<!of ){NAME} (?:is|was|are|were)(?: (?!by )\w+){{1,3}} of ", listed.before
    )


def _passed(named: set[str], context: Context) -> set[str]:
    """Return the named nodes from which an edge leads away from the question to another."""
    passed: set[str] = set()
    layer, nearer = set(context.subjects), set[str]()
    while layer and len(named) > 1:
        nearer |= layer
        onward = {node: context.neighbours(node) & named - nearer for node in layer}
        passed.update(node for node in layer if onward[node])
        layer = set[str]().union(*onward.values())
    return passed


def is_alone(lists: Sequence[Listed], context: Context) -> bool:
    """Say whether a clause is only a list of names, or a name and its kind."""
    rest = words(lists[0].after)
    is_labelled = len(rest) == 1 and (rest[0] in KINDS or context.has_word(rest[0]))
    is_labelled &= not context.subjects.issuperset(lists[0].names)
    return len(lists) == 1 and bool(_ALONE.fullmatch(lists[0].before)) and (not rest or is_labelled)


def _is_the_complement(listed: Listed) -> bool:
    """Say whether the clause ends with "is" and these names."""
    return bool(_IS_THE_COMPLEMENT.search(listed.before)) and not words(listed.after)
