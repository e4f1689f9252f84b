"""A parser of Graphviz's DOT language.

Graphviz's own has no limits, writes to stderr and keeps state after an error, so it would need a
child process. Starting one takes some fifty times as long as parsing a small file here.
"""

import html
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, product

from dynamictrf.errors import UserError
from dynamictrf.readers.graphs.arrows import DEPENDS_ON
from dynamictrf.readers.graphs.collector import Collector
from dynamictrf.readers.graphs.listing import Listing
from dynamictrf.readers.limits import MAX_DEPTH, check_count, too_deep
from dynamictrf.readers.text import quoted

_TOKEN = re.compile(
    r"(?P<skip>\s+|//[^\n]*|#[^\n]*|/\*.*?(?:\*/|\Z))"
    r'|"(?P<text>(?:[^"\\]|\\.)*+)"|(?P<sign>--|->)'
    r"|(?P<word>-?(?:\.\d+|\d+(?:\.\d*)?)(?!\w)|[\w\x80-\U0010ffff]+)|.",
    re.DOTALL,
)
_KEYWORDS = frozenset({"strict", "graph", "digraph", "subgraph", "node", "edge"})
# Graphviz's attributes of an edge's look and place. `dot` adds some when it lays a graph out.
_STYLE = re.compile(
    r"penwidth|font\w+|arrow\w+|minlen|(fill)?color|colorscheme|label[a-z]+|(head_|tail_|x)?lp|pos"
    r"|style|dir|constraint|decorate|l(head|tail)|same(head|tail)|(head|tail)(port|clip)|tooltip"
    r"|layer|class|id|URL|href|_\w*draw_"
)
_RESOURCE = re.compile(r"(?:module\.[^.]+\.)*(?:data\.)?[a-z][a-z0-9]*_\w+\.[\w-]+(?:\[.*\])?")
_PACKAGE = re.compile(r"\S+ (?:v?\d+(?:\.\w+)+\S*|\(missing\))")  # pipdeptree's label
_REQUIREMENT = re.compile(r"any|(?:[<>=!~]=|[<>^~]) ?\d.*")
_ID, _END = "a name", "the end of the file"


def _tokens(text: str) -> Iterator[tuple[str, str, int]]:
    """Yield each token's kind, value and offset. A keyword or a sign is its own kind."""
    at = 0
    while found := _TOKEN.match(text, at):
        start, at = at, found.end()
        if found["text"] is not None:
            yield _ID, found["text"].replace("\\\n", "").replace('\\"', '"'), start
        elif found["word"] and found[0].lower() not in _KEYWORDS:
            yield _ID, found[0], start
        elif found[0] == "<":
            depth = 1
            for bracket in re.compile("[<>]").finditer(text, at):
                depth, at = depth + (1 if bracket[0] == "<" else -1), bracket.end()
                if depth == 0:
                    break
            plain = html.unescape(re.sub("<[^<>]*>", " ", text[start + 1 : at - 1]))
            yield "<" if depth else _ID, " ".join(plain.split()), start
        elif not found["skip"]:
            yield found[0].lower(), found[0], start
    while True:
        yield _END, "", len(text)


@dataclass
class _Scope:
    """A graph or subgraph. One that is opened again still has its nodes and defaults."""

    defaults: dict[str, ChainMap[str, str]]
    nodes: dict[str, None] = field(default_factory=dict)
    named: dict[str, "_Scope"] = field(default_factory=dict)

    def inner(self, name: str | None) -> "_Scope":
        new = _Scope({kind: values.new_child() for kind, values in self.defaults.items()})
        return new if name is None else self.named.setdefault(name, new)


class _Parser:
    def __init__(self, text: str, origin: str) -> None:
        self.text, self.origin = text, origin
        self.tokens = _tokens(text)
        self.kind, self.value, self.at = next(self.tokens)
        self.collector = Collector(origin)
        self.seen: set[str] = set()
        self.directed = self.cmake = False

    def graph(self) -> Listing:
        self.accept("strict")
        self.directed = self.accept("digraph")
        if not self.directed:
            self.expect("graph")
        self.accept(_ID)
        self.block(_Scope({kind: ChainMap() for kind in ("node", "edge", "graph")}), None, 1)
        self.expect(_END)
        listing = self.collector.listing(self.directed)
        if self.directed and (self.cmake or _lists_dependencies(listing, self.text)):
            return replace(listing, names=_resource_names(listing.names), arrow=DEPENDS_ON)
        return listing

    def block(self, outer: _Scope, name: str | None, depth: int) -> list[str]:
        if depth > MAX_DEPTH:
            raise too_deep(self.origin)
        scope = outer.inner(name)
        if name == "clusterLegend" and "legendNode0" in self.text:  # CMake's key to its shapes
            self.cmake, collector = True, self.collector
            self.collector = Collector(self.origin)
            self.block(scope, None, depth + 1)
            self.collector = collector
            return []
        self.expect("{")
        while not self.accept("}"):
            if (kind := self.kind) in scope.defaults:
                self.expect(kind)
                scope.defaults[kind] |= self.attributes()
            elif not self.accept(";"):
                self.statement(scope, depth)
        outer.nodes |= scope.nodes
        return list(scope.nodes)

    def statement(self, scope: _Scope, depth: int) -> None:
        groups = [self.nodes(scope, depth)]
        while self.kind in ("--", "->"):
            self.expect("->" if self.directed else "--")
            groups.append(self.nodes(scope, depth))
        given = self.attributes()
        if len(groups) == 1:
            for node in groups[0]:
                self.collector.node(node, _shown(given, node))
            return
        values = {**scope.defaults["edge"], **given}
        heading = values.get("dir")
        values = _shown({k: v for k, v in values.items() if not _STYLE.fullmatch(k)}, "")
        one_way = self.directed and heading not in ("both", "none")
        for tails, heads in pairwise(groups):
            check_count(len(tails) * len(heads), "edges", self.origin)
            for u, v in product(tails, heads):
                ends = (v, u) if one_way and heading == "back" else (u, v)
                self.collector.edge(*ends, values, one_way)

    def nodes(self, scope: _Scope, depth: int) -> list[str]:
        name = self.name() if self.accept("subgraph") and self.kind == _ID else None
        if self.kind == "{":
            return self.block(scope, name, depth + 1)
        names = [self.name()]
        if self.accept("="):  # an attribute of the graph
            self.name()
            return []
        while self.kind in (":", ","):
            if self.accept(":"):  # a port
                self.name()
            else:
                self.expect(",")
                names.append(self.name())
        for name in names:
            scope.nodes[name] = None
            if name not in self.seen:
                self.seen.add(name)
                self.collector.node(name, _shown(scope.defaults["node"], name))
        return names

    def attributes(self) -> dict[str, str]:
        values = {}
        while self.accept("["):
            while not self.accept("]"):
                key = self.name()
                self.expect("=")
                values[key] = self.name().strip()
                if self.kind in (",", ";"):
                    self.expect(self.kind)
        return values

    def name(self) -> str:
        parts = [self.expect(_ID)]
        while self.accept("+"):
            parts.append(self.expect(_ID))
        return "".join(parts)

    def accept(self, kind: str) -> bool:
        if self.kind != kind:
            return False
        self.kind, self.value, self.at = next(self.tokens)
        return True

    def expect(self, kind: str) -> str:
        value = self.value
        if not self.accept(kind):
            line = self.text.count("\n", 0, self.at) + 1
            wanted = kind if kind in (_ID, _END) else repr(kind)
            found = _END if self.kind == _END else quoted(value)
            raise UserError(f"{self.origin}, line {line}: DOT needs {wanted} here, not {found}.")
        return value


def _shown(attributes: Mapping[str, str], node: str) -> dict[str, str]:
    """Spell a label as Graphviz shows it, on one line."""
    if "label" not in attributes:
        return dict(attributes)
    label = re.sub(r"\\[nlr]", " ", attributes["label"]).replace("\\N", node)
    return {**attributes, "label": label.strip()}


def _lists_dependencies(listing: Listing, text: str) -> bool:
    """Tell whether terraform, pipdeptree or apt wrote the file."""
    opening = text[:2000]
    leftwards = re.search(r'rankdir\s*=\s*"?RL', opening)
    if '"[root] ' in opening or (leftwards and all(map(_RESOURCE.fullmatch, listing.names))):
        return True
    if re.match(r'\s*digraph packages \{\s+concentrate=true;\s+size="30,40"', text):
        return True
    nodes, edges = listing.attributes.get("label"), listing.values.get("label")
    versioned = nodes and all(_PACKAGE.fullmatch(label or "") for label in nodes)
    return bool(versioned and edges and all(_REQUIREMENT.fullmatch(e) for e in edges if e))


def _resource_names(names: Sequence[str]) -> Sequence[str]:
    """Shorten terraform's `[root] aws_vpc.main (expand)` to `aws_vpc.main`."""
    plain = [name.removeprefix("[root] ").removesuffix(" (expand)") for name in names]
    return plain if len(set(plain)) == len(plain) else names


def read_dot(text: str, origin: str) -> Listing:
    """Read a graph in Graphviz's DOT language."""
    return _Parser(text, origin).graph()
