"""Building a listing from declared nodes and edges, and choosing the nodes' names."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from dynamictrf.console import counted
from dynamictrf.errors import UserError
from dynamictrf.readers.graphs.headings import words
from dynamictrf.readers.graphs.listing import Listing
from dynamictrf.readers.limits import check_cells, check_count
from dynamictrf.readers.text import clean, some

_NAME_KEYS = ("name", "Name", "label", "Label")
_OTHER_NAME_KEYS = ("title", "Title", "entity_name", "display_name", "displayName", "caption")
# Ids that tell a reader nothing: n0, node_12, GO:0008150, /m/02mjmr, hashes and UUIDs.
_PLACEHOLDER = re.compile(
    r"[A-Za-z_]{0,4}\d+|[a-z]|(?i:node|entity|ent|vertex|item|id|[nev])[-_:]\d+|[A-Z]+:\w*\d"
    r"|/[mg]/\w+|\S*(?<![^\W_])(?=[A-Za-z]*\d)(?:[\da-fA-F]{8,}|[A-Za-z\d]{20,})(?![^\W_])\S*"
    r"|[\da-f]{8}(?:-[\da-f]{4}){4}[\da-f]{8}|[\da-f]{12,}"
)


def as_text(value: object) -> str:
    """Spell a JSON value as a name. A list is spelled as networkx spells a tuple."""
    return f"({', '.join(map(as_text, value))})" if isinstance(value, list) else str(value).strip()


class Collector:
    """Builds the listing of a format that declares nodes and edges with their attributes."""

    def __init__(self, origin: str, *, verbatim: bool = False) -> None:
        """Start an empty graph. With `verbatim`, ids are the names just as they are given."""
        self.origin, self._verbatim = origin, verbatim
        self._cells = 0
        self._nodes: dict[str, dict[str, str]] = {}
        self._edges: list[tuple[str, str, Mapping[str, str], bool | None]] = []

    def node(self, key: str | None, attributes: Mapping[str, str]) -> None:
        """Declare a node, or add to its attributes."""
        if (key := self._key(key)) is None:
            raise UserError(f"{self.origin}: node {len(self._nodes) + 1} has no id. Give it one.")
        self._nodes.setdefault(key, {}).update(attributes)
        self._count(len(self._nodes), "nodes", attributes)

    def edge(
        self, u: str | None, v: str | None, values: Mapping[str, str], directed: bool | None
    ) -> None:
        """Add an edge. `directed` is None where the file does not say."""
        u, v = self._key(u), self._key(v)
        if u is None or v is None:
            raise UserError(
                f"{self.origin}: edge {len(self._edges) + 1} lacks a source or a target. Add it."
            )
        self._edges.append((u, v, values, directed))
        self._count(len(self._edges), "edges", values)

    def drop(self, keys: Iterable[str | None]) -> None:
        """Remove what only frames the drawing, such as a group, unless an edge ends at it."""
        if unused := set(map(self._key, keys)):
            unused -= {end for edge in self._edges for end in edge[:2]}
            self._nodes = {key: node for key, node in self._nodes.items() if key not in unused}

    def listing(self, directed: bool | None, *, opaque_ids: bool = False) -> Listing:
        """Return what was collected. `directed` counts only where the edges do not say.

        With `opaque_ids`, a tool made the ids up, so any label is a better name.
        """
        declared = len(self._nodes)
        for u, v, _, _ in self._edges:
            self._nodes.setdefault(u, {})
            self._nodes.setdefault(v, {})
        notes = []
        if declared and (strays := list(self._nodes)[declared:]):
            notes.append(f"Edges name {counted(len(strays), 'undeclared node')}: {some(strays)}.")
        if self._edges and self._edges[0][3] is not None:
            directed = any(edge[3] for edge in self._edges)
        two_way = (row for row, edge in enumerate(self._edges) if directed and not edge[3])
        number = {key: position for position, key in enumerate(self._nodes)}
        columns = self._keys([edge[2] for edge in self._edges])
        attributes = {
            key: tuple(node.get(key) for node in self._nodes.values())
            for key in self._keys(list(self._nodes.values()))
        }
        return Listing(
            origin=self.origin,
            names=list(self._nodes)
            if self._verbatim
            else node_names(self._nodes, made_up=opaque_ids),
            ends=[(number[u], number[v]) for u, v, _, _ in self._edges],
            values={key: [edge[2].get(key, "") for edge in self._edges] for key in columns},
            directed=directed,
            two_way=list(two_way),
            attributes=attributes | {"id": tuple(self._nodes)},
            notes=notes,
        )

    def _count(self, items: int, noun: str, values: Mapping[str, str]) -> None:
        """Check the limits. Defaults are copied, so a short file can hold very many values."""
        self._cells += len(values)
        check_count(items, noun, self.origin)
        check_cells(self._cells, self.origin)

    def _key(self, key: str | None) -> str | None:
        return key if key is None or self._verbatim else clean(key) or None

    def _keys(self, items: Sequence[Mapping[str, str]]) -> list[str]:
        keys = list(dict.fromkeys(key for item in items for key in item))
        check_cells(len(keys) * len(items), self.origin)
        return keys


def node_names(nodes: Mapping[str, Mapping[str, str]], *, made_up: bool) -> list[str]:
    """Name nodes by their labels where their ids say nothing, and otherwise by their ids.

    With `made_up`, the format says that a tool made the ids. Namesakes gain theirs: "Ann (12)".
    """
    ids = list(nodes)

    def labels(*keys: str) -> list[str]:
        found = (next(filter(None, map(node.get, keys)), "") for node in nodes.values())
        return [clean(label) or key for label, key in zip(found, ids, strict=True)]

    if made_up:
        names = labels("name", "Name", "title", "label", "Label", *_OTHER_NAME_KEYS, "id")
    elif all(map(_says_nothing, ids, labels(*_NAME_KEYS))):
        choices = {key: labels(key) for key in _NAME_KEYS + _OTHER_NAME_KEYS}
        counts = {key: len(set(each)) for key, each in choices.items() if each != ids}
        distinct = [key for key, count in counts.items() if count == len(ids)]
        # A label that most nodes share with another is a class, such as "Person".
        fair = [key for key, n in counts.items() if key.casefold() == "name" or 2 * n > len(ids)]
        names = next(map(choices.__getitem__, distinct + fair), ids)
    else:
        return ids
    uses = Counter(names)
    names = [n if uses[n] == 1 else f"{n} ({key})" for key, n in zip(ids, names, strict=True)]
    return names if len(set(names)) == len(names) else ids


def _says_nothing(key: str, label: str) -> bool:
    """Tell whether an id is a placeholder, or a code such as `person-17` for "Ida"."""
    if len(key) < 200 and _PLACEHOLDER.fullmatch(key):
        return True
    coded = " " not in key and any(map(str.isdigit, key))
    return coded and {word for word in words(key) if word.isalpha()}.isdisjoint(words(label))
