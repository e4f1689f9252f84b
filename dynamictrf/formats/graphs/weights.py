"""Which column or edge attribute holds the weights."""

from collections.abc import Sequence
from itertools import islice, product

from dynamictrf.errors import UserError
from dynamictrf.formats.graphs.headings import find_column, is_index, is_weight, words
from dynamictrf.formats.graphs.listing import Listing, some
from dynamictrf.formats.graphs.numbers import is_blank, is_number, parse_numbers
from dynamictrf.formats.graphs.options import ReadOptions


def choose_weights(
    listing: Listing, options: ReadOptions, hints: Sequence[str]
) -> tuple[str, list[float]] | tuple[None, None]:
    name = _named(listing, options.weight) if options.weight else _evident(listing, hints)
    if name is None:
        return None, None
    cells = listing.values[name]
    return name, parse_numbers(cells, listing.place, options.decimal, listing.semicolons)


def _named(listing: Listing, wanted: str) -> str | None:
    if wanted.casefold() == "none":
        return None
    header = listing.header or list(listing.values)
    name = header[find_column(header, wanted, listing.origin, "--weight")]
    if name not in listing.values:
        raise UserError(f"{listing.origin}: --weight {wanted} is one of the edges' two ends.")
    return name


def _evident(listing: Listing, hints: Sequence[str]) -> str | None:
    names: list[str] = []
    for name, cells in listing.values.items():
        if _may_be_weights(name, cells) and all(cells != listing.values[n] for n in names):
            names.append(name)
    for telling, hint in product((_measure_words, lambda name: words(name)[:1]), hints):
        said = set(words(hint)) - {"column"}
        if len(named := [n for n in names if said.intersection(telling(n))]) == 1:
            return named[0]
    likely = [name for name in names if is_weight(name)] or names
    # Gephi adds a Weight of 1 to every edge, whatever else the edges carry.
    varied = [name for name in names if set(listing.values[name]) - {"1", "1.0"}]
    likely = [name for name in likely if name in varied] or likely
    if len(likely) > 1:
        raise UserError(
            f"{listing.origin}: the weights could be any of {some(likely)}.\n"
            f'Choose with --weight "{likely[0].removeprefix("column ")}", or pass --weight none.'
        )
    # A column such as Time with 0:10 must be refused: without it, every edge would weigh 1.
    unreadable = (
        name
        for name, cells in listing.values.items()
        if is_weight(name) and any(map(str.isdigit, "".join(cells[:200])))
    )
    return likely[0] if likely else next(unreadable, None)


def _measure_words(name: str) -> list[str]:
    """Of "Travel time", the "time"."""
    return list(filter(is_weight, words(name))) or words(name)[:1]


def _may_be_weights(name: str, cells: Sequence[str]) -> bool:
    filled = list(islice((cell for cell in cells if not is_blank(cell)), 200))
    if not filled or is_index(name):
        return False
    numeric = sum(map(is_number, filled))
    if is_weight(name) or name == "column 3":
        return numeric > 0 or name.casefold() == "weight"
    return 2 * numeric > len(filled)
