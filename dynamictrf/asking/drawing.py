"""The `draw` command: a user's graph in any TRF, or a sheet of the paper's eight."""

import asyncio
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from dynamictrf.console import printable
from dynamictrf.errors import UserError
from dynamictrf.graph.graph import Graph, plain_weight
from dynamictrf.problems import OWN
from dynamictrf.question import Edge, Question, SmallGraph
from dynamictrf.readers.rows import replacing
from dynamictrf.trfs.names import PAPER_TRFS, Style, parse_trf
from dynamictrf.trfs.pictures.drawing import Drawer
from dynamictrf.trfs.pictures.fonts import font_obstacle, fonts_for
from dynamictrf.trfs.pictures.named_source import NamedSource
from dynamictrf.trfs.pictures.source import (
    PICTURES_VERSION,
    Picture,
    named_picture,
    picture_obstacle,
)
from dynamictrf.trfs.prompts import Presenter
from dynamictrf.trfs.shown import Graph as ShownGraph
from dynamictrf.trfs.texts.forms import TEXTS, TextForm

ALL = "all"
MAX_MATRIX_NODES = 3000
# A person can zoom in, so a drawing may be fuller than a picture that a model is sent.
MAX_DRAWN_NODES, MAX_DRAWN_EDGES = 300, 1000
MAX_DRAWN_RELATIONS, _RELATIONS_PIXELS = 300, 2560
_PANEL_INCHES, _COLUMNS = 6, 3
_PANEL_LINES, _PANEL_COLUMNS = 70, 130


class _Drawing:
    """One graph, ready to be written in any TRF."""

    def __init__(self, graph: Graph, texts: Mapping[str, TextForm]) -> None:
        self._texts = texts
        self._directed = graph.directed
        self._named = _as_question(graph)
        self._names = self._named.graph.names or ()
        self._question = (
            self._named if self._named.graph.relations else self._named.with_graph(names=None)
        )

    def crowded(self) -> bool:
        """Tell whether `ask` would rule the pictures out."""
        return picture_obstacle(self._question) is not None

    def text(self, form: str) -> str:
        """Write a text form as a model reads it. One that numbers the nodes gets a legend."""
        if form == "matrix" and self._question.nodes > MAX_MATRIX_NODES:
            raise UserError(
                f"A matrix holds up to {MAX_MATRIX_NODES:,} nodes, and this graph has "
                f"{self._question.nodes:,}. Use --trf list."
            )
        legend = self.legend(form)
        named = not legend and self.legend()
        text = Presenter(texts=self._texts).describe(self._named if named else self._question, form)
        return f"{text.text}\n\n{legend}\n" if legend else f"{text.text}\n"

    def legend(self, form: str = "set") -> str:
        """Return the list of each number's name, or nothing if `form` shows the names itself.

        The paper's texts and plug-ins' texts number the nodes, unless the edges have labels.
        """
        names = self._names
        if (form in TEXTS and form not in PAPER_TRFS) or self._question.graph.relations:
            return ""
        if all(name == str(n) for n, name in enumerate(names)):
            return ""
        rows = (f"{n} = {printable(' '.join(name.split()))}" for n, name in enumerate(names))
        return "\n".join(["The nodes:", *rows])

    def pictures(self, styles: Sequence[Style]) -> list[bytes]:
        nodes, edges = self._question.nodes, len(self._question.edges)
        labelled = bool(self._question.graph.relations)
        most = MAX_DRAWN_RELATIONS if labelled else MAX_DRAWN_EDGES
        if nodes > MAX_DRAWN_NODES or edges > most:
            raise UserError(
                f"A drawing holds up to {MAX_DRAWN_NODES:,} nodes and {most:,} "
                f"{'labelled ' * labelled}edges, and this graph has {nodes:,} and {edges:,}. "
                f"Use --trf list or --trf set{', or --relation none' * labelled}."
            )
        return asyncio.run(self._draw(styles))

    async def _draw(self, styles: Sequence[Style]) -> list[bytes]:
        drawer = Drawer(workers=1)
        try:
            return [await drawer.draw(self._picture(style)) for style in styles]
        finally:
            await drawer.close()

    def _picture(self, style: Style) -> Picture:
        if not self._question.graph.relations:
            return named_picture(self._names, self._named.edges, style, directed=self._directed)
        named = NamedSource(ShownGraph.of(self._question, OWN), pixels=_RELATIONS_PIXELS)
        return Picture(named.source(style), style.layout, PICTURES_VERSION)

    def sheet(self, trfs: Sequence[str]) -> bytes:
        """Return a PNG with a panel for each picture and text of these TRFs."""
        forms = [parse_trf(trf, tuple(self._texts)) for trf in trfs]
        styles = [form.style for form in forms if form.style]
        panels: dict[str, bytes | str] = dict(
            zip([style.layout for style in styles], self.pictures(styles), strict=True)
        )
        legend = ""
        for text in filter(None, (form.text for form in forms)):
            legend = self.legend(text)
            panels[text] = self.text(text).removesuffix(f"{legend}\n")
        return _lay_out(panels | {"names": legend} if legend else panels)


def _is_labelled(graph: Graph) -> bool:
    return graph.labels_stated and any(graph.relations)


def _as_question(graph: Graph) -> Question:
    """Return the whole graph as a question. Unlabelled nodes that are numbers sort by value."""
    names, order = list(graph.names), list(range(graph.node_count))
    if not _is_labelled(graph) and all(map(str.isdecimal, names)):
        order.sort(key=lambda node: (len(names[node]), names[node]))
    place = {node: at for at, node in enumerate(order)}
    ends = zip(graph.heads.tolist(), graph.tails.tolist(), strict=True)
    pairs = [(place[u], place[v]) for u, v in ends]
    edges: Sequence[Edge] = pairs
    if graph.weights is not None:
        weights = map(plain_weight, graph.weights.tolist())
        edges = [(u, v, weight) for (u, v), weight in zip(pairs, weights, strict=True)]
    labels = tuple(graph.relations[label] or None for label in graph.labels.tolist())
    return Question(
        "",
        SmallGraph(
            len(graph.names),
            tuple(edges),
            directed=graph.directed,
            names=tuple(names[node] for node in order),
            relations=labels if _is_labelled(graph) else None,
        ),
        "",
    )


def write_trf(
    graph: Graph, trf: str, output: Path, texts: Mapping[str, TextForm] = TEXTS
) -> list[str]:
    """Write a graph to a file in one TRF, or in `ALL`. Return notes for the user."""
    form, drawing = None if trf == ALL else parse_trf(trf, tuple(texts)), _Drawing(graph, texts)
    pictured = form is None or form.style is not None
    if pictured != (output.suffix.lower() == ".png") and output.suffix:
        kind, suffix = ("a picture", ".png") if pictured else ("text", ".txt")
        raise UserError(f"--trf {trf} is {kind}. Write it with -o {output.with_suffix(suffix)}")
    if form is None or (form.style and form.text):
        content = drawing.sheet(PAPER_TRFS if form is None else [trf])
    elif form.style:
        content = drawing.pictures([form.style])[0]
    else:
        content = drawing.text(trf).encode()
    with replacing(output) as draft:
        draft.write_bytes(content)
    ask = "`ask --names`" if _is_labelled(graph) else "`ask`"
    crowded = f"This graph is crowded for a picture, so {ask} would show it as text."
    return [crowded] if pictured and drawing.crowded() else []


def _lay_out(panels: dict[str, bytes | str]) -> bytes:
    """Arrange titled pictures and texts in a grid, as a PNG."""
    import textwrap

    from matplotlib.figure import Figure
    from matplotlib.font_manager import FontProperties, fontManager
    from PIL import Image

    written = "".join(content for content in panels.values() if isinstance(content, str))
    if obstacle := font_obstacle(written):
        raise UserError(f"This sheet cannot be drawn: {obstacle}")
    families = ["DejaVu Sans Mono"]
    for file in filter(None, dict.fromkeys(fonts_for(written).values())):
        fontManager.addfont(file)
        families.append(FontProperties(fname=file).get_name())
    rows = -(-len(panels) // _COLUMNS)
    columns = min(_COLUMNS, len(panels))
    figure = Figure(figsize=(columns * _PANEL_INCHES, rows * _PANEL_INCHES), dpi=128)
    figure.subplots_adjust(0.02, 0.02, 0.98, 1 - 0.08 / rows, 0.06, 0.12)
    for position, (title, content) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, position)
        axes.set_axis_off()
        box = axes.get_position()
        figure.text(box.x0, box.y1 + 0.012 / rows, title, size=18, weight="bold", va="bottom")
        if isinstance(content, bytes):
            axes.imshow(Image.open(io.BytesIO(content)).convert("RGB"), interpolation="lanczos")
            continue
        lines = content.strip().split("\n")
        width = min(_PANEL_COLUMNS, max([52, *map(len, lines[2:])]))
        lines = [part for line in lines for part in textwrap.wrap(line, width)]
        if len(lines) > _PANEL_LINES:
            lines[_PANEL_LINES - 1 :] = [f"... and {len(lines) - _PANEL_LINES + 1:,} more lines"]
        size = min(12, 650 / width, 310 / len(lines))
        axes.text(0, 0.98, "\n".join(lines), family=families, size=size, va="top", parse_math=False)
    png = io.BytesIO()
    figure.savefig(png, format="png")
    return png.getvalue()
