"""Colour the nodes with the fewest colours, so that no edge joins two of one colour."""

from collections.abc import Iterator, Mapping
from itertools import count

from dynamictrf.problems.answers import Colouring, Namer
from dynamictrf.problems.base import NoAnswerError, Problem
from dynamictrf.problems.best_set import largest_clique
from dynamictrf.problems.graphs import (
    breadth_first,
    coverage_fault,
    neighbours,
)
from dynamictrf.question import Question

Colours = dict[int, int]
MAX_STEPS = 100_000  # Steps, not seconds, so that a seed gives the same questions everywhere.


class Coloring(Problem[Colours]):
    form = Colouring()
    simple = True
    max_nodes = 40
    answer_format = "colours"

    def solution(self, question: Question, name: Namer = str) -> Colours:
        """Colour each component in turn, from as many colours as a largest clique needs."""
        around, clique = neighbours(question.nodes, question.edges), largest_clique(question)
        colours: Colours = {}
        allowed, steps = len(clique), count()
        for root in (clique[0], *range(question.nodes)):
            if root not in colours:
                part = {node: around[node] for node in breadth_first(around, root)}
                own = {node: colour for colour, node in enumerate(clique) if node in part}
                while not _completed(own, allowed, part, steps):
                    allowed += 1
                colours |= own
        first_use = list(dict.fromkeys(colours[node] for node in range(question.nodes)))
        return {node: first_use.index(colours[node]) for node in range(question.nodes)}

    def fault(self, question: Question, given: Colours, name: Namer = str) -> str | None:
        if fault := coverage_fault(question, list(given), name):
            return fault
        for u, v, *_ in question.edges:
            if given[u] == given[v]:
                return f"the edge {name(u)}-{name(v)} joins two nodes of one colour"
        used, fewest = _used(given), _used(self.reference(question))
        return f"it takes {used} colours, where {fewest} will do" if used > fewest else None

    def chance(self, question: Question) -> float:
        """Estimate the accuracy of giving each node one of three colours at random."""
        nodes = range(question.nodes)
        return self.share_right(question, lambda rng: {node: rng.between(0, 2) for node in nodes})


def _used(colours: Colours) -> int:
    return len(set(colours.values()))


def _completed(
    colours: Colours, allowed: int, around: Mapping[int, set[int]], steps: Iterator[int]
) -> bool:
    """Extend a colouring by backtracking, and tell whether `allowed` colours were enough.

    The node with the fewest colours left goes next. networkx has no exact solver.
    """
    if next(steps) > MAX_STEPS:
        raise NoAnswerError(
            f"The search for the fewest colours stopped after {MAX_STEPS:,} steps, so no answer "
            "could be checked. Use a smaller graph."
        )
    taken = {
        node: {colours[other] for other in near if other in colours}
        for node, near in around.items()
        if node not in colours
    }
    if not taken:
        return True
    node = max(taken, key=lambda node: (len(taken[node]), len(around[node] & taken.keys())))
    for colour in range(min(allowed, _used(colours) + 1)):  # Unused colours are all alike.
        if colour not in taken[node]:
            colours[node] = colour
            if _completed(colours, allowed, around, steps):
                return True
            del colours[node]
    return False
