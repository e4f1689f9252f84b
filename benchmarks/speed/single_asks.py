"""The cost of an ask after many others: python -m benchmarks.speed.single_asks [--after N ...]

One process asks new questions one at a time, under a budget. At each mark it reports the CPU time
of its next asks, that of a fresh `ask` command which buys a call, and the files in the store.
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.speed.measuring import (
    bare_environment,
    dynamictrf,
    machine,
    print_table,
    serving,
    write_experiment,
)
from dynamictrf import ask

TIMED_ASKS = 110  # enough to include ten merges
COMMANDS = 3


class Asker:
    """Asks questions that no cache has seen."""

    def __init__(self, experiment: Path) -> None:
        self.asked = 0
        self._experiment = experiment
        self._graph = experiment.with_name("graph.csv")
        self._graph.write_text("from,to\na,b\nb,c\nc,a\n")

    def in_process(self) -> float:
        """Ask through the Python API, and return the CPU seconds that it took."""
        before = time.process_time()
        assert not ask(self._graph, self._question(), self._experiment).cached
        return time.process_time() - before

    def as_command(self) -> float:
        """Ask through a new process, and return the CPU seconds that it took."""
        command = dynamictrf("ask", self._graph, self._question(), "--experiment", self._experiment)
        environment = bare_environment(self._experiment.with_name("home"))
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(list(map(str, command)), env=environment, capture_output=True, check=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    def _question(self) -> str:
        self.asked += 1
        return f"Why is it so, for the {self.asked}th time?"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--after", type=int, nargs="+", default=[10, 1000, 2500, 10_000])
    rows = []
    with TemporaryDirectory() as folder, serving(1000, latency_s=0) as server:
        file = write_experiment(Path(folder) / "e/ask.toml", server, "{ per_task = 1 }")
        asker = Asker(file)
        for mark in sorted(parser.parse_args().after):
            while asker.asked < mark:
                asker.in_process()
            sizes = [p.stat().st_size for p in file.with_name("store").rglob("*") if p.is_file()]
            command_s = median(asker.as_command() for _ in range(COMMANDS))
            ask_s = sum(asker.in_process() for _ in range(TIMED_ASKS)) / TIMED_ASKS
            figures = f"{1000 * ask_s:.1f}", f"{command_s:.2f}", f"{len(sizes):,}"
            rows.append([f"{mark:,}", *figures, f"{sum(sizes) / 1e6:.1f}"])
            print(f"After {mark:,}: {', '.join(figures)}", file=sys.stderr, flush=True)
    print(f"{machine()}.\n")
    print_table(["asks before", "an ask, CPU (ms)", "a command, CPU (s)", "files", "MB"], rows)


if __name__ == "__main__":
    main()
