"""What the tests of single problems share: small seeded questions, and how `ask` reads a text."""

from itertools import chain, combinations
from random import Random

import networkx as nx

from dynamictrf.asking.intent import understand
from dynamictrf.asking.mentions import NameIndex
from dynamictrf.grading import grade
from dynamictrf.graph.names import NodeNames
from dynamictrf.problems import PROBLEMS
from dynamictrf.question import Question, SmallGraph, TaskInputs

NAMES = ["Depot", "Mill", "Store", "Store 7", "Old Town"]


def cases(task, most=7, count=40):
    """Each networkx graph with its question. Every other is directed, if the task can be."""
    problem = PROBLEMS[task]
    for seed in range(count):
        rng, directed = Random(seed), problem.one_way and seed % 2 == 1
        graph = nx.gnp_random_graph(rng.randint(3, most), rng.uniform(0.1, 1), seed, directed)
        for edge in graph.edges:
            graph.edges[edge]["weight"] = rng.choice([0, 0.5, 1, 1, 2])
        edges = graph.edges(data="weight") if problem.weighted else graph.edges
        named = dict(zip(problem.required, rng.sample(list(graph), 2), strict=False))
        shown = SmallGraph(len(graph), tuple(edges), directed)
        yield graph, Question(task, shown, TaskInputs(**named))


def subsets(items):
    return chain.from_iterable(combinations(items, size) for size in range(len(items) + 1))


def accepted(question, answers):
    """Those of the answers that are graded right, when spelled as a model is asked to."""
    problem = PROBLEMS[question.task]
    solved = question.with_answer(problem.solve(question))
    replies = {answer: f"<answer>{problem.form.spell(answer)}</answer>" for answer in answers}
    return {answer for answer, reply in replies.items() if grade(solved, reply).correct}


def of_size(pick, sets):
    sets = list(sets)
    size = pick(map(len, sets))
    return {nodes for nodes in sets if len(nodes) == size}


def task_read(text):
    return understand(text, NameIndex(NodeNames(NAMES), {}), ["km"]).task
