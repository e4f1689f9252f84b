"""A table as people read it, and as Markdown, LaTeX or terminal text.

Whatever a cell holds comes out as plain text.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import floor, isnan, log10

import pandas as pd
from rich.cells import cell_len

from dynamictrf.console import printable
from dynamictrf.evaluation.bootstrap import Estimate

MISSING = "-"

_GAP = "   "
_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~$#!@:]|(?<=www)\.", re.IGNORECASE)
_LATEX_SPECIAL = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # After a line break or a rule, these would be read as the start of its options.
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "†": r"\dag{}",
        "×": r"$\times$",
        "→": r"$\rightarrow$",
        "Δ": r"$\Delta$",
    }
)


@dataclass(frozen=True)
class Cell:
    text: str
    interval: str = ""
    best: bool = False
    shade: float | None = None  # From 0 to 1, in a heat map.
    tone: str = ""  # "good", "unsure" or "bad"


@dataclass(frozen=True)
class ReportTable:
    """A titled table whose rows come in blocks. The first cell of a row names it."""

    name: str
    title: str
    note: str
    head: Sequence[str]
    blocks: Sequence[Sequence[Sequence[Cell]]]
    data: pd.DataFrame
    groups: Sequence[str] = ()  # A heading over each pair of columns after the first.
    words: int = 1  # How many columns, from the left, hold words and not numbers.

    @property
    def rows(self) -> list[Sequence[Cell]]:
        return [row for block in self.blocks for row in block]


def number(value: float, form: str = ".1f") -> str:
    if isnan(value):
        return MISSING
    text = format(value, form)
    return text.lstrip("+-") if not any(digit in text for digit in "123456789") else text


def significant(value: float) -> str:
    """Format with two decimals, fewer for a large number, and two digits of a small one."""
    if isnan(value) or value == 0 or abs(value) >= 100:
        return number(value, ",.0f")
    return number(value, f".{max(1, 1 - floor(log10(abs(value))), 2 * (abs(value) < 10))}f")


def percent(share: float) -> str:
    return number(100 * share)


def gre_form(largest: float) -> str:
    """Return GRE's format: one decimal, as in the paper, unless every GRE is small."""
    return ".1f" if not 0 < largest < 1 else ".2f" if largest >= 0.1 else ".2g"


def interval(found: Estimate, form: str = ".1f", scale: float = 1, to: str = " to ") -> str:
    if not found.has_interval:
        return ""
    return f"{number(scale * found.low, form)}{to}{number(scale * found.high, form)}"


def shaded(share: float) -> Cell:
    return Cell(percent(share), shade=None if isnan(share) else share)


def markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", _one_line(text))


def latex_text(text: str) -> str:
    return _one_line(text).translate(_LATEX_SPECIAL)


def to_markdown(table: ReportTable) -> str:
    groups = ["", *(group for group in table.groups for _ in range(2))]
    head = [f"{g} {h}" for g, h in zip(groups, table.head, strict=True)] if table.groups else None
    rows = [
        [markdown_text(text) for text in head or table.head],
        ["---"] * table.words + ["--:"] * (len(table.head) - table.words),
        *(_cells(table, row, markdown_text, "**{}**") for row in table.rows),
    ]
    body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"### {markdown_text(table.title)}\n\n{body}\n\n{markdown_text(table.note)}\n"


def to_latex(table: ReportTable) -> str:
    def line(cells: Sequence[str]) -> str:
        return " & ".join(cells) + r" \\"

    spans = [rf"\multicolumn{{2}}{{c}}{{{latex_text(group)}}}" for group in table.groups]
    lines = [
        r"% Needs \usepackage{booktabs, adjustbox}",
        r"\begin{table*}",
        r"\centering",
        r"\begin{adjustbox}{max width=\textwidth}",
        rf"\begin{{tabular}}{{{'l' * table.words}{'r' * (len(table.head) - table.words)}}}",
        r"\toprule",
        *([line(["", *spans])] if spans else []),
        line([latex_text(text) for text in table.head]),
    ]
    for block in table.blocks:
        lines.append(r"\midrule")
        lines += [line(_cells(table, row, latex_text, r"\textbf{{{}}}")) for row in block]
    lines += [
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{adjustbox}",
        rf"\caption{{{latex_text(table.title)}. {latex_text(table.note)}}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def to_terminal(table: ReportTable, width: int) -> str:
    """Lay out a table with `groups`, cut into as many stacked parts as the width needs."""
    rows = [list(table.head), *([cell.text for cell in row] for row in table.rows)]
    names = _padded(["", "", *(_one_line(row[0]) for row in rows)])
    strips = [
        _strip(_one_line(group), [row[1 + 2 * place : 3 + 2 * place] for row in rows])
        for place, group in enumerate(table.groups)
    ]
    parts = [
        "\n".join(
            _GAP.join([name, *cells]).rstrip()
            for name, *cells in zip(names, *part, strict=True)
            if "".join(cells).strip(f" {MISSING}")
        )
        for part in _fitted(strips, width - cell_len(names[0]))
    ]
    return "\n\n".join(parts)


def to_columns(table: ReportTable, width: int) -> str:
    """Lay out a table without `groups`, in stacked parts that each repeat its first column."""
    rows = [table.head, *(_cells(table, row, _one_line, "{}") for row in table.rows)]
    names, *columns = (
        _padded(column, right=place >= table.words)
        for place, column in enumerate(zip(*rows, strict=True))
    )
    return "\n\n".join(
        "\n".join(_GAP.join(line).rstrip() for line in zip(names, *part, strict=True))
        for part in _fitted(columns, width - cell_len(names[0]))
    )


def _cells(
    table: ReportTable, row: Sequence[Cell], escape: Callable[[str], str], bold: str
) -> list[str]:
    """Write a row's cells. Intervals are left out of a table with `groups`, which is wide."""
    return [
        (bold.format(escape(cell.text)) if cell.best else escape(cell.text))
        + (f" ({cell.interval})" if cell.interval and not table.groups else "")
        for cell in row
    ]


def _strip(group: str, pairs: Sequence[Sequence[str]]) -> list[str]:
    left, right = (max(len(pair[side]) for pair in pairs) for side in (0, 1))
    task, bracket, set_ = group.partition(" (")
    lines = [
        task,
        bracket.strip() + set_,
        *(f"{first:>{left}} {second:>{right}}" for first, second in pairs),
    ]
    return _padded(lines, right=True)


def _padded(lines: Sequence[str], *, right: bool = False) -> list[str]:
    width = max(map(cell_len, lines))
    gaps = [(line, " " * (width - cell_len(line))) for line in lines]
    return [gap + line if right else line + gap for line, gap in gaps]


def _fitted(strips: Sequence[list[str]], width: int) -> Iterator[list[list[str]]]:
    part: list[list[str]] = []
    for strip in strips:
        if part and sum(cell_len(_GAP + each[0]) for each in [*part, strip]) > width:
            yield part
            part = []
        part.append(strip)
    yield part


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())
