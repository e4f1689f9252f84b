"""Routing edges for pictures of version 2: straight, or bent as little as clears the nodes.

Each edge is one cubic curve from a fixed grid of bends, which is much faster than Graphviz's search
for the shortest way round. Points are complex numbers.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from dynamictrf.trfs.pictures.geometry import Box, Curve

_CLEARANCE = 7.0  # points, between an edge and a node that it passes
_STEPS = np.array([0, 8, 16, 25, 35, 47, 61, 78, 98, 122, 150])
_OFFSETS = np.concatenate([_STEPS, -_STEPS[1:]])
# How far to the left of the chord each of the two inner control points lies. Gentle bends first.
_BENDS = np.array(
    sorted(
        ((a, b) for a in _OFFSETS for b in _OFFSETS),
        key=lambda bend: abs(bend[0]) + abs(bend[1]) + 0.7 * abs(bend[0] - bend[1]),
    ),
    dtype=float,
)
_GROUPS = (slice(0, 1), slice(1, 40), slice(40, None))
_AROUND_A_NODE = np.linspace(-1, 1, 9)
_ALONG = np.array([0.25, 0.5, 0.75])


class EdgeRouter:
    """Finds curves between placed nodes. `boxed` says which are boxes, and not ellipses."""

    def __init__(self, nodes: Sequence[Box], boxed: Sequence[bool], arrow: float, gap: float):
        self._nodes, self._boxed, self._arrow, self._gap = nodes, boxed, arrow, gap
        self._centres = np.array([node.centre for node in nodes])
        self._reach = np.array([node.size / 2 for node in nodes]) + _CLEARANCE * (1 + 1j)
        self._is_box = np.array(boxed)
        self._radii = np.where(
            self._is_box, abs(self._reach), np.maximum(self._reach.real, self._reach.imag)
        )
        low = complex(self._centres.real.min(), self._centres.imag.min())
        high = complex(self._centres.real.max(), self._centres.imag.max())
        self._middle = (low + high) / 2
        self._half_page = max((high - low).real, (high - low).imag) / 2 + self._radii.min() / 2
        self._taken: defaultdict[tuple[int, int], list[float]] = defaultdict(list)

    def route(self, tail: int, head: int, *, shared: bool, arrow: bool = True) -> Curve | None:
        """Return a curve between two nodes' outlines, or None if no bend clears the others.

        `shared` says that other edges join the same two nodes, so each must keep clear of the rest.
        """
        start, end = self._nodes[tail].centre, self._nodes[head].centre
        if start == end or (bend := self._bend(tail, head, shared)) is None:
            return None
        self._taken[tail, head].append(0.375 * sum(bend))
        self._taken[head, tail].append(-0.375 * sum(bend))
        chord = end - start
        left = 1j * chord / abs(chord)
        first, second = start + chord / 3 + bend[0] * left, end - chord / 3 + bend[1] * left

        def blossom(r: float, s: float, t: float) -> complex:
            a, b, c = start + r * (first - start), first + r * (second - first), second
            c += r * (end - second)
            a, b = a + s * (b - a), b + s * (c - b)
            return a + t * (b - a)

        t0 = _bisect(lambda t: self._contains(tail, blossom(t, t, t)), 0, 0.8)
        t1 = _bisect(lambda t: self._contains(head, blossom(t, t, t)), 1, t0)
        tip = blossom(t1, t1, t1) if self._arrow and arrow else None
        if tip is not None:
            t1 = _bisect(lambda t: abs(blossom(t, t, t) - tip) < self._arrow, t1, (t0 + t1) / 2)
        part = ((t0, t0, t0), (t0, t0, t1), (t0, t1, t1), (t1, t1, t1))
        return Curve(tuple(blossom(*ts) for ts in part), tip)

    def _bend(self, tail: int, head: int, shared: bool) -> list[float] | None:
        """Return the control points' offsets for the gentlest bend that fits, if one does."""
        start = self._nodes[tail].centre
        chord = self._nodes[head].centre - start
        length = abs(chord)
        local = (self._centres - start) * (length / chord)  # along the chord, and to its left
        between = (local.real > -self._radii) & (local.real < length + self._radii)
        between[[tail, head]] = False
        if not shared and not (between & (abs(local.imag) < self._radii)).any():
            return [0.0, 0.0]
        for group in _GROUPS:
            bends = _BENDS[group]
            bends = bends[abs(bends).max(axis=1) <= max(0.6 * length, 3 * self._gap)]
            middle = 0.375 * bends.sum(axis=1)
            for taken in self._taken[tail, head] or [-self._gap / 2] * shared:
                apart = abs(middle - taken) >= self._gap
                bends, middle = bends[apart], middle[apart]
            if not len(bends):
                continue
            off = _points(start, chord, bends, _ALONG) - self._middle
            fits = (np.maximum(abs(off.real), abs(off.imag)) <= self._half_page).all(axis=1)
            near = between & (abs(local.imag) < self._radii + 0.75 * abs(bends).max())
            ts = (local.real[near, None] + self._radii[near, None] * _AROUND_A_NODE) / length
            off = _points(start, chord, bends, ts.clip(0, 1)) - self._centres[near, None]
            reach = self._reach[near, None]
            x, y = (off.real / reach.real) ** 2, (off.imag / reach.imag) ** 2
            fits &= (np.where(self._is_box[near, None], np.maximum(x, y), x + y) >= 1).all((1, 2))
            if fits.any():
                return list(bends[fits.argmax()].tolist())
        return None

    def _contains(self, node: int, point: complex) -> bool:
        box = self._nodes[node]
        offset = 2 * (point - box.centre)
        x, y = abs(offset.real) / box.size.real, abs(offset.imag) / box.size.imag
        return (max(x, y) if self._boxed[node] else math.hypot(x, y)) < 1


def _points(start: complex, chord: complex, bends: np.ndarray, ts: np.ndarray) -> np.ndarray:
    """Return each bend's curve, as its points at the parameters `ts`."""
    weights = np.stack([3 * ts * (1 - ts) ** 2, 3 * ts**2 * (1 - ts)])
    aside = (bends @ weights.reshape(2, -1)).reshape(len(bends), *ts.shape)
    return np.asarray(start + chord * ts + aside * (1j * chord / abs(chord)))


def _bisect(holds: Callable[[float], bool], inside: float, outside: float) -> float:
    """Find the parameter between `inside` and `outside` at which `holds` stops being true."""
    for _ in range(10):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return outside
