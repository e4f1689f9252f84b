"""Running a command against the loopback server, and measuring it from the outside."""

import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from urllib.request import urlopen

import psutil

ROOT = Path(__file__).parents[2]
LATENCY_S = 0.05
IN_FLIGHT = 64
MAX_TOKENS = 1024
MODEL = "loopback-vlm"
K = 10


@dataclass(frozen=True)
class Run:
    """The measurements of one command."""

    started: float
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    arrivals: Sequence[float]

    @property
    def start_up_s(self) -> float:
        return self.arrivals[0] - self.started

    @property
    def steady_rate(self) -> float:
        """Calls a second at the server, leaving out the first and the last tenth of the calls."""
        first, last = len(self.arrivals) // 10, len(self.arrivals) * 9 // 10
        return (last - first) / (self.arrivals[last] - self.arrivals[first])


@dataclass(frozen=True)
class Server:
    url: str

    def run(self, command: Sequence[object], environment: Mapping[str, str], calls: int) -> Run:
        """Run and measure a command. It must succeed, and send the server exactly `calls` calls."""
        words = [str(word) for word in command]
        self._arrivals()
        with TemporaryFile() as log:
            started, cpu, peak = time.monotonic(), _cpu_of_children(), 0
            process = psutil.Popen(words, env=dict(environment), stdout=log, stderr=log, cwd=ROOT)
            while True:
                peak = max(peak, _resident_bytes(process))
                with suppress(psutil.TimeoutExpired):
                    status = process.wait(0.5)
                    break
            seconds, cpu = time.monotonic() - started, _cpu_of_children() - cpu
            arrivals = self._arrivals()
            if status or len(arrivals) != calls:
                log.seek(0)
                raise SystemExit(
                    f"{log.read().decode(errors='replace')[-3000:]}\n{' '.join(words)}\n"
                    f"ended with status {status}, after {len(arrivals):,} of {calls:,} calls."
                )
        return Run(started, seconds, cpu, peak, arrivals)

    def _arrivals(self) -> list[float]:
        with urlopen(f"{self.url}/arrivals") as response:
            return json.load(response)


@contextmanager
def serving(reply_characters: int = 0, latency_s: float = LATENCY_S) -> Iterator[Server]:
    """Run the loopback provider as a process of its own."""
    command = [sys.executable, "-m", "tests.support.provider", f"--latency={latency_s}"]
    command.append(f"--reply-characters={reply_characters}")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT) as process:
        try:
            yield Server(process.stdout.readline().strip())
        finally:
            process.terminate()


def bare_environment(home: Path) -> dict[str, str]:
    """Return an environment with no telemetry, and none of the user's keys or settings."""
    home.mkdir(exist_ok=True)
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "DO_NOT_TRACK": "1",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    }


def write_experiment(path: Path, server: Server, questions: str) -> Path:
    """Write an experiment of all eight TRFs, with a budget so that every call is reserved."""
    path.parent.mkdir(parents=True)
    path.write_text(f"""
[model]
provider = "openai"
name = "{MODEL}"
base_url = "{server.url}/v1"
max_tokens = {MAX_TOKENS}
concurrency = {IN_FLIGHT}
price_in = 2.5
price_out = 10.0
budget_usd = 100000

[probe]
questions = {questions}
k = {K}
""")
    return path


def dynamictrf(*arguments: object) -> list[object]:
    return [sys.executable, "-m", "dynamictrf", *arguments]


def machine() -> str:
    name = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        name = next(line for line in lines if line.startswith("model name")).partition(": ")[2]
    return f"{psutil.cpu_count()} cores of {name}, Python {platform.python_version()}"


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")


def _cpu_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _resident_bytes(process: psutil.Process) -> int:
    """Sum the memory of a process and its children. Shared pages count once for each."""
    total = 0
    with suppress(psutil.Error):
        for member in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                total += member.memory_info().rss
    return total
