"""The graph problems: generate, solve, check. networkx is imported only to solve."""

from collections.abc import Mapping
from typing import Any

from dynamictrf.errors import UserError, unknown
from dynamictrf.problems.base import Problem
from dynamictrf.problems.connectivity import Connectivity
from dynamictrf.problems.cycle import Cycle
from dynamictrf.problems.gnn import MessagePassing
from dynamictrf.problems.hamilton_path import HamiltonPath
from dynamictrf.problems.link_prediction import LinkPrediction
from dynamictrf.problems.matching import Matching
from dynamictrf.problems.max_flow import MaxFlow
from dynamictrf.problems.node_classification import NodeClassification
from dynamictrf.problems.own import Own
from dynamictrf.problems.shortest_path import ShortestPath
from dynamictrf.problems.topological_sort import TopologicalSort
from dynamictrf.question import Question

__all__ = ["OWN", "PROBE_TASKS", "PROBLEMS", "Problem", "Problems", "problem_named", "problem_of"]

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
}
PROBE_TASKS = tuple(PROBLEMS)[:7]  # the paper's
OWN = Own()


def problem_named(task: str, problems: Problems = PROBLEMS) -> Problem[Any]:
    if task not in problems:
        raise UserError(unknown("task", task, problems))
    return problems[task]


def problem_of(question: Question, problems: Problems = PROBLEMS) -> Problem[Any]:
    return problem_named(question.task, problems) if question.text is None else OWN
