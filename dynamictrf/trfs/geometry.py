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


def place_labels(
    curves: Sequence[Curve], sizes: Sequence[complex], nodes: Sequence[Box]
) -> list[tuple[Box, str]]:
    """A box and a colour for each curve, given the size of its label."""
    paths = [curve.points(_CELL) for curve in curves]
    edges_at: defaultdict[_Cell, list[int]] = defaultdict(list)
    for edge, path in enumerate(paths):
        for cell in {_cell(point) for point in path}:
            edges_at[cell].append(edge)

    cost: defaultdict[_Cell, float] = defaultdict(float)
    cost.update({cell: len(edges) for cell, edges in edges_at.items()})
    arrowheads = [
        Box((curve.arrow_tip + curve.controls[-1]) / 2, _ARROW_ROOM)
        for curve in curves
        if curve.arrow_tip is not None
    ]
    for box in [*nodes, *arrowheads]:
        for cell in box.cells():
            cost[cell] += _COVERING_A_LABEL

    boxes = {}
    # A short edge has the fewest places to choose from, so it chooses first.
    for edge in sorted(range(len(paths)), key=lambda edge: len(paths[edge])):
        boxes[edge] = _clearest(paths[edge], sizes[edge], cost)
        for cell in boxes[edge].cells():
            cost[cell] += _COVERING_A_LABEL
    placed = [boxes[edge] for edge in range(len(paths))]
    # Opposite arcs between close nodes have no room for two labels in a row.
    for first, second in combinations(range(len(placed)), 2):
        placed[first], placed[second] = _part(placed[first], placed[second])
    return list(zip(placed, _colours(placed, edges_at), strict=True))


def _clearest(path: Sequence[complex], size: complex, cost: dict[_Cell, float]) -> Box:
    def cost_at(index: int) -> float:
        covered = sum(cost.get(cell, 0) for cell in Box(path[index], size).cells())
        return covered + _AT_THE_END * abs(2 * index / len(path) - 1)

    return Box(path[min(range(0, len(path), 1 + len(path) // 40), key=cost_at)], size)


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
