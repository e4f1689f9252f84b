"""Count GITQA-Base's samples and pictures, and project its drawing time from a random few.

dynamictrf questions nlgraph NLGraph -o nlgraph.jsonl
python -m benchmarks.gita_build nlgraph.jsonl [--each 10]
"""

import argparse
import asyncio
import random
from collections import defaultdict
from pathlib import Path

import psutil

from dynamictrf.readers.question_files import read_questions
from dynamictrf.trfs.names import gitqa_base
from dynamictrf.trfs.pictures.drawing import Drawer
from dynamictrf.trfs.prompts import Presenter


def drawing_cpu_s():
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())


async def project(questions, each):
    levels, presenter, drawer, total_s = defaultdict(list), Presenter(), Drawer(workers=1), 0
    for question in questions:
        levels[question.task, question.difficulty].append(question)

    async def draw(question):
        await drawer.draw(presenter.prompt(question, gitqa_base(question.task).name).picture)

    await draw(questions[0])  # This starts the worker.
    print("task difficulty samples graphs core-s/picture")
    for (task, difficulty), asked in levels.items():
        graphs = list({(q.nodes, q.edges): q for q in asked}.values())
        some, before = random.Random(0).sample(graphs, min(each, len(graphs))), drawing_cpu_s()
        for question in some:
            await draw(question)
        each_s = (drawing_cpu_s() - before) / len(some)
        total_s += each_s * len(graphs)
        print(task, difficulty, len(asked), len(graphs), f"{each_s:.3f}", flush=True)
    await drawer.close()
    print(f"{len(questions):,} samples: about {total_s / 60:.0f} core-minutes of drawing")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--each", type=int, default=10, help="Pictures a task and difficulty.")
    arguments = parser.parse_args()
    asyncio.run(project(read_questions(arguments.questions), arguments.each))


if __name__ == "__main__":
    main()
