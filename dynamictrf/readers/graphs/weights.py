"""Which of the edges' values are weights."""

import re
from collections.abc import Sequence
from itertools import islice, product

import numpy as np
from numpy.typing import NDArray

from dynamictrf.errors import UserError
from dynamictrf.graph.graph import Texts
from dynamictrf.readers.graphs.headings import (
    find_column,
    is_index,
    is_no_amount,
    is_weight,
    words,
)
from dynamictrf.readers.graphs.listing import Listing, ReadOptions
from dynamictrf.readers.numbers import is_blank, is_number, parse_numbers
from dynamictrf.readers.text import quoted, some

YEAR = re.compile(r"(?:1[89]\d\d|20[0-4]\d)(?:\.0)?")
DATE = re.compile(
    r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d|\d{4}-\d\d-\d\d.*|\d\d?([./])\d\d?\1\d{4}.*"
)
# Seconds, or thousandths of them and less, from 1989 to 2039. A round number is a capacity.
TIMESTAMP = re.compile(r"(?:[6-9]\d{8}|(?:1\d|2[01])\d{8})(?:\d{3})*(?:\.\d+)?")


def choose_weights(
    listing: Listing, options: ReadOptions, hints: Sequence[str], notes: list[str]
) -> tuple[str, NDArray[np.float64]] | tuple[None, None]:
    """Return the weights' name and a weight for each row, and add to `notes` what is in doubt."""
    name = _named(listing, options.weight) if options.weight else _evident(listing, hints, notes)
    if name is None:
        return None, None
    cells, codes = Texts.of(listing.values[name]).distinct()

    def place(cell: int) -> str:
        return listing.place(int((codes == cell).argmax()))

    numbers = parse_numbers(cells[:], place, options.decimal, listing.semicolons)
    return name, np.array(numbers, np.float64)[codes] + 0.0  # which turns -0.0 into 0.0


def _named(listing: Listing, wanted: str) -> str | None:
    return None if wanted.casefold() == "none" else named_values(listing, wanted, "--weight")


def named_values(listing: Listing, wanted: str, flag: str) -> str:
    """Return the key in `listing.values` that a flag names."""
    header = listing.header or list(listing.values)
    name = header[find_column(header, wanted, listing.origin, flag)]
    if name not in listing.values:
        raise UserError(f"{listing.origin}: {flag} {wanted} is one of the edges' two ends.")
    return name


def _evident(listing: Listing, hints: Sequence[str], notes: list[str]) -> str | None:
    """Return the column that hints or headings point to. Refuse where several fit."""
    samples = {name: sample(cells) for name, cells in listing.values.items()}
    numeric = [name for name, cells in samples.items() if _may_be_weights(name, cells)]
    passed = [name for name, cells in samples.items() if _is_no_amount(name, cells)]
    names: list[str] = []
    for name in numeric:
        if name not in passed and all(listing.values[name] != listing.values[n] for n in names):
            names.append(name)
    if numeric and not names:
        notes.append(
            f"{quoted(numeric[0])} looks like dates or codes, so it is not read as weights. "
            f"If it holds them, pass {_flag(numeric[0])}."
        )
    for telling, hint in product((_measure_words, lambda name: words(name)[:1]), hints):
        said = set(words(hint)) - {"column"}
        if len(named := [n for n in names if said.intersection(telling(n))]) == 1:
            return named[0]
    likely = [name for name in names if is_weight(name)] or names
    # Gephi adds a Weight of 1 to every edge, whatever else the edges carry.
    varied = [name for name in names if any(c not in ("1", "1.0") for c in listing.values[name])]
    likely = [name for name in likely if name in varied] or likely
    if len(likely) > 1:
        raise UserError(
            f"{listing.origin}: the weights could be any of {some(likely)}.\n"
            f"Choose with {_flag(likely[0])}, or pass --weight none."
        )
    if likely == ["column 3"] and all(map(YEAR.fullmatch, samples["column 3"])):
        notes.append("Column 3 is read as weights. If it holds years, pass --weight none.")
    # A column such as Time with 0:10 must be refused: without it, every edge would weigh 1.
    unreadable = (
        name
        for name, cells in samples.items()
        if is_weight(name) and name not in passed and any(map(str.isdigit, "".join(cells)))
    )
    return likely[0] if likely else next(unreadable, None)


def sample(cells: Sequence[str]) -> list[str]:
    """Return a column's first 200 cells that are not blank."""
    return list(islice((cell for cell in cells if cell and not is_blank(cell)), 200))


def _flag(name: str) -> str:
    return f'--weight "{name.removeprefix("column ")}"'


def _measure_words(name: str) -> list[str]:
    """Return the words of a heading that name its measure: "time" in "Travel time"."""
    return list(filter(is_weight, words(name))) or words(name)[:1]


def _may_be_weights(name: str, cells: Sequence[str]) -> bool:
    if not cells or is_index(name):
        return False
    numeric = sum(map(is_number, cells))
    if is_weight(name) or name == "column 3":
        return numeric > 0 or name.casefold() == "weight"
    return 2 * numeric > len(cells)


def _is_no_amount(name: str, cells: Sequence[str]) -> bool:
    """Tell whether a column holds years, timestamps or ids, which nobody adds up on a path."""
    if is_no_amount(name):
        return True
    if any(is_weight(word) and word != "time" for word in words(name)):
        return False
    if all(map(TIMESTAMP.fullmatch, cells)):
        return is_weight(name) or not all(cell.endswith("000000") for cell in cells)
    if all(map(DATE.fullmatch, cells)):
        return True
    unknown = not is_weight(name) and name not in ("column 3", "label")
    return unknown and all(map(YEAR.fullmatch, cells))
