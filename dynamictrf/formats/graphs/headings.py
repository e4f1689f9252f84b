"""What the words in a header mean."""

import re
from collections.abc import Sequence

from dynamictrf.errors import UserError
from dynamictrf.formats.graphs.listing import quoted, some

# Earlier pairs win, so From/To is chosen over the Start/End times beside it.
_ENDS = (
    ("source", "target"), ("from", "to"), ("src", "dst"), ("src", "dest"), ("src", "tgt"),
    ("source", "destination"), ("source", "dest"), ("origin", "destination"), ("origin", "dest"),
    ("von", "nach"), ("quelle", "ziel"), ("start", "ziel"), ("de", "à"), ("de", "vers"),
    ("origine", "destination"), ("origen", "destino"), ("origem", "destino"), ("van", "naar"),
    ("tail", "head"), ("parent", "child"), ("before", "after"), ("predecessor", "successor"),
    ("sender", "receiver"), ("sender", "recipient"), ("citing", "cited"), ("source", "sink"),
    ("follower", "followee"), ("host", "task"), ("worker", "task"), ("worker", "job"),
    ("applicant", "job"), ("start", "end"), ("u", "v"), ("i", "j"),
)  # fmt: skip
# In "task, depends on" the edge runs from the second column to the first.
_EARLIER = re.compile(
    r"depends( on)?|dependenc(y|ies)|deps|prereq(uisite)?s?|requires|needs|predecessors?"
    r"|blocked by|(comes |runs )?after"
)
_WEIGHTS = re.compile(
    r"weights?|w|dist(ance)?|costs?|cap(acity)?|len(gth)?|value|price|fare|toll|time|duration|km"
    r"|miles|minutes|hours|latency|bandwidth|gewicht|entfernung|distanz|kosten|poids|peso"
)
_INDEX = re.compile(r"|unnamed \d+|index|level \d+|key|no|nr|row|(edge |row |s?u)?id")
_TASKS = frozenset({"task", "course", "activity", "job", "step", "module", "package"})
_FILLER = frozenset({"node", "id", "name", "vertex", "city", "station", "label"})


def words(text: str) -> list[str]:
    """`FromNodeId` and `from_node_id` both give from, node, id."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())


def is_weight(heading: str) -> bool:
    return any(map(_WEIGHTS.fullmatch, words(heading)))


def is_index(heading: str) -> bool:
    return _INDEX.fullmatch(" ".join(words(heading))) is not None


def lists_dependencies(heading: str) -> bool:
    idle = _FILLER | _TASKS | {"tasks", "courses", "ids", "immediate", "direct", "s"}
    return _EARLIER.fullmatch(" ".join(w for w in words(heading) if w not in idle)) is not None


def names_a_task(heading: str) -> bool:
    return not (_TASKS | {"name", "title", "successor"}).isdisjoint(words(heading))


def named_ends(header: Sequence[str]) -> tuple[int, int] | None:
    """The columns that the header calls an edge's start and end."""
    split = [words(heading) for heading in header[:100]]
    plain = [" ".join(w for w in parts if w not in _FILLER) for parts in split]
    for first, second in _ENDS:
        if first in plain and second in plain:
            return plain.index(first), plain.index(second)
    for first, second in _ENDS[:8]:
        for u, parts in enumerate(split):
            twin = [second if word == first else word for word in parts]
            if first in parts and twin in split:  # "origin airport", "destination airport"
                return u, split.index(twin)
    others = [n for n, heading in enumerate(header[:100]) if not is_index(heading)]
    for u in others[1:]:
        if lists_dependencies(header[u]):
            return u, others[0]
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
