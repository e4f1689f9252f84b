"""A table of texts, as read from CSV, a workbook or Parquet, for graphs and questions alike."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, Self, overload

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dynamictrf.graph import kernels as pc
from dynamictrf.graph.graph import Ids, Texts, in_arrow
from dynamictrf.readers.limits import MAX_CELLS, check_cells

Line = tuple[int, Sequence[str]]  # a line's number, and its cells
Batch = tuple[NDArray[Any], pa.Array]  # the lines' numbers, and a list of cells for each
_BATCH_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Table(Sequence[list[str]]):
    """The rows that are not blank, with each cell stripped. Indexing gives a row's texts.

    Each distinct text is held once, and `cells` has positions in `texts`. Position 0 is the empty
    text, which also pads a row that has fewer cells than the widest.
    """

    origin: str
    texts: Texts
    cells: Ids  # rows by columns
    widths: Ids  # how many cells each row was written with
    lines: NDArray[Any]
    separator: str | None = None

    @classmethod
    def of(cls, origin: str, lines: Iterable[Line], separator: str | None = None) -> Self:
        """Build a table from numbered rows of Python texts."""
        return cls.of_batches(origin, _batches(iter(lines)), separator)

    @classmethod
    def of_batches(cls, origin: str, batches: Iterable[Batch], separator: str | None) -> Self:
        """Build a table from rows in Arrow arrays, a batch at a time."""
        numbers, lengths, chunks = [np.zeros(0, np.int32)], [np.zeros(0, np.int32)], []
        for lines, rows in batches:
            numbers.append(lines.astype(np.int32))
            lengths.append(np.diff(np.from_dlpack(rows.offsets)).astype(np.int32))
            chunks.append(pc.utf8_trim_whitespace(rows.values))
        widths = np.concatenate(lengths)
        width = int(widths.max(initial=1))
        check_cells(len(widths) * width, origin, MAX_CELLS)
        texts, codes = encode_texts(chunks)
        cells = np.zeros((len(widths), width), np.int32)
        cells[np.arange(width) < widths[:, None]] = np.concatenate([np.zeros(0, np.int32), *codes])
        table = cls(origin, texts, cells, widths, np.concatenate(numbers), separator)
        return table.only(cells.any(axis=1))

    def __len__(self) -> int:
        return len(self.cells)

    @overload
    def __getitem__(self, at: int) -> list[str]: ...
    @overload
    def __getitem__(self, at: slice) -> list[list[str]]: ...
    def __getitem__(self, at: int | slice) -> Any:
        if not isinstance(at, slice):
            return self.texts.take(self.cells[at, : self.widths[at]])
        widths = self.widths[at]
        written = self.cells[at][np.arange(self.cells.shape[1]) < widths[:, None]]
        texts = iter(self.texts.take(written))
        return [list(islice(texts, width)) for width in widths.tolist()]

    def __iter__(self) -> Iterator[list[str]]:
        for start in range(0, len(self), _BATCH_ROWS):
            yield from self[start : start + _BATCH_ROWS]

    def numbered(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row with the number of its line."""
        return zip(self.lines.tolist(), self, strict=True)

    def only(self, rows: slice | NDArray[np.bool_] | np.bool_) -> Self:
        """Return the table of the rows in a slice, or of those that a mask marks."""
        if not isinstance(rows, slice) and rows.all():
            return self
        return replace(
            self, cells=self.cells[rows], widths=self.widths[rows], lines=self.lines[rows]
        )

    def codes(self, column: int) -> Ids:
        """Return a column as positions in `texts`. One past the widest row is empty."""
        inside = column < self.cells.shape[1]
        return self.cells[:, column] if inside else np.zeros(len(self), np.int32)

    def column(self, column: int) -> Texts:
        """Return a column's texts."""
        return self.texts.at(self.codes(column))

    def place(self, row: int) -> str:
        """Return where a row is, for an error message."""
        return f"{self.origin}, line {self.lines[row]}"


def encode_texts(chunks: Sequence[pa.Array]) -> tuple[Texts, list[Ids]]:
    """Return the distinct texts, the empty one first, and each chunk as positions among them."""
    parts = [Texts([""]).array, *(chunk.cast(pa.large_string()) for chunk in chunks)]
    encoded = pa.chunked_array(parts).dictionary_encode().chunks
    codes = np.concatenate([np.from_dlpack(chunk.indices) for chunk in encoded])
    ends = np.cumsum([len(part) for part in parts])
    return Texts(encoded[-1].dictionary), np.split(codes, ends[:-1])[1:]


def _batches(lines: Iterator[Line]) -> Iterator[Batch]:
    while batch := list(islice(lines, _BATCH_ROWS)):
        numbers, rows = zip(*batch, strict=True)
        offsets = in_arrow(np.cumsum([0, *map(len, rows)], dtype=np.int64))
        cells = Texts(chain.from_iterable(rows)).array
        yield np.array(numbers), pa.LargeListArray.from_arrays(offsets, cells)
