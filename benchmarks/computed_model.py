"""The `query` route beside reading, with a real model, on counts, filters and two constraints.

python -m benchmarks.computed_model DATA FOLDER URL MODEL [--each N] [--context-tokens N]

DATA holds metaqa/. URL is an OpenAI-compatible server's, such as http://127.0.0.1:8080/v1. FOLDER
gets the experiment and its store, so a run that is stopped resumes. The questions are written from
templates, and their answers are worked out with pandas, not with the product's queries.
"""

import argparse
import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pandas as pd

from benchmarks.computed import EXAMPLES, MetaQA, Row
from dynamictrf import ask_many, load_experiment, open_graph
from dynamictrf.engine.workspace import Workspace
from dynamictrf.stages.solved import solved_examples

EXPERIMENT = """\
store = "store"

[model]
provider = "openai"
name = {model}
base_url = {url}
temperature = 0
max_tokens = 128
structured = true
timeout_s = 900

[probe]
questions = {{ file = "train.jsonl", graph = {graph}, context_tokens = {context_tokens} }}
trfs = ["triples", "query"]
"""
ROLES = {"directed_by": "direct", "written_by": "write", "starred_actors": "act in"}


def questions(graph: Path) -> Iterator[Row]:
    """Yield a count, a filter and a question with two constraints, in turn, on random people."""
    edges = pd.read_csv(graph, sep="\t", dtype=str, keep_default_na=False, quoting=3)
    tails = edges.groupby(["relation", "head"])["tail"].agg(set).to_dict()
    films = edges[edges["relation"].isin(ROLES)].groupby(["relation", "tail"])["head"].agg(set)
    people = films[films.map(len).between(4, 30)].sample(frac=1, random_state=0).items()
    turn = 0
    for (role, person), own in people:
        years = {film: sorted(tails.get(("release_year", film), ())) for film in own}
        if any(len(found) != 1 for found in years.values()):
            continue  # A remake shares its node with the original.
        did = f"did {person} {ROLES[role]}"
        if turn % 3 == 0:
            kind, text, answer = "count", f"How many films {did}?", [str(len(own))]
        elif turn % 3 == 1:
            year, later = sorted(years.values())[len(own) // 2], bool(turn % 2)
            kind, text = "filter", f"Which films {did} {'after' if later else 'before'} {year[0]}?"
            answer = [f for f, its in years.items() if its != year and (its > year) == later]
        else:
            other = "directed_by" if role == "starred_actors" else "starred_actors"
            second = min(tails.get((other, min(own)), set()) - {person}, default="")
            with_whom = "were directed by" if other == "directed_by" else "star"
            kind, text = "two constraints", f"Which films that {with_whom} {second} {did}?"
            answer = [film for film in own if second in tails.get((other, film), ())]
        if answer:
            turn += 1
            yield {"kind": kind, "question": text, "answer": sorted(answer)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, kind in {"data": Path, "folder": Path, "url": str, "model": str}.items():
        parser.add_argument(name, type=kind)
    parser.add_argument("--each", type=int, default=10, help="questions of each kind")
    parser.add_argument("--context-tokens", type=int, default=1500)
    given = parser.parse_args()
    data, file = MetaQA(given.data), given.folder / "metaqa.toml"
    path = data.folder.resolve() / "kb.tsv.gz"
    given.folder.mkdir(parents=True, exist_ok=True)
    examples = pd.DataFrame(data.train[:EXAMPLES])[["question", "answer"]]
    examples.to_json(given.folder / "train.jsonl", orient="records", lines=True)
    texts = {"model": given.model, "url": given.url, "graph": str(path)}
    quoted = {name: json.dumps(text) for name, text in texts.items()}
    file.write_text(EXPERIMENT.format(**quoted, context_tokens=given.context_tokens))
    solved_examples(Workspace(load_experiment(file)))  # As a probe would, with no call.

    graph, results = open_graph(path), []
    for row in islice(questions(path), 3 * given.each):
        kind = row.pop("kind")
        for route in ("triples", "query"):
            [answer] = ask_many(graph, [row], file, trf=route)
            if answer.error:
                raise SystemExit(answer.error)
            figures = {
                "right": bool(answer.correct),
                "computed": bool(answer.query),
                "whole": answer.complete,
                "calls": answer.model_calls,
                "input": answer.input_tokens,
                "output": answer.output_tokens,
            }
            results.append({"kind": kind, "route": route} | figures)
            print(json.dumps(row | results[-1] | {"reply": answer.reply}), flush=True)
    table = pd.DataFrame(results)
    table = pd.concat([table, table.assign(kind="all")])
    print(table.groupby(["kind", "route"], sort=False).mean().round(2).to_string())


if __name__ == "__main__":
    main()
