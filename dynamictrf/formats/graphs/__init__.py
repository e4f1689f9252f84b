"""The one reader of users' graph files."""

from dynamictrf.formats.graphs.graph import Graph, LabelledEdges, merge
from dynamictrf.formats.graphs.listing import Listing, ReadOptions
from dynamictrf.formats.graphs.reading import graph_of_triples, read_graph, read_listing

__all__ = [
    "Graph",
    "LabelledEdges",
    "Listing",
    "ReadOptions",
    "graph_of_triples",
    "merge",
    "read_graph",
    "read_listing",
]
