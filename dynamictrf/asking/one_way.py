"""Connectivity, cycles and shortest paths on one-way edges, which the probe never asks."""

from collections.abc import Sequence
from itertools import pairwise
from math import fsum

from dynamictrf.problems import PROBLEMS
from dynamictrf.problems.base import NoAnswerError
from dynamictrf.problems.forms import Namer, same_number
from dynamictrf.problems.graphs import ends, unknown_node_fault, weighted_edges
from dynamictrf.question import Question

_RULE = "An edge can only be followed in its direction."
_YES_NO = "Put your answer in tags: <answer>Yes</answer> or <answer>No</answer>."
_PATH = "Put your answer in tags, in this form: <answer>0->1->3</answer>."
WORDING = {
    "connectivity": f"{_RULE} Is there a path from node {{source}} to node {{target}}?\n{_YES_NO}",
    "cycle": f"{_RULE} Does the graph contain a cycle?\n{_YES_NO}",
    "shortest_path": f"{_RULE} Which path from node {{source}} to node {{target}} has the least "
    f"total weight?\n{_PATH}",
}


def solve_one_way(question: Question, name: Namer) -> str:
    import networkx as nx

    graph: nx.DiGraph[int] = nx.DiGraph()
    graph.add_nodes_from(range(question.nodes))
    graph.add_weighted_edges_from((e[0], e[1], e[2] if len(e) == 3 else 1) for e in question.edges)
    if question.task == "cycle":
        return "no" if nx.is_directed_acyclic_graph(graph) else "yes"
    source, target = ends(question)
    reachable = nx.has_path(graph, source, target)
    if question.task == "connectivity":
        return "yes" if reachable else "no"
    if not reachable:
        raise NoAnswerError(
            f"There is no path from {name(source)} to {name(target)} that follows the edges' "
            "directions. If they run both ways, pass --undirected."
        )
    return PROBLEMS["shortest_path"].form.spell(nx.dijkstra_path(graph, source, target))


def one_way_path_fault(question: Question, path: Sequence[int], name: Namer) -> str | None:
    source, target = ends(question)
    if fault := unknown_node_fault(question, path):
        return fault
    if (path[0], path[-1]) != (source, target):
        return f"the path must run from node {name(source)} to node {name(target)}"
    arcs = {edge[:2] for edge in question.edges}
    for u, v in pairwise(path):
        if (u, v) not in arcs:
            return f"no edge leads from {name(u)} to {name(v)}"
    best = PROBLEMS["shortest_path"].reference(question)
    length, least = (path_weight(question, each, directed=True) for each in (path, best))
    if length > least and not same_number(length, least):
        return f"the path weighs {length:.12g}, and the shortest weighs {least:.12g}"
    return "the path visits a node twice" if len(set(path)) < len(path) else None


def path_weight(question: Question, path: Sequence[int], *, directed: bool) -> float:
    weights = {(u, v): weight for u, v, weight in weighted_edges(question)}
    if not directed:
        weights |= {(v, u): weight for (u, v), weight in weights.items()}
    return fsum(weights[step] for step in pairwise(path))
