"""Accuracy by graph size and by true answer."""

import pandas as pd

from dynamictrf.evaluation.board import Board
from dynamictrf.evaluation.scopes import KEYS, headings, within
from dynamictrf.evaluation.table import Cell, Table, shaded

_BINS = 4
_FEW_ANSWERS = ("connectivity", "cycle", "link_prediction", "node_classification")
_MOST_ANSWERS = 10


def by_size(board: Board) -> Table:
    def ranges(nodes: "pd.Series[int]") -> "pd.Series[str]":
        """Up to four ranges of about as many questions each."""
        same = nodes.groupby((nodes.rank(method="min") - 1) * _BINS // len(nodes))
        least, most = same.transform("min").astype(str), same.transform("max").astype(str)
        return least.where(least == most, least + "-" + most)

    questions = board.questions.sort_values("nodes", kind="stable")
    groups = questions.groupby(KEYS)["nodes"].transform(ranges)
    note = "Accuracy in percent, for each range of node counts."
    return _table("by_size", "Accuracy by graph size", note, board, groups, "nodes")


def by_answer(board: Board) -> Table | None:
    questions = board.questions[board.questions["task"].isin(_FEW_ANSWERS)].sort_values("answer")
    if questions.empty:
        return None

    def commonest(answers: "pd.Series[str]") -> "pd.Series[str]":
        return answers.where(answers.isin(answers.value_counts().index[:_MOST_ANSWERS]), "other")

    groups = questions.groupby(KEYS)["answer"].transform(commonest)
    note = (
        "Accuracy in percent. A method that is right on one answer and wrong on the others is "
        "giving that answer whatever the graph."
    )
    return _table("by_answer", "Accuracy by true answer", note, board, groups, "answer")


def _table(
    name: str, title: str, note: str, board: Board, groups: "pd.Series[str]", label: str
) -> Table:
    methods = board.named("router", "trf", "baseline")
    questions = board.questions.loc[groups.index, KEYS].assign(**{label: groups})
    by = [questions[column] for column in questions]
    grouped = board.measures["correct"].loc[groups.index, methods].groupby(by, sort=False)
    means = grouped.mean().set_index(grouped.size().rename("questions"), append=True)
    data = means.melt(var_name="method", value_name="accuracy", ignore_index=False).reset_index()

    def block(heading: str, rows: pd.DataFrame) -> list[list[Cell]]:
        cells = [
            [Cell(""), Cell(str(group)), Cell(f"{count:,}"), *map(shaded, row["accuracy"])]
            for (group, count), row in rows.groupby([label, "questions"], sort=False)
        ]
        cells[0][0] = Cell(heading)
        return cells

    titles = headings(questions.sort_index())
    blocks = [block(heading, within(data, scope)) for scope, heading in titles.items()]
    return Table(name, title, note, ["task", label, "questions", *methods], blocks, data, words=2)
