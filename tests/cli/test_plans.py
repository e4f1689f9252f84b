import json

import pytest

from dynamictrf import load_experiment


def test_init_starts_adaptive_and_offers_the_papers_plan(cli, tmp_path):
    cli("init", tmp_path / "a.toml")
    cli("init", tmp_path / "b.toml", "--paper")
    first, paper = (load_experiment(tmp_path / name) for name in ("a.toml", "b.toml"))

    assert (first.probe.plan, first.evaluation.questions[0].per_task) == ("adaptive", 50)
    assert (paper.probe.plan, paper.probe.k, paper.router.kind) == ("full", 10, "encoder")
    assert "two plans" in cli("init", tmp_path / "c.toml", "--paper", "--plan", "small").err


@pytest.mark.parametrize("name", ["thrifty", "paper"])
def test_the_estimates_plans_are_those_that_init_writes(cli, study, tmp_path, name):
    cli("init", tmp_path / "a.toml", "--plan", name)
    probe = load_experiment(tmp_path / "a.toml").probe
    study.set(probe={"trfs": ["set", "list", "matrix"]})

    plan = json.loads(cli("estimate", study.file, "--json").out)["plans"][name]

    assert (plan["plan"], plan["per_task"], plan["k"]) == (
        probe.plan,
        probe.questions.per_task,
        probe.k,
    )
    assert plan["calls"] == (probe.calls or 2 * 3 * 1000 * 10)
    assert f"{plan['calls']:,} calls, cost unknown, time " in cli("estimate", study.file).out


def test_the_estimate_says_what_gap_the_evaluation_can_detect(cli, study):
    assert "too small to detect any gap" in cli("estimate", study.file).out
    study.set(evaluation={"questions": {"per_task": 50}})
    assert "about 18 points of accuracy overall, and 26 in one" in cli("estimate", study.file).out
