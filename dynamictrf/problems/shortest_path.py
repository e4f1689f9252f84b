"""The path of least total weight between two nodes."""

from itertools import pairwise

from dynamictrf.problems.answers import Namer, Path, same_number
from dynamictrf.problems.base import NoAnswerError, Problem, by_model
from dynamictrf.problems.graphs import (
    all_pairs,
    components,
    ends,
    path_weight,
    step_fault,
    step_weights,
    to_networkx,
    unknown_node_fault,
)
from dynamictrf.problems.phrasings import EDGES, ENDS, LEAST, WAY, Phrasing, words
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Question

_COST = r"(?:cost|weight|distance|length|time|price)"
_STEPS = r"(?:hops|steps|stops|jumps|legs|transfers|degrees of separation)"
_TRAVEL = ENDS | words(
    """what which how get getting go going goes travel travelling traveling take drive walk fly
    reach path route way has have total length cost weight distance long far much along for
    connecting connects joining joins leads leading lies lie"""
)
_PHRASINGS = (
    Phrasing(
        rf"{LEAST}(?: possible| number of)? (?:{_STEPS}|{EDGES})|how many {_STEPS}|hop distance"
        # "How many roads from A to B?" may as well count the direct ones.
        rf"|how many {EDGES}(?=.* (?:needed|required|need|apart|away|separate|it take)\b)"
        rf"|(?:shortest {WAY} (?P<keep>.*))?(?:in|by)(?: number of)? (?:{_STEPS}|{EDGES})",
        (2,),
        _TRAVEL | words("needed required uses using apart away takes separate"),
        hops=True,
        needs_nodes=True,
        rank=1,
    ),
    Phrasing(
        rf"(?:shortest|cheapest|quickest|fastest|lightest|best|optimal|least (?:expensive|costly)"
        rf"|most (?:efficient|economical)|{LEAST}(?: total)? {_COST})"
        rf"(?: possible| weighted| driving| walking)? {WAY}"
        rf"|(?:shortest|{LEAST})(?: total| travel| driving)? {_COST}|how far(?: apart| away)?"
        r"|(?<=what is the )distance|^distance|how (?:(?:do|can|should) (?:i|we|you)|to) get"
        r"|(?:cheapest|quickest|fastest|shortest|most cheaply|costs?(?: the)? least)$"
        r"|as (?:cheaply|quickly|fast) as possible|how much (?:does|will|would) it cost"
        r"|how long (?:does|will|would) it take|how (?:quickly|fast|cheaply) can"
        r"|how many (?:km|kilomet(?:re|er)s|miles|minutes|hours)(?! can)|\bdirections\b"
        rf"|which {WAY} should|^(?:find|give|show|plan)(?: me)? a {WAY}",
        (2,),
        _TRAVEL | words("cheapest quickest fastest shortest cheaply quickly roads plan"),
        needs_nodes=True,
        rank=1,
    ),
)


class ShortestPath(Problem[list[int]]):
    form = Path()
    weighted = True
    required = ("source", "target")
    one_way = True
    answer_format = "path"
    group = "edge-weighted"
    reading = "the path from {source} to {target} with the {least}"
    preferred = by_model(gpt=("set", "neato", "list"), gemini=("list", "matrix", "set"))
    phrasings = _PHRASINGS

    def solution(self, question: Question, name: Namer = str) -> list[int]:
        import networkx as nx

        source, target = ends(question)
        try:
            return list(nx.dijkstra_path(to_networkx(question, weighted=True), source, target))
        except nx.NetworkXNoPath:
            why = (
                " that follows the edges' directions. If they run both ways, pass --undirected."
                if question.directed
                else ": they are in separate parts of the graph. Check the two nodes, and whether "
                "an edge is missing."
            )
        raise NoAnswerError(f"There is no path from {name(source)} to {name(target)}{why}")

    def fault(self, question: Question, given: list[int], name: Namer = str) -> str | None:
        """Accept any minimum-weight path: ties are common with small integer weights."""
        source, target = ends(question)
        if fault := unknown_node_fault(question, given):
            return fault
        if (given[0], given[-1]) != (source, target):
            return f"the path must run from node {name(source)} to node {name(target)}"
        weights = step_weights(question)
        if fault := step_fault(question, pairwise(given), weights, name):
            return fault
        length, least = (path_weight(path, weights) for path in (given, self.reference(question)))
        if length > least and not same_number(length, least):
            return f"the path weighs {length:.12g}, and the shortest weighs {least:.12g}"
        return "the path visits a node twice" if len(set(given)) < len(given) else None

    def chance(self, question: Question) -> float:
        """The blind guess is one step, straight from the source to the target."""
        return float(self.fault(question, list(ends(question))) is None)

    def generate(self, rng: SeededRandom, nodes: int, turn: int) -> tuple[Question, ...]:
        edges = rng.edges(all_pairs(nodes))
        source, target, *_ = rng.shuffled(range(nodes))
        component = components(nodes, edges)
        if component[source] != component[target]:
            return ()
        return (Question("shortest_path", nodes, rng.weighted(edges), source, target),)

    def printed(self, question: Question, value: list[int], name: Namer, *, right: bool) -> str:
        total = f" (total {path_weight(value, step_weights(question)):.12g})" if right else ""
        return super().printed(question, value, name, right=right) + total
