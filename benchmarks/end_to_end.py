"""A real local model on MetaQA, shown the learned selection and the plain neighbourhood.

python -m benchmarks.end_to_end DATA FOLDER URL MODEL [--per-depth N]

DATA is a folder that holds metaqa/. FOLDER gets the experiment and its store, so a run that is
stopped resumes. URL is an OpenAI-compatible server, such as llama-server, that serves MODEL. The
figures are those of the product's own report.
"""

import argparse
import json
from pathlib import Path

from benchmarks.computed import EXAMPLES, MetaQA, Row
from dynamictrf.cli.arguments import open_workspace
from dynamictrf.cli.stages import run
from dynamictrf.stages.answers import answers_table

WORDING = Path(__file__).parents[1] / "examples" / "own" / "one-name.toml"
EXPERIMENT = """\
store = "store"
prompts = {wording}

[model]
provider = "openai"
name = {model}
base_url = {url}
temperature = 0
max_tokens = 24
concurrency = 1

[probe]
questions = {{ file = "train.jsonl", graph = {graph}, per_task = 1 }}
trfs = ["triples", "direct"]
k = 1

[router]
kind = "lookup"

[evaluation]
questions = {{ file = "test.jsonl" }}
k = 1
"""


def write_experiment(data: Path, folder: Path, url: str, model: str, per_depth: int) -> Path:
    """Write the examples, the first test questions of each depth, and the experiment's file.

    A test reply is right if it gives one or more of the known answers, and nothing else.
    """
    metaqa = MetaQA(data)
    test = [
        row | {"match": "any"}
        for depth in (1, 2, 3)
        for row in [row for row in metaqa.test if row["true_hops"] == depth][:per_depth]
    ]
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in {"train": metaqa.train[:EXAMPLES], "test": test}.items():
        (folder / f"{name}.jsonl").write_text("".join(map(as_line, rows)))
    graph = metaqa.folder.resolve() / "kb.tsv.gz"
    values = {"wording": WORDING, "url": url, "model": model, "graph": graph}
    file = folder / "metaqa.toml"
    file.write_text(EXPERIMENT.format_map({k: json.dumps(str(v)) for k, v in values.items()}))
    return file


def as_line(row: Row) -> str:
    """Write a question's row. Its depth only groups the report: selection reads no task."""
    given = {name: value for name, value in row.items() if not name.startswith("true_")}
    return json.dumps(given | {"task": f"{row['true_hops']}-hop"}) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("url")
    parser.add_argument("model")
    parser.add_argument("--per-depth", type=int, default=20)
    file = write_experiment(**vars(parser.parse_args()))
    run(file)
    answers = answers_table(open_workspace(file))
    counts = answers["cause"].replace("", "right").groupby(answers["trf"]).value_counts()
    print(f"\n{counts.unstack(fill_value=0).to_string()}")


if __name__ == "__main__":
    main()
