"""Edge lists as people type them: with arrows, as tuples, or with each node's neighbours."""

import io
import re
from collections.abc import Iterator
from itertools import pairwise

from dynamictrf.errors import UserError
from dynamictrf.readers.delimited import first_lines
from dynamictrf.readers.graphs.collector import Collector
from dynamictrf.readers.graphs.listing import Listing
from dynamictrf.readers.text import quoted

_LONGEST_LINE = 100_000
_ARROW = re.compile(r"(<-->|<->|↔|-->|->|→|<--|<-|←|--| - )")
_FORWARDS, _BACKWARDS = ("-->", "->", "→"), ("<--", "<-", "←")
_WEIGHT = re.compile(r"(.*\S) ?[:,] ?(-?[\d.]+)")
_TUPLE = re.compile(r"\(([^(),]+),([^(),]+)(?:,([^(),]+))?\)")
_TUPLES = re.compile(rf"\[ ?(?:{_TUPLE.pattern}[, ]*)*\]?|{_TUPLE.pattern},?\]?|\]")
_NEIGHBOURS = re.compile(r"([^,;|:\t{#]+):(?: ([^;|:\t]*))?")
_NAME = r"[^,;|:\t<>\[\]]+?"
_LABELLED = (
    re.compile(rf"({_NAME}) ?-+\[:?([^\]]+)\]-+> ?({_NAME})"),  # A -[owns]-> B
    re.compile(rf"({_NAME}) --? ?([^-\s][^<>]*?) ?--?> ({_NAME})"),  # A --owns--> B
    re.compile(rf"({_NAME}) ?--?> ?\|([^|]+)\| ?({_NAME})"),  # A -->|owns| B
)
_LABEL_LAST = re.compile(rf"({_NAME}) ?(?:--?>|→) ?({_NAME}) ?: ([^\W\d].*)")  # A -> B: owns

# Each has two ends, its values, and whether it is one-way. A lone node has None for its other end.
Edges = Iterator[tuple[str, str | None, dict[str, str], bool | None]]


def read_notation(text: str, origin: str) -> Listing | None:
    """Read a file whose first lines all keep to one notation, or return None."""
    sample = [line.strip() for line in first_lines(text)]
    for fits, edges, example in _NOTATIONS:
        if not sample or not all(map(fits, sample)):
            continue
        collector = Collector(origin)
        for number, line in enumerate(map(str.strip, io.StringIO(text)), 1):
            if not line or line.startswith(("#", "%")):
                continue
            if len(line) >= _LONGEST_LINE or not fits(line):
                raise UserError(
                    f"{origin}, line {number}: {quoted(line)} is not like the first line. "
                    f"Write it as: {example}"
                )
            for u, v, values, one_way in edges(line):
                collector.node(u, {})
                if v is not None:
                    collector.node(v, {})
                    collector.edge(u, v, values, one_way)
        return _unless_run_together(collector.listing(None), example)
    return None


def _unless_run_together(listing: Listing, example: str) -> Listing:
    """Refuse "A -> B 3" and "A: B C" if B is a node: the last two words are hardly one name."""
    names, sources = set(listing.names), {u for u, _ in listing.ends}
    for node, name in enumerate(listing.names):
        if node not in sources and (start := name.rpartition(" ")[0]) in names:
            raise UserError(
                f"{listing.origin}: {quoted(name)} may be one node, or {quoted(start)} and more.\n"
                f"Write each line as `{example}`, or save the edges as CSV."
            )
    return listing


def _has_arrows(line: str) -> bool:
    """Tell whether a line has arrows. With a separator it is a row, whose names hold dashes."""
    if _labelled_arrow(line):
        return True
    arrows = _ARROW.findall(line)
    weighted = _WEIGHT.fullmatch(line)
    plain = weighted[1] if weighted and arrows != [" - "] else line.rstrip(";")
    ends = _ARROW.split(plain)[::2]
    return bool(arrows) and all(map(str.strip, ends)) and not re.search(r"[,;|\t\[]|: ", plain)


def _labelled_arrow(line: str) -> tuple[str, str, str] | None:
    """Return the head, label and tail of a line that is one arrow with a label."""
    if len(line) > 1000 or len(re.findall("->|→", line)) != 1:
        return None
    if found := _LABEL_LAST.fullmatch(line):
        return found[1], found[3], found[2]
    found = next(filter(None, (pattern.fullmatch(line) for pattern in _LABELLED)), None)
    return (found[1], found[2], found[3]) if found and " - " not in line else None


def _arrows(line: str) -> Edges:
    if labelled := _labelled_arrow(line):
        u, label, v = (re.sub(r'^[("](.*)[)"]$', r"\1", part.strip()) for part in labelled)
        yield u, v, {"label": label}, True
        return
    weighted = _WEIGHT.fullmatch(line)
    parts = _ARROW.split(weighted[1] if weighted else line.rstrip(";"))
    names = (name.strip(' "') for name in parts[::2])
    for (u, v), arrow in zip(pairwise(names), parts[1::2], strict=True):
        ends = (v, u) if arrow in _BACKWARDS else (u, v)
        yield *ends, {"weight": weighted[2]} if weighted else {}, arrow in _FORWARDS + _BACKWARDS


def _tuples(line: str) -> Edges:
    for u, v, weight in _TUPLE.findall(line):
        yield u.strip(" '\""), v.strip(" '\""), {"weight": weight.strip()} if weight else {}, None


def _neighbours(line: str) -> Edges:
    node, _, listed = line.partition(":")
    yield node, None, {}, None
    for other in listed.split(None if listed.replace(" ", "").isdigit() else ","):
        if other.strip():
            yield node, other, {}, None


_NOTATIONS = (
    (_has_arrows, _arrows, "Depot -> Mill: 4"),
    (_TUPLES.fullmatch, _tuples, "(Depot, Mill, 4)"),
    (_NEIGHBOURS.fullmatch, _neighbours, "Depot: Mill, Market"),
)
