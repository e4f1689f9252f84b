"""Rows that are read as edges, and may be none for the question that is asked."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynamictrf.asking.coverage import quantity
from dynamictrf.asking.intent import Intent
from dynamictrf.asking.mentions import without
from dynamictrf.graph.graph import Texts
from dynamictrf.readers.graphs import Listing, SimpleGraph
from dynamictrf.readers.graphs.header import doubtful_heading
from dynamictrf.readers.graphs.headings import is_no_amount, role_label
from dynamictrf.readers.text import quoted, some

Pairs = set[tuple[int, int]]

# Something has to pass along an edge in these tasks. A flow reads the capacities itself.
_USE_EDGES = frozenset(
    {"connectivity", "shortest_path", "tsp", "hamilton_path", "spanning_tree", "matching"}
)
_PASSES = re.compile(
    r"(?i)speed|kmh|kph|mph|lanes|seats|slots|flights|trips|frequency|probab|count\b"
)
_FRIENDLY = re.compile(r"(?i)(?<![a-z])friend")
_OTHER_TIE = re.compile(
    r"(?i)enem(y|ies)|rival|foe|opponent|competitor|blocked|spouse|married|sibling|colleague"
)
_ZERO = re.compile(r"(?:0[0.,]*|[.,]0+)(?:[eE][-+]?\d+)?[^\d.,]*")
_NEGATIVE = re.compile(r"[-−–] ?[\d.,]+.*")
_NOT_POSITIVE = re.compile(f"{_NEGATIVE.pattern}|{_ZERO.pattern}")
_ENDLESS = re.compile(r"(?i)inf(inity)?|∞")


class Doubted(NamedTuple):
    """The edges that a second reading of the file lacks, and how each reading is named."""

    pairs: Pairs
    node: int | None  # one that this reading lacks too
    doubt: str
    assumed: str
    other: str


def doubted_rows(intent: Intent, graph: SimpleGraph, listing: Listing) -> Iterator[Doubted]:
    """Yield a first row that may be a header, and rows whose value may deny their edge.

    A name that the question uses is a node, and `--task` has every other row counted.
    """
    node = doubtful_heading(listing)
    if node is not None and node not in (intent.source, intent.target):
        pairs = graph.pairs_of(np.arange(graph.rows) == 0)
        doubt = f"The first row, with {quoted(graph.names[node])}, may be a header"
        yield Doubted(pairs, node, doubt, "with --no-header", "with --header")
    if intent.chosen:
        return
    for pairs, doubt in _denied(intent, graph, listing):
        if pairs:
            yield Doubted(pairs, None, doubt, f"with --task {intent.task}", "without those rows")


def _denied(intent: Intent, graph: SimpleGraph, listing: Listing) -> Iterator[tuple[Pairs, str]]:
    """Yield the edges that a heading or a value may deny for this question, each with why."""
    of_friends = _FRIENDLY.search(without(intent.text, intent.mentions))
    headings = " ".join(listing.headings)
    other_tie = _OTHER_TIE.search(headings) or (listing.roles and role_label(*listing.roles))
    if of_friends and other_tie and not _FRIENDLY.search(headings):
        yield set(graph.edges), f"An edge under {some(listing.headings)} may be no friendship"
    for column, cells in listing.values.items():
        held, name = quantity(column), quoted(column)
        if intent.task in _USE_EDGES:
            is_a_limit = held == "capacity" or _PASSES.search(column)
            rows = _matching(cells, _ZERO if is_a_limit else _ENDLESS)
            if rows.any():
                pairs = graph.pairs_of(rows) - graph.pairs_of(~rows)
                value = "0" if is_a_limit else "infinite"
                yield pairs, f"Nothing may pass an edge whose {name} is {value}"
        if of_friends and held in ("rate", "plain", "unknown") and not is_no_amount(column):
            pattern = _NEGATIVE if held == "unknown" else _NOT_POSITIVE
            pairs = graph.pairs_of(_matching(cells, pattern))
            yield pairs, f"An edge whose {name} is not above 0 may be no friendship"


def _matching(cells: Sequence[str], pattern: re.Pattern[str]) -> NDArray[np.bool_]:
    distinct, codes = Texts.of(cells).distinct()
    return np.array([bool(pattern.fullmatch(cell)) for cell in distinct], bool)[codes]
