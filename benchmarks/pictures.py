"""How readable the pictures are, measured from Graphviz's own geometry, and what they cost.

python -m benchmarks.pictures [--graphs 200] [--trf neato]...
"""

import argparse
import json
import math
import statistics
import time
from dataclasses import dataclass
from itertools import combinations, pairwise

from dynamictrf.problems import PROBE_TASKS
from dynamictrf.problems.generation import generate
from dynamictrf.trfs.names import PAPER_TRFS, TEXTS
from dynamictrf.trfs.pictures.source import PICTURES_VERSION
from dynamictrf.trfs.prompts import Presenter


@dataclass(frozen=True)
class Outline:
    name: str
    centre: complex
    half: complex
    box: bool

    @classmethod
    def of(cls, node):
        shape = next(step for step in node["_draw_"] if step["op"] in "EePp")
        if "rect" in shape:
            x, y, across, down = shape["rect"]
            return cls(node["name"], complex(x, y), complex(across, down), box=False)
        xs, ys = zip(*shape["points"], strict=True)
        low, high = complex(min(xs), min(ys)), complex(max(xs), max(ys))
        return cls(node["name"], (low + high) / 2, (high - low) / 2, box=True)

    def holds(self, point):
        offset = point - self.centre
        x, y = abs(offset.real) / self.half.real, abs(offset.imag) / self.half.imag
        return (max(x, y) if self.box else math.hypot(x, y)) < 1

    def meets(self, other):
        """By bounding boxes, which errs toward finding an overlap."""
        offset, reach = self.centre - other.centre, self.half + other.half
        return abs(offset.real) < reach.real and abs(offset.imag) < reach.imag


@dataclass(frozen=True)
class Faults:
    overlapping_nodes: int
    edges_through_nodes: int
    touching_weights: int


def faults(graph):
    """Read what Graphviz draws for a graph that is laid out, as its JSON output gives it."""
    drawn = json.loads(graph.draw(format="json", prog="nop2"))
    outlines = {node["_gvid"]: Outline.of(node) for node in drawn["objects"]}
    nodes = {key: each for key, each in outlines.items() if each.name.isdigit()}
    weights = [each for key, each in outlines.items() if key not in nodes]
    through = 0
    for edge in drawn.get("edges", ()):
        (line,) = (step["points"] for step in edge["_draw_"] if step["op"] == "b")
        points = list(_along([complex(*point) for point in line]))
        others = [node for key, node in nodes.items() if key not in (edge["tail"], edge["head"])]
        through += any(_crosses(points, node) for node in others)
    return Faults(
        sum(a.meets(b) for a, b in combinations(nodes.values(), 2)),
        through,
        sum(a.meets(b) for a, b in combinations(weights, 2)),
    )


def _along(controls):
    """Points on a chain of cubic Béziers, about 2 points apart."""
    for start in range(0, len(controls) - 3, 3):
        a, b, c, d = piece = controls[start : start + 4]
        count = 1 + int(sum(abs(p - q) for p, q in pairwise(piece)) / 2)
        for t in (step / count for step in range(count + 1)):
            yield (1 - t) ** 3 * a + 3 * (1 - t) ** 2 * t * b + 3 * (1 - t) * t**2 * c + t**3 * d


def _crosses(points, node):
    index = 0
    while index < len(points):
        if node.holds(points[index]):
            return True
        # No two neighbours in `points` are more than 6 apart, so these cannot be inside.
        index += 1 + int(max(0, abs(points[index] - node.centre) - abs(node.half)) / 6)
    return False


def measure(questions, trf, version):
    from pygraphviz import AGraph

    from dynamictrf.trfs.pictures.rendering import lay_out, scale, to_png

    presenter = Presenter(pictures_version=version)
    found, seconds, sizes, pixels = [], [], [], []
    for question in questions:
        picture = presenter.prompt(question, trf).picture
        started = time.process_time()
        graph = lay_out(picture.source, picture.engine, version=version)
        laying_out = time.process_time() - started
        drawn = graph.string()  # Drawing to JSON writes into a graph, so each reading gets a copy.
        found.append(faults(AGraph(string=drawn)))
        started = time.process_time()
        sizes.append(len(to_png(graph, version)))
        seconds.append(laying_out + time.process_time() - started)
        points = min(float(node.attr["fontsize"]) for node in graph.nodes())
        pixels.append(points * scale(graph) * float(graph.graph_attr["dpi"]) / 72)
    weighted = sum(any(len(edge) == 3 for edge in each.edges) for each in questions)
    return (
        f"| {trf} | {sum(each.overlapping_nodes > 0 for each in found)} "
        f"| {sum(each.edges_through_nodes > 0 for each in found)} "
        f"| {sum(each.touching_weights > 0 for each in found)} of {weighted} "
        f"| {min(pixels):.0f} | {statistics.mean(seconds):.2f} ({max(seconds):.1f}) "
        f"| {statistics.mean(sizes) / 1000:.0f} ({max(sizes) / 1000:.0f}) |"
    )


def time_prompts(per_task):
    """What a fully cached rerun still does: every prompt, and every picture's identity."""
    questions, presenter = generate(PROBE_TASKS, per_task), Presenter()
    started = time.process_time()
    for question in questions:
        for trf in PAPER_TRFS:
            if picture := presenter.prompt(question, trf).picture:
                _ = picture.identity
    count = len(questions) * len(PAPER_TRFS)
    return f"{count:,} prompts in {time.process_time() - started:.1f} CPU seconds"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", type=int, default=200)
    parser.add_argument("--trf", action="append", help="default: the five layouts")
    parser.add_argument("--version", type=int, default=PICTURES_VERSION, help="of the pictures")
    parser.add_argument("--prompts", action="store_true", help="time the paper's 56,000 prompts")
    arguments = parser.parse_args()
    if arguments.prompts:
        print(time_prompts(1000))
        return
    per_task = math.ceil(arguments.graphs / len(PROBE_TASKS))
    by_task = [generate([task], per_task) for task in PROBE_TASKS]
    questions = [each for turn in zip(*by_task, strict=True) for each in turn][: arguments.graphs]
    print(f"Of {len(questions)} probe graphs:")
    print(
        "| layout | nodes overlap | an edge crosses a node | two weights touch "
        "| smallest font, px | CPU s, mean (worst) | kB, mean (worst) |"
    )
    print("|" + " --- |" * 7)
    for trf in arguments.trf or [name for name in PAPER_TRFS if name not in TEXTS]:
        print(measure(questions, trf, arguments.version), flush=True)


if __name__ == "__main__":
    main()
