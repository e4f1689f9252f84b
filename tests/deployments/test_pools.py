"""Deployments on a real server, with real workers."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.parse import urljoin

import httpx
import pytest
from playwright.sync_api import TimeoutError as PageTimeout
from prefect.client.orchestration import get_client
from prefect.deployments import run_deployment
from prefect.states import Cancelled, Cancelling, Running

from dynamictrf.flows import hand_off
from dynamictrf.server.launching import free_port, local_worker
from dynamictrf.stages.versions import version_numbers
from tests.support.browser import open_page
from tests.support.prefect_records import artifacts, ended, latest_run, runs, task_states
from tests.support.study import PRICES, eventually

pytestmark = pytest.mark.slow
LONG = {"seconds": 400, "every": 0.5}


@contextmanager
def worker(pool, server):
    with local_worker(pool, server, {"PREFECT_WORKER_QUERY_SECONDS": "2"}):
        yield


@pytest.fixture(scope="module")
def cpu_worker(prefect):
    with worker("dynamictrf-cpu", prefect):
        yield


def deploy(cli, study, **tables):
    ran = cli("deploy", study.set(**tables).file)
    assert ran.status == 0, ran.err
    with get_client(sync_client=True) as client:
        return client.read_deployment_by_name(f"rebuild/{study.experiment.name}")


def sign_in(page, address):
    """Open the printed address, and wait for the menu, which shows once the secret is checked.

    Prefect's UI forgets the secret if the page is left during that check.
    """
    page.goto(address)
    page.get_by_role("link", name="Deployments").first.wait_for()


def visit(page, address, *texts):
    """Load a page of the UI until it shows these texts.

    A page that is still loading can rewrite its own address, which undoes a click or a tab.
    """
    for attempts_left in range(3, -1, -1):
        page.goto(address)
        try:
            for text in texts:
                page.get_by_text(text).first.wait_for(timeout=30_000)
            return
        except PageTimeout:
            if not attempts_left:
                raise AssertionError(f"{page.url} shows:\n{page.inner_text('body')}") from None


def with_a_plugin(study):
    (study.file.parent / "mine.py").write_text('TEXTS = {"pairs": lambda graph: str(graph.edges)}')
    return study.set(plugins=["mine.py"], probe={"trfs": ["set", "pairs"]})


def test_a_worker_with_another_plugin_says_so_before_it_buys(study, cli, cpu_worker):
    deploy(cli, with_a_plugin(study), name="edited")
    (study.file.parent / "mine.py").write_text('TEXTS = {"pairs": str}')
    rebuild = run_deployment("rebuild/edited", timeout=0)
    assert "mine.py has other contents" in eventually(lambda: ended(rebuild), **LONG).state.message
    assert study.provider.calls == []


def test_a_schedule_starts_a_rebuild_that_trains_on_the_gpu_pool(study, cli, prefect, cpu_worker):
    soon = (time.gmtime().tm_sec + 18) % 60  # A sixth field is the second of each minute.
    schedule = {"cron": f"* * * * * {soon}", "mode": "grow", "grow_by": 1}
    first = deploy(cli, with_a_plugin(study), name="weekly", schedule=schedule)
    eventually(lambda: study.provider.calls, **LONG)
    rebuild = runs("rebuild", "weekly")[-1]  # The next minute's may have been cancelled since.
    assert rebuild.auto_scheduled
    second = deploy(cli, study, schedule=None)
    assert (second.id, len(first.schedules), second.schedules) == (first.id, 1, [])

    waiting = eventually(lambda: artifacts(rebuild).get("weekly-waiting"), **LONG)
    assert "waiting for a worker in the pool dynamictrf-gpu" in waiting
    with worker("dynamictrf-gpu", prefect):
        assert eventually(lambda: ended(rebuild), **LONG).state.is_completed()
    train, evaluate = latest_run("train", "weekly"), latest_run("evaluate", "weekly")
    assert (train.work_pool_name, evaluate.work_pool_name) == ("dynamictrf-gpu", "dynamictrf-cpu")
    assert task_states(train, tag="gpu") == {"train-router": "Completed"}
    assert len(study.provider.calls) == 36 + 4
    assert version_numbers(study.ws) == [1]


def test_a_cancelled_training_fails_the_rebuild(study, cli, cpu_worker):
    deploy(cli, study, name="cancelled", pools={"gpu": "idle"})
    rebuild = run_deployment("rebuild/cancelled", timeout=0)
    train = eventually(lambda: latest_run("train", "cancelled"), **LONG)
    with get_client(sync_client=True) as client:
        client.set_flow_run_state(train.id, Cancelled())
    state = eventually(lambda: ended(rebuild), **LONG).state
    assert (state.name, "ended Cancelled" in state.message) == ("Failed", True)


def test_cancelling_a_rebuild_withdraws_its_training(study, cli, cpu_worker):
    deploy(cli, study, name="dropped", pools={"gpu": "idle"})
    rebuild = run_deployment("rebuild/dropped", timeout=0)
    eventually(lambda: "dropped-waiting" in artifacts(rebuild), **LONG)
    with get_client(sync_client=True) as client:
        client.set_flow_run_state(rebuild.id, Cancelling())
    assert eventually(lambda: ended(latest_run("train", "dropped")), **LONG).state.is_cancelled()


def test_a_stage_whose_worker_died_is_marked_crashed(study, cli, prefect, monkeypatch):
    deploy(cli, study, name="orphaned", pools={"gpu": "idle"})
    monkeypatch.setattr(hand_off, "_SILENCE_S", 0)
    train = run_deployment("train/orphaned", timeout=0)
    with get_client(sync_client=True) as client:
        client.set_flow_run_state(train.id, Running(), force=True)
        assert hand_off.wait_for_stage(client, train, "train", study.experiment).state.is_crashed()


def test_a_probe_placed_on_a_pool_with_no_worker_is_withdrawn(study, cli, cpu_worker):
    deploy(cli, study, name="placed", pools={"gpu": "idle", "probe_on_gpu": True, "wait_s": 1})
    rebuild = run_deployment("rebuild/placed", timeout=0)
    assert "no worker in the pool idle" in eventually(lambda: ended(rebuild), **LONG).state.message
    probe = latest_run("probe", "placed")
    assert (probe.work_pool_name, probe.state.name) == ("idle", "Cancelled")


def test_the_ui_shows_failed_shards_and_retry_buys_only_those(
    study, provider, cli, prefect, cpu_worker, tmp_path
):
    study.questions(tasks=["connectivity", "cycle", "max_flow"])
    probe = {"shard_size": 1, "trfs": ["neato", "set"]}
    deploy(cli, study, probe=probe, model={**PRICES, "max_attempts": 1})
    provider.fault = lambda call: 503 if "cycle" in call.text else None
    rebuild = run_deployment("rebuild/acme", timeout=0)
    assert eventually(lambda: ended(rebuild), **LONG).state.is_failed()
    eventually(lambda: len(task_states(rebuild)) == 6, **LONG)
    address = f"{prefect.address}/v2/runs/flow-run/{rebuild.id}"

    with open_page() as page, worker("dynamictrf-gpu", prefect):
        sign_in(page, prefect.sign_in_url)
        visit(page, f"{address}?tab=TaskRuns", "cycle-000", "cycle-001", "max_flow-001")
        shown = (f"acme-probe-{name}" for name in ("progress", "spend", "picture", "failures"))
        visit(page, f"{address}?tab=Artifacts", *shown)
        page.screenshot(path=tmp_path / "artifacts.png")
        page.get_by_text("acme-probe-failures").first.click()
        page.get_by_text("503").first.wait_for()
        page.screenshot(path=tmp_path / "failures.png")

        provider.fault = None
        provider.reset()
        page.goto(address)
        page.get_by_role("button", name="Open menu").first.click()
        page.get_by_role("menuitem", name="Retry").click()
        page.get_by_role("alertdialog").get_by_role("button", name="Retry").click()
        page.get_by_text("scheduled for retry").wait_for()
        page.goto("about:blank")  # Without a GPU, the run's timeline keeps a core busy.
        eventually(lambda: provider.calls, **LONG)
        assert eventually(lambda: ended(rebuild), **LONG).state.is_completed()
        visit(page, f"{address}?tab=Artifacts", "acme-preferences")
        page.screenshot(path=tmp_path / "retried.png")

    evaluation_calls = 3 * 2
    assert len(provider.calls) == 12 + evaluation_calls
    assert all("cycle" in call.text for call in provider.calls[:12])
    assert "acme-results" in artifacts(latest_run("evaluate", "acme"))


def test_serve_starts_a_server_with_both_workers(study, tmp_path):
    env = os.environ | {"PREFECT_HOME": str(tmp_path / "home")}
    env.pop("PREFECT_API_URL", None)
    env.pop("PREFECT_API_AUTH_STRING", None)
    command = [sys.executable, "-m", "dynamictrf", "serve", study.file, "--port", str(free_port())]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as serve:
        try:
            line = next(line for line in serve.stdout if "UI is at" in line)
            exported = dict(re.findall(r"(PREFECT_\w+)=(\S+)", next(serve.stdout)))
            login = tuple(exported["PREFECT_API_AUTH_STRING"].split(":"))
            for pool in ("dynamictrf-cpu", "dynamictrf-gpu"):
                url = f"{exported['PREFECT_API_URL']}/work_pools/{pool}"
                eventually(lambda url=url: '"READY"' in httpx.get(url, auth=login).text, **LONG)
            with open_page() as page:
                sign_in(page, line.split()[-1])
                assert login[1] not in page.url
                visit(page, urljoin(page.url, "deployments"), "rebuild")
        finally:
            serve.send_signal(signal.SIGINT)
    assert serve.returncode == 130
