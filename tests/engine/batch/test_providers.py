"""What is particular to one provider's batch service."""

import time

import pytest

from dynamictrf.errors import StoppedError, UserError
from dynamictrf.providers.anthropic import AnthropicBatches
from tests.support.provider import Answer, Http, Provider


def only(provider):
    return pytest.mark.parametrize("shop", [provider], indirect=True)


def lose_the_creation(shop, fault="drop"):
    shop.server.batches.fault = lambda step: fault if step == "create" else None
    with pytest.raises(StoppedError):
        shop.buy(max_attempts=1)
    shop.server.batches.fault = lambda step: None


@only("gemini")
def test_a_download_follows_its_redirect_and_the_key_stays_at_home(shop, monkeypatch):
    monkeypatch.setenv("ACME_KEY", "made-up-key-0123456789")
    home = shop.server.batches
    shop.buy(api_key_env="ACME_KEY")
    assert [headers["x-goog-api-key"] for headers in home.download_headers] == [
        "made-up-key-0123456789"
    ]
    with Provider() as elsewhere:
        home.moved_to, elsewhere.batches.files = elsewhere.url, home.files
        shop.buy(api_key_env="ACME_KEY", revision="2")
    (headers,) = elsewhere.batches.download_headers
    assert "made-up" not in str(headers)
    assert (shop.spent().replies, shop.spent().unsettled_calls) == (48, 0)


@only("anthropic")
def test_claudes_replies_are_joined_by_id_with_pictures_and_thinking(shop, monkeypatch):
    monkeypatch.setattr(AnthropicBatches, "max_calls", 20)
    shop.trfs = ("dot", "set")
    shop.server.responder = lambda call: Answer(call.text, 10, 30)
    shop.server.batches.polls = 1
    shop.buy()
    shop.assert_bought_once()
    prompts = {request.key: request.prompt.text for request in shop.open()[1]}
    replies = shop.replies()
    assert list(replies["text"]) == [prompts[key] for key in replies["request"]]
    assert set(replies["reasoning_tokens"]) == {30}
    assert sum(call.png is not None for call in shop.server.calls) == 12
    assert [job.calls for job in shop.server.batches.jobs] == [20, 4]


@only("anthropic")
def test_claudes_expired_and_failed_calls_are_free_and_sent_again(shop):
    shop.server.batches.ending = lambda number: "completed" if number else "expired"
    shop.server.fault = lambda call: 503 if call.number == 0 else None
    shop.buy()
    assert [job.calls for job in shop.server.batches.jobs] == [24, 13]
    shop.assert_bought_once()


@only("anthropic")
def test_a_cancelled_claude_batch_keeps_what_was_done(shop):
    shop.server.batches.ending = lambda number: "cancelled"
    with pytest.raises(StoppedError, match="ended as cancelled"):
        shop.buy()
    shop.assert_bought_once(12)


@only("anthropic")
def test_a_nameless_job_that_may_be_ours_is_waited_for_however_overdue(shop, monkeypatch):
    monkeypatch.setattr("dynamictrf.engine.batch.LONGEST_WAIT_S", 0.05)
    lose_the_creation(shop)
    batches, listed = shop.server.batches, []
    monkeypatch.setattr("time.time", lambda now=time.time: now() + 3600)

    def end_at_the_fifth_look(step):
        listed.append(step)
        batches.held = listed.count("list") < 5

    batches.fault = end_at_the_fifth_look
    shop.buy()
    assert len(batches.jobs) == 1
    shop.assert_bought_once()


@only("anthropic")
def test_a_lost_job_is_told_from_others_with_the_very_same_calls(shop, tmp_path):
    shop.server.responder = lambda call: call.batch
    lose_the_creation(shop)
    for store in "abc":
        type(shop)(shop.server, shop.kind, tmp_path / store).buy()
    shop.buy()
    assert len(shop.server.batches.jobs) == 4
    assert set(shop.replies()["text"]) == {"job0"}


@only("anthropic")
def test_a_job_that_was_never_created_is_sent_again_and_takes_no_other_for_itself(shop, tmp_path):
    shop.server.responder = lambda call: call.batch
    type(shop)(shop.server, shop.kind, tmp_path / "other").buy()
    lose_the_creation(shop, Http(500, {}))
    shop.buy(timeout_s=1)
    assert set(shop.replies()["text"]) == {"job1"}
    assert (shop.spent().calls, shop.spent().unsettled_calls) == (24, 0)


@only("anthropic")
def test_a_gateway_with_no_claude_batches_names_the_setting(shop):
    shop.server.batches.fault = lambda step: Http(404, "Not Found")
    with pytest.raises(UserError, match="batch = false"):
        shop.buy()
    assert shop.spent().calls == 0
