"""The `direct` route on MetaQA, and the speed of a query on a million triples.

python -m benchmarks.computed DATA [PART ...]

DATA is a folder that holds metaqa/kb.tsv.gz, train.jsonl.gz and test.jsonl.gz. The parts are
test, hits, wordings, kinds and speed. No model is called: `benchmarks.computed_model` has that.
"""

import argparse
import gzip
import json
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from dynamictrf.digest import digest
from dynamictrf.graph.graph import Graph
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.names import folded
from dynamictrf.graph.query import Follow, Query, answer_of, run
from dynamictrf.graph.selection.calibration import learn
from dynamictrf.graph.selection.direct import Direct, live_readings
from dynamictrf.graph.selection.labels import Example, label
from dynamictrf.graph.selection.paths import PathModel
from dynamictrf.graph.selection.training import fit
from dynamictrf.readers.graphs import ReadOptions, read_graph

Row = dict[str, Any]
EXAMPLES, FOLDS = 300, 3


class MetaQA:
    """The graph and the questions. Nothing learns from a row's `true_` fields."""

    def __init__(self, data: Path) -> None:
        self.folder = data / "metaqa"
        self.train, self.test = self._rows("train"), self._rows("test")

    def _rows(self, name: str) -> list[Row]:
        with gzip.open(self.folder / f"{name}.jsonl.gz", "rt", encoding="utf-8") as file:
            return list(map(json.loads, file))

    @cached_property
    def index(self) -> GraphIndex:
        return GraphIndex(read_graph(self.folder / "kb.tsv.gz", ReadOptions()))

    @cached_property
    def from_the_first_rows(self) -> Callable[[str], Direct]:
        return self.trained(self.train[:EXAMPLES])

    def trained(self, rows: Sequence[Row]) -> Callable[[str], Direct]:
        learned, _ = learn(self.index, examples_of(rows))
        return lambda text: learned.direct(self.index, text)


def examples_of(rows: Sequence[Row]) -> list[Example]:
    return [Example(row["question"], tuple(row["answer"])) for row in rows]


def exact(answer: Callable[[str], Direct], rows: Sequence[Row]) -> list[bool | None]:
    """Tell for each row whether `direct` is exactly right. None stands for a declined one."""
    found = (answer(row["question"]).answer for row in rows)
    return [
        None if names is None else set(map(folded, names)) == set(map(folded, row["answer"]))
        for names, row in zip(found, rows, strict=True)
    ]


def shares(results: Sequence[bool | None]) -> str:
    answered = [result for result in results if result is not None]
    return (
        f"answers {len(answered) / len(results):.1%} of {len(results):,}, "
        f"and is exact on {np.mean(answered):.1%} of those"
    )


def test(data: MetaQA) -> None:
    results = exact(data.from_the_first_rows, data.test)
    print(f"With {EXAMPLES} examples, direct {shares(results)}.")
    for hops in (1, 2, 3):
        own = [r for r, row in zip(results, data.test, strict=True) if row["true_hops"] == hops]
        print(f"  {hops} hops: {shares(own)}")


def hits(data: MetaQA) -> None:
    """Hits@1 is the chance that one name, drawn from the likeliest reading's result, is right."""
    model = PathModel(data.index, fit(data.index, label(data.index, examples_of(data.train))))
    scores: dict[int, list[float]] = {1: [], 2: [], 3: []}
    for row in data.test:
        best = live_readings(model, row["question"])[:1]
        names = [name for r in best for name in data.index.graph.names.take(r.result.nodes)]
        known = set(map(folded, row["answer"]))
        scores[row["true_hops"]].append(sum(folded(n) in known for n in names) / (len(names) or 1))
    by_depth = ", ".join(f"{np.mean(own):.1%}" for own in scores.values())
    print(f"With {len(data.train):,} examples and no declining, Hits@1 by depth is {by_depth}.")


def wordings(data: MetaQA) -> None:
    """Each fold learns from two thirds of the wordings, and is asked in the other third."""

    def fold_of(row: Row) -> int:
        wording = row["question"].replace(row["true_start"], "NAME")
        return int(digest({"wording": wording})[:8], 16) % FOLDS

    results = []
    for fold in range(FOLDS):
        answer = data.trained([row for row in data.train if fold_of(row) != fold][:EXAMPLES])
        results += exact(answer, [row for row in data.test if fold_of(row) == fold])
    print(f"On held-out wordings, direct {shares(results)}.")


def kinds(data: MetaQA) -> None:
    """These questions ask for more than a path gives, so any answer is printed, to be judged."""
    for name in ("other_kinds.txt", "other_kinds_fresh.txt"):
        texts = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
        answers = {text: data.from_the_first_rows(text).answer for text in texts}
        given = {text: names for text, names in answers.items() if names is not None}
        print(f"{name}: direct answers {len(given)} of {len(texts)}.")
        for text, names in given.items():
            print(f"  {text} -> {'; '.join(names[:6])}")


def speed(_: MetaQA, triples: int = 1_000_000) -> None:
    """Tails follow a power law, so there are hubs. Each query follows a random walk's relations."""
    rng, nodes = np.random.default_rng(0), triples // 5
    columns = (
        rng.integers(nodes, size=triples),
        (100 * rng.random(triples) ** 2).astype(int),
        (nodes * rng.random(triples) ** 4).astype(int),
    )
    rows = zip(*(column.tolist() for column in columns), strict=True)
    index = GraphIndex(Graph.from_triples([(f"e{u}", f"r{r}", f"e{v}") for u, r, v in rows]))
    seconds, sizes = [], []
    for start in rng.integers(index.graph.node_count, size=1000).tolist():
        node, steps = np.array([start], np.int32), []
        for _step in range(3):
            steps.append(int(rng.choice(index.steps.available(node))))
            node = rng.choice(index.steps.follow(node, steps[-1], triples).far, 1)
        query, began = Query((start,), tuple(map(Follow, steps))), time.process_time()
        result = run(index, query)
        sizes.append((len(answer_of(index, query, result)), len(result.edges)))
        seconds.append(time.process_time() - began)
    median, slow = 1000 * np.percentile(seconds, [50, 99])
    print(
        f"On {triples:,} triples, a three-step query with its names and supporting edges takes "
        f"{median:.2f} CPU ms at the median and {slow:.1f} at the 99th percentile. "
        f"It finds {np.mean(sizes, axis=0)[0]:,.0f} nodes on average."
    )


PARTS = {part.__name__: part for part in (test, hits, wordings, kinds, speed)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART")
    arguments = parser.parse_args()
    metaqa = MetaQA(arguments.data)
    for chosen in arguments.parts or PARTS:
        PARTS[chosen](metaqa)
