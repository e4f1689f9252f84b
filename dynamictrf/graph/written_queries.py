"""Writing a query as JSON, for a model, an agent or a person to read."""

import json
from collections.abc import Iterator
from typing import Any, Literal

from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.query import Compare, Exclude, Follow, Intersect, Query, ValueOf

MOST_CHARACTERS = 20_000
BACKWARDS = "~"


def written(index: GraphIndex, query: Query) -> dict[str, Any]:
    """Return a query as the JSON data that `read_query` takes."""
    data = _written_nodes(index, query) | {"result": query.aggregate}
    return data | ({"by": _place(index, query.by)} if query.aggregate in ("max", "min") else {})


def as_json(index: GraphIndex, query: Query) -> str:
    """Return a query as the JSON text that `read_query` takes."""
    return json.dumps(written(index, query), ensure_ascii=False)


def _written_nodes(index: GraphIndex, query: Query) -> dict[str, Any]:
    return {"start": index.graph.names.take(query.start or ()), "steps": [*_steps(index, query)]}


def _steps(index: GraphIndex, query: Query) -> Iterator[dict[str, Any]]:
    for operation in query.operations:
        match operation:
            case Follow(step, others):
                yield {"follow": step_name(index, step)} | ({"others": True} if others else {})
            case Compare(of, comparison, value):
                yield {"where": _place(index, of), "is": comparison, "value": value}
            case Intersect(inner) | Exclude(inner):
                kind: Literal["and", "not"] = "and" if isinstance(operation, Intersect) else "not"
                yield {kind: _written_nodes(index, inner)}


def _place(index: GraphIndex, of: ValueOf) -> str:
    return step_name(index, of) if isinstance(of, int) else of or "name"


def step_name(index: GraphIndex, step: int) -> str:
    """Return a relation with its direction, as a query writes it."""
    return BACKWARDS * (step % 2) + index.graph.relations[step // 2]
