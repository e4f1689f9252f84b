"""A small GITQA dataset, built without Prefect."""

from dataclasses import replace

from dynamictrf.gita import building
from dynamictrf.problems.generation import generate


def few_questions(per_task=6, tasks=("cycle", "connectivity")):
    questions = generate(tasks, per_task, nodes=(4, 6))
    return [replace(q, difficulty="easy" if q.nodes < 6 else "hard") for q in questions]


def built(folder, questions, subset="base", wording=None):
    dataset = building.start(questions, folder, subset, wording)
    for task in dataset.tasks:
        building.draw_missing(dataset, task)
    building.finish(dataset)
    return dataset
