"""A forked process gets child processes of its own."""

import subprocess
import sys

PLUG_IN = 'TEXTS = {"size": lambda graph: f"SIZE {len(graph)} SIZE"}'
# In a new process, since forking the test runner would copy its servers' threads.
PROGRAM = """
import multiprocessing, networkx, dynamictrf

def size(nodes):
    graph = networkx.path_graph(nodes)
    answer = dynamictrf.ask(graph, "Any cycle?", plugin=["mine.py"], trf="size", dry_run=True)
    return int(answer.prompt.split("SIZE")[1])

assert size(2) == 2
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(size, range(3, 43), chunksize=1) == list(range(3, 43))
assert size(50) == 50
"""


def test_forked_workers_get_their_own_plugin_results(tmp_path):
    (tmp_path / "mine.py").write_text(PLUG_IN)
    command = [sys.executable, "-c", PROGRAM]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert ran.returncode == 0, ran.stderr
