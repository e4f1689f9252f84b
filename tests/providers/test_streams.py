import json

import pytest

from dynamictrf.providers import streaming
from dynamictrf.providers.base import CallError, Fault, Message
from tests.support.provider import Answer, Http, Stream
from tests.support.provider_errors import anthropic_error, gemini_error, openai_error
from tests.support.provider_wire import EVENTS, REPLIES

LONG = Answer("word " * 200, 200, 0, 9, model="m")


def events(api):
    return EVENTS[api.kind](REPLIES[api.kind](LONG))


def test_a_reply_may_take_longer_than_the_timeout_while_it_keeps_coming(api):
    api.server.responder, api.server.writing_s = lambda call: LONG, 1.5
    assert api.ask(timeout_s=1).text == LONG.text
    assert len(api.server.billed) == 1


def test_a_streamed_reply_equals_a_whole_one(api):
    text = ' Knoten\u2028"0"\r\n\ndata: [DONE]\n→ 😀 '
    api.server.responder = lambda call: Answer(text, 7, 40, 100, "length", cached_tokens=64)
    reply = api.ask()
    assert reply.text == text
    assert reply == api.ask(stream=False)
    assert ["stream" in call.body or "stream" in call.path for call in api.server.calls] == [1, 0]


@pytest.mark.parametrize(
    ("then", "says"), [("hang", "model.timeout_s"), ("drop", "broke"), ("end", "broke the reply")]
)
def test_a_stream_that_stops_half_way_is_no_reply_and_may_be_billed(api, then, says):
    api.answering(Stream(events(api)[:20], then=then))
    error = api.failure(timeout_s=1 if then == "hang" else 60)
    assert (error.fault, error.maybe_billed, says in str(error)) == (Fault.TRANSIENT, True, True)
    assert len(api.server.calls) == 1


def test_an_error_inside_a_stream_may_be_billed_once_the_reply_has_begun(api):
    error = {
        "openai": openai_error(503, "Overloaded.", "server_error"),
        "gemini": gemini_error(503, "Overloaded.", "UNAVAILABLE"),
        "anthropic": anthropic_error(529, "Overloaded.", "overloaded_error"),
    }[api.kind]
    for before in (0, 5):
        failure = api.answering(Stream([*events(api)[:before], error.body])).failure()
        assert (failure.fault, failure.maybe_billed) == (Fault.TRANSIENT, bool(before))
        assert "Overloaded" in str(failure)


def test_a_chunk_that_cannot_be_read_spoils_the_reply(api):
    stream = events(api)
    stream[5] = '{"choi'
    assert api.answering(Stream(stream)).failure().maybe_billed


@pytest.mark.parametrize("api", ["openai", "anthropic"], indirect=True)
def test_a_connection_that_breaks_after_the_last_event_loses_nothing(api):
    assert api.answering(Stream(events(api), then="drop")).ask().text == LONG.text


@pytest.mark.parametrize(
    "stray",
    [
        b": ping\n\n",
        b"data:\n\n",
        b"data: \r\n\r\n",
        b"event: ping\ndata: ping\n\n",
        b"retry: 9\n\n",
        b"data: {}\n\n",
        b"data: null\n\n",
        b"id: 7\n",
    ],
)
def test_stray_lines_in_a_stream_lose_no_reply(api, stray):
    stream = events(api)
    api.answering(Stream([stray, *stream[:5], stray, *stream[5:], stray]))
    assert api.ask().text == LONG.text
    assert len(api.server.calls) == 1


@pytest.mark.parametrize("api", ["openai", "anthropic"], indirect=True)
@pytest.mark.parametrize("after", [{"choices": [], "cost": "0"}, {"error": "Closed."}, '{"cut'])
def test_data_after_the_last_event_is_ignored(api, after):
    assert api.answering(Stream([*events(api), after])).ask().text == LONG.text


def over_lines(event):
    lines = json.dumps(event, indent=1).splitlines()
    return "".join(f"data: {line}\n" for line in lines).encode() + b"\n"


@pytest.mark.parametrize(
    "spell",
    [over_lines, lambda event: f" {json.dumps(event)}", lambda event: event | {"error": None}],
)
def test_an_event_may_be_spelt_in_other_ways(api, spell):
    stream = [spell(event) if isinstance(event, dict) else event for event in events(api)]
    assert api.answering(Stream(stream)).ask().text == LONG.text


@pytest.mark.parametrize("api", ["openai", "gemini"], indirect=True)
@pytest.mark.parametrize(
    "last", [{"error": {"message": "Closed."}}, {"usage": {"prompt_tokens": 0}}]
)
def test_an_error_or_empty_counts_after_a_whole_reply_lose_nothing(api, last):
    stream = [event for event in events(api) if event != "[DONE]"]
    reply = api.answering(Stream([*stream, last])).ask()
    assert (reply.text, reply.output_tokens) == (LONG.text, 200)


def test_a_connection_left_open_after_the_last_event_loses_nothing(openai):
    assert openai.answering(Stream(events(openai), then="hang")).ask().text == LONG.text


def test_comments_keep_a_call_alive_but_not_for_ever(openai, monkeypatch):
    openai.answering(Stream([b": PROCESSING\r\n\r\n"] * 2000 + events(openai), seconds=1.5))
    assert openai.ask(timeout_s=1).text == LONG.text
    monkeypatch.setattr(streaming, "LONGEST_STREAM_S", 1.2)
    assert "did not end" in str(openai.failure(timeout_s=1))


@pytest.mark.parametrize(
    "refusal",
    [
        openai_error(400, "Unrecognized request argument supplied: stream_options"),
        openai_error(400, "Your organization must be verified for this.", param="stream"),
        Http(422, {"detail": [{"loc": ["body", "stream_options"], "msg": "Not permitted"}]}),
        Http(400, "Bad Request"),
        Http(404, "404: Not Found"),
        Http(501),
    ],
)
def test_a_server_that_refuses_to_stream_is_asked_whole_from_then_on(api, refusal):
    def stream_again(call):
        api.server.streams = True

    api.server.streams, api.server.fault = refusal, stream_again
    assert [reply.finish for reply in api.ask_in_turn(2)] == ["stop", "stop"]
    assert not any("stream" in call.body or "stream" in call.path for call in api.server.calls)
    assert len(api.server.billed) == 2


def test_a_server_that_ignores_the_wish_to_stream_is_read_as_it_answers(api):
    api.server.streams = "ignored"
    assert api.ask().finish == "stop"
    assert len(api.server.calls) == 1


def test_a_bad_prompt_does_not_end_streaming(openai, server):
    server.fault = lambda call: Http(400, "Bad picture") if call.number in (0, 1, 3) else None
    outcomes = openai.ask_in_turn(4)
    assert [isinstance(outcome, Exception) for outcome in outcomes] == [True, False, True, False]
    assert ["stream" in call.body for call in server.calls] == [True, False, True, True, True]


def test_streams_without_counts_cost_one_try_and_name_the_setting(openai, server, capsys):
    server.streams = "uncounted"
    error, *replies = openai.ask_in_turn(3)
    assert (error.fault, error.maybe_billed) == (Fault.TRANSIENT, True)
    assert [reply.finish for reply in replies] == ["stop", "stop"]
    assert "model.stream = false" in capsys.readouterr().err


def test_a_server_without_counts_is_paid_for_one_lost_reply_over_all_runs(openai, server):
    server.streams, facts = "uncounted", {}
    messages = [Message(f"Question {n}") for n in range(8)]
    outcomes = openai.ask_at_once(messages, facts) + openai.ask_at_once(messages, facts)
    assert sum(isinstance(outcome, CallError) for outcome in outcomes) == 1
    assert sum("stream" in call.body for call in server.calls) == 1


def test_a_server_that_stops_counting_its_streams_is_asked_whole(openai, server):
    facts = {}
    openai.ask_at_once([Message("A")] * 3, facts)
    assert all("stream" in call.body for call in server.calls)
    server.streams = "uncounted"
    openai.ask_at_once([Message("A")], facts)
    assert openai.ask_at_once([Message("A")], facts)[0].finish == "stop"


@pytest.mark.parametrize(("trf", "cached"), [("set", False), ("dot", True)])
def test_claudes_samples_wait_for_the_first_only_where_it_writes_the_cache(
    study, server, trf, cached
):
    server.latency_s = 0.2
    study.speak("anthropic").questions(per_task=1, tasks=["cycle"])
    study.set(probe={"trfs": [trf], "k": 4}).buy()
    first, *others = server.calls
    assert [call.at - first.at >= 0.2 for call in others] == [cached] * 3
    assert ("cache_control" in first.parts[-1]) == cached


@pytest.mark.parametrize("api", ["openai", "gemini"], indirect=True)
@pytest.mark.parametrize("cache", [False, True])
def test_samples_of_a_cached_prompt_wait_until_the_first_has_begun(api, server, cache):
    server.latency_s = 0.2
    api.ask_at_once([Message("Long.", cache=cache)] * 4, {"streams": True})
    first, *others = server.calls
    assert [call.at - first.at >= 0.2 for call in others] == [cache] * 3
    assert "cache_control" not in first.parts[-1]
