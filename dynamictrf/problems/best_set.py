"""What the problems share that ask for a largest or a smallest set of nodes."""

from abc import abstractmethod
from functools import cache

from dynamictrf.console import counted
from dynamictrf.problems.answers import Namer
from dynamictrf.problems.base import Problem
from dynamictrf.problems.graphs import (
    neighbours,
    unknown_node_fault,
)
from dynamictrf.question import Question


class BestSet(Problem[list[int]]):
    max_nodes = 60
    answer_format = "nodes"

    @abstractmethod
    def breach(self, question: Question, nodes: set[int], name: Namer) -> str | None:
        """Say why `nodes` is no set of the kind asked for, whatever its size."""

    def fault(self, question: Question, given: list[int], name: Namer = str) -> str | None:
        nodes = set(given)
        if fault := unknown_node_fault(question, given) or self.breach(question, nodes, name):
            return fault
        if len(nodes) == (best := len(self.reference(question))):
            return None
        which = "largest" if len(nodes) < best else "smallest"
        return f"the set has {counted(len(nodes), 'node')}, and the {which} has {best}"

    def chance(self, question: Question) -> float:
        """Estimate the accuracy of guessing a random set of any size."""
        nodes = question.nodes
        return self.share_right(
            question, lambda rng: rng.shuffled(range(nodes))[: rng.between(1, nodes)]
        )


def largest_independent_set(question: Question, *, of_complement: bool = False) -> list[int]:
    """Find a largest independent set by branching, with sets as bit masks.

    networkx's clique search takes minutes on a dozen rings of five nodes.
    """
    nodes = range(question.nodes)
    near = [
        sum(1 << other for other in nodes if other != node and (other in around) != of_complement)
        for node, around in enumerate(neighbours(question.nodes, question.edges))
    ]

    @cache
    def largest(left: int) -> int:
        if not left:
            return 0
        degrees = [((near[node] & left).bit_count(), node) for node in nodes if left >> node & 1]
        least, node = min(degrees)
        if least <= 1:  # Some largest set has it.
            return largest(left & ~near[node] & ~(1 << node)) | 1 << node
        _, node = max(degrees)
        rest = left & ~(1 << node)
        return max(largest(rest & ~near[node]) | 1 << node, largest(rest), key=int.bit_count)

    found = largest((1 << question.nodes) - 1)
    largest.cache_clear()
    return [node for node in nodes if found >> node & 1]


def largest_clique(question: Question) -> list[int]:
    return largest_independent_set(question, of_complement=True)
