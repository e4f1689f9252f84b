"""From a path or a Python object to a graph.

The formats' readers are imported on first use, since a graph with a saved index needs none.
"""

from pathlib import Path
from typing import Any

from dynamictrf.graph.graph import Graph
from dynamictrf.readers.graphs.listing import Listing, ReadOptions
from dynamictrf.readers.graphs.merging import merge
from dynamictrf.readers.graphs.relations import from_triples


def read_graph(
    path: Path, options: ReadOptions | None = None, *, weighted: bool | None = None
) -> Graph:
    """Read any supported file. The caller shows the graph's `notes`. See `merge` for `weighted`."""
    options = options or ReadOptions()
    return merge(read_listing(path, options), options, weighted=weighted).labelled


def graph_of_triples(rows: object, place: str) -> Graph:
    """Return the directed graph of `[head, relation, tail]` rows. Errors start with `place`."""
    return merge(from_triples(rows, place), ReadOptions(), weighted=False).labelled


def as_listing(graph: Any, options: ReadOptions) -> Listing:
    """Read a networkx graph, a pandas DataFrame, or rows of triples, from Python."""
    from dynamictrf.readers.graphs.formats import read_object

    return read_object(graph, options)


def read_listing(path: Path, options: ReadOptions) -> Listing:
    """Read a graph's file or folder. The format is told from the content."""
    from dynamictrf.readers.graphs.formats import read_files

    return read_files(path, options)
