"""Learned selection beside the neighbourhood, personalised PageRank and a Steiner tree.

python -m benchmarks.selection DATA [PART ...]

DATA is a folder that holds metaqa/ and pathquestion/. The parts are peers and speed.
No model is called. `peers` needs: pip install --no-binary pcst-fast pcst-fast
"""

import argparse
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.computed import MetaQA, Row, examples_of
from benchmarks.own_questions import write_graph
from dynamictrf.digest import digest
from dynamictrf.graph.bounds import Bounds
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.names import folded
from dynamictrf.graph.selection.calibration import learn
from dynamictrf.graph.selection.labels import Example
from dynamictrf.graph.selection.learned import UNTRAINED, Learned
from dynamictrf.graph.subgraph import Subgraph
from dynamictrf.question import Question
from dynamictrf.readers.graphs import ReadOptions, read_graph
from dynamictrf.tokens import count_tokens
from dynamictrf.trfs.prompts import Presenter
from dynamictrf.trfs.showing import show

EXAMPLES = (0, 30, 100, 300, 1000, 3000)
BUDGETS = (100, 400, 1500)
QUESTIONS = 450
MOST_EDGES = 300  # more than the largest budget holds

presenter = cache(Presenter)


@dataclass
class Dataset:
    name: str
    index: GraphIndex
    train: Sequence[Row]
    test: Sequence[Row]


def metaqa(data: Path) -> Dataset:
    found = MetaQA(data)
    return Dataset("MetaQA", found.index, found.train, found.test[:QUESTIONS])


def pathquestion(data: Path) -> Dataset:
    """A path is asked in several wordings, so the rows are split by the node they start from."""
    folder, rows = data / "pathquestion", []
    for line in (folder / "PQ-2H.txt").read_text(encoding="utf-8").splitlines():
        text, answers, path = line.split("\t")[:3]
        names = answers.partition("(")[2].removesuffix("/)").split("/")
        rows.append(
            {"question": text, "answer": names, "true_start": path.split("#")[0], "true_hops": 2}
        )
    rows.sort(key=lambda row: digest({"question": row["question"]}))
    held_out = [digest({"start": row["true_start"]})[0] in "0123" for row in rows]
    train, test = (
        [r for r, held in zip(rows, held_out, strict=True) if held == side] for side in (0, 1)
    )
    index = GraphIndex(read_graph(folder / "2H-kb.txt", ReadOptions()))
    return Dataset("PathQuestion", index, train, test[:QUESTIONS])


def written(question: Question) -> str:
    return presenter().describe(question, "triples").text


def ours(index: GraphIndex, learned: Learned, row: Row) -> Iterator[Question]:
    """Yield the part for each budget. The names are linked as in use."""
    for budget in BUDGETS:
        bounds = Bounds(max_edges=MOST_EDGES, context_tokens=budget)
        yield show(index, row["question"], bounds, learned)


def theirs(index: GraphIndex, peer: Callable, row: Row) -> Iterator[Question]:
    """Yield a peer's largest part within each budget. It is told the true start node."""
    start = index.names.called(row["true_start"])[0]
    best = peer(start, row["question"])

    @cache
    def part(count: int) -> Question:
        return Subgraph.of(index.graph, best(count), [start]).question(index.graph, row["question"])

    for budget in BUDGETS:
        counts = range(1, min(MOST_EDGES, budget // 5))
        fitting = bisect_left(counts, True, key=lambda n: count_tokens(written(part(n))) > budget)
        yield part(max(fitting, 1))


def table_row(name: str, rows: Sequence[Row], parts: Callable[[Row], Iterator[Question]]) -> None:
    """Print, for each budget, how often every answer is shown, and the mean tokens used."""

    def measures(row: Row, question: Question) -> tuple[bool, int]:
        shown = set(map(folded, question.graph.names))
        return shown.issuperset(map(folded, row["answer"])), count_tokens(written(question))

    means = np.mean([[measures(row, part) for part in parts(row)] for row in rows], axis=0)
    cells = " | ".join(f"{share:.1%} in {tokens:,.0f}" for share, tokens in means)
    print(f"| {name} | {cells} |", flush=True)


def peers(data: Path) -> None:
    from benchmarks.selection_peers import Peers

    for dataset in (metaqa(data), pathquestion(data)):
        index, rows, others = dataset.index, dataset.test, Peers(dataset.index)
        print(f"\n| {dataset.name}, {len(rows)} questions | {' | '.join(map(str, BUDGETS))} |")
        hops = max(row["true_hops"] for row in rows)
        for name, peer in {
            f"neighbourhood, {hops} hops": partial(others.neighbourhood, hops=hops),
            "personalised PageRank": others.pagerank,
            "Steiner tree": others.steiner_tree,
        }.items():
            table_row(name, rows, partial(theirs, index, peer))
        for count in sorted({min(count, len(dataset.train)) for count in EXAMPLES}):
            began = time.process_time()
            learned = learn(index, examples_of(dataset.train[:count]))[0] if count else UNTRAINED
            name = f"{count:,} examples ({time.process_time() - began:.1f} CPU s)"
            table_row(name, rows, partial(ours, index, learned))


def speed(_: Path, triples: int = 1_000_000, questions: int = 1000) -> None:
    """Time the choice of a question's edges, alone and with writing them within the budget."""
    with TemporaryDirectory() as name:
        write_graph(Path(name), triples, 2 * questions)
        index = GraphIndex(read_graph(Path(name, "kb.tsv"), ReadOptions()))
        rows = [line.split(",") for line in Path(name, "all.csv").read_text().splitlines()]
    began = time.process_time()
    learned, _folds = learn(index, [Example(text, (answer,)) for text, answer in rows[:300]])
    print(f"Indexing and training on 300 examples take {time.process_time() - began:.1f} CPU s.")

    def selected(chooser: Learned, text: str) -> Sequence[str]:
        edges = [
            fact.edge for fact in chooser.selector(index).select(text, Bounds().max_edges).facts
        ]
        return index.graph.names.take(index.graph.tails[edges[: Bounds().max_edges]])

    def fitted(bounds: Bounds, chooser: Learned | None, text: str) -> Sequence[str]:
        return show(index, text, bounds, chooser).graph.names

    for label, names_for in (
        ("learned, linking and ranking", partial(selected, learned)),
        ("learned, written and fitted to the budget", partial(fitted, Bounds(), learned)),
        ("no examples, linking and ranking", partial(selected, UNTRAINED)),
        ("no examples, written and fitted", partial(fitted, Bounds(), None)),
        ("neighbourhood", partial(fitted, Bounds("neighbourhood"), None)),
    ):
        seconds, shown = [], 0
        for text, answer in rows[300 : 301 + questions]:
            began = time.process_time()
            names = names_for(text)
            seconds.append(time.process_time() - began)
            shown += answer in names
        median, slow = 1000 * np.percentile(seconds[1:], [50, 99])
        print(
            f"{label}: {median:.1f} CPU ms at the median, {slow:.1f} at the 99th percentile; "
            f"{shown / len(seconds):.1%} of the answers shown"
        )


PARTS = {part.__name__: part for part in (peers, speed)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART")
    arguments = parser.parse_args()
    for chosen in arguments.parts or PARTS:
        PARTS[chosen](arguments.data)
