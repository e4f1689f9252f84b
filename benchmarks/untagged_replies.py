"""Collect real replies that have no answer tags from small local models, to be labelled.

python -m benchmarks.untagged_replies OUT.jsonl SEED COUNT BASE_URL...

Each URL is an OpenAI-compatible server of one model, such as llama-server. Each model is asked
built-in and own questions, half of them without the line that asks for tags, until it has given
COUNT replies without tags. Add `says` to each row before grading it: see
tests/grading/test_real_replies.py.
"""

import json
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from openai import OpenAI

from dynamictrf.problems import PROBLEMS
from dynamictrf.problems.generation import generate
from dynamictrf.question import KnownAnswer, Question, SmallGraph
from dynamictrf.trfs.prompts import Presenter

MAX_TOKENS, SLOTS = 80, 16
GRAPHS = {
    "Nora Vik|coaches|Harbour Rovers; Tom Adeyemi|plays for|Harbour Rovers; "
    "Luis Prado|plays for|Harbour Rovers; Harbour Rovers|beat|Dale United; "
    "Eva Roth|coaches|Dale United": [
        ("Who coaches the team that Tom Adeyemi plays for?", "Nora Vik"),
        ("Who plays for Harbour Rovers?", "Tom Adeyemi|Luis Prado"),
        ("Which team does Eva Roth coach?", "Dale United"),
        ("Who coaches Dale United?", "Eva Roth"),
        ("Did Dale United beat Harbour Rovers?", "no"),
        ("How many people play for Harbour Rovers?", "2"),
    ],
    "pesto|contains|basil; pesto|contains|garlic; hummus|contains|tahini; "
    "tahini|made from|sesame; pesto|comes from|Genoa": [
        ("What does pesto contain?", "basil|garlic"),
        ("Which dish contains tahini?", "hummus"),
        ("What is tahini made from?", "sesame"),
        ("Where does the dish that contains basil come from?", "Genoa"),
        ("Does pesto contain garlic?", "yes"),
        ("How many ingredients does hummus contain?", "1"),
    ],
    "Optics|requires|Calculus; Calculus|requires|Algebra; Mei Tan|teaches|Optics; "
    "Omar Said|teaches|Algebra; Optics|starts on|2025-09-15; Algebra|held in|Birch Hall": [
        ("Which course does Optics require?", "Calculus"),
        ("Who teaches the course that Calculus requires?", "Omar Said"),
        ("When does Optics start?", "2025-09-15"),
        ("Where is Algebra held?", "Birch Hall"),
        ("What does Mei Tan teach?", "Optics"),
        ("Does Omar Said teach Calculus?", "no"),
    ],
    "Petrel|carries|timber; Petrel|crew|14; Petrel|sails to|Riga; Marlin|sails to|Riga; "
    "Marlin|crew|22; Marlin|weight|640 tonnes; Riga|harbour fee|$350": [
        ("What is the crew of the Petrel?", "14"),
        ("What is the weight of the Marlin?", "640 tonnes"),
        ("What is the harbour fee in Riga?", "$350"),
        ("Which ships sail to Riga?", "Petrel|Marlin"),
        ("Which has the larger crew, Petrel or Marlin?", "Marlin"),
        ("What does the Petrel carry?", "timber"),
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


def replies(base_url, seed, count):
    """Yield `count` replies without tags, or fewer if the questions run out."""
    client = OpenAI(base_url=base_url, api_key="none")
    model = client.models.list().data[0].id

    def ask(place, pair):
        question, text = pair
        choice = client.chat.completions.create(
            model=model,
            messages=[{"role": "user", "content": text}],
            max_tokens=MAX_TOKENS,
            temperature=0.7,
            top_p=1,
            seed=seed * 1000 + place,
            extra_body={"top_k": 50, "min_p": 0},
        ).choices[0]
        return {
            "model": model,
            "asked": question.to_row(),
            "reply": choice.message.content,
            "finish": choice.finish_reason,
        }

    pool = list(prompts(seed))
    random.Random(seed).shuffle(pool)
    with ThreadPoolExecutor(SLOTS) as threads:
        while batch := pool[:count]:
            places = range(len(pool), 0, -1)
            del pool[:count]
            for row in threads.map(ask, places, batch):
                if "</answer>" not in row["reply"].lower():
                    count -= 1
                    yield row


def main():
    out, seed, count, *base_urls = sys.argv[1:]
    with Path(out).open("w", encoding="utf-8", buffering=1) as file:
        for place, base_url in enumerate(base_urls):
            for row in replies(base_url, int(seed) + place, int(count)):
                print(json.dumps(row), file=file)


if __name__ == "__main__":
    main()
