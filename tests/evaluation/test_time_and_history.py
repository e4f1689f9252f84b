import asyncio
import json

import pandas as pd
import pyarrow.parquet as pq
import pytest

from dynamictrf.engine.client import buy_directly
from dynamictrf.errors import UserError
from dynamictrf.settings import load_experiment
from dynamictrf.stages.evaluations import report_folder
from dynamictrf.stages.planning import AdaptivePlan
from dynamictrf.stages.probing import probe_requests
from dynamictrf.stages.results import summary
from tests.evaluation.conftest import AMPLE
from tests.support.provider import Answer


def table(report, name):
    return next((table for table in report.tables if table.name == name), None)


def retime(ws, seconds):
    """Give the stored replies these times, which a loaded machine would blur."""
    for file in ws.cache.folder.local.rglob("*.parquet"):
        rows = pd.read_parquet(file)
        if "seconds" in rows:
            schema = pq.read_schema(file)
            rows.assign(seconds=seconds(rows)).to_parquet(file, schema=schema)


def test_a_router_that_counts_seconds_takes_the_quick_trf_over_the_brief_one(lab):
    ws = lab.open()
    asyncio.run(buy_directly(ws, probe_requests(ws)))
    # Under a second, all of them. Replies in the matrix have no time, as if from a batch.
    retime(ws, lambda rows: rows["trf"].map({"set": 0.02, "list": 0.9}))
    lab.strengths = {("connectivity", "list")}

    ws = lab.trained(probe={"trfs": ["set", "list", "matrix"]}, router={"tokens": "seconds"})
    report = lab.evaluate(ws)

    assert [row["use"] for row in report.verdict.tasks[:2]] == ["set", "set"]
    assert report.verdict.tasks[0]["tokens"] == 100
    assert "Tok is mean milliseconds" in summary(ws)
    times = table(report, "time").data.set_index("method")
    assert (times["p95_seconds"] >= times["median_seconds"]).all() and len(times) == 5
    chance = report.results[report.results["kind"] == "chance"]
    assert chance["accuracy"].notna().all() and chance[["tokens", "gre"]].isna().all(axis=None)


@pytest.mark.usefixtures("brief_reports")
def test_the_history_keeps_milliseconds_apart_from_tokens(lab, cli):
    lab.evaluate(lab.trained(router={"tokens": "seconds"}))
    versions = table(lab.evaluate(lab.trained(router={"tokens": "total"})), "versions")

    assert versions.data["tokens"].isna().tolist() == [True, False]
    assert "Those with no tokens were scored in milliseconds" in versions.note
    head = cli("versions", lab.write(router={"tokens": "total"})).out.splitlines()[0]
    assert head.split()[-2:] == ["milliseconds", "tokens"]


def test_seconds_cannot_be_counted_where_no_reply_has_a_true_time(lab):
    ws = lab.open()
    asyncio.run(buy_directly(ws, probe_requests(ws)))
    retime(ws, lambda rows: float("nan"))
    with pytest.raises(UserError, match="these came from batches"):
        lab.trained(router={"tokens": "seconds"})
    for model, said in (
        ({"batch": True}, "a batch has none"),
        ({"provider": "local", "name": "m", "concurrency": 2}, "concurrency = 1"),
    ):
        file = lab.write(model=model, router={"tokens": "seconds"})
        if "provider" in model:
            lines = file.read_text().splitlines()[1:]
            local = 'model = { provider = "local", name = "m", concurrency = 2 }'
            file.write_text("\n".join([local, *lines]))
        with pytest.raises(UserError, match=said):
            load_experiment(file)


def test_the_report_follows_accuracy_tokens_and_cost_across_versions(lab):
    prices = {"price_in": 0, "price_out": 10}
    first = lab.trained(model=prices, probe=AMPLE)
    assert table(lab.evaluate(first), "versions") is None

    ws = lab.trained(model=prices, router={"alpha": 0}, probe={"trfs": ["set"]})
    versions = table(lab.evaluate(ws), "versions").data

    assert versions[["version", "tokens"]].to_numpy().tolist() == [[1, 4], [2, 100]]
    assert versions["usd_per_answer"].tolist() == pytest.approx([0.00004, 0.001])
    assert "by version" in (report_folder(ws).local / "report.html").read_text()


@pytest.mark.usefixtures("brief_reports")
def test_an_adaptive_probes_report_calls_its_preferences_predictions(lab):
    ws = lab.trained(probe={"plan": "adaptive", "calls": 30}, router={"alpha": 0.5})

    report = lab.evaluate(ws)

    assert "predictions" in table(report, "preferences").note
    assert "predictions" in table(report, "rankings").note
    gains = AdaptivePlan(ws).gains_by_alpha([0, 0.5])
    assert gains[0] > max(0.02, 2 * gains[0.5])
    assert f"thin for alpha 0 ({gains[0]:.1%})" in report.verdict.notes[-1]


@pytest.mark.usefixtures("brief_reports")
def test_a_routed_evaluation_still_tells_of_a_trf_that_the_probe_cut_off(lab):
    def respond(call):
        cut = lab.known[call.text][1] == "matrix"
        return Answer("Row 0 is", finish="length") if cut else lab.respond(call)

    lab.provider.responder = respond
    ws = lab.trained(mode="routed")
    lab.evaluate(ws)

    assert 'Most probe replies in "matrix" (100%) were cut off' in summary(ws)


@pytest.mark.usefixtures("brief_reports")
def test_a_verdict_of_the_first_release_is_still_printed(lab):
    ws = lab.trained()
    lab.evaluate(ws)
    folder = report_folder(ws)
    old = {"sentence": "Use the lookup.", "warnings": ["Few graphs."], "notes": []}
    size = len(folder.read("verdict.json"))
    folder.write("verdict.json", json.dumps(old).ljust(size).encode())

    assert "Use the lookup.\n\n! Few graphs." in summary(ws)
