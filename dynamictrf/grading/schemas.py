"""The JSON schema that `structured = true` asks a model to follow.

A schema depends only on the task's type of answer. All own questions share one, since the type of
a known answer would be a hint. Schemas are part of cache keys, so their bytes must not change.
"""

import json
from functools import cache
from typing import Any

from dynamictrf.problems import answers, problem_of
from dynamictrf.question import Question

_INTEGER, _NUMBER, _TEXT = {"type": "integer"}, {"type": "number"}, {"type": "string"}


def _list_of(item: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": item}


# Only what every provider's strict mode takes: types, enum, anyOf and items.
_ANSWERS: dict[type | None, dict[str, Any]] = {
    answers.YesNo: _TEXT | {"enum": ["yes", "no"]},
    answers.Number: _NUMBER,
    answers.MatchingSize: _INTEGER,
    answers.Class: _INTEGER,
    answers.Path: _list_of(_INTEGER),
    answers.NodeSet: _list_of(_INTEGER),
    answers.EdgeSet: _list_of(_list_of(_INTEGER)),
    answers.Colouring: _list_of(_INTEGER),
    answers.NodeVectors: _list_of(_list_of(_NUMBER)),
    None: {"anyOf": [_TEXT, _NUMBER, _list_of(_TEXT), {"type": "null"}]},
}


def answer_schema(question: Question) -> str:
    """Return the schema of a reply to the question, as JSON text."""
    return _schema(None if question.is_own else type(problem_of(question).form))


@cache
def _schema(answer_type: type | None) -> str:
    """Build a reply's schema. The working comes first, so that a model can reason first."""
    fields = {"working": _TEXT, "answer": _ANSWERS[answer_type]}
    closed = {"required": list(fields), "additionalProperties": False}
    return json.dumps({"type": "object", "properties": fields} | closed)
