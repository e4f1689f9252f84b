"""The round trip of least total weight that visits every node exactly once."""

from dataclasses import replace
from itertools import pairwise

from dynamictrf.problems.answers import Namer, Path, same_number
from dynamictrf.problems.base import NoAnswerError, Problem
from dynamictrf.problems.graphs import (
    coverage_fault,
    greedy_tour,
    missing_steps,
    path_weight,
    step_fault,
    step_weights,
)
from dynamictrf.problems.phrasings import (
    EVERY,
    LEAST,
    NODE,
    WAY,
    Phrasing,
    words,
)
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Question

_BEST = (
    rf"(?:shortest|cheapest|quickest|fastest|best|optimal|{LEAST}(?: total)? (?:cost|weight))"
    r"(?: possible)?"
)
_VISITS = (
    r"(?:that |which |to )?(?:visit(?:s|ing)?|cover(?:s|ing)?|(?:go(?:es)? |pass(?:es"
    r"|ing)? )?through"
    rf"|of) {EVERY}"
)
_ONCE = r"(?: exactly| just| only)? once"
_RETURNS = (
    r"(?:and |before )(?:then )?(?:return(?:s|ing)?|(?:com(?:es?|ing)|go(?:es|ing)?) back)"
    r"(?: home| to(?: the| its)? (?:start(?:ing)?|origin|first|beginning)(?: city| node"
    r"| point| town)?)?"
)
_PHRASING = Phrasing(
    rf"(?:{_BEST} )?(?:travell?ing sales(?:man|person)|\btsp\b)"
    rf"|{_BEST} hamilton(?:ian)? (?:cycle|circuit|tour)"
    rf"|{_BEST} (?P<keep>(?:tour|round trip|loop|circuit|cycle) (?:.*? )?){_VISITS}"
    rf"(?:{_ONCE})?(?: {_RETURNS})?"
    rf"|{_BEST} {WAY} (?:(?:from|starting (?:at|from|in)) {NODE} )?{_VISITS}{_ONCE} {_RETURNS}",
    (0, 1),
    words("""what which how long solve solution problem tour round trip loop circuit cycle route for
    from start starting starts begin beginning at and total length cost weight distance"""),
)


class TravellingSalesman(Problem[list[int]]):
    form = Path()
    weighted = True
    one_way = True
    optional = ("source",)
    max_nodes = 15
    answer_format = "tour"
    title = "TSP"
    reading = "the round trip{start} through every node once, with the {least}"
    phrasings = (_PHRASING,)

    def solution(self, question: Question, name: Namer = str) -> list[int]:
        """Held and Karp's: the lightest path through each set of nodes, for each last node."""
        start, steps = question.source or 0, step_weights(question)
        onward = [
            [(v, 1 << v, w) for (u, v), w in steps.items() if u == node]
            for node in range(question.nodes)
        ]
        paths: dict[tuple[int, int], tuple[float, tuple[int, ...]]] = {
            (1 << start, start): (0, (start,))
        }
        for _ in range(question.nodes - 1):
            shorter, paths = paths, {}
            for (visited, last), (length, path) in shorter.items():
                for node, bit, weight in onward[last]:
                    if not visited & bit:
                        known = paths.get(key := (visited | bit, node))
                        if not known or length + weight < known[0]:
                            paths[key] = length + weight, (*path, node)
        tours = [
            (length + steps[last, start], path)
            for (_, last), (length, path) in paths.items()
            if (last, start) in steps
        ]
        if not tours or question.nodes < 3:
            raise NoAnswerError(
                "The graph has no round trip along its edges that visits every node exactly once."
            )
        return [*min(tours)[1], start]

    def fault(self, question: Question, given: list[int], name: Namer = str) -> str | None:
        tour, steps = _closed(given), step_weights(question)
        if fault := coverage_fault(question, tour[:-1], name):
            return fault
        if question.source is not None and tour[0] != question.source:
            return f"the tour must start at node {name(question.source)}"
        if fault := step_fault(question, pairwise(tour), steps, name):
            return fault
        length, least = (
            path_weight(_closed(each), steps) for each in (tour, self.reference(question))
        )
        if length > least and not same_number(length, least):
            return f"the tour weighs {length:.12g}, and the shortest weighs {least:.12g}"
        return None

    def chance(self, question: Question) -> float:
        """The blind guess is any order."""
        start = question.source or 0
        others = [node for node in range(question.nodes) if node != start]
        return self.share_right(question, lambda rng: [start, *rng.shuffled(others)])

    def from_graph(self, question: Question, rng: SeededRandom, turn: int) -> tuple[Question, ...]:
        """The graph gains an edge wherever a greedy round trip gets stuck."""
        added = rng.weighted(missing_steps(question, _closed(greedy_tour(question, rng))))
        return (replace(question, edges=tuple(rng.shuffled([*question.edges, *added]))),)

    def wording_key(self, question: Question) -> str:
        return question.task if question.source is None else f"{question.task}_from"

    def printed(self, question: Question, value: list[int], name: Namer, *, right: bool) -> str:
        if not right:
            return super().printed(question, value, name, right=right)
        tour = _closed(value)
        total = path_weight(tour, step_weights(question))
        return f"{super().printed(question, tour, name, right=right)} (total {total:.12g})"


def _closed(order: list[int]) -> list[int]:
    """The return to the start may be left unsaid."""
    return order if len(order) > 1 and order[0] == order[-1] else [*order, *order[:1]]
