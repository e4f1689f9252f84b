"""The geometry of edges: their curves, and where each weight is written.

Graphviz puts a label beside the middle of its edge, which in a dense graph is beside ten others
too. Here it goes on the edge, at the clearest stretch, in a colour that nearby edges do not have.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
from pygraphviz import AGraph

POINTS_PER_INCH = 72
MARGINS = 8.0

# Dark enough to read as text, and in the palette that PNGs are saved with.
COLOURS = ("#000000", "#0033ff", "#cc0000", "#009900", "#cc00cc", "#cc6600", "#009999", "#663399")

_CELL = 3.0
_ARROW_ROOM = 6 + 6j
_COVERING_A_LABEL = 20.0  # a cell, where covering another edge costs 1 a cell
_AT_THE_END = 6.0
_MOST_SLIDE = 9.0

_Cell = tuple[int, int]


def parse_point(text: str) -> complex:
    x, y = text.split(",")
    return complex(float(x), float(y))


def format_point(point: complex) -> str:
    return f"{point.real:.2f},{point.imag:.2f}"


@dataclass(frozen=True)
class Curve:
    controls: tuple[complex, ...]
    arrow_tip: complex | None

    @classmethod
    def parse(cls, pos: str) -> Self:
        words = pos.replace("\\\n", "").split()
        tip = parse_point(words.pop(0)[2:]) if words[0].startswith("e,") else None
        return cls(tuple(map(parse_point, words)), tip)

    def format(self) -> str:
        tip = [] if self.arrow_tip is None else [f"e,{format_point(self.arrow_tip)}"]
        return " ".join([*tip, *map(format_point, self.controls)])

    def points(self, step: float) -> list[complex]:
        """Points along the line, about `step` apart, up to the arrowhead."""
        points = [self.controls[0]]
        for start in range(0, len(self.controls) - 3, 3):
            a, b, c, d = self.controls[start : start + 4]
            count = math.ceil((abs(b - a) + abs(c - b) + abs(d - c)) / step)
            for index in range(1, count + 1):
                t = index / count
                s = 1 - t
                points.append(s * s * (s * a + 3 * t * b) + t * t * (3 * s * c + t * d))
        return points

    def shifted(self, distance: float) -> Self:
        """The same curve, moved to its own left."""
        chain = [*self.controls, *([] if self.arrow_tip is None else [self.arrow_tip])]
        moved = []
        for index, point in enumerate(chain):
            heading = chain[min(index + 2, len(chain) - 1)] - chain[max(index - 2, 0)]
            moved.append(point + 1j * distance * heading / (abs(heading) or 1))
        count = len(self.controls)
        return type(self)(tuple(moved[:count]), None if self.arrow_tip is None else moved[-1])


@dataclass(frozen=True)
class Box:
    centre: complex
    size: complex

    def cells(self) -> Iterator[_Cell]:
        left, bottom = _cell(self.centre - self.size / 2)
        right, top = _cell(self.centre + self.size / 2)
        return ((x, y) for x in range(left, right + 1) for y in range(bottom, top + 1))


def node_box(graph: AGraph, node: str) -> Box:
    attributes = graph.get_node(node).attr
    inches = complex(float(attributes["width"]), float(attributes["height"]))
    return Box(parse_point(attributes["pos"]), inches * POINTS_PER_INCH)


def scale(graph: AGraph) -> float:
    """How much a graph that has been laid out must shrink to fit its page; at most 1."""
    left, bottom, right, top = map(float, graph.graph_attr["bb"].replace(",", " ").split())
    return min(1, page_points(graph) / (max(right - left, top - bottom) + MARGINS))


def page_points(graph: AGraph) -> float:
    return parse_point(graph.graph_attr["size"]).real * POINTS_PER_INCH


def place_labels(
    curves: Sequence[Curve], sizes: Sequence[complex], nodes: Sequence[Box]
) -> list[tuple[Box, str]]:
    """A box and a colour for each curve, given the size of its label."""
    paths = [curve.points(_CELL) for curve in curves]
    edges_at: defaultdict[_Cell, list[int]] = defaultdict(list)
    for edge, path in enumerate(paths):
        for cell in {_cell(point) for point in path}:
            edges_at[cell].append(edge)

    arrowheads = [
        Box((curve.arrow_tip + curve.controls[-1]) / 2, _ARROW_ROOM)
        for curve in curves
        if curve.arrow_tip is not None
    ]
    cost = _Cover(edges_at, reach=max(abs(size) for size in [*sizes, _ARROW_ROOM]))
    for box in [*nodes, *arrowheads]:
        cost.add(box)
    boxes = {}
    # A short edge has the fewest places to choose from, so it chooses first.
    for edge in sorted(range(len(paths)), key=lambda edge: len(paths[edge])):
        boxes[edge] = cost.clearest(paths[edge], sizes[edge])
        cost.add(boxes[edge])
    placed = [boxes[edge] for edge in range(len(paths))]
    # Opposite arcs between close nodes have no room for two labels in a row.
    for first, second in combinations(range(len(placed)), 2):
        if abs(placed[first].centre - placed[second].centre) <= cost.reach:
            placed[first], placed[second] = _part(placed[first], placed[second])
    return list(zip(placed, _colours(placed, edges_at), strict=True))


class _Cover:
    """What it costs to cover each cell. No label is longer than `reach`."""

    def __init__(self, edges_at: dict[_Cell, list[int]], reach: float) -> None:
        self.reach = reach
        cells, margin = np.array(list(edges_at)), int(reach / _CELL) + 2
        self._corner = cells.min(axis=0) - margin
        self._cost = np.zeros(cells.max(axis=0) - self._corner + margin)
        self._cost[tuple((cells - self._corner).T)] = list(map(len, edges_at.values()))

    def add(self, box: Box) -> None:
        left, bottom = (_cell(box.centre - box.size / 2) - self._corner).clip(0)
        right, top = (_cell(box.centre + box.size / 2) - self._corner + 1).clip(0)
        self._cost[left:right, bottom:top] += _COVERING_A_LABEL

    def clearest(self, path: Sequence[complex], size: complex) -> Box:
        step = 1 + len(path) // 40
        centres = np.array(path[::step])
        spans = []
        for part, corner in zip((np.real, np.imag), self._corner, strict=True):
            low, high = (part(centres + side * size / 2) // _CELL - corner for side in (-1, 1))
            cells = low[:, None].astype(int) + np.arange(int((high - low).max()) + 1)
            spans.append((cells, cells <= high[:, None]))
        (xs, in_x), (ys, in_y) = spans
        costs = self._cost[xs[:, :, None], ys[:, None]] * (in_x[:, :, None] & in_y[:, None])
        along = np.arange(0, len(path), step)
        total = costs.sum(axis=(1, 2)) + _AT_THE_END * abs(2 * along / len(path) - 1)
        return Box(path[along[total.argmin()]], size)


def _part(first: Box, second: Box) -> tuple[Box, Box]:
    """Slide two labels off each other, by so little that each stays on its own line."""
    offset, reach = second.centre - first.centre, (first.size + second.size) / 2
    across, down = reach.real - abs(offset.real), reach.imag - abs(offset.imag)
    if across < 0 or down < 0:
        return first, second
    if across < down:
        step = complex(math.copysign(min(across + 1, _MOST_SLIDE) / 2, offset.real), 0)
    else:
        step = complex(0, math.copysign(min(down + 1, _MOST_SLIDE) / 2, offset.imag))
    return Box(first.centre - step, first.size), Box(second.centre + step, second.size)


def _colours(labels: Sequence[Box], edges_at: dict[_Cell, list[int]]) -> list[str]:
    """Greedily part the edges that run together, or that pass by each other's labels."""
    closeness: list[Counter[int]] = [Counter() for _ in labels]
    for edges in edges_at.values():
        for edge in edges:
            closeness[edge].update(edges)
    for edge, label in enumerate(labels):
        for cell in Box(label.centre, label.size * 1.5).cells():
            for other in edges_at.get(cell, ()):
                closeness[edge][other] += 5
                closeness[other][edge] += 5

    colours: list[str] = []
    for edge, others in enumerate(closeness):
        clashes = dict.fromkeys(COLOURS, 0)
        for other, weight in others.items():
            if other < edge:
                clashes[colours[other]] += weight
        turn = edge % len(COLOURS)
        colours.append(min(COLOURS[turn:] + COLOURS[:turn], key=clashes.__getitem__))
    return colours


def _cell(point: complex) -> _Cell:
    return int(point.real // _CELL), int(point.imag // _CELL)
