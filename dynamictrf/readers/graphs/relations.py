"""Edge labels: which of the edges' values they are, and rows of head, relation and tail."""

from collections.abc import Collection, Mapping, Sequence

from dynamictrf.errors import UserError
from dynamictrf.graph.graph import DESCRIPTION
from dynamictrf.readers.graphs.headings import label_rank, may_be_labels
from dynamictrf.readers.graphs.listing import Listing, ReadOptions, cleaned
from dynamictrf.readers.graphs.weights import named_values, sample
from dynamictrf.readers.limits import MAX_ROWS, check_count
from dynamictrf.readers.numbers import is_blank, is_number
from dynamictrf.readers.text import clean, quoted

# Gephi's Type column. In capitals, DIRECTED is what a director did.
_DIRECTIONS = frozenset({"directed", "undirected", "mutual", "Directed", "Undirected", "Mutual"})
_NAMES_A_LABEL = 8  # No graph has so many more relations than tails.


def choose_relations(
    listing: Listing, options: ReadOptions, details: Mapping[str, str]
) -> str | None:
    """Return the key in `listing.values` of the edges' labels, which is none of `details`."""
    if options.relation:
        unwanted = options.relation.casefold() == "none"
        return None if unwanted else named_values(listing, options.relation, "--relation")
    if listing.relation:
        return listing.relation
    others = [name for name in listing.values if name not in details.values()]
    texts = [name for name in others if is_text(name, sample(listing.values[name]))]
    if named := [name for name in texts if label_rank(name) is not None]:
        return min(named, key=lambda name: label_rank(name) or 0)
    others = list(filter(may_be_labels, texts))
    return others[0] if len(others) == 1 and DESCRIPTION not in details else None


def is_text(heading: str, cells: Sequence[str]) -> bool:
    """Tell whether a column has words, other than those of Gephi's `Type` for a direction."""
    directions = _DIRECTIONS if heading.casefold() == "type" else ()
    return not all(is_number(cell) or cell in directions for cell in cells)


def are_triples(rows: Sequence[Sequence[str]]) -> bool:
    """Tell whether three bare columns are head, relation and tail, and not two ends and a value."""
    heads, middles, tails = ({row[n] for row in rows if len(row) > n} - {""} for n in range(3))
    if not (heads and middles and tails) or 2 * sum(map(is_number, middles)) >= len(middles):
        return False
    chained, crossed = len(heads & tails), len(heads & middles)
    values = [row[2] for row in rows if len(row) > 2 and not is_blank(row[2])]
    if 10 * sum(map(is_number, values)) >= 8 * len(values):
        return chained > crossed == 0
    # With two kinds of node, no name is in two columns. Labels then repeat more than names do.
    many = len(middles) > len(tails) and _name_lead(middles, tails) > 0.5
    many |= len(middles) >= _NAMES_A_LABEL * len(tails) and _name_lead(middles, tails) > -0.5
    return chained > crossed or (crossed == 0 and not many)


def may_be_edges(rows: Sequence[Sequence[object]]) -> bool:
    """Tell whether rows of three may well be two ends and a value, as networkx lists edges."""
    heads, middles, tails = ({str(row[n]) for row in rows} for n in range(3))
    chained, crossed = len(heads & tails), len(heads & middles)
    if chained or len(middles) < 2:
        return 2 * crossed > len(middles) and crossed > chained
    if 2 * crossed > len(middles) or all(map(is_number, tails)):
        return True
    lead = _name_lead(middles, tails)
    if lead > 0.5:
        return len(middles) >= len(tails) or len(tails) < len(rows)
    return lead > -0.5 and len(middles) > len(tails) and 2 * len(tails) <= len(rows) > 2


def _name_lead(middles: Collection[str], tails: Collection[str]) -> float:
    """Return how much larger a share of the middle cells than of the last is spelled as names are.

    `Ridley Scott` and `film 7` are, and `directed_by` and `ACTED_IN` are not.
    """

    def share(cells: Collection[str]) -> float:
        capitalised = (c[:1].isupper() and not c.isupper() for c in cells)
        numbered = (any(map(str.isdigit, c)) for c in cells)
        return sum(map(max, capitalised, numbered)) / len(cells)

    return share(middles) - share(tails)


def from_triples(rows: object, origin: str) -> Listing:
    """Read `[head, relation, tail]` rows. A name may be a number, and a relation null."""
    if not isinstance(rows, list | tuple) or not rows:
        raise UserError(
            f"{origin}: the triples are {quoted(str(rows))}. "
            'Give a list such as [["otter", "eats", "trout"]].'
        )
    check_count(len(rows), "triples", origin, MAX_ROWS)
    ends: list[str] = []
    relations = []
    for position, row in enumerate(rows, 1):
        match row:
            case [u, relation, v] if _is_name(u) and _is_name(v) and _is_label(relation):
                ends += str(u), str(v)
                relations.append("" if relation is None else str(relation))
            case _:
                raise UserError(
                    f"{origin}: triple {position} is {quoted(str(row))}. "
                    "Give it a head, a relation and a tail."
                )
    names, nodes = cleaned(ends)
    values = {"relation": relations}
    return Listing(origin, names, nodes.reshape(-1, 2), values, directed=True, relation="relation")


def _is_name(value: object) -> bool:
    return isinstance(value, str | int | float) and value == value and bool(clean(str(value)))


def _is_label(value: object) -> bool:
    return isinstance(value, str | int | None)
