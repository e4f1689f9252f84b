"""Draw seeded random named graphs of each size, and print the table of docs/trfs.md.

python -m benchmarks.named_pictures
"""

import random
import statistics
import time

from benchmarks.pictures import faults
from dynamictrf.question import Question, SmallGraph
from dynamictrf.trfs.names import LAYOUTS
from dynamictrf.trfs.pictures.geometry import scale
from dynamictrf.trfs.pictures.named_source import DPI
from dynamictrf.trfs.pictures.rendering import lay_out, to_png
from dynamictrf.trfs.prompts import Presenter

SIZES = ((10, 10), (25, 25), (40, 39), (25, 50))  # nodes, edges
GRAPHS = 3
WORDS = ("billing", "gateway", "search", "ledger", "north", "legacy", "worker", "api", "store")
RELATIONS = ("calls", "owned_by", "depends_on", "reads", "is_deployed_in")


def named_graph(nodes, edges, seed):
    """A tree that grows hubs, with further edges at random."""
    rng = random.Random(seed)
    names = [f"{'_'.join(rng.sample(WORDS, rng.randint(1, 3)))}_{node}" for node in range(nodes)]
    pairs = [(1, 0)]
    for node in range(2, nodes):
        pairs.append((node, rng.choice(rng.choice(pairs))))
    pairs += [tuple(rng.sample(range(nodes), 2)) for _ in range(edges - len(pairs))]
    relations = tuple(rng.choice(RELATIONS) for _ in pairs)
    return Question(
        "own",
        SmallGraph(nodes, tuple(pairs), directed=True, names=tuple(names), relations=relations),
        "?",
    )


def measure(nodes, edges):
    found, pixels, seconds = [], [], []
    for seed in range(GRAPHS):
        for layout in LAYOUTS:
            picture = Presenter().prompt(named_graph(nodes, edges, seed), layout).picture
            started = time.process_time()
            graph = lay_out(picture.source, layout, version=picture.version)
            to_png(graph, picture.version)
            seconds.append(time.process_time() - started)
            points = min(float(node.attr["fontsize"]) for node in graph.nodes())
            pixels.append(points * scale(graph) * DPI / 72)
            found.append(faults(graph))
    return (
        f"| {nodes}, {edges} "
        f"| {sum(bool(each.overlapping_nodes or each.touching_weights) for each in found)} "
        f"| {sum(each.edges_through_nodes > 0 for each in found)} "
        f"| {statistics.median(pixels):.0f} ({min(pixels):.0f}) "
        f"| {statistics.mean(seconds):.2f} ({max(seconds):.2f}) |"
    )


if __name__ == "__main__":
    for size in SIZES:
        print(measure(*size))
