"""Comparing the texts in a graph as numbers or dates, for queries."""

import math
import re
from collections.abc import Callable, Sequence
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
_OF_VERSIONS = re.compile(r"(?i)(version|semver|firmware|release)s?([ _]?(no|number))?$")
_VERSION = re.compile(r"[vV]?\d{1,9}(\.\d{1,9})*")
_OF_AMOUNTS = re.compile(r"(?i)price|cost|amount|fee|fare|rat(e|ing)|score|weight|height|length")
_POINT = re.compile(r"\d\.\d")
_GROUPED = re.compile(r"[^\d.]*[1-9]\d{0,2}\.\d{3}\D*")  # 1.200 is 1200 in much of Europe.
_DAY_S = 86_400
_ALL_DAY = (_DAY_S - 1) / _DAY_S


class QueryError(UserError):
    """A query is malformed, names what the graph lacks, or passes a limit."""


def satisfying(
    texts: Sequence[str], comparison: Comparison, value: str, heading: str = ""
) -> NDArray[np.bool_]:
    """Tell for each text whether it compares so with the value. `heading` says what they are.

    A year or a month is a span of dates, so 1990-06-01 is in 1990, and not after it. Where the
    value is neither a number nor a date, only equality is defined, and it is that of names.
    """
    return _on_each_reading(
        texts, [value], heading, lambda read: _satisfying(read[1:], comparison, read[0])
    )


def extreme(texts: Sequence[str], *, largest: bool, heading: str = "") -> NDArray[np.bool_]:
    """Tell for each text whether it is the largest, or the smallest, number or date."""

    def find(read: Sequence[str]) -> NDArray[np.bool_]:
        values = _spans(read, [], ordered=True)[0] * (1 if largest else -1)
        return np.asarray(values == np.nanmax(values, initial=-np.inf))

    return _on_each_reading(texts, [], heading, find)


def _on_each_reading(
    texts: Sequence[str],
    given: Sequence[str],
    heading: str,
    find: Callable[[Sequence[str]], NDArray[np.bool_]],
) -> NDArray[np.bool_]:
    """Call `find` with the query's values and then the texts, and refuse if a point is in doubt.

    A point may also part a version's numbers, or thousands. That matters if the result differs.
    """
    both = [*given, *texts]
    dotted = list(filter(_POINT.search, texts))
    if _OF_VERSIONS.search(heading) and (ranks := _version_ranks(both)):
        return find(ranks)
    found = find(both)
    # Decimals are padded with zeros to one length, or not at all.
    places = {len(text.partition(".")[2]) for text in dotted}
    padded = (text for text in dotted if re.search(r"\.[1-9]0$", text))
    if 1 in places and (odd := next(padded, None)) and not _OF_AMOUNTS.search(heading):
        ranks = _version_ranks(both)
        if ranks and (find(ranks) != found).any():
            raise QueryError(f"The value {odd!r} may be a decimal or a version, and that matters.")
    if dotted and all(map(_GROUPED.fullmatch, dotted)):
        whole = any(re.fullmatch(r"\D*[1-9]\d{0,2}\D*", text) for text in texts)
        large = any(re.search(r"(?<![\d.])\d{4}|,\d{3}", value) for value in given)
        grouped = [text.replace(".", "") if _GROUPED.fullmatch(text) else text for text in both]
        if (whole or large) and (find(grouped) != found).any():
            raise QueryError(f"The value {dotted[0]!r} may be a fraction or over a thousand.")
    return found


def _version_ranks(texts: Sequence[str]) -> list[str] | None:
    """Replace each version by its rank, or return None if a text with digits is no version."""
    numbered = {text for text in texts if any(map(str.isdigit, text))}
    if not all(_VERSION.fullmatch(text) and not parse_date(text) for text in numbered):
        return None
    parts = {
        text: tuple(map(int, re.sub(r"^[vV]|(\.0+)+$", "", text).split("."))) for text in numbered
    }
    ranks = {version: str(rank) for rank, version in enumerate(sorted(set(parts.values())), 1)}
    return [ranks[parts[text]] if text in parts else text for text in texts]


def _satisfying(texts: Sequence[str], comparison: Comparison, value: str) -> NDArray[np.bool_]:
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
