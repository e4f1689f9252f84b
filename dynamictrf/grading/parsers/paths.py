"""Nodes in order: a path, a tour or a sorting."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from dynamictrf.grading.clauses import BULLET, CANDIDATE, NEGATION, without_asides
from dynamictrf.grading.parsers.base import DENIED, NODE, NODE_WORD, WEIGHT, Parser
from dynamictrf.problems.answers import Path, nodes_in

_AS_ASKED = re.compile(r"\d{1,15}+(?:->\d{1,15}+)*+")
_NOTHING = re.compile(r"(?:none|∅|empty(?: list)?)\.?")
_INLINE_STEP = re.compile(r"[,;.]? (?=(?:\d{1,6}[.)]|step \d{1,6}:) \S)")
_FIRST_STEP = re.compile(r"(?:^|(?<=: ))(?=(?:1[.)]|step 1:) )")
_REMARK = re.compile(r"(?<=[\d-]) ?\[(?=[a-z])[^\[\]]*+\]")
_POSITION = re.compile(
    r"\b\d{1,6}(?:st|nd|rd|th)\b:? ?"
    r"|(?:^|(?<=\n)|(?<=[,;] ))(?:position )?\d{1,6}: (?=(?:node )?\d++(?:$|[\n,;]))"
)
_STEP_REMARK = re.compile(
    r"^(\d++[.)] [a-z ]{0,24}\d++)(?: - |: |,? (?=because|since|which|as ))(?!go|move|node)[a-z].*",
    re.MULTILINE,
)
# Applied in order, each only to a text that holds its first item.
_TIDYING = [
    (sign, re.compile(pattern), replacement)
    for sign, pattern, replacement in [
        ("(", r"(?<=\d) ?\([\d.]++\)", ""),
        ("[", r"(?<=\d) ?\[[\d.]++\]", ""),
        ("(", r"\((\d++)\)", r"\1"),
        ("[", r"\[(\d++)\]", r"\1"),
        (">", r"- ?->", "->"),
        ("=", r"(?<=[\d)\]]) ?= ?[\d.]++(?: ?[+=] ?[\d.]++)*+(?! ?->|,)", ""),
        ("-", r"(\d ?->? ?\d++): [\d.]++(?=$|[\n,;])", r"\1"),
    ]
]
_EDGE = re.compile(rf"[(\[]({NODE}), ?({NODE})(?:, ?[\d.]++)?[)\]]")
_BRACKETED = re.compile(r"[(\[]\d++,[\d, ]++[)\]]")
_STEP_WORD = (
    r"start(?:s|ing)?|begin(?:ning)?|first|then|next|and|finally|lastly|last|followed by|we|you|can"
    r"|go(?:es|ing)?|mov(?:e|es|ing)|proceed|continue|travel|walk|head|visit|take|follow|do|return"
    r"|back"
    r"|arriv(?:e|ing)|reach(?:ing)?|end(?:s|ing)?|finish(?:ing)?|stop|the|edges?|at|from|to|with|on"
    r"|there|directly|straight|source|target|destination|before|leave|pass|through|get|final"
)
_ONLY_STEPS = re.compile(rf"(?:(?:{_STEP_WORD})\b|{NODE}|[\s,;:<>()\[\]|-]|\.(?!\.))*+")
_HOP = re.compile(rf"{NODE}(?:(?:\s?->\s?| ?[-<>] ?| (?:(?:go|move) )?to | before ){NODE})*+")
_ARROWS = re.compile(rf"(?:\.\.\. ?-> ?)?{NODE}(?:\s?->\s?{NODE})++(?: ?->)?")
_LOOSE_ARROW = re.compile(r"\d[^\d\s-][^\d\n]{0,30}-> ?\d|\d [^\d\s-][^\d\n]{0,30}-> ?\d")
_JOINED = (
    rf"{NODE}(?:(?: ?[-<>] ?| to "
    rf"|,\s?(?:and |then )?| (?:and )?then | and (?={NODE}(?! [a-z]))){NODE})++"
)
_OPENING_LIST = re.compile(rf"[(\[]?({_JOINED})")
_INTRODUCED = re.compile(
    r"(?:\b(?:is|be|path|order|ordering|route|sequence|tour|take|follow|go)"
    rf"|[:=])\s[(\[]?({_JOINED})"
)
_INTRODUCTION = re.compile(r"\b(?:is|be|goes|runs|follows)(?::\s?| )|:\s")
_UNFINISHED = re.compile(r"\.\.\.|\d(?: ?->?|,)$")
_ENDS = re.compile(rf"\b(?:between|from) ({NODE}) (?:and|to) ({NODE})(?! to \d| ?->)")
_VIA = re.compile(
    rf"(?:(?: is| goes| runs| passes)?(?: directly)? (?:via|through|by way of) )({NODE}(?:"
    r"(?:,? and|,|,? then"
    rf"| and then) {NODE})*+)\.?$"
)
_DIRECT = re.compile(
    r"\bdirect(?:ly)?\b(?! (?:via|through))|\bis (?:just |simply )?the (?:single )?edge\b"
)
_A_PATH = r"(?:paths?|routes?|order(?:ing)?|sort(?:ing)?|sequence|tour|way|solution|connection)"
_ABOUT_A_PATH = re.compile(rf"\b{_A_PATH}")
_DENIAL = re.compile(
    r"(?:\bno|(?:not|n't) (?:have|find|contain|exist) an?y?|(?:is not|isn't) an?y?)"
    rf" (?:(?:such|valid|possible|hamilton\w*+|topological|shortest) ){{0,2}}{_A_PATH}"
    r"(?: ?[.,:;(]|$| (?:exists?|between|from|that visits|in |is possible|can|leads|joins"
    r"|connects))"
    r"|^(?:no|none|impossible|unreachable)(?:[.:]|$)"
)
_APART = re.compile(r"\b(?:separate|different|apart|isolated|missing|lacks?|blocked|absent)\b")


class PathParser(Parser):
    def __init__(self, form: Path) -> None:
        self._fewest = 1 if form.single else 2

    def bare(self, text: str) -> list[list[int]]:
        nodes = list(map(int, text.split("->"))) if _AS_ASKED.fullmatch(text) else []
        return [nodes] if len(nodes) >= self._fewest else []

    def tidy(self, sentence: str) -> str:
        """Leave out all numbers but nodes: those of steps, weights and remarks."""
        text = (
            re.sub(r"\((\d++)\) ", r"\1. ", sentence) if sentence.startswith("(1) ") else sentence
        )
        text = _POSITION.sub("", _REMARK.sub("", without_asides(text)))
        if "1" in text and (first := _FIRST_STEP.search(text)):
            steps = _INLINE_STEP.sub("\n", text[first.start() :])
            text = f"{text[: first.start()].rstrip()}\n{steps}".strip()
        text = WEIGHT.sub("", NODE_WORD.sub("", BULLET.sub("", _STEP_REMARK.sub(r"\1", text))))
        for sign, pattern, replacement in _TIDYING:
            if sign in text:
                text = pattern.sub(replacement, text)
        return text.strip()

    def read(self, clauses: Sequence[str], *, marked: bool) -> list[Any]:
        """Leave out the pieces of the longest path, which a reply names to explain it."""
        paths = super().read(clauses, marked=marked)
        if len(paths) < 2 or DENIED in paths or any(" or " in clause for clause in clauses):
            return paths
        longest = max(paths, key=len)
        steps = set(pairwise(longest))
        return [longest, *(path for path in paths if not steps.issuperset(pairwise(path)))]

    def in_clause(self, clause: str, *, marked: bool) -> list[Any]:
        if _DENIAL.search(clause) or _NOTHING.fullmatch(clause):
            return [[] if self._fewest == 1 else DENIED]
        if any(sign.search(clause) for sign in (NEGATION, CANDIDATE, _UNFINISHED, _APART)):
            return []
        if paths := self._finished_steps(clause, marked):
            return paths
        # In prose, only arrows are sure to make a path. A list must be introduced as one.
        about = marked or bool(_ABOUT_A_PATH.search(clause))
        ends = _ENDS.search(clause)
        if about and ends and (via := _VIA.match(clause, ends.end())):
            return [[int(ends[1]), *nodes_in(via[1]), int(ends[2])]]
        intro = _INTRODUCTION.search(clause) if about else None
        if intro and not marked and self.is_about_other_nodes(clause[: intro.start()]):
            return []
        if intro and (paths := self._finished_steps(clause[intro.end() :], marked)):
            return paths
        rest = _ENDS.sub("", clause)
        chains = _ARROWS.findall(rest)
        if about and not chains:
            opening = _OPENING_LIST.match(rest) if marked else None
            chains = [opening[1]] if opening else _INTRODUCED.findall(rest)
            if chains and " or " in rest:
                chains = re.findall(_JOINED, rest)
        if chains:
            broken = _LOOSE_ARROW.search(rest) or any(chain.endswith("->") for chain in chains)
            return [] if broken else _joined(chains)
        direct = ends and (about or "take" in clause) and _DIRECT.search(clause)
        return [[int(ends[1]), int(ends[2])]] if ends and direct and " or " not in clause else []

    def _finished_steps(self, text: str, marked: bool) -> list[list[int]]:
        """Read steps. Unmarked, "start at 0 and go to 1" may be the first step of a search."""
        paths = self._steps(text)
        is_a_start = paths and len(paths[0]) < 3 and re.search("[a-z]", text)
        return [] if is_a_start and not marked else paths

    def _steps(self, text: str) -> list[list[int]]:
        """Read text that holds nothing but nodes, edges and words such as "then go to"."""
        if not _ONLY_STEPS.fullmatch(text) or _UNFINISHED.search(text):
            return []
        if (ends := _ENDS.search(text)) and _VIA.match(text, ends.end()):
            return []
        if (ends := _ENDS.match(text)) and text.startswith(":", ends.end()):
            text = text[ends.end() :]
        if len(_EDGE.findall(text)) > 1:
            edges = _joined([f"{u}-{v}" for u, v in _EDGE.findall(text)])
            return edges if len(edges) == 1 else _joined(_BRACKETED.findall(text))
        if len(lists := _BRACKETED.findall(text)) > 1:
            return _joined(lists)
        paths = _joined(_HOP.findall(text), worded=bool(re.search("[a-z]", text)))
        return [path for path in paths if len(path) >= self._fewest]


def _joined(hops: Sequence[str], *, worded: bool = False) -> list[list[int]]:
    """Join nodes, and edges that meet. A hop that starts elsewhere starts another path."""
    paths: list[list[int]] = []
    before: list[int] = []
    for hop in map(nodes_in, hops):
        has_an_edge = 2 in (len(hop), len(before)) or (len(hop) == 1) != (len(before) == 1)
        if before and hop[0] == before[-1] and (worded or has_an_edge):
            paths[-1] += hop[1:]
        elif before and len(hop) == 1 and (worded or len(before) == 1):
            paths[-1] += hop
        else:
            paths.append(list(hop))
        before = hop
    return paths
