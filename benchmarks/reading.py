"""CPU time and memory from a large graph file to the first prompt, beside a peer's loading.

python -m benchmarks.reading [--edges 1000000 10000000] [--kind tsv|csv|nt|ttl] [--no-peer]

Each run has a process of its own, and its figures include starting Python and the imports.
"""

import argparse
import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

SITE = "http://example.org/knowledge/"
OPENINGS = {"csv": "# From,To,Distance\n", "ttl": f"@prefix : <{SITE}> .\n"}
LINES = {
    "tsv": "entity_{0}\trelation_{1}\tentity_{2}\n",
    "csv": "entity_{0},entity_{2},{3}\n",
    "nt": f"<{SITE}entity_{{0}}> <{SITE}relation_{{1}}> <{SITE}entity_{{2}}> .\n",
    "ttl": ":entity_{0} :relation_{1} :entity_{2} .\n",
}
BATCH = 100_000


def write_graph(path: Path, edges: int) -> None:
    """Write a random graph of mean degree 10, with 200 relations or with weights."""
    import numpy as np

    rng, kind, nodes = np.random.default_rng(0), path.suffix[1:], edges // 5
    with path.open("w") as file:
        file.write(OPENINGS.get(kind, ""))
        for start in range(0, edges, BATCH):
            rows = rng.integers((nodes, 200, nodes), size=(min(BATCH, edges - start), 3)).tolist()
            file.writelines(LINES[kind].format(u, r, v, (u + v) % 997 / 4) for u, r, v in rows)


def dynamictrf(path: Path) -> None:
    from dynamictrf import ask

    answer = ask(path, "What is linked to entity_7?", names=True, trf="triples", dry_run=True)
    if "entity_7" not in answer.nodes:
        raise SystemExit("The prompt does not show the question's node.")


def networkx(path: Path) -> None:
    import networkx as nx

    if path.suffix == ".csv":
        nx.read_weighted_edgelist(path, delimiter=",")
        return
    with path.open() as file:
        nx.MultiDiGraph((u, v, relation, {}) for u, relation, v in map(str.split, file))


def rdflib(path: Path) -> None:
    import rdflib

    rdflib.Graph().parse(path)


def measured(reader, path: Path) -> tuple[float, float]:
    """Run a reader, and return the process's CPU seconds and its peak memory in MB."""
    reader(path)
    return time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, nargs="+", default=[1_000_000])
    parser.add_argument("--kind", choices=LINES, default="tsv")
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    peers = [] if options.no_peer else [networkx if options.kind in ("tsv", "csv") else rdflib]
    pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    print("| reader | edges | CPU s | peak MB |\n| --- | --- | --- | --- |")
    with TemporaryDirectory() as folder, pool:
        os.environ["DYNAMICTRF_CACHE"] = folder  # so that no saved index is used, or left behind
        path = Path(folder) / f"graph.{options.kind}"
        for edges in options.edges:
            pool.submit(write_graph, path, edges).result()
            for reader in (dynamictrf, *peers):
                seconds, peak = pool.submit(measured, reader, path).result()
                print(f"| {reader.__name__} | {edges:,} | {seconds:.1f} | {peak:,.0f} |")


if __name__ == "__main__":
    main()
