"""A smallest set of nodes that holds an end of every edge."""

from dynamictrf.problems.answers import Namer, NodeSet
from dynamictrf.problems.best_set import ASKING_FOR_A_SET, BestSet, largest_independent_set
from dynamictrf.problems.phrasings import (
    EDGE,
    NODES,
    SMALLEST,
    Phrasing,
)
from dynamictrf.question import Question

_PHRASING = Phrasing(
    rf"{SMALLEST} (?:vertex|node) cover\b|vertex cover number"
    rf"|(?:fewest|{SMALLEST} (?:number|set) of) {NODES}(?: needed| required)? (?:that |which |to )?"
    rf"(?:cover|touch)(?:e?s|ing)? (?:every|each|all(?: the)?) {EDGE}s?\b",
    (0,),
    ASKING_FOR_A_SET,
)


class VertexCover(BestSet):
    form = NodeSet("cover")
    simple = True
    reading = "a smallest set of nodes that holds an end of every edge"
    phrasings = (_PHRASING,)

    def solution(self, question: Question, name: Namer = str) -> list[int]:
        independent = largest_independent_set(question)
        return sorted(set(range(question.nodes)).difference(independent))

    def breach(self, question: Question, nodes: set[int], name: Namer) -> str | None:
        bare = (edge for edge in question.edges if nodes.isdisjoint(edge[:2]))
        return next((f"the edge {name(u)}-{name(v)} is not covered" for u, v, *_ in bare), None)
