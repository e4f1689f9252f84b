"""Parsing a query that a model, an agent or a person wrote as JSON.

The JSON is only ever checked against the classes here and turned into a `Query`.
"""

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dynamictrf.errors import unknown
from dynamictrf.graph.comparing import Comparison, QueryError
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.linking import subjects
from dynamictrf.graph.names import compact, folded
from dynamictrf.graph.query import (
    Aggregate,
    Compare,
    Exclude,
    Follow,
    Intersect,
    Operation,
    Query,
    ValueOf,
)
from dynamictrf.graph.written_queries import BACKWARDS, MOST_CHARACTERS

MOST_STEPS, MOST_NAMES = 8, 20


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)


class FollowStep(_Strict):
    follow: str = Field(
        description="A relation, from head to tail; or ~relation, from tail to head"
    )
    others: bool = Field(False, description="Leave out the start nodes")


class WhereStep(_Strict):
    where: str = Field(description='A relation or an attribute; or "name" for the node itself')
    comparison: Comparison = Field(alias="is")
    value: str


class Nodes(_Strict):
    start: list[str] = Field(max_length=MOST_NAMES, description="Names of nodes; [] for all")
    steps: list[FollowStep | WhereStep] = Field(max_length=MOST_STEPS)


class AndStep(_Strict):
    nodes: Nodes = Field(alias="and", description="Keep the nodes that this finds too")


class NotStep(_Strict):
    nodes: Nodes = Field(alias="not", description="Drop the nodes that this finds")


class WrittenQuery(_Strict):
    start: list[str] = Field(max_length=MOST_NAMES, description="Names of nodes; [] for all")
    steps: list[FollowStep | WhereStep | AndStep | NotStep] = Field(max_length=MOST_STEPS)
    result: Aggregate = "list"
    by: str | None = Field(None, description="For max and min: as `where`")


def read_query(index: GraphIndex, text: str) -> Query:
    """Turn JSON into a query on this graph, or raise `QueryError` with what is wrong with it."""
    if len(text) > MOST_CHARACTERS:
        raise QueryError(f"The query is longer than the limit of {MOST_CHARACTERS:,} characters.")
    try:
        written = WrittenQuery.model_validate_json(text)
    except ValidationError as error:
        raise QueryError(_cause(error)) from None
    return resolve(index, written)


def _cause(error: ValidationError) -> str:
    first = error.errors()[0]
    place = first["loc"]
    if place[:1] == ("steps",) and len(place) > 2:
        return (
            f"Step {int(place[1]) + 1} of the query is malformed. A step has `follow`; or `where`, "
            "`is` and `value`; or `and` or `not`, with its own `start` and `steps`."
        )
    return f"The query is malformed{f' at `{place[0]}`' if place else ''}: {first['msg']}."


def resolve(index: GraphIndex, written: WrittenQuery | Nodes) -> Query:
    """Look up the names in a checked query."""
    start = tuple(node for name in written.start for node in _nodes(index, name)) or None
    operations = tuple(_operation(index, step) for step in written.steps)
    if isinstance(written, Nodes):
        return Query(start, operations)
    if written.result == "commonest" and not any(isinstance(op, Follow) for op in operations):
        raise QueryError('"commonest" counts the edges of a `follow` step, and the query has none.')
    ranked = written.result in ("max", "min") and written.by
    return Query(start, operations, written.result, _value_of(index, ranked) if ranked else None)


def _operation(index: GraphIndex, step: FollowStep | WhereStep | AndStep | NotStep) -> Operation:
    match step:
        case FollowStep():
            return Follow(_step(index, step.follow), step.others)
        case AndStep():
            return Intersect(resolve(index, step.nodes))
        case NotStep():
            return Exclude(resolve(index, step.nodes))
    of, nodes = _value_of(index, step.where), index.linker.names.called(step.value)
    if not isinstance(of, str) and step.comparison in ("=", "!=") and not step.value[:1].isdigit():
        # "Not with this actor" means with none of the film's edges, not with some other actor.
        back = () if of is None else (Follow(of ^ index.graph.directed),)
        having = Query(tuple(nodes or _nodes(index, step.value)), back)
        return Intersect(having) if step.comparison == "=" else Exclude(having)
    return Compare(of, step.comparison, step.value)


def _nodes(index: GraphIndex, name: str) -> list[int]:
    """Return the nodes of a name, which may be an alias or spelled another way, but no guess."""
    if nodes := index.linker.names.called(name):
        return nodes
    for mention in subjects(index.linker.mentions(name)):
        whole = folded(name[mention.start : mention.end]) == folded(name)
        if whole and mention.fit in ("spelling", "plural"):
            return list(mention.nodes)
    nearest = index.linker.names.nearest(name)
    hint = f" Did you mean {nearest!r}?" if nearest else ""
    raise QueryError(f"The graph has no node {name[:80]!r}.{hint}")


def _step(index: GraphIndex, written: str) -> int:
    relations = index.graph.relations
    backwards = written.startswith(BACKWARDS) and written not in relations
    name = written[backwards:]
    labels = [label for label, other in enumerate(relations) if other == name] or [
        label
        for label, other in enumerate(relations)
        if compact(folded(other)) == compact(folded(name))
    ]
    if len(labels) != 1:
        raise QueryError(unknown("relation", name[:80], relations[:200]))
    return 2 * labels[0] + (backwards and index.graph.directed)


def _value_of(index: GraphIndex, written: str) -> ValueOf:
    if written not in index.graph.relations:
        if written == "name":
            return None
        if written in index.graph.attributes:
            return written
    return _step(index, written)
