import base64
import socket
import socketserver
import threading
import time
from email.utils import formatdate

import pytest

from dynamictrf.providers.base import Fault
from tests.support.provider import Http, Stream, rate_limit
from tests.support.provider_errors import anthropic_error, gemini_error, openai_error


def failure(api, **settings):
    warm = {} if api.kind == "anthropic" else {"temperature": 0.7}
    return api.failure(**warm | {"max_tokens": 50} | settings)


@pytest.mark.parametrize(
    ("answer", "fault", "maybe_billed", "says"),
    [
        ("bad_key", Fault.SETUP, False, "model.api_key_env"),
        ("unknown_model", Fault.SETUP, False, "model.name"),
        ("text_only", Fault.SETUP, False, "probe.trfs"),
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
        ("interrupted", Fault.TRANSIENT, True, "broke the reply off"),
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


@pytest.mark.parametrize("api", ["openai", "gemini"], indirect=True)
def test_a_refused_temperature_is_named(api):
    error = failure(api.answering("temperature"))
    assert (error.fault, "model.temperature" in str(error)) == (Fault.SETUP, True)


def test_a_reply_with_no_counts_is_not_asked_again(api):
    error = failure(api.answering("no_usage"))
    assert (error.fault, error.maybe_billed, len(api.server.calls)) == (Fault.PROMPT, True, 1)
    assert "no token usage" in str(error)


def error_of(status, message, **fields):
    return Http(status, {"error": {"code": status, "message": message, **fields}})


FULL = error_of(500, "Context size has been exceeded.", type="server_error")
TOO_LONG = "request (329 tokens) exceeds the available context size (256 tokens)"
IN_FLIGHT = {"limit_source": "openrouter_in_flight_budget"}


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        (FULL, Fault.CROWDED),
        (Stream([{"choices": [{"delta": {"content": "A"}}]}, FULL.body]), Fault.CROWDED),
        (error_of(400, TOO_LONG, type="exceed_context_size_error"), Fault.PROMPT),
        (error_of(402, "Not enough credit just now.", metadata=IN_FLIGHT), Fault.RATE_LIMIT),
        (error_of(402, "No credit.", metadata={"limit_source": "openrouter_credits"}), Fault.QUOTA),
        *[(error_of(s, "Over.", type="budget_exceeded"), Fault.QUOTA) for s in (400, 422, 429)],
    ],
)
def test_the_limits_of_llama_cpp_openrouter_and_litellm_are_told_apart_and_free(
    openai, answer, fault
):
    error = failure(openai.answering(answer))
    assert (error.fault, error.maybe_billed, len(openai.server.calls)) == (fault, False, 1)


def test_a_server_that_is_loading_its_model_is_away(openai):
    error = failure(openai.answering(error_of(503, "Loading model", type="unavailable_error")))
    assert (error.unsent, error.unavailable, error.maybe_billed) == (True, True, False)


@pytest.mark.parametrize(
    ("answer", "fault", "says"),
    [
        (
            anthropic_error(400, "You have reached your specified API usage limits."),
            "quota",
            "reset",
        ),
        (anthropic_error(402, "Check your payment.", "billing_error"), "quota", "credit"),
        (
            anthropic_error(400, "This model does not support the effort parameter."),
            "setup",
            "model.reasoning_effort",
        ),
        (
            anthropic_error(400, "thinking.enabled.budget_tokens: 1024 or more"),
            "setup",
            "model.extra",
        ),
        (
            anthropic_error(400, "input length and `max_tokens` exceed context limit"),
            "prompt",
            "limit",
        ),
        (anthropic_error(413, "Too big.", "request_too_large"), "prompt", "Too big"),
    ],
)
def test_anthropic_words_its_failures_differently(anthropic, answer, fault, says):
    extra = {"thinking": {"type": "enabled", "budget_tokens": 9}}
    error = failure(anthropic.answering(answer), reasoning_effort="low", extra=extra)
    assert (error.fault.value, error.maybe_billed, says in str(error)) == (fault, False, True)


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        (b"403 Forbidden", Fault.SETUP),
        (b"407 Proxy Authentication Required", Fault.SETUP),
        (b"502 Bad Gateway", Fault.TRANSIENT),
        ("hangs up", Fault.TRANSIENT),
        ("says nothing", Fault.TRANSIENT),
    ],
)
def test_a_proxy_that_opens_no_tunnel_has_forwarded_nothing(api, answer, fault, monkeypatch):
    class Refusing(socketserver.BaseRequestHandler):
        def handle(self):
            asked.append(self.request.recv(4096))
            if isinstance(answer, bytes):
                self.request.sendall(b"HTTP/1.1 " + answer + b"\r\nContent-Length: 0\r\n\r\n")
            elif answer == "says nothing":
                self.request.recv(1)

    asked = []
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Refusing) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        for variable in ("NO_PROXY", "no_proxy", "HTTPS_PROXY"):
            monkeypatch.delenv(variable, raising=False)
        monkeypatch.setenv("https_proxy", f"http://me:hunter2@127.0.0.1:{proxy.server_address[1]}")
        patience = 1.5 if answer == "says nothing" else 60
        error = failure(api, base_url=api.server.url.replace("http:", "https:"), timeout_s=patience)
        proxy.shutdown()
    assert asked[0].startswith(b"CONNECT 127.0.0.1:")
    assert b"Basic " + base64.b64encode(b"me:hunter2") in asked[0]
    assert (error.fault, error.maybe_billed, error.unsent) == (fault, False, True)
    assert "HTTPS_PROXY" in str(error)
    assert "hunter2" not in str(error)


@pytest.mark.parametrize(
    ("status", "said", "fault", "says"),
    [
        (400, "You have reached your specified workspace API usage limits.", "quota", "reset"),
        (429, "Your prepayment credits are depleted.", "quota", "credit"),
        (429, "Your project has exceeded its monthly spending cap.", "quota", "credit"),
        (403, "Your team has used all available credits.", "quota", "credit"),
        (400, "Insufficient Balance", "quota", "credit"),
        (
            400,
            "You have reached your specified workspace-level API usage limits.",
            "quota",
            "reset",
        ),
        (429, "Your billing account has exceeded its monthly spend cap.", "quota", "credit"),
        (429, "You have no credits remaining.", "quota", "credit"),
        (429, "Your prepaid credit balance has run out.", "quota", "credit"),
        (429, "You have reached your weekly usage limit.", "quota", "reset"),
        (403, "Key limit exceeded (total limit).", "quota", "credit"),
        (400, "ExceededBudget: User=ann over budget.", "quota", "budget"),
        (400, "Billing hard limit has been reached", "quota", "credit"),
        (429, "Your account is not active.", "setup", "account"),
        (429, "Your access was terminated.", "setup", "account"),
        (400, "anthropic-workspace-id is required", "setup", "ANTHROPIC_CUSTOM_HEADERS"),
        (400, "This organization has been disabled.", "setup", "account"),
        (429, "Your account is suspended.", "setup", "account"),
    ],
)
def test_a_limit_of_the_account_stops_the_run_at_once(api, status, said, fault, says):
    error = failure(api.answering(error_of(status, said)))
    assert (error.fault.value, says in str(error), len(api.server.calls)) == (fault, True, 1)


def test_an_echoed_prompt_is_not_taken_for_a_daily_limit(openai):
    error = failure(openai.answering(openai_error(400, "Bad input: Ann, earns per day, 500")))
    assert error.fault is Fault.PROMPT


@pytest.mark.parametrize(
    "cap", ["max_tokens or model output limit", "max_tokens", "max_completion_tokens"]
)
def test_thinking_that_fills_the_cap_fails_one_call_and_is_not_sent_again(openai, cap):
    said = f"Could not finish the message because {cap} was reached."
    error = failure(openai.answering(openai_error(400, said)))
    assert (error.fault, error.maybe_billed, len(openai.server.calls)) == (Fault.PROMPT, True, 1)


@pytest.mark.parametrize("variable", ["http_proxy", "all_proxy"])
def test_calls_take_the_environments_proxy_unless_the_host_is_listed(openai, variable, monkeypatch):
    for name in ("no_proxy", "http_proxy", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.setenv(variable, f"127.0.0.1:{unheard.getsockname()[1]}")
        assert "through a proxy" in str(failure(openai))
        monkeypatch.setenv("no_proxy", "example.com,127.0.0.1")
        assert openai.ask().finish == "stop"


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
