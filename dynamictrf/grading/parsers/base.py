"""What every parser offers, and the patterns that several of them use."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

NODE = r"(?<![\d.])\d{1,15}+(?!\d|\.\d)"
NODE_WORD = re.compile(r"\b(?:nodes?|vertex|vertices|v) ?(?=\d)")
# "with a total weight of 1 + 2 = 3"
WEIGHT = re.compile(
    r"(?:,? (?:with|for|at|of|and|has|having)(?: an?| the)? | - |,? |\b)"
    r"(?:(?:total|minimum|combined|edge) ){0,2}"
    r"(?:weigh(?:ts?|s|ing)|cost(?:s|ing)?|length|distance|total|size|w)"
    r"(?: of| is| ?[:=])? ?\d++(?:\.\d++)?+(?: ?[+=] ?\d++(?:\.\d++)?+)*+(?! ?->|,\d)"
)
_ABOUT = re.compile(
    rf"(?:^|\b(?:of|at|from|to|between|join\w*+) )nodes? ({NODE})(?! to \d)"
    rf"(?: and (?:node )?({NODE}))?|\b(?:from|between) ({NODE}) (?:to|and) (?:node )?({NODE})"
)
# What a parser returns for "there is no such path", where the answer's type has no value for that.
DENIED = object()


class Parser(ABC):
    """Reads answers of one type.

    Its methods return every answer that they see, so that the caller can refuse to choose.
    """

    spread_out = False  # Whether one answer may take many sentences, as a list of names may.
    nodes: frozenset[int] | None = None  # The nodes that the question names, if they are known.

    def bare(self, text: str) -> list[Any]:
        """Read a text, as the model wrote it, that is an answer and nothing else."""
        return []

    def prepare(self, text: str) -> str:
        """Change the text as the model wrote it, before it is split into plain sentences."""
        return text

    def tidy(self, sentence: str) -> str:
        """Change a plain sentence, before it is split into clauses."""
        return sentence

    def read(self, clauses: Sequence[str], *, marked: bool) -> list[Any]:
        """Read the clauses of a passage. `marked` says that the reply calls them its answer."""
        return [value for clause in clauses for value in self.in_clause(clause, marked=marked)]

    def rivals(self, answer: Any, clauses: Sequence[str]) -> list[Any]:
        """Read what follows an answer, for others. An explanation may name other paths or sets."""
        return []

    def is_about_other_nodes(self, statement: str) -> bool:
        """Say whether the first nodes that a statement is about are not the question's."""
        if not self.nodes:  # A question about the whole graph may be answered with examples.
            return self.nodes is not None and bool(re.match(r"node \d", statement))
        named = [int(node) for found in _ABOUT.findall(statement) for node in found if node]
        return not self.nodes.issuperset(named[: len(self.nodes)])

    @abstractmethod
    def in_clause(self, clause: str, *, marked: bool) -> list[Any]:
        """Read one clause, which may be a negative one."""


def any_of(words: str) -> str:
    """Return a pattern for any of the words in "host|task", in the singular or the plural."""
    stems = (re.sub(r"(?:ie|e)?s$|[ey]$", "", word) for word in words.split("|") if word)
    return f"(?:{'|'.join(map(re.escape, stems)) or '(?!)'})(?:e|y|s|es|ies)?"
