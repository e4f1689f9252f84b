"""Places a named graph so that no word covers another.

Each edge's label becomes a box of its own, which the edge runs through in one colour. Parallel
edges and loops then need no special case. The layout engine arranges the nodes, and the boxes
are moved from there until they are clear of each other and, where they can be, of the edges.
"""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
from pygraphviz import AGraph

from dynamictrf.trfs.pictures.edge_paths import EdgeRouter
from dynamictrf.trfs.pictures.geometry import COLOURS, Box, format_point, node_box, scale

_LABEL = {"shape": "box", "style": "filled", "color": "white", "fillcolor": "white"}
_LABEL |= {"fontsize": "13", "margin": "0.01,0", "width": "0.1", "height": "0.1"}
_BARE = 'splines=none overlap=true node [label="" shape=circle]'
_LEAST_SCALE = 0.61  # of the ranks that dot makes. Below it, the nodes are spread over the page.
_LOOSENESS = 2.3  # the page's area, to that of the boxes with their gaps
_LOOSENESS_A_BOX = 0.03  # A few boxes need less: from 0.9 up.
_GAP, _GAP_ON_AN_EDGE, _GAP_TO_A_LINE, _LEAST_GAP = 16.0, 27.0, 9.0, 7.5
_MOST_STRETCH = 1.5  # of one axis beyond the other
_ROUNDS, _LAST_ROUNDS = 50, 200
_ARROW, _ARC_GAP = 11.0, 12.0


@dataclass(frozen=True)
class _Edge:
    """An edge by the numbers of its boxes. The nodes come first, and then the labels."""

    tail: int
    head: int
    label: int | None
    colour: str

    @property
    def legs(self) -> list[tuple[int, int]]:
        """The segments that are drawn: to the label and on from it, or else the whole edge."""
        if self.label is None:
            return [(self.tail, self.head)]
        return [(self.tail, self.label), (self.label, self.head)]


def lay_out_named(graph: AGraph, engine: str, *, straight: bool) -> AGraph:
    """Give every node, label and edge of a named graph its final position."""
    nodes = graph.number_of_nodes()
    edges, ids = _add_labels(graph)
    graph.graph_attr.update(splines="none", overlap="true")
    stretch = _MOST_STRETCH
    if engine == "dot":
        _add_legs(graph, edges, ids)
        graph.graph_attr.update(rankdir="LR", ranksep="0.3", nodesep="0.09")
        graph.graph_attr.update(splines="line" if straight else "true", nslimit="20")
        graph.layout("dot")
        if scale(graph) < _LEAST_SCALE:
            stretch = math.inf
        elif not any(
            edge.tail == edge.head and edge.label for edge in edges
        ):  # Those come out flat.
            graph.graph_attr["rankdir"] = ""
            return graph
        graph.graph_attr.update(rankdir="", splines="none")
        boxes = [node_box(graph, name) for name in ids]
        places = np.array([box.centre for box in boxes[:nodes]])
    else:
        places = _arrange_nodes(nodes, edges, engine)
        for name in ids:
            graph.get_node(name).attr["pos"] = "0,0"
        graph.layout("nop")  # It measures the texts.
        boxes = [node_box(graph, name) for name in ids]
        _add_legs(graph, edges, ids)
    sizes = np.array([box.size for box in boxes])
    centres = _relax(places, sizes, edges, stretch)
    for name, centre in zip(ids, centres, strict=True):
        graph.get_node(name).attr["pos"] = format_point(centre)
    _route(graph, edges, ids, list(map(Box, centres.tolist(), sizes.tolist())), straight)
    return graph


def _add_labels(graph: AGraph) -> tuple[list[_Edge], list[str]]:
    """Remove the graph's edges, and add a box for each label. Equal labels share a colour.

    Returns the edges, and the Graphviz ids of all the boxes.
    """
    ids = [str(node) for node in range(graph.number_of_nodes())]
    edges, colours = [], {"": COLOURS[0]}
    for edge in graph.edges():
        text, label = edge.attr["xlabel"] or "", None
        colour = colours.setdefault(text, COLOURS[len(colours) % len(COLOURS)])
        if text:
            label = len(ids)
            ids.append(f"label{label}")
            graph.add_node(ids[-1], label=text, fontcolor=colour, **_LABEL)
        edges.append(_Edge(int(edge[0]), int(edge[1]), label, colour))
    for edge in edges:
        graph.delete_edge(edge.tail, edge.head)
    return edges, ids


def _add_legs(graph: AGraph, edges: list[_Edge], ids: list[str]) -> None:
    for index, edge in enumerate(edges):
        for leg, (tail, head) in enumerate(edge.legs):
            look = {"dir": "none"} if head == edge.label else {}
            graph.add_edge(ids[tail], ids[head], f"{index}.{leg}", color=edge.colour, **look)


def _arrange_nodes(nodes: int, edges: list[_Edge], engine: str) -> np.ndarray:
    """Return the engine's positions for the nodes alone, at any scale."""
    pairs = sorted({(min(e.tail, e.head), max(e.tail, e.head)) for e in edges if e.tail != e.head})
    lines = [*map(str, range(nodes)), *(f"{u} -- {v}" for u, v in pairs)]
    bare = AGraph(string=f"graph {{ {_BARE} {';'.join(lines)} }}")
    bare.layout(engine)
    places = np.array([node_box(bare, str(node)).centre for node in range(nodes)])
    bare.close()
    return places


def _relax(places: np.ndarray, sizes: np.ndarray, edges: list[_Edge], stretch: float) -> np.ndarray:
    """Push nodes and labels apart from the nodes' rough places, and return all their centres."""
    count, nodes = len(sizes), len(places)
    looseness = min(_LOOSENESS, 0.9 + _LOOSENESS_A_BOX * count)
    side = math.sqrt(looseness * ((sizes.real + _GAP) * (sizes.imag + 2 * _GAP)).sum())
    fits = [side / max(np.ptp(axis), 1) for axis in (places.real, places.imag)]
    across, down = (min(fit, min(fits) * stretch) for fit in fits)
    centres = np.zeros(count, complex)
    centres[:nodes] = places.real * across + 1j * places.imag * down
    centres[:nodes] += np.exp(2.4j * np.arange(nodes))  # No two may coincide.

    labelled = [edge for edge in edges if edge.label is not None]
    tails, heads = (np.array([e.legs[end][end] for e in labelled], int) for end in (0, 1))
    along, aside = _label_places(edges, labelled)

    def ideal() -> np.ndarray:
        chord = centres[heads] - centres[tails]
        heading = np.where(tails == heads, 1, np.sign(heads - tails) * chord / (abs(chord) + 1e-9))
        return np.asarray(centres[tails] + along * chord + aside * 1j * heading)

    legs = np.array([leg for e in edges for leg in e.legs if leg[0] != leg[1]], int).reshape(-1, 2)
    gaps = np.full((count, count), _GAP)
    gaps[nodes:, nodes:] = _GAP / 2
    gaps[legs[:, 0], legs[:, 1]] = gaps[legs[:, 1], legs[:, 0]] = _GAP_ON_AN_EDGE
    reach = (sizes[:, None] + sizes) / 2 + gaps * (1 + 1j)
    np.fill_diagonal(reach, 0)
    centres[nodes:] = ideal()
    for turn in range(_ROUNDS + _LAST_ROUNDS):
        push = _overlap_forces(centres, reach)
        if turn < _ROUNDS:
            pull = ideal() - centres[nodes:]
            push[nodes:] += 0.3 * pull
            push += _line_forces(centres, sizes, legs)
        elif abs(push).max() < 0.5:
            break
        centres += push
    # Whatever is still too close is parted by spreading the whole.
    first, second = np.triu_indices(count, 1)
    least = (sizes[first] + sizes[second]) / 2 + _LEAST_GAP * (1 + 1j)
    closest: float = _closeness(centres[first] - centres[second], least).min(initial=1)
    return centres / max(closest, 0.5)


def _label_places(edges: list[_Edge], labelled: list[_Edge]) -> tuple[np.ndarray, np.ndarray]:
    """Return how far along its edge each label goes, and how far to one side.

    A label keeps away from the busier end, and those of parallel edges and loops fan out.
    """
    degree = Counter(end for edge in edges for end in (edge.tail, edge.head))
    joining = Counter(frozenset((edge.tail, edge.head)) for edge in edges)
    seen: Counter[frozenset[int]] = Counter()
    along, aside = [], []
    for edge in labelled:
        pair = frozenset((edge.tail, edge.head))
        share = degree[edge.tail] / (degree[edge.tail] + degree[edge.head])
        along.append(0.5 + 0.25 * (share - 0.5))
        if len(pair) == 1:
            aside.append(55 * 1j ** (2 * seen[pair] + seen[pair] // 2) * (1 + seen[pair] // 4))
        else:
            aside.append(34 * (seen[pair] - (joining[pair] - 1) / 2))
        seen[pair] += 1
    return np.array(along), np.array(aside)


def _overlap_forces(centres: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Return a push for each box, away from the boxes that are too close to it."""
    offset = centres[:, None] - centres
    first, second = np.nonzero((abs(offset.real) < reach.real) & (abs(offset.imag) < reach.imag))
    offset, reach = offset[first, second] + 0.01 * np.sign(first - second), reach[first, second]
    step = offset * (1 / _closeness(offset, reach).clip(1e-6) - 1)
    push = np.zeros(len(centres), complex)
    np.add.at(push, first, 0.5 * step * np.minimum(1, 24 / (abs(step) + 1e-9)))
    return push


def _closeness(offset: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Return 1 where two boxes just touch, and less where they are closer."""
    return np.asarray(np.maximum(abs(offset.real) / reach.real, abs(offset.imag) / reach.imag))


def _line_forces(centres: np.ndarray, sizes: np.ndarray, legs: np.ndarray) -> np.ndarray:
    """Return a push for each box, which parts it from the lines that run through it."""
    starts, chords = centres[legs[:, 0]], centres[legs[:, 1]] - centres[legs[:, 0]]
    lengths = abs(chords) + 1e-9
    headings = chords / lengths
    local = (centres - starts[:, None]) * headings.conj()[:, None]
    span = np.outer(abs(headings.imag), sizes.real) + np.outer(abs(headings.real), sizes.imag)
    depth = span / 2 + _GAP_TO_A_LINE - abs(local.imag)
    leg, box = np.nonzero((depth > 0) & (local.real > 1) & (local.real < lengths[:, None] - 1))
    step = 0.25j * headings[leg] * np.copysign(depth[leg, box].clip(max=16), local.imag[leg, box])
    share = local.real[leg, box] / lengths[leg]
    push = np.zeros(len(centres), complex)
    np.add.at(push, box, step)
    np.add.at(push, legs[leg, 0], -step * (1 - share))
    np.add.at(push, legs[leg, 1], -step * share)
    return np.asarray(push * np.minimum(1, 10 / (abs(push) + 1e-9)))


def _route(
    graph: AGraph, edges: list[_Edge], ids: list[str], boxes: list[Box], straight: bool
) -> None:
    """Give each leg a curve from `EdgeRouter`, and let Graphviz route those that none fits."""
    boxed = [graph.get_node(name).attr["shape"] == "box" for name in ids]
    pen = float(graph.edge_attr["penwidth"])
    arrow = (_ARROW + 1.5 * pen) * graph.is_directed()
    router = EdgeRouter(boxes, boxed, arrow, gap=_ARC_GAP + pen)
    joining = Counter(frozenset(leg) for edge in edges for leg in edge.legs)
    for index, edge in enumerate(edges):
        for leg, (tail, head) in enumerate(edge.legs):
            shared = joining[frozenset((tail, head))] > 1
            curve = router.route(tail, head, shared=shared, arrow=head != edge.label)
            drawn = graph.get_edge(ids[tail], ids[head], f"{index}.{leg}")
            drawn.attr["pos"] = curve.format() if curve else ""
    graph.graph_attr.update(splines="line" if straight else "true", esep="+2", bb="")
    graph.graph_attr["nodesep"] = "0.3"  # the size of a loop
    graph.layout("nop2")
