"""The probe: its calls, its outcomes and the preference dataset."""

import io
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import pandas as pd

from dynamictrf import problems
from dynamictrf.digest import digest, digest_bytes
from dynamictrf.engine.requests import Request
from dynamictrf.engine.workspace import Workspace
from dynamictrf.gre import Outcomes
from dynamictrf.question import Question
from dynamictrf.stages.grading import graded
from dynamictrf.stages.questions import evaluation_sets, probe_questions

_COLUMNS = ["question_id", "trf", "correct", "tokens"]


def probe_requests(ws: Workspace, questions: Sequence[Question] | None = None) -> list[Request]:
    probe = ws.experiment.probe
    return ws.requests(questions or probe_questions(ws), probe.trfs, probe.k)


def probe_outcomes(ws: Workspace) -> Outcomes:
    """Of every probe question, as far as it has been asked. The last grading is kept."""
    questions = probe_questions(ws)
    folder, name = ws.records / "graded", f"{_fingerprint(ws, questions)}.parquet"
    try:
        rows = pd.read_parquet(io.BytesIO(folder.read(name) or b""))
    except (ValueError, OSError):  # It is absent, or damaged.
        rows = graded(ws, questions, probe_requests(ws, questions), _COLUMNS)
        for stale in folder.files():
            folder.delete(stale)
        folder.write(name, rows.to_parquet())
    return Outcomes.from_samples({q.id: q for q in questions}, rows, ws.experiment.probe.trfs)


def training_outcomes(ws: Workspace, outcomes: Outcomes | None = None) -> Outcomes:
    """The probe's outcomes, less the graphs that an evaluation set has too."""
    outcomes = outcomes or probe_outcomes(ws)
    held_out = {q.graph_id for questions in evaluation_sets(ws).values() for q in questions}
    return outcomes.subset([i for i, q in outcomes.questions.items() if q.graph_id not in held_out])


def preferences(ws: Workspace, outcomes: Outcomes) -> pd.DataFrame:
    """Only a question with all k samples of every TRF is labelled."""
    return outcomes.complete(ws.experiment.probe.k).preferences(ws.experiment.router.alpha)


def preference_shares(labelled: pd.DataFrame, trfs: Sequence[str]) -> pd.DataFrame:
    """For each task, the percentage of questions that prefer each TRF."""
    shares = {trf: [trf in chosen for chosen in labelled["preferred"]] for trf in trfs}
    return (100 * pd.DataFrame(shares).groupby(labelled["task"], sort=False).mean()).round(1)


def _fingerprint(ws: Workspace, questions: Sequence[Question]) -> str:
    experiment = ws.experiment
    wording = Path(experiment.prompts).read_bytes() if experiment.prompts else b""
    return digest(
        {
            "questions": [question.id for question in questions],
            "calls": [ws.cache.shelf, experiment.probe.trfs, experiment.probe.k],
            "prompts": [ws.pins, digest_bytes(wording)],
            "replies": ws.cache.state(),
            "tokens": [experiment.router.tokens, experiment.model.cost(1, 0)],
            "price": experiment.model.price_out,
            "grader": _grader_digest(),
        }
    )


@cache
def _grader_digest() -> str:
    """A corrected grader must not meet verdicts from before the correction."""
    files = sorted(Path(problems.__file__).parent.glob("*.py"))
    return digest_bytes(b"".join(file.read_bytes() for file in files))
