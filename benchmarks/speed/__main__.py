"""Calls a second, side by side: python -m benchmarks.speed"""

import argparse
import itertools
import json
import shutil
import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.measuring import (
    IN_FLIGHT,
    LATENCY_S,
    MAX_TOKENS,
    MODEL,
    K,
    Run,
    Server,
    bare_environment,
    dynamictrf,
    machine,
    print_table,
    serving,
    write_experiment,
)
from benchmarks.speed.peers import REQUIREMENTS, peer_environment, peer_python
from dynamictrf.engine.workspace import Workspace
from dynamictrf.problems import PROBE_TASKS
from dynamictrf.problems.generation import generate
from dynamictrf.readers.question_files import write_questions
from dynamictrf.settings.experiment import load_experiment
from dynamictrf.stages.probing import probe_requests
from dynamictrf.trfs.names import PAPER_TRFS

# Each client's title, its script, and the multiple of its speed that dynamictrf aims for.
CLIENTS = {
    "aiohttp": ("bare aiohttp", "bare_aiohttp.py", None),
    "sdk": ("bare SDK on aiohttp", "bare_sdk.py", 0.95),
    "curator": ("Curator 0.1.31", "with_curator.py", 2),
    "inspect": ("Inspect AI 0.3.298", "with_inspect.py", 8),
}
OURS, COLD = "dynamictrf", "dynamictrf, drawing as it goes"


class Race:
    """The cold run comes first: it draws the pictures that every later run sends."""

    def __init__(self, folder: Path, server: Server, questions: int) -> None:
        self._folder, self._server = folder, server
        self._numbers = itertools.count()
        self.calls = questions * len(PAPER_TRFS) * K
        per_task = -(-questions // len(PROBE_TASKS))
        by_task = [generate([task], per_task) for task in PROBE_TASKS]
        in_turn = [question for turn in zip(*by_task, strict=True) for question in turn]
        write_questions(in_turn[:questions], folder / "questions.jsonl")
        self._drawn = Workspace(load_experiment(cold := self._experiment()))
        self.cold = self._probe(cold)
        self.picture_sizes = self._write_workload()

    def ours(self) -> Run:
        experiment = self._experiment()
        shutil.copytree(
            self._drawn.store.pictures.folder.local, experiment.parent / "store/pictures"
        )
        return self._probe(experiment)

    def client(self, name: str) -> Run:
        home = self._folder / f"home-{next(self._numbers)}"
        python, environment = sys.executable, bare_environment(home)
        if name in REQUIREMENTS:
            python, environment = peer_python(name), peer_environment(home, self._server)
        script = Path(__file__).parent / "clients" / CLIENTS[name][1]
        command = [python, script, self._folder / "workload.json"]
        return self._server.run(command, environment, self.calls)

    def _experiment(self) -> Path:
        path = self._folder / f"run-{next(self._numbers)}" / "bench.toml"
        return write_experiment(path, self._server, '{ file = "../questions.jsonl" }')

    def _probe(self, experiment: Path) -> Run:
        environment = bare_environment(self._folder / "home")
        run = self._server.run(dynamictrf("probe", experiment), environment, self.calls)
        ws = Workspace(load_experiment(experiment))
        if ws.missing(probe_requests(ws)):
            raise SystemExit("The probe ended without storing every reply.")
        return run

    def _write_workload(self) -> list[int]:
        prompts, sizes = [], []
        for number, request in enumerate(probe_requests(self._drawn)):
            path = None
            if picture := request.prompt.picture:
                path = self._folder / f"{number}.png"
                sizes.append(path.write_bytes(self._drawn.store.pictures.get(picture.identity)))
            prompts.append({"text": request.prompt.text, "picture": path and str(path)})
        workload = {
            "url": f"{self._server.url}/v1",
            "model": MODEL,
            "max_tokens": MAX_TOKENS,
            "in_flight": IN_FLIGHT,
            "k": K,
            "prompts": prompts,
        }
        (self._folder / "workload.json").write_text(json.dumps(workload))
        return sizes


def report(race: Race, runs: dict[str, list[Run]]) -> None:
    def median(title: str, measure: str) -> float:
        return statistics.median(getattr(run, measure) for run in runs[title])

    print(
        f"{machine()}. {race.calls:,} calls, {IN_FLIGHT} in flight, {LATENCY_S * 1000:.0f} ms "
        f"latency; {len(race.picture_sizes)} pictures of "
        f"{statistics.mean(race.picture_sizes) / 1000:.0f} KB on average.\n"
    )
    rows = [["wire ceiling", f"{IN_FLIGHT / LATENCY_S:,.0f}", "", "", ""]]
    for title in runs:
        times = (f"{median(title, m):.1f}" for m in ("start_up_s", "seconds", "cpu_seconds"))
        rows.append([title, f"{median(title, 'steady_rate'):,.0f}", *times])
    print_table(["", "steady calls/s", "start-up (s)", "whole run (s)", "CPU (s)"], rows)
    print()
    for title, _, goal in CLIENTS.values():
        if goal and title in runs:
            ratio = median(OURS, "steady_rate") / median(title, "steady_rate")
            print(f"{ratio:.2f}x {title}: {'meets' if ratio >= goal else 'MISSES'} {goal}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=100, help="80 calls each")
    parser.add_argument("--rounds", type=int, default=1, help="report the median of this many")
    parser.add_argument("--against", nargs="*", choices=CLIENTS, default=list(CLIENTS))
    options = parser.parse_args()
    for name in REQUIREMENTS.keys() & options.against:
        peer_python(name)
    runs: dict[str, list[Run]] = {}
    with TemporaryDirectory() as folder, serving() as server:
        print(f"Running {COLD}", file=sys.stderr)
        race = Race(Path(folder), server, options.questions)
        for name in [*options.against, OURS] * options.rounds:
            title = OURS if name == OURS else CLIENTS[name][0]
            print(f"Running {title}", file=sys.stderr)
            runs.setdefault(title, []).append(race.ours() if name == OURS else race.client(name))
    report(race, runs | {COLD: [race.cold]})


if __name__ == "__main__":
    main()
