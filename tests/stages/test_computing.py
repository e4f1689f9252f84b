"""The `direct` and `query` routes in the stages, from the estimate to what `ask` then serves."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

from dynamictrf import load_experiment
from dynamictrf.engine.workspace import Workspace
from dynamictrf.stages.results import summary
from tests.support.estate import Estate
from tests.support.skilled import run
from tests.support.study import PRICES

OWNER, COUNT = "Who owns Service 3?", "How many services does Team 20 own?"


@pytest.fixture
def estate(study, shared_selectors):
    return Estate(study.set(model=PRICES | {"max_calls": 5000}))


def test_look_ups_are_served_with_no_model_and_cut_counts_by_a_query(estate, cli, provider):
    estimate = json.loads(cli("estimate", estate.study.file, "--json").out)
    run(estate.study)
    out = " ".join(summary(estate.study.ws).split())

    assert len(provider.calls) == estimate["calls"]
    found = estate.shares()
    assert found.loc[("direct", "owner"), ["answered", "accuracy", "served"]].tolist() == [1, 1, 1]
    assert found.loc[("direct", "count"), ["answered", "calls"]].tolist() == [0, 1]
    counts = found.loc["query", "count"]
    assert counts[["accuracy", "reading_accuracy", "served"]].tolist() == [1, 0, 1]
    assert f'"direct" answers {found["answered"]["direct", "overall"]:.0%} of' in out
    assert "missing" not in out and "!!" not in out
    assert (
        "Computed on the whole graph, with no model" in estate.reported("report.html").read_text()
    )

    owner = estate.ask(OWNER)
    assert (owner.answer, owner.trf, owner.model_calls) == ("Team 0", "direct", 0)
    assert owner.query["steps"] == [{"follow": "~owns"}]
    assert (estate.ask(COUNT).answer, len(provider.calls)) == ("32", estimate["calls"])

    cli("export", estate.study.file, "answers", exported := estate.graph.with_name("out.csv"))
    rows = pd.read_csv(exported).query("served")
    assert rows["correct"].all() and rows["computed"].all()
    assert set(rows["calls"][rows["trf"] == "direct"]) == {0}


@pytest.mark.usefixtures("brief_reports")
def test_direct_is_not_served_where_it_is_less_accurate_than_the_model(estate):
    # Some services have changed hands since the graph was made, and the model knows of that.
    estate.rows[:100:20] = [(text, "Team 0", task) for text, _, task in estate.rows[:100:20]]
    estate.study.set(probe={"trfs": ["triples", "direct"]})
    truth = {text: answer for text, answer, _ in estate.rows}
    estate.study.provider.responder = lambda call: next(
        f"<answer>{answer}</answer>" for text, answer in truth.items() if text in call.text
    )
    estate.save()
    run(estate.study)

    found = estate.shares().loc["direct", "owner"]
    assert found["answered"] > 0.5 and found["served"] == 0
    assert estate.ask(OWNER.replace("3", "104")).model_calls == 1


def test_an_experiment_that_began_before_them_does_not_gain_the_routes_by_default(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "storage/pictures-2", tmp_path, dirs_exist_ok=True)
    file = tmp_path / "own.toml"
    file.write_text(re.sub("trfs = .*", "", file.read_text()))
    Workspace(load_experiment(file)).begin()

    before = ["dot", "neato", "triples", "yaml", "turtle", "cypher"]
    assert Workspace(load_experiment(file)).experiment.probe.trfs == before
    file.write_text('name = "new"\n' + file.read_text())
    assert {"direct", "query"} <= set(Workspace(load_experiment(file)).experiment.probe.trfs)
