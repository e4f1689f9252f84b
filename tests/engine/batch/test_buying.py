import asyncio

import pytest

from dynamictrf.engine.client import buy_directly
from dynamictrf.errors import StoppedError, UserError
from dynamictrf.providers.gemini.batches import GeminiBatches
from dynamictrf.providers.openai.batches import OpenAIBatches
from tests.support.provider import Answer, Http


def test_replies_are_joined_by_id_and_cost_half(shop):
    shop.server.responder = lambda call: Answer(call.text, output_tokens=10, input_tokens=100)
    shop.server.batches.polls = 2
    shop.buy()
    shop.assert_bought_once()
    prompts = {request.key: request.prompt.text for request in shop.open()[1]}
    replies = shop.replies()
    assert list(replies["text"]) == [prompts[key] for key in replies["request"]]
    assert list(replies["cost_usd"]) == pytest.approx([(100 * 2 + 10 * 10) / 2e6] * 24)
    assert len(shop.server.batches.files) == 1, "the input file is deleted, the output stays"


def test_batches_and_live_calls_share_one_cache(shop):
    ws, requests = shop.open(batch=False)
    asyncio.run(buy_directly(ws, requests[:3]))
    shop.buy()
    shop.buy()
    asyncio.run(buy_directly(ws, requests))
    assert [job.calls for job in shop.server.batches.jobs] == [18]
    shop.assert_bought_once()


def test_a_batch_carries_the_stored_picture(shop):
    shop.trfs = ("dot",)
    shop.buy()
    pictures = shop.open()[0].store.pictures
    stored = {pictures.get(identity) for identity in shop.replies()["picture"]}
    assert {call.png for call in shop.server.calls} == stored
    assert shop.replies()["png_digest"].nunique() == len(stored) == 6


@pytest.mark.parametrize(("limit", "most"), [("max_calls", 10), ("max_bytes", 8000)])
def test_no_batch_exceeds_the_size_limits(shop, monkeypatch, limit, most):
    for service in (OpenAIBatches, GeminiBatches):
        monkeypatch.setattr(service, limit, most)
    shop.buy()
    sizes = [job.calls if limit == "max_calls" else job.size for job in shop.server.batches.jobs]
    assert len(sizes) > 1 and max(sizes) <= most
    shop.assert_bought_once()


def test_a_budget_under_the_worst_case_is_spent_in_waves(shop):
    shop.buy(budget_usd=0.012)
    assert len(shop.server.batches.jobs) > 1
    shop.assert_bought_once()


def test_the_budget_holds_when_every_call_runs_to_the_cap(shop):
    shop.server.responder = lambda call: Answer("", 5000, input_tokens=len(call.text))
    with pytest.raises(StoppedError, match="raise budget_usd"):
        shop.buy(budget_usd=0.012)
    assert 0.006 < shop.server.spent(2.0, 10.0) <= 0.012


def test_max_calls_leaves_whole_questions_from_every_task(shop):
    with pytest.raises(StoppedError, match=r"max_calls: 8 of 10 .* 16 calls still to buy"):
        shop.buy(max_calls=10)
    assert shop.replies().groupby("task").size().to_dict() == {"connectivity": 4, "cycle": 4}
    shop.buy(max_calls=24)
    shop.assert_bought_once()


def test_an_expired_batch_keeps_what_it_returns_and_the_rest_is_sent_again(shop, capsys):
    shop.server.batches.ending = lambda number: "completed" if number else "expired"
    shop.buy()
    assert "expired" in capsys.readouterr().err
    if shop.kind == "openai":
        assert [job.calls for job in shop.server.batches.jobs] == [24, 12]
        shop.assert_bought_once()
    else:  # Gemini returns nothing, and does not say what it billed.
        assert (len(shop.replies()), shop.spent().unsettled_calls) == (24, 24)
        assert shop.spent().usd >= shop.server.spent(2.0, 10.0)


def test_a_cancelled_batch_is_not_sent_again(shop):
    shop.server.batches.ending = lambda number: "cancelled"
    with pytest.raises(StoppedError, match="ended as cancelled"):
        shop.buy()
    assert len(shop.server.batches.jobs) == 1


@pytest.mark.parametrize(
    ("fault", "error", "cause"),
    [("temperature", UserError, r"model\.temperature"), (503, StoppedError, "overloaded")],
)
def test_a_completed_batch_of_errors_fails_with_the_cause(shop, fault, error, cause):
    shop.server.fault = lambda call: fault
    with pytest.raises(error, match=cause):
        shop.buy(temperature=0.7)
    assert len(shop.server.batches.jobs) == 1
    assert (shop.spent().calls, shop.spent().usd) == (0, 0)


def test_a_batch_that_fails_as_a_whole_gives_its_reason_and_costs_nothing(shop):
    shop.server.batches.ending = lambda number: "failed"
    with pytest.raises(StoppedError, match="input file is not valid"):
        shop.buy()
    assert shop.spent().calls == 0


def test_a_completed_batch_with_no_output_stays_counted(shop):
    shop.server.batches.ending = lambda number: "silent"
    with pytest.raises(StoppedError, match="0 replies to 24 calls"):
        shop.buy()
    assert shop.spent().unsettled_calls == 24


def test_passing_errors_are_sent_again_and_a_poisoned_prompt_fails_alone(shop):
    poisoned = shop.open()[1][0].prompt.text
    shop.server.fault = lambda call: (
        "context_length" if call.text == poisoned else 500 if call.number in (5, 9, 11) else None
    )
    with pytest.raises(StoppedError, match="2 calls failed"):
        shop.buy()
    assert [job.calls for job in shop.server.batches.jobs] == [24, 3]
    shop.assert_bought_once(22)


def test_batches_shrink_until_the_providers_queue_takes_them(shop):
    shop.server.batches.ending = lambda number: "completed" if number else "queue_full"
    shop.buy()
    assert [job.calls for job in shop.server.batches.jobs] == [24, 12, 12]
    shop.assert_bought_once()


def test_a_queue_that_takes_nothing_stops_the_run(shop):
    shop.server.batches.ending = lambda number: "queue_full"
    with pytest.raises(StoppedError, match=r"queue is full.*Enqueued token limit"):
        shop.buy()
    assert shop.spent().calls == 0


def test_a_server_with_no_batch_service_names_the_setting(shop):
    shop.server.batches.fault = lambda step: Http(404, "Not Found")
    with pytest.raises(UserError, match="batch = false"):
        shop.buy()


def test_a_change_of_served_model_is_told(shop, capsys):
    shop.server.responder = lambda call: Answer("yes", model=f"snapshot-{call.number // 12}")
    shop.buy()
    assert "served model changed" in capsys.readouterr().err


def test_the_probe_command_buys_in_batches(cli, prefect, study, provider):
    study.set(model={"batch": True})
    ran = cli("probe", study.file)
    assert ran.status == 0, ran.err
    assert "Sent batch job0: 24 calls" in ran.err
    assert len(study.replies()) == 24
    assert {call.batch for call in provider.calls} == {"job0"}
