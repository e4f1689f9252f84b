"""Seeded sets of questions: generated afresh, or sampled from a larger set."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from itertools import count, islice
from typing import Any

from dynamictrf.console import counted
from dynamictrf.digest import digest
from dynamictrf.errors import UserError
from dynamictrf.problems import PROBLEMS, Problem, Problems, problem_named, problem_of
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Question

GENERATOR_VERSION = 1
MAX_NODES = 200
_ATTEMPTS = 2000


def generate(
    tasks: Iterable[str],
    per_task: int,
    nodes: tuple[int, int] = (3, 30),
    seed: int = 0,
    version: int = GENERATOR_VERSION,
    *,
    problems: Problems = PROBLEMS,
) -> list[Question]:
    """Distinct questions with their answers. A larger `per_task` extends a smaller one."""
    if version not in _GENERATORS:
        raise UserError(f"This release has no question generator {version}. Upgrade dynamictrf.")
    if not 3 <= nodes[0] <= nodes[1] <= MAX_NODES:
        raise UserError(
            f"Cannot generate graphs of {nodes[0]} to {nodes[1]} nodes. "
            f"Give the least and the most, between 3 and {MAX_NODES}."
        )
    questions = []
    for task in dict.fromkeys(tasks):
        problem = problem_named(task, problems)
        drawn = list(islice(_GENERATORS[version](task, problem, nodes, seed), per_task))
        if len(drawn) < per_task:
            raise UserError(
                f"Graphs of {nodes[0]} to {nodes[1]} nodes gave only "
                f"{counted(len(drawn), f'distinct {task} question')}, not {per_task:,}. "
                "Allow more nodes, or ask for fewer questions a task."
            )
        questions += drawn
    return questions


def sample(
    questions: Iterable[Question], per_task: int, seed: int, problems: Problems = PROBLEMS
) -> list[Question]:
    """Up to `per_task` distinct questions a task. A larger `per_task` extends a smaller one.

    Each difficulty and each yes, no or class keeps its share, at every size.
    """
    tasks: dict[str, dict[Hashable, list[Question]]] = defaultdict(lambda: defaultdict(list))
    for question in {question.id: question for question in questions}.values():
        answer = question.answer if problem_of(question, problems).answers == "few" else None
        tasks[question.task][question.difficulty, answer].append(question)
    return [q for strata in tasks.values() for q in _interleaved(strata.values(), seed)[:per_task]]


def _interleaved(strata: Iterable[list[Question]], seed: int) -> list[Question]:
    """Spread each shuffled stratum evenly along one line, so that any prefix is in proportion."""
    placed = []
    for stratum in strata:
        lots = {digest({"seed": seed, "id": question.id}): question for question in stratum}
        for rank, lot in enumerate(sorted(lots)):
            placed.append(((rank + 0.5) / len(lots), lot, lots[lot]))
    return [question for *_, question in sorted(placed)]


def _distinct_questions(
    task: str, problem: Problem[Any], nodes: tuple[int, int], seed: int
) -> Iterator[Question]:
    """End once many draws in a row bring nothing new."""
    seen: set[Hashable] = set()
    for turn in count():
        rng = SeededRandom(seed=seed, task=task, turn=turn)
        for _ in range(_ATTEMPTS):
            drawn = problem.generate(rng, rng.between(*nodes), turn)
            contents = [_content(question) for question in drawn]
            if drawn and seen.isdisjoint(contents):
                break
        else:
            return
        seen.update(contents)
        for question in drawn:
            yield replace(question, answer=question.answer or problem.solve(question))


def _content(question: Question) -> Hashable:
    """What is asked, whatever the order of the edges or of an undirected question's ends."""
    ends = (question.source, question.target)
    asked = ends if question.directed else frozenset(ends)
    return question.nodes, frozenset(question.edges), asked, question.hosts, question.features


# A change to what a seed gives would re-buy every reply: add a version, and keep the old.
_GENERATORS = {1: _distinct_questions}
