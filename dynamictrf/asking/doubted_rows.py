"""Rows that are read as edges, and may be none for the question that is asked."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynamictrf.asking.coverage import quantity
from dynamictrf.asking.intent import Intent
from dynamictrf.asking.mentions import without
from dynamictrf.graph.graph import Texts
from dynamictrf.readers.graphs import Listing, SimpleGraph
from dynamictrf.readers.graphs.header import doubtful_heading
from dynamictrf.readers.graphs.headings import is_no_amount
from dynamictrf.readers.numbers import is_number
from dynamictrf.readers.text import quoted

# Something has to pass along an edge in these tasks. A flow reads the capacities itself.
_USE_EDGES = frozenset(
    {"connectivity", "shortest_path", "tsp", "hamilton_path", "spanning_tree", "matching"}
)
_PASSES = re.compile(r"(?i)speed|kmh|kph|mph|lanes|seats|slots")
_FRIENDLY = re.compile(r"(?i)\bfriend")
_ZERO, _NEGATIVE = re.compile(r"\D*0[0.,]*\D*"), re.compile(r"\D*[-−–].*")


class Doubted(NamedTuple):
    """The edges that a second reading of the file lacks, and how each reading is named."""

    pairs: set[tuple[int, int]]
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
    of_friends = _FRIENDLY.search(without(intent.text, intent.mentions))
    for column, cells in () if intent.chosen else listing.values.items():
        held = quantity(column)
        if intent.task in _USE_EDGES and (held == "capacity" or _PASSES.search(column)):
            rows = _numbers_like(Texts.of(cells), _ZERO)
            pairs = graph.pairs_of(rows) - graph.pairs_of(~rows) if rows.any() else set()
            doubt = f"Nothing may pass an edge whose {quoted(column)} is 0"
        elif of_friends and held in ("rate", "plain", "unknown") and not is_no_amount(column):
            pairs = graph.pairs_of(_numbers_like(Texts.of(cells), _NEGATIVE))
            doubt = f"An edge with a negative {quoted(column)} may be no friendship"
        else:
            continue
        if pairs:
            yield Doubted(pairs, None, doubt, f"with --task {intent.task}", "without those rows")


def _numbers_like(cells: Texts, pattern: re.Pattern[str]) -> NDArray[np.bool_]:
    distinct, codes = cells.distinct()
    fits = [bool(pattern.fullmatch(cell)) and is_number(cell) for cell in distinct]
    return np.array(fits, bool)[codes]
