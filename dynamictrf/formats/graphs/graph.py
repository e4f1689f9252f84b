"""A user's graph, with its weights chosen and each edge once."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product

from dynamictrf.console import counted
from dynamictrf.errors import UserError
from dynamictrf.formats.graphs.headings import find_column, is_index, is_weight, words
from dynamictrf.formats.graphs.listing import Listing, ReadOptions, no_collection, quoted, some
from dynamictrf.formats.graphs.numbers import is_blank, is_number, parse_numbers, tidy

_COMBINE: dict[str, Callable[[float, float], float]] = {
    "min": min,
    "max": max,
    "sum": lambda a, b: tidy(float(f"{a + b:.15g}")),
}


@dataclass(frozen=True)
class Graph:
    """Nodes are positions in `names`. Loops are kept apart from `edges`."""

    names: tuple[str, ...]
    edges: tuple[tuple[int, int], ...]
    weights: tuple[float, ...] | None  # one per edge; whole ones are ints
    weight_name: str | None
    directed: bool
    attributes: Mapping[str, tuple[str | None, ...]]  # one value per node
    loops: Mapping[int, float]  # node -> the loop's weight
    rows: int
    duplicates: int  # rows that repeat an earlier one
    reverses: int  # rows of an undirected graph that repeat an earlier one backwards
    notes: tuple[str, ...]  # what was assumed, merged or skipped, for the user to read

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}


@no_collection()
def merge(
    listing: Listing,
    options: ReadOptions,
    *,
    weighted: bool = True,
    directed_by_default: bool = False,
    weight_hints: Sequence[str] = (),
) -> Graph:
    """Settle direction and weights, and merge repeated rows.

    Without `weighted`, weights are not read, so nothing about them can be an error.
    `weight_hints` are texts, most telling first, that may name one of several numeric columns.
    """
    stated = listing.directed if options.directed is None else options.directed
    directed = directed_by_default if stated is None else stated
    name, weights = choose_weights(listing, options, weight_hints) if weighted else (None, None)
    merged, duplicates, reverses = _merge_rows(listing, weights, directed, options.parallel)
    loops = {u: weight for (u, v), weight in merged.items() if u == v}
    for node in loops:
        del merged[node, node]

    notes = [*listing.notes, *_look_alikes(listing.names)]
    if stated is None:
        other = "--undirected" if directed else "--directed"
        reading = "running from the first node to the second" if directed else "undirected"
        notes.append(f"The edges are read as {reading}. If they are not, pass {other}.")
    if duplicates or reverses:
        repeats = {"repeated row": duplicates, "reverse row": reverses}
        notes.append(f"Merged {' and '.join(counted(n, w) for w, n in repeats.items() if n)}.")
    return Graph(
        names=tuple(listing.names),
        edges=tuple(merged),
        weights=None if weights is None else tuple(merged.values()),
        weight_name=name,
        directed=directed,
        attributes=listing.attributes,
        loops=loops,
        rows=len(listing.ends),
        duplicates=duplicates,
        reverses=reverses,
        notes=tuple(notes),
    )


def _merge_rows(
    listing: Listing, weights: Sequence[float] | None, directed: bool, parallel: str | None
) -> tuple[dict[tuple[int, int], float], int, int]:
    merged: dict[tuple[int, int], float] = {}
    duplicates = reverses = 0
    for row, ends in enumerate(listing.ends):
        weight = 1 if weights is None else weights[row]
        back = ends[::-1]
        both = directed and row in listing.two_way and back != ends
        for edge in (ends, back) if both else (ends,):
            if edge in merged:
                duplicates += 1
            elif not directed and back in merged:
                reverses, edge = reverses + 1, back
            else:
                merged[edge] = weight
                continue
            if parallel and weights is not None:
                merged[edge] = _COMBINE[parallel](merged[edge], weight)
            elif merged[edge] != weight:
                u, v = (quoted(listing.names[node]) for node in ends)
                one_way = "" if edge == ends or directed else ", or --directed for one-way edges"
                raise UserError(
                    f"{listing.place(row)}: {u} - {v} has the weight {weight} here and "
                    f"{merged[edge]} earlier.\nPass --parallel min, max or sum{one_way}."
                )
    return merged, duplicates, reverses


def _look_alikes(names: Sequence[str]) -> list[str]:
    seen: dict[str, str] = {}
    for name in names:
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
        first = seen.setdefault(plain.removesuffix(".0").rstrip("."), name)
        if first != name:
            return [f"Names that look alike are different nodes, such as {some([first, name])}."]
    return []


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
