"""A graph's schema as text: what someone must know to write a query on it."""

import json
from collections.abc import Collection, Iterable

import numpy as np

from dynamictrf.graph.graph import DESCRIPTION
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.linking import subjects
from dynamictrf.graph.names import words
from dynamictrf.graph.search import stems

MOST_RELATIONS, MOST_ATTRIBUTES, EXAMPLES = 40, 15, 2
_LONGEST_EXAMPLE, _LONGEST_KEY = 60, 200  # characters


class Schema:
    """Describes one graph's relations and attributes, at a size that does not grow with it.

    The text has no counts, and its examples are chosen by a hash of their names. So an edit of the
    graph seldom changes a prompt that holds it.
    """

    def __init__(self, index: GraphIndex, attributes: Collection[str] | None = None) -> None:
        """Describe only these `attributes` of nodes, or all of them if that is None."""
        self._index, graph, names = index, index.graph, index.linker.names.index
        hashes = np.empty_like(names.hashes)
        hashes[names.positions] = names.hashes
        order = np.lexsort((hashes[graph.heads] * np.uint64(3) + hashes[graph.tails], graph.labels))
        self._sizes = np.bincount(graph.labels, minlength=len(graph.relations))
        self._examples = [
            order[end - size : end][:EXAMPLES].tolist()
            for size, end in zip(self._sizes, self._sizes.cumsum(), strict=True)
        ]
        self._values: dict[str, list[str]] = {}
        keys = [key for key in graph.attributes if attributes is None or key in attributes]
        for key in [key for key in keys if key != DESCRIPTION][:MOST_ATTRIBUTES]:
            present = filter(None, graph.attributes[key].at(names.positions[:10_000]))
            self._values[key] = list(dict.fromkeys(present))[: EXAMPLES + 1]

    def text(self, question: str = "") -> str:
        """Return the schema. Of too many relations, those that suit `question` are listed."""
        graph, labels = self._index.graph, self._listed(question)
        lines = [
            "Relations, each with examples of its head -> tail:"
            if graph.directed
            else "Relations, which run both ways, each with examples of its two ends:"
        ]
        arrow = " -> " if graph.directed else " -- "
        for label in sorted(labels, key=graph.relations.__getitem__):
            triples = graph.triples(self._examples[label])
            examples = (_quoted(head) + arrow + _quoted(tail) for head, _, tail in triples)
            lines.append(_line(graph.relations[label], examples))
        if len(labels) < np.count_nonzero(self._sizes):
            lines.append("The graph has further relations, which are not listed.")
        if self._values:
            lines.append("Attributes of nodes, each with examples of its values:")
            lines += (_line(key, map(_quoted, values)) for key, values in self._values.items())
        return "\n".join(lines)

    def _listed(self, question: str) -> list[int]:
        """Choose the relations that the question speaks of, its nodes' own, then the commonest."""
        index, used = self._index, np.flatnonzero(self._sizes)
        if len(used) <= MOST_RELATIONS:
            return list(used.tolist())
        said = words(question)
        fit = index.relation_words.spoken(said, stems(said)).share[:-1].copy()
        nodes = [
            node for found in subjects(index.linker.mentions(question)) for node in found.nodes
        ]
        fit[np.unique(index.steps.available(np.array(nodes, np.int32)) // 2)] += 0.6
        return list(used[np.lexsort((-self._sizes[used], -fit[used]))][:MOST_RELATIONS].tolist())


def _line(key: str, examples: Iterable[str]) -> str:
    return f"- {_quoted(key, _LONGEST_KEY)}: {'; '.join(examples)}"


def _quoted(text: str, most: int = _LONGEST_EXAMPLE) -> str:
    """Write a text as a JSON string, as a query spells it, so that it can open no tag or line."""
    short = text if len(text) <= most else f"{text[:most]}..."
    return json.dumps(short, ensure_ascii=False).replace("<", "\\u003c")
