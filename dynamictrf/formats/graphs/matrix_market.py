"""Matrix Market files, sparse or dense."""

import re
from collections.abc import Sequence

from dynamictrf.errors import UserError
from dynamictrf.formats.graphs.listing import Listing, check_count, quoted
from dynamictrf.formats.graphs.matrix import Square, read_square
from dynamictrf.formats.graphs.options import ReadOptions

_BANNER = re.compile(
    r"\s*%+MatrixMarket\s+matrix\s+(coordinate|array)\s+(real|double|integer|pattern)"
    r"\s+(general|symmetric)\s",
    re.IGNORECASE,
)


def read_matrix_market(text: str, origin: str, options: ReadOptions) -> Listing:
    """Nodes are named from 1, as in the file. A listed zero is an edge."""
    banner = _BANNER.match(text)
    if not banner:
        raise UserError(
            f"{origin}, line 1: expected a real, integer or pattern matrix, general or symmetric, "
            "as in: %%MatrixMarket matrix coordinate real general"
        )
    form, field, symmetry = (part.lower() for part in banner.groups())
    check_count(text.count("\n"), "lines", origin)
    split = ((n, line.split()) for n, line in enumerate(text.split("\n"), 1))
    (line, sizes), *entries = [r for r in split if r[1] and r[1][0][0] != "%"] or [(1, [])]
    if len(sizes) != (2 if form == "array" else 3) or not all(map(_is_count, sizes)):
        raise UserError(f"{origin}, line {line}: expected the matrix's size, as in: 5 5 8")
    size, symmetric = int(sizes[0]), symmetry == "symmetric"
    if size != int(sizes[1]):
        raise UserError(f"{origin} is {size} x {sizes[1]}, and an adjacency matrix is square.")
    check_count(size, "nodes", origin)
    dense = size * (size + 1) // 2 if symmetric else size * size
    if len(entries) != (expected := dense if form == "array" else int(sizes[2])):
        raise UserError(
            f"{origin} has {len(entries):,} entries where line {line} promises {expected:,}. "
            "Get the whole file again."
        )
    names = [str(n + 1) for n in range(size)]
    if form == "array":
        cells = _dense_cells([" ".join(entry) for _, entry in entries], size, symmetric)
        return read_square(Square(names, cells, [line] * size), origin, options, False)
    width = 2 if field == "pattern" else 3
    for line, entry in entries:
        if len(entry) != width or not all(_is_count(n) and 0 < int(n) <= size for n in entry[:2]):
            raise UserError(
                f"{origin}, line {line}: {quoted(' '.join(entry))} is not {width} numbers that "
                f"start with a row and a column from 1 to {size}."
            )
    return Listing(
        origin=origin,
        names=names,
        ends=[(int(entry[0]) - 1, int(entry[1]) - 1) for _, entry in entries],
        values={"weight": [entry[2] for _, entry in entries]} if width == 3 else {},
        directed=not symmetric,
        two_way=frozenset(range(len(entries)) if symmetric else ()),
        lines=[line for line, _ in entries],
    )


def _is_count(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 19


def _dense_cells(entries: Sequence[str], size: int, symmetric: bool) -> list[list[str]]:
    cells = [[""] * size for _ in range(size)]
    places = ((u, v) for v in range(size) for u in range(v if symmetric else 0, size))
    for (u, v), entry in zip(places, entries, strict=True):
        cells[u][v] = entry
        if symmetric:
            cells[v][u] = entry
    return cells
