"""What a retrained selector costs: the calls for questions that are now shown another part."""

from collections.abc import Sequence

from dynamictrf.engine.requests import Request
from dynamictrf.engine.workspace import Workspace
from dynamictrf.question import Question
from dynamictrf.stages.question_sets import opened
from dynamictrf.stages.records import read_record
from dynamictrf.stages.stored_questions import StoredQuestions
from dynamictrf.trfs.computed import showing_the_graph

_FILE = "selections/latest.json"
_REMEMBERED = 3  # runs, since the last may have stopped before it bought anything


def remember_parts(ws: Workspace) -> None:
    """Record the names of the sets of parts that this run is about to ask."""
    names, runs = sorted(opened(ws).selected), _runs(ws)
    if names not in runs[:1]:
        ws.records.write_json(_FILE, {"runs": [names, *runs][:_REMEMBERED]})


def calls_bought_again(
    ws: Workspace, questions: Sequence[Question], missing: Sequence[Request]
) -> int:
    """Count the missing calls whose question and TRF have a reply with an earlier run's part."""
    names = {name for run in _runs(ws) for name in run} - opened(ws).selected.keys()
    earlier: dict[object, list[Question]] = {}
    for name in names if missing else ():
        for question in StoredQuestions(ws, name).intact():
            earlier.setdefault((question.text, question.split_key), []).append(question)
    today = {question.id: (question.text, question.split_key) for question in questions}
    trfs = set(showing_the_graph(ws.experiment.probe.trfs))
    then = [
        (request, [old.key for old in ws.requests(olds, [request.trf], 1)])
        for request in missing
        if request.trf in trfs and (olds := earlier.get(today.get(request.question_id)))
    ]
    held = ws.cache.held(key for _, keys in then for key in keys)
    return sum(
        any(held[key] >> sample & 1 for key in keys)
        for request, keys in then
        for sample in request.samples
    )


def _runs(ws: Workspace) -> list[list[str]]:
    return list((read_record(ws.records, _FILE, ["runs"]) or {"runs": []})["runs"])
