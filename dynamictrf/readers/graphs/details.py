"""Descriptions of nodes and edges, and dates on edges: which values they are."""

import re
from collections.abc import Collection, Sequence

from dynamictrf.graph import kernels as pc
from dynamictrf.graph.graph import DESCRIPTION, Texts
from dynamictrf.readers.graphs.headings import (
    is_description,
    is_index,
    is_time,
    is_timekeeping,
    is_weight,
    words,
)
from dynamictrf.readers.graphs.listing import Listing, ReadOptions
from dynamictrf.readers.graphs.weights import DATE, TIMESTAMP, YEAR, named_values, sample
from dynamictrf.readers.numbers import is_number
from dynamictrf.readers.text import some

_MONTH = r"\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b"
_LOOSE_DATE = re.compile(rf"\d{{4}}(?:[-/]\d\d?){{1,2}}|(?i:.{{0,6}}{_MONTH}.{{1,8}}\d{{4}})")
_OPEN_END = frozenset({"present", "now", "current", "today", "ongoing", "unknown", "nat"})
_SURELY_DATES = frozenset({"date", "valid", "invalid", "since", "until"})
_JOINER = "<SEP>"  # LightRAG joins what several passages say with this.


def edge_details(listing: Listing, options: ReadOptions) -> dict[str, str]:
    """Map each edge attribute to show, a description or a date, to its key in `listing.values`."""
    flags = {"--relation": options.relation, "--weight": options.weight}
    taken = {listing.relation} | {
        named_values(listing, wanted, flag)
        for flag, wanted in flags.items()
        if wanted and wanted.casefold() != "none"
    }
    samples = {name: sample(cells) for name, cells in listing.values.items() if name not in taken}
    described = [name for name, cells in samples.items() if cells and is_description(name)]
    dates = [name for name, cells in samples.items() if _holds_dates(name, cells)]
    # When a row was written matters only if the file has nothing better to say of the edge.
    telling = [name for name in dates if not is_timekeeping(name)]
    shown = telling if telling or described else dates
    details = {
        "date" if len(shown) == 1 and name.startswith("column ") else name: name for name in shown
    }
    return details | {DESCRIPTION: described[0]} if described else details


def unshown_note(listing: Listing, shown: Collection[str | None]) -> list[str]:
    """Point out the edges' columns of prose, such as `notes`, that no prompt will have."""
    unshown = [
        name
        for name, cells in listing.values.items()
        if name not in shown and any(len(cell.split()) > 2 for cell in cells[:200])
    ]
    advice = "To show one, head it `description`, or pass --relation."
    return [f"The edges' {some(unshown)} will not be shown. {advice}"] if unshown else []


def unshown_columns(
    listing: Listing, options: ReadOptions, shown: Collection[str | None]
) -> dict[str, bool]:
    """Return the columns that no prompt will have, each with whether it holds numbers.

    A user who has chosen the weights, or the labels, has left the others out on purpose.
    """
    numeric = {
        name: all(map(is_number, filled))
        for name, cells in listing.values.items()
        if name not in shown and not is_index(name) and len(set(filled := sample(cells))) > 1
    }
    chosen = {True: options.weight, False: options.relation}
    return {name: numbers for name, numbers in numeric.items() if not chosen[numbers]}


def node_attributes(listing: Listing) -> dict[str, Texts]:
    """Return the nodes' attributes. A summary or a list of observations is also a description."""
    attributes = {key: Texts.of(values) for key, values in listing.attributes.items()}
    described = [DESCRIPTION] if DESCRIPTION in attributes else filter(is_description, attributes)
    if key := next(iter(described), None):
        attributes[DESCRIPTION] = as_prose(attributes[key])
    return attributes


def as_prose(texts: Texts) -> Texts:
    """Return descriptions with each on one line."""
    return Texts(pc.replace_substring_regex(texts.array, rf"(?:\s*(?:{_JOINER}|\n))+\s*", " "))


def _holds_dates(name: str, cells: Sequence[str]) -> bool:
    """Tell whether a column holds dates. Bare numbers are dates only under a heading of time."""
    cells = [cell for cell in cells if cell.casefold() not in _OPEN_END]
    if cells and not is_weight(name) and not _SURELY_DATES.isdisjoint(words(name)):
        return True
    timed = is_time(name)

    def is_date(cell: str) -> bool:
        if cell.removesuffix(".0").isdigit():
            year = YEAR.fullmatch(cell) or (len(cell) in (3, 4) and not is_weight(name))
            return timed and bool(year or DATE.fullmatch(cell) or TIMESTAMP.fullmatch(cell))
        return bool(DATE.fullmatch(cell) or _LOOSE_DATE.fullmatch(cell))

    is_duration = is_weight(name) and all(len(cell) < 8 for cell in cells)
    return bool(cells) and not is_duration and 10 * sum(map(is_date, cells)) >= 8 * len(cells)
