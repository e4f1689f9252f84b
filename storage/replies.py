"""The reply cache of one model: Parquet parts that never change, plus the open journals."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dynamictrf.console import notice
from dynamictrf.storage.folder import Folder
from dynamictrf.storage.journal import Journals, replies_in

SCHEMA = pa.schema(
    {
        "request": pa.string(),
        "sample": pa.int32(),
        "question_id": pa.string(),
        "task": pa.string(),
        "trf": pa.string(),
        "text": pa.string(),
        "input_tokens": pa.int64(),
        "output_tokens": pa.int64(),
        "reasoning_tokens": pa.int64(),
        "finish": pa.string(),
        "served_model": pa.string(),
        "endpoint": pa.string(),
        "picture": pa.string(),
        "png_digest": pa.string(),
        "cost_usd": pa.float64(),
        "seconds": pa.float64(),
        "experiment": pa.string(),
        "created_at": pa.timestamp("us", "UTC"),
    }
)
_INDEXED = ["request", "sample", "served_model", "endpoint", "picture"]
_INDEXED += ["input_tokens", "output_tokens", "reasoning_tokens"]


@dataclass
class Index:
    """What is held. `samples` has, for each request, one bit a sample number."""

    samples: dict[str, int] = field(default_factory=dict)
    served_models: set[str] = field(default_factory=set)
    endpoints: set[str] = field(default_factory=set)
    most_written: int = 0
    most_read_with_picture: int = 0

    def add(self, table: pa.Table) -> None:
        held = self.samples
        for key, sample in zip(
            table["request"].to_pylist(), table["sample"].to_pylist(), strict=True
        ):
            held[key] = held.get(key, 0) | 1 << sample
        self.served_models.update(table["served_model"].unique().to_pylist())
        self.endpoints.update(table["endpoint"].unique().to_pylist())
        written = pc.add(table["output_tokens"], table["reasoning_tokens"])
        read = table["input_tokens"].filter(table["picture"].is_valid())
        self.most_written = max(self.most_written, pc.max(written).as_py() or 0)
        self.most_read_with_picture = max(self.most_read_with_picture, pc.max(read).as_py() or 0)


class Replies:
    def __init__(self, root: Folder, shelf: str, journals: Journals) -> None:
        self.shelf = shelf
        self.folder = root / "replies" / shelf
        self._damaged = root / "damaged" / shelf
        self._journals = journals
        self._index = Index()
        self._indexed: set[str] = set()

    def index(self) -> Index:
        """Bring the index up to date, reading only the parts that are new to it."""
        unsealed, parts = self._unsealed(), self._parts()
        if self._indexed - parts.keys():
            self._index, self._indexed = Index(), set()
        self._index.add(unsealed)
        for part in sorted(parts.keys() - self._indexed):
            if (table := self._read(part, _INDEXED)) is not None:
                self._index.add(table)
                self._indexed.add(part)
        return self._index

    def tables(self) -> Iterator[pa.Table]:
        """Every row, a part at a time. A key can have two rows: the earliest is the reply."""
        yield self._unsealed()
        for part in self._parts():
            if (table := self._read(part, SCHEMA.names)) is not None:
                yield table

    def state(self) -> list[object]:
        """A value that changes whenever the rows do."""
        return [self._unsealed().num_rows, self._parts()]

    def write_part(self, name: str, rows: Sequence[dict[str, Any]]) -> None:
        data = io.BytesIO()
        table = pa.Table.from_pylist(rows, SCHEMA)
        pq.write_table(table, data, compression="zstd", write_page_checksum=True)
        self.folder.write(f"{name}.parquet", data.getvalue(), replace=False)

    def _parts(self) -> dict[str, int]:
        return {n: size for n, size in self.folder.files().items() if n.endswith(".parquet")}

    def _unsealed(self) -> pa.Table:
        journals = self._journals.read(lambda name: name.shelf == self.shelf)
        rows = [row for events in journals.values() for row in replies_in(events)]
        return pa.Table.from_pylist(rows, SCHEMA)

    def _read(self, part: str, columns: list[str]) -> pa.Table | None:
        try:
            with self.folder.open(part) as file:
                return _columns(file, columns)
        except (OSError, pa.ArrowInvalid):
            data = self.folder.read(part)  # Raises if the store is at fault, and not the file.
        if data is None:
            return None
        try:
            return _columns(pa.BufferReader(data), columns)
        except (OSError, pa.ArrowInvalid):
            self._damaged.write(part, data)
            self.folder.delete(part)
            notice(
                f"{self.folder}/{part} is damaged, and was set aside in {self._damaged}. "
                "The other replies are used; the next run asks again for the ones that it held."
            )
            return None


def _columns(file: Any, columns: list[str]) -> pa.Table:
    return pq.ParquetFile(file, page_checksum_verification=True).read(columns, use_threads=False)
