"""Comparing the texts in a graph as numbers or dates, for queries."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dynamictrf.errors import UserError
from dynamictrf.graph.names import folded
from dynamictrf.values import parse_amount, parse_date

Comparison = Literal["<", "<=", "=", "!=", ">=", ">"]
Span = tuple[float, float, str]
_MOST_PARSED = 50_000  # distinct values that are not plain numbers
_CODE = re.compile(r"0\d+|\d{16,}")  # As numbers, 007 would equal 7, and long ids each other.
_DAY_S = 86_400
_ALL_DAY = (_DAY_S - 1) / _DAY_S


class QueryError(UserError):
    """A query is malformed, names what the graph lacks, or passes a limit."""


def satisfying(texts: Sequence[str], comparison: Comparison, value: str) -> NDArray[np.bool_]:
    """Tell for each text whether it compares so with the value.

    A year or a month is a span of dates, so 1990-06-01 is in 1990, and not after it. Where the
    value is neither a number nor a date, only equality is defined, and it is that of names.
    """
    orders = comparison not in ("=", "!=")
    if _span(value) is None or (_CODE.fullmatch(value) and not orders):
        if orders:
            raise QueryError(
                f"{value!r} is neither a number nor a date, so nothing is {comparison} it."
            )
        same = np.array([folded(text) == folded(value) for text in texts], bool)
        return same if comparison == "=" else ~same & np.array(list(map(bool, texts)), bool)
    first, last = _spans(texts, [value], ordered=orders)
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
    values = _spans(texts, [], ordered=True)[0] * (1 if largest else -1)
    return np.asarray(values == np.nanmax(values, initial=-np.inf))


def _spans(texts: Sequence[str], given: Sequence[str], *, ordered: bool) -> NDArray[np.float64]:
    """Return where each value begins and ends, as two rows: the query's own first, then `texts`.

    Other texts have NaN. It is an error if no text is a value, or if the values' units differ.
    """
    if sum(not text.replace(".", "").isdigit() for text in texts) > _MOST_PARSED:
        raise QueryError(
            f"The query compares over {_MOST_PARSED:,} distinct values. Narrow it first."
        )
    spans = list(map(_span, texts))
    if any(texts) and not any(spans):
        example = next(text for text in reversed(texts) if text)
        raise QueryError(f"The values to compare, such as {example!r}, are not numbers or dates.")
    if ordered:
        _require_one_scale(texts, spans)
    spans = [*map(_span, given), *spans]
    units = sorted({span[2] for span in spans if span and span[2]})
    if len(units) > 1:
        raise QueryError(f"The values to compare have different units: {units[0]} and {units[1]}.")
    pairs = [span[:2] if span else (np.nan, np.nan) for span in spans]
    rows = np.array(pairs, np.float64).reshape(-1, 2)
    if units == ["date"]:  # Among dates, a plain number is a year.
        years = np.array([bool(span and not span[2]) for span in spans])
        rows[years] = rows[years] * 10_000 + (0, 9999)
    return np.asarray(rows.T)


def _require_one_scale(texts: Sequence[str], spans: Sequence[Span | None]) -> None:
    """Refuse values that cannot all be put in order. A word such as "unknown" is no value."""
    example: dict[str, str] = {}
    for text, span in zip(texts, spans, strict=True):
        if span:
            example[span[2]] = text
        elif any(map(str.isdigit, text)):
            raise QueryError(f"The value {text[:80]!r} cannot be read as one number or date.")
    if "" in example and (unit := min(example.keys() - {"", "date"}, default=None)):
        raise QueryError(f"The value {example[unit]!r} has a unit, and {example['']!r} has none.")


def _span(text: str) -> Span | None:
    """Return the least and the greatest value that a text stands for, and its unit."""
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number, number, ""
    dates = parse_date(_in_utc(text))
    if len(dates) > 1:
        raise QueryError(f"The date {text!r} has two readings. Write dates as 2020-09-04.")
    if dates and (year := dates[0].year):
        month, day = 10_000 * year + 100 * (dates[0].month or 0), dates[0].day
        if day and (clock := dates[0].time):
            moment = month + day + (3600 * clock.hour + 60 * clock.minute + clock.second) / _DAY_S
            return moment, moment, "date"
        return month + (day or 0), month + (day or 99) + _ALL_DAY, "date"
    amount = parse_amount(text)
    return (amount.number, amount.number, amount.unit.casefold()) if amount else None


def _in_utc(text: str) -> str:
    """Rewrite an ISO time that has an offset, since in UTC it may fall on another day."""
    with suppress(ValueError, OverflowError):
        if (moment := datetime.fromisoformat(text)).utcoffset():
            return moment.astimezone(UTC).isoformat()
    return text
