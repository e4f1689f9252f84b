"""`context` on MetaQA, beside LlamaIndex's property graph retrieval and networkx's `ego_graph`.

python -m benchmarks.context DATA [--questions 40] [--store FOLDER]

DATA holds metaqa/. Every method is given each question's start node, and the peers its depth too.
Times are CPU time, and every text is counted with tiktoken's cl100k_base.
"""

import argparse
import gc
import gzip
import json
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import NamedTuple

import dynamictrf
from benchmarks.speed.measuring import machine, print_table

BUDGETS = (100, 200, 500, 1500, 5000, 25_000)
LLAMAINDEX_LIMIT = 30  # the triples that its retrievers keep by default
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

    Its limit is lifted. It cuts the result last, so that costs no time.
    """
    from llama_index.core.graph_stores import EntityNode, Relation, SimplePropertyGraphStore

    class Store(SimplePropertyGraphStore):
        def get_triplets(self, entity_names=None, **filters):
            """Look names up in a set. With its own list, three hops can take minutes."""
            return super().get_triplets(set(entity_names or ()), **filters)

    store = Store()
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


def scores(method: Method, rows: Sequence[dict], limits: Sequence[int] = ()) -> list[list[Score]]:
    """Score a method on each question, and then its result as cut to each number of triples."""
    from llama_index.core.utils import get_tokenizer

    def one(row: dict, triples: Triples, text: str, seconds: float) -> Score:
        shown = {name for triple in triples for name in triple[::2]}
        share = mean(answer in shown for answer in row["answer"])
        return Score(share == 1, share, len(get_tokenizer()(text)), 1000 * seconds)

    gc.collect()
    gc.freeze()  # or else a method would pay for walking the graphs' objects
    found = []
    for row in rows:
        started = time.process_time()
        triples, text = method(row)
        seconds = time.process_time() - started
        results = [(triples, text), *(as_lines(triples[:limit]) for limit in limits)]
        found.append([one(row, *result, seconds) for result in results])
    return list(map(list, zip(*found, strict=True)))


def peer_scores(metaqa: Path, rows: Sequence[dict], file: Path) -> dict[str, list[Score]]:
    """Score the peers, unless the file has their scores from an earlier run."""
    if not file.exists():
        with gzip.open(metaqa / "kb.tsv.gz", "rt") as lines:
            triples = [tuple(line.rstrip("\n").split("\t")) for line in lines][1:]
        [ego] = scores(ego_graph(triples), rows)
        whole, cut = scores(llamaindex(triples), rows, [LLAMAINDEX_LIMIT])
        found = {"ego_graph": ego, "LlamaIndex": cut, "LlamaIndex, no limit": whole}
        file.write_text(json.dumps(found))
    saved = json.loads(file.read_text())
    return {peer: [Score(*one) for one in scored] for peer, scored in saved.items()}


def own_scores(
    metaqa: Path, experiment: Path | None, rows: Sequence[dict], warming: dict
) -> dict[str, list[Score]]:
    """Score `context` at each budget. Each opens the graph, so that none reuses another's work."""
    found = {}
    for budget in BUDGETS:
        method = partial(ours, dynamictrf.open_graph(metaqa / "kb.tsv.gz"), experiment, budget)
        method(warming)
        [found[f"{budget:,}"]] = scores(method, rows)
    return found


def means(scored: dict[str, list[Score]], span: slice) -> dict[str, Score]:
    """Return each method's mean over some of the questions."""
    return {name: Score(*map(mean, zip(*each[span], strict=True))) for name, each in scored.items()}


def cells(got: Score) -> list[str]:
    return [f"{got.every:.0%}", f"{got.tokens:,.0f}", f"{got.milliseconds:,.1f}"]


def against(theirs: Score, own: dict[str, Score]) -> list[str]:
    """Compare a peer with our smallest budget that shows as many answers."""
    for budget, got in own.items():
        if got.every >= theirs.every and got.share >= theirs.share:
            ratios = theirs.tokens / got.tokens, theirs.milliseconds / got.milliseconds
            return [*cells(theirs), budget, *cells(got), *(f"{r:,.1f}x" for r in ratios)]
    return [*cells(theirs), "none shows as many", *[""] * 5]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--questions", type=int, default=40, help="of each depth")
    parser.add_argument("--store", type=Path, help="keeps the selector and the peers' scores")
    options = parser.parse_args()
    metaqa, count = options.data / "metaqa", options.questions
    tests = read_rows(metaqa / "test.jsonl.gz")
    by_depth = [[row for row in tests if row["true_hops"] == hops] for hops in (1, 2, 3)]
    rows = [row for asked in by_depth for row in asked[:count]]
    with TemporaryDirectory() as scratch:
        folder = options.store or Path(scratch)
        experiments = {"a selector": trained_experiment(metaqa, folder), "no experiment": None}
        peers = peer_scores(metaqa, rows, folder / f"peers-{count}.json")
        own = {
            name: own_scores(metaqa, experiment, rows, by_depth[0][-1])
            for name, experiment in experiments.items()
        }
    print(f"{count} questions of each depth, on {machine()}")
    spans = {str(n + 1): slice(n * count, (n + 1) * count) for n in range(3)} | {"all": slice(None)}
    heads = ["every answer", "tokens", "ms"]
    for name, scored in own.items():
        print(f"\n`context` with {name}\n")
        table = [
            [hops, budget, *cells(got)]
            for hops, span in spans.items()
            for budget, got in means(scored, span).items()
        ]
        print_table(["hops", "budget", *heads], table)
        table = [
            [peer, hops, *against(means(peers, span)[peer], means(scored, span))]
            for peer in peers
            for hops, span in spans.items()
        ]
        print()
        print_table(["peer", "hops", *heads, "budget", *heads, "tokens", "time"], table)


if __name__ == "__main__":
    main()
