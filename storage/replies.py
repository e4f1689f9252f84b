"""The reply cache of one model: Parquet parts that never change, plus the open journals."""

import io
import threading
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from dynamictrf.console import notice
from dynamictrf.digest import digest_bytes
from dynamictrf.settings.addresses import canonical
from dynamictrf.storage.folder import Folder
from dynamictrf.storage.index import COLUMNS, Index, Summary, is_small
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
    """A model's replies from some addresses, or from all. Threads may share it.

    Another process may merge parts at any time. The merged part is there before those that it
    replaces are deleted, so a reader that finds a part gone lists the folder again.
    """

    def __init__(
        self, root: Folder, name: str, journals: Journals, addresses: frozenset[str] | None = None
    ) -> None:
        self._addresses = addresses
        self.name = name
        self.folder = root / "replies" / name
        self.set_aside_folder = root / "set-aside" / name
        self._damaged = root / "damaged" / name
        view = digest_bytes(" ".join(sorted(addresses or ())).encode())[:8]
        indexes = root / "index" / f"{name}-{view}"
        # Small parts have an index of their own, so that a merge rebuilds only that one.
        self._index_folders = {False: indexes, True: indexes / "small"}
        self._indexes: dict[bool, Index] = {}
        self._journals = journals
        self._unsealed_rows: dict[str, list[Row]] = {}
        self._mutex = threading.RLock()

    def index(self) -> Summary:
        """Bring the index up to date, reading only new parts, and summarise the replies."""
        with self._mutex:
            unsealed = self._refresh()
            summary = sum((index.summary for index in self._indexes.values()), Summary())
        return summary + Summary.of(pa.Table.from_pylist(unsealed, SCHEMA)) if unsealed else summary

    def save_index(self) -> None:
        """Save the index, if enough parts are new to it."""
        with self._mutex:
            self._refresh()
            for small in self._indexes:
                self._save_index(small)

    def held(self, keys: Iterable[str]) -> dict[str, int]:
        """Return for each key a mask with one bit for each sample number that is cached."""
        with self._mutex:
            self._refresh()
            full, small = self._indexes[False], self._indexes[True]
            held = {key: full.samples(key) | small.samples(key) for key in keys}
            for key in held.keys() & self._unsealed_rows.keys():
                for row in self._unsealed_rows[key]:
                    held[key] |= 1 << row["sample"]
            return held

    def find(self, calls: Sequence[tuple[str, int]]) -> list[Row | None]:
        """Return the reply to each key and sample. While all are found, no folder is listed."""
        rows = [self._find(*call, fresh=False) for call in calls]
        if all(rows):
            return rows
        with self._mutex:
            self._refresh()
        pairs = zip(rows, calls, strict=True)
        return [row or self._find(*call, fresh=True) for row, call in pairs]

    def tables(self) -> Iterator[pa.Table]:
        """Yield every row, a part at a time. Of two rows for a call, the earliest is the reply."""
        yield pa.Table.from_pylist(self._unsealed(), SCHEMA)
        for table in self._read_parts(_whole):
            yield _only(table, self._is_ours(table)).replace_schema_metadata()

    def columns(self, names: Sequence[str], *, set_aside: bool = False) -> Iterator[pa.Table]:
        """Yield some columns of the rows from every address. A row may come twice."""
        take = partial(_columns, names)
        yield pa.Table.from_pylist(self._journal_rows(), SCHEMA).select(names)
        yield from self._read_parts(take)
        for part in self.set_aside_folder.names() if set_aside else ():
            with suppress(*UNREADABLE), self.set_aside_folder.open(part) as file:
                yield take(file)

    def part_names(self, besides: Collection[str] = ()) -> list[str]:
        """List the parts, in order of name."""
        return sorted(
            n for n in self.folder.snapshot() if n.endswith(".parquet") and n not in besides
        )

    def state(self) -> list[object]:
        """Return a value that changes whenever the rows do."""
        return [len(self._unsealed()), self._parts(), sorted(self._addresses or ())]

    def write_part(self, name: str, rows: Sequence[Row], facts: Mapping[str, str] = {}) -> None:
        """Write rows as a part, unless it exists. `facts` go into its metadata."""
        table = pa.Table.from_pylist(rows, SCHEMA.with_metadata(dict(facts)))
        self.folder.write(f"{name}.parquet", _parquet(table), replace=False)

    def join_parts(self, parts: Sequence[str], name: str, facts: Mapping[str, str]) -> bool:
        """Write one part with the rows of these. If one is unreadable, write none and say so."""
        tables = self.folder.each(lambda part: self._read(part, _whole), parts)
        if any(table is None for table in tables):
            return False
        joined = pa.concat_tables(tables).replace_schema_metadata(dict(facts))
        self.folder.write(f"{name}.parquet", _parquet(joined))
        return True

    def set_aside(self, chosen: Callable[[pa.Table], pa.Array]) -> int:
        """Move the rows that `chosen` marks out of the parts, and count them.

        A part never changes, so two files take its place. Both keep its stem, which the ledger
        knows it by. The caller holds the lock on the store's parts.
        """
        import pyarrow.compute as pc

        moved = 0
        for part in self._parts():
            if (table := self._read(part, _whole)) is None:
                continue
            mask = pc.and_(chosen(table), pa.array(self._is_ours(table), pa.bool_()))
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

    def _refresh(self) -> list[Row]:
        """Bring the indexes up to date, and return the rows that are still in journals."""
        # In this order, since a part appears before it is indexed or its journal goes.
        opening = not self._indexes
        if opening:
            self._indexes = {small: Index.load(at) for small, at in self._index_folders.items()}
        unsealed = self._unsealed()
        sizes = self._parts() if opening else None
        unreadable: set[str] = set()
        while failed := self._index_parts(self.part_names(besides=unreadable), sizes):
            unreadable |= failed
        self._unsealed_rows = {}
        for row in unsealed:
            self._unsealed_rows.setdefault(row["request"], []).append(row)
        return unsealed

    def _index_parts(self, parts: Sequence[str], sizes: Mapping[str, int] | None) -> set[str]:
        """Make the indexes cover just these parts, and return those that could not be read.

        `sizes` is given for indexes that were just loaded, to tell if a part has been changed.
        """
        small_parts = set(filter(is_small, parts))
        failed = set()
        for small, names in ((False, set(parts) - small_parts), (True, small_parts)):
            index = self._indexes[small]
            stale = index.parts.keys() - names or (sizes and index.parts.items() - sizes.items())
            if stale:
                index = self._indexes[small] = Index()
            for part in sorted(names - index.parts.keys()):
                if read := self._read(part, _indexed):
                    size, table, group_rows = read
                    ours = self._is_ours(table)
                    flags = iter(ours)
                    group_rows = [sum(islice(flags, rows)) for rows in group_rows]
                    index.add_part(part, size, _only(table, ours), group_rows)
                else:
                    failed.add(part)
            if stale or sizes:
                self._save_index(small)
        return failed

    def _find(self, key: str, sample: int, *, fresh: bool) -> Row | None:
        """Look one call up in the index as it stands.

        Journals count only if it is `fresh`, since their rows may have been set aside since.
        """
        with self._mutex:
            rows = list(self._unsealed_rows.get(key, ())) if fresh else []
            row_groups = [at for index in self._indexes.values() for at in index.row_groups(key)]
        for part, number in row_groups:
            found = self._read(part, partial(_rows_of, key, number))
            if found is None and fresh:
                with self._mutex:
                    self._refresh()
                return self._find(key, sample, fresh=True)
            rows += found or []
        rows = [row for row in rows if row["sample"] == sample and self._uses(row["endpoint"])]
        return min(rows, key=lambda row: row["created_at"], default=None)

    def _save_index(self, small: bool) -> None:
        if self._indexes[small].unsaved_parts >= _UNSAVED_PARTS:
            self._indexes[small].save(self._index_folders[small])

    def _parts(self) -> dict[str, int]:
        return {n: size for n, size in self.folder.files().items() if n.endswith(".parquet")}

    def _uses(self, endpoint: str | None) -> bool:
        return self._addresses is None or not endpoint or canonical(endpoint) in self._addresses

    def _is_ours(self, table: pa.Table) -> list[bool]:
        """Mark the rows that came from one of this cache's addresses."""
        return list(map(self._uses, table["endpoint"].to_pylist()))

    def _unsealed(self) -> list[Row]:
        return [row for row in self._journal_rows() if self._uses(row.get("endpoint"))]

    def _journal_rows(self) -> list[Row]:
        journals = self._journals.read(lambda name: name.cache == self.name)
        return [row for events in journals.values() for row in replies_in(events)]

    def _read_parts(self, take: Callable[[Any], T]) -> Iterator[T]:
        """Apply `take` to every part, and to any that a merge puts in their place meanwhile."""
        tried: set[str] = set()
        complete = False
        while not complete:
            complete = True
            for part in self.part_names(besides=tried):
                tried.add(part)
                if (found := self._read(part, take)) is None:
                    complete = False
                else:
                    yield found

    def _read(self, part: str, take: Callable[[Any], T]) -> T | None:
        """Apply `take` to a part's file. Return None if it is gone, or is damaged and has now
        been moved away."""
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


def _only(table: pa.Table, kept: list[bool]) -> pa.Table:
    return table if all(kept) else table.filter(pa.array(kept, pa.bool_()))


def _columns(names: Sequence[str], file: Any) -> pa.Table:
    return open_part(file).read(names, use_threads=False).select(names)


def _whole(file: Any) -> pa.Table:
    return _columns(SCHEMA.names, file)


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
