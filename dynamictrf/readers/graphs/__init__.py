"""The one reader of users' graph files."""

from dynamictrf.readers.graphs.graph import Graph, LabelledEdges, merge
from dynamictrf.readers.graphs.listing import Listing, ReadOptions
from dynamictrf.readers.graphs.reading import graph_of_triples, read_graph, read_listing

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
