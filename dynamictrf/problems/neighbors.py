"""Which nodes does an edge lead to from a node?"""

from dynamictrf.problems.answers import Namer, NodeSet
from dynamictrf.problems.base import Problem
from dynamictrf.problems.graphs import (
    set_fault,
    step_weights,
)
from dynamictrf.problems.phrasings import (
    ADJACENT,
    NEIGHBOUR,
    NODE,
    NODES,
    OF_THE_GRAPH,
    Asked,
    Phrasing,
    words,
)
from dynamictrf.question import Question

_WORDS = words("what which who list name all")
_PHRASINGS = (
    Phrasing(
        rf"(?:(?<!\bin )(?<!\bout )\b{NEIGHBOUR}s of {NODE}|@ s {NEIGHBOUR}s"
        rf"|(?:what|which) {NEIGHBOUR}s does {NODE} have"
        rf"|(?:{NODES}(?: that| which)?(?: are)?|^(?:who|what) is) {ADJACENT} (?:to|with) {NODE}"
        rf"|{NODES} (?:neighbou?r|(?:that )?(?:share|have) an edge with) {NODE}"
        rf"|(?:who|(?:what|which) {NODES}) is {NODE} (?:{ADJACENT} to|friends with)){OF_THE_GRAPH}",
        (1,),
        _WORDS,
    ),
    Phrasing(
        rf"(?:(?:successors|out ?neighbou?rs) of {NODE}|@ s successors"
        rf"|(?:what|which) {NODES} does {NODE} (?:point|have (?:an edge|edges)) to){OF_THE_GRAPH}",
        (1,),
        _WORDS,
        directed=True,
    ),
)


class Neighbors(Problem[list[int]]):
    form = NodeSet("neighbour|neighbor|successor")
    required = ("source",)
    one_way = True
    simple = True
    answer_format = "nodes"
    answers = "one"
    reading = "the nodes that an edge leads to from {source}"
    dependency = "list"
    phrasings = _PHRASINGS
    radius = 1

    def solution(self, question: Question, name: Namer = str) -> list[int]:
        return sorted(v for u, v in step_weights(question) if u == question.source)

    def fault(self, question: Question, given: list[int], name: Namer = str) -> str | None:
        return set_fault(question, given, self.solution(question), name)

    def chance(self, question: Question) -> float:
        """The blind guess tosses a coin for each other node."""
        return 0.5 ** (question.nodes - 1)

    def why_unchecked(self, asked: Asked) -> str | None:
        if asked.graph.directed and not asked.ordered:
            return (
                'On one-way edges "neighbour" has several meanings. For a checked answer, ask '
                "for the successors, or pass --undirected."
            )
        return super().why_unchecked(asked)
