"""An experiment's open batches: one JSON file each, from before its job exists until it is paid."""

from dataclasses import asdict, dataclass

from dynamictrf.settings.model import Model
from dynamictrf.storage.folder import Folder


@dataclass(frozen=True)
class Item:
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
    items: tuple[Item, ...]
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
                items = tuple(Item(**i | {"samples": tuple(i["samples"])}) for i in data["items"])
                batches.append(Batch(**data | {"model": Model(**data["model"]), "items": items}))
        return sorted(batches, key=lambda batch: batch.created_at)

    def write(self, batch: Batch) -> None:
        model = batch.model.model_dump(mode="json", exclude_defaults=True)
        self._folder.write_json(f"{batch.id}.json", asdict(batch) | {"model": model})

    def delete(self, batch: Batch) -> None:
        self._folder.delete(f"{batch.id}.json")

    def location(self, batch: Batch) -> str:
        return f"{self._folder}/{batch.id}.json"
