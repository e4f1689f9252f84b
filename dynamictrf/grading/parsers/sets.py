"""Nodes or edges in any order."""

import re
from itertools import pairwise
from typing import Any

from dynamictrf.grading.clauses import BULLET, CANDIDATE, NEGATION
from dynamictrf.grading.parsers.base import NODE, NODE_WORD, WEIGHT, Parser, any_of
from dynamictrf.problems.answers import Edges, EdgeSet, NodeSet, nodes_in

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
    r"\b(?:connected|adjacent|linked|joined|shares (?:an edge|edges))(?: only)? (?:to|with)"
    rf" ({_LIST}){_AFTER}"
)
_LEADING = re.compile(
    rf"(?:(?:so|thus|hence|therefore|only|the set|the),? )*+[(\[]?({_LIST})[)\]]?"
    r" (?:is|are|forms?|makes?)(?: up)? (?:the|an?|its|their|both)\b"
)
_OF_A_SIZE = re.compile(r"\b(?:size|number|count|cardinality|degree)\b(?![^:]{0,80}:\s[(\[]?\d++,)")
_MAY_BE_A_SIZE = re.compile(r"\b(?:set|clique|cover)\b.{0,120}(?:\bis|:) \d++\.?$")
_EDGE = re.compile(
    rf"[(\[]({NODE}), ?({NODE})(?:, ?[\d.]++)?[)\]](?:: ?[\d.]++| ?\([\d.]++\))?"
    rf"|({NODE}(?:(?: ?(?:->|--?) ?| to ){NODE})++)(?:: ?[\d.]++(?! ?-)| ?\([\d.]++\))?"
    rf"|(?:^|(?<=; )|(?<=;))({NODE})(?:, ?| )({NODE})(?=$|;)|between ({NODE}) and ({NODE})",
    re.MULTILINE,
)
_BETWEEN_EDGES = re.compile(r"(?:[\s,;\[\]()]|\.(?!\.)|and|edges?|from)*+")
_LIST_STARTS = re.compile(rf"(?:{_IS}|\bedges)\s")


class NodeSetParser(Parser):
    def __init__(self, form: NodeSet | EdgeSet) -> None:
        subject = any_of(form.subject or "node")
        self._subject = re.compile(rf"\b{subject}")
        self._none = re.compile(
            r"(?:\b(?:ha(?:s|ve)|shares?|there (?:are|is)) no|(?:not|n't) (?:have|share) any|^no)"
            rf" (?:common |shared |such )?{subject}"
            r"(?: in common| exists?| at all| (?:of|between|for) \d++(?: and \d++)?)?\.?$"
        )
        self._any_subject = not form.subject

    def tidy(self, sentence: str) -> str:
        return WEIGHT.sub("", NODE_WORD.sub("", BULLET.sub("", sentence))).strip()

    def in_clause(self, clause: str, *, marked: bool) -> list[Any]:
        about = marked or self._any_subject or bool(self._subject.search(clause))
        if (
            _ONLY_EMPTY.match(clause)
            or self._none.search(clause)
            or (about and _IS_EMPTY.search(clause))
        ):
            return [[]]
        if NEGATION.search(clause) or CANDIDATE.search(clause):
            return []
        return (
            []
            if not marked and _MAY_BE_A_SIZE.search(clause)
            else self._listed(clause, about=about)
        )

    def _listed(self, clause: str, *, about: bool) -> list[Any]:
        """Return the sets that a clause lists. `about` says that it is about the one asked for."""
        found = _ONLY_A_LIST.fullmatch(clause)
        if not found and about and not _OF_A_SIZE.search(clause):
            found = _INTRODUCED.search(clause) or _LEADING.match(clause)
        if not found and self._subject.search("neighbours"):
            found = _LINKED.search(clause)
            # Only a statement about the question's nodes gives their neighbours.
            named = set(nodes_in(clause[: found.start()])) if found else None
            found = None if named and self.nodes and named != self.nodes else found
        # Several lines of several nodes are several sets, or edges.
        if not found or clause.count(":") > 2 or len(re.findall(r"(?m)^\d++, ?\d", found[1])) > 1:
            return []
        rivals = _LISTS.findall(clause, found.end()) if " or " in clause[found.end() :] else []
        return [sorted(set(nodes_in(text))) for text in (found[1], *rivals)]


class EdgeSetParser(NodeSetParser):
    def _listed(self, clause: str, *, about: bool) -> list[Edges]:
        if not (first := _EDGE.search(clause)):
            return []
        lead, offers = clause[: first.start()], clause[first.start() :].split(" or ")
        if not _BETWEEN_EDGES.fullmatch(lead) and not (about and _LIST_STARTS.search(lead)):
            return []
        if not all(_BETWEEN_EDGES.fullmatch(_EDGE.sub("", offer)) for offer in offers):
            return []
        return list(map(_edges, offers))


def _edges(text: str) -> Edges:
    chains = (nodes_in(" ".join(groups)) for groups in _EDGE.findall(text))
    return sorted({(min(pair), max(pair)) for chain in chains for pair in pairwise(chain)})
