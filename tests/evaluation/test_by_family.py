import pandas as pd
import pytest

from dynamictrf.stages.evaluations import report_folder


@pytest.mark.usefixtures("brief_reports")
def test_the_report_breaks_accuracy_down_by_family(lab):
    ws = lab.trained(questions={"per_task": 4, "families": ["tree", "grid"]})
    lab.evaluate(ws)
    table = pd.read_parquet(report_folder(ws).local / "tables" / "by_family.parquet")
    rows = table.query("method == 'list'")[["task", "family", "questions", "accuracy"]]
    assert sorted(rows.itertuples(index=False, name=None)) == [
        ("connectivity", "grid", 2, 1),
        ("connectivity", "tree", 2, 1),
        ("cycle", "grid", 2, 0),
        ("cycle", "tree", 2, 0),
    ]
