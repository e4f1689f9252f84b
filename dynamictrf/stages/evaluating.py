"""The evaluation: can it run, which calls does it make, and what did it find."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

import pandas as pd

from dynamictrf.engine.requests import Request, count_calls
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.evaluation.gate import VersionChoices
from dynamictrf.evaluation.methods import CHAINED, NO_GRAPH, STEPS, Route, Step
from dynamictrf.question import Question
from dynamictrf.routers.recommendation import DEFAULT_TRF, plain_trf
from dynamictrf.settings.router import ROUTERS
from dynamictrf.stages.evaluation_routes import (
    current_version,
    donors,
    routes,
    usable_routers,
    version_choices,
    version_to_evaluate,
)
from dynamictrf.stages.questions import evaluation_sets
from dynamictrf.stages.versions import Published, current_number, open_router, read_current


class Calls:
    """The calls of one evaluation, and the version that it scores."""

    def __init__(self, ws: Workspace) -> None:
        self.ws, self._settings = ws, ws.experiment.evaluation
        self.sets = evaluation_sets(ws)
        self.questions = list({q.id: q for group in self.sets.values() for q in group}.values())
        steps = [step for baseline in self._settings.baselines for step in STEPS[baseline]]
        self._openings = [step for step in steps if not step.quotes]
        self.endings = [step for step in steps if step.quotes]

    @cached_property
    def published(self) -> Published:
        return version_to_evaluate(self.ws)

    @cached_property
    def incumbent(self) -> VersionChoices | None:
        """The current version's choices, if it can serve and another version is being scored."""
        if current_number(self.ws) != self.published.number:
            with suppress(UserError):
                return version_choices(current_version(self.ws), self.questions)
        return None

    @cached_property
    def routes(self) -> list[Route]:
        return routes(self.ws, self.published, self.questions)

    @cached_property
    def _first(self) -> list[Request]:
        return self.first_round()

    def rounds(self) -> Iterator[list[Request]]:
        """Yield the rounds of requests. Buy each before taking the next."""
        _ = self.routes  # Routing comes first: it is free, and can fail.
        yield self._first
        if self.endings:
            yield self.second_round(self._first)

    def any_answered(self) -> bool:
        answering = [request for request in self._first if request.trf not in CHAINED]
        held = self.ws.cache.held(request.key for request in answering)
        return any(held[r.key] >> sample & 1 for r in answering for sample in r.samples)

    def first_round(self, *, routed: bool = True) -> list[Request]:
        """Return the requests that need no earlier reply. Without `routed`, no router's choices."""
        every, choosers = self.ws.experiment.probe.trfs, []
        if self._settings.mode == "routed":
            every = [plain_trf(every)]
            choosers = [route.choices for route in self.routes] if routed else []
            if routed and self.incumbent:
                choosers += [self.incumbent.served, self.incumbent.routed]
        requests = []
        for question in self.questions:
            trfs = [*every, *(choices[question.id] for choices in choosers)]
            steps = {step.label: step for step in [*map(Step, trfs), *self._openings]}
            if question.text is not None and self._settings.no_graph:
                steps[NO_GRAPH.name] = Step(NO_GRAPH.name, "no_graph")
            samples = range(self._settings.k)
            requests += [self._request(question, step, samples) for step in steps.values()]
        return requests

    def second_round(self, first: Sequence[Request]) -> list[Request]:
        """Return the last call of each chain whose earlier steps have their replies."""
        questions = {question.id: question for question in self.questions}
        requests = []
        for step in self.endings:
            quoted = list(step.quotes.values())
            if not (earlier := [request for request in first if request.trf in quoted]):
                continue
            texts = _side_by_side(self.ws.replies(earlier), quoted)
            requests += [
                self._request(
                    questions[id_], step, [sample], **dict(zip(step.quotes, replies, strict=True))
                )
                for id_, sample, *replies in texts.itertuples(index=False)
            ]
        return requests

    def _request(
        self, question: Question, step: Step, samples: Iterable[int], **earlier: str
    ) -> Request:
        presenter = self.ws.presenter
        if step.wording:
            prompt = presenter.baseline(step.wording, question, DEFAULT_TRF, **earlier)
        else:
            prompt = presenter.prompt(question, step.label)
        return self.ws.request(question, step.label, prompt, samples)


def _side_by_side(replies: pd.DataFrame, labels: list[str]) -> pd.DataFrame:
    wide = replies.pivot(index=["question_id", "sample"], columns="trf", values="text")
    return wide.reindex(columns=labels).dropna().reset_index()


def check_evaluation(ws: Workspace) -> None:
    """Raise now whatever would stop the evaluation after the probe has been paid for."""
    Calls(ws)
    read_current(ws)
    for donor in donors(ws):
        open_router(donor.ws, donor.manifest, donor.manifest["chosen"])


def planned_requests(ws: Workspace) -> tuple[list[Request], int]:
    """Return the requests that are known now, and at most how many calls will follow them."""
    settings, calls = ws.experiment.evaluation, Calls(ws)
    answers = len(calls.questions) * settings.k
    undecided = settings.mode == "routed" and usable_routers(ws) is None
    first = calls.first_round(routed=not undecided)
    second = calls.second_round(first)
    later = len(calls.endings) * answers - count_calls(second)
    if undecided:
        routers = len(ROUTERS) + len(settings.transfer_from) + 2 * bool(read_current(ws))
        later += min(routers, len(ws.experiment.probe.trfs) - 1) * answers
    return [*first, *second], later
