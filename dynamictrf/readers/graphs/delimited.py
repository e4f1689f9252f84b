"""Text with one row a line: finding its separator, and skipping its comments."""

import ast
import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Literal

from dynamictrf.errors import UserError
from dynamictrf.readers.graphs.listing import check_cells, check_count, quoted
from dynamictrf.readers.graphs.numbers import is_number

_SEPARATORS = "\t;|,"
_SPACE = " "
_SAMPLE = 200
_ATTRIBUTES = re.compile(r"(\S+)\s+(\S+)\s+(\{.*\})\s*")
_RULE = re.compile(r"[-:+]{4,}")  # under the header of a Markdown table
_OPENED = re.compile(r'(?:^|(?<=\t)) *"((?:[^"]|"")*+" *(?=\t|$| #))?', re.MULTILINE)
_REMARK = {_SPACE: re.compile(r"\s#.*"), "\t": re.compile(r"\s#\s+[^\d\s].*")}


@dataclass(frozen=True)
class Table:
    """The rows that are not blank, with each cell stripped."""

    origin: str
    rows: list[list[str]]
    lines: list[int]
    separator: str | None = None

    def place(self, row: int) -> str:
        return f"{self.origin}, line {self.lines[row]}"


def split_text(text: str, origin: str) -> Table:
    check_count(text.count("\n"), "lines", origin)
    if text.startswith("```"):  # pasted from a chat or a README
        text = re.sub(r"(?m)^```\w*$", "", text)
    declared = re.match(r'"?sep=([\t;|, ])"?[\t;|,]*\n', text)
    if declared:
        text = text[declared.end() - 1 :]
    content = (line.strip("\n ") for line in io.StringIO(text) if line.strip())
    sample = [line[:20_000] for line in islice((c for c in content if c[0] not in "#%"), _SAMPLE)]
    if sample and all(map(_ATTRIBUTES.fullmatch, sample)):
        return _networkx_edge_list(text, origin)
    sample = sample or text[:20_000].splitlines()
    separator = declared[1] if declared else _separator(sample)
    check_cells(text.count(separator) if separator != _SPACE else len(text) // 6, origin)
    table = Table(origin, [], [], separator)
    for line, cells in _rows(text, separator, origin):
        if any(cells) and not (separator == "|" and _RULE.fullmatch("".join(cells))):
            table.rows.append(cells)
            table.lines.append(line)
    return table


def _separator(sample: Sequence[str]) -> str:
    """The separator that splits the longest run of lines, since titles above break the run."""

    def fit(separator: str) -> tuple[int, bool, int]:
        widths = [_width(line, separator) for line in sample]
        runs = [list(run) for split, run in groupby(widths, lambda width: width > 1) if split]
        run = max(runs, key=len, default=[0])
        return len(run) if runs else 0, len(set(run)) == 1, run[-1]

    best = max(_SEPARATORS, key=fit)
    if 2 * fit(best)[0] < len(sample) and (fit(best)[0] < 2 or _width(sample[-1], best) < 2):
        return _SPACE
    # "1<tab>2 0.5" mixes its blanks, and the comma in "A B 0,5" is a decimal mark.
    spaced = [line.split() for line in sample]
    if best == "\t" and len(set(map(len, spaced))) == 1 and len(spaced[0]) > fit(best)[2]:
        return _SPACE if all(is_number(cell) for row in spaced for cell in row) else best
    if best == "," and all(
        re.fullmatch(r"([^,\s]+\s+){2}\d+(,\d+)?", s) for s in sample[1:] or "-"
    ):
        return _SPACE
    return best


def _width(line: str, separator: str) -> int:
    line = re.sub(r'"[^"]*"', "", line)
    if separator == "," and re.search("[;\t|]", line):
        line = re.sub(r"(?<=\d),(?=\d)", "", line)
    return line.count(separator) + 1


def _rows(text: str, separator: str, origin: str) -> Iterator[tuple[int, list[str]]]:
    remark = _REMARK.get(separator)

    def lines() -> Iterator[str]:
        for line in io.StringIO(text):
            if "#" in line or "%" in line:
                if _is_comment(line.strip(), separator):
                    line = "\n"
                elif remark and '"' not in line:
                    line = remark.sub("", line)
            yield line.replace("\t", " ").strip() if separator == _SPACE else line
        yield "\x00"  # Shows whether the last quote was closed: no text holds this character.

    # Knowledge graphs are written with tabs and no quoting, and a name may start with a quote.
    bare = separator == "\t" and '"' in text and not all(c[1] for c in _OPENED.finditer(text))
    quoting: Literal[0, 3] = csv.QUOTE_NONE if bare else csv.QUOTE_MINIMAL
    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True, quoting=quoting)
    start = 1
    try:
        for cells in reader:
            if cells and cells[-1].endswith("\x00"):
                if cells == ["\x00"]:
                    return
                break
            yield start, [cell.strip() for cell in cells]
            start = reader.line_num + 1
    except csv.Error:
        pass
    raise UserError(f'{origin}, line {start}: a quote (") is never closed, or a cell is too long.')


def _is_comment(line: str, separator: str) -> bool:
    """`#python,#rust` is a row: between separators, a name may start with the comment sign."""
    if not line.startswith(("#", "%")):
        return False
    return separator == _SPACE or separator not in line or line[1:2] in " #%"


def _networkx_edge_list(text: str, origin: str) -> Table:
    """Lines such as `a b {'weight': 3}`, which `networkx.write_edgelist` writes by default."""
    edges, lines = [], []
    for number, line in enumerate(io.StringIO(text), 1):
        if not line.strip() or line.lstrip().startswith(("#", "%")):
            continue
        found = _ATTRIBUTES.fullmatch(line.strip()) if len(line) < 10_000 else None
        try:
            plain = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", found[3]) if found else ""
            values = {str(key): str(value) for key, value in ast.literal_eval(plain).items()}
        except (ValueError, SyntaxError, TypeError, AttributeError, MemoryError):
            raise UserError(
                f"{origin}, line {number}: {quoted(line.strip())} is not like the first line. "
                "Write it as: a b {'weight': 3}"
            ) from None
        edges.append((line.split()[:2], values))
        lines.append(number)
    keys = list(dict.fromkeys(key for _, values in edges for key in values))
    check_cells(len(keys) * len(edges), origin)
    rows = [[*ends, *(values.get(key, "") for key in keys)] for ends, values in edges]
    return Table(origin, [["source", "target", *keys], *rows], [0, *lines])
