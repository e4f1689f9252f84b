"""An edge as Graphviz gives it: a chain of cubic Bézier curves. A point is a complex number."""

import math
from dataclasses import dataclass
from typing import Self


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
