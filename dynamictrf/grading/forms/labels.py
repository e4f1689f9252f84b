"""What nodes are given: a class for one, or a colour or a vector for each."""

import math
import re
from collections.abc import Sequence

from dynamictrf.grading.forms.base import (
    BULLET,
    HEDGE,
    NEGATION,
    NODE,
    Namer,
    affirmed,
    nodes_in,
    sentences_of,
    without_asides,
)
from dynamictrf.grading.forms.numbers import Number, spell_number, whole_if_possible

_CLASS = re.compile(rf"\bclass(?: is)?:? ?({NODE})(?:(?: or |/|, )({NODE}))?")
_CLASS_CLAIM = re.compile(r"^class\b|belong|predict|classif|likely|is(?: in)? class|class is")
_OF_OTHERS = re.compile(
    r"^(?:because|since|as|which)\b|\b(?:neighbou?rs?|nodes) (?:\S++ ){0,4}?(?:are|is|belongs?)\b"
)
_NUMBER = Number()


class Class:
    noun = "class"

    def read(self, text: str) -> list[int]:
        text = text.lower()
        if "class" in text:
            return self._named(text, marked=True)
        return [number for number in _NUMBER.read(text) if type(number) is int]

    def find(self, sentences: Sequence[str]) -> list[int]:
        if len(sentences) == 1 and sentences[0].rstrip(".").isdigit():
            return self.read(sentences[0])
        return [label for sentence in sentences for label in self._named(sentence)]

    def spell(self, value: int, name: Namer = str) -> str:
        return f"Class {value}"

    def _named(self, text: str, *, marked: bool = False) -> list[int]:
        clauses = [clause for clause in affirmed(text) if not _OF_OTHERS.search(clause)]
        claims = [clause for clause in clauses if marked or _CLASS_CLAIM.search(clause)]
        return [int(n) for claim in claims for pair in _CLASS.findall(claim) for n in pair if n]


_HUE = (
    r"(?:red|green|blue|yellow|orange|purple|violet|pink|brown|black|white|gr[ae]y|cyan|magenta"
    r"|teal|indigo|gold|silver|lime|maroon|navy|olive)\b"
)
_NAMED_COLOUR = rf"(?:(?:colou?r|group|class) ?(?:\d++|[a-z]\b|{_HUE})|c\d++|{_HUE})"
_NODES = rf"(?:(?:nodes?|vertex|vertices) )?{NODE}(?:(?:, ?(?:and )?| and )(?:node )?{NODE})*+"
_GETS = r"(?: ?(?:->|[-:=])| (?:is|are|gets?|has|have|with|in|as)(?: (?:colou?red|assigned))?)? ?"
_ONE_NODE = rf"(?:(?:node|vertex) ?)?{NODE}"
# Each has the groups `nodes` and `colour`. The first that accounts for every number is the layout.
_LAYOUTS = [
    re.compile(pattern)
    for pattern in (
        rf"(?P<nodes>{_ONE_NODE}) ?(?:->|[-:=]) ?(?P<colour>\d++|{_NAMED_COLOUR}|[a-z]\b)",
        rf"\b(?P<colour>{_NAMED_COLOUR})(?: ?(?:->|[-:=])| for| to)? ?[(\[]?(?P<nodes>{_NODES})",
        rf"(?P<nodes>{_NODES})[)\]]?(?:{_GETS}(?P<colour>{_NAMED_COLOUR}))?",
        rf"\((?P<nodes>{NODE}), ?(?P<colour>\d++|{_NAMED_COLOUR})\)",
    )
]
_COLOUR_COUNT = re.compile(
    r"\b\d++[ -]colou?r(?:s|ing|able)\b|\b(?:colou?rs(?: used)?|number)(?: is|:) \d++(?![,:\d])"
)
_COLOUR_WORD = re.compile(r"(?:colou?r|group|class) ?|c(?=\d)")
_GROUP = re.compile(r"\[([\d, ]++)\]")
_IN_NODE_ORDER = re.compile(rf"\[?(?:(?:\d++|{_HUE})(?:, ?| |(?=\]|\.?$)))++\]?\.?")
Colours = dict[int, int]


class Colouring:
    """Colours are numbered by first use, so that colourings that differ only in names are equal."""

    noun = "colour for each node"

    def read(self, text: str) -> list[Colours]:
        text = sentences_of(BULLET.sub("", without_asides(text)))[0]
        text = _COLOUR_COUNT.sub("", text)
        if HEDGE.search(text) or "..." in text or not affirmed(text):
            return []
        offers = [_assignments(offer) for offer in text.split(" or ")]
        if not all(offers):
            return []
        # A node that is given two colours makes two answers.
        return [_numbered(dict(order)) for pairs in offers for order in (pairs, pairs[::-1])]

    def find(self, sentences: Sequence[str]) -> list[Colours]:
        for sentence in reversed(sentences):
            listed = len(sentences) == 1 or re.search(rf"colou?r|{_HUE}|\d: \d", sentence)
            if listed and (found := self.read(sentence)) and len(found[0]) > 1:
                return found
        return []

    def spell(self, value: Colours, name: Namer = str) -> str:
        return "; ".join(f"{name(node)}: {colour}" for node, colour in value.items())


def _assignments(text: str) -> list[tuple[int, str]]:
    for layout in _LAYOUTS:
        found = list(layout.finditer(text))
        rest = layout.sub("", text)
        whole = found and all(match["colour"] for match in found) and not re.search(r"\d", rest)
        if whole and not re.search(_HUE, rest):
            return [
                (node, _COLOUR_WORD.sub("", match["colour"]))
                for match in found
                for node in nodes_in(match["nodes"])
            ]
    groups = _GROUP.findall(text)
    if len(groups) > 1 and not re.search(r"\d", _GROUP.sub("", text)):
        listed = [re.findall(NODE, group) for group in groups]
        return [(int(node), str(colour)) for colour, nodes in enumerate(listed) for node in nodes]
    listing = text.rpartition(": ")[2]
    if _IN_NODE_ORDER.fullmatch(listing):
        return list(enumerate(re.findall(r"\w++", listing)))
    return []


def _numbered(colours: dict[int, str]) -> Colours:
    numbers: dict[str, int] = {}
    return {node: numbers.setdefault(colours[node], len(numbers)) for node in sorted(colours)}


_VECTORS = re.compile(r"[\[(]([-+\d.,e\s]++)[\])]")
_ENTRY = re.compile(rf"({NODE}) ?(?::|=|->|is|has) ?(?=[\[(])")
_COMPONENT = re.compile(r"-?(?:\d++(?:\.\d++)?|\.\d++)(?:e[-+]?\d++)?")
Vectors = dict[int, list[float]]


class NodeVectors:
    noun = "vector for each node"

    def read(self, text: str) -> list[Vectors]:
        _, *pieces = _ENTRY.split(text)
        if not pieces:
            rows = list(map(_vector, _VECTORS.findall(text)))
            return [dict(enumerate(rows))] if rows else []
        first: Vectors = {}
        last: Vectors = {}
        for node, entry in zip(pieces[::2], pieces[1::2], strict=True):
            # Of "[1, 0] + [0, 1] = [1, 1]", only the result.
            if vector := _VECTORS.search(entry.split("\n")[0].rpartition("=")[2]):
                last[int(node)] = _vector(vector[1])
                first.setdefault(int(node), last[int(node)])
        return [first, last] if last else []

    def find(self, sentences: Sequence[str]) -> list[Vectors]:
        listings = [sentence for sentence in sentences if _ENTRY.search(sentence)]
        header = listings[-1].partition(":")[0] if listings else ""
        if not listings or NEGATION.search(header) or re.search("initial|has an embed", header):
            return []
        return self.read(listings[-1])

    def spell(self, value: Vectors, name: Namer = str) -> str:
        return "; ".join(f"{name(node)}: {spell_vector(row)}" for node, row in value.items())


def _vector(text: str) -> list[float]:
    numbers = map(float, _COMPONENT.findall(text))
    return [whole_if_possible(number) for number in numbers if math.isfinite(number)]


def spell_vector(vector: Sequence[float]) -> str:
    return f"[{', '.join(map(spell_number, vector))}]"
