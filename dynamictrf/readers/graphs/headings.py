"""What the words in a header mean."""

import re
from collections.abc import Sequence

from dynamictrf.errors import UserError
from dynamictrf.readers.graphs.listing import quoted, some

# Earlier pairs win, so From/To is chosen over the Start/End times beside it.
_ENDS = (
    ("source", "target"), ("from", "to"), ("src", "dst"), ("src", "dest"), ("src", "tgt"),
    ("source", "destination"), ("source", "dest"), ("origin", "destination"), ("origin", "dest"),
    ("von", "nach"), ("quelle", "ziel"), ("start", "ziel"), ("de", "à"), ("de", "vers"),
    ("origine", "destination"), ("origen", "destino"), ("origem", "destino"), ("van", "naar"),
    ("subject", "object"), ("subj", "obj"), ("tail", "head"),
    ("parent", "child"), ("before", "after"), ("predecessor", "successor"),
    ("sender", "receiver"), ("sender", "recipient"), ("citing", "cited"), ("source", "sink"),
    ("follower", "followee"), ("host", "task"), ("worker", "task"), ("worker", "job"),
    ("applicant", "job"), ("start", "end"), ("u", "v"), ("i", "j"),
)  # fmt: skip
# Ends only beside a relation, where a head is the start and not an arrow's tip.
_TRIPLE_ENDS = (
    ("subject", "object"), ("subj", "obj"), ("sub", "obj"), ("head", "tail"),
    ("s", "o"), ("h", "t"),
)  # fmt: skip
_PREDICATE = re.compile(
    r"(edge )?(relation(ship)?|rel|predicate|pred|property|prop|interaction|verb|metaedge)"
    r"( type| uri| iri)?|p|r"
)
_LABELS = ("label", "type", "kind", "role", "name", "title", "text", "xlabel", "key")
_NO_LABELS = re.compile(
    r"notes?|comments?|remarks?|description|direction|directed|way|oneway|twoway|bidirectional"
    r"|colou?r|style|arrows?|classes|selected|url|geometry|timeset|hidden|dashes"
)
_NO_AMOUNT = re.compile(
    r"year|yr|jahr|année|año|date|datum|datetime|(time)?stamp|ts|epoch|unix(time)?|since|until"
    r"|created|updated|modified|[gsu]?u?id|code|zip|postcode|version|port|phone|lat(itude)?"
    r"|lon(gitude)?|lng|pmid|isbn"
)
_NUMBERED = frozenset({"line", "route", "bus", "flight", "season", "episode", "month", "week"})
_NEEDS = re.compile(
    r"depends?( on| upon)?|dependson|(has )?dependenc(y|ies)|deps|(has )?prereq(uisite)?s?"
    r"|requires|needs|imports|blocked by"
)
# Headings of a column that lists what must come before the row's task.
_EARLIER = re.compile(
    r"depends( on)?|dependenc(y|ies)|deps|prereq(uisite)?s?|requires|needs|predecessors?"
    r"|blocked by|(comes |runs )?after"
)
_WEIGHTS = re.compile(
    r"weights?|w|dist(ance)?|costs?|cap(acity)?|len(gth)?|value|price|fare|toll|time|duration|km"
    r"|miles|minutes|hours|latency|bandwidth|gewicht|entfernung|distanz|kosten|poids|peso"
)
_INDEX = re.compile(r"|unnamed \d+|index|level \d+|(networkx )?key|no|nr|row|(edge |row |s?u)?id")
_TASKS = frozenset({"task", "course", "activity", "job", "step", "module", "package"})
_FILLER = frozenset({"node", "id", "name", "vertex", "city", "station", "label", "entity"})


def words(text: str) -> list[str]:
    """`FromNodeId` and `from_node_id` both give from, node, id."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())


def is_weight(heading: str) -> bool:
    return any(map(_WEIGHTS.fullmatch, words(heading)))


def is_index(heading: str) -> bool:
    return _INDEX.fullmatch(" ".join(words(heading))) is not None


def lists_dependencies(heading: str) -> bool:
    return _EARLIER.fullmatch(_gist(heading)) is not None


def says_depends_on(text: str) -> bool:
    """Of a heading or an edge's label. A predecessor is, by its name, where an arrow starts."""
    return _NEEDS.fullmatch(_gist(text)) is not None


def _gist(heading: str) -> str:
    idle = _FILLER | _TASKS | {"tasks", "courses", "ids", "immediate", "direct", "s"}
    return " ".join(word for word in words(heading) if word not in idle)


def is_no_amount(heading: str) -> bool:
    """`year`, `route_id` and `flight number`, but not `cost per year` or `number of calls`."""
    parts = words(heading)
    if "per" in parts or any(is_weight(word) and word != "time" for word in parts):
        return False
    numbered = len(parts) > 1 and parts[-1] in ("number", "no", "nr")
    return numbered or " ".join(parts) in _NUMBERED or any(map(_NO_AMOUNT.fullmatch, parts))


def is_predicate(heading: str) -> bool:
    return _PREDICATE.fullmatch(_plain(heading)) is not None


def label_rank(heading: str) -> int | None:
    """How surely a column holds the edges' labels, from 0; None if its heading does not say."""
    if is_predicate(heading):
        return int("id" in words(heading))
    last = [word for word in words(heading) if word not in ("edge", "link")]
    return 2 + _LABELS.index(last[0]) if len(last) == 1 and last[0] in _LABELS else None


def may_be_labels(heading: str) -> bool:
    unfit = is_index(heading) or is_weight(heading) or is_no_amount(heading)
    return not unfit and not any(map(_NO_LABELS.fullmatch, words(heading)))


def _plain(heading: str) -> str:
    return " ".join(word for word in words(heading) if word not in _FILLER)


def triple_ends(header: Sequence[str]) -> tuple[int, int] | None:
    """The ends in a header such as subject, predicate, object. Names are preferred to ids."""
    order = sorted(range(len(header[:100])), key=lambda n: "id" not in words(header[n]))
    column = {_plain(header[n]): n for n in order}
    for first, second in _TRIPLE_ENDS:
        if first in column and second in column:
            u, v = column[first], column[second]
            others = [heading for n, heading in enumerate(header[:100]) if n not in (u, v)]
            if first == "subject" or any(label_rank(heading) is not None for heading in others):
                return u, v
    return None


def names_a_task(heading: str) -> bool:
    return not (_TASKS | {"name", "title", "successor"}).isdisjoint(words(heading))


def named_ends(header: Sequence[str]) -> tuple[int, int] | None:
    """The columns that the header calls an edge's start and end."""
    split = [words(heading) for heading in header[:100]]
    plain = list(map(_plain, header[:100]))
    for first, second in _ENDS:
        if first in plain and second in plain:
            u, v = plain.index(first), plain.index(second)
            if first == "tail" and not any(map(is_weight, header[:100])):
                u, v = sorted((u, v))  # An arc starts at its tail, but a triple at its head.
            return (first in ("tail", "subject") and triple_ends(header)) or (u, v)
    if ends := triple_ends(header):
        return ends
    for first, second in _ENDS[:8]:
        for u, parts in enumerate(split):
            twin = [second if word == first else word for word in parts]
            if first in parts and twin in split:  # "origin airport", "destination airport"
                return u, split.index(twin)
    others = [n for n, heading in enumerate(header[:100]) if not is_index(heading)]
    for u in others[1:]:
        if lists_dependencies(header[u]):
            return u, others[0]
    if len(others) > 1 and all(
        fits(header[others[0]]) for fits in (lists_dependencies, says_depends_on)
    ):
        return others[0], others[1]
    if len(others) == 3 and len(plain[others[1]]) > 1 and is_predicate(header[others[1]]):
        return others[0], others[2]
    return None


def twin_ends(header: Sequence[str]) -> tuple[int, int] | None:
    """Columns such as `node1, node2` or `City A, City B`, which could as well be two nodes."""
    split = [words(heading) for heading in header[:100]]
    for u, parts in enumerate(split):
        second = {"1": "2", "a": "b"}.get(parts[-1]) if len(parts) > 1 else None
        if second and (twin := [*parts[:-1], second]) in split:
            return u, split.index(twin)
    return None


def find_column(header: Sequence[str], wanted: str, origin: str, flag: str) -> int:
    wanted = wanted.strip()
    for spelled in (header, [heading.casefold() for heading in header]):
        for name in (wanted, wanted.casefold()):
            if name in spelled:
                return spelled.index(name)
    if wanted in (positions := [str(n + 1) for n in range(len(header))]):
        return positions.index(wanted)
    known = f"Choose from: {some(header, 20)}." if header else "Its edges carry no values."
    raise UserError(f"{origin} has no {quoted(wanted)} for {flag}. {known}")
