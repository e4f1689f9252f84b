"""An experiment's ledger: an account for each journal, and the batches that are still open."""

import json
import re
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from dynamictrf.console import counted, notice
from dynamictrf.settings.model import Model
from dynamictrf.settings.section import STORED
from dynamictrf.storage.claims import Call, Claims
from dynamictrf.storage.folder import DamagedFileError, Folder
from dynamictrf.storage.journal import Event, JournalName, Journals, owner_of, replies_in
from dynamictrf.storage.replies import UNREADABLE, Replies, Row, open_part

# An account and its part share a stem: the journal's id, and its number of events.
_STEM = r"([0-9a-f]{16}-\d+)"
_ACCOUNT, _PART = re.compile(rf"{_STEM}\.json"), re.compile(rf"[^/]+/{_STEM}(?:\.\w+)?\.parquet")
_BATCH = re.compile(r"[0-9a-f]{16}\.json")
_LOST = "lost-parts.json"
_COSTS = ["request", "sample", "served_model", "cost_usd", "experiment"]


@dataclass(frozen=True)
class Spend:
    """`calls` and `usd` include the unsettled calls, each at its worst case."""

    calls: int = 0
    usd: float = 0.0
    replies: int = 0
    unsettled_calls: int = 0
    unsettled_usd: float = 0.0
    unpriced_calls: int = 0

    @classmethod
    def total(cls, spends: Iterable["Spend"]) -> "Spend":
        return cls(*map(sum, zip(*(vars(spend).values() for spend in spends), strict=True)))


@dataclass(frozen=True)
class Failure:
    request: str
    sample: int
    shard: str
    question_id: str
    trf: str
    reason: str
    at: float


@dataclass(frozen=True)
class Account:
    events: int
    spend: Spend
    failures: tuple[Failure, ...]
    served_models: dict[str, int]
    overruns: int
    passing: tuple[tuple[str, int], ...] = ()  # the failed calls that may succeed if asked again

    @classmethod
    def of(cls, events: Sequence[Event]) -> "Account":
        entries = {event["id"]: event for event in events if "id" in event}.values()
        unsettled = [entry for entry in entries if entry["event"] == "reserve"]
        replies = replies_in(events)
        spend = Spend(
            calls=sum(entry["calls"] for entry in entries),
            usd=sum(entry["usd"] or 0.0 for entry in entries),
            replies=len(replies),
            unsettled_calls=sum(entry["calls"] for entry in unsettled),
            unsettled_usd=sum(entry["usd"] or 0.0 for entry in unsettled),
            unpriced_calls=sum(entry["calls"] for entry in entries if entry["usd"] is None),
        )
        failures = tuple(Failure(**e["failure"]) for e in events if e["event"] == "failure")
        served = dict(Counter(reply["served_model"] for reply in replies))
        overruns = sum(event.get("overruns", 0) for event in events)
        passing = (event["failure"] for event in events if event.get("passing"))
        calls = tuple((failure["request"], failure["sample"]) for failure in passing)
        return cls(len(events), spend, failures, served, overruns, calls)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Account":
        failures = tuple(Failure(**failure) for failure in data["failures"])
        spend, served = Spend(**data["spend"]), data["served_models"]
        passing = tuple((key, sample) for key, sample in data.get("passing", ()))
        return cls(data["events"], spend, failures, served, data["overruns"], passing)


class Ledger:
    """Threads may share it."""

    def __init__(
        self, experiment: str, root: Folder, journals: Journals, replies: Callable[[str], Replies]
    ) -> None:
        self._experiment, self._owner = experiment, owner_of(experiment)
        self._root, self._records = root, root / "experiments" / experiment
        self._folder = self._records / "ledger"
        self._journals = journals
        self._replies = replies
        self._files: set[str] = set()  # those that `_sealed` has taken in
        self._loaded = False
        self._sealed: dict[str, Account] = {}
        self._mutex = threading.Lock()

    def accounts(self) -> dict[str, Account]:
        """By journal id. Where a journal was read at two moments, the later state counts."""
        with self._mutex:
            unsealed = {name.id: Account.of(events) for name, events in self._open().items()}
            files = set(self._folder.names())
            if first := not self._loaded or bool(self._files - files):
                self._files, self._sealed = set(), {}
            new = list(filter(_ACCOUNT.fullmatch, files - self._files))
            read = dict(zip(new, self._folder.each(self._read, new), strict=True))
            for file, account in read.items():
                if account:
                    self._files.add(file)
                    _keep_later(self._sealed, file.partition("-")[0], account)
            if (damaged := read.keys() - self._files) or first:
                self._recover(damaged)
            accounts, self._loaded = dict(self._sealed), True
        for journal, account in unsealed.items():
            _keep_later(accounts, journal, account)
        return accounts

    def recheck(self) -> None:
        """Have the next reading look for lost files, as the first one does."""
        with self._mutex:
            self._loaded = False

    def spent(self) -> Spend:
        return Spend.total(account.spend for account in self.accounts().values())

    def has(self, name: JournalName) -> bool:
        """Whether anyone has written to this journal."""
        return bool(self._journals.read(name.__eq__)) or any(
            file.startswith(name.id) for file in self._folder.names()
        )

    def seal(self, name: JournalName, events: Sequence[Event]) -> None:
        """Turn a journal into a Parquet part and an account. Safe to repeat after a kill."""
        stem, account = f"{name.id}-{len(events)}", Account.of(events)
        if rows := replies_in(events):
            self._replies(name.shelf).write_part(
                stem, rows, {"spend": json.dumps(vars(account.spend))}
            )
        if events:
            self._folder.write_json(f"{stem}.json", asdict(account))
        self._journals.delete(name)

    def seal_all(self, claims: Claims) -> None:
        """Seal what dead writers left. A live one has a claim, made before its journal."""
        journals = self._open()
        at_work = {claim.journal for claim in claims.live().values()}
        for name in journals.keys() - at_work:
            self.seal(name, journals[name])

    def _read(self, file: str) -> Account | None:
        if (data := self._folder.read(file)) is None:
            return None
        with suppress(ValueError, KeyError, TypeError):
            return Account.from_json(json.loads(data))
        notice(f"{self._folder}/{file} is damaged. Its replies are counted at their own cost.")
        with suppress(OSError):
            (self._root / "damaged" / "ledger" / self._experiment).write(file, data)
            self._folder.delete(file)
        return None

    def _recover(self, damaged: Collection[str]) -> None:
        """Make lost accounts again, from the parts and the open batches that they stood for."""
        parts = self._parts("replies", "set-aside")
        self._name_lost_parts(parts)
        lost = self._from_parts(parts, damaged)
        with suppress(DamagedFileError):  # Whatever needs that batch names its file.
            for batch in OpenBatches(self._records).read():
                if batch.job and batch.id not in self._sealed:
                    lost[f"{batch.id}-1"] = Account.of([batch.reservation()])
        for stem, account in lost.items():
            _keep_later(self._sealed, stem.partition("-")[0], account)
            with suppress(OSError):
                self._folder.write_json(f"{stem}.json", asdict(account), replace=False)
        if calls := sum(account.spend.calls for account in lost.values()):
            notice(
                f"{self._folder} had lost {counted(calls, 'call')}, which the store's replies and "
                "batches show. They are counted again."
            )

    def _parts(self, *tops: str) -> dict[str, list[str]]:
        """The files in these folders, by stem."""
        parts: dict[str, list[str]] = {}
        for top in tops:
            for file in (self._root / top).files(recursive=True):
                if found := _PART.fullmatch(file):
                    parts.setdefault(found[1], []).append(f"{top}/{file}")
        return parts

    def _name_lost_parts(self, parts: Collection[str]) -> None:
        """Each once. Only its account shows that a deleted part was ever there."""
        paid = {f"{journal}-{a.events}": a.spend.replies for journal, a in self._sealed.items()}
        if not (gone := {stem for stem in paid.keys() - parts if paid[stem]}):
            return
        told = []
        with suppress(DamagedFileError):
            told = (self._records.read_json(_LOST) or {}).get("parts", [])
        if new := sorted(gone.difference(told, self._parts("damaged"))):
            names = ", ".join(f"{stem}.parquet" for stem in new[:3]) + ", ..." * (len(new) > 3)
            notice(
                f"{self._root}/replies has lost {names}, with "
                f"{counted(sum(paid[stem] for stem in new), 'reply', 'replies')}. "
                "Restore from a backup, or the next run asks again for those that it needs."
            )
            with suppress(OSError):
                self._records.write_json(_LOST, {"parts": sorted(gone)})

    def _from_parts(
        self, every: dict[str, list[str]], damaged: Collection[str]
    ) -> dict[str, Account]:
        parts = {stem: files for stem, files in every.items() if f"{stem}.json" not in self._files}
        if not parts:
            return {}
        # Listed after the parts: a part comes before its account, and then its journal goes.
        sealing, experiments = self._journals.ids(), self._root / "experiments"
        for name in experiments.names():
            for file in (experiments / name / "ledger").names():
                if file not in damaged:
                    parts.pop(file.removesuffix(".json"), None)
        stems = [stem for stem in parts if stem.partition("-")[0] not in sealing]
        accounts = self._root.each(lambda stem: self._from_part(stem, parts[stem]), stems)
        return {stem: account for stem, account in zip(stems, accounts, strict=True) if account}

    def _from_part(self, stem: str, files: Sequence[str]) -> Account | None:
        """An older part has no `spend`, and shows only the calls that had a reply."""
        rows: dict[tuple[str, int], Row] = {}
        facts: dict[bytes, bytes] = {}
        for name in files:
            with suppress(*UNREADABLE), self._root.open(name) as file:
                table = open_part(file).read(_COSTS, use_threads=False).select(_COSTS)
                facts |= table.schema.metadata or {}
                rows |= {(row["request"], row["sample"]): row for row in table.to_pylist()}
        if {row["experiment"] for row in rows.values()} != {self._experiment}:
            return None
        events = [
            {"event": "settle", "id": call, "calls": 1, "usd": row["cost_usd"], "replies": [row]}
            for call, row in rows.items()
        ]
        account = Account.of(events)
        spend = Spend(**json.loads(facts[b"spend"])) if b"spend" in facts else account.spend
        return replace(account, events=int(stem.partition("-")[2]), spend=spend)

    def _open(self) -> dict[JournalName, list[Event]]:
        return self._journals.read(lambda name: name.owner == self._owner)


def _keep_later(accounts: dict[str, Account], journal: str, account: Account) -> None:
    if journal not in accounts or account.events >= accounts[journal].events:
        accounts[journal] = account


@dataclass(frozen=True)
class BatchRequest:
    """One prompt's samples in a batch, with what their rows in the cache will need."""

    key: str
    question_id: str
    task: str
    trf: str
    samples: tuple[int, ...]
    shard: str
    picture: str | None
    png_digest: str | None
    worst_usd: float | None  # of one call

    def call_id(self, sample: int) -> str:
        return f"{self.key}-{sample}"


@dataclass(frozen=True)
class Batch:
    id: str  # also the job's tag at the provider, and the name of its account in the ledger
    shelf: str
    model: Model  # as it was, prices included
    file: str
    created_at: float
    items: tuple[BatchRequest, ...]
    job: str | None = None  # None until the provider is known to have created it

    @property
    def calls(self) -> int:
        return sum(len(item.samples) for item in self.items)

    def reservation(self) -> Event:
        """The first event of its account: the worst case of all its calls."""
        worst = sum((item.worst_usd or 0.0) * len(item.samples) for item in self.items)
        usd = worst if self.model.priced else None
        return {"event": "reserve", "id": "batch", "calls": self.calls, "usd": usd}


class OpenBatches:
    def __init__(self, records: Folder) -> None:
        self._folder = records / "batches"
        self._known: dict[str, frozenset[Call]] = {}

    def read(self) -> list[Batch]:
        """The oldest first."""
        batches = map(self._read, filter(_BATCH.fullmatch, self._folder.names()))
        return sorted(filter(None, batches), key=lambda batch: batch.created_at)

    def calls(self) -> set[Call]:
        """All that they hold. Each batch is read once."""
        known, self._known = self._known, {}
        for name in filter(_BATCH.fullmatch, self._folder.names()):
            if name in known:
                self._known[name] = known[name]
            elif batch := self._read(name):
                self._known[name] = frozenset((i.key, n) for i in batch.items for n in i.samples)
        return set().union(*self._known.values())

    def _read(self, name: str) -> Batch | None:
        remedy = (
            f"It stands for the batch tagged dynamictrf-{name.removesuffix('.json')} at the "
            "provider. Restore it from a backup, or delete it to buy those calls again."
        )
        if not (data := self._folder.read_json(name, remedy, ["id", "model", "items"])):
            return None
        items = tuple(BatchRequest(**i | {"samples": tuple(i["samples"])}) for i in data["items"])
        return Batch(
            **data | {"model": Model.model_validate(data["model"], context=STORED), "items": items}
        )

    def write(self, batch: Batch) -> None:
        model = batch.model.model_dump(mode="json", exclude_defaults=True)
        self._folder.write_json(f"{batch.id}.json", asdict(batch) | {"model": model})

    def delete(self, batch: Batch) -> None:
        self._folder.delete(f"{batch.id}.json")

    def location(self, batch: Batch) -> str:
        return f"{self._folder}/{batch.id}.json"
