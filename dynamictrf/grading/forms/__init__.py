"""The forms that an answer takes: how each is read from a reply, and how it is spelled.

Readers get text that `replies.plain` has cleaned, and return every answer that they see, so that
the caller can refuse to choose between two. Each pattern runs in time linear in the text.
"""

from dynamictrf.grading.forms.base import Form, Namer, Value
from dynamictrf.grading.forms.labels import Class, Colouring, NodeVectors, Vectors, spell_vector
from dynamictrf.grading.forms.numbers import (
    MatchingSize,
    Number,
    same_number,
    spell_number,
)
from dynamictrf.grading.forms.paths import Path
from dynamictrf.grading.forms.sets import EdgeSet, NodeSet
from dynamictrf.grading.forms.yes_no import YesNo

__all__ = [
    "Class",
    "Colouring",
    "EdgeSet",
    "Form",
    "MatchingSize",
    "Namer",
    "NodeSet",
    "NodeVectors",
    "Number",
    "Path",
    "Value",
    "Vectors",
    "YesNo",
    "same_number",
    "spell_number",
    "spell_vector",
]
