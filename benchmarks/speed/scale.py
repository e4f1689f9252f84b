"""A tenth of the paper's probe, then all of it: python -m benchmarks.speed.scale"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.measuring import (
    Server,
    bare_environment,
    dynamictrf,
    machine,
    print_table,
    serving,
    write_experiment,
)
from dynamictrf.engine.requests import count_calls
from dynamictrf.engine.workspace import Workspace
from dynamictrf.settings.experiment import load_experiment
from dynamictrf.stages.probing import probe_requests

REPLY_CHARACTERS = 1000


def measure(folder: Path, server: Server, per_task: int) -> dict[str, str]:
    questions = f"{{ per_task = {per_task} }}"
    experiment = write_experiment(folder / str(per_task) / "scale.toml", server, questions)
    ws, environment = Workspace(load_experiment(experiment)), bare_environment(folder / "home")
    calls = count_calls(ws.missing(probe_requests(ws)))
    print(f"Running {calls:,} calls", file=sys.stderr)
    probe = server.run(dynamictrf("probe", experiment), environment, calls)
    rerun = server.run(dynamictrf("probe", experiment), environment, 0)
    (ws.records / "graded").remove()  # or the export would reuse the probe's verdicts
    export = dynamictrf("export", experiment, "preferences", experiment.with_suffix(".parquet"))
    grading = server.run(export, environment, 0)
    files = ws.store.root.files(recursive=True)
    peak = max(run.peak_bytes for run in (probe, rerun, grading))
    return {
        "replies": f"{ws.spent().replies:,}",
        "pictures drawn": f"{sum(name.endswith('.png') for name in files):,}",
        "probe (s)": f"{probe.seconds:,.0f}",
        "probe, for 1,000 replies (s)": f"{1000 * probe.seconds / calls:.2f}",
        "steady calls/s, drawing included": f"{probe.steady_rate:,.0f}",
        "peak memory, all processes (MB)": f"{peak / 1e6:,.0f}",
        "rerun with nothing to do (s)": f"{rerun.seconds:.1f}",
        "grading and preferences (s)": f"{grading.seconds:.1f}",
        "Parquet files": f"{sum(name.endswith('.parquet') for name in files):,}",
        "store (MB)": f"{sum(files.values()) / 1e6:,.0f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--per-task", type=int, nargs="+", default=[100, 1000], help="560 calls for each"
    )
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the stores")
    options = parser.parse_args()
    columns = []
    with TemporaryDirectory() as scratch, serving(REPLY_CHARACTERS) as server:
        folder = (options.keep or Path(scratch)).resolve()
        for per_task in options.per_task:
            columns.append(measure(folder, server, per_task))
            print(columns[-1], file=sys.stderr)
    print(f"{machine()}.\n")
    header, *rows = ([name, *(column[name] for column in columns)] for name in columns[0])
    print_table(header, rows)


if __name__ == "__main__":
    main()
