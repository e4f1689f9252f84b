"""The DOT source of a graph with names, relations and attributes. `named_layout` places it."""

import re
from collections.abc import Collection, Iterable
from functools import cached_property

from dynamictrf.trfs.escaping import in_markup, visible
from dynamictrf.trfs.names import Style
from dynamictrf.trfs.pictures import NAMED
from dynamictrf.trfs.shown import Graph, Link

DPI = 96
PAGE_PIXELS = 1024

_COLUMNS = {"dot": 30}  # Its ranks are columns, which lower boxes keep short.
_OTHER_COLUMNS, _LABEL_COLUMNS = 16, 18
_NAME_CHARACTERS, _LABEL_CHARACTERS, _ATTRIBUTE_CHARACTERS = 72, 48, 40
_WORDS = re.compile(r"[^ _/.-]*[ _/.-]*")
_ABOUT = ' color="#ff0000" fillcolor="#ffcccc" penwidth=3'


class NamedSource:
    """Writes the DOT source of one named graph, in any style."""

    def __init__(self, graph: Graph, about: Collection[int] = (), pixels: int = PAGE_PIXELS):
        self._graph, self._about, self._pixels = graph, about, pixels
        self._names = _shortened(graph.names or (), _NAME_CHARACTERS)
        self._relations = _shortened(filter(None, graph.relations or ()), _LABEL_CHARACTERS)
        rows = (f"{key}: {own[key]}" for _, own in graph.described() for key in own)
        self._rows = _shortened(rows, _ATTRIBUTE_CHARACTERS)

    @cached_property
    def shortened(self) -> list[str]:
        """The texts that a picture does not show whole."""
        tables = (self._names, self._relations, self._rows)
        return [text for table in tables for text, shown in table.items() if shown != _line(text)]

    @cached_property
    def text(self) -> str:
        """All that is written in the picture."""
        nodes = (row for node, own in self._graph.described() for row in self._caption(node, own))
        return "".join([*nodes, *map(self._label, self._graph.links)])

    def source(self, style: Style) -> str:
        graph, columns = self._graph, _COLUMNS.get(style.layout, _OTHER_COLUMNS)
        inches, link = f"{self._pixels / DPI:.3f}", "->" if graph.directed else "--"
        shape = "ellipse" if style.shape == "ellipse" else "box"  # A circle round a word is empty.
        lines = [
            "digraph {" if graph.directed else "graph {",
            f'graph [class={NAMED} bgcolor=white dpi={DPI} size="{inches},{inches}" '
            "outputorder=edgesfirst]",
            f'node [shape={shape} style={style.node_style} fillcolor="#ffffcc" margin="0.06,0.03" '
            'width=0.3 height=0.3 fontname="DejaVu Sans" fontsize=14]',
            f"edge [penwidth={style.width + 0.3} arrowsize=1.1]",
        ]
        for node, own in graph.described():
            name, *rows = self._caption(node, own)
            label = _wrapped(name, columns) + "".join(f"\\n{_wrapped(row, 24)}" for row in rows)
            lines.append(f'{node} [label="{label or " "}"{_ABOUT * (node in self._about)}]')
        for each in graph.links:
            label = _wrapped(self._label(each), _LABEL_COLUMNS)
            lines.append(f"{each.tail} {link} {each.head}" + f' [xlabel="{label}"]' * bool(label))
        return "\n".join([*lines, "}\n"])

    def _caption(self, node: int, own: dict[str, str]) -> list[str]:
        name = self._names[(self._graph.names or ())[node]]
        return [name, *(self._rows[f"{key}: {value}"] for key, value in own.items())]

    def _label(self, link: Link) -> str:
        if link.relation is None:
            return "" if link.weight is None else str(link.weight)
        return self._relations[link.relation] + f" ({link.weight})" * (link.weight is not None)


def _line(text: str) -> str:
    return visible(" ".join(text.split()))


def _shortened(texts: Iterable[str], most: int) -> dict[str, str]:
    """Map each text to its shown form, which loses its middle past `most` characters.

    Long texts often differ only at an end. Two that would look alike are both left whole.
    """
    whole = {text: _line(text) for text in texts}
    short = {
        text: line if len(line) <= most else f"{line[: most * 2 // 3 - 3]}...{line[-most // 3 :]}"
        for text, line in whole.items()
    }
    owners: dict[str, int] = {}
    for line in short.values():
        owners[line] = owners.get(line, 0) + 1
    return {text: line if owners[line] == 1 else whole[text] for text, line in short.items()}


def _wrapped(text: str, columns: int) -> str:
    """Break a text into escaped lines of about equal length, after spaces or joining signs."""
    width = len(text) / -(-len(text) // columns) + 3 if text else 0
    lines = [""]
    for word in _WORDS.findall(text):
        step = columns + 8 if word.isascii() or max(word) < "\u2e80" else columns // 2
        for start in range(0, len(word), step):
            piece = word[start : start + step]
            if len(lines[-1]) > 2 and (start or len((lines[-1] + piece).rstrip()) > width):
                lines.append("")
            lines[-1] += piece
    # Graphviz reads backslashes after entities, so an entity for one must be doubled too.
    return "\\n".join(in_markup(line.strip()).replace("&#92;", "\\\\") for line in lines)
