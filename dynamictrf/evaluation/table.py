"""A table as people read it, beside the numbers that it was made from."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan

import pandas as pd

from dynamictrf.evaluation.bootstrap import Estimate

MISSING = "-"


@dataclass(frozen=True)
class Cell:
    text: str
    interval: str = ""
    best: bool = False
    shade: float | None = None  # From 0 to 1, in a heat map.


@dataclass(frozen=True)
class Table:
    """The first cell of a row names it. Rows come in blocks, with a rule between them."""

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


def percent(share: float) -> str:
    return number(100 * share)


def gre_form(largest: float) -> str:
    """One decimal, as in the paper, unless a high alpha makes every GRE small."""
    return ".1f" if not 0 < largest < 1 else ".2f" if largest >= 0.1 else ".2g"


def interval(found: Estimate, form: str = ".1f", scale: float = 1, to: str = " to ") -> str:
    if not found.has_interval:
        return ""
    return f"{number(scale * found.low, form)}{to}{number(scale * found.high, form)}"


def shaded(share: float) -> Cell:
    return Cell(percent(share), shade=None if isnan(share) else share)
