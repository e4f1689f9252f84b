"""From DOT source to a PNG, in this process. Everything else goes through `drawing`."""

import io

from PIL import Image
from pygraphviz import AGraph

from dynamictrf.trfs.fonts import our_fonts

with our_fonts():
    AGraph(string='graph { 0 [fontname="DejaVu Sans"] }').draw(format="png", prog="dot")


def lay_out(source: str, engine: str, *, straight: bool = False) -> AGraph:
    graph = AGraph(string=source)
    if straight:
        graph.graph_attr["splines"] = "line"
    graph.layout(engine)
    return graph


def to_png(graph: AGraph) -> bytes:
    image = Image.open(io.BytesIO(graph.draw(format="png", prog="nop2"))).convert("RGB")
    file = io.BytesIO()
    image.convert("P", dither=Image.Dither.NONE).save(file, "PNG")
    return file.getvalue()
