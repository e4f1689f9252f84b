"""The one reader of users' graph files."""

from dynamictrf.formats.graphs.graph import Graph, merge
from dynamictrf.formats.graphs.listing import Listing, ReadOptions
from dynamictrf.formats.graphs.reading import read_graph, read_listing

__all__ = ["Graph", "Listing", "ReadOptions", "merge", "read_graph", "read_listing"]
