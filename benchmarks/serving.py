"""A second process's first context on a million triples, and the HTTP server's rate and memory.

python -m benchmarks.serving start [--triples 1000000]
python -m benchmarks.serving http DATA [--requests 100000] [--workers 2] [--store FOLDER]
                                       [--repeat] [--untrained]

DATA holds metaqa/. The client of the server runs on the same cores.
"""

import argparse
import asyncio
import itertools
import json
import os
import random
import re
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import psutil

from benchmarks.context import read_rows, trained_experiment
from benchmarks.own_questions import write_graph
from benchmarks.speed.measuring import dynamictrf, machine, print_table

CONNECTIONS, STAGES, REPEATS = 16, 5, 5
FIRST_CONTEXT = """
import resource, sys, dynamictrf
assert dynamictrf.context(dynamictrf.open_graph(sys.argv[1]), sys.argv[2]).triples
used = resource.getrusage(resource.RUSAGE_SELF)
print(used.ru_utime + used.ru_stime, flush=True)
"""


def start(folder: Path, triples: int) -> None:
    """Time new processes from their start to their first context, imports included."""
    write_graph(folder, triples, 100)
    question = (folder / "all.csv").read_text().partition(",")[0]

    def timed() -> tuple[float, float]:
        command = [sys.executable, "-c", FIRST_CONTEXT, folder / "kb.tsv", question]
        started = time.monotonic()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            cpu_seconds = float(process.stdout.readline())
            return time.monotonic() - started, cpu_seconds

    first, later = timed(), map(median, zip(*(timed() for _ in range(REPEATS)), strict=True))
    [saved] = folder.rglob("*.index")
    print(f"{triples:,} triples, an index of {saved.stat().st_size / 1e6:,.0f} MB, {machine()}\n")
    rows = {"the first, which reads and saves": first, f"later ones, median of {REPEATS}": later}
    table = [[name, *(f"{seconds:.2f}" for seconds in row)] for name, row in rows.items()]
    print_table(["process", "seconds", "CPU seconds"], table)


def new_questions(metaqa: Path) -> list[str]:
    """Return MetaQA's test questions, each about many random nodes of its subject's kind."""
    rows, names, rng = read_rows(metaqa / "test.jsonl.gz"), defaultdict(list), random.Random(0)
    for row in rows + read_rows(metaqa / "train.jsonl.gz"):
        row["kind"] = row["true_path"].partition("_to_")[0]
        names[row["kind"]].append(row["true_start"])
    return [
        row["question"].replace(row["true_start"], rng.choice(names[row["kind"]]))
        for row in rng.choices(rows, k=200_000)
    ]


def http(metaqa: Path, experiment: Path | None, requests: int, workers: int, repeat: bool) -> None:
    """Post new questions or, with `repeat`, the first 1,500 again and again."""
    texts = new_questions(metaqa)[: 1500 if repeat else None]
    bodies = (json.dumps({"question": text}) for text in itertools.cycle(texts))
    command = dynamictrf("mcp", metaqa / "kb.tsv.gz", "--http", 0, "--workers", workers)
    command += ["--experiment", experiment] if experiment else []
    with psutil.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(next(filter(None, map(re.compile(r":(\d+)/mcp").search, server.stderr)))[1])
            for _ in range(3):  # until every worker is up and warm
                asyncio.run(post_all(port, itertools.islice(bodies, 500)))
            table, count = [], requests // STAGES
            for stage in range(1, STAGES + 1):
                started, cpu = time.monotonic(), usage(server)[0]
                waits = asyncio.run(post_all(port, itertools.islice(bodies, count)))
                rate, (cpu_after, memory) = count / (time.monotonic() - started), usage(server)
                figures = 1000 * (cpu_after - cpu) / count, 1000 * quantiles(waits, n=100)[-1]
                table.append([f"{stage * count:,}", f"{rate:,.0f}"])
                table[-1] += [f"{figure:.1f}" for figure in (*figures, memory / 1e6)]
        finally:
            server.terminate()
    print(f"{workers} workers, {CONNECTIONS} connections, {machine()}\n")
    print_table(["requests", "a second", "CPU ms each", "99th percentile, ms", "MB"], table)


async def post_all(port: int, bodies) -> list[float]:
    """Post the bodies and return each one's wait. Bare streams leave the cores to the server."""
    waits = []

    async def connection() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for body in bodies:
            started = time.monotonic()
            head = f"POST /context HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
            writer.write(f"{head}\r\n\r\n{body}".encode())
            headers = await reader.readuntil(b"\r\n\r\n")
            reply = await reader.readexactly(int(re.search(rb"length: (\d+)", headers)[1]))
            if not headers.startswith(b"HTTP/1.1 200"):
                raise SystemExit(f"{body} got {reply.decode()}")
            waits.append(time.monotonic() - started)
        writer.close()

    await asyncio.gather(*(connection() for _ in range(CONNECTIONS)))
    return waits


def usage(server: psutil.Process) -> tuple[float, int]:
    """Return the CPU seconds and the resident bytes of the server with its workers."""
    processes = [server, *server.children(recursive=True)]
    return (
        sum(sum(process.cpu_times()[:2]) for process in processes),
        sum(process.memory_info().rss for process in processes),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("start").add_argument("--triples", type=int, default=1_000_000)
    serving = commands.add_parser("http")
    serving.add_argument("data", type=Path)
    serving.add_argument("--requests", type=int, default=100_000)
    serving.add_argument("--workers", type=int, default=2)
    serving.add_argument("--store", type=Path, help="keeps the trained experiment for the next run")
    serving.add_argument("--repeat", action="store_true", help="send the same 1,500 requests again")
    serving.add_argument("--untrained", action="store_true", help="serve with no experiment")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        # An installed package has its bytecode, so a checkout gets some too.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["DYNAMICTRF_CACHE"] = scratch
        if options.command == "start":
            start(Path(scratch), options.triples)
        else:
            metaqa, store = options.data / "metaqa", options.store or Path(scratch)
            experiment = None if options.untrained else trained_experiment(metaqa, store)
            http(metaqa, experiment, options.requests, options.workers, options.repeat)


if __name__ == "__main__":
    main()
