"""Edge labels: which of the edges' values they are, and rows of head, relation and tail."""

from collections.abc import Sequence

from dynamictrf.errors import UserError
from dynamictrf.readers.graphs.headings import label_rank, may_be_labels
from dynamictrf.readers.graphs.listing import (
    Listing,
    Numbering,
    ReadOptions,
    check_count,
    clean,
    no_collection,
    quoted,
)
from dynamictrf.readers.graphs.numbers import is_blank, is_number
from dynamictrf.readers.graphs.weights import named_values, sample

_DIRECTIONS = frozenset({"directed", "undirected", "mutual"})  # Gephi's Type column


def choose_relations(listing: Listing, options: ReadOptions) -> str | None:
    """The key in `listing.values` of the edges' labels."""
    if options.relation:
        unwanted = options.relation.casefold() == "none"
        return None if unwanted else named_values(listing, options.relation, "--relation")
    if listing.relation:
        return listing.relation
    texts = [name for name, cells in listing.values.items() if _is_text(sample(cells))]
    if named := [name for name in texts if label_rank(name) is not None]:
        return min(named, key=lambda name: label_rank(name) or 0)
    others = list(filter(may_be_labels, texts))
    return others[0] if len(others) == 1 else None


def _is_text(cells: Sequence[str]) -> bool:
    return not all(is_number(cell) or cell.casefold() in _DIRECTIONS for cell in cells)


def are_triples(rows: Sequence[Sequence[str]]) -> bool:
    """Whether three bare columns are head, relation and tail, and not two ends and a value."""
    heads, middles, tails = ({row[n] for row in rows if len(row) > n} - {""} for n in range(3))
    if not (heads and middles and tails) or 2 * sum(map(is_number, middles)) >= len(middles):
        return False
    chained, crossed = len(heads & tails), len(heads & middles)
    values = [row[2] for row in rows if len(row) > 2 and not is_blank(row[2])]
    if 10 * sum(map(is_number, values)) >= 8 * len(values):
        return chained > crossed == 0
    return chained > crossed or crossed == 0


@no_collection()
def from_triples(rows: object, origin: str) -> Listing:
    """`[head, relation, tail]` rows. A number may stand for a name, and a relation may be null."""
    if not isinstance(rows, list | tuple) or not rows:
        raise UserError(
            f"{origin}: the triples are {quoted(str(rows))}. "
            'Give a list such as [["otter", "eats", "trout"]].'
        )
    check_count(len(rows), "triples", origin)
    number, ends, relations = Numbering(), [], []
    for position, row in enumerate(rows, 1):
        match row:
            case [u, relation, v] if _is_name(u) and _is_name(v) and _is_label(relation):
                ends.append((number[str(u)], number[str(v)]))
                relations.append("" if relation is None else str(relation))
            case _:
                raise UserError(
                    f"{origin}: triple {position} is {quoted(str(row))}. "
                    "Give it a head, a relation and a tail."
                )
    values = {"relation": relations}
    return Listing(origin, list(number.names), ends, values, directed=True, relation="relation")


def _is_name(value: object) -> bool:
    return isinstance(value, str | int | float) and value == value and bool(clean(str(value)))


def _is_label(value: object) -> bool:
    return isinstance(value, str | int | None)
