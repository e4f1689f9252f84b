import pytest

from dynamictrf.reasoners.base import CallError, Reply
from tests.support.provider import Answer, Http


def completion(usage=None, finish="stop", **message):
    usage = usage or {"prompt_tokens": 9, "completion_tokens": 3}
    choice = {"message": message or {"content": "yes"}, "finish_reason": finish}
    return Http(200, {"choices": [choice], "usage": usage})


def generation(finish="STOP", parts=({"text": "yes"},), **usage):
    candidate = {"content": {"parts": parts}, "finishReason": finish, "continuationToken": "YQ=="}
    usage = {"promptTokenCount": 9} | (usage or {"candidatesTokenCount": 3})
    return Http(200, {"candidates": [candidate], "usageMetadata": usage})


def test_visible_and_reasoning_tokens_are_counted_apart(api):
    api.server.responder = lambda call: Answer("yes", 7, 40, 100, model="snapshot-2")
    assert api.ask() == Reply("yes", 100, 7, 40, "stop", "snapshot-2")


def test_thinking_that_uses_up_the_cap_is_a_reply_that_was_cut_off(api):
    reply = api.answering("thinking").ask(max_tokens=50)
    assert (reply.text, reply.output_tokens, reply.reasoning_tokens) == ("", 0, 50)
    assert reply.finish == "length"


def test_a_refusal_is_a_reply(api):
    api.server.responder = lambda call: Answer("I cannot.", finish="refused")
    reply = api.ask()
    assert (reply.text, reply.finish) == ("I cannot.", "refused")


@pytest.mark.parametrize(
    ("more", "counts"),
    [
        ({"completion_tokens_details": None}, (30, 0)),
        ({"completion_tokens_details": {"reasoning_tokens": None}}, (30, 0)),
        ({"completion_tokens_details": {"reasoning_tokens": 20}, "total_tokens": 39}, (10, 20)),
        ({"completion_tokens_details": {"reasoning_tokens": 20}, "total_tokens": 59}, (30, 20)),
        ({"total_tokens": 59}, (30, 20)),
    ],
)
def test_reasoning_is_found_wherever_a_compatible_server_counts_it(openai, more, counts):
    reply = openai.answering(completion({"prompt_tokens": 9, "completion_tokens": 30} | more)).ask()
    assert (reply.output_tokens, reply.reasoning_tokens) == counts


@pytest.mark.parametrize("completion_tokens", [None, 0, -1, "3", True, 2.5, 1e300])
def test_an_unusable_count_is_never_replaced_by_a_guess(openai, completion_tokens):
    usage = {"prompt_tokens": 9, "completion_tokens": completion_tokens}
    with pytest.raises(CallError, match="no token usage"):
        openai.answering(completion(usage)).ask()


def test_content_may_come_in_parts(openai):
    parts = [{"type": "thinking", "text": "hm"}, {"type": "text", "text": "yes"}]
    assert openai.answering(completion(content=parts)).ask().text == "yes"


def test_a_filtered_reply_is_refused(openai):
    answer = completion(finish="content_filter", content=None)
    assert openai.answering(answer).ask().finish == "refused"


def test_a_reply_cut_off_inside_a_character_is_kept(openai):
    body = b'{"choices": [{"message": {"content": "a\\ud83d \xff"}}], '
    body += b'"usage": {"prompt_tokens": 9, "completion_tokens": 3}}'
    assert openai.answering(Http(200, body)).ask().text == "a\ufffd \ufffd"


@pytest.mark.parametrize(
    ("reason", "finish"), [("CONTINUATION", "length"), ("SOME_NEW_REASON", "refused")]
)
def test_gemini_is_asked_once_whatever_the_finish_reason(gemini, server, reason, finish):
    assert gemini.answering(generation(reason)).ask().finish == finish
    assert len(server.calls) == 1


def test_geminis_thoughts_are_not_part_of_the_text(gemini):
    answer = generation(parts=[{"text": "hm", "thought": True}, {"text": "y"}, {"text": "es"}])
    assert gemini.answering(answer).ask().text == "yes"


@pytest.mark.parametrize(
    ("body", "thoughts", "finish"),
    [({"promptFeedback": {"blockReason": "SAFETY"}}, None, "refused"), ({}, 50, "length")],
)
def test_gemini_may_reply_with_no_candidate(gemini, body, thoughts, finish):
    usage = {"usageMetadata": {"promptTokenCount": 9, "thoughtsTokenCount": thoughts}}
    reply = gemini.answering(Http(200, body | usage)).ask()
    assert reply == Reply("", 9, 0, thoughts or 0, finish, "")


def test_geminis_missing_count_comes_from_the_total_or_not_at_all(gemini):
    answer = generation(thoughtsTokenCount=5, totalTokenCount=17)
    assert gemini.answering(answer).ask().output_tokens == 3
    with pytest.raises(CallError, match="no token usage"):
        gemini.answering(generation(thoughtsTokenCount=5)).ask()
