"""A path that visits every node exactly once."""

import time
from itertools import pairwise

from dynamictrf.problems.answers import Namer, Path
from dynamictrf.problems.base import NoAnswerError, Problem, SearchTimeoutError
from dynamictrf.problems.graphs import (
    all_pairs,
    coverage_fault,
    greedy_tour,
    missing_steps,
    neighbours,
    step_fault,
    step_weights,
)
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import KnownAnswer, Question, SmallGraph, TaskInputs


class HamiltonPath(Problem[list[int]]):
    form = Path()
    optional = ("source",)
    answer_format = "path"
    title = "Hamilton path"
    group = "ordered"

    def __init__(self, time_limit_s: float = 10.0) -> None:
        self.time_limit_s = time_limit_s

    def solution(self, question: Question, name: Namer = str) -> list[int]:
        if path := _search(question, self.time_limit_s):
            return path
        start = "" if question.source is None else f" from {name(question.source)}"
        raise NoAnswerError(
            f"The graph has no Hamilton path{start}: no route visits every node exactly once."
        )

    def fault(self, question: Question, given: list[int], name: Namer = str) -> str | None:
        if fault := coverage_fault(question, given, name):
            return fault
        if question.source is not None and given[0] != question.source:
            return f"the path must start at node {name(question.source)}"
        return step_fault(question, pairwise(given), step_weights(question), name)

    def chance(self, question: Question) -> float:
        """Estimate the share of orders that are paths, from the density of the graph."""
        steps = question.nodes - 1
        density = len(question.edges) / max(1, question.nodes * steps / 2)
        return min(1.0, density) ** steps

    def generate(self, rng: SeededRandom, nodes: int, turn: int) -> tuple[Question, ...]:
        """Plant a path in a random graph, so that no search is needed. It starts at node 0."""
        path = [0, *rng.shuffled(range(1, nodes))]
        planted = {(min(step), max(step)) for step in pairwise(path)}
        edges = rng.shuffled(sorted(planted.union(rng.edges(all_pairs(nodes)))))
        return (
            Question(
                "hamilton_path",
                SmallGraph(nodes, tuple(edges)),
                TaskInputs(source=0),
                KnownAnswer.of(self.form.spell(path)),
            ),
        )

    def from_graph(self, question: Question, rng: SeededRandom, turn: int) -> tuple[Question, ...]:
        """Walk greedily through the graph, and add an edge wherever the walk gets stuck."""
        path = greedy_tour(question, rng)
        edges = tuple(rng.shuffled([*question.edges, *missing_steps(question, path)]))
        return (
            question.with_graph(edges=edges)
            .with_inputs(source=path[0])
            .with_answer(self.form.spell(path)),
        )

    def wording_key(self, question: Question) -> str:
        return question.task if question.source is None else f"{question.task}_from"


def _search(question: Question, time_limit_s: float) -> list[int] | None:
    """Find a Hamilton path by backtracking, or return None. networkx has no such solver.

    The node with the fewest unvisited neighbours is tried first.
    """
    deadline = time.monotonic() + time_limit_s
    around = neighbours(question.nodes, (edge for edge in question.edges if edge[0] != edge[1]))
    steps = step_weights(question)
    path: list[int] = []
    free = set(range(question.nodes))

    def best_last(nodes: set[int]) -> list[int]:
        return sorted(nodes, key=lambda node: (len(around[node] & free), node), reverse=True)

    choices = [best_last(free) if question.source is None else [question.source]]
    while choices:
        if not choices[-1]:
            choices.pop()
            if path:
                free.add(path.pop())
            continue
        node = choices[-1].pop()
        path.append(node)
        free.remove(node)
        if not free:
            return path
        if time.monotonic() > deadline:
            raise SearchTimeoutError(
                f"The search for a Hamilton path through {question.nodes:,} nodes stopped after "
                f"{time_limit_s:g} s, so it is unknown whether there is one."
            )
        onward = {other for other in around[node] & free if (node, other) in steps}
        choices.append(best_last(onward) if _may_finish(node, free, around) else [])
    return None


def _may_finish(head: int, free: set[int], around: list[set[int]]) -> bool:
    """Tell whether the unvisited nodes are connected and have at most one dead end."""
    reached = {next(iter(free))}
    frontier = list(reached)
    dead_ends = 0
    for node in frontier:
        onward = around[node] & free
        dead_ends += len(onward) + (head in around[node]) < 2
        frontier.extend(onward - reached)
        reached |= onward
    return dead_ends <= 1 and len(reached) == len(free)
