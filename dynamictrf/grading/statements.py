"""Whether prose that is not marked as the answer plainly answers an own question.

A plain statement is made of names, grammar and the question's own words. Anything else is left
unread. The clauses here hold placeholders for names, as `masking` writes them.
"""

import re
from collections.abc import Sequence, Set
from itertools import dropwhile

from dynamictrf.grading.context import Context, alike
from dynamictrf.grading.masking import NAME, is_ordinary
from dynamictrf.graph.names import STOP_WORDS, words
from dynamictrf.graph.search import stems

_MOST_NEW_WORDS = 2  # enough for "date of birth" in place of "born"
# With these, a reply describes how the prompt is written.
_NOTATION = frozenset({"subject", "relation", "object", "line", "edge"})
_WORD = re.compile(rf"{NAME}|[^\W\d_ǂ]{{2,}}")
_LEAD_IN_ENDS = re.compile(r"[,:]|\bthat\b")
_PREPOSITION = re.compile(
    r"\b([^\W\dǂ]*+),? (in|at|on|from|with|after|before|against|near|like|than|until|since"
    r"|over|under|beside|behind|between|via|through) (?:the |an? )?$"
)
_ASKS_WHERE_OR_WHEN = re.compile(
    r"(?i)\b(?:where|when|city|town|country|\w*place|date|\w*day|year|time)\b"
)
_LAST_WORD = re.compile(r"(?:is the (\w+) of|(\w+)) (?:the |an? )?$")


def new_words(clause: str, context: Context) -> list[str]:
    """Return the words that the question lacks, after any lead-in such as "it is clear that"."""
    parts = (_WORD.findall(part) for part in _LEAD_IN_ENDS.split(clause))
    statement = dropwhile(
        lambda said: not any("ǂ" in w or context.has_word(w) for w in said), parts
    )
    return [w for said in statement for w in said if "ǂ" not in w and not is_ordinary(w, context)]


def is_plain(clause: str, context: Context) -> bool:
    """Say whether a clause has few new words, and none that is an item of a list."""
    if re.search(r"ǂ, [^,ǂ]++, ǂ", clause):  # A triple, copied from the prompt.
        return False
    new = new_words(clause, context)
    if not _NOTATION.isdisjoint(new):
        return False
    listed = re.findall(r"(\w+)(?:,? and|,? or) (?:the )?ǂ|ǂ,? (?:and|or) (\w+)(?!\w| \w)", clause)
    return len(new) <= _MOST_NEW_WORDS and all(
        is_ordinary(a or b, context) or "ǂ" in a + b for a, b in listed
    )


def states(clause: str, given: Set[str], others: Set[str], context: Context, alone: bool) -> bool:
    """Say whether a plain clause about the question's subject gives these names as the answer.

    The clause also names `others`. It may put the question in other words only if the graph has the
    given names, and it is `alone` in naming anything or follows an edge on from another node.
    """
    if not is_plain(clause, context) or is_about_another(others, context):
        return False
    new = new_words(clause, context)
    has_a_word = any(map(context.has_word, words(clause)))
    if unknown := [name for name in given if name not in context.vocabulary]:
        is_a_part = any(name in subject.split() for name in unknown for subject in context.subjects)
        is_whole = not is_a_part and all(name in context.vocabulary for name in others)
        return not new and is_whole and (has_a_word or (alone and not others))
    is_a_second_step = any(given <= context.neighbours(n) for n in others - context.subjects)
    relations = context.relation_stems
    if not relations.isdisjoint(stems(new)) and any(map(context.has_word, relations)):
        return is_a_second_step  # The clause tells of another relation than the question's.
    return alone or is_a_second_step or (has_a_word and len(new) < _MOST_NEW_WORDS)


def is_only_a_part(before: str, name: str, after: str, context: Context) -> bool:
    """Say whether the words around a name make it part of a longer answer.

    That is so in "a team near Lyon", "basil with oil" and "14 x 2".
    """
    if (found := _PREPOSITION.search(before)) and not context.has_preposition(found[2]):
        # It may belong to another word for the relation, as "feeds on" is for "eats".
        is_of_a_verb = found[1] and not is_ordinary(found[1], context)
        is_expected = is_of_a_verb or _ASKS_WHERE_OR_WHEN.search(context.text)
        if found[2] not in ("in", "at", "on", "from", "with") or not is_expected:
            return True
    # A name that opens the clause is followed by its verb.
    rest = after.partition("ǂ")[0] if "ǂ" in before else ""
    new = [word for word in words(rest.partition(",")[0]) if not is_ordinary(word, context)]
    has_a_unit = name[-1].isdigit() and len(new) == 1 and new[0].isalpha()
    return bool(new) and not has_a_unit


def stops_short(clauses: Sequence[str], context: Context) -> bool:
    """Say whether the clauses leave out a relation that the question asks for, and any synonym.

    "The author of Salt Road is Bo" does not say where that author was born.
    """
    said = stems(words(" ".join(clauses)))
    asked = (stem for stem in context.relation_stems if context.has_word(stem))
    new = stems(word for clause in clauses for word in new_words(clause, context))
    is_missing = any(not any(alike(stem, other) for other in said) for stem in asked)
    return is_missing and (not new or not context.relation_stems.isdisjoint(new))


def is_about_another(named: Set[str], context: Context) -> bool:
    """Say whether a statement names nodes, but none of the question's and none next to those."""
    shown = {name for name in named if name in context.vocabulary}
    near = context.subjects.union(*map(context.neighbours, context.subjects))
    return bool(shown and near) and near.isdisjoint(shown)


def is_an_object_already(before: str, context: Context) -> bool:
    """Say whether the question already fills the place that follows this text.

    "Who owns the service?" fills the place after "owns", so what is owned does not answer it.
    """
    found = _LAST_WORD.search(before)
    word = found and (found[1] or found[2])
    if not word or word in STOP_WORDS:
        return False
    subjects = "".join(f"|{re.escape(subject)}" for subject in context.subjects)
    filled = rf"(?i)\b{word} (?:of|the|an?{subjects})\b|'s {word}\W*$"
    return bool(re.search(filled, context.text))
