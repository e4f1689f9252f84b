"""Rasterising pictures of version 2, from Graphviz's list of drawing operations.

Graphviz gives pixels only as a full-colour PNG, which takes as long to pack and unpack as the
layout takes. So its shapes go to matplotlib's rasteriser, and its text to Pillow's.
"""

from functools import cache, lru_cache
from typing import Any

import numpy as np
import orjson
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.path import Path
from matplotlib.transforms import Affine2D
from PIL import Image, ImageDraw, ImageFont
from pygraphviz import AGraph

from dynamictrf.trfs.pictures.fonts import font_folder
from dynamictrf.trfs.pictures.geometry import parse_point

_PAD = 4.0  # points, as Graphviz has it
_DASHES = {"dashed": [6.0, 6.0], "dotted": [2.0, 6.0]}
_BOLD = 1  # a flag of the "t" operation
# Clockwise from the right, as Graphviz goes, so that dashes fall in the same places.
_CIRCLE = Path.unit_circle().transformed(Affine2D.from_values(0, -1, -1, 0, 0, 0))


def can_paint(graph: AGraph) -> bool:
    """Return whether `paint` can write this graph's labels.

    Other scripts than ASCII need Graphviz's text shaping, and its list of operations garbles a text
    with a backslash.
    """
    labels = (node.attr["label"] or "" for node in graph.nodes())
    return all(label.isascii() and "\\\\" not in label for label in labels)


def paint(graph: AGraph) -> Image.Image:
    """Rasterise a graph that has been laid out."""
    drawn = orjson.loads(graph.draw(format="json", prog="nop2"))
    left, bottom, right, top = map(float, drawn["bb"].split(","))
    width, height = right - left + 2 * _PAD, top - bottom + 2 * _PAD
    shrink = min(1, 72 * parse_point(drawn["size"]).real / max(width, height))
    canvas = _Canvas(width, height, shrink * float(drawn["dpi"]) / 72, left - _PAD, bottom - _PAD)
    nodes = drawn.get("objects", [])
    for item in [*drawn.get("edges", []), *nodes]:
        canvas.draw_shapes(item.get("_draw_", []))
        canvas.draw_shapes(item.get("_hdraw_", []))
    image = canvas.image()
    for node in nodes:
        canvas.write(image, node.get("_ldraw_", []))
    return image


class _Canvas:
    """Carries out Graphviz's xdot operations, whose coordinates are in points."""

    def __init__(self, width: float, height: float, zoom: float, left: float, bottom: float):
        self._size = round(width * zoom), round(height * zoom)
        self._zoom, self._left, self._bottom = zoom, left, bottom
        self._to_pixels = Affine2D().translate(-left, -bottom).scale(zoom)
        renderer: Any = RendererAgg  # It has no types.
        self._renderer = renderer(*self._size, 72 * zoom)
        np.asarray(self._renderer.buffer_rgba()).fill(255)

    def draw_shapes(self, operations: list[dict[str, Any]]) -> None:
        if not operations:
            return
        pen, fill = self._renderer.new_gc(), None
        pen.set_snap(False)
        for step in operations:
            match step["op"]:
                case "c":
                    pen.set_foreground(_colour(step["color"]), isRGBA=True)
                case "C":
                    fill = _colour(step["color"])
                case "S" if step["style"].startswith("setlinewidth"):
                    pen.set_linewidth(float(step["style"].partition("(")[2].rstrip(")")))
                case "S" if step["style"] == "bold":
                    pen.set_linewidth(2)
                case "S":
                    pen.set_dashes(0, _DASHES.get(step["style"]))
                case op:
                    face = fill if op in "EP" else None
                    self._renderer.draw_path(pen, _path(step), self._to_pixels, face)

    def image(self) -> Image.Image:
        pixels = self._renderer.buffer_rgba()
        return Image.frombytes("RGB", self._size, pixels, "raw", "RGBX")

    def write(self, image: Image.Image, operations: list[dict[str, Any]]) -> None:
        """Draw the text operations onto the image."""
        size, colour, bold = 14.0, "#000000", False
        for step in operations:
            match step["op"]:
                case "F":
                    size = step["size"]
                case "c":
                    colour = step["color"]
                case "t":
                    bold = bool(step["fontchar"] & _BOLD)
                case "T":
                    x, y = step["pt"]
                    x += step["width"] * {"l": 0.5, "c": 0, "r": -0.5}[step["align"]]
                    mask, across, down = _text(step["text"], round(4 * size * self._zoom), bold)
                    x, y = (x - self._left) * self._zoom, (y - self._bottom) * self._zoom
                    image.paste(colour, (round(x + across), round(image.height - y + down)), mask)


def _path(step: dict[str, Any]) -> Path:
    """Turn an ellipse, polygon, polyline or spline operation into a path."""
    if "rect" in step:
        x, y, across, down = step["rect"]
        return Path(np.asarray(_CIRCLE.vertices) * (across, down) + (x, y), _CIRCLE.codes)
    points = step["points"]
    if step["op"] in "Pp":
        return Path([*points, points[0]], closed=True)
    kind = Path.LINETO if step["op"] == "L" else Path.CURVE4
    return Path(points, [Path.MOVETO, *[kind] * (len(points) - 1)])


@cache
def _colour(name: str) -> tuple[float, float, float, float]:
    return to_rgba(name)


@lru_cache(maxsize=4096)
def _text(text: str, quarter_pixels: int, bold: bool) -> tuple[Image.Image, float, float]:
    """Return a line's mask, and the offset of its corner from the middle of its baseline."""
    font = _font(quarter_pixels, bold)
    left, top, right, bottom = font.getbbox(text, anchor="ms")
    mask = Image.new("L", (int(right - left) + 1, int(bottom - top) + 1))
    ImageDraw.Draw(mask).text((-left, -top), text, 255, font, anchor="ms")
    return mask, left, top


@cache
def _font(quarter_pixels: int, bold: bool) -> ImageFont.FreeTypeFont:
    file = font_folder() / ("DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf")
    return ImageFont.truetype(file, quarter_pixels / 4, layout_engine=ImageFont.Layout.BASIC)
