"""The small cycle and connectivity questions that the GITA benchmark trains and tests on."""

import random
from itertools import combinations

from dynamictrf.problems.generation import generate
from dynamictrf.problems.graphs import components
from dynamictrf.question import KnownAnswer, Question, SmallGraph, TaskInputs


def small_questions(graphs, nodes=(4, 7), seed=0):
    """More `graphs` extends fewer.

    The graphs are the balanced cycle generator's. One that is in several parts is also asked
    about a joined pair and a separated pair, as in NLGraph, so three questions share a picture.
    """
    questions = []
    for cycle in generate(["cycle"], graphs, nodes, seed):
        questions.append(cycle)
        part, rng = components(cycle.nodes, cycle.edges), random.Random(cycle.id)
        pairs = {"yes": [], "no": []}
        for u, v in combinations(range(cycle.nodes), 2):
            pairs["yes" if part[u] == part[v] else "no"].append((u, v))
        if all(pairs.values()):
            for answer, choices in pairs.items():
                source, target = rng.sample(rng.choice(choices), 2)
                questions.append(
                    Question(
                        "connectivity",
                        SmallGraph(cycle.nodes, cycle.edges),
                        TaskInputs(source=source, target=target),
                        KnownAnswer.of(answer),
                    )
                )
    return questions
