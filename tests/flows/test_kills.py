"""Never lose what was paid for."""

import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time

import pandas as pd
import psutil
import pytest

from dynamictrf.cli.stages import probe
from tests.support.provider import Provider
from tests.support.study import PRICES, Study, eventually

COLUMNS = ["question_id", "trf", "sample", "text", "input_tokens", "output_tokens", "finish"]
PRELOADED = [
    "dynamictrf.flows.probe",
    "dynamictrf.providers.openai.live",
    "openai.resources",
    "prefect.flow_engine",
    "prefect.task_engine",
    "fastapi",
]


@pytest.mark.slow
@pytest.mark.usefixtures("prefect")
def test_each_kill_loses_at_most_the_calls_in_flight(study, provider, cli, tmp_path):
    kills = 20

    def sized(study):
        return study.questions(per_task=2 * kills).set(probe={"shard_size": 24}, model=PRICES)

    # Each victim is forked from a process that has done the slow imports.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    sized(study)
    rng, provider.latency_s, lost = random.Random(7), 0.02, 0
    for _ in range(kills):
        moment = len(provider.calls) + rng.randint(1, 25)
        victim = context.Process(target=probe, args=(study.file,))
        victim.start()
        eventually(lambda moment=moment: len(provider.calls) >= moment, every=0.002)
        time.sleep(rng.uniform(0, 0.03))
        victim.kill()
        victim.join()
        assert victim.exitcode == -signal.SIGKILL
        eventually(lambda: not provider.in_flight)
        lost, before = len(provider.billed) - len(study.replies()), lost
        assert lost - before <= 4
        assert study.ws.spent().usd >= provider.spent(2.0, 10.0) - 1e-9
    assert lost > 0
    assert cli("probe", study.file).status == 0

    (tmp_path / "calm").mkdir()
    with Provider() as other:
        calm = sized(Study(other, tmp_path / "calm"))
        calm.buy()
    pd.testing.assert_frame_equal(study.replies()[COLUMNS], calm.replies()[COLUMNS])
    assert len(pd.read_parquet(tmp_path / "store" / "replies")) == 24 * kills


@pytest.mark.parametrize(
    "ending", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)]
)
@pytest.mark.usefixtures("prefect")  # Only for its database, which takes six seconds to build.
def test_a_command_with_its_own_server_ends_cleanly(study, provider, ending):
    provider.fault = lambda call: "hang" if call.number >= 10 else None
    env = {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}
    command = [sys.executable, "-m", "dynamictrf", "run", study.file]
    with subprocess.Popen(
        command, env=env, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as run:
        eventually(lambda: len(provider.calls) == 14, seconds=240)
        helpers = psutil.Process(run.pid).children(recursive=True)
        os.killpg(run.pid, ending)
        errors = run.communicate(timeout=60)[1]
    assert run.returncode == (130 if ending == signal.SIGINT else -ending)
    assert "Traceback" not in errors
    assert ("again to resume" in errors) == (ending == signal.SIGINT)
    assert (len(provider.calls), len(study.replies()), study.ws.spent().calls) == (14, 10, 14)
    assert helpers
    eventually(lambda: not any(map(_alive, helpers)), seconds=30)


def _alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
