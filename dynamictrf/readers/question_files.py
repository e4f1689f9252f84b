"""Question files: reading and checking them, and writing them."""

import gzip
import json
import re
from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2b
from itertools import islice
from pathlib import Path
from typing import TypeVar

from dynamictrf.errors import UserError
from dynamictrf.graph.names import folded
from dynamictrf.problems import PROBLEMS, Problems
from dynamictrf.question import Question
from dynamictrf.readers.own_questions import (
    OwnRows,
    Row,
    is_own,
)
from dynamictrf.readers.question_rows import (
    QUESTION_FIELDS,
    own_question,
    parse_question,
    with_answer,
)
from dynamictrf.readers.rows import read_rows, replacing, rows_or_faults, shown, write_table

__all__ = [
    "parse_question",
    "read_questions",
    "read_replies",
    "read_rows",
    "with_answer",
    "write_questions",
]

Item = TypeVar("Item")

_MOST_FAULTS = 25
_SIGNS = re.compile(r"[<>=≤≥≠←→]|(?<![\w-])-(?=\d)")


def read_questions(
    path: Path, problems: Problems = PROBLEMS, own: OwnRows | None = None
) -> list[Question]:
    """Read and check every question of a file, with its answer. Duplicates are kept."""
    own, earlier = own or OwnRows(path), dict[object, tuple[str, Question]]()

    def read(row: Row, place: str) -> Question:
        question = _solved(row, place, problems, own)
        if question.text is not None:
            key = (
                _sense(question.text),
                question.graph.names,
                question.edges,
                question.graph.relations,
            )
            _require_agreement(place, question, *earlier.setdefault(key, (place, question)))
        return question

    questions = list(each_row(path, read))
    if not questions:
        raise UserError(f"{path} holds no questions. Write some with `dynamictrf questions`.")
    own.check_attributes()
    return questions


def read_replies(
    path: Path, problems: Problems = PROBLEMS, own: OwnRows | None = None
) -> Iterator[tuple[Question, str]]:
    """Yield each row's question and reply. A question with many replies is solved once."""
    own, solved = own or OwnRows(path), dict[bytes, Question]()

    def read(row: Row, place: str) -> tuple[Question, str]:
        if (key := spelling(row, QUESTION_FIELDS)) not in solved:
            solved[key] = _solved(row, place, problems, own)
        if "reply" not in row or not isinstance(row["reply"], str | int | float | None):
            found = shown(row["reply"]) if "reply" in row else "missing"
            raise UserError(f"{place}: `reply` is {found}. Give the model's text.")
        return solved[key], "" if row["reply"] is None else str(row["reply"])

    yield from each_row(path, read)
    if not solved:
        raise UserError(f"{path} holds no rows. Each needs a question's fields and `reply`.")
    own.check_attributes()


def has_own_questions(path: Path, problems: Problems = PROBLEMS, most: int | None = None) -> bool:
    """Tell whether any of the first `most` rows is the user's own question."""
    return any(is_own(row, problems) for _, row in islice(read_rows(path), most))


def each_row(path: Path, read: Callable[[Row, str], Item]) -> Iterator[Item]:
    """Read on past a bad row, and raise for all of them together. A cause is given once."""
    faults: dict[str, list[str]] = {}
    stopped = ""
    try:
        for number, (place, row) in enumerate(rows_or_faults(path)):
            if isinstance(row, UserError) and not number:
                raise row  # It may be no file of rows at all.
            try:
                if isinstance(row, UserError):
                    raise row
                yield read(row, place)
            except UserError as error:
                faults.setdefault(str(error).removeprefix(f"{place}: "), []).append(place)
                if len(faults) == _MOST_FAULTS:
                    stopped = f"The rows after {place} were not checked."
                    break
    except UserError as error:
        stopped = str(error)
    lines = [f"{at[0]}{_also(at[1:])}: {cause}" for cause, at in faults.items()]
    if (count := sum(map(len, faults.values()))) > 1:
        lines.insert(0, f"{count:,} rows cannot be used.")
    if lines or stopped:
        raise UserError("\n".join(filter(None, [*lines, stopped])))


def _also(places: list[str]) -> str:
    more = f" and {len(places) - 5:,} more" if len(places) > 5 else ""
    listed = ", ".join(place.rpartition(", ")[2] for place in places[:5])
    return f" (also {listed}{more})" if places else ""


def spelling(row: Row, names: Iterable[str]) -> bytes:
    """Digest these fields of a row, so that a repeated question is checked only once."""
    return blake2b(repr([row.get(name) for name in names]).encode(), digest_size=16).digest()


def write_questions(questions: Iterable[Question], path: Path) -> None:
    """Write questions as JSON Lines, unless the name ends in .parquet, .csv or .gz."""
    rows = [question.to_row() for question in questions]
    as_text = path.suffix.lower() in (".parquet", ".csv")  # A column has one type.
    for row in rows:
        if answers := row.pop("answers", None):
            row["answer"] = json.dumps(answers, ensure_ascii=False) if as_text else answers
    if as_text:
        import pandas as pd

        write_table(pd.DataFrame(rows).convert_dtypes(), path)
        return
    data = "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows).encode()
    with replacing(path) as draft:
        draft.write_bytes(gzip.compress(data, 6, mtime=0) if path.suffix == ".gz" else data)


def _sense(text: str) -> tuple[str, ...]:
    """Return a text's words, and the signs that tell "a < b" from "a > b", or 5 from -5."""
    return folded(text), *_SIGNS.findall(text)


def _require_agreement(place: str, question: Question, first_place: str, first: Question) -> None:
    def meaning(q: Question) -> object:
        answers = list(map(_sense, q.known.values or ()))
        return q.known.match, answers if q.known.match == "ordered" else sorted(answers)

    def said(q: Question) -> str:
        return (
            f"{q.known.match} of {shown(q.known.values)}"
            if q.known.match
            else shown((q.known.values or "?")[0])
        )

    if question.graph.about == first.graph.about and meaning(question) != meaning(first):
        raise UserError(
            f"{place}: this is the question of {first_place.rpartition(', ')[2]} with a different "
            f"answer: {said(question)} here, and {said(first)} there. Correct one, or give one "
            'row a list with `match` "any".'
        )


def _solved(row: Row, place: str, problems: Problems, own: OwnRows) -> Question:
    if is_own(row, problems):
        return own_question(row, place, own)
    return with_answer(parse_question(row, place, problems=problems), place)
