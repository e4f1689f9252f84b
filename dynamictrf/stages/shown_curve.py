"""How many held-out questions are shown their answer as the limits on a part vary. It is free."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dynamictrf.console import progress
from dynamictrf.digest import digest
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.evaluation.causes import lacks_answer
from dynamictrf.graph.bounds import FEWEST_TOKENS, MOST_EDGES, Bounds
from dynamictrf.graph.selection.learned import UNTRAINED, Learned
from dynamictrf.question import Question
from dynamictrf.readers.own_questions import NOTHING, Asked, outside_of
from dynamictrf.stages.question_sets import OwnFile, held_out_sets, opened
from dynamictrf.stages.records import read_record
from dynamictrf.stages.selecting import SELECTION_VERSION, Selecting, keys_of, open_selector
from dynamictrf.tokens import token_counter
from dynamictrf.trfs.prompts import IN_PLACE_OF_A_PICTURE
from dynamictrf.trfs.showing import show

_SCALES = (1 / 32, 1 / 16, 1 / 4, 1, 4)  # of max_edges and context_tokens
_MOST_QUESTIONS = 150


def shown_curve(ws: Workspace, selecting: Selecting) -> pd.DataFrame:
    """Return a row for each selection and scale, on the largest held-out set of own questions.

    The set's own selection comes first. The rows are stored, so the graph is parsed only once.
    """
    picked = max(held_out_sets(ws).values(), key=lambda p: bool(p.file) * len(p.questions))
    own = [q for q in picked.questions if q.is_own]
    if picked.file is None or not own:
        return pd.DataFrame()
    file, questions = picked.file, sorted(own, key=lambda q: q.id)[:_MOST_QUESTIONS]
    selects = dict.fromkeys([picked.select or selecting.select, "neighbourhood"])
    points = [(replace(file.options.bounds, select=s), scale) for s in selects for scale in _SCALES]
    inputs = {
        "questions": [file.version, [question.id for question in questions]],
        "selector": [selecting.selector, SELECTION_VERSION, ws.pins["prompts"]],
        "points": repr(points),
    }
    name = f"selections/curve-{digest(inputs)}.json"
    if (record := read_record(ws.records, name, ["rows"])) is None:
        record = {"rows": _measure(ws, file, questions, selecting.selector, points)}
        ws.records.write_json(name, record)
        opened(ws).close()
    return pd.DataFrame(record["rows"])


def _measure(
    ws: Workspace,
    file: OwnFile,
    questions: Sequence[Question],
    selector: str | None,
    points: Sequence[tuple[Bounds, float]],
) -> list[dict[str, Any]]:
    """Select every question's part at each point, and return the points' means."""
    learned, cases = open_selector(ws, selector), []
    for question in questions:
        if asked := file.asked.get(question.id):  # A row that holds its own part has none.
            unseen = UNTRAINED if learned.saw(keys_of(question, asked)) else learned
            cases.append((question, asked, unseen))
    if not cases:
        return []
    limits = [
        replace(
            given,
            max_edges=min(max(round(scale * given.max_edges), 2), MOST_EDGES),
            context_tokens=max(round(scale * given.context_tokens), FEWEST_TOKENS),
        )
        for given, scale in points
    ]
    parts = []
    with progress("Charting the answers shown", len(cases)) as advance:
        for case in cases:  # A question's readings are kept only until a few others have been read.
            parts.append([_part(ws, *case, bounds) for bounds in limits])
            advance(1)
    means = np.mean(parts, axis=0).tolist()
    return [
        {
            "selection": bounds.select,
            "scale": scale,
            "max_edges": bounds.max_edges,
            "context_tokens": bounds.context_tokens,
            "questions": len(cases),
            **dict(zip(("tokens", "shown", "in_attributes"), found, strict=True)),
        }
        for bounds, (_, scale), found in zip(limits, points, means, strict=True)
    ]


def _part(
    ws: Workspace, question: Question, asked: Asked, learned: Learned, bounds: Bounds
) -> tuple[int, bool, bool]:
    """Return a part's tokens, whether it has the answer, and whether it lacks an attribute's."""
    index, text, bounds = asked.index, question.text or "", replace(bounds, hops=asked.bounds.hops)
    try:
        graph = show(index, text, bounds, learned, about=asked.about, presenter=ws.presenter).graph
    except UserError:  # It names no node, or more nodes than these bounds allow.
        graph = NOTHING
    outside = outside_of(graph, question.known.values or (), index)
    shown = replace(question, graph=graph, known=replace(question.known, outside=outside or None))
    written = ws.presenter.describe(shown, IN_PLACE_OF_A_PICTURE).text
    lacks = lacks_answer(shown)
    in_attributes = lacks and any(not index.names.called(answer) for answer in outside)
    return token_counter(bounds.tokenizer)(written), not lacks, in_attributes
