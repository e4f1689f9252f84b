"""Time and memory to load a large graph file, beside networkx's or rdflib's own reader.

python -m benchmarks.reading [--edges N] [--kind csv|tsv|nt|ttl]
"""

import argparse
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET_S, TARGET_MB = 15, 1000


def write_edges(path, count):
    """Named nodes of mean degree 10, and weights with two decimals."""
    rng, nodes, pairs = random.Random(0), count // 5, {}
    while len(pairs) < count:
        u, v = rng.randrange(nodes), rng.randrange(nodes)
        if u != v and (v, u) not in pairs:
            pairs[u, v] = rng.randrange(100_000) / 100
    with path.open("w") as file:
        file.write("# From,To,Distance\n")
        file.writelines(f"Stop {u},Stop {v},{weight}\n" for (u, v), weight in pairs.items())


def write_triples(path, count):
    """Nodes of mean degree 10 and 200 relations, as bare triples, N-Triples or Turtle."""
    rng, nodes, site = random.Random(0), count // 5, "http://example.org/knowledge/"
    form = {
        ".tsv": "entity_{}\trelation_{}\tentity_{}\n",
        ".nt": f"<{site}entity_{{}}> <{site}relation_{{}}> <{site}entity_{{}}> .\n",
        ".ttl": ":entity_{} :relation_{} :entity_{} .\n",
    }[path.suffix]
    with path.open("w") as file:
        file.write(f"@prefix : <{site}> .\n" if path.suffix == ".ttl" else "")
        for _ in range(count):
            file.write(form.format(*map(rng.randrange, (nodes, 200, nodes))))


def read_with_dynamictrf(path):
    from dynamictrf.readers.graphs import read_graph

    return read_graph(path).edge_count


def read_with_networkx(path):
    import networkx as nx

    if path.suffix == ".csv":
        return nx.read_weighted_edgelist(path, delimiter=",").number_of_edges()
    with path.open() as file:
        rows = map(str.split, file)
        return nx.MultiDiGraph((u, v, relation, {}) for u, relation, v in rows).number_of_edges()


def read_with_rdflib(path):
    import rdflib

    return len(rdflib.Graph().parse(path))


READERS = {
    "dynamictrf": read_with_dynamictrf,
    "networkx": read_with_networkx,
    "rdflib": read_with_rdflib,
}
PEERS = {"csv": "networkx", "tsv": "networkx", "nt": "rdflib", "ttl": "rdflib"}


def measure(reader, path):
    """Runs in a process of its own, so that the peak memory is this reader's."""
    start = time.perf_counter()
    edges = READERS[reader](path)
    wall = time.perf_counter() - start
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(
        f"{reader:11}{edges:,} edges  {wall:5.1f} s  {time.process_time():5.1f} s of CPU  "
        f"{peak_mb:5.0f} MB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, default=1_000_000)
    parser.add_argument("--kind", choices=PEERS, default="csv")
    parser.add_argument("--step", choices=["write", *READERS], help=argparse.SUPPRESS)
    parser.add_argument("--file", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step == "write":
        write = write_edges if options.file.suffix == ".csv" else write_triples
        write(options.file, options.edges)
    elif options.step:
        measure(options.step, options.file)
    else:
        print(f"Target for a million edges: {TARGET_S} s and {TARGET_MB} MB", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "benchmarks.reading", f"--edges={options.edges}"]
            file = f"{folder}/graph.{options.kind}"
            for step in ("write", "dynamictrf", PEERS[options.kind]):
                subprocess.run([*command, "--step", step, "--file", file], check=True)


if __name__ == "__main__":
    main()
