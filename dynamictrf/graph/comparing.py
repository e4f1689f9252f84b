"""Comparing the texts in a graph as numbers or dates, for queries."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dynamictrf.errors import UserError
from dynamictrf.graph.names import folded
from dynamictrf.values import parse_amount, parse_date

Comparison = Literal["<", "<=", "=", "!=", ">=", ">"]
_MOST_PARSED = 50_000  # distinct values that are not plain numbers


class QueryError(UserError):
    """A query is malformed, names what the graph lacks, or passes a limit."""


def satisfying(texts: Sequence[str], comparison: Comparison, value: str) -> NDArray[np.bool_]:
    """Tell for each text whether it compares so with the value.

    A year or a month is a span of dates, so 1990-06-01 is in 1990, and not after it. Where the
    value is neither a number nor a date, only equality is defined, and it is that of names.
    """
    if _span(value) is None:
        if comparison not in ("=", "!="):
            raise QueryError(
                f"{value!r} is neither a number nor a date, so nothing is {comparison} it."
            )
        same = np.array([folded(text) == folded(value) for text in texts], bool)
        return same if comparison == "=" else ~same & np.array(list(map(bool, texts)), bool)
    first, last = _spans([value, *texts], needed=2)
    before, after, known = last[1:] < first[0], first[1:] > last[0], ~np.isnan(first[1:])
    results = {
        "<": before,
        "<=": ~after,
        "=": ~before & ~after,
        "!=": before | after,
        ">=": ~before,
    }
    return np.asarray(known & results.get(comparison, after))


def extreme(texts: Sequence[str], *, largest: bool) -> NDArray[np.bool_]:
    """Tell for each text whether it is the largest, or the smallest, number or date."""
    values = _spans(texts, needed=1)[0] * (1 if largest else -1)
    return np.asarray(values == np.nanmax(values, initial=-np.inf))


def _spans(texts: Sequence[str], needed: int) -> NDArray[np.float64]:
    """Return where each text's value begins and ends, as two rows. Other texts have NaN.

    It is an error if there are texts but too few values, or if the values' units differ.
    """
    if sum(not text.replace(".", "").isdigit() for text in texts) > _MOST_PARSED:
        raise QueryError(
            f"The query compares over {_MOST_PARSED:,} distinct values. Narrow it first."
        )
    spans = list(map(_span, texts))
    found = [span for span in spans if span]
    if len(found) < needed <= sum(map(bool, texts)):
        example = next(text for text in reversed(texts) if text)
        raise QueryError(f"The values to compare, such as {example!r}, are not numbers or dates.")
    units = sorted({unit for _, _, unit in found if unit})
    if len(units) > 1:
        raise QueryError(f"The values to compare have different units: {units[0]} and {units[1]}.")
    rows = np.array([span[:2] if span else (np.nan, np.nan) for span in spans]).reshape(-1, 2)
    if units == ["date"]:  # Among dates, a plain number is a year.
        years = np.array([bool(span and not span[2]) for span in spans])
        rows[years] = rows[years] * 10_000 + (0, 9999)
    return np.asarray(rows.T)


def _span(text: str) -> tuple[float, float, str] | None:
    """Return the least and the greatest value that a text stands for, and its unit."""
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number, number, ""
    dates = parse_date(text)
    if len(dates) > 1:
        raise QueryError(f"The date {text!r} has two readings. Write dates as 2020-09-04.")
    if dates and (year := dates[0].year):
        month, day = 10_000 * year + 100 * (dates[0].month or 0), dates[0].day
        return month + (day or 0), month + (day or 99), "date"
    amount = parse_amount(text)
    return (amount.number, amount.number, amount.unit.casefold()) if amount else None
