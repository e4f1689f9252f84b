"""The solved questions that the `query` route shows as examples.

They are stored, since every prompt holds them: another choice would buy all its replies again.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import chain

from dynamictrf.digest import digest
from dynamictrf.engine.workspace import Workspace
from dynamictrf.graph.selection.labels import Example
from dynamictrf.graph.selection.solving import solving_query
from dynamictrf.graph.written_queries import written
from dynamictrf.question import Question
from dynamictrf.stages.question_sets import opened
from dynamictrf.stages.questions import probe_questions, row_of
from dynamictrf.storage.folder import DamagedFileError
from dynamictrf.trfs.querying import Solved

SOLVED_FILE = "solved.json"
_SHOWN, _TRIED = 4, 60
_LONGEST = 300  # characters of a question


def stored_examples(ws: Workspace) -> list[Solved]:
    """Return the examples that the probe has chosen. A damaged file has none."""
    with suppress(DamagedFileError, TypeError):
        record = ws.records.read_json(SOLVED_FILE, fields=["examples"]) or {"examples": []}
        return [Solved(**example) for example in record["examples"]]
    return []


def solved_examples(ws: Workspace) -> list[Solved]:
    """Return the examples for this workspace's prompts, which are chosen once."""
    if (loaded := opened(ws)).solved is None:
        loaded.solved = _chosen(ws)
    return loaded.solved


def _chosen(ws: Workspace) -> list[Solved]:
    """Keep the stored examples that are still probe questions, and make up their number."""
    own = [q for q in probe_questions(ws) if q.text and q.known.values and len(q.text) <= _LONGEST]
    stored, asked = stored_examples(ws), {(q.text, q.known.values) for q in own}
    examples = [one for one in stored if (one.text, tuple(one.answers)) in asked]
    if len(examples) < _SHOWN:
        tried = sorted(own, key=lambda question: digest({"example": question.text}))[:_TRIED]
        examples = _varied([*examples, *_solved(ws, tried)], len(examples))
    if examples != stored:
        with suppress(OSError):  # A store may be open only for reading.
            ws.records.write_json(SOLVED_FILE, {"examples": list(map(asdict, examples))})
    return examples


def _solved(ws: Workspace, questions: Sequence[Question]) -> Iterator[Solved]:
    for question in questions:
        row, text, answers = row_of(ws, question), str(question.text), question.known.values
        if row and answers and (query := solving_query(row.index, Example(text, answers))):
            yield Solved(text, list(answers), written(row.index, query), question.split_key)


def _varied(examples: Sequence[Solved], kept: int) -> list[Solved]:
    """Take the first `kept`, then one of each length and result, then one of each path."""
    shapes: dict[object, Solved] = {}
    paths: dict[object, Solved] = {}
    for example in examples:
        steps, result = example.query["steps"], example.query["result"]
        shapes.setdefault((len(steps), result), example)
        paths.setdefault((str(steps), result), example)
    ordered = chain(examples[:kept], shapes.values(), paths.values())
    return list({example.text: example for example in ordered}.values())[:_SHOWN]
