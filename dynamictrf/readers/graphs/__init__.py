"""The one reader of users' graph files."""

from dynamictrf.readers.graphs.folders import graph_files
from dynamictrf.readers.graphs.listing import Listing, ReadOptions
from dynamictrf.readers.graphs.merging import SimpleGraph, merge
from dynamictrf.readers.graphs.reading import as_listing, graph_of_triples, read_graph, read_listing

__all__ = [
    "Listing",
    "ReadOptions",
    "SimpleGraph",
    "as_listing",
    "graph_files",
    "graph_of_triples",
    "merge",
    "read_graph",
    "read_listing",
]
