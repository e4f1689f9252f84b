"""Alerts, and the record of runs. tests/deployments has those that need workers."""

import json
import re

import pytest
from prefect.blocks.system import Secret
from prefect.client.orchestration import get_client
from prefect.deployments import run_deployment
from prefect.states import Crashed, Failed, Running

from dynamictrf import console
from dynamictrf.stages.runs import Run
from tests.support.hook import serving_hook
from tests.support.prefect_records import latest_run
from tests.support.skilled import answer_with, train
from tests.support.study import PRICES, eventually

pytestmark = pytest.mark.usefixtures("brief_reports")

MARKUP = "{{ 7 * 7 }} {% if x %} <b>&"


@pytest.fixture
def hook(prefect, study):
    with serving_hook() as hook:
        study.set(alerts={"block": hook.save().block}, model=PRICES)
        yield hook


def status(cli, study):
    return json.loads(cli("status", study.file, "--json").out)


def test_a_budget_stop_gives_the_cause_the_spend_and_the_command(study, cli, hook):
    assert cli("run", study.set(model={"max_calls": 6}).file).status == 3
    assert hook.subjects == ["acme: the rebuild stopped at its budget"]
    body = hook.messages[0]["body"]
    assert "max_calls" in body and re.search(r"Spent: 6 calls of 6, \$", body)
    assert f"dynamictrf run {study.file}" in body
    last = status(cli, study)["last_run"]
    assert (last["outcome"], last["name"]) == ("stopped", latest_run("rebuild", "acme").name)
    assert re.search(r"Last run: acme-rebuild-[\d-]+ stopped at", cli("status", study.file).out)


def test_a_stage_on_its_own_tells_of_a_quota(study, provider, cli, hook):
    provider.fault = lambda call: "quota"
    assert cli("probe", study.file).status == 3
    assert hook.subjects == ["acme: the probe stopped at the provider's quota"]


def test_a_stage_that_fails_in_a_rebuild_is_told_once(study, provider, cli, hook):
    study.buy()
    provider.fault = lambda call: "context_length"
    assert cli("run", study.file).status == 3
    assert latest_run("evaluate", "acme").state.is_failed()
    assert hook.subjects == ["acme: the rebuild failed"]


def test_a_changed_model_is_told_once_and_a_failing_hook_fails_no_run(study, provider, cli, hook):
    study.buy()
    provider.served_model, hook.status = MARKUP, 500
    ran = cli("probe", study.set(model={"revision": "later"}).file)
    assert (ran.status, hook.messages) == (0, [])  # It has seen no other model.

    provider.served_model = "newer"
    ran = cli("probe", study.set(model={"revision": "latest"}).file)
    assert ran.status == 0 and "could not be sent" in ran.err and "private-path" not in ran.err
    hook.status, hook.messages = 200, []
    for _ in range(2):
        assert cli("probe", study.file).status == 0
    assert hook.subjects == ["acme: the served model changed"]
    assert f"was served by {MARKUP}, and now by newer" in hook.messages[0]["body"]


def test_a_rejected_router_is_told_once_and_a_pin_is_no_rejection(study, cli, hook):
    def rebuild(revision):
        study.set(model={"revision": revision})
        train(answer_with(study, skills, set=(1, 9), list=(0.5, 9)))
        assert cli("evaluate", study.file).status == 0

    skills = {"set": (0.5, 9), "list": (1, 9)}
    study.questions(per_task=30, tasks=["cycle"]).set(probe={"k": 1})
    train(answer_with(study.set(evaluation={"questions": {"per_task": 12}}), **skills))
    for revision in "bc":
        rebuild(revision)
    assert hook.subjects == ["acme: the router of version 2 was rejected"]
    assert f"dynamictrf versions {study.file} --use 2" in hook.messages[0]["body"]
    cli("versions", study.file, "--pin", 1)
    rebuild("d")
    assert (len(hook.messages), status(cli, study)["version"]) == (1, 1)


@pytest.mark.parametrize("command", ["run", "deploy"])
def test_a_missing_block_is_named_before_anything_is_bought(study, provider, cli, prefect, command):
    Secret(value="x").save("nobody", overwrite=True)  # It cannot notify.
    ran = cli(command, study.set(alerts={"block": "nobody"}).file)
    assert (ran.status, provider.calls) == (2, [])
    assert "no notification block named 'nobody'" in ran.err
    if command != "deploy":
        assert status(cli, study)["last_run"]["outcome"] == "failed"


def test_a_deployed_rebuild_goes_on_without_a_block_that_is_gone(study, cli, prefect, monkeypatch):
    monkeypatch.setattr("dynamictrf.flows.runs.is_deployed", lambda: True)
    ran = cli("run", study.set(alerts={"block": "gone"}).file)
    assert (ran.status, "This run can send no alert" in ran.err) == (0, True)
    assert status(cli, study)["last_run"]["outcome"] == "completed"


def test_status_shows_the_active_run_and_the_next_run_tells_of_a_killed_one(study, cli, hook):
    study.buy()
    run = Run(flow="rebuild", name="acme-rebuild-1", deployed=False)
    run.save(study.ws.records)
    (study.ws.records / "runs").write("damaged.json", b"{")
    assert "Running: acme-rebuild-1, since" in cli("status", study.file).out
    run.process["born"] -= 100  # Another process has its id now.
    run.save(study.ws.records)
    found = status(cli, study)
    assert (found["active_run"], found["last_run"]["outcome"]) == (None, "crashed")
    for _ in range(2):
        assert cli("probe", study.file).status == 0
    assert hook.subjects == ["acme: the last rebuild crashed"]
    assert status(cli, study)["last_run"]["outcome"] == "completed"


@pytest.mark.slow
def test_the_server_tells_once_of_what_a_deployed_run_cannot(study, cli, hook):
    study.set(name="twice", pools={"cpu": "nobody", "gpu": "nobody"})
    for _ in range(2):
        assert cli("deploy", study.file).status == 0
    with get_client(sync_client=True) as client:
        crashed, unstarted = (run_deployment("rebuild/twice", timeout=0) for _ in range(2))
        for state in (Running(), Crashed(message=MARKUP), Crashed(message="again")):
            client.set_flow_run_state(crashed.id, state, force=True)
        eventually(lambda: hook.messages)
        client.set_flow_run_state(unstarted.id, Failed(message="Bad parameters."), force=True)
        eventually(lambda: len(hook.messages) > 1)
        assert hook.subjects == ["twice: the rebuild crashed", "twice: the rebuild failed"]
        assert hook.messages[0]["body"].startswith(MARKUP)
        assert "prefect deployment run 'rebuild/twice'" in hook.messages[0]["body"]

        assert cli("deploy", study.set(alerts=None).file).status == 0
        assert [a.name for a in client.read_automations() if "twice" in a.name] == []


def test_a_long_pilot_shows_progress(study, provider, cli, monkeypatch):
    monkeypatch.setattr(console, "_LOG_EVERY_S", 0)
    provider.latency_s = 0.4
    shown = re.findall(r"pilot: (\d+) of (\d+)", cli("estimate", study.file, "--pilot", 16).err)
    assert int(shown[0][0]) < int(shown[-1][0]) == int(shown[-1][1]) == len(provider.calls)
