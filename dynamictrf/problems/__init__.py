"""The graph problems: generate, solve, check. networkx is imported only to solve."""

from typing import Any

from dynamictrf.problems.base import Problem
from dynamictrf.problems.connectivity import Connectivity
from dynamictrf.problems.cycle import Cycle
from dynamictrf.problems.gnn import MessagePassing
from dynamictrf.problems.hamilton_path import HamiltonPath
from dynamictrf.problems.link_prediction import LinkPrediction
from dynamictrf.problems.matching import Matching
from dynamictrf.problems.max_flow import MaxFlow
from dynamictrf.problems.node_classification import NodeClassification
from dynamictrf.problems.shortest_path import ShortestPath
from dynamictrf.problems.topological_sort import TopologicalSort

__all__ = ["PROBLEMS", "Problem"]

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
