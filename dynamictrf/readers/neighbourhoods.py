from dynamictrf.graph.neighbourhood import HOPS, MAX_EDGES, MOST_EDGES, Extent
from dynamictrf.graph.subgraph import OWN_TASK
from dynamictrf.readers.named_graph import NamedGraph as _NamedGraph

__all__ = ["HOPS", "MAX_EDGES", "MOST_EDGES", "OWN_TASK", "Extent", "NamedGraph"]


def NamedGraph(graph):
    named = _NamedGraph(graph.labelled)
    object.__setattr__(named.graph, "labelled", named.graph)
    return named
