import csv
import datetime
import json

import pandas as pd
import pytest
from openpyxl import Workbook

from dynamictrf.errors import UserError
from dynamictrf.readers.outcome_files import read_outcomes
from dynamictrf.readers.question_files import read_questions
from dynamictrf.readers.rows import read_rows, write_table

OUTCOMES = pd.DataFrame(
    {
        "task": ["connectivity", "cycle"],
        "nodes": 3,
        "edges": "[[0, 1], [1, 2]]",
        "source": [0, None],
        "target": [2, None],
        "trf": "list",
        "correct": [0.5, 1.0],
        "tokens": [12.5, 1.125],
    }
)


@pytest.mark.parametrize("separator", [";", ",", "\t"])
def test_outcomes_may_have_decimal_commas(tmp_path, separator):
    OUTCOMES.to_csv(tmp_path / "o.csv", sep=separator, decimal=",", index=False)
    questions, rows, _ = read_outcomes(tmp_path / "o.csv")
    assert (list(rows["tokens"]), list(rows["correct"])) == ([12.5, 1.125], [0.5, 1])
    assert [question.target for question in questions.values()] == [2, None]


def tokens(tmp_path, *cells):
    lines = [f"cycle;2;[[0,1]];list;1;{cell}\n" for cell in cells]
    (tmp_path / "o.csv").write_text("task;nodes;edges;trf;correct;tokens\n" + "".join(lines))
    return list(read_outcomes(tmp_path / "o.csv").rows["tokens"])


def test_one_number_settles_the_mark_of_the_others(tmp_path):
    assert tokens(tmp_path, "1.250", "2.000,5") == [1250, 2000.5]
    assert tokens(tmp_path, "1,250", "2.5") == [1250, 2.5]
    with pytest.raises(UserError, match="line 2: 1,250 tokens can be a fraction or over"):
        tokens(tmp_path, "1,250", "7")


@pytest.mark.parametrize("before", ["", "\0", " \t", "\r\n", "\x1b\x7f", "\ufeff", "\u200b\u00a0"])
def test_no_text_reaches_a_csv_as_a_formula(tmp_path, before):
    texts = [f"{before}{sign}1+1" for sign in "=+-@＝＋"]
    write_table(pd.DataFrame({texts[0]: [*texts, f"{before}a=1"]}), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [row[0] for row in csv.reader(file)]
    assert cells == [*(f"'{text}" for text in (texts[0], *texts)), f"{before}a=1"]


def workbook(path, **sheets):
    book = Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_spreadsheet_holds_questions(tmp_path):
    rows = [["My questions"], [], [None, "Task", "Nodes", "Edges"], [None, "cycle", 2.0, "[[0,1]]"]]
    path = workbook(tmp_path / "q.xlsx", Notes=[["by", "the office"]], Questions=rows)
    [question] = read_questions(path)
    assert (question.nodes, question.edges, question.answer) == (2, ((0, 1),), "no")


def test_text_in_a_spreadsheet_stays_as_it_is_shown(tmp_path):
    triples = [["Nancy", "born", "None"]]
    rows = [
        ["Question", "Answer", "triples"],
        ["When, exactly?", datetime.date(1999, 5, 4), json.dumps(triples)],
    ]
    [(place, row)] = read_rows(workbook(tmp_path / "q.xlsx", Q=rows))
    assert place.endswith("sheet Q, line 2")
    assert row == {"question": "When, exactly?", "answer": "1999-05-04", "triples": triples}


def test_a_workbook_needs_one_sheet_with_a_header(tmp_path):
    rows = [["question", "answer"], ["Who?", "Ann"]]
    with pytest.raises(UserError, match="sheets 'Old', 'New'"):
        list(read_rows(workbook(tmp_path / "q.xlsx", Old=rows, New=rows)))
    with pytest.raises(UserError, match="no sheet with a header"):
        list(read_rows(workbook(tmp_path / "q.xlsx", Q=rows[1:])))


def test_a_lone_column_of_questions_may_hold_commas(tmp_path):
    (tmp_path / "q.csv").write_text("One question a line\nquestion\nWho, then?\n")
    assert [row for _, row in read_rows(tmp_path / "q.csv")] == [{"question": "Who, then?"}]
