"""The geometry of edges: their curves, and where each weight is written.

Graphviz puts a label beside the middle of its edge, which in a dense graph is beside ten others
too. Here it goes on the edge, at the clearest stretch, in a colour that nearby edges do not have.
Points and sizes are complex numbers.
"""

import math
from collections.abc import Sequence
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
_ARROWHEAD_SIZE = 6 + 6j
_COVER_COST = 20.0  # a cell, where covering another edge costs 1 a cell
_NEAR_LABEL_COST = 5.0  # a cell, where running with another edge counts 1
_OFF_CENTRE_COST = 6.0
_MOST_SLIDE = 9.0


def parse_point(text: str) -> complex:
    x, y = text.split(",")
    return complex(float(x), float(y))


def format_point(point: complex) -> str:
    return f"{point.real:.2f},{point.imag:.2f}"


@dataclass(frozen=True)
class Curve:
    """A chain of cubic Bézier curves, as in the `pos` attribute of a Graphviz edge."""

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

    def points(self, step: float) -> np.ndarray:
        """Return points along the curve, about `step` apart, up to the arrowhead."""
        pieces = [np.array(self.controls[:1])]
        for start in range(0, len(self.controls) - 3, 3):
            a, b, c, d = self.controls[start : start + 4]
            count = math.ceil((abs(b - a) + abs(c - b) + abs(d - c)) / step)
            t = np.arange(1, count + 1) / count
            s = 1 - t
            pieces.append(s * s * (s * a + 3 * t * b) + t * t * (3 * s * c + t * d))
        return np.concatenate(pieces)

    def shifted(self, distance: float) -> Self:
        """Return the same curve, moved `distance` to its own left."""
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


def node_box(graph: AGraph, node: str) -> Box:
    attributes = graph.get_node(node).attr
    inches = complex(float(attributes["width"]), float(attributes["height"]))
    return Box(parse_point(attributes["pos"]), inches * POINTS_PER_INCH)


def scale(graph: AGraph) -> float:
    """Return the factor, at most 1, by which a laid-out graph must shrink to fit its page."""
    left, bottom, right, top = map(float, graph.graph_attr["bb"].replace(",", " ").split())
    return min(1, page_points(graph) / (max(right - left, top - bottom) + MARGINS))


def page_points(graph: AGraph) -> float:
    return parse_point(graph.graph_attr["size"]).real * POINTS_PER_INCH


def place_labels(
    curves: Sequence[Curve], sizes: Sequence[complex], nodes: Sequence[Box]
) -> list[tuple[Box, str]]:
    """Choose a place and a colour for each curve's label, given the label's size."""
    paths = [curve.points(_CELL) for curve in curves]
    arrowheads = [
        Box((curve.arrow_tip + curve.controls[-1]) / 2, _ARROWHEAD_SIZE)
        for curve in curves
        if curve.arrow_tip is not None
    ]
    reach = max(abs(size) for size in [*sizes, _ARROWHEAD_SIZE])
    grid = _Grid(paths, reach)
    for box in [*nodes, *arrowheads]:
        grid.cover(box)
    boxes = {}
    # A short edge has the fewest places to choose from, so it chooses first.
    for edge in sorted(range(len(paths)), key=lambda edge: len(paths[edge])):
        boxes[edge] = grid.clearest(paths[edge], sizes[edge])
        grid.cover(boxes[edge])
    placed = [boxes[edge] for edge in range(len(paths))]
    # Opposite arcs between close nodes have no room for two labels in a row.
    for first, second in combinations(range(len(placed)), 2):
        if abs(placed[first].centre - placed[second].centre) <= reach:
            placed[first], placed[second] = _separate(placed[first], placed[second])
    return list(zip(placed, _colours(grid.closeness(placed)), strict=True))


class _Grid:
    """Square cells over the page: the edges that cross each, and the cost of covering it.

    No label is longer than `reach`.
    """

    def __init__(self, paths: Sequence[np.ndarray], reach: float) -> None:
        points, margin = np.concatenate(paths), int(reach / _CELL) + 2
        xs, ys = (points.real // _CELL).astype(int), (points.imag // _CELL).astype(int)
        self._left, self._bottom = int(xs.min()) - margin, int(ys.min()) - margin
        width, height = int(xs.max()) - self._left + margin, int(ys.max()) - self._bottom + margin
        cells = (xs - self._left) * height + ys - self._bottom
        edges = np.repeat(np.arange(len(paths)), list(map(len, paths)))
        self._cells, self._edges = np.divmod(np.unique(cells * len(paths) + edges), len(paths))
        counts = np.bincount(self._cells, minlength=width * height)
        self._starts = np.concatenate([[0], counts.cumsum()])  # each cell's place in `_edges`
        self._cost = counts.reshape(width, height).astype(float)

    def cover(self, box: Box) -> None:
        self._cost[self._under(box)] += _COVER_COST

    def clearest(self, path: np.ndarray, size: complex) -> Box:
        """Return the place on the path where a label covers least, preferring the middle."""
        along = np.arange(0, len(path), 1 + len(path) // 40)
        low, high = path[along] - size / 2, path[along] + size / 2
        corners = (np.array([low.real, high.real, low.imag, high.imag]) // _CELL).astype(int)
        left, right = corners[:2, :, None] - self._left
        bottom, top = corners[2:, :, None] - self._bottom
        xs = left + np.arange((right - left).max() + 1)
        ys = bottom + np.arange((top - bottom).max() + 1)
        inside = (xs <= right)[:, :, None] & (ys <= top)[:, None]
        costs = (self._cost[xs[:, :, None], ys[:, None]] * inside).sum(axis=(1, 2))
        total = costs + _OFF_CENTRE_COST * abs(2 * along / len(path) - 1)
        return Box(complex(path[along[total.argmin()]]), size)

    def closeness(self, labels: Sequence[Box]) -> np.ndarray:
        """Score each pair of edges by how far they run together or near each other's labels."""
        count, height = len(labels), self._cost.shape[1]
        close = np.zeros((count, count))
        for apart in range(1, np.diff(self._starts).max()):
            together = np.flatnonzero(self._cells[apart:] == self._cells[:-apart])
            np.add.at(close, (self._edges[together], self._edges[together + apart]), 1.0)
        for edge, label in enumerate(labels):
            xs, ys = self._under(Box(label.centre, label.size * 1.5))
            columns = np.arange(xs.start, xs.stop) * height
            spans = map(slice, self._starts[columns + ys.start], self._starts[columns + ys.stop])
            nearby = np.concatenate([self._edges[:0], *(self._edges[span] for span in spans)])
            close[edge] += _NEAR_LABEL_COST * np.bincount(nearby, minlength=count)
        return close + close.T

    def _under(self, box: Box) -> tuple[slice, slice]:
        """Return the ranges of cells that a box covers."""

        def span(low: float, high: float, origin: int, length: int) -> slice:
            ends = int(low // _CELL) - origin, int(high // _CELL) - origin + 1
            return slice(*(min(max(end, 0), length) for end in ends))

        low, high = box.centre - box.size / 2, box.centre + box.size / 2
        width, height = self._cost.shape
        return (
            span(low.real, high.real, self._left, width),
            span(low.imag, high.imag, self._bottom, height),
        )


def _separate(first: Box, second: Box) -> tuple[Box, Box]:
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


def _colours(closeness: np.ndarray) -> list[str]:
    """Greedily give each edge the colour that those close to it have least."""
    chosen = np.zeros(len(closeness), int)
    for edge, others in enumerate(closeness):
        clashes = np.bincount(chosen[:edge], others[:edge], len(COLOURS)).tolist()
        turn = edge % len(COLOURS)
        chosen[edge] = min([*range(turn, len(COLOURS)), *range(turn)], key=clashes.__getitem__)
    return [COLOURS[number] for number in chosen]
