"""An index of names that finds them without their spaces or accents, or with a typo."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from rapidfuzz import process
from rapidfuzz.distance import OSA

from dynamictrf.graph import kernels as pc
from dynamictrf.graph.graph import Ids, Texts
from dynamictrf.graph.names import VARIANTS, KeyIndex, NodeNames, compact, fold_all, hashed

_MOST_COMPARED, _MOST_CLOSE = 3000, 12
_LONGEST_HALF = 32  # bytes that count towards its hash
_MIX = np.uint64(0x9E3779B97F4A7C15)  # odd, with well-spread bits
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
_PADDING, _SIDES = np.zeros(_LONGEST_HALF + 8, np.uint8), np.arange(2)
_POWERS = np.cumprod(np.full(64, _MIX))


@dataclass(frozen=True, eq=False)
class Spellings:
    """Every name, alias and shortened name, as `compact` spells it.

    One typo leaves one half of a name as it was, so `halves` finds the names to compare with.
    """

    keys: Texts
    nodes: Ids
    whole: KeyIndex
    halves: KeyIndex  # the two halves of key `n` are at `2n` and `2n + 1`

    @classmethod
    def of(cls, names: NodeNames, aliases: Sequence[tuple[str, int]]) -> Self:
        """Index a graph's names, and further names for its nodes."""
        array, others = names.names.array, list(aliases)
        for pattern, said in VARIANTS:
            changing = pc.indices_nonzero(pc.match_substring_regex(array, pattern))
            changed = pc.replace_substring_regex(array.take(changing), pattern, said)
            others += zip(changed.to_pylist(), changing.to_pylist(), strict=True)
        columns = names.keys, fold_all(Texts(name for name, _ in others))
        spaced = pa.concat_arrays([column.array.cast(pa.large_string()) for column in columns])
        foreign = pc.invert(pc.string_is_ascii(spaced))
        latin = Texts(map(compact, spaced.filter(foreign).to_pylist())).array
        keys = Texts(pc.replace_with_mask(pc.replace_substring(spaced, " ", ""), foreign, latin))
        nodes = np.r_[np.arange(len(array)), [node for _, node in others]].astype(np.int32)
        return cls(keys, nodes, KeyIndex.of(hashed(keys)), KeyIndex.of(_halves(keys, [0])))

    def equal(self, keys: Sequence[str]) -> Iterator[tuple[int, list[int]]]:
        """Yield the number of each key that spells a name, with that name's nodes."""
        for number, entries in self.whole.find(keys):
            yield number, self.nodes[entries].tolist()

    def close(self, keys: Sequence[str]) -> Iterator[tuple[int, list[int]]]:
        """Yield a key's number with the nodes of each name that is one typo from it.

        A key of 16 letters or more may have a second typo in the same half.
        """
        if not keys:
            return
        for half, found in self.halves.find_hashes(_halves(Texts(keys), [-1, 0, 1])):
            key, entries = keys[half // 6], found[:_MOST_COMPARED] // 2
            names, most = self.keys.take(entries), 1 + len(key) // 16
            near: dict[str, list[int]] = {}
            for name, distance, at in process.extract(
                key, names, scorer=OSA.distance, score_cutoff=most, limit=_MOST_CLOSE
            ):
                if distance:
                    near.setdefault(name, []).append(int(self.nodes[entries[at]]))
            yield from ((half // 6, nodes) for nodes in near.values())


def _halves(keys: Texts, changes: Sequence[int]) -> NDArray[np.uint64]:
    """Hash the two halves that each key shares with a name that is longer by each change.

    The middle letter is in neither half, so that swapping two letters spoils only one. Both carry
    the key's digits, since "Service 12" is no typo for "Service 13".
    """
    _, offsets, content = keys.array.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(keys) + 1)
    data = np.concatenate([np.frombuffer(content or b"", np.uint8), _PADDING])
    eight_bytes = np.ndarray((len(data) - 7,), "<u8", data, strides=(1,))
    lengths = (bounds[1:] - bounds[:-1])[:, None, None] + np.array(changes)[:, None]
    sizes = np.minimum(np.maximum((lengths - _SIDES) >> 1, 0), _LONGEST_HALF)
    starts = bounds[1:, None, None] - sizes
    starts[..., 0] = bounds[:-1, None]
    hashes = (2 * lengths + _SIDES).astype(np.uint64)
    hashes += _digit_hashes(data, bounds)[:, None, None]
    for skipped in range(0, int(sizes.max(initial=0)), 8):
        piece = eight_bytes[starts + skipped] & _LOW_BYTES.take(sizes - skipped, mode="clip")
        hashes = np.where(sizes > skipped, hashes * _MIX + piece, hashes)
    return np.asarray(hashes.ravel())


def _digit_hashes(data: NDArray[np.uint8], bounds: NDArray[np.int64]) -> NDArray[np.uint64]:
    """Hash the sequence of digits in each text, given the texts' bytes and bounds."""
    places = np.flatnonzero((data >= ord("0")) & (data <= ord("9")))
    if not len(places):
        return np.zeros(len(bounds) - 1, np.uint64)
    firsts = places.searchsorted(bounds)
    places = places[: firsts[-1]]
    ranks = np.arange(len(places)) - firsts[:-1].repeat(np.diff(firsts))
    sums = np.r_[np.uint64(0), (data[places] * _POWERS[ranks % len(_POWERS)]).cumsum()]
    return np.asarray(np.diff(sums[firsts]))
