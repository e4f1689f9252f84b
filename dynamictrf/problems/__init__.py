"""The graph problems: generate, solve, check. networkx is imported only to solve."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dynamictrf.errors import UserError, unknown
from dynamictrf.problems.base import Problem
from dynamictrf.problems.coloring import Coloring
from dynamictrf.problems.common_neighbors import CommonNeighbors
from dynamictrf.problems.components import Components
from dynamictrf.problems.connectivity import Connectivity
from dynamictrf.problems.cycle import Cycle
from dynamictrf.problems.diameter import Diameter
from dynamictrf.problems.edge_count import EdgeCount
from dynamictrf.problems.edge_existence import EdgeExistence
from dynamictrf.problems.gnn import MessagePassing
from dynamictrf.problems.hamilton_path import HamiltonPath
from dynamictrf.problems.independent_set import IndependentSet
from dynamictrf.problems.link_prediction import LinkPrediction
from dynamictrf.problems.matching import Matching
from dynamictrf.problems.max_clique import MaxClique
from dynamictrf.problems.max_flow import MaxFlow
from dynamictrf.problems.neighbors import Neighbors
from dynamictrf.problems.node_classification import NodeClassification
from dynamictrf.problems.node_count import NodeCount
from dynamictrf.problems.node_degree import NodeDegree
from dynamictrf.problems.own import Own
from dynamictrf.problems.shortest_path import ShortestPath
from dynamictrf.problems.spanning_tree import SpanningTree
from dynamictrf.problems.topological_sort import TopologicalSort
from dynamictrf.problems.triangles import Triangles
from dynamictrf.problems.tsp import TravellingSalesman
from dynamictrf.problems.vertex_cover import VertexCover
from dynamictrf.question import Question

__all__ = [
    "OWN",
    "PROBE_TASKS",
    "PROBLEMS",
    "Problem",
    "Problems",
    "problem_named",
    "problem_of",
    "with_problem",
]

Problems = Mapping[str, Problem[Any]]

PROBLEMS: dict[str, Problem[Any]] = {
    "connectivity": Connectivity(),
    "cycle": Cycle(),
    "topological_sort": TopologicalSort(),
    "shortest_path": ShortestPath(),
    "max_flow": MaxFlow(),
    "matching": Matching(),
    "hamilton_path": HamiltonPath(),
    "gnn": MessagePassing(),
    "link_prediction": LinkPrediction(),
    "node_classification": NodeClassification(),
    "edge_existence": EdgeExistence(),
    "node_degree": NodeDegree(),
    "node_count": NodeCount(),
    "edge_count": EdgeCount(),
    "neighbors": Neighbors(),
    "common_neighbors": CommonNeighbors(),
    "components": Components(),
    "triangles": Triangles(),
    "diameter": Diameter(),
    "spanning_tree": SpanningTree(),
    "coloring": Coloring(),
    "tsp": TravellingSalesman(),
    "max_clique": MaxClique(),
    "independent_set": IndependentSet(),
    "vertex_cover": VertexCover(),
}
PROBE_TASKS = tuple(PROBLEMS)[:7]  # the paper's
OWN = Own()


def problem_named(task: str, problems: Problems = PROBLEMS) -> Problem[Any]:
    """Return a task's problem, or raise UserError if there is none."""
    if task not in problems:
        raise UserError(f"{unknown('task', task, problems)} A plug-in's task needs its plug-in.")
    return problems[task]


def problem_of(question: Question) -> Problem[Any]:
    """Return the problem that solves and shows a question. Every own question has `OWN`."""
    return question.plugin or (OWN if question.is_own else problem_named(question.task))


def with_problem(question: Question, problems: Problems) -> Question:
    """Attach a plug-in's problem, and its direction, to a question whose task is not built in."""
    if question.task in PROBLEMS or question.is_own:
        return question
    problem = problem_named(question.task, problems)
    return replace(question, plugin=problem).with_graph(
        directed=question.directed or problem.directed
    )
