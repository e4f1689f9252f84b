"""A selector that learned only from generated questions, on questions that people worded.

python -m benchmarks.generated DATA [--rows test|train] [--seed N]

DATA is a folder that holds metaqa/ and pathquestion/. No model is called. The selector has the
default bounds, and learns from as many generated questions as `init --graph` gives it.
"""

import argparse
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks.computed import MetaQA, examples_of
from dynamictrf.generating.questions import COUNT, generate
from dynamictrf.graph.bounds import Bounds, NoNodeError
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.names import folded
from dynamictrf.graph.selection.calibration import learn
from dynamictrf.graph.selection.labels import Example
from dynamictrf.graph.selection.learned import UNTRAINED, Learned
from dynamictrf.readers.graphs import ReadOptions, read_graph
from dynamictrf.settings.questions import HELD_OUT
from dynamictrf.trfs.showing import show


def trained(index: GraphIndex, seed: int) -> Learned:
    questions = generate(index, round(COUNT * (1 - HELD_OUT)), seed)
    examples = [
        Example(q.text, q.answers, keys=frozenset([q.split_key]), generated=True) for q in questions
    ]
    return learn(index, examples)[0]


def path_questions(folder: Path) -> list[Example]:
    rows = (line.split("\t") for line in (folder / "PQ-2H.txt").read_text("utf-8").splitlines())
    return [
        Example(text, tuple(answer[answer.index("(") + 1 : -2].split("/")))
        for text, answer, _ in rows
    ]


def shown(index: GraphIndex, bounds: Bounds, learned: Learned, rows: Sequence[Example]) -> str:
    """Say how often every answer is shown, in how many edges, and how often `complete` is wrong."""
    covered, edges, complete = np.zeros((3, len(rows)), int)
    for at, row in enumerate(rows):
        try:
            graph = show(index, row.text, bounds, learned).graph
        except NoNodeError:
            continue
        covered[at] = set(map(folded, row.answers)) <= set(map(folded, graph.names or ()))
        edges[at], complete[at] = len(graph.edges), graph.complete
    return (
        f"{covered.mean():6.1%} in {np.median(edges):2.0f} edges (mean {edges.mean():4.1f}); "
        f"{complete.sum():,} called complete, of which {(complete > covered).sum()} lack an answer"
    )


def compare(index: GraphIndex, sets: Mapping[str, Sequence[Example]], seed: int) -> None:
    began = time.process_time()
    learned = trained(index, seed)
    print(f"Generating and training took {time.process_time() - began:.0f} CPU seconds.")
    for name, rows in sets.items():
        print(f"{name}, {len(rows):,} questions")
        print(f"  neighbourhood {shown(index, Bounds('neighbourhood'), UNTRAINED, rows)}")
        print(f"  no examples   {shown(index, Bounds(), UNTRAINED, rows)}")
        print(f"  generated     {shown(index, Bounds(), learned, rows)}")
        given = [(learned.direct(index, row.text).answer, row.answers) for row in rows]
        right = [set(map(folded, a)) == set(map(folded, known)) for a, known in given if a]
        print(f"  direct answers {len(right)}, of which {right.count(False)} are wrong", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", choices=["test", "train"], default="test", help="MetaQA's file")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    metaqa, folder = MetaQA(arguments.data), arguments.data / "pathquestion"
    by_depth = {
        f"MetaQA, {hops}-hop": examples_of(
            [row for row in getattr(metaqa, arguments.rows) if row["true_hops"] == hops]
        )
        for hops in (1, 2, 3)
    }
    compare(metaqa.index, by_depth, arguments.seed)
    people = GraphIndex(read_graph(folder / "2H-kb.txt", ReadOptions()))
    compare(people, {"PathQuestion, 2-hop": path_questions(folder)}, arguments.seed)
