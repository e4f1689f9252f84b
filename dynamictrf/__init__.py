"""Find the best way to show a graph to a multimodal model, and route each question to it.

The names in `__all__` and the flows in `dynamictrf.flows` are the public API.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dynamictrf.asking.api import Answer, ask, ask_async, ask_many, routed_messages
    from dynamictrf.asking.contexts import Context, context
    from dynamictrf.asking.opening import OpenGraph, open_graph
    from dynamictrf.errors import StoppedError, UserError
    from dynamictrf.graph.bounds import NoNodeError
    from dynamictrf.plugins.definition import problem
    from dynamictrf.settings import Experiment, load_experiment

_HOMES = {
    "Answer": "asking.api",
    "Context": "asking.contexts",
    "Experiment": "settings",
    "NoNodeError": "graph.bounds",
    "OpenGraph": "asking.opening",
    "StoppedError": "errors",
    "UserError": "errors",
    "ask": "asking.api",
    "ask_async": "asking.api",
    "ask_many": "asking.api",
    "context": "asking.contexts",
    "load_experiment": "settings",
    "open_graph": "asking.opening",
    "problem": "plugins.definition",
    "routed_messages": "asking.api",
}
__all__ = [
    "Answer",
    "Context",
    "Experiment",
    "NoNodeError",
    "OpenGraph",
    "StoppedError",
    "UserError",
    "ask",
    "ask_async",
    "ask_many",
    "context",
    "load_experiment",
    "open_graph",
    "problem",
    "routed_messages",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dynamictrf' has no attribute {name!r}")
    return getattr(import_module(f"dynamictrf.{_HOMES[name]}"), name)
