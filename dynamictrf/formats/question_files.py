"""Question files: reading and checking them, and writing them."""

import gzip
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from hashlib import blake2b
from pathlib import Path
from typing import Any

from dynamictrf.errors import UserError
from dynamictrf.formats.rows import read_rows, replacing, shown, write_table
from dynamictrf.problems import PROBLEMS, Problem, Problems, problem_of, with_problem
from dynamictrf.problems.base import validate_nodes
from dynamictrf.problems.forms import YesNo
from dynamictrf.problems.grading import plain
from dynamictrf.question import Edge, Question

__all__ = [
    "parse_question",
    "read_questions",
    "read_replies",
    "read_rows",
    "with_answer",
    "write_questions",
]

MAX_NODES = 100_000
_LARGEST_NUMBER = 1e100
_FLAGS = dict.fromkeys(("true", "yes", "1", "1.0"), True)
_FLAGS |= dict.fromkeys(("false", "no", "0", "0.0"), False)
_LABELS = {"0": "no", "1": "yes"}
_QUOTED_NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?")


def read_questions(path: Path, problems: Problems = PROBLEMS) -> list[Question]:
    """Every question of the file, checked and with a right answer. Duplicates are kept."""
    questions = [_solved(row, place, problems) for place, row in read_rows(path)]
    if not questions:
        raise UserError(f"{path} holds no questions. Write some with `dynamictrf questions`.")
    return questions


def read_replies(path: Path, problems: Problems = PROBLEMS) -> Iterator[tuple[Question, str]]:
    """The rows of a file for `grade`. A question with many replies is solved once."""
    solved: dict[bytes, Question] = {}
    for place, row in read_rows(path):
        key = blake2b(repr([row.get(name) for name in _FIELDS]).encode(), digest_size=16).digest()
        if key not in solved:
            solved[key] = _solved(row, place, problems)
        if "reply" not in row or not isinstance(row["reply"], str | int | float | None):
            found = shown(row["reply"]) if "reply" in row else "missing"
            raise UserError(f"{place}: `reply` is {found}. Give the model's text.")
        yield solved[key], "" if row["reply"] is None else str(row["reply"])
    if not solved:
        raise UserError(f"{path} holds no rows. Each needs a question's fields and `reply`.")


def write_questions(questions: Iterable[Question], path: Path) -> None:
    """JSON Lines, unless the name ends in .parquet, .csv or .gz."""
    rows = [question.to_row() for question in questions]
    if path.suffix.lower() in (".parquet", ".csv"):
        import pandas as pd

        write_table(pd.DataFrame(rows).convert_dtypes(), path)
        return
    data = "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows).encode()
    with replacing(path) as draft:
        draft.write_bytes(gzip.compress(data, 6, mtime=0) if path.suffix == ".gz" else data)


def parse_question(
    row: Mapping[str, Any], place: str, *, any_task: bool = False, problems: Problems = PROBLEMS
) -> Question:
    """Check a row, without solving it. With `any_task`, the task is a free label."""
    try:
        question = _question(row)
        if any_task:
            validate_nodes(question)
            if question.task in PROBLEMS:
                _check_direction(question, row)
            return question
        question = with_problem(question, problems)
        problem = problem_of(question)
        _check_direction(question, row)
        problem.validate(question)
    except UserError as error:
        raise UserError(f"{place}: {error}") from None
    return _without_extras(question, problem)


def with_answer(question: Question, place: str) -> Question:
    """Solve the question, or check the answer that it came with and spell it our way."""
    problem = problem_of(question)
    try:
        if question.answer is None:
            return replace(question, answer=problem.solve(question))
        spellings = _LABELS if problem.answer_is_given and isinstance(problem.form, YesNo) else {}
        given = problem.form.read(plain(spellings.get(question.answer, question.answer)))
        if not given or given.count(given[0]) < len(given):
            raise UserError(f"`answer` is {shown(question.answer)}. Give one {problem.form.noun}.")
        unanswered = replace(question, answer=None)
        if not problem.answer_is_given and (fault := problem.fault(unanswered, given[0])):
            raise UserError(
                f"`answer` is {shown(question.answer)}, which is wrong: {fault}. "
                "Correct it, or leave it out and it will be worked out."
            )
    except UserError as error:
        raise UserError(f"{place}: {error}") from None
    return replace(question, answer=problem.form.spell(given[0]))


def _solved(row: Mapping[str, Any], place: str, problems: Problems) -> Question:
    return with_answer(parse_question(row, place, problems=problems), place)


def _question(row: Mapping[str, Any]) -> Question:
    values = {}
    for name, (convert, wanted) in _FIELDS.items():
        value = row.get(name)
        if _is_gap(value):
            continue
        try:
            values[name] = convert(value)
        except _BadValueError as bad:
            verb = "is" if bad.args[0] is value else "has"
            raise UserError(f"`{name}` {verb} {shown(bad.args[0])}. Give {wanted}.") from None
    for name in ("task", "nodes", "edges"):
        if name not in values:
            raise UserError(f"`{name}` is missing. Give {_FIELDS[name][1]}.")
    if values["nodes"] > MAX_NODES:
        raise UserError(f"`nodes` is {values['nodes']:,}. A question has at most {MAX_NODES:,}.")
    return Question(**values)


def _check_direction(question: Question, row: Mapping[str, Any]) -> None:
    problem = problem_of(question)
    if problem.directed and not _is_gap(row.get("directed")) and not _flag(row["directed"]):
        raise UserError(
            f"`directed` is false, but the edges of a {question.task} question are always "
            "one-way. Leave it out, or make it true."
        )
    if question.directed:
        problem.require_one_way(question.task)


def _without_extras(question: Question, problem: Problem[Any]) -> Question:
    """Drop what the task does not use, so that it changes neither the id nor the prompt."""
    used = problem.required + problem.optional
    changes: dict[str, Any] = {name: None for name in _TASK_FIELDS if name not in used}
    if not problem.weighted:
        changes["edges"] = tuple(edge[:2] for edge in question.edges)
    return replace(question, **changes)


class _BadValueError(Exception):
    """Carries the innermost value that is of the wrong kind."""


def _is_gap(value: Any) -> bool:
    return value is None or value == "" or (isinstance(value, float) and math.isnan(value))


def _number(value: Any) -> float:
    if isinstance(value, str) and _QUOTED_NUMBER.fullmatch(value):
        value = float(value)
    if type(value) not in (int, float) or not abs(value) < _LARGEST_NUMBER:
        raise _BadValueError(value)
    return int(value) if value % 1 == 0 and abs(value) < 1e15 else float(value)


def _whole(value: Any) -> int:
    """pandas turns the whole numbers of a column that has nulls into floats."""
    number = value if type(value) is int else _number(value)
    if not isinstance(number, int):
        raise _BadValueError(value)
    return number


def _items(value: Any) -> list[Any] | tuple[Any, ...]:
    try:
        items = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise _BadValueError(value) from None
    if not isinstance(items, list | tuple):
        raise _BadValueError(value)
    return items


def _edge(value: Any) -> Edge:
    match value:
        case [u, v] | [u, v, None]:
            return _whole(u), _whole(v)
        case [u, v, weight]:
            return _whole(u), _whole(v), _number(weight)
    raise _BadValueError(value)


def _text(value: Any) -> str:
    if isinstance(value, str) and value.strip():
        return value.strip()
    if type(value) in (int, float):
        return str(_number(value))
    raise _BadValueError(value)


def _flag(value: Any) -> bool:
    if (flag := _FLAGS.get(str(value).strip().lower())) is None:
        raise _BadValueError(value)
    return flag


def _answer(value: Any) -> str:
    return json.dumps(value) if isinstance(value, bool | list | dict) else _text(value)


def _label(value: Any) -> int | None:
    return None if _is_gap(value) else _whole(value)


def _each(convert: Callable[[Any], Any]) -> Callable[[Any], tuple[Any, ...]]:
    return lambda value: tuple(map(convert, _items(value)))


_FIELDS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "task": (_text, 'a name, such as "cycle"'),
    "nodes": (_whole, "the number of nodes"),
    "edges": (_each(_edge), "a list of [u, v] or [u, v, weight], with nodes numbered from 0"),
    "source": (_whole, "a node's number"),
    "target": (_whole, "a node's number"),
    "hosts": (_whole, "the number of hosts"),
    "features": (_each(_each(_number)), "a list of numbers for each node"),
    "layers": (_whole, "the number of layers"),
    "labels": (_each(_label), "a class number or null for each node"),
    "answer": (_answer, "text"),
    "difficulty": (_text, 'a name, such as "easy"'),
    "directed": (_flag, "true or false"),
    "family": (_text, 'a name, such as "tree"'),
}
_TASK_FIELDS = ("source", "target", "hosts", "features", "layers", "labels")
