"""The `query` route: the prompts that ask a model for a query, and running what it writes.

The texts and the JSON schema here are part of cache keys, so a changed byte buys replies again.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Self, get_args

import numpy as np

from dynamictrf.grading.extract import without_drafts
from dynamictrf.graph.comparing import Comparison, QueryError
from dynamictrf.graph.graph import Ids
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.linking import subjects
from dynamictrf.graph.names import folded
from dynamictrf.graph.query import LAPSED, Aggregate, Follow, Query, Result, answer_of, run
from dynamictrf.graph.schema import MOST_RELATIONS, Schema
from dynamictrf.graph.written_queries import MOST_CHARACTERS, step_name, written
from dynamictrf.question import Question
from dynamictrf.trfs.escaping import quoted
from dynamictrf.trfs.prompts import Prompt

TRIES = 2
MOST_LISTED = 10_000  # names in an answer
MOST_SUPPORT = 1000  # edges in an answer
_MOST_NODES, _MOST_STEPS_OF_A_NODE, _MOST_QUOTED = 8, 12, 1000
_NO_QUERY = "none"
_OPENING = re.compile(r'\{\s*"(?:start|steps|result|by)"')

_LANGUAGE = """\
Write a query that answers a question about a graph. Reply with one JSON object and nothing else.

A query begins at the nodes named in "start", or at every node if that is []. \
Each of its "steps" then changes the set of nodes:
- {"follow": "R", "others": false} goes along the relation R from head to tail, and "~R" goes \
from tail to head. With "others": true, the start nodes are left out of what it reaches.
- {"where": "R", "is": ">", "value": "5"} keeps the nodes whose value of the relation or \
attribute R compares so, by <, <=, =, !=, >= or >. For R, "name" is the node's own name.
- {"and": {"start": [...], "steps": [...]}} keeps the nodes that this inner query finds too, \
and {"not": ...} drops them.
"result" says what to give: "list" the nodes, "count" them, say whether any "exists", keep those \
with the "max" or "min" value of the relation or attribute in "by", or keep the "commonest", \
which the last "follow" reaches most often. It is "none" if no query can answer the question.

Examples on another graph, where a ship is "built_by" a yard, is "launched" in a year and \
"sails_for" a line:

Question: How many ships did Arle Yard build?
Nodes: "Arle Yard" has "~built_by"
Query: {"start": ["Arle Yard"], "steps": [{"follow": "~built_by", "others": false}], \
"result": "count", "by": null}

Question: Which ships of Bure Line were launched before 1950?
Nodes: "Bure Line" has "~sails_for"; "1950" has "~launched"
Query: {"start": ["Bure Line"], "steps": [{"follow": "~sails_for", "others": false}, \
{"where": "launched", "is": "<", "value": "1950"}], "result": "list", "by": null}

Question: Which ships built by Cole Yard sail for Dart Line?
Nodes: "Cole Yard" has "~built_by"; "Dart Line" has "~sails_for"
Query: {"start": ["Cole Yard"], "steps": [{"follow": "~built_by", "others": false}, \
{"where": "sails_for", "is": "=", "value": "Dart Line"}], "result": "list", "by": null}

Question: Which yard built the most ships?
Nodes: none
Query: {"start": [], "steps": [{"follow": "built_by", "others": false}], \
"result": "commonest", "by": null}

Now the graph to query."""
_RETRY = "{prompt} {reply}\n\nThat failed. {cause}\nWrite a corrected query.\nQuery:"


@dataclass(frozen=True)
class Solved:
    """A probe question with a query that gives its known answer, to show as an example."""

    text: str
    answers: list[str]
    query: Mapping[str, Any]  # as `written` gives it
    split_key: str | None = None


@dataclass(frozen=True)
class Computed:
    """A query that has been run, and its answer: names, a count, or yes or no."""

    query: Query
    answer: tuple[str, ...]
    support: Ids = field(compare=False)  # the edges that it took to the answer

    @classmethod
    def of(cls, index: GraphIndex, query: Query, result: Result) -> Self:
        """Keep what an answer needs of a query's result, which may be large."""
        answer = tuple(answer_of(index, query, result))
        return cls(query, answer, result.edges[:MOST_SUPPORT].copy())


@dataclass(frozen=True)
class Failed:
    """A reply that gave no answer, and why."""

    cause: str
    final: bool = False  # No query can answer, so the model is not asked for another.


class Querying:
    """Asks for queries on one graph, and runs them. Build it once for any number of questions."""

    def __init__(
        self,
        index: GraphIndex,
        solved: Sequence[Solved] = (),
        attributes: Sequence[str] = (),
        *,
        structured: bool = False,
    ) -> None:
        """Prompts show only these `attributes`. With `structured`, they carry a JSON schema."""
        self.index, self._solved, self._structured = index, solved, structured
        self._attributes = attributes
        self.outcome = lru_cache(maxsize=4096)(self._outcome)

    def writing(self, question: Question, about: Sequence[int] = ()) -> "QueryWriting":
        """Build a question's first prompt. `about` gives further nodes that the question is about.

        What all questions share comes first, for a server's cache.
        """
        text = question.text or ""
        mentioned = subjects(self.index.linker.mentions(text))
        names = self.index.graph.names.take([*(n for m in mentioned for n in m.nodes), *about])
        # A rewording has the question's split key, or at least one of its nodes.
        examples = (
            block
            for example, starts, block in self._examples
            if folded(example.text) != folded(text)
            and starts.isdisjoint(names)
            and not (question.split_key and example.split_key == question.split_key)
        )
        blocks = [f"{_LANGUAGE} {self._schema.text(text)}", *examples, self._asking(text, names)]
        first = Prompt("\n\n".join(blocks), None, self._json_schema if self._structured else None)
        return QueryWriting(self, first, text, frozenset(names))

    def _outcome(self, reply: str) -> Computed | Failed:
        """Read the query in a reply, and run it."""
        from dynamictrf.graph.parsed_queries import read_query  # pydantic is slow to import.

        text = _query_text(reply)
        if re.search(rf'"result"\s*:\s*"{_NO_QUERY}"', text):
            return Failed("The model says that no query can answer the question.", final=True)
        try:
            query = read_query(self.index, text)
            result = run(self.index, query)
            cause = None if len(result.nodes) else self._why_empty(query)
        except QueryError as error:
            return Failed(str(error)[:_MOST_QUOTED])
        if query.aggregate not in ("count", "exists") and len(result.nodes) > MOST_LISTED:
            cause = f"The query lists over {MOST_LISTED:,} nodes. Narrow it."
        if not query.operations and query.aggregate in ("list", "exists"):
            cause = "The query has no steps, so it finds only what it starts from."
        if cause:
            return Failed(cause)
        if result.takes_lapsed(self.index):
            return Failed(LAPSED, final=True)
        return Computed.of(self.index, query, result)

    def _why_empty(self, query: Query) -> str | None:
        """Say which step loses the last node, or return None if that means 0 or no.

        A filter that keeps nothing is believed. A relation that leads nowhere is not, since it
        has more likely been followed the wrong way.
        """
        before = run(self.index, Query(query.start, ())).nodes
        for number, operation in enumerate(query.operations, 1):
            nodes = run(self.index, Query(query.start, query.operations[:number])).nodes
            if len(nodes):
                before = nodes
            elif isinstance(operation, Follow):
                return f"Step {number} finds nothing. Its nodes have {self._steps_of(before)}."
            elif query.aggregate in ("count", "exists"):
                return None
            else:
                return f"Step {number} keeps no node."
        return 'None of the nodes has the value in "by".'

    def _asking(self, text: str, names: Iterable[str]) -> str:
        """Write a question with its nodes and their relations, up to where its query goes."""
        called = ((name, self.index.linker.names.called(name)) for name in dict.fromkeys(names))
        nodes = [f"{quoted(name)} has {self._steps_of(found)}" for name, found in called if found]
        return f"Question: {text}\nNodes: {'; '.join(nodes[:_MOST_NODES]) or 'none'}\nQuery:"

    def _steps_of(self, nodes: Any) -> str:
        steps = self.index.steps.available(np.asarray(nodes, np.int32)).tolist()
        names = sorted(quoted(step_name(self.index, step)) for step in steps)
        more = " and more" * (len(names) > _MOST_STEPS_OF_A_NODE)
        return (", ".join(names[:_MOST_STEPS_OF_A_NODE]) or "no relation") + more

    @cached_property
    def _examples(self) -> list[tuple[Solved, frozenset[str], str]]:
        """Each solved question that still runs on this graph, with its nodes and its text."""
        found = []
        for example in self._solved:
            text = json.dumps(_in_full(example.query) | {"by": None}, ensure_ascii=False)
            if isinstance(self.outcome(text), Computed):
                starts = list(_starts(example.query))
                block = f"{self._asking(example.text, starts)} {text}"
                found.append((example, frozenset(starts), block))
        return found

    @cached_property
    def _schema(self) -> Schema:
        return Schema(self.index, self._attributes)

    @cached_property
    def _json_schema(self) -> str:
        """A query's JSON schema, in the subset that every provider's strict mode takes."""
        graph, text = self.index.graph, {"type": "string"}
        steps = range(0, 2 * len(graph.relations), 1 if graph.directed else 2)
        names = sorted(step_name(self.index, step) for step in steps)
        # Strict modes limit the size of an enum, and some refuse escapes in its values.
        listable = len(graph.relations) <= MOST_RELATIONS and all(
            len(name) <= 80 and quoted(name) == f'"{name}"' for name in names
        )
        relation = _one_of(names) if names and listable else text
        follow = _object(follow=relation, others={"type": "boolean"})
        where = _object(**{"where": text, "is": _one_of(get_args(Comparison)), "value": text})
        inner = _object(start=_array(text), steps=_array({"anyOf": [follow, where]}))
        joins = (_object(**{kind: inner}) for kind in ("and", "not"))
        whole = _object(
            start=_array(text),
            steps=_array({"anyOf": [follow, where, *joins]}),
            result=_one_of([*get_args(Aggregate), _NO_QUERY]),
            by={"anyOf": [text, {"type": "null"}]},
        )
        return json.dumps(whole)


@dataclass(frozen=True)
class QueryWriting:
    """The prompts that ask a model for one question's query."""

    querying: Querying
    first: Prompt
    question: str
    nodes: frozenset[str]  # the names of those that the question is linked to

    def after(self, replies: Sequence[str]) -> Computed | Prompt | Failed:
        """Return the answer that the last reply gives, or the prompt of another try.

        `Failed` means that the tries are over, and the model is to read the graph instead.
        """
        outcome = self.querying.outcome(replies[-1])
        if isinstance(outcome, Computed) and self._strays(outcome.query):
            outcome = Failed("The query starts from none of the question's nodes.")
        if isinstance(outcome, Computed) or outcome.final or len(replies) >= TRIES:
            return outcome
        reply = _query_text(replies[-1])[:_MOST_QUOTED]
        text = _RETRY.format(prompt=self.first.text, reply=reply, cause=outcome.cause)
        return replace(self.first, text=text)

    def follow(self, replies: Sequence[str]) -> tuple[list[Prompt], Computed | Failed | None]:
        """Return the prompts that the replies so far lead to, and the outcome once there is one."""
        prompts = [self.first]
        while len(prompts) <= len(replies):
            after = self.after(replies[: len(prompts)])
            if not isinstance(after, Prompt):
                return prompts, after
            prompts.append(after)
        return prompts, None

    def _strays(self, query: Query) -> bool:
        """Tell whether a query names none of its question's nodes, as a copied example does."""
        starts = list(_starts(written(self.querying.index, query)))
        named = (name in self.nodes or folded(name) in folded(self.question) for name in starts)
        return bool(starts and self.nodes) and not any(named)


def querying_on(
    index: GraphIndex, solved: Sequence[Solved], attributes: Sequence[str], *, structured: bool
) -> Querying:
    """Return the `Querying` for these settings, which is built only once for an index."""
    key = Querying, repr(solved), tuple(attributes), structured
    return index.cached(key, lambda: Querying(index, solved, attributes, structured=structured))


def _object(**fields: Any) -> dict[str, Any]:
    closed = {"required": list(fields), "additionalProperties": False}
    return {"type": "object", "properties": fields} | closed


def _array(item: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": item}


def _one_of(texts: Iterable[str]) -> dict[str, Any]:
    return {"type": "string", "enum": list(texts)}


def _in_full(query: Mapping[str, Any]) -> dict[str, Any]:
    """Give every `follow` of a written query its `others`, as the JSON schema requires."""
    steps = [
        step | {"others": step.get("others", False)}
        if "follow" in step
        else {key: _in_full(part) if key in ("and", "not") else part for key, part in step.items()}
        for step in query["steps"]
    ]
    return {**query, "steps": steps}


def _starts(query: Mapping[str, Any]) -> Iterator[str]:
    """Yield the names at which a written query and its inner queries start."""
    yield from query["start"]
    for step in query["steps"]:
        if inner := step.get("and") or step.get("not"):
            yield from inner["start"]


def _query_text(reply: str) -> str:
    """Return a reply's last query, without its thinking, its prose or a question it made up."""
    text = without_drafts(reply)[-MOST_CHARACTERS:]
    found, end = text.strip(), 0
    while opening := _OPENING.search(text, end):
        if end and "\nQuestion:" in text[end : opening.start()]:
            break
        try:
            end = json.JSONDecoder().raw_decode(text, opening.start())[1]
        except (ValueError, RecursionError):  # An inner query must not pass for the whole.
            return text[opening.start() :]
        found = text[opening.start() : end]
    return found
