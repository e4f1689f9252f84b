"""Nodes or edges in any order. Values are sorted lists, which JSON can hold."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from dynamictrf.grading.forms.base import (
    BULLET,
    CONCLUDES,
    NEGATION,
    NODE,
    NODE_WORD,
    WEIGHT,
    Namer,
    affirmed,
    asserted,
    nodes_in,
    sentences_of,
    without_asides,
)

_EMPTY = (
    r"(?:none|nothing|nobody|∅|\(\)|set\(\)|(?:the |an )?empty(?: set| list)?"
    r"|no (?:such )?(?:nodes?|vertices|edges?))"
)
_ONLY_EMPTY = re.compile(rf"(?:there (?:are|is) )?{_EMPTY}(?:\.?$|[,.:] )")
_IS_EMPTY = re.compile(rf"(?:\bis|\bare|[:=]) {_EMPTY}\.?$")
_LIST = (
    rf"{NODE}(?:(?:[,;]\s?(?:and )?| and |\s|(?: ?->? ?)(?={NODE} ?-)|(?<=-\d)-| ?-> ?){NODE})*+"
)
_LISTS = re.compile(_LIST)
_ONLY_A_LIST = re.compile(rf"(?:only |just )?[(\[]?({_LIST})[)\]]?(?: only)?\.?")
_IS = r"\b(?:is|are|be|consists? of|comprises|contains|includes?|formed by|namely)\b:?|[:=]"
# Nothing may follow that makes the list a count, a range or a part.
_AFTER = r"[)\]]?(?=\.?$|,? (?:or|which|with|as|only|respectively)\b|\n[a-z])"
_INTRODUCED = re.compile(
    rf"(?:{_IS})\s(?:(?:the set|the|only|just|therefore|thus) )*+[(\[]?({_LIST}){_AFTER}"
)
_LINKED = re.compile(
    rf"\b(?:connected|adjacent|linked|joined)(?: only)? (?:to|with) ({_LIST}){_AFTER}"
)
_LEADING = re.compile(
    rf"(?:(?:so|thus|hence|therefore|only|the set|the),? )*+[(\[]?({_LIST})[)\]]?"
    r" (?:is|are|forms?|makes?)(?: up)? (?:the|an?|its|their|both)\b"
)
_OF_A_SIZE = re.compile(r"\b(?:size|number|count|cardinality|degree)\b(?![^:]{0,80}:\s[(\[]?\d++,)")
_A_CANDIDATE = re.compile(r"\b(?:try|consider|check|another|other|candidate|current|except)\b")
_THE_BEST = re.compile(r"\b(?:largest|smallest|maxim|minim|final|common)")


def _tidy(text: str) -> str:
    return WEIGHT.sub("", NODE_WORD.sub("", BULLET.sub("", text))).strip()


def _telling(sentences: Sequence[str]) -> list[list[str]]:
    """The sentences to read, from the most to the least likely to hold the answer."""
    closing = sentences[-2:]
    return [
        [sentence for sentence in closing if CONCLUDES.search(sentence)],
        [sentence for sentence in sentences if _THE_BEST.search(sentence.partition("\n")[0])],
        list(sentences),
    ]


@dataclass(frozen=True)
class NodeSet:
    """`subject` is a pattern for what prose calls the set, such as "neighbou?rs?"."""

    subject: str = ""
    noun: str = "set of nodes"

    def read(self, text: str) -> list[list[int]]:
        if _ONLY_EMPTY.match(without_asides(text)):
            return [[]]
        first = sentences_of(_tidy(text))[0]
        return [nodes for c in asserted(first) for nodes in self._in_clause(c, marked=True)]

    def find(self, sentences: Sequence[str]) -> list[list[int]]:
        if len(sentences) == 1 and _ONLY_EMPTY.match(sentences[0]):
            return [[]]
        for group in _telling(sentences):
            # Among other sentences, "2." opens an item of a list.
            kept = [s for s in group if len(sentences) == 1 or not re.fullmatch(r"\d++\.", s)]
            clauses = [clause for sentence in kept for clause in asserted(_tidy(sentence))]
            alone = len(sentences) == 1
            if found := [nodes for c in clauses for nodes in self._in_clause(c, alone=alone)]:
                return found
        return []

    def spell(self, value: list[int], name: Namer = str) -> str:
        return ", ".join(map(name, value)) or "none"

    def _in_clause(
        self, clause: str, *, marked: bool = False, alone: bool = False
    ) -> list[list[int]]:
        about = marked or bool(self._subject.search(clause)) or (alone and not self.subject)
        if (about and _IS_EMPTY.search(clause)) or self._none.search(clause):
            return [[]]
        if NEGATION.search(clause) or _A_CANDIDATE.search(clause):
            return []
        found = _ONLY_A_LIST.fullmatch(clause)
        if not found and about and not _OF_A_SIZE.search(clause):
            found = _INTRODUCED.search(clause) or _LEADING.match(clause)
        if not found and (marked or alone) and self._subject.search("neighbours"):
            found = _LINKED.search(clause)
        if not found or clause.count(":") > 2:
            return []
        rivals = _LISTS.findall(clause, found.end()) if " or " in clause[found.end() :] else []
        return [sorted(set(nodes_in(text))) for text in (found[1], *rivals)]

    @cached_property
    def _subject(self) -> re.Pattern[str]:
        return re.compile(rf"\b(?:{self.subject or '(?!)'})")

    @cached_property
    def _none(self) -> re.Pattern[str]:
        return re.compile(
            r"(?:\b(?:ha(?:s|ve)|shares?|there (?:are|is)) no|(?:not|n't) (?:have|share) any|^no)"
            rf" (?:common |shared |such )?(?:{self.subject or 'nodes?'})s?"
            r"(?: in common| exists?| at all| (?:of|between|for) \d++(?: and \d++)?)?\.?$"
        )


Edges = list[tuple[int, int]]
_EDGE = re.compile(
    rf"[(\[]({NODE}), ?({NODE})(?:, ?[\d.]++)?[)\]](?:: ?[\d.]++| ?\([\d.]++\))?"
    rf"|({NODE}(?:(?: ?(?:->|--?) ?| to ){NODE})++)(?:: ?[\d.]++(?! ?-)| ?\([\d.]++\))?"
    rf"|(?:^|(?<=; )|(?<=;))({NODE})(?:, ?| )({NODE})(?=$|;)|between ({NODE}) and ({NODE})",
    re.MULTILINE,
)
_BETWEEN_EDGES = re.compile(r"(?:[\s,;\[\]()]|\.(?!\.)|and|edges?|from)*+")
_LIST_STARTS = re.compile(rf"(?:{_IS}|\bedges)\s")


@dataclass(frozen=True)
class EdgeSet:
    """`subject` is a pattern for what prose calls the set, such as "tree"."""

    subject: str = ""
    directed: bool = False
    noun: str = "set of edges"

    def read(self, text: str) -> list[Edges]:
        if _ONLY_EMPTY.match(without_asides(text)):
            return [[]]
        clauses = affirmed(sentences_of(_tidy(text))[0])
        return [edges for clause in clauses for edges in self._in_clause(clause, about=True)]

    def find(self, sentences: Sequence[str]) -> list[Edges]:
        subject = re.compile(rf"\b(?:{self.subject or '(?!)'})")
        for group in _telling(sentences):
            found = [
                edges
                for sentence in group
                for clause in affirmed(_tidy(sentence))
                for edges in self._in_clause(
                    clause, about=len(sentences) == 1 or bool(subject.search(clause))
                )
            ]
            if found:
                return found
        return []

    def spell(self, value: Edges, name: Namer = str) -> str:
        return ", ".join(f"({name(u)}, {name(v)})" for u, v in value) or "none"

    def _in_clause(self, clause: str, *, about: bool) -> list[Edges]:
        if _A_CANDIDATE.search(clause):
            return []
        first = _EDGE.search(clause)
        if not first:
            return []
        lead = clause[: first.start()]
        if not _BETWEEN_EDGES.fullmatch(lead) and not (about and _LIST_STARTS.search(lead)):
            return []
        offers = clause[first.start() :].split(" or ")
        if not all(_BETWEEN_EDGES.fullmatch(_EDGE.sub("", offer)) for offer in offers):
            return []
        return list(map(self._edges, offers))

    def _edges(self, text: str) -> Edges:
        chains = (nodes_in(" ".join(groups)) for groups in _EDGE.findall(text))
        pairs = (pair for chain in chains for pair in pairwise(chain))
        return sorted({(u, v) if self.directed or u < v else (v, u) for u, v in pairs})
