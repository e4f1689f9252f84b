"""A largest set of nodes with no edge among them."""

from dynamictrf.problems.answers import Namer, NodeSet
from dynamictrf.problems.best_set import ASKING_FOR_A_SET, BestSet, largest_independent_set
from dynamictrf.problems.phrasings import (
    ADJACENT,
    EDGE,
    LARGEST,
    NODES,
    Phrasing,
)
from dynamictrf.question import Question

_PHRASING = Phrasing(
    rf"{LARGEST} (?:independent|stable) (?:vertex )?set\b|independence number"
    rf"|{LARGEST} (?:group|set) of (?:{NODES}|people) (?:with no {EDGE}s? (?:between|among) them"
    r"|(?:(?:such|so) that |where |in which )?no two(?: of (?:which|whom|them))? "
    rf"(?:are {ADJACENT}|share an edge|know each other))",
    (0,),
    ASKING_FOR_A_SET,
)


class IndependentSet(BestSet):
    form = NodeSet("set")
    simple = True
    reading = "a largest set of nodes with no edge among them"
    phrasings = (_PHRASING,)

    def solution(self, question: Question, name: Namer = str) -> list[int]:
        return largest_independent_set(question)

    def breach(self, question: Question, nodes: set[int], name: Namer) -> str | None:
        within = (edge for edge in question.edges if nodes.issuperset(edge[:2]))
        return next((f"{name(u)}-{name(v)} is an edge" for u, v, *_ in within), None)
