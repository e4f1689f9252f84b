"""A largest set of nodes that all have an edge to each other."""

from itertools import combinations

from dynamictrf.problems.answers import Namer, NodeSet
from dynamictrf.problems.best_set import ASKING_FOR_A_SET, BestSet, largest_clique
from dynamictrf.problems.graphs import (
    step_fault,
    step_weights,
)
from dynamictrf.problems.phrasings import (
    ADJACENT,
    LARGEST,
    NODES,
    Phrasing,
)
from dynamictrf.question import Question

_PHRASING = Phrasing(
    rf"{LARGEST} (?:clique|(?:complete|fully connected) subgraph)\b|clique number"
    rf"|{LARGEST} (?:group|set) of (?:{NODES}|people|friends) (?:who|that|which) (?:all know"
    rf"|(?:are all|all are) (?:{ADJACENT} to|friends with)) (?:each other|one another)",
    (0,),
    ASKING_FOR_A_SET,
)


class MaxClique(BestSet):
    form = NodeSet("clique")
    title = "maximum clique"
    reading = "a largest set of nodes that all have an edge to each other"
    phrasings = (_PHRASING,)

    def solution(self, question: Question, name: Namer = str) -> list[int]:
        return largest_clique(question)

    def breach(self, question: Question, nodes: set[int], name: Namer) -> str | None:
        return step_fault(question, combinations(sorted(nodes), 2), step_weights(question), name)
