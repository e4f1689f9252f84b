"""What the defaults show of public graphs. `pytest -s` prints the figures in docs/selection.md."""

import gzip
import json
import random
import re
from pathlib import Path
from statistics import mean, median

import pytest

from dynamictrf import context, open_graph
from dynamictrf.engine.workspace import Workspace
from dynamictrf.settings import load_experiment
from tests.support.shared import public_data


def with_a_typo(row, rng):
    """Return the question in lower case, with a letter of its name dropped, added or changed."""
    name, letter = row["true_start"], rng.choice("abcdefghijklmnopqrstuvwxyz")
    at = rng.choice([at for at, character in enumerate(name) if character.isalpha()] or [0])
    head, old, new, tail = name[:at], name[at], name[at + 1 : at + 2], name[at + 2 :]
    typed = rng.choice([new, letter + old + new, letter + new, new + old])
    return row["question"].replace(name, head + typed + tail).lower()


@pytest.mark.slow
def test_metaqas_answers_are_shown_in_few_edges_with_the_defaults(cli, tmp_path):
    folder, file = public_data("metaqa"), tmp_path / "movies.toml"
    with gzip.open(folder / "train.jsonl.gz") as train, gzip.open(folder / "test.jsonl.gz") as test:
        (tmp_path / "q.jsonl").write_bytes(b"".join(train.readlines()[:300]))
        rows = list(map(json.loads, test))
    graph, rng = folder / "kb.tsv.gz", random.Random(0)
    assert cli("init", file, "--questions", tmp_path / "q.jsonl", "--graph", graph).status == 0
    assert Workspace(load_experiment(file)).select == "learned"
    opened = open_graph(graph)

    def shown(hops, wording):
        asked = [row for row in rows if row["true_hops"] == hops]
        parts = [context(opened, wording(row), file).triples for row in asked]
        nodes = ({node for head, _, tail in part for node in (head, tail)} for part in parts)
        found = sum(set(row["answer"]) <= ends for row, ends in zip(asked, nodes, strict=True))
        return 100 * found / len(asked), median(map(len, parts))

    for hops, least, most_edges in ((1, 99.5, 4), (2, 99, 8), (3, 84, 25)):
        share, edges = shown(hops, lambda row: row["question"])
        mistyped = shown(hops, lambda row: with_a_typo(row, rng))
        print(f"{hops} hops: {share}% in {edges} edges; mistyped, {mistyped[0]}% in {mistyped[1]}")
        assert share >= least and 0 < edges <= most_edges
        assert mistyped[0] > share - 3


@pytest.mark.slow
def test_graphrags_sample_shows_its_answers_in_600_tokens_with_no_examples():
    graph = open_graph(public_data("graphrag"))

    def shown(name):
        lines = (Path(__file__).parents[2] / f"benchmarks/{name}.jsonl").read_text().splitlines()
        for row in map(json.loads, lines):
            found = context(graph, row["question"], max_tokens=600)
            assert found.tokens <= 600
            yield any(re.search(rf"\b{re.escape(a)}", found.text, re.I) for a in row["answer"])

    tuning, held_out = (list(shown(f"carol_questions{name}")) for name in ("", "_held_out"))
    for name, found in (("tuning", tuning), ("held out", held_out)):
        print(f"{name}: {sum(found)} of {len(found)}")
    assert mean(tuning) >= 0.89 and mean(held_out) >= 0.9
