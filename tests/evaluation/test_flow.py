import os
import subprocess
import sys

import pandas as pd
import pytest

from dynamictrf.stages.evaluations import report_location


@pytest.mark.slow
def test_evaluate_reports_on_a_stopped_run_and_the_next_run_finishes_it(
    lab, cli, tmp_path, tmp_path_factory
):
    home = tmp_path_factory.getbasetemp() / "own-server"  # whose database is built only once
    sets = [{"name": "=1+1", "per_task": 3}]
    settings = {"baselines": ["graphdpr"], "questions": sets}
    ws = lab.trained(model={"max_calls": 60 + 30}, **settings)

    def evaluate():
        environment = os.environ | {"PREFECT_HOME": str(home), "COLUMNS": "80"}
        environment.pop("PREFECT_API_URL", None)
        command = [sys.executable, "-m", "dynamictrf", "evaluate", tmp_path / "acme.toml"]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    stopped = evaluate()
    assert stopped.returncode == 3
    assert f"A report on the replies so far: {report_location(ws)}" in stopped.stderr

    file = lab.write(**settings)
    finished = evaluate()
    assert finished.returncode == 0
    assert "Traceback" not in stopped.stderr + finished.stderr
    assert len(lab.provider.calls) == 6 * 2 * (3 + 3)
    assert "outcome router" in finished.stdout and "missing" not in finished.stdout
    assert max(map(len, finished.stdout.splitlines()[:-1])) <= 80

    assert cli("export", file, "results", tmp_path / "results.csv").status == 0
    assert not pd.read_csv(tmp_path / "results.csv")["set"].str.startswith("=").any()
