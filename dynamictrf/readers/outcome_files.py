"""Outcome files: a row per sample, with a question's fields, `trf`, `correct` and maybe `tokens`.

Task and TRF names are free labels, so that results from other harnesses fit.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import pandas as pd

from dynamictrf.console import notice
from dynamictrf.errors import UserError
from dynamictrf.question import Question
from dynamictrf.readers.numbers import decimal_mark, plain_number
from dynamictrf.readers.own_questions import OwnRows, is_own
from dynamictrf.readers.question_files import each_row, spelling
from dynamictrf.readers.question_rows import QUESTION_FIELDS, own_question, parse_question
from dynamictrf.readers.rows import shown
from dynamictrf.readers.text import clean

_ASKED = [name for name in QUESTION_FIELDS if name not in ("answer", "difficulty")]
_VERDICTS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_COUNTS = {"tokens": 1, "input_tokens": 0}  # with their values in a file that has none
_MOST_TOKENS = 1e9


class Samples(NamedTuple):
    """The arguments of `Outcomes.from_samples`."""

    questions: dict[str, Question]
    rows: pd.DataFrame
    trfs: list[str]


def read_outcomes(path: Path, own: OwnRows | None = None) -> Samples:
    """Read an outcome file. If it has no token counts, each reply counts as one token."""
    questions: dict[str, Question] = {}
    own, ids = own or OwnRows(path), dict[bytes, str]()

    def read(
        row: Mapping[str, Any], place: str
    ) -> tuple[str, str, float, float | None, float | None]:
        if (key := spelling(row, _ASKED)) not in ids:
            question = _routed_question(row, place, own)
            ids[key] = question.id
            questions.setdefault(question.id, question)
        written, read = (_tokens(row, place, name) for name in _COUNTS)
        return ids[key], _trf(row, place), _correct(row, place), written, read

    if not (records := list(each_row(path, read))):
        raise UserError(f"{path} holds no outcomes. Give a row for each reply.")
    rows = pd.DataFrame(records, columns=["question_id", "trf", "correct", *_COUNTS])
    for name, unknown in _COUNTS.items():
        rows[name] = _filled_tokens(rows, name, questions, path).fillna(unknown)
    trfs = list(rows["trf"].unique())
    _warn_of_look_alikes(path, "tasks", (question.task for question in questions.values()))
    _warn_of_look_alikes(path, "TRFs", trfs)
    return Samples(questions, rows, trfs)


def read_routed(path: Path, own: OwnRows | None = None) -> list[Question]:
    """Read a file of questions to route, which need no answers."""
    own = own or OwnRows(path)
    return list(each_row(path, lambda row, place: _routed_question(row, place, own)))


def _routed_question(row: Mapping[str, Any], place: str, own: OwnRows) -> Question:
    """Return a row's question as a router sees it: of any task, and without its answer."""
    if is_own(row, None):
        return own_question(row, place, own, answered=False)
    question = parse_question({name: row.get(name) for name in _ASKED}, place, any_task=True)
    return replace(question, task=normalize("NFC", question.task))


def _warn_of_look_alikes(path: Path, noun: str, labels: Iterable[str]) -> None:
    first: dict[str, str] = {}
    for label in dict.fromkeys(labels):
        plain = normalize("NFKC", label).casefold().strip(".").replace(" ", "_").replace("-", "_")
        if first.setdefault(plain, label) != label:
            notice(f"{path}: {first[plain]!r} and {label!r} count as two {noun}. Is one a slip?")


def _trf(row: Mapping[str, Any], place: str) -> str:
    value = row.get("trf")
    if type(value) not in (str, int) or not str(value).strip():
        raise _bad(place, "trf", value, 'a name, such as "neato"')
    return clean(str(value))


def _correct(row: Mapping[str, Any], place: str) -> float:
    value = row.get("correct")
    share = value
    if isinstance(value, str):
        share = _VERDICTS.get(value.strip().lower(), _number(value.replace(",", ".")))
    if not isinstance(share, int | float) or not 0 <= share <= 1:
        wanted = "true, false or a share from 0 to 1, and leave out the rows of failed calls"
        raise _bad(place, "correct", value, wanted)
    return float(share)


def _tokens(row: Mapping[str, Any], place: str, name: str) -> float | None:
    value = row.get(name)
    if value is None or value != value or value == "":  # pandas writes NaN for null.
        return None
    count = _number(value) if isinstance(value, str) else value
    if type(count) not in (int, float) or not 0 <= (count or 0) < _MOST_TOKENS:
        raise _bad(place, name, value, "the length as a plain number, or leave it out")
    return count


def _filled_tokens(
    rows: pd.DataFrame, name: str, questions: Mapping[str, Question], path: Path
) -> "pd.Series[float]":
    """Fill each missing token count with the mean of its task and TRF."""
    tokens = rows[name].astype(float)
    if tokens.isna().all():
        return tokens
    tasks = rows["question_id"].map({id_: question.task for id_, question in questions.items()})
    tokens = tokens.fillna(tokens.groupby([tasks, rows["trf"]]).transform("mean"))
    if tokens.isna().any():
        first = tokens.isna().argmax()
        raise UserError(
            f"{path} has `{name}` for some rows, but none for the TRF {rows['trf'].iloc[first]!r} "
            f"on the task {tasks.iloc[first]!r}.\nAdd those counts, or remove them all."
        )
    return tokens


def _number(text: str) -> float | None:
    mark = decimal_mark([text.strip()])
    try:
        return float((mark and plain_number(text.strip(), mark)) or text)
    except ValueError:
        return None


def _bad(place: str, name: str, value: object, wanted: str) -> UserError:
    found = "missing" if value is None else shown(value)
    return UserError(f"{place}: `{name}` is {found}. Give {wanted}.")
