import asyncio
import json
import zlib

import pytest

from dynamictrf.engine.client import buy_directly
from dynamictrf.stages.probing import probe_requests
from tests.support.provider import Answer
from tests.support.study import PRICES, eventually


def estimate(cli, study, *flags):
    ran = cli("estimate", study.file, "--json", *flags)
    assert ran.status == 0, ran.err
    return json.loads(ran.out)


def test_an_estimate_buys_nothing_and_an_unknown_price_is_not_zero(study, cli):
    found = estimate(cli, study)
    assert (found["probe_calls"], found["evaluation_calls"], found["usd"]) == (24, 4, None)
    assert found["plans"]["paper"]["calls"] == 2 * 2 * 1000 * 10
    text = cli("estimate", study.file).out
    assert "unknown" in text and "$" not in text
    assert not study.provider.calls


def test_pictures_count_as_input_and_batches_cost_half(study, cli):
    texts = estimate(cli, study.set(model=PRICES))
    both = estimate(cli, study.set(probe={"trfs": ["dot+set", "dot+list"]}))
    assert both["input_tokens"] > texts["input_tokens"] + 28 * 700
    batched = estimate(cli, study.set(model={"batch": True}))
    assert batched["usd"] == pytest.approx([usd / 2 for usd in both["usd"]])


def test_a_pilot_is_kept_and_predicts_the_bill(study, provider, cli):
    provider.responder = lambda call: Answer("yes", 20 + zlib.crc32(call.text.encode()) % 60)
    study.questions(per_task=15).set(model=PRICES, probe={"trfs": ["dot", "set"]})
    found = estimate(cli, study, "--pilot", 24)
    assert (len(provider.calls), found["probe_calls"]) == (24, 180 - 24)
    assert set(study.replies().groupby(["task", "trf"]).size()) == {6}

    provider.reset()
    assert study.buy() == 156
    share = 156 / found["calls"]
    assert found["usd"][0] * share < provider.spent(2.0, 10.0) < found["usd"][1] * share
    read = sum(bill.answer.input_tokens for bill in provider.billed)
    assert found["input_tokens"] * share == pytest.approx(read, rel=0.05)
    assert estimate(cli, study)["probe_calls"] == 0


def test_a_failed_pilot_call_still_gives_an_estimate(study, provider, cli):
    provider.fault = lambda call: "context_length" if call.number == 0 else None
    ran = cli("estimate", study.file, "--json", "--pilot", 4)
    assert (ran.status, json.loads(ran.out)["probe_calls"]) == (3, 21)


def test_an_interrupted_pilot_keeps_the_calls_in_flight(study, provider):
    async def interrupt():
        ws = study.ws
        pilot = asyncio.create_task(buy_directly(ws, probe_requests(ws), "pilot"))
        await asyncio.to_thread(eventually, lambda: len(provider.calls) >= 4)
        pilot.cancel()
        await asyncio.gather(pilot, return_exceptions=True)

    provider.latency_s = 0.5
    asyncio.run(interrupt())
    assert len(study.replies()) == len(provider.calls) < 24


def test_a_rate_limit_bounds_the_time(study, cli):
    found = estimate(cli, study.set(model={"requests_per_minute": 1, "max_tokens": 10}))
    assert found["seconds"] == [28 * 60, 28 * 60]


def test_a_model_on_this_machine_is_not_taken_to_be_quicker_with_more_calls_at_once(
    study, provider, cli
):
    study.set(model={"concurrency": 16, "max_tokens": 8})
    assert estimate(cli, study)["seconds"][1] > 28
    provider.latency_s = lambda call: 0.25 * (call.number + 1)  # It answers one at a time.
    found = estimate(cli, study, "--pilot", 4)
    assert found["seconds"][0] > 0.5 * found["calls"] * 0.25
