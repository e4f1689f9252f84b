"""One small graph, as each format's usual writer saves it."""

import io
import json

import networkx as nx
import pandas as pd
import scipy.io
import scipy.sparse

ROADS = [
    ("Depot", "Zürich", 4),
    ("Depot", "Store 7", 1250.5),
    ("Zürich", "007", 2.5),
    ("007", "NA", 0),
    ("NA", "Store 7", 12),
]
CSV = "From,To,Distance\n" + "".join(f"{u},{v},{w}\n" for u, v, w in ROADS)


def edges_of(graph):
    weights = graph.weights or [None] * len(graph.edges)
    pairs = ((graph.names[u], graph.names[v]) for u, v in graph.edges)
    arrange = tuple if graph.directed else frozenset
    return {arrange(pair): weight for pair, weight in zip(pairs, weights, strict=True)}


def links_of(graph):
    """The edges, whichever way they point."""
    return {frozenset(pair): weight for pair, weight in edges_of(graph).items()}


def undirected(rows):
    return {frozenset(row[:2]): row[2] if len(row) > 2 else None for row in rows}


def frame():
    return pd.DataFrame(ROADS, columns=["From", "To", "Distance"])


def network(kind=nx.Graph):
    graph = kind()
    graph.add_weighted_edges_from(ROADS)
    return graph


def saved(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def matrix():
    return nx.to_pandas_adjacency(network(), nonedge=float("nan"))


def matrix_market():
    entries = scipy.sparse.coo_array(([0.5, 0, 4], ([0, 1, 2], [1, 2, 0])), shape=(4, 4))
    return saved(lambda file: scipy.io.mmwrite(file, entries))


WITH_DIRECTION = {
    "graphml": lambda graph: saved(lambda file: nx.write_graphml(graph, file)),
    "gexf": lambda graph: saved(lambda file: nx.write_gexf(graph, file)),
    "gml": lambda graph: saved(lambda file: nx.write_gml(graph, file)),
    "dot": lambda graph: nx.nx_agraph.to_agraph(graph).to_string().encode(),
    "json": lambda graph: json.dumps(nx.node_link_data(graph)).encode(),
}
FORMATS = {
    "csv": CSV.encode,
    "tsv": CSV.replace(",", "\t").encode,
    "txt": ("# roads\n" + "".join(f'"{u}" "{v}" {w}\n' for u, v, w in ROADS)).encode,
    "xlsx": lambda: saved(lambda file: frame().to_excel(file, index=False)),
    "parquet": lambda: frame().to_parquet(),
    "matrix.csv": lambda: matrix().to_csv().encode(),
    "matrix.xlsx": lambda: saved(matrix().to_excel),
    "matrix.parquet": lambda: matrix().to_parquet(),
} | {name: lambda write=write: write(network()) for name, write in WITH_DIRECTION.items()}
