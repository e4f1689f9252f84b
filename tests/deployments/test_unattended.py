"""Deployed rebuilds that nobody watches, on real workers, with a loopback webhook."""

import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest
from prefect.deployments import run_deployment

from dynamictrf.deployments import automations
from dynamictrf.server.launching import local_worker
from dynamictrf.stages.versions import current_number, version_numbers
from tests.support.hook import serving_hook
from tests.support.prefect_records import ended
from tests.support.provider import Provider
from tests.support.skilled import answer_with
from tests.support.study import PRICES, Study, eventually

pytestmark = pytest.mark.slow
LONG = {"seconds": 600, "every": 0.5}
EAGER = {"PREFECT_WORKER_QUERY_SECONDS": "1"}
POOL = "unattended"
SKILLS = {"set": (0.5, 9), "list": (1, 9)}


@pytest.fixture(scope="module", autouse=True)
def worker(prefect):
    with local_worker(POOL, prefect, EAGER):
        yield


@pytest.fixture
def hook(prefect):
    with serving_hook() as hook:
        yield hook.save()


def start(cli, study, hook, name, pool=POOL):
    study.set(name=name, alerts={"block": hook.block}, pools={"cpu": pool, "gpu": pool})
    ran = cli("deploy", study.set(model=PRICES).file)
    assert ran.status == 0, ran.err
    return run_deployment(f"rebuild/{name}", timeout=0)


def final_state(run):
    return eventually(lambda: ended(run), **LONG).state


def train_a_first_version(cli, study, name):
    study.questions(per_task=30, tasks=["cycle"]).set(name=name, probe={"k": 1}, model=PRICES)
    answer_with(study.set(evaluation={"questions": {"per_task": 12}}), **SKILLS).buy()
    assert cli("train", study.file).status == 0


def test_a_rebuild_outlasts_an_outage_and_a_pin_outlasts_it(cli, hook, tmp_path):
    with Provider() as first:
        study = Study(first, tmp_path)
        train_a_first_version(cli, study, "outage")
        assert cli("versions", study.file, "--pin", 1).status == 0
        first.reset()
        first.fault = lambda call: 503 if call.number >= 10 else None
        study.set(model={"revision": "later", "max_attempts": 2})
        run = start(cli, study, hook, "outage")
        eventually(lambda: len(study.replies()) == 10, **LONG)
    time.sleep(8)  # Two attempts would take half a second.
    with Provider(port=int(first.url.rpartition(":")[2])) as second:
        assert final_state(run).is_completed()
    bought = Counter(bill.call.text for bill in first.billed + second.billed)
    assert (len(bought), set(bought.values())) == (60 + 24, {1})
    assert (version_numbers(study.ws), current_number(study.ws)) == ([1, 2], 1)
    assert hook.messages == []


def test_each_event_reaches_the_hook_once(
    study, provider, cli, prefect, hook, monkeypatch, tmp_path
):
    with Provider(fault=lambda call: "hang" if call.number >= 4 else None) as stuck:
        with monkeypatch.context() as patch:
            patch.setattr(automations, "_SILENCE_S", automations.HEARTBEAT_S + 15)
            killed = start(cli, Study(stuck, tmp_path, "killed"), hook, "killed", "doomed")
        with local_worker("doomed", prefect, EAGER) as doomed:
            eventually(lambda: len(stuck.calls) > 4, **LONG)
            for process in psutil.Process(doomed.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    # The others run while the server waits for a heartbeat.
    capped = Study(provider, tmp_path, "capped").set(store="capped", model={"max_calls": 0})
    assert final_state(start(cli, capped, hook, "capped")).is_failed()
    for name, fault in (("quota", "quota"), ("failing", "bad_key")):
        provider.fault = lambda call, fault=fault: fault
        assert final_state(
            start(cli, Study(provider, tmp_path, name).set(store=name), hook, name)
        ).is_failed()

    provider.fault = None
    train_a_first_version(cli, study.set(store="worse", alerts={"block": hook.block}), "worse")
    answer_with(study, SKILLS, set=(1, 9), list=(0.5, 9))
    provider.served_model = "newer"
    run = start(cli, study.set(model={"revision": "later"}), hook, "worse")
    assert final_state(run).is_completed()

    assert final_state(killed).is_crashed()
    eventually(lambda: "killed: the rebuild crashed" in hook.subjects)
    assert sorted(hook.subjects) == [
        "capped: the rebuild stopped at its budget",
        "failing: the rebuild failed",
        "killed: the rebuild crashed",
        "quota: the rebuild stopped at the provider's quota",
        "worse: the router of version 2 was rejected",
        "worse: the served model changed",
    ]
    for message in hook.messages:
        assert "Spent: " in message["body"] and "\nTo " in message["body"], message
