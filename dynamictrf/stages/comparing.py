"""Two experiments' current versions, scored afresh on the replies in their stores."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from dynamictrf.console import counted
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.evaluation.comparison import MEASURES, conclude, paired
from dynamictrf.evaluation.faults import broken_trfs, fixed_answer
from dynamictrf.evaluation.scorer import task_title
from dynamictrf.question import Question
from dynamictrf.settings.experiment import Experiment, read_experiment
from dynamictrf.stages.computing import route_requests
from dynamictrf.stages.evaluation_routes import caveats, current_version, version_choices
from dynamictrf.stages.probing import graded
from dynamictrf.stages.questions import evaluation_sets
from dynamictrf.stages.versions import stale_warning

_USAGE = ["input_tokens", "output_tokens", "reasoning_tokens", "seconds"]
_GRADE = ["correct", "parsed", "said", "outcome"]
_COLUMNS = ["question_id", "task", "trf", *_GRADE, "finish", *_USAGE]


class _Side:
    """One of the two experiments, with its current version."""

    def __init__(self, file: Path, experiment: Experiment) -> None:
        self.file, self.ws = file, Workspace(experiment)
        self.name, self._model = self.ws.experiment.name, self.ws.experiment.model
        try:
            self._published = current_version(self.ws)
            sets = evaluation_sets(self.ws)
        except UserError as error:
            raise UserError(f"{file}: {error}") from None
        self.questions = {q.id: q for group in sets.values() for q in group}

    def about(self) -> dict[str, Any]:
        version = {"router": self._published.chosen, "version": self._published.number}
        return {"name": self.name, "file": str(self.file), "model": self._model.name} | version

    def replies(self, ids: Sequence[str]) -> pd.DataFrame:
        """Return the graded replies in the TRF that the version serves for each question."""
        ws, questions = self.ws, [self.questions[id_] for id_ in ids]
        choices = version_choices(self._published, questions).served
        requests = [
            request
            for question in questions
            for request in route_requests(
                ws, [question], [choices[question.id]], ws.experiment.evaluation.k
            )
        ]
        ws.ledger.accounts()  # It names any part that has been lost.
        rows = graded(ws, questions, requests, _COLUMNS)
        if rows.empty:
            raise UserError(
                f"{self.file} has no replies to the {counted(len(ids), 'shared question')} from "
                f"its current version.\nBuy them with: dynamictrf evaluate {self.file}"
            )
        written = rows["output_tokens"] + rows["reasoning_tokens"]
        queued = self._model.local and self._model.concurrency > 1
        return rows.assign(
            tokens=written,
            usd=self._model.cost(rows["input_tokens"], written),
            seconds=None if queued else rows["seconds"],
        ).astype(dict.fromkeys(MEASURES, float))

    def warnings(self, replies: pd.DataFrame, ids: Sequence[str]) -> Iterator[str]:
        ws, manifest = self.ws, self._published.manifest
        asked = len(ids) * ws.experiment.evaluation.k
        if missing := asked - len(replies):
            yield (
                f"{missing:,} of {asked:,} replies are missing, and only questions that both "
                f"answered count. Buy them with: dynamictrf evaluate {self.file}"
            )
        yield from broken_trfs(replies, "routed ")
        for task, rows in replies.groupby("task", sort=False):
            if (answer := fixed_answer(rows)) is not None:
                yield f'On {task_title(str(task))}, it nearly always answers "{answer}".'
        yield from filter(None, [stale_warning(ws, manifest)])
        yield from caveats(ws, manifest, list(self.questions.values()))
        if not self._model.priced:
            yield "It has no price, so cost is not compared. Set price_in and price_out in [model]."


def compare(first: Path, second: Path) -> dict[str, Any]:
    """Compare two experiments on the evaluation questions that they share. This buys nothing."""
    a, b = sides = _sides(first, second)
    if a.name == b.name:
        a.name, b.name = str(first), str(second)
    ids = [id_ for id_, q in a.questions.items() if _same_answers(q, b.questions.get(id_))]
    if not ids:
        raise UserError(
            f"{first} and {second} share no evaluation question.\nGive both the same "
            "evaluation.questions, seed included, and run `dynamictrf evaluate` on the one that "
            "you changed."
        )
    replies = [side.replies(ids) for side in sides]
    one_model = a.ws.experiment.store == b.ws.experiment.store and a.ws.shares_replies_with(b.ws)
    if one_model and replies[0].equals(replies[1]):
        raise UserError(
            f"{first} and {second} ask one model by the same routes, so they have the same "
            "replies.\nGive one of them another `name` or `revision` under [model], and run it."
        )
    means = [rows.groupby("question_id")[MEASURES].mean() for rows in replies]
    if not (both := [id_ for id_ in ids if all(id_ in side.index for side in means)]):
        raise UserError(
            "No shared question has a reply from both models.\n"
            f"Buy them with: dynamictrf evaluate {first} && dynamictrf evaluate {second}"
        )
    about = [(a.questions[id_].task, a.questions[id_].graph_id) for id_ in both]
    questions = pd.DataFrame(about, both, ["task", "graph"])
    figures = paired(questions, means[0].loc[both], means[1].loc[both])
    warnings = ["Both ask one model, so only their routes and prices differ."] if one_model else []
    warnings += [
        f"{side.name}: {warning}"
        for side, rows in zip(sides, replies, strict=True)
        for warning in side.warnings(rows, ids)
    ]
    warnings += [
        f"{side.name}: Left out, as the other does not ask them: {alone:,} of its "
        f"{len(side.questions):,} questions."
        for side in sides
        if (alone := len(side.questions) - len(ids))
    ]
    return {
        "a": a.about(),
        "b": b.about(),
        **conclude(figures["overall"], a.name, b.name),
        "warnings": warnings,
        **figures,
    }


def _sides(first: Path, second: Path) -> tuple[_Side, _Side]:
    """Open both experiments, and refuse two files that are one experiment."""
    a, b = (read_experiment(file, stored=True) for file in (first, second))
    if first.samefile(second):
        raise UserError(f"Both files are {first}. Name two experiments, one for each model.")
    if (a.name, a.store) == (b.name, b.store):
        raise UserError(
            f'{first} and {second} are one experiment, "{a.name}", with one current version.\n'
            "Give one of them another `name` at the top, and run both. No reply is bought again."
        )
    return _Side(first, a), _Side(second, b)


def _same_answers(ours: Question, theirs: Question | None) -> bool:
    """Tell whether both files have the question, and expect the same answer to it."""
    if theirs is None or not ours.is_own:
        return theirs is not None
    return (ours.known.values, ours.known.match) == (theirs.known.values, theirs.known.match)
