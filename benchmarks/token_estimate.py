"""The estimate of a text's tokens, beside the counts of three real tokenizers.

python -m benchmarks.token_estimate DATA [--seed 1]

DATA holds metaqa/. The estimate was tuned with seed 0. Two of the tokenizers are downloaded.
"""

import argparse
import gzip
import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from llama_index.core.utils import get_tokenizer
from tokenizers import Tokenizer

from benchmarks.speed.measuring import print_table
from dynamictrf.tokens import count_tokens


def texts_by_kind(file: Path, rng: random.Random) -> dict[str, list[str]]:
    """Write some nodes' edges as triples, and lists that repeat one name 40 times."""
    edges: dict[str, list[str]] = defaultdict(list)
    with gzip.open(file, "rt") as lines:
        for head, relation, tail in (line.rstrip("\n").split("\t") for line in lines):
            for node in (head, tail):
                edges[node].append(f"({head}, {relation}, {tail})")
    names = sorted(edges)
    return {
        "a node's edges": ["\n".join(edges[name][:80]) for name in rng.sample(names, 3000)],
        "one name, 40 times": [
            "\n".join(f"({name}, owns, Item {n})" for n in range(40))
            for name in rng.sample(names, 3000)
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    encoders: dict[str, Callable[[str], Sequence[object]]] = {
        "cl100k_base": get_tokenizer(),
        "GPT-2": Tokenizer.from_pretrained("openai-community/gpt2").encode,
        "SmolLM2": Tokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct").encode,
    }
    kinds = texts_by_kind(arguments.data / "metaqa/kb.tsv.gz", random.Random(arguments.seed))
    rows = []
    for kind, texts in kinds.items():
        estimates = np.array([count_tokens(text) for text in texts])
        for name, encode in encoders.items():
            counts = np.array([len(encode(text)) for text in texts])
            ratio, over = f"{(estimates / counts).mean():.2f}", counts - estimates
            rows.append([kind, name, ratio, f"{(over > 0).sum()}", f"{max(0, over.max())}"])
    print_table(["Texts", "Tokenizer", "Estimate / count", "Too low", "By at most"], rows)


if __name__ == "__main__":
    main()
