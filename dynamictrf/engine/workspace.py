"""An experiment opened on its store: its records, its cache of replies and its spending."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import pyarrow as pa

from dynamictrf.console import notice
from dynamictrf.digest import digest
from dynamictrf.engine.cap import Cap
from dynamictrf.engine.endpoints import addresses_of, own_endpoints, record_endpoints
from dynamictrf.engine.requests import Request
from dynamictrf.errors import UserError
from dynamictrf.graph.bounds import SELECTIONS, Select
from dynamictrf.plugins.tables import Tables
from dynamictrf.problems.generation import GENERATOR_VERSION
from dynamictrf.providers.opening import (
    model_identity,
    refuse_a_hidden_redirect,
    without_billing_fields,
)
from dynamictrf.question import Question
from dynamictrf.settings import Experiment
from dynamictrf.settings.operations import Schedule
from dynamictrf.settings.questions import DEFAULT_PER_TASK, OWN_TRFS
from dynamictrf.storage.folder import DamagedFileError, Folder
from dynamictrf.storage.ledger import Spend
from dynamictrf.storage.lock import Lock
from dynamictrf.storage.replies import Replies
from dynamictrf.storage.store import Store, model_folder_name
from dynamictrf.trfs.computed import showing_the_graph
from dynamictrf.trfs.names import WIDE
from dynamictrf.trfs.pictures.source import PICTURES_VERSION
from dynamictrf.trfs.prompts import PROMPTS_VERSION, Presenter, Prompt

if TYPE_CHECKING:  # `ask` has no need of it, and it takes half a second to import.
    import pandas as pd

_LATEST = {
    "prompts": PROMPTS_VERSION,
    "pictures": PICTURES_VERSION,
    "generator": GENERATOR_VERSION,
    "selection": len(SELECTIONS),
}
_PLUGIN_RESULTS = "plugins.json"
_MODEL = "_model.json"
_CHUNK_ROWS = 25_000

# The schedule's state is in the store, so that a Retry and every command find it.
_FILE = "schedule.json"
_PINS = "pins.json"
_FIELDS = {_FILE: ["runs", "newest", "in_force"], _PINS: ["prompts", "pictures", "generator"]}


class Workspace:
    """What every stage works through. Its `experiment` has the schedule's changes applied."""

    def __init__(self, experiment: Experiment) -> None:
        self.store = Store(experiment.store)
        self.records = self.store.records(experiment.name)
        self.experiment = as_scheduled(experiment, self.records)
        self.ledger = self.store.ledger(experiment.name)
        self.cap = Cap(self.store, experiment, self.ledger)
        self.pins: dict[str, int] = _read_pins(self.records)
        predates_selection = "selection" not in self.pins
        if experiment.probe.pictures_version:
            self.pins = self.pins | {"pictures": experiment.probe.pictures_version}
        if select := experiment.probe.questions.select:
            self.pins = self.pins | {"selection": SELECTIONS.index(select) + 1}
        self.select = selection_of(self.pins)
        if self.select == "neighbourhood":
            self.experiment = _for_a_neighbourhood(self.experiment, predates_selection)

    def begin(self) -> None:
        """Create the store, and pin the versions of the prompts, pictures and selection."""
        self.store.create()
        self.records.write_json(_PINS, self.pins, replace=False)
        _mend(self.records / "copies", _PINS, _read_pins(self.records))

    def begin_buying(self) -> None:
        """Record all that must be in the store before the first call is sent."""
        self.tables.require()
        self.begin()
        _mend(self.cache.folder, _MODEL, self.identity)
        self.keep_endpoints()
        self.cap.record_sharing()

    def check_endpoint(self) -> None:
        """Raise `UserError` if the endpoint has changed, and the file does not explain it."""
        own_endpoints(self.store, self.experiment, self._folder)

    def keep_endpoints(self) -> None:
        """Record whose replies the experiment uses, so that a change of endpoint is noticed."""
        record_endpoints(self.store, self.experiment.name, self._folder, self._endpoints)

    def lock(self, name: str, purpose: str) -> Lock:
        self.begin()
        return Lock(self.records / "locks" / name, purpose)

    @cached_property
    def presenter(self) -> Presenter:
        wording = Path(self.experiment.prompts) if self.experiment.prompts else None
        versions = self.pins["prompts"], self.pins["pictures"]
        structured = self.experiment.model.structured
        return Presenter(*versions, wording, texts=self.tables.texts, structured=structured)

    @cached_property
    def tables(self) -> Tables:
        """The tasks, text forms and families, with the experiment's plug-ins."""
        experiment, record = self.experiment, None
        with suppress(UserError):  # If it is damaged, the plug-ins are asked again.
            record = self.records.read_json(_PLUGIN_RESULTS)
        tables = Tables(experiment.plugins, record)
        tables.require_digests(experiment.plugin_digests)
        if (fault := experiment.unknown_name(tables)) or record is None:
            tables.require()
        if fault:
            raise UserError(fault)
        for plugin in tables.absent:
            notice(f"The plug-in {plugin} is gone, so its stored results are used.")
        return tables

    def keep_plugin_results(self) -> None:
        if record := self.tables.unsaved():
            self.records.write(_PLUGIN_RESULTS, json.dumps(record).encode())

    @cached_property
    def identity(self) -> dict[str, Any]:
        """The model's settings in every cache key.

        Fields of `extra` that change only the bill are left out, unless the store has replies that
        were keyed with some. The keys then stay as they were.
        """
        model = self.experiment.model
        whole = model_identity(model)
        plain, folders = without_billing_fields(whole), self.store.model_folders(model.name)
        for identity in (whole, plain):
            if model_folder_name(identity) in folders:
                return identity
        for folder in folders:
            with suppress(DamagedFileError):
                stored = (self.store.root / "replies" / folder).read_json(_MODEL) or {}
                if model_folder_name(stored) == folder and without_billing_fields(stored) == plain:
                    return stored
        return plain

    @cached_property
    def addresses(self) -> frozenset[str]:
        """The canonical addresses of the servers whose replies are this experiment's."""
        return addresses_of(self._endpoints)

    @cached_property
    def cache(self) -> Replies:
        """The model's replies from this experiment's servers."""
        cache = self.store.replies(self._folder, self.addresses)
        if cache.folder.exists(_MODEL):
            refuse_a_hidden_redirect(self.experiment.model)
        return cache

    def shares_replies_with(self, other: "Workspace") -> bool:
        """Tell whether two experiments ask the same model, with the same settings."""
        return self._folder == other._folder and bool(self.addresses & other.addresses)

    @cached_property
    def _folder(self) -> str:
        return model_folder_name(self.identity)

    @cached_property
    def _endpoints(self) -> frozenset[str]:
        return own_endpoints(self.store, self.experiment, self._folder)

    @cached_property
    def _model_digest(self) -> str:
        return digest(self.identity)

    def request(
        self, question: Question, label: str, prompt: Prompt, samples: Iterable[int]
    ) -> Request:
        picture = prompt.picture.identity if prompt.picture else None
        shown = {"text": prompt.text, "picture": picture, "schema": prompt.schema}
        key = digest({"model": self._model_digest} | shown)
        return Request(key, question.id, question.task, label, prompt, tuple(samples))

    def requests(self, questions: Iterable[Question], trfs: Sequence[str], k: int) -> list[Request]:
        samples = tuple(range(k))
        return [
            self.request(question, trf, self.presenter.prompt(question, trf), samples)
            for question in questions
            for trf in trfs
        ]

    def missing(self, requests: Iterable[Request]) -> list[Request]:
        """Return the samples that are not cached. A prompt that questions share comes once."""
        requests = list(requests)
        held = self.cache.held(request.key for request in requests)
        missing = []
        for request in requests:
            bits = held[request.key]
            if samples := [sample for sample in request.samples if not bits >> sample & 1]:
                # A subclass may hold a whole graph, which must not travel with a shard.
                missing.append(Request.only(request, samples))
                held[request.key] = bits | sum(1 << sample for sample in samples)
        return missing

    def replies(
        self, requests: Sequence[Request], columns: Sequence[str] | None = None
    ) -> "pd.DataFrame":
        """Return one row for each of the requested samples that is cached."""
        return earliest(self.reply_chunks(requests), columns)

    def reply_chunks(self, requests: Sequence[Request]) -> Iterator["pd.DataFrame"]:
        """Yield the cached replies in pieces of bounded size, to be joined with `earliest`."""
        import pandas as pd

        wanted = pd.DataFrame(
            [(r.key, r.question_id, r.task, r.trf) for r in requests],
            columns=["request", "question_id", "task", "trf"],
            dtype=str,
        ).assign(position=range(len(requests)))
        for table in _chunks(self.cache.tables()):
            rows = table.drop_columns(["question_id", "task", "trf"]).to_pandas()
            found = wanted.merge(rows, on="request")
            pairs = zip(found["position"].tolist(), found["sample"].tolist(), strict=True)
            yield found.loc[[sample in requests[at].samples for at, sample in pairs]]

    def spent(self) -> Spend:
        """Return all that counts against the caps."""
        return self.cap.spent()


def selection_of(pins: Mapping[str, int]) -> Select:
    """Return the selection that an experiment's or a version's pins stand for."""
    return SELECTIONS[min(pins.get("selection", 1), len(SELECTIONS)) - 1]


def _for_a_neighbourhood(experiment: Experiment, predates_selection: bool) -> Experiment:
    """Replace each wide route with its TRF, since a neighbourhood has only one width.

    An experiment that began before the computed routes existed does not gain them by default.
    """
    routes = experiment.probe.trfs
    if predates_selection and routes == list(OWN_TRFS):
        routes = showing_the_graph(routes)
    trfs = list(dict.fromkeys(trf.removesuffix(WIDE) for trf in routes))
    probe = experiment.probe.model_copy(update={"trfs": trfs})
    return experiment.model_copy(update={"probe": probe})


def _read_pins(records: Folder) -> dict[str, int]:
    """Read the versions that the experiment started with, or the latest for a new experiment.

    One that has lost its pins and has no copy of them predates the copies, and so had version 1.
    """
    pins: dict[str, int] | None = _read_with_copy(records, _PINS)
    if (
        pins is None
        and any((records / kept).names() for kept in ("ledger", "questions"))
        and not records.exists(_PINS)
    ):
        pins = dict.fromkeys(_FIELDS[_PINS], 1)
        notice(f"{records}/{_PINS} is missing. Version 1 of the prompts and pictures is assumed.")
    return pins or _LATEST


def _read_with_copy(records: Folder, name: str) -> Any:
    """Read a small file that nothing could make again. If it is lost, its copy takes its place."""
    damage = copy = None
    try:
        if value := records.read_json(
            name, "Restore it from a backup, or delete it.", _FIELDS[name]
        ):
            return value
    except DamagedFileError as error:
        damage = error
    with suppress(DamagedFileError):
        copy = (records / "copies").read_json(name, fields=_FIELDS[name])
    if copy is None and damage:
        raise damage
    if copy is not None and _mend(records, name, copy):
        notice(f"{records}/{name} was missing or damaged, and was restored from copies/{name}.")
    return copy


def _write_with_copy(records: Folder, name: str, value: object) -> None:
    for folder in (records, records / "copies"):
        folder.write_json(name, value)


def _mend(folder: Folder, name: str, value: object) -> bool:
    """Write the file, unless it holds this value already."""
    with suppress(DamagedFileError):
        if folder.read_json(name) == json.loads(json.dumps(value)):
            return False
    folder.write_json(name, value)
    return True


def earliest(
    chunks: Iterable["pd.DataFrame"], columns: Sequence[str] | None = None
) -> "pd.DataFrame":
    """Join chunks in the order of the requests, keeping the first reply to each call.

    Naming `columns` keeps the others, the texts above all, out of memory.
    """
    import pandas as pd

    if columns is not None:
        kept = list({"position", "created_at", "question_id", "trf", "sample", *columns})
        return earliest(chunk[kept] for chunk in chunks)[list(columns)]
    rows = pd.concat(chunks, ignore_index=True)
    rows = rows.sort_values(["position", "sample", "created_at"])
    rows = rows.drop_duplicates(["question_id", "trf", "sample"])
    return rows.drop(columns="position").reset_index(drop=True)


def _chunks(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    pending: list[pa.Table] = []
    rows = 0
    for table in tables:
        if rows >= _CHUNK_ROWS:
            yield pa.concat_tables(pending)
            pending, rows = [], 0
        pending.append(table)
        rows += table.num_rows
    yield pa.concat_tables(pending)


def start_scheduled_run(
    experiment: Experiment, records: Folder, spent: Spend, run_id: str, due: datetime
) -> Experiment:
    """Record the run, once, and return the experiment with the run's caps in force.

    Until the last run's probe is whole, a new run goes on with it. Otherwise a cap below the cost
    of one probe would buy the start of a new one every time, and never train.
    """
    schedule = experiment.schedule or Schedule(cron="")
    state = _read_with_copy(records, _FILE) or {"runs": {}, "newest": None}
    if run_id not in state["runs"]:
        last = state["runs"].get(state["newest"], {"grown": 0, "whole": True})
        if last["whole"]:
            day = due.astimezone(ZoneInfo(schedule.timezone)).date().isoformat()
            grown = last["grown"] + schedule.grow_by * (schedule.mode == "grow")
            last = {"revision": day * (schedule.mode == "refresh"), "grown": grown, "whole": False}
        state["runs"][run_id] = last | {"usd": spent.usd, "calls": spent.calls}
        state["newest"] = run_id
    start = state["runs"][run_id]
    _write_with_copy(records, _FILE, state | {"in_force": run_id})  # A Retry's run can be older.

    model = experiment.model
    caps = {
        "budget_usd": _tighter(model.budget_usd, start["usd"], schedule.budget_usd),
        "max_calls": _tighter(model.max_calls, start["calls"], schedule.max_calls),
    }
    return experiment.model_copy(update={"model": model.model_copy(update=caps)})


def finish_scheduled_probe(records: Folder) -> None:
    """Note that this run's probe is complete, so that the next run starts a new one."""
    if state := _read_with_copy(records, _FILE):
        state["runs"][state["in_force"]]["whole"] = True
        _write_with_copy(records, _FILE, state)


def as_scheduled(experiment: Experiment, records: Folder) -> Experiment:
    """Apply what the schedule has done. The result has no schedule, so it cannot apply twice."""
    state = _read_with_copy(records, _FILE) if experiment.schedule else None
    if not experiment.schedule or not state:
        return experiment
    model, probe, questions = experiment.model, experiment.probe, experiment.probe.questions
    run = state["runs"][state["in_force"]]
    if experiment.schedule.mode == "refresh" and run["revision"]:
        revision = " ".join(filter(None, [model.revision, run["revision"]]))
        model = model.model_copy(update={"revision": revision})
    if run["grown"] and (questions.per_task or not questions.file):
        before = questions.per_task or DEFAULT_PER_TASK
        per_task = before + run["grown"]
        calls = probe.most_calls * per_task // before if probe.adaptive else None
        questions = questions.model_copy(update={"per_task": per_task})
        probe = probe.model_copy(update={"questions": questions, "calls": calls})
    return experiment.model_copy(update={"model": model, "probe": probe, "schedule": None})


def _tighter(overall: float | None, spent: float, per_run: float | None) -> Any:
    """Return the lower of the overall cap and one run's cap on top of what is spent."""
    if per_run is None:
        return overall
    return spent + per_run if overall is None else min(overall, spent + per_run)
