"""The index of a cache: which calls its parts hold, and in which row groups.

It is derived from the parts, and saved to spare a new process the reading of them. A saved index
is Parquet sorted by key, of which a look-up decodes one row group.
"""

import io
import json
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from dynamictrf.storage.folder import Folder

COLUMNS = ["request", "sample", "served_model", "endpoint", "picture", "created_at"]
COLUMNS += ["input_tokens", "output_tokens", "reasoning_tokens"]

# A part from fewer journal events than this, two to a call, is small and will be merged.
FULL_PART_EVENTS = 1000

_GROUP_ROWS = 1024
_SUFFIX = ".1.parquet"  # with the index's own version

RowGroup = tuple[str, int]  # a part's name, and the number of a row group in it


@dataclass(frozen=True)
class Summary:
    """Facts about a set of replies as a whole."""

    served_models: dict[str, int] = field(default_factory=dict)  # first replies, in microseconds
    endpoints: frozenset[str] = frozenset()
    most_written: int = 0  # the most output tokens in one reply, reasoning included
    most_read_with_picture: int = 0  # the most input tokens of a prompt with a picture

    @classmethod
    def of(cls, table: pa.Table) -> "Summary":
        """Summarise rows that have the columns in `COLUMNS`."""
        import pyarrow.compute as pc

        models, times = table["served_model"], table["created_at"].cast(pa.int64())
        served = {
            name.as_py(): pc.min(times.filter(pc.equal(models, name))).as_py() or 0
            for name in models.unique()
        }
        written = pc.add(table["output_tokens"], table["reasoning_tokens"])
        read = table["input_tokens"].filter(table["picture"].is_valid())
        endpoints = frozenset(table["endpoint"].unique().to_pylist())
        return cls(served, endpoints, pc.max(written).as_py() or 0, pc.max(read).as_py() or 0)

    def __add__(self, other: "Summary") -> "Summary":
        served = dict(self.served_models)
        for name, first in other.served_models.items():
            served[name] = min(first, served.get(name, first))
        return Summary(
            served,
            self.endpoints | other.endpoints,
            max(self.most_written, other.most_written),
            max(self.most_read_with_picture, other.most_read_with_picture),
        )


class Index:
    """The index of some parts. Parts can be added; when one goes, the index is built anew."""

    def __init__(self) -> None:
        self.parts: dict[str, int] = {}  # the size of each that is indexed
        self.summary = Summary()
        self.unsaved_parts = 0
        self._samples: dict[str, int] = {}  # one bit a sample number
        self._groups: dict[str, tuple[int, ...]] = {}  # places in `_row_groups`
        self._row_groups: list[RowGroup] = []
        self._added: list[tuple[pa.Table, list[int]]] = []
        self._saved: pq.ParquetFile | None = None
        self._firsts: list[str] = []  # the range of keys in each row group of `_saved`
        self._lasts: list[str] = []
        self._undecoded: set[int] = set()

    @classmethod
    def load(cls, folder: Folder) -> Self:
        """Load the index saved in a folder, or return an empty one if none matches the checksum
        in its name."""
        index = cls()
        for name in folder.files():
            if name.endswith(_SUFFIX) and (data := folder.read(name)) and name == _name(data):
                index._open(data)
                break
        return index

    def save(self, folder: Folder) -> None:
        """Save the index in place of older ones. A failure only leaves the store slower to open."""
        tables = [self._saved.read(use_threads=False)] if self._saved else []
        for entries, places in self._added:  # Not before now, since `pa.array` imports pandas.
            tables.append(entries.append_column("place", pa.array(places, pa.int32())))
        if not tables:
            return
        table = pa.concat_tables(tables).sort_by("request")
        keys = table["request"]
        starts = range(0, len(keys), _GROUP_ROWS)
        facts = {
            "parts": self.parts,
            "row_groups": self._row_groups,
            "firsts": [keys[at].as_py() for at in starts],
            "lasts": [keys[min(at + _GROUP_ROWS, len(keys)) - 1].as_py() for at in starts],
            "served_models": self.summary.served_models,
            "endpoints": list(self.summary.endpoints),
            "most": [self.summary.most_written, self.summary.most_read_with_picture],
        }
        out = io.BytesIO()
        with pq.ParquetWriter(out, table.schema, compression="zstd", store_schema=False) as writer:
            writer.write_table(table, _GROUP_ROWS)
            writer.add_key_value_metadata({"index": json.dumps(facts)})
        name, self.unsaved_parts = _name(out.getvalue()), 0
        with suppress(OSError):
            older = folder.files().keys() - {name}
            folder.write(name, out.getvalue(), durable=False)
            for old in older:
                folder.delete(old)

    def samples(self, key: str) -> int:
        """Return a mask with one bit for each sample number of this key that a part holds."""
        self._decode(key)
        return self._samples.get(key, 0)

    def row_groups(self, key: str) -> list[RowGroup]:
        """Return the row groups that hold replies to this key."""
        self._decode(key)
        return [self._row_groups[place] for place in self._groups.get(key, ())]

    def add_part(self, name: str, size: int, table: pa.Table, group_rows: Sequence[int]) -> None:
        """Index a part, given its `COLUMNS` and the length of each of its row groups."""
        places: list[int] = []
        for number, rows in enumerate(group_rows):
            places += [len(self._row_groups)] * rows
            self._row_groups.append((name, number))
        entries = table.select(["request", "sample"]).replace_schema_metadata()
        self._added.append((entries, places))
        self._enter(entries["request"].to_pylist(), entries["sample"].to_pylist(), places)
        self.summary += Summary.of(table)
        self.parts[name] = size
        self.unsaved_parts += 1

    def _open(self, data: bytes) -> None:
        self._saved = pq.ParquetFile(pa.BufferReader(data))
        facts = json.loads(self._saved.metadata.metadata[b"index"])
        self.parts, endpoints = facts["parts"], frozenset(facts["endpoints"])
        self.summary = Summary(facts["served_models"], endpoints, *facts["most"])
        self._row_groups = [(part, number) for part, number in facts["row_groups"]]
        self._firsts, self._lasts = facts["firsts"], facts["lasts"]
        self._undecoded = set(range(len(self._firsts)))

    def _decode(self, key: str) -> None:
        """Decode the saved row groups that may hold this key, once each."""
        if not self._undecoded or not self._saved:
            return
        for number in range(bisect_left(self._lasts, key), bisect_right(self._firsts, key)):
            if number in self._undecoded:
                table = self._saved.read_row_group(number, use_threads=False)
                self._enter(*(column.to_pylist() for column in table.columns))
                self._undecoded.remove(number)

    def _enter(self, keys: Iterable[str], samples: Iterable[int], places: Iterable[int]) -> None:
        held, groups = self._samples, self._groups
        for key, sample, place in zip(keys, samples, places, strict=True):
            held[key] = held.get(key, 0) | 1 << sample
            if place not in (known := groups.get(key, ())):
                groups[key] = (*known, place)


def is_small(part: str) -> bool:
    """Say whether a part is small, by the number of events in its name."""
    events = part.partition(".")[0].rpartition("-")[2]
    return events.isdecimal() and int(events) < FULL_PART_EVENTS


def _name(data: bytes) -> str:
    return f"{zlib.crc32(data):08x}-{len(data)}{_SUFFIX}"
