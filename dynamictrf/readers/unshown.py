"""Noticing that a question asks for values which the file has and its prompt would not."""

import re
from collections.abc import Collection

from dynamictrf.graph.graph import DESCRIPTION, Graph
from dynamictrf.graph.linking import relation_words
from dynamictrf.graph.names import STOP_WORDS, words
from dynamictrf.graph.search import stems
from dynamictrf.readers.text import quoted

_NAMES_A_NODE = frozenset({"id", "name", "label", "title"})
_ASKS_FOR_AN_AMOUNT = re.compile(r"(?i)\bhow (much|long|far)\b|\b(cheap|expensive|fast|slow|quick)")


def why_unanswerable(
    graph: Graph, text: str, names: Collection[str], attributes: Collection[str] = ()
) -> str | None:
    """Return which column or attribute a question needs and is not shown, and how to show it.

    `names` are those of the question's nodes, and `attributes` the ones that its prompt has.
    A graph with descriptions is passed over, since those may say anything.
    """
    hidden = [key for key in graph.attributes if key not in (*attributes, *_NAMES_A_NODE)]
    if not (hidden or graph.unshown) or DESCRIPTION in (*graph.attributes, *graph.edge_attributes):
        return None
    explained = (word for known in (*names, *graph.relations) for word in relation_words(known))
    said = set(stems(words(text))) - set(stems(explained))

    def is_named(heading: str) -> bool:
        telling = [word for word in relation_words(heading) if word not in STOP_WORDS]
        return bool(telling) and said.issuperset(stems(telling))

    if key := next(filter(is_named, hidden), None):
        return (
            f"The question may need the nodes' {quoted(key)}, which is not shown unless you pass "
            f'--attribute "{key}".'
        )
    needed = list(filter(is_named, graph.unshown))
    if graph.weights is None and _ASKS_FOR_AN_AMOUNT.search(text):
        needed += [column for column, is_numeric in graph.unshown.items() if is_numeric]
    if not needed:
        return None
    flag = "--weight" if graph.unshown[needed[0]] else "--relation"
    return (
        f"The question may need the edges' {quoted(needed[0])}, which is not shown unless you "
        f'pass {flag} "{needed[0]}", or head that column `description`.'
    )
