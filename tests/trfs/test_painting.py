"""Version 2 paints its own pixels. Graphviz's, of the same layout, are the reference."""

import io
from itertools import product

import numpy as np
import pytest
from PIL import Image, ImageFilter
from pygraphviz import AGraph
from scipy.ndimage import maximum_filter, minimum_filter

from dynamictrf.trfs.names import NODE_STYLES, SHAPES
from dynamictrf.trfs.pictures.painting import can_paint, paint
from dynamictrf.trfs.pictures.rendering import to_png
from tests.support.shown_questions import QUESTIONS
from tests.trfs.test_named import OTTERS
from tests.trfs.test_named_pictures import question_of
from tests.trfs.test_pictures import laid_out

CLOSE = 80  # of 255, in any channel of any pixel. Pillow hints its letters, which makes up to 63.


def distance(painted, drawn):
    """Forgives a shift of a pixel, but not a missing line, dash, letter or colour."""
    graph = AGraph(string=painted)
    ours = paint(graph) if can_paint(graph) else Image.open(io.BytesIO(to_png(graph, 2)))
    theirs = Image.open(io.BytesIO(AGraph(string=drawn).draw(format="png", prog="nop2")))
    assert np.abs(np.subtract(ours.size, theirs.size)).max() <= 1
    both = (0, 0, *np.minimum(ours.size, theirs.size))
    first, second = (
        np.asarray(image.convert("RGB").crop(both).filter(ImageFilter.GaussianBlur(1.5)), int)
        for image in (ours, theirs)
    )
    return max(beyond(first, second), beyond(second, first))


def beyond(image, other):
    """How far a pixel lies outside the range of the other's nine at that place."""
    low, high = (extreme(other, (3, 3, 1)) for extreme in (minimum_filter, maximum_filter))
    return np.maximum(low - image, image - high).max()


@pytest.mark.parametrize(
    ("question", "trf"),
    [
        *(
            (QUESTIONS["max_flow"], f"neato:{shape}:{style}:2")
            for shape, style in product(SHAPES, NODE_STYLES)
        ),
        *((QUESTIONS["shortest_path"], f"dot:ellipse:filled:{width}") for width in (1, 4, 8)),
        *((QUESTIONS[task], "neato") for task in ("matching", "gnn", "node_classification")),
        (QUESTIONS["link_prediction"], "circo"),
        (OTTERS, "dot"),
        (question_of([('"x" {y}', "<b>/&amp;", "a/b")]), "neato"),
        (question_of([('a\\N "x" \\', "<b>/&amp;", "C:\\\\tmp")]), "neato"),
    ],
    ids=lambda value: getattr(value, "task", value),
)
def test_the_painters_pixels_are_close_to_graphvizs(question, trf):
    source = laid_out(question, trf).string()
    assert distance(source, source) < CLOSE


@pytest.mark.parametrize(
    ("old", "new"),
    [("style=dashed", "style=solid"), ("label=7", "label=4"), ("arrowsize=0.8", "arrowhead=none")],
)
def test_the_comparison_notices_a_wrong_detail(old, new):
    source = laid_out(QUESTIONS["max_flow"], "neato:box:dashed:2").string()
    assert old in source
    assert distance(source, source.replace(old, new)) > CLOSE
