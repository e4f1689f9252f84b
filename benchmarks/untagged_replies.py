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
    "Lena Marsh|directed|Winter Light; Ravi Menon|acted in|Winter Light; "
    "Sofia Brandt|acted in|Winter Light; Winter Light|released in|1998; "
    "Paul Okoro|directed|The Long Field": [
        ("Who directed the film that Ravi Menon acted in?", "Lena Marsh"),
        ("Who acted in Winter Light?", "Ravi Menon|Sofia Brandt"),
        ("Which film did Paul Okoro direct?", "The Long Field"),
        ("When was Winter Light released?", "1998"),
        ("Did Lena Marsh direct The Long Field?", "no"),
        ("How many people acted in Winter Light?", "2"),
    ],
    "aspirin|treats|fever; aspirin|treats|headache; insulin|treats|diabetes; "
    "diabetes|affects|pancreas; aspirin|made by|Corvex": [
        ("What does aspirin treat?", "fever|headache"),
        ("Which drug treats diabetes?", "insulin"),
        ("What does diabetes affect?", "pancreas"),
        ("Who makes the drug that treats fever?", "Corvex"),
        ("Does aspirin treat headache?", "yes"),
        ("How many conditions does insulin treat?", "1"),
    ],
    "Jon Aker|reports to|Mira Shah; Mira Shah|reports to|Dana Cole; Jon Aker|works in|Sales; "
    "Dana Cole|leads|Finance; Jon Aker|joined on|2021-06-14; Sales|based in|Porto": [
        ("Who does Jon Aker report to?", "Mira Shah"),
        ("Where is the department that Jon Aker works in based?", "Porto"),
        ("When did Jon Aker join?", "2021-06-14"),
        ("Who leads Finance?", "Dana Cole"),
        ("Which department does Jon Aker work in?", "Sales"),
        ("Does Dana Cole report to Mira Shah?", "no"),
    ],
    "Red Line|stops at|Elm Park; Blue Line|stops at|Elm Park; Red Line|trains|18; "
    "Blue Line|trains|11; Red Line|length|27 km; Blue Line|fare|£4; Blue Line|ends at|Airport": [
        ("How many trains does the Red Line have?", "18"),
        ("What is the length of the Red Line?", "27 km"),
        ("What is the fare on the Blue Line?", "£4"),
        ("Which lines stop at Elm Park?", "Red Line|Blue Line"),
        ("Which has more trains, the Red Line or the Blue Line?", "Red Line"),
        ("Where does the Blue Line end?", "Airport"),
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
