"""The cells of an own question's row, as people type them and spreadsheets save them."""

import ast
import json
import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from dynamictrf.errors import UserError, unknown
from dynamictrf.graph.names import NUMBER, TRUTHS
from dynamictrf.readers.numbers import decimal_mark, is_blank, plain_number
from dynamictrf.readers.rows import shown
from dynamictrf.readers.text import clean, some

MATCHES = ("all", "any", "ordered")
_LONGEST_TEXT = 20_000
_MOST_ITEMS = 5000
_FORMULA_ERROR = re.compile(r"#(?:N/A|NAME\?|(?:DIV/0|REF|VALUE|NUM|NULL|SPILL)!)")
_ARROWS = re.compile("->|→|=>| > ")
_STRONG = re.compile("[;|\n；]")
_COMMAS = re.compile("[,，、]")
_COMMAS_AND = re.compile(", ?and |[,，、]| and | & ")
_BULLET_AND_QUOTES = re.compile(r"""^(?:[-*•] ++)?(["']?)(.*)\1$""")
_GUARDED = re.compile(r"^'(?=\s*[-=+@])")  # The quote that keeps a spreadsheet from running it.

Known = Callable[[str], bool]


def is_gap(value: Any) -> bool:
    """Tell whether a cell is empty, null or NaN."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def is_unset(value: Any) -> bool:
    """Tell whether a cell is empty, or holds something such as n/a that means so."""
    return is_gap(value) or (isinstance(value, str) and is_blank(value.strip()))


def text_of(value: Any, name: str) -> str:
    """Return a cell as text. `name` is its column's, for an error message."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float | Decimal) and -1e100 < value < 1e100:
        return format(Decimal(str(value)).normalize(), "f") if value % 1 else str(int(value))
    if hasattr(value, "isoformat"):
        return str(value).removesuffix(" 00:00:00")
    if not isinstance(value, str) or not clean(value):
        raise UserError(f"`{name}` has {shown(value)}. Give text or a number.")
    if len(value) > _LONGEST_TEXT:
        raise UserError(f"`{name}` is over the limit of {_LONGEST_TEXT:,} characters. Shorten it.")
    return _GUARDED.sub("", clean(value))


def literal(value: Any) -> Any:
    """Parse a list that is spelled as JSON or Python. Return anything else as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "(", "{")):
        for text in (value.strip(), re.sub("[“”]", '"', re.sub("[‘’]", "'", value.strip()))):
            with suppress(ValueError, RecursionError):
                return json.loads(text)
            # Python would join the items of numpy's ['a' 'b'] into one.
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                found = ast.literal_eval(re.sub(r"(?<=[^\s,\[]')\s+(?=')", ", ", text))
                return sorted(found, key=str) if isinstance(found, set) else found
    return value


def items_of(value: Any, name: str, known: Known, *, is_list: bool = False) -> list[str]:
    """Split a cell into its items. Names hold commas too, so the graph's names decide."""
    if isinstance(value, str) and known(value := text_of(value, name)):
        unbracketed = isinstance(literal(value), str) or not value.startswith("[")
        parts = _parts(_COMMAS, value) if is_list else []
        if unbracketed and not (len(parts) > 1 and all(map(known, parts))):
            return [value]
    if isinstance(listed := literal(value), list | tuple):
        if len(listed) > _MOST_ITEMS:
            raise UserError(f"`{name}` is over the limit of {_MOST_ITEMS:,} items. Shorten it.")
        return [text_of(item, name) for item in listed if not is_gap(item)]
    if not isinstance(value, str):
        return [text_of(value, name)]
    if value.startswith("[") and value.endswith("]"):
        value, is_list = value[1:-1], True
    if len(parts := _parts(_STRONG, value)) > 1:
        return parts
    ways = [_parts(separator, value) for separator in (_ARROWS, _COMMAS, _COMMAS_AND)]
    for parts in ways:
        if parts and all(map(known, parts)):
            return parts
    return max(ways[:2], key=len) if is_list else [value]


def _parts(separator: re.Pattern[str], text: str) -> list[str]:
    parts = (_BULLET_AND_QUOTES.sub(r"\2", part.strip()) for part in separator.split(text))
    return [part.strip() for part in parts if part.strip()]


def answers_of(row: Mapping[str, Any], known: Known) -> tuple[tuple[str, ...], str | None]:
    """Return a row's known answers, and how several are matched."""
    value: Any = row.get("answer")
    match = row.get("match")
    match = None if is_unset(match) else text_of(match, "match").lower()
    if match not in (None, *MATCHES):
        raise UserError(unknown("`match`", str(match), MATCHES))
    typed = isinstance(literal(value), str)
    if typed and _FORMULA_ERROR.fullmatch(value.strip()):
        raise UserError(f"`answer` is {value.strip()}, a formula's error. Correct the cell.")
    is_number = typed and NUMBER.fullmatch(value.strip()) and decimal_mark([value.strip("-− ")])
    if is_gap(value):
        answers = []
    else:
        is_list = match is not None and not is_number
        answers = items_of(value, "answer", known, is_list=is_list)
    if not answers:
        has = "" if "answer" in row else f": the row has only {some(map(str, row))}"
        raise UserError(
            f"`answer` is missing{has}. Give yes or no, a number, a text or a list, or remove "
            "the row."
        )
    if match is None and typed and len(answers) > 1 and _ARROWS.search(value):
        match = "ordered"
    if match != "ordered":
        answers = list(dict.fromkeys(answers))
    if len(answers) > 1:
        return tuple(answers), match or "all"
    return (_spelled(answers[0], known) if typed else answers[0],), None


def _spelled(answer: str, known: Known) -> str:
    """Respell yes, no and numbers in one way, unless the graph has this spelling."""
    truth, number = TRUTHS.get(answer.lower().rstrip(".")), NUMBER.fullmatch(answer)
    if not (truth or number) or known(answer):
        return answer
    if not number or re.match(r"0\d", number[2]):
        return truth or answer
    sign, digits, power = number.groups("")
    mark = decimal_mark([digits])
    if mark is None and re.fullmatch(r"\d+,\d{3}", digits):
        raise UserError(
            f"`answer` is {answer}, which can be a fraction or over a thousand. Write it as "
            f"{digits.replace(',', '')} or as {digits.replace(',', '.')}."
        )
    if (plain := plain_number(digits, mark or "point")) is None:
        return answer
    if power:
        plain = format(Decimal(plain + power), "f")
    return "-" * bool(sign) + re.sub(r"\.0*$", "", plain)
