"""Turning DOT source into a PNG, in this process. Other code draws through `drawing`."""

import io
import math
from collections import Counter
from collections.abc import Sequence

from PIL import Image
from pygraphviz import AGraph, Edge

from dynamictrf.trfs.pictures import NAMED
from dynamictrf.trfs.pictures.edge_paths import EdgeRouter
from dynamictrf.trfs.pictures.fonts import our_fonts
from dynamictrf.trfs.pictures.geometry import (
    MARGINS,
    POINTS_PER_INCH,
    Curve,
    format_point,
    node_box,
    page_points,
    place_labels,
    scale,
)
from dynamictrf.trfs.pictures.named_layout import lay_out_named

_DIGIT_WIDTH = 0.64  # of the font size, in DejaVu Sans
_ARC_GAP = 7.0
_LABEL_GAP = 6.0
_ARROW = 8.0
_DENSE_EDGES = {"dot": 60, "circo": 50}
_DENSEST_EDGES = 150
_THINNEST = 4  # to 1
_LEAST_SCALE = 0.62
_DENSE_DOT_SCALE = 0.65  # Its long edges swing out past the nodes, and need room too.
_SPACE_PER_EDGE = 55.0  # points
_SPACE_PER_NODE = 3.0  # node widths
_MOST_STRETCH = 1.5  # of one axis beyond the other


def lay_out(source: str, engine: str, *, straight: bool = False, version: int = 1) -> AGraph:
    """Give every node, edge and weight its final position."""
    graph = AGraph(string=source)
    if graph.graph_attr.get("class") == NAMED:
        return lay_out_named(graph, engine, straight=straight)
    weights = {edge: label for edge in graph.edges() if (label := edge.attr["xlabel"])}
    for edge in weights:
        # We place these ourselves. Left on, they also crash Graphviz's second pass.
        edge.attr["xlabel"] = ""
    quick, splines = version >= 2, "line" if straight else "true"
    overlap, squared = graph.graph_attr["overlap"], graph.graph_attr.get("ratio")
    dense = quick and graph.number_of_edges() > _DENSE_EDGES.get(engine, math.inf)
    # Overlaps are removed last: on a cramped layout that would pack the nodes into rows.
    own_edges = engine == "dot" and not dense
    graph.graph_attr.update(splines=splines if own_edges else "none", overlap="true")
    if dense and engine == "circo":
        _place_on_circles(graph)
    else:
        if dense:
            _limit_dots_effort(graph)
        graph.layout(engine)
    graph.graph_attr["ratio"] = ""  # It is applied now, and must not be again.
    # dot gives each long edge a lane of its own, which would shrink a dense graph to specks.
    respread = not own_edges or (squared and scale(graph) < _LEAST_SCALE)
    if respread:
        least = _DENSE_DOT_SCALE if dense and engine == "dot" else _LEAST_SCALE
        _fill_the_page(graph, len(weights), math.inf if engine == "dot" else _MOST_STRETCH, least)
        graph.graph_attr.update(splines="none" if quick else splines, overlap=overlap)
        graph.layout("nop")
        graph.graph_attr["overlap"] = "true"
    if respread and quick:
        _route_edges(graph, splines, weights)
    elif graph.is_directed():
        _separate_opposite_arcs(graph, graph.edges())
    if weights:
        _write_weights(graph, weights)
    return graph


def to_png(graph: AGraph, version: int = 1) -> bytes:
    """Rasterise a graph that has been laid out, and encode it with a palette.

    The 216 web colours include all of ours, and keep the file small.
    """
    image = _pixels(graph, version).convert("P", dither=Image.Dither.NONE)
    # A chain of nodes makes a sliver, which a model's resizing would smear.
    width, height = (max(side, max(image.size) // _THINNEST) for side in image.size)
    page = Image.new("RGB", (1, 1), "white").convert("P").resize((width, height))
    page.paste(image, ((width - image.width) // 2, (height - image.height) // 2))
    file = io.BytesIO()
    page.save(file, "PNG", compress_level=4 if version >= 2 else 6)
    return file.getvalue()


def _pixels(graph: AGraph, version: int) -> Image.Image:
    if version >= 2:
        from dynamictrf.trfs.pictures.painting import can_paint, paint

        if can_paint(graph):
            return paint(graph)
    return Image.open(io.BytesIO(graph.draw(format="png", prog="nop2"))).convert("RGB")


def _fill_the_page(graph: AGraph, weights: int, most_stretch: float, least_scale: float) -> None:
    """Spread the nodes before edges are routed. Graphviz does so only for connected graphs."""
    boxes = {node: node_box(graph, node) for node in graph.nodes()}
    widest = max((box.size.real for box in boxes.values()), default=0)
    # A busy graph spreads past the page and is shrunk to fit, which gives finer nodes and lines.
    wanted = max(
        _SPACE_PER_EDGE * math.sqrt(graph.number_of_edges() + 2 * weights),
        _SPACE_PER_NODE * widest * math.sqrt(len(boxes)),
    )
    span = min(max(wanted, page_points(graph)), page_points(graph) / least_scale) - widest - MARGINS
    xs = [box.centre.real for box in boxes.values()] or [0]
    ys = [box.centre.imag for box in boxes.values()] or [0]
    fits = [span / max(max(axis) - min(axis), 1) for axis in (xs, ys)]
    across, down = (min(fit, min(fits) * most_stretch) for fit in fits)
    for (node, _), x, y in zip(boxes.items(), xs, ys, strict=True):
        node.attr["pos"] = format_point(complex(x * across, y * down))
    graph.graph_attr.update(bb="")


def _limit_dots_effort(graph: AGraph) -> None:
    """Cut dot's iterations on a dense graph, where they go into edge lanes that we do not use."""
    graph.graph_attr["mclimit"] = "0.1"
    if graph.number_of_edges() > _DENSEST_EDGES:
        graph.graph_attr["nslimit"] = "1"


def _place_on_circles(graph: AGraph) -> None:
    """Place a dense graph's nodes by running circo on two of its spanning forests.

    On the whole graph, circo takes seconds to save a few of thousands of crossings. Two breadth-
    first forests keep the graph's biconnected components, so circo finds the same circles.
    """
    skeleton = AGraph(string=graph.string())
    kept = _two_forests(skeleton)
    for tail, head, key in skeleton.edges(keys=True):
        if frozenset((tail, head)) not in kept:
            skeleton.delete_edge(tail, head, key)
    skeleton.layout("circo")
    for node in graph.nodes():
        placed = skeleton.get_node(node).attr
        node.attr.update({name: placed[name] for name in ("pos", "width", "height")})
    skeleton.close()


def _two_forests(graph: AGraph) -> set[frozenset[str]]:
    """Return the edges of two breadth-first spanning forests that share no edge."""
    around = {node: graph.neighbors(node) for node in graph.nodes()}
    kept: set[frozenset[str]] = set()
    for _ in range(2):
        seen: set[str] = set()
        for root in around:
            queue = [] if root in seen else [root]
            seen.add(root)
            for node in queue:
                for other in around[node]:
                    if other not in seen and frozenset((node, other)) not in kept:
                        seen.add(other)
                        kept.add(frozenset((node, other)))
                        queue.append(other)
    return kept


def _route_edges(graph: AGraph, splines: str, labels: dict[Edge, str]) -> None:
    """Give each edge a curve from `EdgeRouter`, and let Graphviz route those that none fits."""
    nodes, edges = graph.nodes(), graph.edges()
    if not edges:
        return
    number = {node: index for index, node in enumerate(nodes)}
    pen = float(graph.edge_attr["penwidth"])
    router = EdgeRouter(
        [node_box(graph, node) for node in nodes],
        [node.attr["shape"] == "box" for node in nodes],
        arrow=(_ARROW + 1.5 * pen) * graph.is_directed(),
        gap=_ARC_GAP + pen + _LABEL_GAP * bool(labels),
    )
    joining, left = Counter(map(frozenset, edges)), []
    for edge in edges:
        curve = router.route(number[edge[0]], number[edge[1]], shared=joining[frozenset(edge)] > 1)
        edge.attr["pos"] = curve.format() if curve else ""
        left += [] if curve else [edge]
    graph.graph_attr.update(splines=splines, bb="")
    if left:
        graph.layout("nop2")
        if graph.is_directed():
            _separate_opposite_arcs(graph, left)


def _separate_opposite_arcs(graph: AGraph, edges: Sequence[Edge]) -> None:
    """Move two opposite arcs apart where they lie on one line.

    Graphviz separates straight ones itself, but not those that bend round a node.
    """
    gap = _ARC_GAP + float(graph.edge_attr["penwidth"])
    for edge in edges:
        tail, head = edge
        if tail < head and graph.has_edge(head, tail):
            back = graph.get_edge(head, tail)
            curves = [Curve.parse(arc.attr["pos"]) for arc in (edge, back)]
            there, home = (curve.points(2) for curve in curves)
            middle = there[len(there) // 2]
            if abs(home - middle).min() < gap / 2:
                for arc, curve in zip((edge, back), curves, strict=True):
                    arc.attr["pos"] = curve.shifted(gap / 2).format()


def _write_weights(graph: AGraph, weights: dict[Edge, str]) -> None:
    """Write each weight on its edge, as a white node that Graphviz draws over the edges."""
    height = float(graph.edge_attr["fontsize"])
    labels = place_labels(
        [Curve.parse(edge.attr["pos"]) for edge in weights],
        [complex(_DIGIT_WIDTH * height * len(text) + 1, height) for text in weights.values()],
        [node_box(graph, node) for node in graph.nodes()],
    )
    for index, (edge, (box, colour)) in enumerate(zip(weights, labels, strict=True)):
        edge.attr["color"] = colour
        graph.add_node(
            f"weight{index}",
            label=weights[edge],
            pos=format_point(box.centre),
            width=box.size.real / POINTS_PER_INCH,
            height=box.size.imag / POINTS_PER_INCH,
            shape="none",
            fixedsize="shape",
            style="filled",
            fillcolor="white",
            fontcolor=colour,
            fontsize=height,
        )


with our_fonts():
    AGraph(string='graph { 0 [fontname="DejaVu Sans"] }').draw(format="png", prog="dot")
