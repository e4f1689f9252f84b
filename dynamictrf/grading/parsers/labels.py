"""What nodes are given: a class for one, or a colour or a vector for each."""

import re
from collections.abc import Sequence

from dynamictrf.grading.clauses import BULLET, NEGATION
from dynamictrf.grading.parsers.base import NODE, Parser
from dynamictrf.grading.parsers.numbers import NumberParser, values_of
from dynamictrf.problems.answers import Colours, Number, Vectors, nodes_in

_CLASS = re.compile(rf"\bclass(?: is)?:? ?({NODE})(?:(?: or |/|, )({NODE}))?")
_CLASS_CLAIM = re.compile(r"^class\b|belong|predict|classif|likely|is(?: in)? class|class is")
_OF_OTHERS = re.compile(
    r"^(?:because|since|as|which)\b|\b(?:neighbou?rs?|nodes) (?:\S++ ){0,4}?(?:are|is|belongs?)\b"
)


class ClassParser(NumberParser):
    def __init__(self) -> None:
        super().__init__(Number("class"))

    def in_clause(self, clause: str, *, marked: bool) -> list[float]:
        if "class" not in clause:
            numbers = super().in_clause(clause, marked=marked)
            return [number for number in numbers if type(number) is int]
        if NEGATION.search(clause) or _OF_OTHERS.search(clause):
            return []
        found = _CLASS.findall(clause) if marked or _CLASS_CLAIM.search(clause) else []
        return [int(label) for pair in found for label in pair if label]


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


class ColouringParser(Parser):
    """Colours are numbered by first use, so that colourings that differ only in names are equal."""

    def tidy(self, sentence: str) -> str:
        return _COLOUR_COUNT.sub("", BULLET.sub("", sentence))

    def in_clause(self, clause: str, *, marked: bool) -> list[Colours]:
        listed = marked or re.search(rf"colou?r|{_HUE}|\d: \d|^[\W\d]*$", clause)
        if not listed or "..." in clause or NEGATION.search(clause):
            return []
        offers = [_assignments(offer) for offer in clause.split(" or ")]
        if min(map(len, offers)) < (1 if marked else 2):
            return []
        # A node that is given two colours makes two answers.
        return [_numbered(dict(order)) for pairs in offers for order in (pairs, pairs[::-1])]


def _assignments(text: str) -> list[tuple[int, str]]:
    """Return each node with its colour, in the first layout that accounts for the text."""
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


class VectorsParser(Parser):
    def read(self, clauses: Sequence[str], *, marked: bool) -> list[Vectors]:
        """Read the last listing, since earlier ones hold earlier layers."""
        found = (self.in_clause(clause, marked=marked) for clause in reversed(clauses))
        return next(filter(None, found), [])

    def in_clause(self, clause: str, *, marked: bool) -> list[Vectors]:
        heading, *pieces = _ENTRY.split(clause)
        if NEGATION.search(heading) or re.search("initial|has an embed", heading):
            return []
        if not pieces:
            rows = [values_of(_COMPONENT.findall(row)) for row in _VECTORS.findall(clause)]
            return [dict(enumerate(rows))] if rows and (marked or clause.startswith("[[")) else []
        first: Vectors = {}
        last: Vectors = {}
        for node, entry in zip(pieces[::2], pieces[1::2], strict=True):
            # Of "[1, 0] + [0, 1] = [1, 1]", only the result.
            if vector := _VECTORS.search(entry.split("\n")[0].rpartition("=")[2]):
                last[int(node)] = values_of(_COMPONENT.findall(vector[1]))
                first.setdefault(int(node), last[int(node)])
        return [first, last] if len(last) >= (1 if marked else 2) else []
