"""One row of a question file: its fields, checked and turned into a question."""

import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from dynamictrf.digest import digest
from dynamictrf.errors import UserError
from dynamictrf.grading import parse_answer
from dynamictrf.graph.names import NodeNames, folded
from dynamictrf.graph.subgraph import OWN_TASK
from dynamictrf.problems import PROBLEMS, Problem, Problems, problem_of, with_problem
from dynamictrf.problems.answers import YesNo
from dynamictrf.problems.base import validate_nodes
from dynamictrf.question import INPUT_KEYS, Edge, KnownAnswer, Question
from dynamictrf.readers.own_cells import answers_of
from dynamictrf.readers.own_questions import (
    OwnRows,
    Row,
    labelled,
    question_text,
    shown_names,
    split_key,
)
from dynamictrf.readers.rows import shown
from dynamictrf.readers.text import clean

MAX_NODES = 100_000
_LARGEST_NUMBER = 1e100
_FLAGS = dict.fromkeys(("true", "yes", "1", "1.0"), True)
_FLAGS |= dict.fromkeys(("false", "no", "0", "0.0"), False)
_LABELS = {"0": "no", "1": "yes"}
_QUOTED_NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?")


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
            return question.with_answer(problem.solve(question))
        spellings = _LABELS if problem.answer_is_given and isinstance(problem.form, YesNo) else {}
        given = parse_answer(question, spellings.get(question.answer, question.answer))
        if given is None:
            raise UserError(f"`answer` is {shown(question.answer)}. Give one {problem.form.noun}.")
        unanswered = question.with_answer(None)
        if not problem.answer_is_given and (fault := problem.fault(unanswered, given)):
            raise UserError(
                f"`answer` is {shown(question.answer)}, which is wrong: {fault}. "
                "Correct it, or leave it out and it will be worked out."
            )
    except UserError as error:
        raise UserError(f"{place}: {error}") from None
    return question.with_answer(problem.form.spell(given))


def own_question(row: Row, place: str, own: OwnRows, *, answered: bool = True) -> Question:
    """Turn a row with the user's own question into a question. Errors start with `place`."""
    try:
        if _is_gap(row.get("edges")) or _is_gap(row.get("nodes")):
            return own.question(row, answered=answered)
        return _as_exported(row, answered)
    except UserError as error:
        raise UserError(f"{place}: {error}") from None


def _as_exported(row: Row, answered: bool) -> Question:
    """Read an own question that carries its graph, with numbered nodes, as `export` has it."""
    values = _values(row, {name: _FIELDS[name] for name in ("nodes", "edges", "directed")} | _SHOWN)
    question = Question.from_row(values | {"task": OWN_TASK, "question": question_text(row)})
    if question.nodes or question.edges:  # A question for which no node was found has none.
        validate_nodes(question)
    sizes = {"names": question.nodes, "attributes": question.nodes}
    for name, size in (
        sizes | dict.fromkeys(("relations", "edge_attributes"), len(question.edges))
    ).items():
        if name in values and len(values[name]) != size:
            raise UserError(f"`{name}` has {len(values[name]):,} items. Give {_SHOWN[name][1]}.")
    places = {name: values.get(name, ()) for name in ("about", "cut")}
    for name, nodes in (
        places | {"cut_lists": [c[0] for c in values.get("cut_lists", ())]}
    ).items():
        if not set(nodes) <= set(range(question.nodes)):
            raise UserError(f"`{name}` is {shown(values[name])}. Give {_SHOWN[name][1]}.")
    names = question.graph.names or tuple(map(str, range(question.nodes)))
    about = tuple(NodeNames(names).in_text(question.text or ""))
    question = question.with_graph(names=names, about=values.get("about", about))
    if answered:
        known = shown_names(question.graph) | set(map(folded, question.known.outside or ()))
        answers, match = answers_of(row, lambda a: folded(a) in known)
        outside = tuple(answer for answer in question.known.outside or () if answer in answers)
        question = replace(
            question, known=KnownAnswer(answers, match=match, outside=outside or None)
        )
    graph = digest({"names": names, "edges": question.edges})
    starts = [names[node] for node in question.graph.about or ()]
    key = split_key(graph, starts, question_text(row), question.known.values)
    return labelled(replace(question, split_key=key), row)


def _question(row: Row) -> Question:
    return Question.from_row(_values(row, _FIELDS))


def _values(row: Row, fields: Mapping[str, tuple[Callable[[Any], Any], str]]) -> dict[str, Any]:
    values = {}
    for name, (convert, wanted) in fields.items():
        value = row.get(name)
        if _is_gap(value):
            continue
        try:
            values[name] = convert(value)
        except _BadValueError as bad:
            verb = "is" if bad.args[0] is value else "has"
            raise UserError(f"`{name}` {verb} {shown(bad.args[0])}. Give {wanted}.") from None
    for name in ("task", "nodes", "edges"):
        if name in fields and name not in values:
            raise UserError(f"`{name}` is missing. Give {_FIELDS[name][1]}.")
    if values["nodes"] > MAX_NODES:
        raise UserError(f"`nodes` is {values['nodes']:,}. A question has at most {MAX_NODES:,}.")
    return values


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
    question = question.with_inputs(**{name: None for name in INPUT_KEYS if name not in used})
    if problem.weighted:
        return question
    return question.with_graph(edges=tuple(edge[:2] for edge in question.edges))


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
    """Return a whole number. pandas writes those of a column with nulls as floats."""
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
        return value.strip().encode(errors="replace").decode()  # JSON can hold half a character.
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


def _name(value: Any) -> str:
    return clean(value) if isinstance(value, str) and clean(value) else _text(value)


def _pair(value: Any) -> tuple[str, str]:
    match value:
        case [key, text]:
            return _name(key), _name(text)
    raise _BadValueError(value)


def _cut_list(value: Any) -> tuple[int, str, bool, int, int]:
    match value:
        case [node, str(relation), backwards, count, total]:
            return _whole(node), clean(relation), _flag(backwards), _whole(count), _whole(total)
    raise _BadValueError(value)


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
_SHOWN: dict[str, tuple[Callable[[Any], Any], str]] = {
    "names": (_each(_name), "a name for each node"),
    "relations": (
        _each(lambda v: None if _is_gap(v) else _name(v)),
        "a label or null for each edge",
    ),
    "attributes": (_each(_each(_pair)), "a list of [key, value] for each node"),
    "edge_attributes": (_each(_each(_pair)), "a list of [key, value] for each edge"),
    "about": (_each(_whole), "a list of nodes' numbers"),
    "cut": (_each(_whole), "a list of nodes' numbers"),
    "cut_lists": (_each(_cut_list), "a list of [node, relation, backwards, shown, total]"),
    "incomplete": (lambda value: _flag(value) or None, "true or false"),
    "outside": (_each(_name), "a list of answers"),
}
QUESTION_FIELDS = (*_FIELDS, *_SHOWN, "question", "graph", "triples", "hops", "match", "split_key")
