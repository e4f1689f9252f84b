"""An adaptive probe, through the command line and a real Prefect server."""

import json
import multiprocessing
import zlib
from datetime import UTC, datetime
from functools import cache

import pandas as pd
import pytest

from dynamictrf.cli.stages import probe
from dynamictrf.engine.workspace import start_scheduled_run
from dynamictrf.grading import grade
from dynamictrf.stages.planning import AdaptivePlan
from dynamictrf.stages.probing import probe_requests
from dynamictrf.stages.questions import probe_questions
from dynamictrf.stages.rounds import keep_first_round, read_rounds
from tests.support.prefect_records import artifacts, latest_run, task_states
from tests.support.provider import Answer
from tests.support.study import PRICES, Study, eventually

pytestmark = pytest.mark.usefixtures("prefect", "brief_reports")

CLOSE = {"set": (0.7, 10), "list": (0.7, 10), "matrix": (0.6, 150)}
PLAIN = {"set": (0.1, 150), "list": (1.0, 5), "matrix": (0.1, 150)}
PLUG_IN = """
from dynamictrf import problem
PROBLEMS = {"dense": problem("Is it dense?", solve=lambda graph: graph.size() > len(graph))}
TEXTS = {"arrows": lambda graph: "; ".join(f"{u} -> {v}" for u, v in graph.edges)}
"""


def adaptive(study, law=CLOSE, calls=100):
    """`law` has each TRF's accuracy and tokens. A prompt always gets the same reply."""
    study.set(router={"kind": "auto", "alpha": 0.5}, evaluation={"mode": "routed"})
    study.questions(per_task=60)
    study.set(probe={"trfs": list(law), "k": 1, "plan": "adaptive", "calls": calls})
    ws = study.ws
    questions = {question.id: question for question in probe_questions(ws)}
    asked = {r.prompt.text: r for r in probe_requests(ws, list(questions.values()))}

    @cache
    def reply(text):
        if not (request := asked.get(text)):
            return "<answer>yes</answer>"
        accuracy, tokens = law[request.trf]
        yes = grade(questions[request.question_id], "<answer>yes</answer>").correct
        right = zlib.crc32(text.encode()) % 100 < 100 * accuracy
        return Answer(f"<answer>{'yes' if yes == right else 'no'}</answer>", tokens)

    study.provider.responder = lambda call: reply(call.text)
    return study


def planned(study):
    return [(r.question_id, r.trf, r.samples) for r in probe_requests(study.ws)]


def as_json(cli, command, study):
    return json.loads(cli(command, study.file, "--json").out)


@pytest.fixture
def unbroken(study, tmp_path):
    """The plan of a run that nothing disturbs, in a store of its own."""
    (tmp_path / "calm").mkdir()
    calm = adaptive(Study(study.provider, tmp_path / "calm"))
    plan = AdaptivePlan(calm.ws)
    keep_first_round(calm.ws, plan.pool)
    while calm.buy():
        plan.advance()
    study.provider.reset()
    return planned(calm)


def test_a_run_spends_its_calls_on_the_contenders_and_shows_its_rounds(study, cli, tmp_path):
    adaptive(study, calls=160)
    before = as_json(cli, "estimate", study)
    assert (before["probe_calls"], before["unplanned_calls"]) == (160, 130)
    ran = cli("run", study.file)
    assert ran.status == 0, ran.err
    assert "with the outcome router" in ran.err and 'needs probe.plan = "full"' in ran.err
    run, bought = latest_run("rebuild"), len(study.provider.calls)
    eventually(lambda: {"round-2-cycle-000", "plan-after-round-3"} <= task_states(run).keys())
    assert "gain left" in artifacts(run)["acme-plan"]

    assert cli("export", study.file, "replies", tmp_path / "r.parquet").status == 0
    counts = pd.read_parquet(tmp_path / "r.parquet")["trf"].value_counts()
    assert counts.sum() == 160
    assert 2 * 10 <= counts["matrix"] < counts[["set", "list"]].min() / 2
    assert cli("export", study.file, "preferences", tmp_path / "p.parquet").status == 0
    preferences = pd.read_parquet(tmp_path / "p.parquet")
    assert len(preferences) == 120 and preferences["predicted"].all()
    assert "matrix" not in set(preferences["preferred"].explode())

    plan = as_json(cli, "status", study)["plan"]
    assert (plan["state"], plan["replies"]) == ("spent", 160)
    assert [sorted([t["leader"], *t["rivals"]]) for t in plan["tasks"]] == [["list", "set"]] * 2
    assert "Raise that to go on" in cli("status", study.file).out
    gains = [record["gain"] for record in read_rounds(study.ws) if record["gain"] is not None]
    assert plan["gain"] < gains[0]
    assert as_json(cli, "estimate", study)["probe_calls"] == 0
    assert cli("probe", study.file).status == 0
    assert len(study.provider.calls) == bought

    # Training cannot tell whether a router on fewer replies is worse, so the evaluation decides.
    study.set(probe={"calls": 60})
    assert "Version 1 stays current until `dynamictrf evaluate`" in cli("train", study.file).err
    listed = as_json(cli, "versions", study)
    assert [(v["counts"]["replies"], v["current"]) for v in listed] == [(160, True), (60, False)]
    study.set(probe={"calls": 170})
    assert cli("probe", study.file).status == 0
    assert len(study.provider.calls) <= bought + 10
    assert as_json(cli, "status", study)["plan"]["replies"] == 170


@pytest.mark.slow
def test_caps_kills_and_other_cached_replies_leave_the_plan_as_it_was(study, cli, unbroken):
    provider = adaptive(study, calls=50).provider
    assert cli("estimate", study.file, "--pilot", 6).status == 0
    assert cli("probe", study.file).status == 0
    assert planned(study) == unbroken[:50]

    study.set(probe={"calls": 100}, model={"max_calls": 60})
    assert cli("probe", study.file).status == 3
    assert len(provider.calls) == 60

    study.set(model={"max_calls": None})
    provider.fault = lambda call: "hang" if call.number >= 80 else None
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["dynamictrf.flows.probe", "dynamictrf.providers.openai.live"])
    victim = context.Process(target=probe, args=(study.file,))
    victim.start()
    eventually(lambda: len(provider.calls) > 80)
    victim.kill()
    victim.join()
    provider.fault = None
    assert cli("probe", study.file).status == 0
    assert planned(study) == unbroken
    assert len(provider.calls) <= 100 + 4

    # With the whole grid cached, and the rounds' files lost or damaged.
    study.set(probe={"plan": "full", "calls": None}).buy()
    study.set(probe={"plan": "adaptive", "calls": 100})
    first, second, *later = sorted(study.ws.records.local.glob("plans/*/*.json"))
    second.write_text(first.read_text()[:40])
    later[0].unlink()
    provider.reset()
    assert cli("probe", study.file).status == 0
    study.set(router={"alpha": 0})
    assert cli("probe", study.file).status == 0
    assert (planned(study), provider.calls) == (unbroken, [])


def test_a_failed_shard_is_asked_again_and_batches_make_the_same_plan(study, cli, unbroken):
    provider = adaptive(study).provider
    provider.fault = lambda call: "context_length" if call.number == 32 else None
    assert cli("probe", study.file).status == 3
    found = as_json(cli, "status", study)
    (failed,) = found["failed_shards"]
    assert (failed["shard"][:8], found["plan"]["state"]) == ("round-2-", "buying")
    assert "Did you mean 'round-2-" in cli("probe", study.file, "--shard", "round2-cycle-000").err
    asked = len(provider.calls)
    assert cli("probe", study.file, "--shard", failed["shard"]).status == 0
    assert len(provider.calls) == asked + 1

    study.set(model={"batch": True, **PRICES, "max_tokens": None, "price_in": 2.5})
    ran = cli("probe", study.file)
    assert ran.status == 0, ran.err
    assert provider.calls[-1].batch and planned(study) == unbroken


@pytest.mark.slow
def test_calls_that_always_fail_hold_the_plan_up_for_one_run(study, cli):
    def refused(call):
        return "context_length" if zlib.crc32(call.text.encode()[::-1]) % 12 == 0 else None

    adaptive(study).provider.fault = refused
    assert "Published" not in cli("run", study.file).err
    ran = cli("run", study.file)
    assert ran.status == 3 and "Published version 1" in ran.err
    assert len(planned(study)) == 100 > len(study.replies()) > 80


def test_it_stops_where_the_winner_is_plain_and_says_what_another_alpha_lacks(study, cli):
    adaptive(study, PLAIN | {"set": (1.0, 150)}, calls=300)
    assert "more calls would gain next to nothing" in cli("probe", study.file).err
    assert len(study.provider.calls) < 200
    assert as_json(cli, "estimate", study)["probe_calls"] == 0
    gains = AdaptivePlan(study.ws).gains_by_alpha([0, 0.5])
    assert gains[0.5] < 0.005 < gains[0]


@pytest.mark.slow
def test_start_from_reaches_the_plan_and_the_router(study, provider, cli, tmp_path):
    law = {"set": (0.9, 10), "list": (0.5, 10), "matrix": (0.6, 10)}
    adaptive(study, law, calls=30)
    assert cli("probe", study.file).status == cli("train", study.file).status == 0
    cold = as_json(cli, "status", study)["plan"]["gain"]

    study.set(probe={"start_from": "old.toml"})
    assert "old.toml does not exist" in cli("run", study.file).err
    old = adaptive(Study(provider, tmp_path, "old"), law)
    assert "this same model" in cli("run", study.file).err
    old.set(probe={"plan": "full", "calls": None}, model={"name": "retired"})
    assert "has no probe replies" in cli("run", study.file).err
    old.buy()
    assert as_json(cli, "status", study)["plan"]["gain"] != cold
    assert "Published version 2" in cli("train", study.file).err


@pytest.mark.slow
@pytest.mark.parametrize("source", ["own", "plug-in"])
def test_it_probes_own_questions_and_a_plug_ins_task_and_form(study, cli, tmp_path, source):
    (tmp_path / "mine.py").write_text(PLUG_IN)
    (tmp_path / "kb.tsv").write_text("".join(f"n{i}\tcalls\tn{i + 1}\n" for i in range(60)))
    rows = (f"What does n{i} call?,n{i + 1}\n" for i in range(60))
    (tmp_path / "q.csv").write_text("question,answer\n" + "".join(rows))
    own = {"file": "q.csv", "graph": "kb.tsv", "hops": 1}
    questions = own if source == "own" else {"tasks": ["dense"], "per_task": 40}
    probe = {"questions": questions, "trfs": ["set", "arrows"], "plan": "adaptive", "calls": 30}
    study.set(plugins=["mine.py"], evaluation=None, probe=probe, router={"kind": "auto"})
    study.set(evaluation=None if source == "own" else {"questions": {"per_task": 2}, "k": 1})
    ran = cli("run", study.file)
    assert ran.status == 0, ran.err
    plan = as_json(cli, "status", study)["plan"]
    assert (plan["replies"], len(plan["tasks"])) == (30, 1) and plan["rounds"] > 2


def test_a_growing_schedule_raises_the_calls_with_the_pool(study):
    adaptive(study).set(schedule={"cron": "0 0 * * *", "mode": "grow", "grow_by": 30})
    ws = study.ws
    start_scheduled_run(study.experiment, ws.records, ws.spent(), "first", datetime.now(UTC))
    probe = study.ws.experiment.probe
    assert (probe.questions.per_task, probe.calls) == (90, 150)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"probe": {"plan": "full"}}, 'calls needs plan = "adaptive"'),
        ({"router": {"kind": "encoder"}}, "needs the full grid"),
        ({"probe": {"calls": 5}}, "each task once in each TRF takes 6"),
        ({"probe": {"calls": 6000, "k": 20}}, "More than 5,000 need a cap"),
    ],
)
@pytest.mark.parametrize("command", ["run", "probe"])
def test_a_plan_that_cannot_work_is_refused_before_any_call(study, cli, command, tables, message):
    ran = cli(command, adaptive(study).set(**tables).file)
    assert (ran.status, study.provider.calls) == (2, [])
    assert message in ran.err
