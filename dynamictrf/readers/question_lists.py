"""The file of `ask --questions`: a question a line, or a row each."""

import csv
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dynamictrf.errors import UserError
from dynamictrf.readers.rows import Row, has_header, rows_or_faults

MAX_QUESTIONS = 100_000
_JSON = re.compile(r'^[ \t]*(?:\{\s*["\'}]|\[\s*[{\]])', re.MULTILINE)
_BULLET = re.compile(r"(?:\d{1,6}[.)]|[-*•])\s+")
_MORE_CELLS = re.compile(r'\?"?\s*[,;\t|]\s*[^\s,;|]|\S\t+\S|^[^?,;]*+[,;][^\s\d?][^?]*+$')


def read_question_list(path: Path) -> list[tuple[str, Row | UserError]]:
    """Return each question's place, and its row or why that cannot be read."""
    rows = []
    for row in rows_or_faults(path, lines=_lines):
        rows.append(row)
        if len(rows) > MAX_QUESTIONS:
            raise UserError(f"{path} has over {MAX_QUESTIONS:,} questions. Split it.")
    if not rows:
        raise UserError(f"{path} has no questions. Write one a line.")
    return rows


def _lines(path: Path, text: str) -> Iterator[tuple[str, Row]] | None:
    """Read a question a line. Return None for a table or JSON objects."""
    if _JSON.search(text, 0, 10_000) or has_header(text):
        return None
    with suppress(ValueError, RecursionError):
        if isinstance(listed := json.loads(text), list):
            return ((f"{path}, item {n}", {"question": q}) for n, q in enumerate(listed, 1))
    lines = {
        f"{path}, line {number}": line
        for number, raw in enumerate(text.split("\n"), 1)
        if (line := raw.strip().rstrip(",;\t ")) and not line.startswith(("# ", "## ", "```"))
    }
    if 2 * sum(bool(_MORE_CELLS.search(line)) for line in lines.values()) > len(lines):
        raise UserError(
            f"{path} looks like a table, but no column is headed `question`. Add a header such "
            "as: question,answer"
        )
    bulleted = all(map(_BULLET.match, lines.values()))
    return (
        (place, {"question": _unquoted(_BULLET.sub("", line, count=1) if bulleted else line)})
        for place, line in lines.items()
    )


def _unquoted(line: str) -> str:
    """Remove the quotes that a spreadsheet puts round a line with a comma."""
    quoted = re.fullmatch(r'"(?:[^"]|"")*+"', line)
    return next(csv.reader([line]))[0] if quoted and len(line) < csv.field_size_limit() else line
