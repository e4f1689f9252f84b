import socket
import time
from email.utils import formatdate

import pytest

from dynamictrf.reasoners.base import CallError, Fault
from tests.support.provider import Http, rate_limit
from tests.support.provider_errors import gemini_error, openai_error


def failure(api, **settings):
    with pytest.raises(CallError) as raised:
        api.ask(**{"temperature": 0.7, "max_tokens": 50} | settings)
    return raised.value


@pytest.mark.parametrize(
    ("answer", "fault", "maybe_billed", "says"),
    [
        ("bad_key", Fault.SETUP, False, "model.api_key_env"),
        ("unknown_model", Fault.SETUP, False, "model.name"),
        ("text_only", Fault.SETUP, False, "probe.trfs"),
        ("temperature", Fault.SETUP, False, "model.temperature"),
        ("max_tokens", Fault.SETUP, False, "model.max_tokens"),
        ("quota", Fault.QUOTA, False, "quota"),
        ("daily_limit", Fault.QUOTA, False, "daily limit"),
        ("context_length", Fault.PROMPT, False, "maximum"),
        (429, Fault.RATE_LIMIT, False, "HTTP 429"),
        (500, Fault.TRANSIENT, False, "HTTP 500"),
        (503, Fault.TRANSIENT, False, "overloaded"),
        (502, Fault.TRANSIENT, True, "Bad Gateway"),
        ("drop", Fault.TRANSIENT, True, "broke"),
        ("html", Fault.TRANSIENT, True, "an HTML page: Sign in"),
        ("no_choices", Fault.TRANSIENT, True, "makes no sense: no c"),
        ("no_usage", Fault.PROMPT, True, "no token usage"),
        (Http(200, b""), Fault.TRANSIENT, True, "empty"),
        (Http(200, b"\xff\xfe\x00"), Fault.TRANSIENT, True, "makes no sense"),
        (Http(500, b"{broken"), Fault.TRANSIENT, None, ""),
        (Http(500, {"error": "out of memory"}), Fault.TRANSIENT, False, "out of memory"),
        (Http(307, "", {"Location": "/elsewhere"}), Fault.SETUP, False, "model.base_url"),
    ],
)
def test_each_failure_is_classified_after_one_request(api, answer, fault, maybe_billed, says):
    error = failure(api.answering(answer))
    assert error.fault is fault
    assert maybe_billed in (error.maybe_billed, None)
    assert says in str(error)
    assert len(api.server.calls) == 1


@pytest.mark.parametrize(
    ("answer", "fault", "says"),
    [
        (Http(400, {"object": "error", "message": "m is not a multimodal model"}), "setup", "trfs"),
        (openai_error(500, "image input is not supported - hint: mmproj"), "setup", "trfs"),
        (openai_error(404, "No endpoints found that support image input"), "setup", "trfs"),
        (Http(404, {"detail": "Not Found"}), "setup", "model.base_url"),
        (openai_error(429, "Inactive.", "x", "billing_not_active"), "quota", "credit"),
        (openai_error(402, "Insufficient credits"), "quota", "credit"),
        (openai_error(429, "Request too large for m on tokens per min"), "prompt", "too large"),
        (openai_error(400, "'max_tokens' is too large for the context length"), "prompt", "large"),
        (openai_error(400, "max_tokens is too large: 50."), "setup", "Change model.max_tokens."),
        ("max_tokens", "setup", 'max_tokens_field = "max_completion_tokens"'),
        (openai_error(400, "Unrecognized request argument: top_k"), "setup", "model.extra"),
        (openai_error(400, "The image is not valid."), "prompt", "not valid"),
        (Http(200, {"error": {"code": 429, "message": "Slow down"}}), "rate_limit", "Slow down"),
    ],
)
def test_compatible_servers_word_their_failures_differently(openai, answer, fault, says):
    error = failure(openai.answering(answer), extra={"top_k": 5})
    assert (error.fault.value, says in str(error)) == (fault, True)


def test_gemini_names_a_refused_thinking_level(gemini):
    answer = gemini_error(400, "Thinking level is not supported for this model.")
    error = failure(gemini.answering(answer), reasoning_effort="low")
    assert "model.reasoning_effort" in str(error)


def test_a_server_that_is_down_has_billed_nothing(api):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        error = failure(api, base_url=f"http://127.0.0.1:{unheard.getsockname()[1]}")
    assert (error.fault, error.maybe_billed) == (Fault.TRANSIENT, False)
    assert "model.base_url" in str(error)


def test_https_to_a_plain_server_stops_the_run(api):
    error = failure(api, base_url=api.server.url.replace("http:", "https:"))
    assert (error.fault, error.maybe_billed) == (Fault.SETUP, False)


def test_the_providers_own_wait_is_read(api):
    api.server.fault = lambda call: rate_limit(call, 39)
    assert failure(api).retry_after_s == 39


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"retry-after-ms": "1500", "Retry-After": "2"}, 1.5),
        ({"Retry-After": "0.5"}, 0.5),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"Retry-After": "nan"}, None),
        ({"Retry-After": "soon"}, None),
        ({}, None),
    ],
)
def test_retry_after_is_read_in_every_form(openai, headers, wait):
    assert failure(openai.answering(Http(429, {}, headers))).retry_after_s == wait


def test_retry_after_may_be_a_date(api):
    headers = {"Retry-After": formatdate(time.time() + 3600, usegmt=True)}
    assert 3000 < failure(api.answering(Http(503, {}, headers))).retry_after_s <= 3600
