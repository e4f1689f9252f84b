"""What was asked and received, what went wrong with the replies, and what they cost."""

import pandas as pd

from dynamictrf.evaluation.board import Board
from dynamictrf.evaluation.evidence import Evidence
from dynamictrf.evaluation.table import Cell, Table, number, shaded

_FAULTS = ["untagged", "unparsed", "cut_off", "refused"]


def reply_faults(evidence: Evidence) -> Table:
    answers = evidence.answers
    parsed, tagged = answers["parsed"].astype(bool), answers["tagged"].astype(bool)
    faults = pd.DataFrame(
        {
            "untagged": parsed & ~tagged,
            "unparsed": ~parsed,
            "cut_off": answers["finish"] == "length",
            "refused": answers["finish"] == "refused",
        }
    ).groupby(answers["trf"])
    data = pd.DataFrame({"asked": pd.Series(evidence.asked)})
    data["missing"] = data["asked"] - faults.size().reindex(data.index, fill_value=0)
    data = data.join(faults.mean()).rename_axis("trf").reset_index()
    rows = [
        [
            *map(Cell, (row["trf"], f"{row['asked']:,}", f"{row['missing']:,}")),
            *(shaded(row[fault]) for fault in _FAULTS),
        ]
        for _, row in data.iterrows()
    ]
    note = (
        "A missing reply is left out of every score. The other columns are percentages of the "
        "replies received. An untagged reply gave a clear answer outside the answer tags, and is "
        "graded on it. An unparsed one gave none, and is wrong. A reply that was cut off at the "
        "token limit, or refused, is graded on its text."
    )
    head = ["", "asked", "missing", *(fault.replace("_", " ") for fault in _FAULTS)]
    return Table("replies", "Missing and faulty replies", note, head, [rows], data)


def costs(board: Board) -> Table:
    measures = ["input_tokens", "output_tokens", "reasoning_tokens", "cost_usd"]
    means = pd.DataFrame({measure: board.measures[measure].mean() for measure in measures})
    groups = [board.named("trf"), board.named("baseline"), board.named("router", "transfer")]
    blocks = [
        [
            [
                Cell(str(method)),
                *(Cell(number(row[measure], ",.1f")) for measure in measures[:3]),
                Cell(number(1000 * row["cost_usd"], ",.2f")),
            ]
            for method, row in means.loc[group].iterrows()
        ]
        for group in groups
        if group
    ]
    data = means.loc[[method for group in groups for method in group]]
    note = (
        "Mean tokens for one answer, over all the evaluation questions. Dollars are at the prices "
        "paid; a model with no price has none."
    )
    head = ["", "input", "visible output", "reasoning", "$ for 1,000 answers"]
    return Table("cost", "Cost", note, head, blocks, data.rename_axis("method").reset_index())
