"""Outcomes with a planted preference, and tiny random encoders that need no download."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from dynamictrf.gre import Outcomes, gre
from dynamictrf.question import Question, SmallGraph
from dynamictrf.routers.base import choose

TASKS = ("cycle", "colouring")


def questions(per_task, seed=0, tasks=TASKS, nodes=(5, 20)):
    rng = np.random.default_rng(seed)
    made = {}
    for task in tasks:
        wanted = len(made) + per_task
        while len(made) < wanted:
            size = int(rng.integers(nodes[0], nodes[1] + 1))
            edges = np.argwhere(np.triu(rng.random((size, size)) < rng.uniform(0.1, 0.5), 1))
            question = Question(task, SmallGraph(size, tuple(map(tuple, edges.tolist()))))
            made[question.id] = question
    return list(made.values())


def crossed(question):
    """Pictures win on small cycle graphs and on large colouring graphs; text wins elsewhere."""
    pictures = (question.nodes <= 12) == (question.task == "cycle")
    return {"picture": (0.95 if pictures else 0.1, 10), "text": (0.1 if pictures else 0.95, 10)}


def trade_off(question):
    """A short guess, a middling reply and a long right one, whatever the question."""
    return {"guess": (0.5, 4), "brief": (0.8, 16), "careful": (0.98, 400)}


def samples(asked, law, k=1, seed=0):
    """`law(question)` gives each TRF's true accuracy and tokens."""
    rng = np.random.default_rng(seed)
    rows = [
        (question.id, trf, bool(rng.random() < accuracy), tokens)
        for question in asked
        for trf, (accuracy, tokens) in law(question).items()
        for _ in range(k)
    ]
    return pd.DataFrame(rows, columns=["question_id", "trf", "correct", "tokens"])


def outcomes(asked, law, k=1, seed=0, keep=lambda rows: rows):
    rows = keep(samples(asked, law, k, seed))
    return Outcomes.from_samples({q.id: q for q in asked}, rows, list(law(asked[0])))


def outcome_rows(asked, law, k=1):
    by_id = {question.id: question for question in asked}
    rows = samples(asked, law, k).to_dict("records")
    return [by_id[row.pop("question_id")].to_row() | row for row in rows]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def true_gre(router, asked, law, alpha=0.0):
    """With the default alpha, this is accuracy in percent."""
    chosen = [law(q)[trf] for q, trf in zip(asked, choose(router, asked), strict=True)]
    return gre(*np.mean(chosen, axis=0), alpha)


def tiny_encoder(folder, architecture="bert"):
    import torch
    import transformers as hf

    hf.logging.disable_progress_bar()
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    known = [*TASKS, "nodes", "edges", *map(str, range(100))]
    sizes = {"hidden_size": 32, "intermediate_size": 64}
    sizes |= {"num_hidden_layers": 1, "num_attention_heads": 4, "max_position_embeddings": 64}
    torch.manual_seed(0)
    if architecture == "bert":
        vocabulary = {word: at for at, word in enumerate([*words, *known, *".,-:"])}
        tokenizer = hf.BertTokenizer(vocab=vocabulary)
        config = hf.BertConfig(vocab_size=len(tokenizer), initializer_range=0.08, **sizes)
        network = hf.BertModel(config)
        tokenizer.save_pretrained(folder)
    else:  # As DeBERTaV3 is published: relative positions, a SentencePiece file, float16.
        pieces = _write_sentencepiece(Path(folder), [f"{word} 1-2:3, 4." for word in known])
        config = hf.DebertaV2Config(
            vocab_size=pieces + 8,
            pooler_hidden_size=32,
            relative_attention=True,
            position_buckets=8,
            pos_att_type=["p2c", "c2p"],
            position_biased_input=False,
            share_att_key=True,
            norm_rel_ebd="layer_norm",
            **sizes,
        )
        network = hf.DebertaV2Model(config).half()
    network.save_pretrained(folder)
    return str(folder)


def _write_sentencepiece(folder, lines, size=40):
    from sentencepiece import SentencePieceTrainer

    folder.mkdir(exist_ok=True)
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false, "vocab_type": "spm"}')
    ids = {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3}
    names = {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"}
    with (folder / "spm.model").open("wb") as file:
        options = {"vocab_size": size, "minloglevel": 2, "num_threads": 1} | ids | names
        SentencePieceTrainer.train(sentence_iterator=iter(lines), model_writer=file, **options)
    return size
