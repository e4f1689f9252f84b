"""The flows, through the command line and a real Prefect server."""

import json

import pandas as pd
import pytest

from dynamictrf.problems import PROBE_TASKS
from dynamictrf.trfs.names import PAPER_TRFS
from tests.support.prefect_records import artifacts, latest_run, task_states
from tests.support.study import PRICES, eventually

pytestmark = pytest.mark.usefixtures("prefect")


def test_a_run_goes_from_questions_to_results_and_a_rerun_buys_nothing(study, cli, tmp_path):
    study.questions(per_task=1, nodes=[4, 6], tasks=list(PROBE_TASKS))
    study.set(probe={"trfs": list(PAPER_TRFS), "k": 2}, evaluation={"mode": "routed"})
    ran = cli("run", study.file)
    assert ran.status == 0, ran.err
    assert "lookup router" in ran.out and "Acc (Tok)" in ran.out
    calls = len(study.provider.calls)
    assert cli("run", study.file).status == 0
    assert len(study.provider.calls) == calls

    tables = {}
    for table in ("questions", "replies", "preferences", "results"):
        assert cli("export", study.file, table, tmp_path / f"{table}.parquet").status == 0
        tables[table] = pd.read_parquet(tmp_path / f"{table}.parquet")
    assert [len(tables[name]) for name in ("questions", "replies", "preferences")] == [7, 112, 7]
    assert {"sample", "text", "finish", "served_model", "correct"} <= set(tables["replies"])
    assert {"preferred", "accuracy_dot", "tokens_set", "gre_matrix"} <= set(tables["preferences"])
    assert set(PROBE_TASKS) <= set(tables["results"]["task"])
    assert eventually(lambda: task_states(latest_run("train"), tag="gpu")) != {}


def test_failed_shards_fail_the_flow_and_can_be_asked_again_one_by_one(study, provider, cli):
    study.questions(tasks=["connectivity", "cycle", "max_flow"])
    study.set(probe={"shard_size": 1}, model={"max_attempts": 1})
    provider.fault = lambda call: 503 if "cycle" in call.text else None
    ran = cli("probe", study.file)
    assert ran.status == 3
    assert "12 of 36 calls failed in 2 shards (cycle-000, cycle-001)" in ran.err
    run = latest_run("probe")
    assert run.state.is_failed()
    states = eventually(lambda: len(found := task_states(run)) == 6 and found)
    assert {name for name, state in states.items() if state == "Failed"} == {
        "cycle-000",
        "cycle-001",
    }
    assert "503" in artifacts(run)["acme-probe-failures"]
    assert "Failed in cycle-001, 6 calls" in cli("status", study.file).out

    provider.fault = None
    assert "Did you mean 'cycle-001'" in cli("probe", study.file, "--shard", "cycle-1").err
    assert cli("probe", study.file, "--shard", "cycle-001").status == 0
    assert len(provider.calls) == 36 + 12 + 6, "a run asks once more before it fails"
    assert cli("probe", study.file).status == 0
    assert len(provider.calls) == 36 + 12 + 12


def test_status_names_a_pilots_failure_by_the_shard_that_probe_takes(study, provider, cli):
    provider.fault = lambda call: "context_length" if "cycle" in call.text else None
    assert cli("estimate", study.file, "--pilot", 4).status == 3
    assert "Failed in cycle-000, 2 calls" in cli("status", study.file).out

    provider.fault = None
    assert cli("probe", study.file, "--shard", "cycle-000").status == 0
    assert "Failed in" not in cli("status", study.file).out


@pytest.mark.usefixtures("brief_reports")
def test_a_prompt_that_always_fails_holds_up_training_only_once(study, provider, cli):
    provider.fault = lambda call: "context_length" if call.text == provider.calls[0].text else None
    report = study.ws.records.local / "report" / "report.html"
    assert (cli("run", study.file).status, report.exists()) == (3, False)
    assert (cli("run", study.file).status, report.exists()) == (3, True)
    assert latest_run("rebuild").state.is_failed()


def test_a_probe_with_only_the_evaluations_graphs_is_refused(study, provider, cli):
    both = {"questions": {"file": "q.jsonl"}}
    study.file.with_name("q.jsonl").write_text('{"task":"cycle","nodes":3,"edges":[]}')
    ran = cli("run", study.set(probe=both, evaluation=both).file)
    assert (ran.status, provider.calls) == (2, [])
    assert "nothing to train on" in ran.err


def test_shards_share_the_concurrency_and_the_budget(study, provider, cli):
    provider.latency_s = 0.02
    study.questions(per_task=20).set(probe={"shard_size": 12}, model={**PRICES, "budget_usd": 0.05})
    ran = cli("run", study.file)
    assert (ran.status, "raise budget_usd" in ran.err) == (3, True)
    assert provider.peak_in_flight <= 4
    assert 0.045 < provider.spent(2.0, 10.0) <= 0.05
    assert cli("train", study.file).status == 0


def test_a_bad_key_stops_every_shard_and_is_shown_nowhere(study, cli, monkeypatch, tmp_path):
    key = "sk-test-0123456789abcdef"
    monkeypatch.setenv("ACME_KEY", key)
    study.provider.fault = lambda call: "bad_key"
    study.questions(per_task=10).set(probe={"shard_size": 1}, model={"api_key_env": "ACME_KEY"})
    ran = cli("run", study.file)
    assert (ran.status, "ACME_KEY" in ran.err) == (2, True)
    assert [call.key for call in study.provider.calls] in ([key] * n for n in range(1, 5))
    run = latest_run("rebuild")
    stored = b"".join(f.read_bytes() for f in tmp_path.rglob("*") if f.is_file())
    seen = [ran.out, ran.err, run.model_dump_json(), str(artifacts(run)), str(stored)]
    assert not any(key in text for text in seen)


def test_the_key_can_come_from_a_secret_block(study, cli):
    from prefect.blocks.system import Secret

    study.set(model={"api_key_block": "acme-key"})
    assert "no Secret block named 'acme-key'" in cli("probe", study.file).err
    Secret(value="sk-from-a-block").save("acme-key")
    assert cli("probe", study.file).status == 0
    assert {call.key for call in study.provider.calls} == {"sk-from-a-block"}


def test_a_second_run_of_an_experiment_is_refused(study, cli):
    with study.ws.lock("buying", "the first run"):
        ran = cli("probe", study.file)
    assert (ran.status, "the first run" in ran.err, study.provider.calls) == (2, True, [])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"evaluation": {"questions": {"file": "bad.jsonl"}}}, "bad.jsonl, line 2"),
        ({"evaluation": {"transfer_from": ["gone.toml"]}}, "gone.toml"),
        ({"model": {"api_key_env": "NOT_SET_ANYWHERE"}}, "NOT_SET_ANYWHERE"),
        ({"router": {"kind": "encoder", "encoder": "."}}, "encoder"),
    ],
)
def test_a_stage_that_cannot_run_is_found_before_anything_is_bought(study, cli, change, cause):
    study.file.with_name("bad.jsonl").write_text('{"task":"cycle","nodes":3,"edges":[]}\n{"task"\n')
    ran = cli("run", study.set(**change).file)
    assert (ran.status, study.provider.calls) == (2, [])
    assert cause in ran.err


def test_batch_mode_fills_the_same_cache_at_half_the_price(study, provider, cli):
    assert cli("probe", study.set(model={**PRICES, "batch": True}).file).status == 0
    assert [bool(bill.call.batch) for bill in provider.billed] == [True] * 24
    assert "24 of 24 calls" in artifacts(latest_run("probe"))["acme-probe-progress"]
    spent = json.loads(cli("status", study.file, "--json").out)["spent"]
    assert spent["usd"] == pytest.approx(provider.spent(2.0, 10.0))
    assert study.set(model={"batch": False}).buy() == 0
