"""The evaluation: can it run, which calls does it make, and what did it find."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import pandas as pd

from dynamictrf.engine.requests import Request, count_calls
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.evaluation.gate import VersionChoices
from dynamictrf.evaluation.methods import CHAINED, NEIGHBOURHOOD, NO_GRAPH, STEPS, Route, Step
from dynamictrf.question import Question, Variant
from dynamictrf.routers.recommendation import DEFAULT_TRF, plain_trf, reading_trf
from dynamictrf.settings.router import ROUTERS
from dynamictrf.stages.computing import first_request, with_follow_ups
from dynamictrf.stages.evaluation_routes import (
    current_version,
    donors,
    routes,
    usable_routers,
    version_choices,
    version_to_evaluate,
)
from dynamictrf.stages.questions import evaluation_sets
from dynamictrf.stages.selecting import Selecting, open_selector, todays_selecting
from dynamictrf.stages.versions import (
    Published,
    current_manifest,
    current_number,
    open_router,
    read_current,
    waiting_manifest,
)
from dynamictrf.trfs.computed import DIRECT, QUERY, needs_whole_graph

_AS_BEFORE = " as before"  # After a TRF, it labels a call with the current version's part.


class Calls:
    """The calls of one evaluation, and the version that it scores."""

    def __init__(self, ws: Workspace, *, upcoming: bool = False) -> None:
        """With `upcoming`, they are the calls that a rebuild would make after its training."""
        self.ws, self._settings = ws, ws.experiment.evaluation
        self._selecting = _selecting(ws, upcoming)
        self.sets = evaluation_sets(ws, self._selecting)
        self.questions = list({q.id: q for group in self.sets.values() for q in group}.values())
        steps = [step for baseline in self._settings.baselines for step in STEPS[baseline]]
        self._openings = [step for step in steps if not step.quotes]
        self.endings = [step for step in steps if step.quotes]

    @cached_property
    def published(self) -> Published:
        published = version_to_evaluate(self.ws)
        open_selector(self.ws, Selecting.of(published.manifest).selector)  # It may be damaged.
        return published

    @cached_property
    def incumbent(self) -> VersionChoices | None:
        """The current version's choices, if it can serve and another version is being scored."""
        if self._behind_its_selector:
            return self._behind_its_selector[0]
        if current_number(self.ws) != self.published.number:
            with suppress(UserError):
                current = current_version(self.ws)
                open_selector(self.ws, Selecting.of(current.manifest).selector)
                return version_choices(current, self.questions)
        return None

    @property
    def gate_questions(self) -> list[Question]:
        """The questions that the current version shows otherwise, with its parts as variants."""
        return self._behind_its_selector[1] if self._behind_its_selector else []

    @cached_property
    def _behind_its_selector(self) -> tuple[VersionChoices, list[Question]] | None:
        """The current version's choices and `gate_questions`, if it has another selector."""
        try:
            theirs = Selecting.of(manifest) if (manifest := current_manifest(self.ws)) else None
            if theirs in (None, self._selecting):
                return None
            current, sets = current_version(self.ws), evaluation_sets(self.ws, theirs)
        except UserError:  # It cannot serve.
            return None
        by_words = {(q.text, q.split_key): q for group in sets.values() for q in group if q.is_own}
        before = [by_words.get((q.text, q.split_key), q) for q in self.questions]
        choices, changed = version_choices(current, before), []
        labels = dict[str, str](), dict[str, str]()
        for ours, other in zip(self.questions, before, strict=True):
            variants = {}
            for side, chosen in zip(labels, (choices.served, choices.routed), strict=True):
                label, shown = chosen[other.id], other.shown_in(chosen[other.id])
                if _asks_otherwise(label, shown, ours.shown_in(label)):
                    label += _AS_BEFORE
                    variants[label] = Variant(shown.graph, shown.known.outside)
                side[ours.id] = label
            changed += [replace(ours, variants=variants, direct=other.direct)] if variants else []
        return VersionChoices(*labels), changed

    @cached_property
    def routes(self) -> list[Route]:
        return routes(self.ws, self.published, self.questions)

    @cached_property
    def _first(self) -> list[Request]:
        return self.first_round()

    def rounds(self, *, with_gate: bool = False) -> Iterator[list[Request]]:
        """Yield the rounds of requests. Buy each before taking the next."""
        _ = self.routes  # Routing comes first: it is free, and can fail.
        yield [*self._first, *self.gate_requests()] if with_gate else self._first
        if self.endings:
            yield self.second_round(self._first)

    def any_answered(self) -> bool:
        answering = [request for request in self._first if request.trf not in CHAINED]
        held = self.ws.cache.held(request.key for request in answering)
        return any(held[r.key] >> sample & 1 for r in answering for sample in r.samples)

    def first_round(self, *, routed: bool = True) -> list[Request]:
        """Return the requests that need no earlier reply. Without `routed`, no router's choices."""
        every = probed = self.ws.experiment.probe.trfs
        choosers = []
        if self._settings.mode == "routed":
            every = [plain_trf(probed), *[DIRECT] * (DIRECT in probed)]  # `direct` buys nothing.
            choosers = [r.model_choices or r.choices for r in self.routes] if routed else []
            if routed and self.incumbent:
                choosers += [self.incumbent.served, self.incumbent.routed]
        requests, plain = [], reading_trf(probed)
        selected = any(NEIGHBOURHOOD.name in question.variants for question in self.questions)
        for question in self.questions:
            chosen = (choices[question.id] for choices in choosers)
            trfs = [*every, *(trf for trf in chosen if not trf.endswith(_AS_BEFORE))]
            if QUERY in probed and any(needs_whole_graph(question.shown_in(t)) for t in trfs):
                trfs.append(QUERY)
            steps = {step.label: step for step in [*map(Step, trfs), *self._openings]}
            if question.text is not None and self._settings.no_graph:
                steps[NO_GRAPH.name] = Step(NO_GRAPH.name, "no_graph")
            samples = range(self._settings.k)
            requests += [self._request(question, step, samples) for step in steps.values()]
            if question.is_own and selected and self._settings.neighbourhood:
                requests.append(self._as_variant(question, NEIGHBOURHOOD.name, plain))
        return with_follow_ups(self.ws, requests)

    def gate_requests(self) -> list[Request]:
        """Return the calls for the parts that the current version shows and this one does not."""
        return [
            self._as_variant(question, label, label.removesuffix(_AS_BEFORE))
            for question in self.gate_questions
            for label in question.variants
        ]

    def _as_variant(self, question: Question, label: str, trf: str) -> Request:
        """Ask a question in a TRF, with the part that it holds under `label`."""
        request = first_request(self.ws, question.shown_in(label), trf, range(self._settings.k))
        return replace(request, question_id=question.id, trf=label)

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
        if not step.wording:
            return first_request(self.ws, question, step.label, samples)
        prompt = self.ws.presenter.baseline(step.wording, question, DEFAULT_TRF, **earlier)
        return self.ws.request(question, step.label, prompt, samples)


def _asks_otherwise(route: str, before: Question, now: Question) -> bool:
    """Tell whether a route's answer may differ behind two selectors. A query needs no selector."""
    if route == DIRECT and (before.direct or now.direct):
        return before.direct != now.direct
    return route != QUERY and before.id != now.id


def _selecting(ws: Workspace, upcoming: bool) -> Selecting:
    """Return the selection of the version that is evaluated, or today's if a new one will be."""
    with suppress(UserError):  # Whatever needs the version says what is damaged.
        current = read_current(ws)
        if current and (current.pinned or not upcoming):
            selecting = Selecting.of(waiting_manifest(ws) or current_manifest(ws) or {})
            open_selector(ws, selecting.selector)
            return selecting
    return todays_selecting(ws)


def _side_by_side(replies: pd.DataFrame, labels: list[str]) -> pd.DataFrame:
    wide = replies.pivot(index=["question_id", "sample"], columns="trf", values="text")
    return wide.reindex(columns=labels).dropna().reset_index()


def check_evaluation(ws: Workspace) -> None:
    """Raise now whatever would stop the evaluation after the probe has been paid for."""
    Calls(ws, upcoming=True)
    read_current(ws)
    for donor in donors(ws):
        open_router(donor.ws, donor.manifest, donor.manifest["chosen"])


def planned_requests(ws: Workspace) -> tuple[list[Request], int]:
    """Return the requests that are known now, and at most how many calls will follow them."""
    settings, calls = ws.experiment.evaluation, Calls(ws, upcoming=True)
    answers = len(calls.questions) * settings.k
    undecided = settings.mode == "routed" and usable_routers(ws) is None
    first = calls.first_round(routed=not undecided)
    second = calls.second_round(first)
    later = len(calls.endings) * answers - count_calls(second)
    if undecided:
        routers = len(ROUTERS) + len(settings.transfer_from) + 2 * bool(read_current(ws))
        later += min(routers, len(ws.experiment.probe.trfs) - 1) * answers
    return [*first, *calls.gate_requests(), *second], later
