"""An experiment's ledger: an account for each journal, and the batches that are still open."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from dynamictrf.settings.model import Model
from dynamictrf.storage.folder import Folder
from dynamictrf.storage.journal import Event, JournalName, Journals, owner_of, replies_in
from dynamictrf.storage.replies import Replies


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
        return cls(len(events), spend, failures, served, sum(e.get("overruns", 0) for e in events))

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Account":
        failures = tuple(Failure(**failure) for failure in data["failures"])
        spend = Spend(**data["spend"])
        return cls(data["events"], spend, failures, data["served_models"], data["overruns"])


class Ledger:
    def __init__(
        self,
        experiment: str,
        folder: Folder,
        journals: Journals,
        replies: Callable[[str], Replies],
    ) -> None:
        self._owner = owner_of(experiment)
        self._folder = folder
        self._journals = journals
        self._replies = replies
        self._sealed: dict[str, Account] = {}

    def accounts(self) -> dict[str, Account]:
        """By journal id. Where a journal was read at two moments, the later state counts."""
        accounts = {name.id: Account.of(events) for name, events in self._open().items()}
        files = self._folder.files()
        new = [file for file in files if file not in self._sealed]
        for file, data in zip(new, self._folder.each(self._folder.read_json, new), strict=True):
            self._sealed[file] = Account.from_json(data)
        for file in files:
            journal, account = file.partition("-")[0], self._sealed[file]
            if journal not in accounts or account.events > accounts[journal].events:
                accounts[journal] = account
        return accounts

    def spent(self) -> Spend:
        return Spend.total(account.spend for account in self.accounts().values())

    def has(self, name: JournalName) -> bool:
        """Whether anyone has written to this journal."""
        return bool(self._journals.read(name.__eq__)) or any(
            file.startswith(name.id) for file in self._folder.files()
        )

    def seal(self, name: JournalName, events: Sequence[Event]) -> None:
        """Turn a journal into a Parquet part and an account. Safe to repeat after a kill."""
        stem = f"{name.id}-{len(events)}"
        if rows := replies_in(events):
            self._replies(name.shelf).write_part(stem, rows)
        if events:
            self._folder.write_json(f"{stem}.json", asdict(Account.of(events)), replace=False)
        self._journals.delete(name)

    def seal_all(self) -> None:
        """Seal what dead writers left. The caller holds the experiment's lock."""
        for name, events in self._open().items():
            self.seal(name, events)

    def _open(self) -> dict[JournalName, list[Event]]:
        return self._journals.read(lambda name: name.owner == self._owner)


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


class OpenBatches:
    def __init__(self, records: Folder) -> None:
        self._folder = records / "batches"

    def read(self) -> list[Batch]:
        """The oldest first."""
        batches = []
        for name in self._folder.files():
            if name.endswith(".json") and (data := self._folder.read_json(name)):
                items = tuple(
                    BatchRequest(**i | {"samples": tuple(i["samples"])}) for i in data["items"]
                )
                batches.append(Batch(**data | {"model": Model(**data["model"]), "items": items}))
        return sorted(batches, key=lambda batch: batch.created_at)

    def write(self, batch: Batch) -> None:
        model = batch.model.model_dump(mode="json", exclude_defaults=True)
        self._folder.write_json(f"{batch.id}.json", asdict(batch) | {"model": model})

    def delete(self, batch: Batch) -> None:
        self._folder.delete(f"{batch.id}.json")

    def location(self, batch: Batch) -> str:
        return f"{self._folder}/{batch.id}.json"
