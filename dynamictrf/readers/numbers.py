"""Numbers as spreadsheets write them: decimal commas, grouped digits, units."""

import re
from collections.abc import Callable, Iterable, Sequence

from dynamictrf.errors import UserError
from dynamictrf.readers.text import quoted

_NUMBER = re.compile(
    r"(?P<sign>[-+−–]?)\s?(?P<before>[$€£¥₹]|(?:USD|EUR|GBP|CHF)\b|)\s?(?P<late>[-−]?)"
    r"(?P<digits>(?:\d|[.,]\d)(?:[\d.,]|[\s'’]\d{3})*)(?P<power>[eE][-+]?\d+)?"
    r"(?:\s?(?P<after>[%$€£¥₹])|\s(?P<unit>[^\W\d][\w/.]{0,9})"
    r"|(?P<short>[kc]?m|mi|miles|ft|h|hrs|mins?|m?s|kg|[kKMG]bps))?"
)
_LARGEST = 1e100
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_SPELLINGS = {
    "point": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d*)?"),
    "comma": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?"),
}
_BLANKS = frozenset({"", "-", "–", "—", ".", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"})


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number, perhaps with a unit or a currency."""
    return _NUMBER.fullmatch(cell) is not None


def is_blank(cell: str) -> bool:
    """Tell whether a cell is empty, or says so, as n/a does."""
    return cell.casefold() in _BLANKS


def parse_numbers(
    cells: Sequence[str], place: Callable[[int], str], decimal: str | None, semicolons: bool
) -> list[float]:
    """Read a column as a whole: one cell such as `2,5` settles what `1,250` means in another."""
    if decimal != "comma" and not semicolons and (plain := _plain_numbers(cells)):
        return plain

    def refuse(cell: str, why: str) -> UserError:
        return UserError(f"{place(cells.index(cell))}: {why}")

    parts = {}
    for cell in dict.fromkeys(cells):
        if found := _NUMBER.fullmatch(cell):
            parts[cell] = found
            continue
        fault = f"the weight {quoted(cell)} is not a number" if cell else "the weight is missing"
        raise refuse(cell, f"{fault}. Correct it, or pass --weight none to ignore weights.")

    units = {_unit(found): cell for cell, found in parts.items() if _unit(found)}
    if len(units) > 1:
        one, other, *_ = units.values()
        raise refuse(other, f"{quoted(other)} and {quoted(one)} have different units. Use one.")

    digits = {cell: re.sub(r"[\s'’]", "", found["digits"]) for cell, found in parts.items()}
    decimal = decimal or decimal_mark(digits.values())
    for cell, text in digits.items() if decimal is None else ():
        if _EITHER.fullmatch(text) and ("," in text or semicolons):
            raise refuse(
                cell,
                f"{quoted(cell)} can be a fraction or over a thousand. "
                "Name the decimal mark with --decimal point or --decimal comma.",
            )

    decimal = decimal or "point"
    numbers = {}
    for cell, text in digits.items():
        if (spelled := plain_number(text, decimal)) is None:
            raise refuse(
                cell, f"{quoted(cell)} is not a number with a decimal {decimal}. Correct it."
            )
        found = parts[cell]
        number = float(spelled + (found["power"] or ""))
        if number > _LARGEST:
            raise refuse(cell, f"the weight {quoted(cell)} is over the limit of {_LARGEST:g}.")
        negative = found["sign"] not in ("", "+") or found["late"]
        numbers[cell] = -number if negative else number
    return [numbers[cell] for cell in cells]


def _plain_numbers(cells: Sequence[str]) -> list[float] | None:
    """Return the numbers if `float` reads every cell as it is, which is the usual case."""
    if not re.fullmatch(r"[-+.0-9eE]*", "".join(cells)):
        return None
    try:
        numbers = list(map(float, cells))
    except ValueError:
        return None
    return numbers if max(map(abs, numbers), default=0) <= _LARGEST else None


def _unit(found: re.Match[str]) -> str:
    return "".join(filter(None, found.group("before", "after", "unit", "short"))).casefold()


def plain_number(digits: str, decimal: str) -> str | None:
    """Respell `1.250,5` as `1250.5`. Return None if it is no number with this decimal mark."""
    group, mark = ".," if decimal == "comma" else ",."
    fits = _SPELLINGS[decimal].fullmatch(digits)
    return digits.replace(group, "").replace(mark, ".") if fits else None


def decimal_mark(texts: Iterable[str]) -> str | None:
    """Return `point` or `comma`, by the first number that can have only one of them."""
    for text in texts:
        fitting = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(text)]
        if len(fitting) == 1:
            return fitting[0]
    return None
