"""Numbers, amounts and dates in text, read as values so that two spellings can be compared.

The libraries for dates, currencies and units are imported only when a text needs them.
"""

import math
import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime, time
from decimal import Decimal
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from text_to_num import alpha2digit

if TYPE_CHECKING:
    from dateutil.parser import parser

# Digits, perhaps in groups of three, with a decimal point and an exponent, or a fraction.
NUMERAL = (
    r"-?(?:(?:\d{1,15} )?\d{1,15} ?/ ?\d{1,15}"
    r"|(?:\d{1,3}(?:,\d{3}(?!\d)){1,6}|\d++|(?=\.\d))(?:\.\d++)?+(?:e[-+]?\d++)?+)"
)
_FRACTION = re.compile(r"(-?)(?:(\d+) (?=\d))?(\d+) ?/ ?(\d+)")
_SCALES = {"dozen": 12, "lakh": 10**5, "crore": 10**7, "mn": 10**6, "bn": 10**9}
_SCALES |= {"k": 10**3, "K": 10**3, "M": 10**6, "B": 10**9}
# The library leaves "2.5 million" as two numbers.
_SCALED = re.compile(
    r"(?<![\w.,])(\d[\d,]{0,20}+(?:\.\d{1,9})?)"
    r"(?: (10{2,12})| ?(dozen|lakh|crore|mn|bn)s?|([kKMB]))\b(?![.,]\d)"
)
_SCALE_WORD = re.compile(r"hundred|thousand|illion", re.IGNORECASE)
_GROUPED_BY_SPACES = re.compile(r"(?<![\d.,])\d{1,3}(?:[ '’]\d{3}\b)+")
_AMOUNT = re.compile(
    rf"(?P<sign>-|\+|minus |negative )?(?P<before>[A-Z]{{3}} ?|[A-Z]{{0,2}}[$¢-¥₠-₿] ?)?"
    rf"(?!-?0\d)(?P<number>{NUMERAL})"
    r"(?P<after>(?: ?(?:[^\W\d_]|[%°$¢-¥₠-₿])[\w/.]{0,19}+){0,3})"
)
# What follows the number in "2A", "1990s", "two thirds" and "3 millions" is no unit.
_NO_UNIT = re.compile(
    r"[A-Zs]$| ?(?:hal[fv]|third|quarter|plus|ish|maybe|\w*illi?on|thousand|[万亿億])"
)
_DAY, _MONTH = r"\d{1,2}(?:st|nd|rd|th|er|\.)?", r"[^\W\d]{3,10}\.?"
_TIME = (
    r"\d{1,2}(?::\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]\.?m\b)?| ?[ap]m\b)(?: ?(?:Z|UTC|[-+]\d\d:\d\d))?"
)
_DATE = re.compile(
    r"(?<![\w./:-])(?=((?:[a-z]{3,6}day,? )?"
    r"(?:\+?\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d{{4}}-[01]\d|{_DAY}-{_MONTH}-\d\d(?:\d\d)?|\d{{4}}年\d\d?月\d\d?日"
    rf"|(?:{_DAY} (?:of |de )?{_MONTH}|{_MONTH}(?: {_DAY})?),? (?:de )?\d{{4}})"
    rf"(?:(?:T|,? | at ){_TIME})?|{_TIME})(?![\w/]|[-.:]\d))",
    re.IGNORECASE,
)
_MONTH_LANGUAGES = ("en", "de", "es", "fr", "it", "nl", "pt")
_LONGEST_VALUE = 80


class NumberWithUnit(NamedTuple):
    """A number, with its unit or currency as it was written, or "" if it has none."""

    number: float
    unit: str


class Date(NamedTuple):
    """A date, a month or a time of day. A part that is not given is None, as is midnight."""

    year: int | None
    month: int | None
    day: int | None
    time: time | None


def in_digits(text: str) -> str:
    """Rewrite English number words, and scales such as "2.5 million", in digits."""
    digits = alpha2digit(text, "en", 0) if text.isascii() or _is_encodable(text) else text

    def multiplied(found: re.Match[str]) -> str:
        if found[2] and not _SCALE_WORD.search(text):
            return found[0]
        scale = int(found[2]) if found[2] else _SCALES[found[3] or found[4]]
        return format((Decimal(found[1].replace(",", "")) * scale).normalize(), "f")

    return _SCALED.sub(multiplied, digits)


def _is_encodable(text: str) -> bool:
    return not any("\ud800" <= letter <= "\udfff" for letter in text)


def parse_numeral(text: str) -> float | None:
    """Return the value of a text that matches `NUMERAL`, or None if that is not finite."""
    if fraction := _FRACTION.fullmatch(text):
        sign, whole, above, below = fraction.groups()
        number = int(whole or 0) + int(above) / int(below) if int(below) else math.inf
        number = -number if sign else number
    else:
        number = float(text.replace(",", ""))
    if not math.isfinite(number):
        return None
    return int(number) if number % 1 == 0 and abs(number) < 1e15 else number


@lru_cache(maxsize=4096)
def parse_amount(text: str) -> NumberWithUnit | None:
    """Read a text that is only a number, perhaps with a unit: "twelve km", "€2.5 million".

    A code such as "007", a label such as "2A" and a title such as "12 Monkeys" are no amounts.
    """
    if len(text) > _LONGEST_VALUE:
        return None
    text = unicodedata.normalize("NFKC", text).strip().replace("−", "-").replace("–", "-")
    text = _GROUPED_BY_SPACES.sub(lambda found: re.sub(r"\D", "", found[0]), text)
    found = _AMOUNT.fullmatch(in_digits(text))
    number = parse_numeral(found["number"]) if found else None
    if not found or number is None or _NO_UNIT.match(found["after"]):
        return None
    before, after = (found["before"] or "").strip(), found["after"].strip()
    if before.isalpha() and not _currencies(before):
        return None
    if (" " in after or after.istitle()) and not _is_unit(after):
        return None
    negative = found["sign"] not in (None, "+")
    return NumberWithUnit(-number if negative else number, f"{before} {after}".strip())


@lru_cache(maxsize=4096)
def same_amount(first: NumberWithUnit, second: NumberWithUnit) -> bool:
    """Compare two amounts, converting between units. One without a unit takes the other's."""
    same_number = math.isclose(first.number, second.number, rel_tol=1e-12)
    if not first.unit or not second.unit or first.unit == second.unit:
        return same_number
    money = _currencies(first.unit), _currencies(second.unit)
    if all(money):
        return same_number and bool(money[0] & money[1])
    units = _unit(first.unit), _unit(second.unit)
    if units[0] is None or units[1] is None:
        return same_number and first.unit.lower().rstrip("s") == second.unit.lower().rstrip("s")
    # Pint refuses a conversion with errors of many types, and warns at zero in decibels.
    with suppress(Exception), np.errstate(all="ignore"):
        converted = _units().Quantity(first.number, units[0]).to(units[1]).magnitude
        return math.isclose(converted, second.number, abs_tol=1e-12 * (not second.number))
    return False


def _is_unit(text: str) -> bool:
    return bool(_currencies(text)) or _unit(text) is not None


@lru_cache(maxsize=1024)
def _currencies(text: str) -> frozenset[str]:
    """Return the codes that a symbol or a name can stand for. "$" and "dollars" have several."""
    said = text.lower().replace(".", "").removesuffix("s") or text
    codes = _currency_names()
    if said in codes or " " not in said:
        return frozenset(codes.get(said, ()))
    return _currencies(text.partition(" ")[0]) & _currencies(text.partition(" ")[2])


@cache
def _currency_names() -> dict[str, set[str]]:
    from babel import Locale

    english, codes = Locale("en"), dict[str, set[str]]()
    for code, name in english.currencies.items():
        symbol = english.currency_symbols.get(code, code)
        spellings = code, name, name.rpartition(" ")[2], symbol, symbol.lstrip(code[:2])
        for spelling in (*spellings, code[:2] + symbol[-1:] if len(symbol) < 3 else code):
            codes.setdefault(spelling.lower().removesuffix("s"), set()).add(code)
    return codes


@lru_cache(maxsize=1024)
def _unit(text: str) -> Any:
    """Return pint's unit of this name, or None."""
    name = re.sub(r"(?i)^(?:degrees? |° ?)([cf])(?:elsius|ahrenheit)?$", r"°\1", text.rstrip("."))
    name = name.upper() if name.startswith("°") else name.replace("per cent", "percent")
    if re.fullmatch(r"(?:[^\W\d_]|[°%/ ])+[23]?", name):
        for spelling in (name, name.lower()):
            # Text that is no unit makes pint raise errors of many unrelated types.
            with suppress(Exception):
                return _units().parse_units(re.sub(r"([23])$", r"**\1", spelling))
    return None


@cache
def _units() -> Any:
    from pint import UnitRegistry

    return UnitRegistry()


def find_dates(text: str) -> list[tuple[int, int]]:
    """Return where each date or time of day starts and ends in the text."""
    spans: list[tuple[int, int]] = []
    for found in _DATE.finditer(text):
        if (not spans or found.start() >= spans[-1][1]) and parse_date(found[1]):
            spans.append(found.span(1))
    return spans


@lru_cache(maxsize=4096)
def parse_date(text: str) -> tuple[Date, ...]:
    """Read a text that is only a date or a time. "04/09/2020" has two readings, and most one."""
    found = _DATE.match(text := text.strip())
    if not found or found[1] != text:
        return ()
    text = re.sub("[年月]", "-", text).strip("+日")
    if text[:4].isdigit():
        orders = [False]
    else:
        orders = [True] if re.match(r"\d+\.", text) else [False, True]
    try:
        dates = dict.fromkeys(_date(text, day_first=order) for order in orders)
    except (ValueError, OverflowError):
        return ()
    return tuple(date for date in dates if date.month or date.time is not None)


def _date(text: str, *, day_first: bool) -> Date:
    """Parse twice with other defaults: the parts that differ are those that the text lacks."""
    defaults = datetime(2000, 1, 1), datetime(2004, 3, 3)
    first, second = (_date_parser().parse(text, day, dayfirst=day_first) for day in defaults)
    year, month, day = (
        ours if ours == theirs else None
        for ours, theirs in zip(first.timetuple()[:3], second.timetuple()[:3], strict=True)
    )
    clock = (first.astimezone(UTC) if first.tzinfo else first).time()
    return Date(year, month, day, None if year and first.time() == time() else clock)


@cache
def _date_parser() -> "parser":
    from babel.dates import get_month_names
    from dateutil.parser import parser, parserinfo

    names = [get_month_names("wide", locale=language) for language in _MONTH_LANGUAGES]

    class Months(parserinfo):
        JUMP = [*parserinfo.JUMP, "de", "er"]  # noqa: RUF012
        MONTHS = [  # noqa: RUF012
            (*short, *(months[number] for months in names))
            for number, short in enumerate(parserinfo.MONTHS, 1)
        ]

    return parser(Months())


def same_value(said: str, known: str) -> bool | None:
    """Compare two texts as dates or as amounts. Return None unless both are values.

    `said` may add a time of day to a date, and may not leave one out.
    """
    said_dates, known_dates = parse_date(said), parse_date(known)
    if said_dates and known_dates:
        if len(said_dates) > 1 and len(known_dates) > 1:  # Both follow one convention.
            said_dates, known_dates = said_dates[:1], known_dates[:1]
        return any({day, day._replace(time=None)} & set(known_dates) for day in said_dates)
    first, second = parse_amount(said), parse_amount(known)
    if first and second and not said_dates and not known_dates:
        return same_amount(first, second)
    return None
