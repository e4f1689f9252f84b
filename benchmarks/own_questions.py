"""Preparing own questions on a graph of a million triples, against networkx's `ego_graph`.

python -m benchmarks.own_questions [--triples N] [--questions 1000 10000] [--setups NAME...]

Each setup and size runs in its own process, from the files to the stored, split questions.
"""

import argparse
import csv
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

PEER_QUESTIONS = 20
# Each setup's selection and routes. The default routes have `direct`, which trains the selector.
SETUPS = {
    "neighbourhood": ("neighbourhood", {"trfs": ["triples"]}),
    "neighbourhood+direct": ("neighbourhood", {}),
    "learned": ("learned", {}),
}


def write_graph(folder: Path, triples: int, questions: int) -> None:
    """Tails follow a power law, so there are hubs. A question follows two edges from a node."""
    rng, nodes = np.random.default_rng(0), triples // 5
    heads = rng.integers(nodes, size=triples)
    tails = (nodes * rng.random(triples) ** 4).astype(int)
    relations = (100 * rng.random(triples) ** 2).astype(int)
    rows = list(zip(heads.tolist(), relations.tolist(), tails.tolist(), strict=True))
    with (folder / "kb.tsv").open("w") as file:
        file.write("head\trelation\ttail\n")
        file.writelines(f"Entity_{u}\trelation_{r}\tEntity_{v}\n" for u, r, v in rows)
    onward = {u: (r, v) for u, r, v in rows}
    asked = {u: (r, *onward[v]) for u, r, v in rows[: 2 * questions] if v in onward}
    with (folder / "all.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            (f"What is link {second} of entity {u}'s link {first}?", f"Entity_{end}")
            for u, (first, second, end) in asked.items()
        )


def ours(setup: str, folder: Path, count: int) -> str:
    from dynamictrf.engine.workspace import Workspace
    from dynamictrf.settings import Experiment
    from dynamictrf.stages.coverage import coverage
    from dynamictrf.stages.questions import evaluation_sets, probe_questions

    rows = (folder / "all.csv").read_text().splitlines(keepends=True)[:count]
    (folder / "q.csv").write_text("question,answer\n" + "".join(rows))
    select, routes = SETUPS[setup]
    settings = {
        "store": f"store-{setup}-{count}",
        "model": {"provider": "openai", "name": "unused"},
        "probe": {"questions": {"file": "q.csv", "graph": "kb.tsv", "select": select}, **routes},
    }
    seconds = []
    for _ in ("made", "read back"):
        start = time.process_time()
        ws = Workspace(Experiment.model_validate(settings, context={"folder": folder}))
        questions = [*probe_questions(ws), *evaluation_sets(ws)["held out"]]
        seconds.append(time.process_time() - start)
    found = coverage(questions, []) or {}
    stored = sum((ws.records / "questions").files().values())
    return (
        f"| {setup} | {len(questions):,} | {seconds[0]:.1f} | {peak_mb():,.0f} | "
        f"{found['median_edges']} | {found['share']:.1%} | {stored / 1e6:.1f} | {seconds[1]:.1f} |"
    )


def peer(folder: Path, count: int) -> str:
    """Whole neighbourhoods, of nodes that it is told. It neither finds names nor cuts hubs."""
    import networkx as nx

    start, graph = time.process_time(), nx.MultiGraph()
    with (folder / "kb.tsv").open() as file:
        rows = csv.reader(file, delimiter="\t")
        next(rows)
        graph.add_edges_from((u, v, {"label": relation}) for u, relation, v in rows)
    asked = (folder / "all.csv").read_text().splitlines()[:count]
    nodes = [f"Entity_{line.split()[6].partition(chr(39))[0]}" for line in asked]
    sizes = [nx.ego_graph(graph, node, radius=2).number_of_edges() for node in nodes]
    return (
        f"| networkx | {count} | {time.process_time() - start:.1f} | {peak_mb():,.0f} | "
        f"{np.median(sizes):,.0f} | all | | |"
    )


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--triples", type=int, default=1_000_000)
    parser.add_argument("--questions", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--setups", nargs="+", choices=SETUPS, default=SETUPS)
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with TemporaryDirectory() as name, pool:
        folder = Path(name)
        pool.submit(write_graph, folder, options.triples, max(options.questions)).result()
        print(
            "| | questions | CPU s | peak MB | median edges | inside | stored MB | read back, s |"
        )
        print("| --- " * 8 + "|")
        runs = [(partial(ours, setup), n) for setup in options.setups for n in options.questions]
        for run, count in runs + [(peer, PEER_QUESTIONS)] * (not options.no_peer):
            print(pool.submit(run, folder, count).result(), flush=True)


if __name__ == "__main__":
    main()
