"""`context` on MetaQA, beside LlamaIndex's property graph retrieval and networkx's `ego_graph`.

python -m benchmarks.context DATA [--questions 20] [--every 5] [--store FOLDER]

DATA holds metaqa/. Every method is given each question's start node, and the peers its depth too.
Times are CPU time, and every text is counted with tiktoken's cl100k_base. Ctrl-C prints the
table for the questions so far.
"""

import argparse
import gc
import gzip
import json
import signal
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import NamedTuple

import dynamictrf
from benchmarks.speed.measuring import machine, print_table

BUDGETS = (200, 500, 1500, 25_000)
MOST_SECONDS = 8  # A question that takes a peer more CPU time is left out of its comparison.
Triples = list[tuple[str, str, str]]
Method = Callable[[dict], tuple[Triples, str]]


class Score(NamedTuple):
    """How a method did on one question, or its means over several."""

    every: float  # the share of questions with every answer shown
    share: float  # of a question's answers that are shown
    tokens: float
    milliseconds: float


def read_rows(path: Path) -> list[dict]:
    with gzip.open(path, "rt") as file:
        return [json.loads(line) for line in file]


def trained_experiment(metaqa: Path, folder: Path) -> Path:
    """Publish a selector from 1,000 of MetaQA's training questions, unless that is done.

    The probe's model is a stand-in on loopback. The selector learns nothing from its replies.
    """
    from dynamictrf.stages import probing, training
    from tests.support.provider import Provider
    from tests.support.study import Study

    if (folder / "published").exists():
        return folder / "movies.toml"
    folder.mkdir(exist_ok=True)
    with Provider() as provider:
        study = Study(provider, folder, "movies")
        rows = read_rows(metaqa / "train.jsonl.gz")[::3]
        lines = (json.dumps({key: row[key] for key in ("question", "answer")}) for row in rows)
        (folder / "train.jsonl").write_text("\n".join(lines))
        questions = {"file": "train.jsonl", "graph": str(metaqa.absolute() / "kb.tsv.gz")}
        study.settings["probe"] = {"trfs": ["triples"], "k": 1, "questions": questions}
        study.settings["evaluation"] = {"k": 1, "held_out": 0.05}
        study.set(model={"concurrency": 32}).buy()
        outcomes = probing.probe_outcomes(ws := study.ws)
        training.publish(ws, outcomes, outcomes, training.train(ws, outcomes))
        (folder / "published").touch()
    return study.file


def ours(graph: dynamictrf.OpenGraph, experiment: Path | None, budget: int, row: dict):
    edges = {"max_edges": 5000} if budget > 1500 else {}
    found = dynamictrf.context(
        graph, row["question"], experiment, max_tokens=budget, about=[row["true_start"]], **edges
    )
    return found.triples, found.text


def llamaindex(triples: Triples) -> Method:
    """Make the two calls that its retrievers make once a model or embeddings have found nodes.

    Its default limit of 30 triples is lifted. It cuts the result last, so that costs no time.
    """
    from llama_index.core.graph_stores import EntityNode, Relation, SimplePropertyGraphStore

    store = SimplePropertyGraphStore()
    store.upsert_nodes([EntityNode(name=name) for name in {n for t in triples for n in t[::2]}])
    store.upsert_relations([Relation(source_id=u, label=r, target_id=v) for u, r, v in triples])

    def retrieve(row: dict) -> tuple[Triples, str]:
        start = store.get(ids=[row["true_start"]])
        found = store.get_rel_map(start, depth=row["true_hops"], limit=len(triples))
        return as_lines((u.id, relation.id, v.id) for u, relation, v in found)

    return retrieve


def ego_graph(triples: Triples) -> Method:
    import networkx as nx

    graph = nx.MultiGraph()
    graph.add_edges_from((u, v, {"triple": (u, r, v)}) for u, r, v in triples)

    def retrieve(row: dict) -> tuple[Triples, str]:
        around = nx.ego_graph(graph, row["true_start"], radius=row["true_hops"])
        return as_lines(triple for *_, triple in around.edges(data="triple"))

    return retrieve


def as_lines(triples: Iterable[tuple[str, str, str]]) -> tuple[Triples, str]:
    """Write distinct triples as LlamaIndex does."""
    distinct = list(dict.fromkeys(triples))
    return distinct, "\n".join(map(" -> ".join, distinct))


def score(method: Method, row: dict, tokenize: Callable[[str], list]) -> Score:
    """Score a method on one question. Raise `TimeoutError` if that takes it too long."""
    signal.setitimer(signal.ITIMER_VIRTUAL, MOST_SECONDS)
    started = time.process_time()
    try:
        triples, text = method(row)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    seconds = time.process_time() - started
    shown = {name for triple in triples for name in triple[::2]}
    share = mean(answer in shown for answer in row["answer"])
    return Score(share == 1, share, len(tokenize(text)), 1000 * seconds)


def mean_of(scores: Iterable[Score]) -> Score:
    return Score(*map(mean, zip(*scores, strict=True)))


def give_up(*_: object) -> None:
    raise TimeoutError


def cells(got: Score) -> list[str]:
    return [f"{got.every:.0%}", f"{got.tokens:,.0f}", f"{got.milliseconds:,.1f}"]


def against(peer: str, own: Iterable[str], scored: list[dict[str, Score]]) -> list[str]:
    """Compare a peer with our smallest budget that shows as many answers, on the same questions."""
    means = {name: mean_of(one[name] for one in scored) for name in (peer, *own)}
    theirs, row = means.pop(peer), [peer, str(len(scored))]
    for name, got in means.items():
        if got.every >= theirs.every and got.share >= theirs.share:
            ratios = theirs.tokens / got.tokens, theirs.milliseconds / got.milliseconds
            return [*row, *cells(theirs), name, *cells(got), *(f"{r:,.1f}x" for r in ratios)]
    return [*row, *cells(theirs), "none shows as many", *[""] * 5]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--questions", type=int, default=20, help="of each depth")
    parser.add_argument("--store", type=Path, help="keeps the trained experiment for the next run")
    parser.add_argument("--every", type=int, default=5, help="LlamaIndex gets one question in N")
    options = parser.parse_args()
    from llama_index.core.utils import get_tokenizer

    metaqa = options.data / "metaqa"
    with gzip.open(metaqa / "kb.tsv.gz", "rt") as file:
        triples = [tuple(line.rstrip("\n").split("\t")) for line in file][1:]
    tests = read_rows(metaqa / "test.jsonl.gz")
    with TemporaryDirectory() as scratch:
        experiment = trained_experiment(metaqa, options.store or Path(scratch))
        # Each opens the graph for itself, so that none reuses another's reading of a question.
        graph = partial(dynamictrf.open_graph, metaqa / "kb.tsv.gz")
        own = {f"{n:,} tokens": partial(ours, graph(), experiment, n) for n in BUDGETS}
        peers = {"LlamaIndex": llamaindex(triples), "ego_graph": ego_graph(triples)}
        methods = own | {"no experiment": partial(ours, graph(), None, 1500)} | peers
        for method in (methods[name] for name in methods if name not in peers):
            method([row for row in tests if row["true_hops"] == 1][-1])  # to warm it up
        gc.freeze()  # or else each method would pay for walking the others' objects
        signal.signal(signal.SIGVTALRM, give_up)
        by_depth: dict[str, list[dict[str, Score]]] = {hops: [] for hops in "123"}
        rounds = zip(*([r for r in tests if r["true_hops"] == n] for n in (1, 2, 3)), strict=False)
        with suppress(KeyboardInterrupt):
            for row in chain.from_iterable(islice(rounds, options.questions)):
                scores, scored = {}, by_depth[str(row["true_hops"])]
                for name, method in methods.items():
                    if name != "LlamaIndex" or len(scored) % options.every == 0:
                        with suppress(*[TimeoutError] * (name in peers)):
                            scores[name] = score(method, row, get_tokenizer())
                scored.append(scores)
                print(".", end="", file=sys.stderr, flush=True)
    by_depth["all"] = [one for scored in by_depth.values() for one in scored]
    print(f"\n{len(by_depth['all'])} questions, on {machine()}\n")
    heads = ["every answer", "tokens", "ms"]
    table = [
        [hops, name, *cells(mean_of(one[name] for one in scored))]
        for hops, scored in by_depth.items()
        for name in methods
        if scored and name not in peers
    ]
    print_table(["hops", "context", *heads], table)
    table = [
        [hops, *against(peer, own, finished)]
        for peer in peers
        for hops, scored in by_depth.items()
        if (finished := [one for one in scored if peer in one])
    ]
    print()
    print_table(["hops", "peer", "questions", *heads, "context", *heads, "tokens", "time"], table)


if __name__ == "__main__":
    main()
