"""The records of the batches that are open at a provider."""

import re
from collections.abc import Collection
from dataclasses import asdict, dataclass
from functools import cached_property

from dynamictrf.settings.model import Model
from dynamictrf.settings.section import STORED
from dynamictrf.storage.claims import Call
from dynamictrf.storage.folder import Folder
from dynamictrf.storage.journal import Event

_BATCH = re.compile(r"[0-9a-f]{16}\.json")
_CACHE_FIELD = "shelf"  # what `Batch.cache` is called in a stored record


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
    """The record of a batch that was sent to a provider, and has not been collected yet."""

    id: str  # also the job's tag at the provider, and the name of its account in the ledger
    cache: str  # the folder under replies/ that its replies go to
    model: Model  # as it was, prices included
    file: str
    created_at: float
    items: tuple[BatchRequest, ...]
    job: str | None = None  # None until the provider is known to have created it

    @property
    def calls(self) -> int:
        return sum(len(item.samples) for item in self.items)

    @cached_property
    def held_calls(self) -> frozenset[Call]:
        return frozenset((item.key, sample) for item in self.items for sample in item.samples)

    def reservation(self) -> Event:
        """Return the first event of its account, which reserves the worst case of all its calls."""
        worst = sum((item.worst_usd or 0.0) * len(item.samples) for item in self.items)
        usd = worst if self.model.priced else None
        return {"event": "reserve", "id": "batch", "calls": self.calls, "usd": usd}


class OpenBatches:
    """The records of one experiment's open batches."""

    def __init__(self, records: Folder) -> None:
        self._folder = records / "batches"
        self._known: dict[str, Batch] = {}

    def read(self) -> list[Batch]:
        """Return the open batches, the oldest first."""
        batches = map(self._read, filter(_BATCH.fullmatch, self._folder.names()))
        return sorted(filter(None, batches), key=lambda batch: batch.created_at)

    def calls(self, addresses: Collection[str]) -> set[Call]:
        """Return the calls in the open batches at these addresses. Each record is read once."""
        names = filter(_BATCH.fullmatch, self._folder.names())
        self._known = {n: batch for n in names if (batch := self._known.get(n) or self._read(n))}
        ours = (batch for batch in self._known.values() if batch.model.address in addresses)
        return set().union(*(batch.held_calls for batch in ours))

    def _read(self, name: str) -> Batch | None:
        remedy = (
            f"It stands for the batch tagged dynamictrf-{name.removesuffix('.json')} at the "
            "provider. Restore it from a backup, or delete it to buy those calls again."
        )
        if not (
            data := self._folder.read_json(name, remedy, ["id", "model", "items", _CACHE_FIELD])
        ):
            return None
        items = tuple(BatchRequest(**i | {"samples": tuple(i["samples"])}) for i in data["items"])
        model, cache = Model.model_validate(data["model"], context=STORED), data.pop(_CACHE_FIELD)
        return Batch(**data | {"cache": cache, "model": model, "items": items})

    def write(self, batch: Batch) -> None:
        model = batch.model.model_dump(mode="json", exclude_defaults=True)
        record = asdict(batch) | {"model": model}
        record[_CACHE_FIELD] = record.pop("cache")
        self._folder.write_json(f"{batch.id}.json", record)

    def delete(self, batch: Batch) -> None:
        self._folder.delete(f"{batch.id}.json")

    def location(self, batch: Batch) -> str:
        return f"{self._folder}/{batch.id}.json"
