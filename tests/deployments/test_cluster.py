"""A Dask scheduler and two worker processes, probing into an S3-compatible server."""

import os
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import boto3
import distributed
import psutil
import pytest

from dynamictrf.server.launching import free_port
from dynamictrf.server.tether import tethered
from tests.support.study import PRICES, eventually

pytestmark = pytest.mark.slow
NO_DASHBOARD = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def start(name, *command, env=None):
            command = [sys.executable, "-m", *map(str, command)]
            return stack.enter_context(tethered(command, tmp_path / f"{name}.log", env or {}))

        yield start


@pytest.fixture
def bucket(start, monkeypatch):
    port = free_port()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
    start("s3", "moto.server", "-H", "127.0.0.1", "-p", port)
    eventually(lambda: listening(port))
    boto3.client("s3").create_bucket(Bucket="graphs")
    return "s3://graphs/store"


def test_a_killed_worker_leaves_one_row_a_call(study, provider, cli, prefect, bucket, start):
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    start("scheduler", "distributed.cli.dask_scheduler", "--port", port, *NO_DASHBOARD)
    eventually(lambda: listening(port))
    workers = {
        key: start(
            key,
            *("distributed.cli.dask_worker", address, "--nthreads", 1, "--no-nanny", *NO_DASHBOARD),
            env={"ACME_KEY": key},
        )
        for key in ("first-workers-key", "second-workers-key")
    }
    with distributed.Client(address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)
    assert "ACME_KEY" not in os.environ

    (study.file.parent / "mine.py").write_text('TEXTS = {"pairs": lambda graph: str(graph.edges)}')
    study.questions(per_task=8).set(
        plugins=["mine.py"],
        store=bucket,
        cluster={"address": address, "shards": 2},
        probe={"shard_size": 24, "trfs": ["dot", "pairs"]},
        model={**PRICES, "api_key_env": "ACME_KEY", "budget_usd": 1.0},
    )
    provider.latency_s = 0.2

    ended = threading.Event()

    def midway():
        return sum(call.key == "first-workers-key" for call in provider.calls) >= 10

    def kill_one_midway():
        eventually(lambda: midway() or ended.is_set(), 240)
        psutil.Process(workers["first-workers-key"].pid).children()[0].kill()

    with ThreadPoolExecutor() as pool:
        killed = pool.submit(kill_one_midway)
        try:
            ran = cli("run", study.file)
        finally:
            ended.set()  # A run that fails early is reported at once.
        killed.result()
    assert ran.status == 0 and midway(), ran.err
    assert "s3://graphs/store/experiments/acme/report/report.html" in ran.out

    ws = study.ws
    rows = [row for table in ws.cache.tables() for row in table.to_pylist()]
    assert len(study.replies()) == 96
    assert len(rows) == len({(row["request"], row["sample"]) for row in rows}) == 96 + 4
    assert len(provider.billed) <= len(rows) + 2
    assert {call.key for call in provider.calls} == set(workers)
    assert provider.peak_in_flight <= 4
    assert ws.spent().calls >= len(provider.billed)
    assert not (ws.store.root / "journals").files()

    before = len(provider.calls)
    study.questions(seed=5).set(probe={"plan": "adaptive", "calls": 30, "k": 1})
    ran = cli("probe", study.file)
    assert (ran.status, "round-2" in ran.err) == (0, True), ran.err
    assert [call.key for call in provider.calls[before:]] == ["second-workers-key"] * 30
