"""A server that goes away, or whose context fills."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from dynamictrf.engine import batch, limits, shard
from dynamictrf.errors import StoppedError
from dynamictrf.stages.probing import probe_requests
from tests.support.provider import Http, Provider
from tests.support.study import PRICES, Study, buy_in_batches, eventually

CROWDED = Http(500, {"error": {"code": 500, "message": "Context size has been exceeded."}})


@pytest.fixture(autouse=True)
def notices(monkeypatch):
    monkeypatch.setattr(shard, "FIRST_WAIT_S", 0.01)
    monkeypatch.setattr(batch, "LONGEST_WAIT_S", 0.05)
    for name in ("LEAST_GAP_S", "MOST_GAP_S", "MOST_BILLED_GAP_S"):
        monkeypatch.setattr(limits, name, 0.01)
    monkeypatch.setattr(limits, "notice", (said := []).append)
    return said


@pytest.fixture
def tries(monkeypatch):
    """One entry each time that a call waits for the server."""
    wait, waits = limits.Outage.wait, []
    monkeypatch.setattr(limits.Outage, "wait", lambda *a: waits.append(1) or wait(*a))
    return waits


def port_of(provider):
    return int(provider.url.rpartition(":")[2])


def test_a_server_that_restarts_is_waited_for_and_no_attempt_is_used(tmp_path, notices, tries):
    with ThreadPoolExecutor() as pool:
        with Provider(fault=lambda call: "hang" if call.number >= 8 else None) as first:
            study = Study(first, tmp_path).set(model={"max_attempts": 2})
            buying = pool.submit(study.buy)
            eventually(lambda: len(first.calls) == 12)
        eventually(lambda: len(tries) > 20)
        assert "up to model.outage_wait_s = 1,800 s" in notices[0]
        with Provider(port=port_of(first)) as second:
            buying.result()
    assert (len(second.calls), len(study.replies()), len(notices)) == (16, 24, 2)
    assert not any(account.failures for account in study.ws.ledger.accounts().values())


def test_a_server_that_says_it_is_unavailable_is_waited_for(study, provider, notices):
    provider.fault = lambda call: 503 if 8 <= call.number < 60 else None
    assert study.set(model={"max_attempts": 3, "concurrency": 1}).buy() == 24 + 52
    assert study.ws.spent().calls == 24 and "is back" in notices[-1]


def test_the_wait_ends_at_the_stated_time(study, provider):
    provider.fault = lambda call: 503 if call.number >= 8 else None
    with pytest.raises(StoppedError, match=r"not back within model.outage_wait_s = 0.2 s"):
        study.set(model={"outage_wait_s": 0.2, "concurrency": 1}).buy()
    assert study.ws.spent().calls == 8


def test_a_failing_gateway_is_not_paid_for_all_through_the_wait(study, provider):
    provider.fault = lambda call: 502 if call.number >= 4 else None
    with pytest.raises(StoppedError):
        study.questions(per_task=20).set(probe={"k": 1}).buy()
    assert study.ws.spent().calls == len(provider.calls) <= 4 + 8 * 5


def test_a_prompt_that_is_unavailable_while_others_are_answered_is_no_outage(study, provider):
    provider.fault = lambda call: 503 if call.text == provider.calls[0].text else None
    study.set(model={"outage_wait_s": 20})
    with pytest.raises(StoppedError, match="1 of 80 calls failed"):
        study.questions(per_task=20).set(probe={"k": 1}, model={"max_attempts": 3}).buy()


@pytest.mark.usefixtures("prefect")
def test_only_a_deployed_run_waits_for_a_server_it_never_heard(tmp_path, cli, tries, monkeypatch):
    with Provider() as gone:
        study = Study(gone, tmp_path).set(model={"max_attempts": 2})
    assert (cli("probe", study.file).status, tries) == (2, [])

    def start_late():
        eventually(lambda: len(tries) > 10)
        return stack.enter_context(Provider(port=port_of(gone)))

    monkeypatch.setattr("dynamictrf.flows.buying.deployment", SimpleNamespace(id="weekly"))
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        late = pool.submit(start_late)
        assert cli("probe", study.file).status == 0
    assert len(late.result().calls) == 24


def test_a_batch_service_that_is_away_is_waited_for(study, provider):
    refusals = [Http(503)] * 10
    provider.batches.fault = lambda step: refusals.pop() if step == "poll" and refusals else None
    ws = study.set(model={"batch": True, "max_attempts": 2}).ws
    buy_in_batches(ws, probe_requests(ws))
    assert len(study.replies()) == len(provider.billed) == 24


def test_a_queue_that_others_have_filled_is_waited_for(study, provider):
    error = {"code": "token_limit_exceeded", "message": "The enqueued token limit is reached."}
    refusals = [Http(400, {"error": error})] * 8
    provider.batches.fault = lambda step: refusals.pop() if step == "create" and refusals else None
    ws = study.set(model={"batch": True}).ws
    buy_in_batches(ws, probe_requests(ws))
    assert [job.calls for job in provider.batches.jobs] == [6, 18]
    assert ws.spent().calls == 24


def test_a_shared_context_that_fills_lowers_the_concurrency(study, provider, notices):
    provider.fault = lambda call: CROWDED if provider.in_flight > 2 else None
    provider.latency_s = 0.05
    study.set(model={"concurrency": 16, "max_attempts": 1}).buy()
    assert len(study.replies()) == len(provider.billed) == study.ws.spent().calls == 24
    assert not any(account.failures for account in study.ws.ledger.accounts().values())
    assert [bool(re.search(r"too small for \d+ calls", said)) for said in notices] == [True]


def test_a_call_that_fills_the_context_by_itself_fails_alone(study, provider):
    provider.fault = lambda call: CROWDED if call.text == provider.calls[0].text else None
    with pytest.raises(StoppedError, match=r"(?s)3 of 24 calls failed.*larger context"):
        study.buy()


def test_a_reply_longer_than_the_timeout_is_billed_once(study, provider):
    provider.responder, provider.writing_s = lambda call: "word " * 100, 3.0
    study.set(probe={"k": 1, "trfs": ["set"]}, model={**PRICES, "timeout_s": 2})
    study.questions(per_task=1, tasks=["cycle"])
    assert study.buy() == len(provider.billed) == study.ws.spent().calls == 1
    assert study.ws.spent().usd == pytest.approx(provider.spent(2.0, 10.0))


def test_an_interrupted_reply_is_asked_again_and_counted_at_its_real_cost(study, provider):
    provider.fault = lambda call: "interrupted" if call.number < 2 else None
    assert study.set(model=PRICES).buy() == study.ws.spent().calls == 26
    assert study.ws.spent().usd == pytest.approx(provider.spent(2.0, 10.0))
