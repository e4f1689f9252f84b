"""A user's graph, with its weights chosen and each edge once."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from dynamictrf.console import counted
from dynamictrf.errors import UserError
from dynamictrf.readers.graphs import arrows
from dynamictrf.readers.graphs.headings import is_predicate
from dynamictrf.readers.graphs.listing import (
    Listing,
    ReadOptions,
    clean,
    no_collection,
    quoted,
    some,
)
from dynamictrf.readers.graphs.numbers import tidy
from dynamictrf.readers.graphs.relations import choose_relations
from dynamictrf.readers.graphs.weights import choose_weights

_COMBINE: dict[str, Callable[[float, float], float]] = {
    "min": min,
    "max": max,
    "sum": lambda a, b: tidy(float(f"{a + b:.15g}")),
}


@dataclass(frozen=True)
class LabelledEdges:
    """Edges in the file's order, loops among them. A pair occurs once for each of its labels."""

    edges: tuple[tuple[int, int], ...]
    relations: tuple[str | None, ...]
    weights: tuple[float, ...] | None
    directed: bool
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Rows:
    """What `LabelledEdges` are made of. Few questions need them, and a graph may have millions."""

    ends: Sequence[tuple[int, int]] = ()
    relations: Sequence[str] | None = None
    weights: Sequence[float] | None = None
    directed: bool = False
    two_way: frozenset[int] = frozenset()
    parallel: str | None = None
    notes: Sequence[str] = ()
    meaning: str | None = None  # stands in for the labels where there are none


@dataclass(frozen=True)
class Graph:
    """Nodes are positions in `names`. `edges` has each pair once, and no loop."""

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
    arrow: str | None = None  # an edge (u, v) in words, such as "depends on", if the file tells
    _rows: _Rows = field(default=_Rows(), repr=False, compare=False)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    @property
    def has_relations(self) -> bool:
        return any(self._rows.relations or ())

    @cached_property
    def relation_names(self) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys(filter(None, map(clean, dict.fromkeys(self._rows.relations or ()))))
        )

    @cached_property
    def labelled(self) -> LabelledEdges:
        return _labelled(self._rows)


@no_collection()
def merge(
    listing: Listing,
    options: ReadOptions,
    *,
    weighted: bool | None = True,
    directed_by_default: bool = False,
    weight_hints: Sequence[str] = (),
    in_order: bool = False,
) -> Graph:
    """Settle direction and weights, and merge repeated rows.

    Without `weighted`, weights are not read, so nothing about them can be an error. With None,
    those in doubt are left out, with a note.
    `weight_hints` are texts, most telling first, that may name one of several numeric columns.
    `in_order` turns arrows that mean "depends on", so that they leave from what comes first.
    """
    relation = choose_relations(listing, options)
    relations = None if relation is None else listing.values[relation]
    meaning = arrows.meaning(listing, relations)
    stated = listing.directed if options.directed is None else options.directed
    if stated is None and (options.reverse or meaning):
        stated = True
    directed = directed_by_default if stated is None else stated
    reverse = directed and bool(options.reverse)
    # An undirected table of dependencies keeps the order of ends that stored replies were given.
    needed_first = in_order if directed else bool(listing.arrow and listing.header)
    turned = reverse != (needed_first and meaning == arrows.DEPENDS_ON)
    backwards = [ends[::-1] for ends in listing.ends] if reverse or turned else []
    facing = replace(listing, ends=backwards) if turned else listing

    notes = [*listing.notes, *_look_alikes(listing.names)]
    name = weights = row_weights = None
    try:
        if weighted is not False:
            name, row_weights = choose_weights(listing, options, weight_hints, notes)
        merged, duplicates, reverses = _merge_rows(facing, row_weights, directed, options.parallel)
        weights, doubts = row_weights, []
    except UserError as error:
        if weighted or options.weight:
            raise
        merged, duplicates, reverses = _merge_rows(facing, None, directed, None)
        name, doubts = None, [f"The weights are left out. {' '.join(str(error).splitlines())}"]
    loops = {u: weight for (u, v), weight in merged.items() if u == v}
    for node in loops:
        del merged[node, node]

    # "A parent_of B" has a direction, though the table that holds it does not say so.
    one_way = directed or (stated is None and is_predicate(relation or ""))
    rows = _Rows(
        ends=backwards if reverse else listing.ends,
        relations=relations,
        weights=row_weights,
        directed=one_way,
        two_way=listing.two_way,
        parallel=options.parallel,
        notes=[*notes, *(() if row_weights else doubts), *_assumed(stated, one_way)],
        meaning=(arrows.TURNED[meaning] if reverse else meaning) if meaning and one_way else None,
    )
    arrow = None if not (directed and meaning) else arrows.TURNED[meaning] if turned else meaning
    notes += [*doubts, *_assumed(stated, directed)]
    if directed and facing.ends:
        notes += _arrow_notes(facing, arrow, in_order and not reverse)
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
        arrow=arrow,
        _rows=rows,
    )


def _assumed(stated: bool | None, directed: bool) -> list[str]:
    if stated is not None:
        return []
    other = "--undirected" if directed else "--directed"
    reading = "running from the first node to the second" if directed else "undirected"
    return [f"The edges are read as {reading}. If they are not, pass {other}."]


def _arrow_notes(listing: Listing, arrow: str | None, ordering: bool) -> list[str]:
    u, v = (quoted(listing.names[node]) for node in listing.ends[0])
    if arrow:
        first = ", so dependencies come first" * ordering
        return [
            f"An arrow from {u} to {v} means that {u} {arrow} {v}{first}. "
            "To turn the arrows round, pass --reverse."
        ]
    if ordering:
        return [f"The arrow from {u} to {v} puts {u} first. If {u} depends on {v}, pass --reverse."]
    return []


@no_collection()
def _labelled(rows: _Rows) -> LabelledEdges:
    """Without --parallel, rows that differ only in their weight stay apart too."""
    spelled = {cell: clean(cell) or None for cell in set(rows.relations or ())}
    seen: dict[tuple[tuple[int, int], str | None, float | None], int] = {}
    weights: list[float] = []
    repeats = 0
    for row, ends in enumerate(rows.ends):
        relation = spelled[rows.relations[row]] if rows.relations else rows.meaning
        weight = rows.weights[row] if rows.weights else 1
        rest = relation, None if rows.parallel else weight
        both = rows.directed and row in rows.two_way and ends[0] != ends[1]
        for edge in (ends, ends[::-1]) if both else (ends,):
            earlier = seen.get(key := (edge, *rest))
            if earlier is None and not rows.directed:
                earlier = seen.get((edge[::-1], *rest))
            if earlier is None:
                seen[key] = len(weights)
                weights.append(weight)
                continue
            repeats += 1
            if rows.parallel:
                weights[earlier] = _COMBINE[rows.parallel](weights[earlier], weight)
    merged = [f"Merged {counted(repeats, 'repeated row')}."] if repeats else []
    return LabelledEdges(
        edges=tuple(key[0] for key in seen),
        relations=tuple(key[1] for key in seen),
        weights=tuple(weights) if rows.weights else None,
        directed=rows.directed,
        notes=(*rows.notes, *merged),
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
