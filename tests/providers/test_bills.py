"""Whole probes, in which the ledger must equal the server's bill."""

import pytest

from dynamictrf.errors import StoppedError
from dynamictrf.stages.probing import probe_requests
from tests.support.provider import Answer
from tests.support.study import PRICES, buy_in_batches


@pytest.fixture(autouse=True)
def speaking(api, study):
    study.speak(api.kind, **PRICES, concurrency=24, budget_usd=1)


def test_cached_input_is_settled_at_its_own_prices(api, study, server, capsys):
    written = 0 if api.kind == "gemini" else 30
    server.responder = lambda call: Answer(
        "yes", input_tokens=100, cached_tokens=call.number % 2 * 64, cache_write_tokens=written
    )
    study.set(model={"price_cached": 0.2, "price_cache_write": 2.5}).buy()
    bill = server.spent(2.0, 10.0, 0.2, 2.5)
    assert study.ws.spent().usd == pytest.approx(bill)
    assert study.replies()["cost_usd"].sum() == pytest.approx(bill)
    assert "price_cache" not in capsys.readouterr().err


@pytest.mark.parametrize("batch", [False, True], ids=["live", "batch"])
def test_a_missing_price_for_cached_input_is_pointed_out_once(api, study, server, capsys, batch):
    written = 0 if api.kind == "gemini" else 30
    server.responder = lambda call: Answer(
        "yes", input_tokens=100, cached_tokens=64, cache_write_tokens=written
    )
    ws = study.set(model={"batch": batch}).ws
    buy_in_batches(ws, probe_requests(ws)) if batch else study.buy()
    assert {call.batch is not None for call in server.calls} == {batch}
    assert capsys.readouterr().err.count("Set model.price_cache") == 1


@pytest.mark.parametrize("api", ["openai"], indirect=True)
def test_a_budget_holds_when_all_input_is_written_to_the_cache(study, server):
    server.responder = lambda call: Answer(
        "", 200, input_tokens=len(call.text), cache_write_tokens=len(call.text)
    )
    with pytest.raises(StoppedError, match="budget_usd"):
        study.set(model={"price_cache_write": 20.0, "budget_usd": 0.08}).buy()
    assert 0.04 < server.spent(2.0, 10.0, None, 20.0) <= 0.08


@pytest.mark.parametrize("api", ["openai"], indirect=True)
def test_a_prompt_that_ollama_cut_is_not_cached(study, server):
    server.ollama_context = 1024
    server.responder = lambda call: Answer("yes", input_tokens=514)
    study.set(probe={"trfs": ["matrix"], "k": 1}).questions(nodes=[28, 30])
    with pytest.raises(StoppedError, match="OLLAMA_CONTEXT_LENGTH"):
        study.buy()
    assert (len(study.replies()), len(server.calls)) == (0, 4)
