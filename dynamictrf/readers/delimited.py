"""Reading CSV, TSV and the like: finding the separator, skipping comments, splitting cells.

Arrow splits text that has no quoted cells, and the `csv` module splits the rest. Arrow's own CSV
reader would refuse the titles, remarks and short rows that people's files have.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice

import numpy as np

from dynamictrf.errors import UserError
from dynamictrf.graph import kernels as pc
from dynamictrf.graph.graph import Texts
from dynamictrf.readers.limits import MAX_CELLS, MAX_ROWS, check_cells, check_count
from dynamictrf.readers.numbers import is_number
from dynamictrf.readers.table import Batch, Line, Table

_SEPARATORS = "\t;|,"
_SPACE = " "
_SAMPLE = 200
_BLOCK = 1 << 20  # characters that are split at a time
_TITLES = 100  # lines that a table at the limit may have besides its rows
_RULE = re.compile(r"(?m)^[| ]*+(?:[-:+][| ]*+){4,}$")  # under the header of a Markdown table
_OPENED = re.compile(r'(?:^|(?<=\t)) *"((?:[^"]|"")*+" *(?=\t|$| #))?', re.MULTILINE)
_REMARK = {_SPACE: re.compile(r"\s#.*"), "\t": re.compile(r"\s#\s+[^\d\s].*")}


def split_text(text: str, origin: str, header: str | None = None) -> Table:
    """Split text into a table.

    A `header` line settles the separator, and marks a table of prose such as questions: no line
    of it is a comment, and a stray quote is an error.
    """
    if len(text) > MAX_ROWS:
        check_count(text.count("\n") - _TITLES, "lines", origin, MAX_ROWS)
    text = unfenced(text)
    if declared := re.match(r'"?sep=([\t;|, ])"?[\t;|,]*\n', text):
        text, separator = text[declared.end() - 1 :], declared[1]
    elif header:
        separator = _separator([header]).replace(_SPACE, "\t")  # A lone column may hold commas.
    else:
        separator = _separator(first_lines(text) or text[:20_000].splitlines() or [""])
    if len(text) > MAX_CELLS:
        cells = len(text) // 8 if separator == _SPACE else text.count(separator)
        check_cells(cells, origin, MAX_CELLS)
    blocks = _blocks(text) if header else (_uncommented(b, separator) for b in _blocks(text))
    # Knowledge graphs are written with tabs and no quoting, and a name may start with a quote.
    if '"' not in text or (
        separator == "\t" and not header and not all(cell[1] for cell in _OPENED.finditer(text))
    ):
        return Table.of_batches(origin, _plain_rows(blocks, separator), separator)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    rows = _quoted_rows(_lines(blocks), separator, origin, strict=bool(header))
    return Table.of(origin, rows, separator)


def unfenced(text: str) -> str:
    """Blank out the code fences of a text that was pasted from a chat or a README."""
    return re.sub(r"(?m)^```\w*$", "", text) if text.startswith("```") else text


def first_lines(text: str) -> list[str]:
    """Return the first 200 lines that are neither blank nor comments."""
    lines = (line.strip(" ") for line in _lines(_blocks(text)) if line.strip())
    return [line[:20_000] for line in islice((n for n in lines if n[0] not in "#%"), _SAMPLE)]


def _separator(sample: Sequence[str]) -> str:
    """Return the separator that splits the longest run of lines. Titles break a run.

    CleverCSV's sniffer misreads edge lists with mixed blanks, or decimal commas between spaces.
    """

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


def _blocks(text: str) -> Iterator[str]:
    """Yield the lines a block at a time, so that a large text is never copied whole."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + _BLOCK)
        end = len(text) if end < 0 else end
        yield text[start:end]
        start = end + 1


def _lines(blocks: Iterator[str]) -> Iterator[str]:
    return chain.from_iterable(block.split("\n") for block in blocks)


def _uncommented(block: str, separator: str) -> str:
    """Blank out comments and Markdown's rules, so that every line keeps its number."""
    remark = _REMARK.get(separator)

    def without_comment(line: str) -> str:
        if _is_comment(line.strip(), separator):
            return ""
        return remark.sub("", line) if remark and '"' not in line else line

    if "#" in block or "%" in block:
        lines = block.split("\n")
        block = "\n".join(without_comment(n) if "#" in n or "%" in n else n for n in lines)
    return _RULE.sub("", block) if separator == "|" else block


def _plain_rows(blocks: Iterator[str], separator: str) -> Iterator[Batch]:
    """Split lines that have no quoted cells."""
    first = 1
    for block in blocks:
        lines = pc.split_pattern(Texts([block]).array, "\n").values
        if separator == _SPACE:
            rows = pc.ascii_split_whitespace(pc.utf8_trim_whitespace(lines))
        else:
            rows = pc.split_pattern(lines, separator)
        yield np.arange(first, first + len(lines)), rows
        first += len(lines)


def _quoted_rows(lines: Iterator[str], separator: str, origin: str, strict: bool) -> Iterator[Line]:
    """Split lines whose cells may be in quotes, and so may span several lines."""
    if separator == _SPACE:
        lines = (line.replace("\t", " ").strip() for line in lines)
    if strict:  # Spaces after a closing quote are no stray text.
        padding = re.compile(rf'(?<=[^"]") +(?={re.escape(separator)}|$)')
        lines = (padding.sub("", line) for line in lines)
    # The last line shows whether the last quote was closed: no text holds this character.
    ended = chain((f"{line}\n" for line in lines), "\x00")
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=strict)
    start = 1
    try:
        for cells in reader:
            if cells and cells[-1].endswith("\x00"):
                if cells == ["\x00"]:
                    return
                break
            yield start, cells
            start = reader.line_num + 1
    except csv.Error:
        pass
    raise UserError(
        f"{origin}, line {start}: a quote is left open, or text follows a closing one. "
        'Close it, and write a quote inside a cell as "".'
    )


def _is_comment(line: str, separator: str) -> bool:
    """Tell whether a line is a comment. `#python,#rust` is a row of two names."""
    if not line.startswith(("#", "%")):
        return False
    return separator == _SPACE or separator not in line or line[1:2] in " #%"
