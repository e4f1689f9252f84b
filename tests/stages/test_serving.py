"""What is recommended, served and promoted, from a loopback model's replies to `ask`."""

import json
import shutil

import networkx as nx
import pytest

from dynamictrf import ask, load_experiment
from dynamictrf.stages.versions import current_number, kept_folder
from tests.support.skilled import answer_with, evaluate, run, train
from tests.support.study import PRICES

pytestmark = pytest.mark.usefixtures("brief_reports")


@pytest.fixture
def study(study):
    study.set(probe={"trfs": ["set", "list", "matrix"], "k": 1}, router={"kind": "outcome"})
    study.set(evaluation={"questions": {"per_task": 20}}, model=PRICES | {"max_tokens": 400})
    return study.questions(per_task=30, nodes=[8, 12], tasks=["cycle"])


def served(study, question="Is there a cycle?"):
    return ask(nx.path_graph(10), question, study.file, dry_run=True)


@pytest.mark.parametrize("router", [{}, {"alpha": 0.5}], ids=["default", "gre"])
def test_a_brief_coin_flip_is_not_served(study, router):
    answer_with(study.set(router=router), set=(1, 300), list=(1, 400), matrix=(0.5, 8))

    assert (run(study).use, served(study).trf) == ("set", "set")
    assert served(study).predicted_accuracy > 0.9


def test_by_default_brevity_buys_no_loss_of_accuracy_and_under_gre_that_is_a_trade(study):
    answer_with(study, set=(1, 300), list=(1, 400), matrix=(0.78, 8))
    assert (run(study).outcome, served(study).trf) == ("no_gain", "set")

    study.set(name="gre", router={"alpha": 0.5})
    verdict, answer = run(study), served(study)
    assert (verdict.headline, answer.trf) == ("A trade", "matrix")
    assert "points less accurate, and costs $" in verdict.certainty
    assert answer.predicted_accuracy == pytest.approx(0.78, abs=0.06)
    assert answer.predicted_tokens == 8


@pytest.mark.parametrize("priced", [True, False])
def test_a_short_reply_to_a_long_prompt_is_no_saving(study, priced):
    study.questions(nodes=[24, 30]).set(probe={"trfs": ["list", "matrix"]})
    study.set(model={} if priced else {"price_in": None, "price_out": None})
    answer_with(study, list=(1, 12), matrix=(1, 8))
    assert (run(study).outcome, served(study).trf) == ("no_gain", "list")

    verdict = run(study.set(name="gre", router={"tokens": "total"}))
    assert (verdict.outcome, verdict.tasks[0]["finding"]) == ("trade", "trade: dearer")
    assert verdict.tasks[0]["input_tokens"] > verdict.tasks[0]["input_tokens_before"]


def test_the_verdicts_dollars_follow_a_corrected_price(study):
    answer_with(study, set=(1, 100), list=(1, 100), matrix=(1, 100))
    run(study)
    [row] = run(study.set(model={"price_in": 1, "price_out": 500})).tasks

    assert row["usd_per_1000"] == pytest.approx((row["input_tokens"] + 100 * 500) / 1000)


def test_each_task_is_served_its_own_route_and_an_unknown_one_the_plain_trf(study):
    def on(task):
        return lambda question: (0.95 if question.task == task else 0.5, 20)

    study.questions(tasks=["connectivity", "cycle"])
    verdict = run(answer_with(study, set=(0.6, 300), list=on("cycle"), matrix=on("connectivity")))

    asked = ["Is 0 connected to 3?", "Is there a cycle?", "How many nodes are there?"]
    assert [served(study, question).trf for question in asked] == ["matrix", "list", "set"]
    assert [row["use"] for row in verdict.tasks] == ["matrix", "list", "by task"]
    assert verdict.headline == "A clear gain"


def test_twelve_questions_are_no_evidence_and_an_evaluation_adds_to_them(study):
    train(answer_with(study.questions(per_task=12), set=(0.4, 9), list=(1, 9), matrix=(0.5, 9)))
    assert (served(study).trf, served(study).predicted_accuracy) == ("set", None)

    evaluate(study)
    assert served(study).trf == "list" and "evaluation of version 1" in served(study).why

    kept_folder(study.ws, 1).write("recommendation.json", b"{")
    assert served(study).trf == "set"


def test_an_evaluation_that_contradicts_the_probe_overrules_it(study, cli):
    skills = {"set": (0.7, 50), "list": (1, 9), "matrix": (0.5, 9)}
    train(answer_with(study.questions(per_task=120), {"list": (0.2, 9)}, **skills))
    assert served(study).trf == "list"

    assert (evaluate(study).use, served(study).trf) == ("set", "set")
    other = study.file.with_name("other.toml")
    other.write_text('name = "acme"\nstore = "copy"\n' + study.file.read_text())
    shutil.copytree(other.with_name("store"), other.with_name("copy"))
    compared = json.loads(cli("compare", study.file, other, "--json").out)
    assert compared["overall"]["tokens"]["a"]["value"] == 50


@pytest.mark.parametrize("plan", [{}, {"plan": "adaptive"}], ids=["full", "adaptive"])
@pytest.mark.parametrize("mode", ["all", "routed"])
def test_a_version_from_a_misleading_probe_of_a_new_revision_stays_out(study, plan, mode):
    skills = {"set": (0.6, 9), "list": (1, 9), "matrix": (0.5, 9)}
    run(answer_with(study.set(probe=plan, evaluation={"mode": mode}), **skills))
    spent = len(study.provider.calls)

    study.set(model={"revision": "2", "max_calls": spent + 15})
    train(answer_with(study, skills, set=(1, 9), list=(0.3, 9), matrix=(0.5, 9)))
    assert current_number(study.ws) == 1
    verdict = evaluate(study.set(model={"max_calls": None}))

    assert (current_number(study.ws), served(study).trf) == (1, "list")
    assert "does not replace version 1" in verdict.warnings[0] and verdict.faults


def test_a_better_version_serves_only_once_its_evaluation_is_whole(study):
    run(answer_with(study, set=(0.6, 9), list=(1, 9), matrix=(0.5, 9)))
    study.set(model={"revision": "2"})
    train(answer_with(study, set=(0.6, 9), list=(0.5, 9), matrix=(1, 9)))
    evaluate(study.set(model={"max_calls": len(study.provider.calls) + 30}))
    assert (current_number(study.ws), served(study).trf) == (1, "list")

    verdict = evaluate(study.set(model={"max_calls": None}))

    assert (current_number(study.ws), served(study).trf) == (2, "matrix")
    assert verdict.notes[0].startswith("Version 2 replaces version 1")


@pytest.mark.parametrize(
    ("use", "outcome", "trf"),
    [("outcome router", "gain", "matrix"), ("set", "no_gain", "set"), (None, "guessing", "set")],
)
def test_an_earlier_releases_router_serves_unless_its_verdict_rejected_it(study, use, outcome, trf):
    study.set(router={"alpha": 0.5})
    manifest = train(answer_with(study, set=(1, 300), list=(1, 400), matrix=(0.5, 8)))
    del manifest["recommendation"]
    study.ws.records.write_json("versions/0001/manifest.json", manifest)
    kept_folder(study.ws, 1).write_json("verdict.json", {"use": use, "outcome": outcome})

    assert served(study).trf == trf


@pytest.mark.parametrize(("flags", "gre"), [([], False), (["--paper"], True)])
def test_init_routes_by_gre_only_for_the_paper(cli, tmp_path, flags, gre):
    cli("init", tmp_path / "e.toml", *flags)
    assert load_experiment(tmp_path / "e.toml").router.uses_gre == gre
