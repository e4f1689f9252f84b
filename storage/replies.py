"""The reply cache of one model: Parquet parts that never change, plus the open journals."""

import io
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from dynamictrf.console import notice
from dynamictrf.storage.folder import Folder
from dynamictrf.storage.index import COLUMNS, Index
from dynamictrf.storage.journal import Journals, replies_in

T = TypeVar("T")
Row = dict[str, Any]  # of `SCHEMA`, with `created_at` in microseconds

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
UNREADABLE = (OSError, pa.ArrowInvalid, KeyError)
_GROUP_ROWS = 1000  # A look-up reads one row group, and a batch's part can have 50,000 rows.
_UNSAVED_PARTS = 16  # Fewer are quicker to read again than the index is to save.


class Replies:
    """Threads may share it."""

    def __init__(self, root: Folder, shelf: str, journals: Journals) -> None:
        self.shelf = shelf
        self.folder = root / "replies" / shelf
        self.set_aside_folder = root / "set-aside" / shelf
        self._damaged = root / "damaged" / shelf
        self._index_folder = root / "index" / shelf
        self._journals = journals
        self._index: Index | None = None
        self._shrunk = False
        self._unsealed_rows: dict[str, list[Row]] = {}
        self._mutex = threading.RLock()

    def index(self) -> Index:
        """Bring the index up to date, reading only the parts that are new to it."""
        with self._mutex:
            opening = self._index is None
            # In this order, since a part appears before it is indexed or its journal goes.
            index = self._index or Index.load(self._index_folder)
            unsealed = self._unsealed()
            names = {name for name in self.folder.names() if name.endswith(".parquet")}
            stale = index.parts.keys() - names
            self._shrunk |= bool(stale)
            if stale or (opening and index.parts.items() - self._parts().items()):
                index, stale = Index(), names
            for part in sorted(names - index.parts.keys()):
                if read := self._read(part, _indexed):
                    index.add_part(part, *read)
            if unsealed:
                index.summarise(pa.Table.from_pylist(unsealed, SCHEMA))
            self._index, self._unsealed_rows = index, {}
            for row in unsealed:
                self._unsealed_rows.setdefault(row["request"], []).append(row)
            if opening or stale:
                self._save_index(index)
            return index

    def shrunk(self) -> bool:
        """Whether an indexed part was found gone since this was last asked."""
        with self._mutex:
            shrunk, self._shrunk = self._shrunk, False
            return shrunk

    def save_index(self) -> None:
        with self._mutex:
            self._save_index(self.index())

    def held(self, keys: Iterable[str]) -> dict[str, int]:
        """For each key, one bit for each sample number that is cached."""
        with self._mutex:
            index = self.index()
            held = {key: index.samples(key) for key in keys}
            for key in held.keys() & self._unsealed_rows.keys():
                for row in self._unsealed_rows[key]:
                    held[key] |= 1 << row["sample"]
            return held

    def find(self, calls: Sequence[tuple[str, int]]) -> list[Row | None]:
        """The reply to each key and sample. While all are found, no folder is listed."""
        rows = [self._find(*call, fresh=False) for call in calls]
        if all(rows):
            return rows
        self.index()
        pairs = zip(rows, calls, strict=True)
        return [row or self._find(*call, fresh=True) for row, call in pairs]

    def tables(self) -> Iterator[pa.Table]:
        """Every row, a part at a time. A key can have two rows: the earliest is the reply."""
        yield pa.Table.from_pylist(self._unsealed(), SCHEMA)
        for part in self._parts():
            if (table := self._read(part, _whole)) is not None:
                yield table.replace_schema_metadata()

    def state(self) -> list[object]:
        """A value that changes whenever the rows do."""
        return [len(self._unsealed()), self._parts()]

    def write_part(self, name: str, rows: Sequence[Row], facts: Mapping[str, str] = {}) -> None:
        table = pa.Table.from_pylist(rows, SCHEMA.with_metadata(dict(facts)))
        self.folder.write(f"{name}.parquet", _parquet(table), replace=False)

    def set_aside(self, chosen: Callable[[pa.Table], pa.Array]) -> int:
        """Move the rows that `chosen` marks out of the parts, and count them. A part never changes,
        so two files take its place. Both keep its stem, which the ledger knows it by."""
        import pyarrow.compute as pc

        moved = 0
        for part in self._parts():
            if (table := self._read(part, _whole)) is None:
                continue
            mask = chosen(table)
            kept, aside = table.filter(pc.invert(mask)), table.filter(mask)
            if not aside.num_rows:
                continue
            for folder, rows in ((self.set_aside_folder, aside), (self.folder, kept)):
                if rows.num_rows:
                    name = f"{part.partition('.')[0]}.{uuid.uuid4().hex[:8]}.parquet"
                    folder.write(name, _parquet(rows))
            self.folder.delete(part)
            moved += aside.num_rows
        return moved

    def _find(self, key: str, sample: int, *, fresh: bool) -> Row | None:
        """Unless the index is `fresh`, a journal's rows may have been set aside since."""
        with self._mutex:
            rows = list(self._unsealed_rows.get(key, ())) if fresh else []
            row_groups = self._index.row_groups(key) if self._index else []
        for part, number in row_groups:
            rows += self._read(part, partial(_rows_of, key, number)) or []
        rows = [row for row in rows if row["sample"] == sample]
        return min(rows, key=lambda row: row["created_at"], default=None)

    def _save_index(self, index: Index) -> None:
        if index.unsaved_parts >= _UNSAVED_PARTS:
            index.save(self._index_folder)

    def _parts(self) -> dict[str, int]:
        return {n: size for n, size in self.folder.files().items() if n.endswith(".parquet")}

    def _unsealed(self) -> list[Row]:
        journals = self._journals.read(lambda name: name.shelf == self.shelf)
        return [row for events in journals.values() for row in replies_in(events)]

    def _read(self, part: str, take: Callable[[Any], T]) -> T | None:
        with suppress(*UNREADABLE), self.folder.open(part) as file:
            return take(file)
        data = self.folder.read(part)  # Raises if the store is at fault, and not the file.
        if data is None:
            return None
        with suppress(*UNREADABLE):
            return take(pa.BufferReader(data))
        self._damaged.write(part, data)
        self.folder.delete(part)
        notice(
            f"{self.folder}/{part} is damaged, and was set aside in {self._damaged}. "
            "The other replies are used; the next run asks again for the ones that it held."
        )
        return None


def open_part(file: Any) -> pq.ParquetFile:
    return pq.ParquetFile(file, page_checksum_verification=True)


def _whole(file: Any) -> pa.Table:
    return open_part(file).read(SCHEMA.names, use_threads=False).select(SCHEMA.names)


def _indexed(file: Any) -> tuple[int, pa.Table, list[int]]:
    part = open_part(file)
    rows = [part.metadata.row_group(number).num_rows for number in range(part.num_row_groups)]
    return file.size(), part.read(COLUMNS, use_threads=False).select(COLUMNS), rows


def _rows_of(key: str, row_group: int, file: Any) -> list[Row]:
    table = open_part(file).read_row_group(row_group, use_threads=False)
    columns = {name: table[name] for name in SCHEMA.names}
    columns["created_at"] = columns["created_at"].chunk(0).view(pa.int64())
    places = [at for at, found in enumerate(table["request"].to_pylist()) if found == key]
    return [{name: column[at].as_py() for name, column in columns.items()} for at in places]


def _parquet(table: pa.Table) -> bytes:
    data = io.BytesIO()
    pq.write_table(table, data, _GROUP_ROWS, compression="zstd", write_page_checksum=True)
    return data.getvalue()
