"""How many edges meet at a node, or leave it on one-way edges?"""

from dynamictrf.problems.answers import Namer, Number
from dynamictrf.problems.base import Problem
from dynamictrf.problems.graphs import step_weights
from dynamictrf.problems.phrasings import (
    ADJACENT,
    EDGE,
    NEIGHBOUR,
    NODE,
    NODES,
    OF_THE_GRAPH,
    Asked,
    Phrasing,
    words,
)
from dynamictrf.question import Question

_WORDS = words("what total")
_HOW_MANY = r"(?:how many|(?:number|count) of|count the)"
_PHRASINGS = (
    Phrasing(
        rf"(?:(?<!\bin )(?<!\bout )\bdegree (?:of|for) {NODE}|@ s degree"
        rf"|what degree does {NODE} have"
        rf"|{_HOW_MANY} (?:{NEIGHBOUR}|{EDGE})s (?:of {NODE}|does {NODE} have|(?:that )?{NODE} has)"
        rf"|{_HOW_MANY} {NODES}(?: that)?(?: are)? {ADJACENT} (?:to|with) {NODE}"
        rf"|{_HOW_MANY} {EDGE}s(?: that)?(?: are)? (?:(?:incident|connected|attached) (?:to|on"
        r"|with)"
        rf"|touch(?:ing)?|meet(?:ing)? at|at) {NODE}){OF_THE_GRAPH}",
        (1,),
        _WORDS,
    ),
    Phrasing(
        rf"(?:out ?degree of {NODE}|@ s out ?degree"
        rf"|{_HOW_MANY} (?:outgoing {EDGE}s|successors) (?:(?:of|from) {NODE}|does {NODE} have)"
        rf"|{_HOW_MANY} {EDGE}s (?:leav(?:e|ing)|(?:go|lead)(?:ing)? out of) {NODE}){OF_THE_GRAPH}",
        (1,),
        _WORDS,
        directed=True,
    ),
)


class NodeDegree(Problem[float]):
    form = Number("degree", counted="neighbour|neighbor|edge")
    required = ("source",)
    one_way = True
    simple = True
    answer_format = "number"
    answers = "one"
    reading = "how many edges lead from {source}"
    phrasings = _PHRASINGS
    radius = 1

    def solution(self, question: Question, name: Namer = str) -> float:
        return sum(u == question.source for u, _ in step_weights(question))

    def chance(self, question: Question) -> float:
        return 1 / question.nodes

    def why_unchecked(self, asked: Asked) -> str | None:
        if asked.graph.directed and not asked.ordered:
            return (
                "On one-way edges a degree has several meanings. For a checked answer, ask for "
                "the out-degree, or pass --undirected."
            )
        return super().why_unchecked(asked)
