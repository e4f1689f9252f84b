"""The computed routes in the probe and the evaluation: their requests, and their answers.

`direct` makes no call where it answers. `query` makes up to three, and each depends on the reply
before it. Where either gives no answer, the model reads the graph in the plain TRF.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from dynamictrf.digest import digest
from dynamictrf.engine.requests import Request, count_calls
from dynamictrf.engine.workspace import Workspace
from dynamictrf.graph.written_queries import as_json
from dynamictrf.question import Question
from dynamictrf.routers.recommendation import reading_trf
from dynamictrf.stages.questions import graphs_digest, row_of
from dynamictrf.stages.solved import solved_examples
from dynamictrf.trfs.computed import COMPUTED, DIRECT, FOLLOW_UPS, QUERY, READING, RETRY
from dynamictrf.trfs.prompts import Prompt
from dynamictrf.trfs.querying import Computed, QueryWriting, querying_on

Row = dict[str, Any]
_SUMMED = ("input_tokens", "output_tokens", "reasoning_tokens", "cost_usd", "seconds")


@dataclass(frozen=True, slots=True)
class DirectRequest(Request):
    """Stands for the samples that `direct` answers. It has none to buy."""

    answered: tuple[int, ...] = ()
    names: tuple[str, ...] = ()

    def only(self, samples: Iterable[int]) -> "DirectRequest":
        return replace(self, answered=tuple(samples))


@dataclass(frozen=True, slots=True)
class QueryRequest(Request):
    """Asks for a query, and holds what the calls that follow a failed one need."""

    question: Question
    writing: QueryWriting

    def only(self, samples: Iterable[int]) -> "QueryRequest":
        return replace(self, samples=tuple(samples))


def route_requests(
    ws: Workspace, questions: Iterable[Question], routes: Sequence[str], k: int
) -> list[Request]:
    """Return the requests of these routes, as far as the cached replies decide them."""
    samples = tuple(range(k))
    first = [first_request(ws, q, route, samples) for q in questions for route in routes]
    return with_follow_ups(ws, first)


def first_request(ws: Workspace, question: Question, route: str, samples: Iterable[int]) -> Request:
    """Return the request with which a route begins. With no whole graph, the part is read."""
    if route == QUERY and question.is_own and (row := row_of(ws, question)):
        examples, structured = solved_examples(ws), ws.experiment.model.structured
        querying = querying_on(row.index, examples, row.bounds.attributes, structured=structured)
        writing = querying.writing(question, row.about)
        sent = ws.request(question, QUERY, writing.first, samples)
        asked = sent.key, question.id, question.task, QUERY, sent.prompt, sent.samples
        return QueryRequest(*asked, question, writing)
    prompt = _reading(ws, question) if route in COMPUTED else ws.presenter.prompt(question, route)
    request = ws.request(question, route, prompt, samples)
    if route != DIRECT or question.direct is None:
        return request
    unsent = request.key, question.id, question.task, DIRECT, prompt, ()
    return DirectRequest(*unsent, answered=request.samples, names=question.direct)


def _reading(ws: Workspace, question: Question) -> Prompt:
    return ws.presenter.prompt(question, reading_trf(ws.experiment.probe.trfs))


def with_follow_ups(ws: Workspace, requests: Sequence[Request]) -> list[Request]:
    """Return the requests with all the calls that their cached, failed queries lead to."""
    first = [request for request in requests if request.trf not in FOLLOW_UPS]
    later: dict[tuple[str, str], Request] = {}
    for chain in _chains(ws, first):
        for request in chain.requests[1:]:
            alike = later.get(key := (request.question_id, request.key))
            later[key] = request.only([*alike.samples, *request.samples]) if alike else request
    return [*first, *later.values()]


def second_tries(missing: Iterable[Request]) -> int:
    """Count the second tries that may follow these calls, if every query fails."""
    return count_calls(request for request in missing if request.trf == QUERY)


@dataclass
class _Chain:
    """The calls of one sample of `query`, and their replies so far."""

    position: int  # of its first request
    first: QueryRequest
    requests: list[Request]  # that one too
    rows: list[Row] = field(default_factory=list)
    computed: Computed | None = None

    @property
    def is_over(self) -> bool:
        return len(self.rows) == len(self.requests)

    def take(self, ws: Workspace, row: Row) -> None:
        """Add the reply to the last request, and the request that it leads to, if any."""
        self.rows.append(row)
        first, question = self.first, self.first.question
        if self.requests[-1].trf == READING:
            return
        after = first.writing.after([row["text"] for row in self.rows])
        if isinstance(after, Computed):
            self.computed = after
        elif isinstance(after, Prompt):
            self.requests.append(ws.request(question, RETRY, after, first.samples))
        else:
            self.requests.append(
                ws.request(question, READING, _reading(ws, question), first.samples)
            )

    def folded(self) -> Row:
        """Return its last reply, with the tokens, cost and time of all of its calls."""
        totals = {name: sum(row[name] for row in self.rows) for name in _SUMMED}
        row: Row = self.rows[-1] | totals | {"trf": QUERY, "position": self.position}
        row["calls"] = len(self.rows)
        if not self.computed:
            return row | {"query": "", "computed": None}
        query = as_json(self.first.writing.querying.index, self.computed.query)
        return row | {"query": query, "computed": self.computed.answer, "finish": "stop"}


def _chains(ws: Workspace, requests: Sequence[Request]) -> list[_Chain]:
    """Follow each sample of `query` through the cache, as far as it has replies."""
    going = chains = [
        _Chain(position, first, [first])
        for position, request in enumerate(requests)
        if isinstance(request, QueryRequest)
        for first in (request.only([sample]) for sample in request.samples)
    ]
    while going:
        rows = ws.replies([chain.requests[-1] for chain in going]).to_dict("records")
        held = {(row["question_id"], row["sample"]): row for row in rows}
        calls = ((c, (c.first.question_id, *c.first.samples)) for c in going)
        answered = [(chain, held[call]) for chain, call in calls if call in held]
        for chain, row in answered:
            chain.take(ws, {str(name): value for name, value in row.items()})
        going = [chain for chain, _ in answered if not chain.is_over]
    return chains


def exchanged(ws: Workspace, request: Request) -> list[tuple[Prompt, str]]:
    """Return the prompts and cached replies of the first sample of a request for a query."""
    chains = _chains(ws, [request])[:1]
    pairs = (pair for chain in chains for pair in zip(chain.requests, chain.rows, strict=False))
    return [(sent.prompt, row["text"]) for sent, row in pairs]


def answer_chunks(ws: Workspace, requests: Sequence[Request]) -> Iterator[pd.DataFrame]:
    """Yield a row for each answer in hand, in pieces to be joined with `earliest`.

    It is a cached reply, unless `computed` holds an answer from the whole graph. A row of `query`
    stands for all of its `calls`, and `query` then has the query that gave the answer.
    """
    plain = [
        r.only(()) if r.trf in FOLLOW_UPS or isinstance(r, QueryRequest) else r for r in requests
    ]
    for chunk in ws.reply_chunks(plain):
        yield (chunk := chunk.assign(query="", computed=None, calls=1))
    rows = [chain.folded() for chain in _chains(ws, requests) if chain.is_over]
    for position, request in enumerate(requests):
        if isinstance(request, DirectRequest):
            rows += (_direct_row(ws, request, position, sample) for sample in request.answered)
    if rows:
        yield pd.DataFrame(rows, columns=chunk.columns).astype(chunk.dtypes.to_dict())


def _direct_row(ws: Workspace, request: DirectRequest, position: int, sample: int) -> Row:
    return dict.fromkeys(_SUMMED, 0) | {
        "request": "",
        "question_id": request.question_id,
        "task": request.task,
        "trf": request.trf,
        "position": position,
        "sample": sample,
        "text": "; ".join(request.names),
        "finish": "stop",
        "served_model": "",
        "cost_usd": 0.0 if ws.experiment.model.priced else None,
        "created_at": pd.Timestamp(0, tz="UTC"),
        "query": "",
        "calls": 0,
        "computed": request.names,
    }


def computed_digest(ws: Workspace, questions: Iterable[Question]) -> str | None:
    """Digest what the computed answers depend on, besides the questions' ids and the replies."""
    routes = ws.experiment.probe.trfs
    if not set(routes) & set(COMPUTED):
        return None
    queried = QUERY in routes and [graphs_digest(ws), [e.text for e in solved_examples(ws)]]
    return digest({"direct": [question.direct for question in questions], "query": queried})
