import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from dynamictrf import grading
from dynamictrf.stages import probing
from dynamictrf.stages.results import results_table

pytestmark = pytest.mark.usefixtures("brief_reports")


@pytest.fixture
def edit_grader(tmp_path, monkeypatch):
    """Edit a copy of the grader's source, and have the grader call every reply right."""
    copy = shutil.copytree(Path(grading.__file__).parent, tmp_path / "grading")
    shutil.copytree(Path(grading.__file__).parents[1] / "graph", tmp_path / "graph")

    def edit():
        with (copy / "__init__.py").open("a") as file:
            file.write("# corrected\n")
        monkeypatch.setattr(grading, "__file__", str(copy / "__init__.py"))
        monkeypatch.setattr(
            probing, "grade", lambda *a, **k: replace(grading.grade(*a, **k), correct=True)
        )
        grading.grader_digest.cache_clear()

    yield edit
    grading.grader_digest.cache_clear()


def test_a_changed_grader_grades_the_stored_replies_again_for_free(lab, edit_grader, capsys):
    ws = lab.trained()
    lab.evaluate(ws)
    spent = ws.spent().calls

    def worst():
        results = results_table(ws).query("method == 'list'")
        return probing.probe_outcomes(ws).accuracy.min(axis=None), results["accuracy"].min()

    assert worst() == (0, 0)
    edit_grader()

    other = lab.open(questions={"per_task": 2})
    assert results_table(other).query("method == 'list'")["accuracy"].min() == 0
    assert "earlier grader" in capsys.readouterr().err

    assert min(worst()) >= 1
    assert "grader has changed" in capsys.readouterr().err
    assert ws.spent().calls == spent
