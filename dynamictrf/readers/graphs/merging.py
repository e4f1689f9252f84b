"""From a listing to a graph: choosing the direction and the weights, and merging repeated rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynamictrf.console import counted
from dynamictrf.errors import UserError
from dynamictrf.graph.graph import DESCRIPTION, Graph, Ids, Texts, first_seen, plain_weight
from dynamictrf.readers.graphs import arrows
from dynamictrf.readers.graphs.details import (
    as_prose,
    edge_details,
    node_attributes,
    unshown_columns,
    unshown_note,
)
from dynamictrf.readers.graphs.headings import (
    are_places,
    is_distance,
    is_predicate,
    is_route_cost,
    label_rank,
    role_label,
)
from dynamictrf.readers.graphs.lapsed import lapsed_rows
from dynamictrf.readers.graphs.listing import Listing, ReadOptions, cleaned
from dynamictrf.readers.graphs.relations import choose_relations
from dynamictrf.readers.graphs.weights import choose_weights
from dynamictrf.readers.text import quoted

Weights = NDArray[np.float64]
_COMBINE = {"min": np.minimum, "max": np.maximum, "sum": np.add}


@dataclass(frozen=True, eq=False)
class _Merged:
    """A listing's rows, grouped into edges. A two-way row of a directed graph comes twice."""

    rows: NDArray[Any]  # positions in the listing
    ends: Ids  # for each of `rows`
    edge: Ids  # for each of `rows`
    first: NDArray[Any]  # for each edge, its first position in `rows`

    def counts(self) -> Ids:
        """Return how often each edge is listed. A row and its reverse count as once."""
        forward = self.ends[:, 0] == self.ends[self.first[self.edge], 0]
        ways = (np.bincount(self.edge[w], minlength=len(self.first)) for w in (forward, ~forward))
        return np.asarray(np.maximum(*ways), np.int32)

    def weights(self, given: Weights, parallel: str | None) -> Weights:
        """Return each edge's weight: its first row's, or all its rows' as `parallel` says."""
        weights: Weights = given[self.rows[self.first]]
        if parallel:
            later = np.delete(np.arange(len(self.rows)), self.first)
            _COMBINE[parallel].at(weights, self.edge[later], given[self.rows[later]])
            summed = np.unique(self.edge[later]) if parallel == "sum" else later[:0]
            weights[summed] = [float(f"{total:.15g}") for total in weights[summed]]
        return weights


@dataclass(frozen=True, eq=False)
class SimpleGraph:
    """The graph as an exact solver sees it: each pair of nodes once, with no labels.

    Nodes are positions in `names`. Its edges are Python tuples, made on first use. `labelled` is
    the whole graph, with its labels and parallel edges.
    """

    labelled: Graph
    directed: bool
    weight_name: str | None
    label_column: str | None  # the heading or attribute that the edges' labels come from
    arrow: str | None  # an edge (u, v) in words, such as "depends on", if the file tells
    switches: tuple[str, ...]  # the columns by which some rows are switched off or have ended
    _listing: Listing = field(repr=False)
    _turned: bool
    _weights: Weights | None = field(repr=False)
    _parallel: str | None
    _notes: Sequence[str]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.labelled.names)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    @property
    def attributes(self) -> Mapping[str, Sequence[str]]:
        """The nodes' attributes, with a value for each node."""
        return self.labelled.attributes

    @property
    def direction_stated(self) -> bool:
        return self.labelled.direction_stated

    @cached_property
    def relation_names(self) -> tuple[str, ...]:
        """The labels that the file gives its edges."""
        return tuple(filter(None, self.labelled.relations)) * self.labelled.labels_stated

    @property
    def has_relations(self) -> bool:
        return bool(self.relation_names)

    @property
    def role(self) -> str | None:
        """What the headings say of every edge, such as "has manager", if they name roles."""
        whole = self.labelled
        return None if whole.labels_stated or self.arrow else whole.relations[0] or None

    @cached_property
    def edges(self) -> tuple[tuple[int, int], ...]:
        """Each pair once, in the file's order, and no loop."""
        return tuple(zip(*self._pairs[~self._is_loop].T.tolist(), strict=True))

    @cached_property
    def weights(self) -> tuple[float, ...] | None:
        """A weight for each of `edges`. Whole ones are ints."""
        if self._weights is None:
            return None
        return tuple(map(plain_weight, self._pair_weights[~self._is_loop].tolist()))

    @cached_property
    def loops(self) -> dict[int, float]:
        """The weight of each node's loop, for the nodes that have one."""
        weights = map(plain_weight, self._pair_weights[self._is_loop].tolist())
        return dict(zip(self._pairs[self._is_loop, 0].tolist(), weights, strict=True))

    @property
    def rows(self) -> int:
        return len(self._listing.ends)

    @cached_property
    def reverses(self) -> int:
        """How many rows of an undirected graph repeat an earlier one backwards."""
        return int((self._merged.ends[:, 0] != self._pairs[self._merged.edge, 0]).sum())

    @property
    def duplicates(self) -> int:
        """How many rows repeat the ends of an earlier one."""
        return len(self._merged.rows) - len(self._pairs) - self.reverses

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What was assumed, merged or skipped, for the user to read."""
        repeats = {"repeated row": self.duplicates, "reverse row": self.reverses}
        merged = " and ".join(counted(count, noun) for noun, count in repeats.items() if count)
        return (*self._notes, f"Merged {merged}.") if merged else tuple(self._notes)

    def pairs_of(self, rows: NDArray[np.bool_]) -> set[tuple[int, int]]:
        """Return the pairs that the marked rows of the file join, each as `edges` has it."""
        merged = self._merged
        return {(u, v) for u, v in self._pairs[merged.edge[rows[merged.rows]]].tolist()}

    def turned_round(self) -> "SimpleGraph":
        """Return the graph with every arrow reversed."""
        arrow = self.arrow and arrows.TURNED.get(self.arrow)
        return replace(self, arrow=arrow, _turned=not self._turned)

    @cached_property
    def _merged(self) -> _Merged:
        return _merge_rows(self._listing, self._turned, self.directed)

    @cached_property
    def _pairs(self) -> Ids:
        return self._merged.ends.take(self._merged.first, axis=0)

    @property
    def _is_loop(self) -> NDArray[np.bool_]:
        return np.asarray(self._pairs[:, 0] == self._pairs[:, 1])

    @cached_property
    def _pair_weights(self) -> Weights:
        if self._weights is None:
            return np.ones(len(self._pairs))
        return self._merged.weights(self._weights, self._parallel)


def merge(
    listing: Listing,
    options: ReadOptions,
    *,
    weighted: bool | None = True,
    directed_by_default: bool = False,
    weight_hints: Sequence[str] = (),
    in_order: bool = False,
) -> SimpleGraph:
    """Choose the direction and the weights, and merge repeated rows.

    Without `weighted`, weights are not read, so nothing about them can be an error. With None,
    those in doubt are left out, with a note.
    `weight_hints` are texts, most telling first, that may name one of several numeric columns.
    `in_order` turns arrows that mean "depends on", so that they leave from what comes first.
    """
    details = edge_details(listing, options)
    relation = choose_relations(listing, options, details)
    role = role_label(*listing.roles) if listing.roles else None
    is_told = options.relation or listing.relation or listing.arrow
    if role and relation and not is_told and label_rank(relation) is None:
        # Beside `employee,manager`, a column such as `department` is not what the edge means.
        details, relation = details | {relation: relation}, None
    relations, labels = cleaned(listing.values[relation]) if relation else (Texts([]), None)
    meaning = arrows.meaning(listing, relations)
    stated, said = _direction(listing, options, bool(meaning), any(relations))
    directed = directed_by_default if stated is None else stated
    reverse = directed and bool(options.reverse)
    # An undirected table of dependencies keeps the order of ends that stored replies were given.
    needed_first = in_order if directed else bool(listing.arrow and listing.header)
    turned = reverse != (needed_first and meaning == arrows.DEPENDS_ON)

    notes = [*listing.notes, *listing.look_alikes]
    name, weights, doubts = None, None, []
    try:
        if weighted is not False:
            name, weights = choose_weights(listing, options, weight_hints, notes)
        if weights is not None and not options.parallel:
            _require_one_weight(listing, weights, directed)
    except UserError as error:
        if weighted or options.weight:
            raise
        doubts.append(f"The weights are left out. {' '.join(str(error).splitlines())}")

    # SIF's "A regulates B" is shown with its direction, though the format does not state one.
    one_way = directed or (stated is None and is_predicate(relation or ""))
    shown_arrow = (arrows.TURNED[meaning] if reverse else meaning) if meaning and one_way else None
    if labels is None:
        if directed and not (meaning or reverse):
            shown_arrow = role
        relations, labels = Texts([shown_arrow or ""]), np.zeros(len(listing.ends), np.int32)
    lapsed = lapsed_rows(listing, details.values(), labels)
    details |= {name: name for name in lapsed if name not in (relation, *details.values())}
    columns = {key: Texts.of(listing.values[column]) for key, column in details.items()}
    if DESCRIPTION in columns:
        columns[DESCRIPTION] = as_prose(columns[DESCRIPTION])
    keys = [labels, *(column.distinct()[1] for column in columns.values())]
    if weights is not None and not options.parallel:
        keys.append(first_seen(weights)[0])
    if (weights is not None or listing.multigraph) and not options.parallel:
        # Two rows with one weight are two roads or pipes. Only a row and its reverse are one.
        keys.append(_occurrence(_groups([*listing.pairs.T, *keys])[0]))
    merged = _merge_rows(listing, reverse, one_way, keys)
    rows, repeats = merged.rows[merged.first], len(merged.rows) - len(merged.first)
    heads, tails = merged.ends[merged.first].T.copy()
    graph = Graph(
        names=Texts.of(listing.names),
        heads=heads,
        tails=tails,
        labels=labels[rows],
        relations=tuple(relations),
        directed=one_way,
        weights=None if weights is None else merged.weights(weights, options.parallel),
        attributes=node_attributes(listing),
        edge_attributes={key: column.at(rows) for key, column in columns.items()},
        direction_stated=stated is not None,
        labels_stated=bool(relation),
        counts=merged.counts() if repeats else None,
        lapsed=np.any([*lapsed.values()], axis=0)[rows] if lapsed else None,
        unshown=unshown_columns(listing, options, [relation, name, *details.values()]),
        notes=(
            *notes,
            *unshown_note(listing, [relation, *details.values()]),
            *(doubts if weights is None else ()),
            *(said or _assumed(stated, one_way)),
            *([f"Merged {counted(repeats, 'repeated row')}."] if repeats else ()),
        ),
    )
    arrow = None if not (directed and meaning) else arrows.TURNED[meaning] if turned else meaning
    notes += [*doubts, *(said or _assumed(stated, directed))]
    if directed and len(listing.ends):
        u, v = (quoted(listing.names[n]) for n in listing.pairs[0].tolist()[:: -1 if turned else 1])
        notes += _arrow_notes(u, v, arrow, in_order and not reverse)
    if doubts:
        name, weights = None, None
    told = name, relation, arrow, tuple(lapsed)
    return SimpleGraph(graph, directed, *told, listing, turned, weights, options.parallel, notes)


def _direction(
    listing: Listing, options: ReadOptions, dependencies: bool, labelled: bool
) -> tuple[bool | None, list[str]]:
    """Return whether edges are one-way, or None if nothing tells, and a note for the user."""
    stated = listing.directed if options.directed is None else options.directed
    if stated is not None:
        return stated, []
    if options.reverse or dependencies:
        return True, []
    # People list two-way roads, each only once, under headings such as `from,to,km`.
    roads = not listing.roles or are_places(*listing.roles)
    measured = is_distance if labelled else is_route_cost
    if roads and any(map(measured, listing.values)) and not any(map(is_predicate, listing.values)):
        return None, []
    if listing.roles:
        start, end = map(quoted, listing.roles)
        return True, [f"Each edge runs from {start} to {end}. If both ways, pass --undirected."]
    if labelled and listing.labels_are_arrows:
        return True, ["Each labelled edge runs one way. If both ways, pass --undirected."]
    return None, []


def _assumed(stated: bool | None, directed: bool) -> list[str]:
    if stated is not None:
        return []
    other = "--undirected" if directed else "--directed"
    reading = "running from the first node to the second" if directed else "undirected"
    return [f"The edges are read as {reading}. If they are not, pass {other}."]


def _arrow_notes(u: str, v: str, arrow: str | None, ordering: bool) -> list[str]:
    """Say what the arrow from `u` to `v` is taken to mean."""
    if arrow:
        first = ", so dependencies come first" * ordering
        return [
            f"An arrow from {u} to {v} means that {u} {arrow} {v}{first}. "
            "To turn the arrows round, pass --reverse."
        ]
    if ordering:
        return [f"The arrow from {u} to {v} puts {u} first. If {u} depends on {v}, pass --reverse."]
    return []


def _merge_rows(
    listing: Listing, turned: bool, directed: bool, keys: Sequence[Ids] = ()
) -> _Merged:
    """Group the rows that have the same ends, and the same value in each of `keys`."""
    ends = listing.pairs[:, ::-1] if turned else listing.pairs
    rows = np.arange(len(ends), dtype=np.int32)
    if directed and len(listing.two_way):
        times = np.ones(len(ends), np.int64)
        times[listing.two_way] = 2
        rows = rows.repeat(np.where(ends[:, 0] == ends[:, 1], 1, times))
        ends, second = ends[rows], np.flatnonzero(rows[1:] == rows[:-1]) + 1
        ends[second] = ends[second, ::-1]
    pairs = ends.T if directed else (np.minimum(*ends.T), np.maximum(*ends.T))
    return _Merged(rows, ends, *_groups([*pairs, *(key[rows] for key in keys)]))


def _groups(columns: Sequence[Ids]) -> tuple[Ids, NDArray[Any]]:
    """Number the distinct rows of these columns as `first_seen` numbers distinct values."""
    key = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        size = int(column.max(initial=0)) + 1
        if int(key.max(initial=0)) * size >= 2**62:
            key = first_seen(key)[0].astype(np.int64)
        key = key * size + column
    return first_seen(key)


def _occurrence(groups: Ids) -> Ids:
    """Return, for each row, how many earlier rows are in its group."""
    order, earlier = groups.argsort(kind="stable"), np.empty_like(groups)
    earlier[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return earlier


def _require_one_weight(listing: Listing, weights: Weights, directed: bool) -> None:
    """Refuse rows that give one pair of nodes different weights."""
    merged = _merge_rows(listing, False, directed)
    firsts = merged.first[merged.edge]
    for at in np.flatnonzero(weights[merged.rows] != weights[merged.rows[firsts]])[:1]:
        row, earlier = merged.rows[at], merged.rows[firsts[at]]
        u, v = (quoted(listing.names[node]) for node in listing.pairs[row].tolist())
        backwards = not directed and merged.ends[at, 0] != merged.ends[firsts[at], 0]
        raise UserError(
            f"{listing.place(row)}: {u} - {v} has the weight {plain_weight(weights[row])} here and "
            f"{plain_weight(weights[earlier])} earlier.\nPass --parallel min, max or sum"
            f"{', or --directed for one-way edges' if backwards else ''}."
        )
