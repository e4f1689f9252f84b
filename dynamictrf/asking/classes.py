"""Where the classes of a class question come from."""

from dynamictrf.errors import UserError
from dynamictrf.formats.graphs import Graph
from dynamictrf.formats.graphs.listing import some
from dynamictrf.formats.labels import read_labels

_USUAL = ("class", "category", "community", "group", "club", "value")


def class_labels(graph: Graph, source: str | None) -> list[str | None]:
    """Each node's class, from `source` or else from the one attribute that sounds like it."""
    usual = [name for name in graph.attributes if name.casefold() in _USUAL]
    if source is None and len(usual) != 1:
        known = f" The nodes have: {some(graph.attributes)}." if graph.attributes else ""
        raise UserError(
            "A class question needs the other nodes' classes. Pass --labels with a node "
            f"attribute, or with a file of `node,class` rows.{known}"
        )
    labels = read_labels(source or usual[0], graph)
    numbers = map(labels.classes.get, graph.names)
    return [None if number is None else labels.names[number] for number in numbers]
