import gzip
import json

import pytest
from openai import OpenAI

from dynamictrf.providers.base import Message
from dynamictrf.providers.gemini.wire import request_body as gemini_body
from dynamictrf.providers.openai.wire import request_body as openai_body
from dynamictrf.settings.model import Model
from tests.support.provider import Answer, Http, Stream, rate_limit
from tests.support.provider_wire import openai_reply

PNG = bytes(range(256))


def test_the_text_and_the_picture_arrive_unchanged(api):
    api.ask('Knoten "0" → 1?\n', PNG)
    (call,) = api.server.calls
    assert (call.text, call.png, call.model) == ('Knoten "0" → 1?\n', PNG, "loopback-vlm")


def test_settings_that_are_left_out_are_not_sent(openai, gemini, server):
    openai.ask()
    gemini.ask()
    assert set(server.calls[0].body) == {"model", "messages", "stream", "stream_options"}
    assert not server.calls[1].body.get("generationConfig")


def test_openai_gets_the_sampling_settings_and_a_pinned_detail(openai, server):
    extra = {"chat_template_kwargs": {"enable_thinking": False}}
    openai.ask(png=PNG, temperature=0, top_p=0.9, reasoning_effort="low", extra=extra, stream=False)
    body = server.calls[0].body
    assert body.pop("messages")[0]["content"][0]["image_url"]["detail"] == "high"
    settings = {"temperature": 0, "top_p": 0.9, "reasoning_effort": "low"}
    assert body == {"model": "loopback-vlm", **settings, **extra}


def test_gemini_gets_the_same_settings_live_and_in_a_batch(gemini, server):
    extra = {"generation_config": {"topK": 5, "thinkingConfig": {"includeThoughts": True}}}
    settings = {"temperature": 0, "max_tokens": 64, "reasoning_effort": "low", "extra": extra}
    gemini.ask("Hello", **settings)
    assert server.calls[0].body["generationConfig"] == {
        "temperature": 0,
        "maxOutputTokens": 64,
        "topK": 5,
        "thinkingConfig": {"thinkingLevel": "LOW", "includeThoughts": True},
    }
    model = Model(**server.settings("gemini", **settings))
    assert gemini_body(model, Message("Hello")) == server.calls[0].body


def test_the_cap_holds_on_a_server_that_honours_only_max_tokens(openai, server):
    server.cap_fields = ("max_tokens",)
    server.responder = lambda call: "word " * 100
    reply = openai.ask(max_tokens=8)
    assert (reply.output_tokens, reply.finish) == (8, "length")


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({}, "max_completion_tokens"),
        ({"max_tokens_field": "max_tokens"}, "max_tokens"),
        ({"base_url": "http://127.0.0.1:8000/v1"}, "max_tokens"),
    ],
)
def test_the_cap_goes_by_the_one_name_that_the_server_knows(settings, field):
    model = Model(provider="openai", name="m", max_tokens=8, **settings)
    body = openai_body(model, Message("Hello"))
    assert {name: body[name] for name in body if name.startswith("max")} == {field: 8}


def test_a_gemini_address_may_choose_the_api_version(gemini, server):
    assert gemini.ask(base_url=f"{server.url}/v1beta").finish == "stop"


def test_claude_gets_the_picture_first_and_its_effort_beside_extra_fields(anthropic, server):
    extra = {"thinking": {"type": "adaptive"}, "output_config": {"format": None}}
    anthropic.ask(png=PNG, max_tokens=64_000, reasoning_effort="low", extra=extra)
    body = server.calls[0].body
    assert [block["type"] for block in body.pop("messages")[0]["content"]] == ["image", "text"]
    assert body == {
        "model": "loopback-vlm",
        "max_tokens": 64_000,
        "stream": True,
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "low", "format": None},
    }


def test_an_anthropic_address_may_end_with_its_version(anthropic, server):
    assert anthropic.ask(base_url=f"{server.url}/v1").finish == "stop"


def test_azure_is_reached_by_its_v1_address_and_read_through_its_filter_chunks(openai, server):
    filtered = {"model": "", "choices": [], "prompt_filter_results": []}
    text = {
        "model": "snapshot",
        "choices": [{"delta": {"content": "yes"}, "finish_reason": "stop"}],
    }
    checked = {"model": "", "choices": [{"finish_reason": None, "content_filter_results": {}}]}
    usage = {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 1}}
    reply = openai.answering(Stream([filtered, text, checked, usage, "[DONE]"])).ask(
        name="my-deployment",
        base_url=f"{server.url}/openai/v1/",
        key="azure-key",
        max_tokens=8,
        max_tokens_field="max_completion_tokens",
    )
    (call,) = server.calls
    assert (call.path, call.model, call.key) == (
        "/openai/v1/chat/completions",
        "my-deployment",
        "azure-key",
    )
    assert call.body["max_completion_tokens"] == 8
    assert (reply.text, reply.served_model, reply.finish) == ("yes", "snapshot", "stop")


def test_later_requests_are_sent_and_fail_as_the_first_would(api, server):
    server.fault = lambda call: rate_limit(call, 39) if call.number == 2 else None
    _, reply, error = api.ask_in_turn(3, png=PNG, key="a-key")
    first, *later = server.calls
    assert [(call.headers, call.body) for call in later] == [(first.headers, first.body)] * 2
    assert (reply.finish, error.retry_after_s, error.maybe_billed) == ("stop", 39, False)


def test_a_live_call_has_the_headers_that_the_sdk_would_send(openai, server):
    openai.ask()
    with OpenAI(base_url=f"{server.url}/v1", api_key=server.calls[0].key) as sdk:
        sdk.chat.completions.create(model="m", messages=[{"role": "user", "content": "Hi"}])
    ours, theirs = (call.headers for call in server.calls)
    assert server.calls[0].path == server.calls[1].path
    for name in ("authorization", "accept", "content-type"):
        assert ours[name] == theirs[name]
    assert ours["user-agent"] == f"Async{theirs['user-agent']}"


def test_a_compressed_reply_is_read(openai, server):
    reply = openai_reply(Answer("Zipped", 1, input_tokens=5, model="m"))
    packed = Http(200, gzip.compress(json.dumps(reply).encode()), {"Content-Encoding": "gzip"})
    assert openai.answering(packed).ask().text == "Zipped"
