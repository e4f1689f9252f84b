"""Accuracy by graph size, family and true answer, and what the replies cost and lacked."""

import pandas as pd

from dynamictrf.evaluation.faults import routed_replies
from dynamictrf.evaluation.result_grid import Evidence, ResultGrid
from dynamictrf.evaluation.scorer import KEYS, headings, within
from dynamictrf.evaluation.table import Cell, ReportTable, number, shaded, significant

_BINS = 4
_MOST_ANSWERS = 10

_FAULTS = ["untagged", "unparsed", "cut_off", "refused"]


def by_size(result_grid: ResultGrid) -> ReportTable:
    def ranges(nodes: "pd.Series[int]") -> "pd.Series[str]":
        """Label node counts with up to four ranges, of about as many questions each."""
        same = nodes.groupby((nodes.rank(method="min") - 1) * _BINS // len(nodes))
        least, most = same.transform("min").astype(str), same.transform("max").astype(str)
        return least.where(least == most, least + "-" + most)

    questions = result_grid.questions.sort_values("nodes", kind="stable")
    groups = questions.groupby(KEYS)["nodes"].transform(ranges)
    note = "Accuracy in percent, for each range of node counts."
    return _table("by_size", "Accuracy by graph size", note, result_grid, groups, "nodes")


def by_family(result_grid: ResultGrid) -> ReportTable | None:
    groups = result_grid.questions["family"].dropna().sort_values(kind="stable")
    if groups.empty:
        return None
    note = "Accuracy in percent, for each family of graphs."
    return _table("by_family", "Accuracy by graph family", note, result_grid, groups, "family")


def by_answer(result_grid: ResultGrid) -> ReportTable | None:
    questions = result_grid.questions[result_grid.questions["answers"] == "few"].sort_values(
        "answer"
    )
    if questions.empty:
        return None

    def commonest(answers: "pd.Series[str]") -> "pd.Series[str]":
        return answers.where(answers.isin(answers.value_counts().index[:_MOST_ANSWERS]), "other")

    groups = questions.groupby(KEYS)["answer"].transform(commonest)
    note = (
        "Accuracy in percent. A method that is right on one answer and wrong on the others is "
        "giving that answer whatever the graph."
    )
    return _table("by_answer", "Accuracy by true answer", note, result_grid, groups, "answer")


def _table(
    name: str, title: str, note: str, result_grid: ResultGrid, groups: "pd.Series[str]", label: str
) -> ReportTable:
    methods = result_grid.named("router", "trf", "baseline", "no_graph")
    questions = result_grid.questions.loc[groups.index, KEYS].assign(**{label: groups})
    by = [questions[column] for column in questions]
    grouped = result_grid.measures["correct"].loc[groups.index, methods].groupby(by, sort=False)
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
    return ReportTable(
        name, title, note, ["task", label, "questions", *methods], blocks, data, words=2
    )


def reply_faults(evidence: Evidence) -> ReportTable:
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
    return ReportTable("replies", "Missing and faulty replies", note, head, [rows], data)


def times(evidence: Evidence) -> ReportTable | None:
    answers = evidence.answers.astype({"seconds": float}).dropna(subset="seconds")
    if answers.empty:
        return None
    groups = {label: answers[answers["trf"] == label] for label in evidence.asked} | {
        route.method.name: routed_replies(answers, route.choices)
        for route in evidence.routes
        if route.method.kind != "alpha"
    }
    data = pd.DataFrame(
        [
            (name, len(rows), *rows["seconds"].quantile([0.5, 0.95]))
            for name, rows in groups.items()
            if len(rows)
        ],
        columns=["method", "replies", "median_seconds", "p95_seconds"],
    )
    rows = [
        [Cell(name), Cell(f"{count:,}"), *(Cell(significant(value)) for value in seconds)]
        for name, count, *seconds in data.itertuples(index=False)
    ]
    note = (
        "Seconds from sending a call to its whole reply, under the load of the run that bought it."
    )
    if evidence.queued:
        note += " A local model's calls wait for each other, and that wait is included."
    if len(answers) < len(evidence.answers):
        note += " Replies from batches have no time, and are left out."
    head = ["", "timed replies", "median", "95th percentile"]
    return ReportTable("time", "Seconds for an answer", note, head, [rows], data)


def costs(result_grid: ResultGrid) -> ReportTable:
    measures = ["input_tokens", "output_tokens", "reasoning_tokens", "cost_usd"]
    means = pd.DataFrame({measure: result_grid.measures[measure].mean() for measure in measures})
    groups = [
        result_grid.named("trf"),
        result_grid.named("baseline", "no_graph"),
        result_grid.named("router", "transfer"),
    ]
    blocks = [
        [
            [
                Cell(str(method)),
                *(Cell(number(row[measure], ",.1f")) for measure in measures[:3]),
                Cell(significant(1000 * row["cost_usd"])),
            ]
            for method, row in means.loc[group].iterrows()
        ]
        for group in groups
        if group
    ]
    data = means.loc[[method for group in groups for method in group]]
    note = (
        "Mean tokens for one answer, over all the evaluation questions. Dollars are at today's "
        "prices for live calls or, where no price is set, at those paid."
    )
    head = ["", "input", "visible output", "reasoning", "$ for 1,000 answers"]
    return ReportTable("cost", "Cost", note, head, blocks, data.rename_axis("method").reset_index())
