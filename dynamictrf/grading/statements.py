"""Whether prose that is not marked as the answer plainly answers an own question.

A plain statement is made of names, grammar and the question's own words. Anything else is left
unread. The clauses here hold placeholders for names, as `masking` writes them.
"""

import re
from collections.abc import Sequence
from itertools import dropwhile

from dynamictrf.grading.context import Context, alike
from dynamictrf.grading.masking import NAME, is_ordinary
from dynamictrf.graph.names import STOP_WORDS, words
from dynamictrf.graph.search import stems

_MOST_NEW_WORDS = 2  # enough for "date of birth" in place of "born"
_WORD = re.compile(rf"{NAME}|[^\W\d_ǂ]{{2,}}")
_LAST_WORD = re.compile(r"(?:is the (\w+) of|(\w+)) (?:the |an? )?$")


def new_words(clause: str, context: Context) -> list[str]:
    """Return the words that the question lacks, after any lead-in such as "it is clear that"."""
    said = _WORD.findall(clause)
    statement = dropwhile(lambda word: "ǂ" not in word and not context.has_word(word), said)
    return [word for word in statement if "ǂ" not in word and not is_ordinary(word, context)]


def is_plain(clause: str, context: Context) -> bool:
    """Say whether a clause has few new words, and none that is an item of a list."""
    if re.search(r"ǂ, [^,ǂ]++, ǂ", clause):  # A triple, copied from the prompt.
        return False
    new = new_words(clause, context)
    listed = re.findall(r"(\w+)(?:,? and|,? or) (?:the )?ǂ|ǂ,? (?:and|or) (\w+)(?!\w| \w)", clause)
    return len(new) <= _MOST_NEW_WORDS and all(
        is_ordinary(a or b, context) or "ǂ" in a + b for a, b in listed
    )


def stops_short(clauses: Sequence[str], context: Context) -> bool:
    """Say whether the clauses leave out a relation that the question asks for, and any synonym.

    "The author of Salt Road is Bo" does not say where that author was born.
    """
    said = stems(words(" ".join(clauses)))
    asked = (stem for stem in context.relation_stems if context.has_word(stem))
    new = stems(word for clause in clauses for word in new_words(clause, context))
    is_missing = any(not any(alike(stem, other) for other in said) for stem in asked)
    return is_missing and context.relation_stems.issuperset(new)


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
