"""A picture as DOT source. The source is its identity, so a change here needs a new version.

Versions 1 and 2 share their source, and differ in how `rendering` draws it.
"""

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

from dynamictrf.console import printable
from dynamictrf.digest import digest
from dynamictrf.problems import OWN, problem_of
from dynamictrf.problems.base import Marks
from dynamictrf.question import Edge, Question, SmallGraph
from dynamictrf.trfs.names import Style
from dynamictrf.trfs.pictures.fonts import font_obstacle
from dynamictrf.trfs.pictures.named_source import NamedSource
from dynamictrf.trfs.shown import Graph
from dynamictrf.trfs.texts.forms import edge_writer

PICTURES_VERSION = 2

# Past these, labels and lines no longer fit the page.
MAX_PICTURE_NODES = 60
MAX_PICTURE_EDGES = 300
MAX_PICTURE_WEIGHTS = 120
MAX_NAMED_NODES = 40
MAX_NAMED_EDGES = 50
MAX_NAMED_CHARACTERS = 1600

_PAGE_INCHES = 8
_NAMED_PAGE_INCHES = 20  # Names take more room than numbers, and are for people to read.
_NODE_INCHES = 0.4
_FONT = "DejaVu Sans"
_NAME_COLUMNS, _NAME_LINES = 18, 4

_HOST = 'shape=box color="#0033cc" fillcolor="#99ccff"'
_TARGET = 'color="#ff0000" penwidth=4'
_CLASS_FILLS = (
    "#99ccff", "#ffcc99", "#99ff99", "#ffff99", "#cc99ff", "#99ffff", "#ffccff", "#cccc66",
)  # fmt: skip

# Left to itself, Graphviz lets nodes overlap and runs edges through them.
_PAGE = {
    "bgcolor": "white",
    "dpi": "128",
    "outputorder": "edgesfirst",
    "overlap": "vpsc",
    "sep": "+12",
    "splines": "true",
    "esep": "+8",
}


@dataclass(frozen=True)
class Picture:
    """A picture that can be drawn: its DOT source, layout engine and version."""

    source: str
    engine: str
    version: int = 1

    @cached_property
    def identity(self) -> str:
        """The digest that stands for it in cache keys. fdp and sfdp never repeat a PNG."""
        version = None if self.version == 1 else self.version
        return digest({"source": self.source, "engine": self.engine, "version": version})


@dataclass(frozen=True)
class PictureSource:
    """Makes the pictures of one graph in any style, from its DOT statements."""

    graph: Graph
    statements: str
    node_inches: float | None  # None: as large as each label needs

    def picture(self, style: Style, version: int = PICTURES_VERSION) -> Picture:
        graph = self.graph
        crowded = len(graph.edges) > graph.nodes or graph.hosts is not None
        frame = _frame(
            style, graph.directed, graph.weighted, self.node_inches, self._page_inches, crowded
        )
        return Picture(f"{frame}{self.statements}}}\n", style.layout, version)

    @cached_property
    def _page_inches(self) -> int:
        """The page's side. A small graph gets a small one, which costs fewer tokens."""
        graph = self.graph
        for_nodes = math.sqrt(graph.nodes) * (self.node_inches or 0.8) * 3.3
        for_edges = math.sqrt(len(graph.edges)) * (1.4 if graph.weighted else 0.9)
        largest = _PAGE_INCHES if self.node_inches else _NAMED_PAGE_INCHES
        return min(largest, math.ceil(max(for_nodes, for_edges, 1)))


def picture_obstacle(question: Question) -> str | None:
    """Say why no picture of this question can be sent, or return None if one can."""
    nodes, edges = question.nodes, len(question.edges)
    if question.graph.names:
        most_nodes, most_edges = MAX_NAMED_NODES, MAX_NAMED_EDGES
    else:
        weighted = any(len(edge) == 3 for edge in question.edges[:1])
        most_nodes = MAX_PICTURE_NODES
        most_edges = MAX_PICTURE_WEIGHTS if weighted else MAX_PICTURE_EDGES
    if nodes > most_nodes or edges > most_edges:
        return (
            f"Pictures are ruled out: one shows up to {most_nodes} "
            f"{'named ' * bool(question.graph.names)}nodes and {most_edges} edges, "
            f"and this graph has {nodes:,} and {edges:,}."
        )
    text = (
        NamedSource(Graph.of(question, problem_of(question))).text if question.graph.names else ""
    )
    if len(text) > MAX_NAMED_CHARACTERS:
        return (
            f"Pictures are ruled out: one shows up to {MAX_NAMED_CHARACTERS:,} characters of "
            f"names, labels and attributes, and this graph has {len(text):,}."
        )
    obstacle = font_obstacle(text)
    return obstacle and f"Pictures are ruled out: {obstacle}"


def sketch(graph: Graph, marks: Marks) -> PictureSource:
    """Write the DOT statements of a numbered graph, with what the problem marks on its nodes."""
    attributes: list[list[str]] = [[] for _ in range(graph.nodes)]
    captions = marks.captions
    for node, caption in captions.items():
        attributes[node].append(f'label=<<b>{node}</b><br/><font point-size="13">{caption}</font>>')
    for node, label in marks.classes.items():
        attributes[node].append(f'fillcolor="{_CLASS_FILLS[label % len(_CLASS_FILLS)]}"')
    for node in range(graph.hosts or 0):
        attributes[node].append(_HOST)
    for node in marks.outlined:
        attributes[node].append(_TARGET)
    if captions:
        attributes = [
            each if node in captions else [f"label=<<b>{node}</b>>", *each]
            for node, each in enumerate(attributes)
        ]
    inches = 0.85 if captions else _NODE_INCHES if graph.nodes <= 100 else 0.6
    return PictureSource(graph, _statements(graph, map(" ".join, attributes)), inches)


# An experiment keeps the version that it started with.
SKETCHES = {1: sketch, 2: sketch}


def named_picture(
    names: Sequence[str], edges: Iterable[Edge], style: Style, *, directed: bool
) -> Picture:
    """Return a picture of any graph, with `names[i]` as the label of node i."""
    graph = Graph.of(Question("", SmallGraph(len(names), tuple(edges), directed=directed)), OWN)
    statements = _statements(graph, (f"label={_quoted(name)}" for name in names))
    if all(len(name) <= 2 and name.isdigit() for name in names):
        return PictureSource(graph, statements, _NODE_INCHES).picture(style)
    if style.shape == "circle":  # A circle round a word is mostly empty.
        style = replace(style, shape="ellipse")
    return PictureSource(graph, statements, None).picture(style)


def _statements(graph: Graph, attributes: Iterable[str]) -> str:
    """Write a DOT line for each node and edge. The graphviz package is slower at this."""
    link = "->" if graph.directed else "--"
    lines = [f"{node} [{each}]\n" if each else f"{node}\n" for node, each in enumerate(attributes)]
    weight = ' [xlabel="{w}"]' if graph.weighted else ""
    lines += map(edge_writer(f"{{u}} {link} {{v}}{weight}\n"), graph.edges)
    return "".join(lines)


def _quoted(name: str) -> str:
    """Quote a name for DOT, so that nothing in it is read as an escape, entity or markup."""
    from graphviz import nohtml, quoting

    text = printable(" ".join(name.split())).encode(errors="replace").decode()
    lines = textwrap.wrap(text, _NAME_COLUMNS)
    if len(lines) > _NAME_LINES:  # Long names often differ only at the end.
        lines = [*lines[: _NAME_LINES - 1], f"...{text[-_NAME_COLUMNS:]}"]
    plain = [line.replace("\\", "\\\\").replace("&", "&amp;") for line in lines]
    return str(quoting.quote(nohtml("\\n".join(plain))))


@cache
def _frame(
    style: Style,
    directed: bool,
    weighted: bool,
    node_inches: float | None,
    page_inches: int,
    crowded: bool,
) -> str:
    """Return a source's opening: its graph, node and edge attributes."""
    import graphviz

    page = _PAGE | {"size": f"{page_inches},{page_inches}"}
    if weighted:  # The shortest edge must hold a weight and an arrowhead.
        page |= {"sep": "+18", "esep": "+10", "nodesep": "0.35"}
    if style.layout == "dot":
        side = max(page_inches, _PAGE_INCHES)  # dot takes only the room that it needs.
        page |= {"size": f"{side},{side}", "ranksep": "0.55" if weighted else "0.4"}
        if crowded:  # Ranks make long thin pictures. A square one gives the edges room.
            page["ratio"] = "1"
    node = {"shape": style.shape, "style": style.node_style, "fillcolor": "#cccccc"}
    node |= {"fontname": _FONT, "fontsize": "16"}
    if node_inches is None:
        node |= {"margin": "0.04", "width": "0.4", "height": "0.4", "fontsize": "14"}
    else:
        width = node_inches * (1.4 if style.shape == "ellipse" else 1)
        node |= {"fixedsize": "true", "width": f"{width:.2f}", "height": f"{node_inches:.2f}"}
    edge = {"penwidth": str(style.width), "fontname": _FONT, "fontsize": "13"}
    edge |= {"arrowsize": "0.8"}
    kind = graphviz.Digraph if directed else graphviz.Graph
    *lines, _closing = kind(graph_attr=page, node_attr=node, edge_attr=edge)
    # The package's own indentation is no part of a picture's identity.
    return "".join(f"{' '.join(line.split())}\n" for line in lines)
