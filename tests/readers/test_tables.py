import csv
import json

import numpy as np
import pandas as pd
import pytest

from dynamictrf.errors import UserError
from dynamictrf.readers.rows import write_table

FRAME = pd.DataFrame(
    {
        "text": ["=1+1", "\t@cmd", "a\r=2", "0 → 1", None],
        "score": [-1.5, 1 / 3, None, 0, 2],
        "preferred": [["dot", "set"], [], np.array(["list"]), [], []],
    }
)


def test_csv_cannot_run_as_a_formula_and_keeps_numbers_and_lists(tmp_path):
    write_table(FRAME, tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["text"] for row in rows] == ["'=1+1", "'\t@cmd", "a\r=2", "0 → 1", ""]
    assert (rows[0]["score"], json.loads(rows[0]["preferred"])) == ("-1.5", ["dot", "set"])


def test_json_lines_keep_every_digit_and_write_gaps_as_null(tmp_path):
    write_table(FRAME, tmp_path / "t.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "t.jsonl").read_text().splitlines()]
    assert rows[1]["score"] == 1 / 3
    assert rows[2] == {"text": "a\r=2", "score": None, "preferred": ["list"]}
    assert rows[4]["text"] is None


def test_a_failed_write_leaves_the_older_file_and_no_draft(tmp_path):
    write_table(FRAME, tmp_path / "t.parquet")
    with pytest.raises(ValueError):
        write_table(pd.DataFrame({"mixed": [1, "a"]}), tmp_path / "t.parquet")
    assert pd.read_parquet(tmp_path / "t.parquet")["text"][0] == "=1+1"
    assert [path.name for path in tmp_path.iterdir()] == ["t.parquet"]


def test_an_unknown_suffix_or_a_folder_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"End it in \.parquet"):
        write_table(FRAME, tmp_path / "t.xls")
    (tmp_path / "t.csv").mkdir()
    with pytest.raises(UserError, match="Cannot write"):
        write_table(FRAME, tmp_path / "t.csv")
