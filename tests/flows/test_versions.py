import json
from datetime import UTC, datetime

import pytest

from dynamictrf.engine.workspace import finish_scheduled_probe, start_scheduled_run
from dynamictrf.stages import training
from dynamictrf.stages.probing import probe_outcomes, probe_requests, training_outcomes
from dynamictrf.stages.versions import current_number
from tests.support.provider import Answer
from tests.support.skilled import evaluate
from tests.support.study import PRICES

pytestmark = pytest.mark.usefixtures("brief_reports")


def publish(study):
    study.buy()
    ws = study.ws
    usable = training_outcomes(ws)
    return training.publish(ws, probe_outcomes(ws), usable, training.train(ws, usable))


def be_brief(study, when):
    """Say yes, in fewer tokens where `when(request)` holds."""
    brief = {r.prompt.text for r in probe_requests(study.ws) if when(r)}
    study.provider.responder = lambda call: Answer("yes", 4 if call.text in brief else 100)


@pytest.fixture
def study(study):
    study.questions(per_task=30, tasks=["cycle"]).set(probe={"k": 1}, model=PRICES)
    be_brief(study, lambda request: request.trf == "set")
    return study


def test_a_version_has_a_manifest_and_reports_what_moved(study, cli):
    first = publish(study)
    assert first["served_models"] == ["loopback-vlm"]
    assert (first["counts"]["replies"], first["best_trf"]) == (60, {"cycle": "set"})
    assert first["spent"]["usd"] == pytest.approx(study.provider.spent(2.0, 10.0))

    be_brief(study, lambda request: request.trf == "list")
    second = publish(study.set(model={"revision": "later"}))
    assert second["moved"]["changed"] == 15
    assert "The best TRF for cycle moved from set to list." in training.describe(second)
    assert "stays current until `dynamictrf evaluate`" in second["decision"]
    listed = json.loads(cli("versions", study.file, "--json").out)
    assert listed == [first | {"current": True}, second | {"current": False}]


def test_going_back_survives_a_rebuild_that_finds_nothing_new(study, cli):
    publish(study)
    publish(study.questions(per_task=31))
    evaluate(study)
    assert current_number(study.ws) == 2
    assert cli("versions", study.file, "--use", 1).status == 0
    assert publish(study)["version"] == 2
    evaluate(study)
    assert current_number(study.ws) == 1
    assert "Its versions: 1, 2." in cli("versions", study.file, "--use", 9).err


def start(study, run, day, hour=12):
    ws, due = study.ws, datetime(2027, 1, day, hour, tzinfo=UTC)
    return start_scheduled_run(study.experiment, ws.records, ws.spent(), run, due)


def test_a_growing_schedule_adds_questions_once_a_run(study):
    study.set(schedule={"cron": "0 3 * * *", "mode": "grow", "grow_by": 2}).buy()
    for run, calls in [("monday", 4), ("monday", 0), ("tuesday", 4)]:
        start(study, run, 4)
        assert study.buy() == calls
        finish_scheduled_probe(study.ws.records)


def test_a_refreshing_schedule_asks_afresh_once_a_local_date(study):
    study.set(schedule={"cron": "0 3 * * *", "mode": "refresh", "timezone": "Asia/Tokyo"})
    for run, day, calls in [("monday", 3, 60), ("tuesday", 4, 60), ("monday", 3, 0)]:
        start(study, run, day, hour=18)
        assert study.buy() == calls
        finish_scheduled_probe(study.ws.records)
    assert study.ws.experiment.model.revision == "2027-01-04"


def test_a_runs_cap_starts_from_what_was_spent_and_a_retry_does_not_renew_it(study):
    study.set(schedule={"cron": "0 3 * * *", "max_calls": 70}, model={"max_calls": 100})
    assert start(study, "monday", 4).model.max_calls == 70
    study.buy()
    assert start(study, "monday", 4).model.max_calls == 70
    assert start(study, "tuesday", 5).model.max_calls == 100


@pytest.mark.parametrize("mode", ["grow", "refresh"])
def test_a_run_goes_on_with_a_probe_that_the_last_one_left_unfinished(study, mode):
    study.set(schedule={"cron": "0 3 * * *", "mode": mode})
    start(study, "monday", 4)
    monday = study.ws.experiment
    start(study, "tuesday", 5)
    assert study.ws.experiment == monday


@pytest.mark.parametrize("mode", ["grow", "refresh"])
def test_a_retry_of_an_old_run_has_its_own_probe_and_leaves_the_newest_to_be_finished(study, mode):
    study.set(schedule={"cron": "0 3 * * *", "mode": mode})
    seen = []
    for run, day, whole in [
        ("mon", 4, True),
        ("tue", 5, False),
        ("mon", 4, True),
        ("wed", 6, True),
    ]:
        start(study, run, day)
        seen.append(study.ws.experiment)
        if whole:
            finish_scheduled_probe(study.ws.records)
    assert seen[0] == seen[2] != seen[1] == seen[3]


def test_damaged_verdicts_are_made_again(study, tmp_path):
    first = publish(study)
    next(tmp_path.glob("store/experiments/acme/graded/*")).write_bytes(b"PAR1")
    assert publish(study)["accuracy"] == first["accuracy"]
