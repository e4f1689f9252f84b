"""What `ask` needs to know about each task beyond its solver: how to describe it and show it."""

from dataclasses import dataclass
from typing import Any, Literal

from dynamictrf.problems import OWN, PROBLEMS, Problem, Problems

FREE = "free"  # the task of a question that no solver checks


@dataclass(frozen=True)
class Task:
    reading: str  # how `ask` says that it understood the question
    # The part of a large graph that the model sees.
    shown: Literal["whole", "neighbours", "pair sample", "class sample"] = "whole"
    loops: bool = False  # whether an edge from a node to itself is kept
    # How to ask about one-way edges, where a wording without a direction has several meanings.
    one_way_wording: str | None = None


_FROM_TO = '"from ... to ..."'
TASKS = {
    "connectivity": Task(
        "whether a path leads from {source} to {target}", one_way_wording=_FROM_TO
    ),
    "cycle": Task("whether the graph has a cycle", loops=True),
    "topological_sort": Task(
        "an order of the nodes in which every edge points forward", loops=True
    ),
    "shortest_path": Task("the path from {source} to {target} with the {least}"),
    "max_flow": Task("the most that can flow from {source} to {target}"),
    "matching": Task("the largest number of pairs that share no node"),
    "hamilton_path": Task("a path{start} that visits every node once"),
    "link_prediction": Task(
        "whether a link between {source} and {target} is missing", "pair sample"
    ),
    "node_classification": Task(
        "the class of {target}, judging by the classes around it", "class sample"
    ),
    "edge_existence": Task(
        "whether an edge leads from {source} to {target}", "pair sample", one_way_wording=_FROM_TO
    ),
    "node_degree": Task(
        "how many edges lead from {source}", "neighbours", one_way_wording="for the out-degree"
    ),
    "node_count": Task("how many nodes the graph has", loops=True),
    "edge_count": Task("how many edges the graph has", loops=True),
    "neighbors": Task(
        "the nodes that an edge leads to from {source}",
        "neighbours",
        one_way_wording="for the successors",
    ),
    "common_neighbors": Task(
        "the nodes that have an edge to both {source} and {target}", "neighbours"
    ),
    "components": Task("how many connected parts the graph has"),
    "triangles": Task("how many triangles the graph has"),
    "diameter": Task("the most edges that a shortest path between two nodes has"),
    "spanning_tree": Task("the edges that connect all the nodes, with the {least}"),
    "coloring": Task(
        "a colouring with the fewest colours in which no edge joins two nodes of one colour"
    ),
    "tsp": Task("the round trip{start} through every node once, with the {least}"),
    "max_clique": Task("a largest set of nodes that all have an edge to each other"),
    "independent_set": Task("a largest set of nodes with no edge among them"),
    "vertex_cover": Task("a smallest set of nodes that holds an end of every edge"),
}


def task_of(name: str, problem: Problem[Any]) -> Task:
    """Return a built-in task's entry, or make one from a plug-in's wording."""
    return TASKS.get(name) or Task(problem.wording.get("question", ""), loops=True)


def askable(problems: Problems) -> Problems:
    """Return the problems that `--task` may name: those in the table, plug-ins, and `free`."""
    known = {name: p for name, p in problems.items() if name in TASKS or name not in PROBLEMS}
    return known | {FREE: OWN}
