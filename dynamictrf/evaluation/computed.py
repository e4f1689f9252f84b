"""What the computed routes answered, beside the model's reading of the same questions."""

import pandas as pd

from dynamictrf.evaluation.methods import named
from dynamictrf.evaluation.result_grid import Evidence, ResultGrid
from dynamictrf.evaluation.scorer import OVERALL, task_title
from dynamictrf.evaluation.table import Cell, ReportTable, number, percent
from dynamictrf.trfs.computed import COMPUTED, DIRECT

# For each share in the table: its heading.
_SHARES = {
    "answered": "answered (%)",
    "accuracy": "right, of those (%)",
    "reading_accuracy": "right by reading (%)",
    "served": "served (%)",
}


def shares(evidence: Evidence, grid: ResultGrid) -> pd.DataFrame:
    """Return a row for each computed route and task, and one for the route over all the tasks."""
    answers, ids = evidence.answers, evidence.answers["question_id"]
    correct, computed = answers["correct"].astype(float), answers["computed"].astype(bool)
    reading = correct[answers["trf"] == evidence.plain].groupby(ids).mean()
    rows = pd.DataFrame(
        {
            "route": answers["trf"],
            "task": ids.map({id_: question.task for id_, question in evidence.questions.items()}),
            "question_id": ids,
            "answered": computed,
            "accuracy": correct.where(computed),
            "reading_accuracy": ids.map(reading).where(computed),
            "served": ids.map(grid.served) == answers["trf"],
            "calls": answers["calls"],
        }
    )[answers["trf"].isin(COMPUTED)]
    parts = [rows] if rows["task"].nunique() > 1 else []
    groups = pd.concat([*parts, rows.assign(task=OVERALL)]).groupby(["route", "task"], sort=False)
    found = groups[[*_SHARES, "calls"]].mean().assign(questions=groups["question_id"].nunique())
    return found.reset_index().sort_values("route", kind="stable", ignore_index=True)


def table(evidence: Evidence, grid: ResultGrid) -> ReportTable | None:
    """Tabulate the `shares`, if the evaluation has a computed route."""
    if (data := shares(evidence, grid)).empty:
        return None
    blocks = [
        [
            [
                *map(Cell, (row["route"], task_title(row["task"]), f"{row['questions']:,}")),
                *(Cell(percent(row[share])) for share in _SHARES),
                Cell(number(row["calls"], ".2f")),
            ]
            for _, row in rows.iterrows()
        ]
        for _, rows in data.groupby("route")
    ]
    note = (
        "A route answered if it computed the answer on the whole graph. The model read "
        f"{named(evidence.plain)} for the others, and those calls count too. Right by reading is "
        "the model's accuracy on the questions that the route answered."
    )
    head = ["route", "task", "questions", *_SHARES.values(), "calls for an answer"]
    return ReportTable("computed", "Answered on the whole graph", note, head, blocks, data, words=2)


def describe(evidence: Evidence, grid: ResultGrid) -> str:
    """Say how much each computed route answered, how well, and for how much it is served."""
    data, sentences = shares(evidence, grid), []
    for _, row in data[data["task"] == OVERALL].iterrows():
        route = row["route"]
        said = "With no model, " * (route == DIRECT) or "With the model's queries, "
        said += f"{named(route)} answers {row['answered']:.0%} of {row['questions']:,} questions"
        if row["answered"]:
            said += f", and is right on {row['accuracy']:.0%} of those"
        if route != evidence.plain and not pd.isna(read := row["reading_accuracy"]):
            said += f", against {read:.0%} by reading"
        if row["served"]:
            said += f". It is served for {row['served']:.0%} of the questions"
        elif row["answered"] and route == DIRECT:
            said += ". It is not served, as it is not shown to be as accurate as the model"
        sentences.append(f"{said}.")
    return " ".join(sentences)
