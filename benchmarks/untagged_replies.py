"""Collect real replies that have no answer tags from small local models, to be labelled.

python -m benchmarks.untagged_replies OUT.jsonl SEED COUNT MODEL...

Each model is asked built-in and own questions, half of them without the line that asks for tags,
until it has given COUNT replies without tags. A model may be listed twice, for a second seed.
Add `says` to each row before grading it: see tests/grading/test_real_replies.py.
"""

import json
import random
import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from dynamictrf.problems import PROBLEMS
from dynamictrf.problems.generation import generate
from dynamictrf.question import KnownAnswer, Question, SmallGraph
from dynamictrf.trfs.prompts import Presenter

MAX_TOKENS, BATCH = 80, 25
GRAPHS = {
    "Checkout|calls|Ledger; Payments|owns|Checkout; Risk|owns|Search; Search|calls|Index": [
        ("Who owns the service that calls Ledger?", "Payments"),
        ("Which service calls Ledger?", "Checkout"),
        ("What does Risk own?", "Search"),
        ("Does Checkout call Ledger?", "yes"),
        ("Does Risk own Checkout?", "no"),
        ("How many services does Payments own?", "1"),
    ],
    "otter|eats|trout; otter|eats|crab; crab|eats|kelp; heron|eats|frog; frog|eats|mayfly": [
        ("What does the otter eat?", "trout|crab"),
        ("What does the heron eat?", "frog"),
        ("Which animal eats kelp?", "crab"),
        ("What does the heron's prey eat?", "mayfly"),
        ("How many things does the otter eat?", "2"),
        ("Does the crab eat trout?", "no"),
    ],
    "Ida Hale|born on|1984-03-07; Ida Hale|born in|Lyon; Lyon|lies in|France; "
    "Ida Hale|wrote|The Kiln; Bo Lund|wrote|Salt Road; Bo Lund|born in|Oslo": [
        ("When was Ida Hale born?", "1984-03-07"),
        ("In which city was Ida Hale born?", "Lyon"),
        ("Who wrote The Kiln?", "Ida Hale"),
        ("Where was the author of Salt Road born?", "Oslo"),
        ("Which book did Bo Lund write?", "Salt Road"),
        ("Who is Bo Lund's mother?", "Ida Hale"),
    ],
    "Arle|population|12500; Bure|population|830; Arle Canal|length|12 km; "
    "Quay Hotel|is in|Arle; Mill Inn|is in|Arle; Quay Hotel|price|€90": [
        ("What is the population of Arle?", "12500"),
        ("How long is the Arle Canal?", "12 km"),
        ("What does the Quay Hotel cost?", "€90"),
        ("Which hotels are in Arle?", "Quay Hotel|Mill Inn"),
        ("Which is larger, Arle or Bure?", "Arle"),
        ("How many people live in Bure?", "830"),
    ],
}


def own_questions():
    for facts, asked in GRAPHS.items():
        triples = [fact.split("|") for fact in facts.split("; ")]
        names = tuple(dict.fromkeys(name for u, _, v in triples for name in (u, v)))
        edges = tuple((names.index(u), names.index(v)) for u, _, v in triples)
        relations = tuple(relation for _, relation, _ in triples)
        graph = SmallGraph(len(names), edges, directed=True, names=names, relations=relations)
        for text, answer in asked:
            yield Question("own", graph, text, KnownAnswer(tuple(answer.split("|"))))


def prompts(seed):
    tasks = [task for task, problem in PROBLEMS.items() if not problem.answer_is_given]
    built_in = generate(tasks, 3, nodes=(5, 6), seed=seed)
    for turn, question in enumerate([*built_in, *own_questions(), *own_questions()]):
        parts = Presenter().parts(question, "triples" if question.text else "set")
        asks_for_tags = (turn + (turn >= len(built_in) + 24)) % 2
        lines = [parts.graph, parts.question, *[parts.answer_format] * asks_for_tags]
        yield question, "\n".join(lines)


def replies(name, seed, count):
    """Yield `count` replies without tags, or fewer if the questions run out."""
    torch.manual_seed(seed)
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    pool = list(prompts(seed))
    random.Random(seed).shuffle(pool)
    pool[:count] = sorted(pool[:count], key=lambda pair: len(pair[1]))  # for less padding
    while batch := pool[: min(count, BATCH)]:
        del pool[: len(batch)]
        chats = [[{"role": "user", "content": text}] for _, text in batch]
        inputs = tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, padding=True, return_tensors="pt", return_dict=True
        )
        output = model.generate(
            **inputs, max_new_tokens=MAX_TOKENS, do_sample=True, temperature=0.7
        )
        for (question, _), tokens in zip(
            batch, output[:, inputs["input_ids"].shape[1] :], strict=True
        ):
            reply = tokenizer.decode(tokens, skip_special_tokens=True)
            if "</answer>" not in reply:
                count -= 1
                yield {
                    "model": name,
                    "asked": question.to_row(),
                    "reply": reply,
                    "finish": "stop" if tokenizer.eos_token_id in tokens else "length",
                }


def main():
    torch.set_num_threads(1)
    out, seed, count, *models = sys.argv[1:]
    with Path(out).open("w", encoding="utf-8", buffering=1) as file:
        for place, name in enumerate(models):
            for row in replies(name, int(seed) + place, int(count)):
                print(json.dumps(row), file=file)


if __name__ == "__main__":
    main()
