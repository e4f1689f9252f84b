"""`problem`, which a plug-in calls."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from string import Formatter
from typing import Any

_NAMED = ("source", "target")


@dataclass(frozen=True)
class Definition:
    wording: str
    solve: Callable[..., Any]
    check: Callable[..., Any] | None
    directed: bool
    weighted: bool
    named: tuple[str, ...]
    place: str  # the file and line that define it


def problem(
    wording: str,
    solve: Callable[..., Any],
    *,
    check: Callable[..., Any] | None = None,
    directed: bool = False,
    weighted: bool = False,
) -> Definition:
    """Define a task for a plug-in's `PROBLEMS`.

    `wording` is the question, and may name the nodes `{source}` and `{target}`. `solve` gets a
    networkx graph and those nodes, by keyword. It returns a bool, a number, a list of nodes or a
    set of nodes, or None where the graph has no such question. Where several answers are right,
    `check` gets the graph, the given answer and the named nodes, and returns a bool.
    """
    if not isinstance(wording, str) or not wording.strip():
        raise TypeError("problem() takes the question's text first")
    if not callable(solve) or not (check is None or callable(check)):
        raise TypeError("solve and check must be functions")
    fields = [field[1:] for field in Formatter().parse(wording) if field[1] is not None]
    if any(name not in _NAMED or spec or conversion for name, spec, conversion in fields):
        raise ValueError(
            "the wording may name only {source} and {target}. Write a literal brace twice"
        )
    named = tuple(name for name in _NAMED if any(name == field[0] for field in fields))
    caller = traceback.extract_stack(limit=2)[0]
    place = f"{caller.filename}, line {caller.lineno}"
    return Definition(wording, solve, check, bool(directed), bool(weighted), named, place)
