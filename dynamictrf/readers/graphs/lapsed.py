"""Rows that are listed but may not hold: those that are switched off, or have an end date.

A model can read such a value beside its edge. A solver or a query would count the edge all the
same, so they leave these questions to the model, or to the user.
"""

import re
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from dynamictrf.graph.graph import Ids, Texts
from dynamictrf.readers.graphs.headings import words
from dynamictrf.readers.graphs.listing import Listing

Rows = NDArray[np.bool_]

DENIES = re.compile(
    r"no|not|never|closed|blocked|broken|down|denied|deny|forbidden|disabled|inactive|cancell?ed"
    r"|deleted|removed|drop|reject(ed)?|failed|expired|revoked|gesperrt"
)
_AFFIRMS = re.compile(
    r"open|up|ok|(is ?)?active|enabled|available|allow(ed)?|accept(ed)?|approved|confirmed|exists?"
    r"|present|current|valid|live|in service|operational|passable|connected|linked|aktiv|offen"
)
# "No" for a number, and words that describe the noun after them, as in `up_hill` or `live_music`.
_NO_SWITCH = re.compile(r"\bno( of\b|$)|\b(up|down|live|drop) (?!(at|on|date|since|until|to)\b)")
_ANY_EDGE = re.compile(r"edge|link(s to)?|connection|connects( to)?|arc|default")
_STATE = re.compile(r"status|state|action|sign|zustand")
_YES = frozenset({"1", "+1", "+", "true", "yes", "y"})
_NO = frozenset({"0", "-1", "-", "false", "no", "n", ""})
_ENDS = re.compile(r"until|till|to|end(ed)?|invalid|left|terminated|unfriended")
_DATED = re.compile(r"(?!.*9999).*\d")  # Databases write the year 9999 for "still open".


def lapsed_rows(listing: Listing, dates: Collection[str], labels: Ids) -> dict[str, Rows]:
    """Return the rows that each column switches off or ends. `dates` are the columns of dates."""
    found = {}
    for heading, cells in listing.values.items():
        telling = _NO_SWITCH.sub("", " ".join(words(heading)))
        said = [*telling.split(), telling]
        denies = any(map(DENIES.fullmatch, said))
        if heading in dates:
            rows = _ended(cells, labels) if denies or any(map(_ENDS.fullmatch, said)) else None
        elif denies or any(map(_AFFIRMS.fullmatch, said)):
            rows = switched_off(cells, on=_NO if denies else _YES)
        elif any(map(_STATE.fullmatch, said)):
            # In a table of tasks, "open" and "done" describe the task and not what it needs.
            rows = switched_off(cells, worded=not listing.arrow)
        else:
            continue
        if rows is not None and rows.any():
            found[heading] = rows
    return found


def switched_off(cells: Sequence[str], on: Collection[str] = _YES, worded: bool = False) -> Rows:
    """Mark the rows that are off, if a column has both on and off.

    With `worded`, a value such as "active" is on too, and any other word beside it is off.
    """
    distinct, codes = Texts.of(cells).distinct()
    values = [cell.casefold().removesuffix(".0") for cell in distinct]
    if set(values) <= _YES | _NO:
        is_on = np.array([value in on for value in values], bool)
    elif worded and any(map(_AFFIRMS.fullmatch, values)) and not _are_us_states(values):
        is_on = np.array([not value or bool(_AFFIRMS.fullmatch(value)) for value in values])
    else:
        is_on = np.ones(len(values), bool)
    return np.asarray(~is_on[codes] & is_on.any())


def _are_us_states(values: Collection[str]) -> bool:
    """Tell whether "OK" stands among codes such as TX, and not beside NO, KO or NG."""
    codes = set(values) - {""}
    return all(len(code) == 2 for code in codes) and codes.isdisjoint({"up", "no", "ko", "ng"})


def affirms(label: str) -> bool:
    """Tell whether a label only says that its edge is there, as `open` and `link` do."""
    said = " ".join(words(label))
    return bool(_AFFIRMS.fullmatch(said) or _ANY_EDGE.fullmatch(said))


def _ended(cells: Sequence[str], labels: Ids) -> Rows:
    """Mark the rows with an end date. A relation whose rows all have one is a record of events."""
    distinct, codes = Texts.of(cells).distinct()
    dated = np.array([bool(_DATED.match(cell)) for cell in distinct], bool)
    return np.asarray(dated[codes] & np.isin(labels, labels[~dated[codes]]))
