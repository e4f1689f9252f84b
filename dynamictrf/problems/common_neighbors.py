"""Which nodes have an edge to both of two nodes?"""

from dynamictrf.problems.answers import Namer, NodeSet
from dynamictrf.problems.base import Problem
from dynamictrf.problems.graphs import (
    ends,
    neighbours,
    set_fault,
)
from dynamictrf.problems.phrasings import (
    ADJACENT,
    NEIGHBOUR,
    NODE,
    NODES,
    OF_THE_GRAPH,
    Phrasing,
    words,
)
from dynamictrf.question import Question

_BOTH = rf"(?:both )?(?:nodes )?{NODE} and {NODE}"
_PHRASING = Phrasing(
    rf"(?:(?:common|mutual|shared) {NEIGHBOUR}s (?:(?:of|between|for) {_BOTH}"
    rf"|do {_BOTH} (?:have|share))"
    rf"|@ and @ s (?:common|mutual|shared) {NEIGHBOUR}s"
    rf"|{NEIGHBOUR}s (?:do |that )?{_BOTH} (?:share|have in common)|{NEIGHBOUR}s shared by {_BOTH}"
    rf"|(?:{NODES}(?: that)?(?: are)?|^who is|^who are the) (?:{ADJACENT} to"
    rf"|{NEIGHBOUR}s (?:of|with))"
    rf" (?=both ){_BOTH}){OF_THE_GRAPH}",
    (2,),
    words("what which who list name all"),
)


class CommonNeighbors(Problem[list[int]]):
    form = NodeSet("neighbour|neighbor")
    required = ("source", "target")
    simple = True
    answer_format = "nodes"
    answers = "one"
    reading = "the nodes that have an edge to both {source} and {target}"
    phrasings = (_PHRASING,)
    radius = 1

    def solution(self, question: Question, name: Namer = str) -> list[int]:
        around, (source, target) = neighbours(question.nodes, question.edges), ends(question)
        return sorted(around[source] & around[target])

    def fault(self, question: Question, given: list[int], name: Namer = str) -> str | None:
        return set_fault(question, given, self.solution(question), name)

    def chance(self, question: Question) -> float:
        """The blind guess tosses a coin for each other node."""
        return 0.5 ** (question.nodes - 2)
