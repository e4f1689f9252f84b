"""`ask` against stores of growing size: python -m benchmarks.speed.asking [CHECKOUT ...]

Each checkout is a folder that holds a `dynamictrf` package; the default is this one. The stores
are filled with made-up rows, in parts of 800 with replies of 1,000 characters. Each has a
trained outcome router, which chooses among the three texts.
"""

import argparse
import asyncio
import json
import random
import resource
import subprocess
import sys
import time
import uuid
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.speed.measuring import (
    bare_environment,
    machine,
    print_table,
    serving,
    write_experiment,
)
from dynamictrf.engine.client import buy_directly
from dynamictrf.engine.workspace import Workspace
from dynamictrf.settings import load_experiment
from dynamictrf.stages.probing import probe_outcomes, probe_requests
from dynamictrf.stages.training import publish, train
from dynamictrf.storage.journal import JournalName

PART_ROWS, SAMPLES, REPLY_CHARACTERS = 800, 10, 1000
COLD_RUNS = 3
PROBED = '{ per_task = 10, tasks = ["cycle"] }'
QUESTION = "Is there a cycle?"

# Runs in the checkout under test, so it uses only exported names. It prints wall and CPU seconds.
WARM = """
import asyncio, json, statistics, sys, time
import networkx as nx
from dynamictrf import ask, ask_async

file, question, at_once = sys.argv[1], sys.argv[2], int(sys.argv[3])

def timed(graph, cached):
    wall, cpu = time.perf_counter(), time.process_time()
    assert ask(graph, question, file).cached == cached
    return time.perf_counter() - wall, time.process_time() - cpu

async def together():
    wall, cpu = time.perf_counter(), time.process_time()
    graphs = (nx.gnm_random_graph(12, 20, seed) for seed in range(at_once))
    ends = []
    for answer in asyncio.as_completed([ask_async(g, question, file) for g in graphs]):
        await answer
        ends.append((time.perf_counter() - wall, time.process_time() - cpu))
    return ends

timed(nx.path_graph(3), False)
new = [timed(nx.path_graph(nodes), False) for nodes in range(4, 9)]
cached = [timed(nx.path_graph(nodes), True) for nodes in range(4, 9)]
found = {"cached": map(statistics.median, zip(*cached)), "new": map(statistics.median, zip(*new))}
if ends := asyncio.run(together()):
    found |= {f"first of {at_once} at once": ends[0], f"last of {at_once} at once": ends[-1]}
print(json.dumps({f"warm, {name}": list(times) for name, times in found.items()}))
"""


def with_a_router(file: Path) -> None:
    with file.open("a") as settings:
        settings.write('trfs = ["set", "list", "matrix"]\n[router]\nkind = "outcome"\n')
    ws = Workspace(load_experiment(file))
    ws.pins = ws.pins | {"pictures": 1}  # which every checkout knows
    asyncio.run(buy_directly(ws, probe_requests(ws), "probe"))
    outcomes = probe_outcomes(ws)
    assert publish(ws, outcomes, outcomes, train(ws, outcomes))["chosen"] == "outcome"


def fill(file: Path, replies: int) -> None:
    ws, rng = Workspace(load_experiment(file)), random.Random(0)
    ws.begin_buying()
    words = " ".join(rng.choices(["node", "edge", "so", "next", *map(str, range(30))], k=100_000))
    usual = {"task": "cycle", "trf": "set", "finish": "stop", "experiment": ws.experiment.name}
    usual |= {"served_model": ws.experiment.model.name, "endpoint": ws.experiment.model.base_url}
    counts = {"input_tokens": 200, "output_tokens": 50, "reasoning_tokens": 0, "created_at": 0}
    for _ in range(replies // PART_ROWS):
        keys = [uuid.uuid4().hex for _ in range(PART_ROWS // SAMPLES)]
        starts = [rng.randrange(len(words) - REPLY_CHARACTERS) for _ in range(PART_ROWS)]
        rows = [
            {"request": keys[n // SAMPLES], "sample": n % SAMPLES, **usual, **counts}
            | {"text": words[start : start + REPLY_CHARACTERS]}
            for n, start in enumerate(starts)
        ]
        event = {"event": "settle", "id": 0, "calls": len(rows), "usd": None, "replies": rows}
        ws.ledger.seal(JournalName.new(ws.experiment.name, ws.cache.name), [event])


def measure(checkout: Path, file: Path, at_once: int) -> dict[str, list[float]]:
    environment = bare_environment(file.parent / "home") | {"PYTHONPATH": str(checkout)}

    def run(*arguments: object) -> tuple[str, list[float]]:
        wall, cpu = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = [sys.executable, "-P", *map(str, arguments)]
        out = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
        used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu
        return out.decode(), [time.perf_counter() - wall, used]

    graph = file.with_name("graph.csv")
    graph.write_text("from,to\na,b\nb,c\nc,a\n")
    command = ["-m", "dynamictrf", "ask", graph, QUESTION, "--experiment", file]
    first, *cold = (run(*command)[1] for _ in range(1 + COLD_RUNS))
    found = {"command, new, with no index yet": first}
    found["command, cached"] = [median(times) for times in zip(*cold, strict=True)]
    return found | json.loads(run("-c", WARM, file, QUESTION, at_once)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", type=Path, nargs="*", default=[Path(__file__).parents[2]])
    parser.add_argument("--replies", type=int, nargs="+", default=[0, 56_000, 560_000])
    parser.add_argument("--at-once", type=int, default=200, help="asks, on the first store only")
    options = parser.parse_args()
    rows = []
    with serving(REPLY_CHARACTERS) as server:
        for replies in options.replies:
            for checkout in options.checkouts:
                at_once = options.at_once * (replies == options.replies[0])
                with TemporaryDirectory() as folder:
                    file = write_experiment(Path(folder) / "e/ask.toml", server, PROBED)
                    with_a_router(file)
                    fill(file, replies)
                    found = measure(checkout.resolve(), file, at_once)
                rows += [
                    [name, f"{replies:,}", checkout.name, *(f"{1000 * s:,.0f}" for s in seconds)]
                    for name, seconds in found.items()
                ]
    print(f"{machine()}.\n")
    header = ["ask", "replies stored", "checkout", "wall (ms)", "CPU (ms)"]
    print_table(header, sorted(rows, key=lambda row: row[0]))


if __name__ == "__main__":
    main()
