"""Saving a graph's index in one file, and mapping it back into memory without copying.

The file has the arrays' bytes, then JSON that says how the objects hold them, then the JSON's
position and a checksum. Loading runs no code from the file, and makes only this package's classes.
"""

import json
import mmap
import struct
import sys
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64

_PACKAGE = "dynamictrf.graph."
_ALIGNMENT = 64
_NUMBER = struct.Struct("<Q")
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_CHUNK = 1 << 18


def save(root: object, file: BinaryIO) -> None:
    """Write an object and all that it holds, including the cached properties computed so far."""
    writer = _Writer(file)
    layout = json.dumps(writer.encode(root)).encode()
    writer.append(layout + _NUMBER.pack(file.tell()))
    file.write(writer.checksum.digest())


def load(path: Path) -> Any:
    """Return the saved object, with read-only arrays. Raise ValueError if the file is damaged."""
    with path.open("rb") as file:
        mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        # Reading through the map would count every page in the process's memory.
        checksum, left = xxh3_64(), len(mapped) - _NUMBER.size
        while left > 0 and (chunk := file.read(min(left, _CHUNK))):
            checksum.update(chunk)
            left -= len(chunk)
        if not len(mapped) > 2 * _NUMBER.size or file.read() != checksum.digest():
            raise ValueError(f"{path} is damaged.")
    end = len(mapped) - 2 * _NUMBER.size
    (start,) = _NUMBER.unpack_from(mapped, end)
    return _Reader(mapped).decode(json.loads(bytes(mapped[start:end])))


class _Writer:
    """Turns objects into JSON data, and appends their arrays to a file."""

    def __init__(self, file: BinaryIO) -> None:
        self.checksum, self._file = xxh3_64(), file
        self._numbers: dict[int, int] = {}  # of the objects written so far, by their `id`

    def append(self, data: Any) -> None:
        self.checksum.update(data)
        self._file.write(data)

    def encode(self, value: Any) -> Any:
        """Return a plain value as it is, and any other as a list that starts with its kind."""
        kind = type(value)
        if value is None or isinstance(value, str | int | float):
            return value
        if kind in _COLLECTIONS.values():
            return [kind.__name__, *map(self.encode, value)]
        if kind is dict:
            return ["dict", *map(self.encode, value.items())]
        if kind is np.ndarray:
            return ["numpy", value.dtype.str, value.shape, self._span(value.ravel().view(np.uint8))]
        if isinstance(value, pa.Array):
            spans = [None if data is None else self._span(data) for data in value.buffers()]
            return ["arrow", str(value.type), len(value), value.offset, spans]
        if not kind.__module__.startswith(_PACKAGE):
            raise TypeError(f"A {kind.__name__} cannot be saved.")
        if id(value) in self._numbers:
            return ["same", self._numbers[id(value)]]
        self._numbers[id(value)] = len(self._numbers)
        return ["object", kind.__module__, kind.__name__, self.encode(dict(vars(value)))]

    def _span(self, data: Any) -> tuple[int, int]:
        start = self._file.tell()
        self.append(data)
        end = self._file.tell()
        self.append(bytes(-end % _ALIGNMENT))
        return start, end


class _Reader:
    """Inverts `_Writer.encode`."""

    def __init__(self, mapped: memoryview) -> None:
        self._mapped = mapped
        self._objects: list[object] = []

    def decode(self, data: Any) -> Any:
        match data:
            case ["dict", *items]:
                return dict(map(self.decode, items))
            case ["numpy", dtype, shape, [start, end]]:
                return np.frombuffer(self._mapped[start:end], dtype).reshape(shape)
            case ["arrow", kind, length, offset, spans]:
                buffers = [span and pa.py_buffer(self._mapped[slice(*span)]) for span in spans]
                return pa.Array.from_buffers(pa.type_for_alias(kind), length, buffers, -1, offset)
            case ["same", number]:
                return self._objects[number]
            case ["object", module, name, fields]:
                kind = getattr(sys.modules.get(module), name, None)
                if not (isinstance(kind, type) and kind.__module__.startswith(_PACKAGE)):
                    raise ValueError(f"{module}.{name} is no part of a graph's index.")
                made: object = object.__new__(kind)
                self._objects.append(made)
                vars(made).update(self.decode(fields))
                return made
            case [kind, *items]:
                return _COLLECTIONS[kind](map(self.decode, items))
        return data
