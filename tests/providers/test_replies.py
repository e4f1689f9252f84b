import pytest

from dynamictrf.providers.base import CallError, Fault, Reply
from dynamictrf.settings.model import Model
from tests.support.provider import Answer, Http, Stream
from tests.support.study import PRICES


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
    body = b'{"choices": [{"message": {"content": "a\\ud83d \xff"}, "finish_reason": "length"}], '
    body += b'"usage": {"prompt_tokens": 9, "completion_tokens": 3}}'
    assert openai.answering(Http(200, body)).ask().text == "a\ufffd \ufffd"


@pytest.mark.parametrize(
    ("reason", "finish"), [("CONTINUATION", "length"), ("RECITATION", "refused")]
)
def test_gemini_is_asked_once_when_it_cuts_off_or_withholds_a_reply(gemini, server, reason, finish):
    assert gemini.answering(generation(reason)).ask().finish == finish
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("reason", "fault"),
    [
        ("PUP_LIMITED_DISABLED", Fault.SETUP),
        *[(why, Fault.TRANSIENT) for why in ("MALFORMED_RESPONSE", "OTHER", "SOME_NEW_REASON")],
    ],
)
@pytest.mark.parametrize("streamed", [False, True])
def test_a_fault_of_geminis_service_is_not_kept_as_a_refusal(gemini, reason, fault, streamed):
    answer = generation(reason, parts=[])
    error = gemini.answering(Stream([answer.body]) if streamed else answer).failure(stream=streamed)
    assert (error.fault, error.reply.input_tokens, reason in str(error)) == (fault, 9, True)


@pytest.mark.parametrize(
    ("api", "field", "tier", "factor"),
    [
        ("openai", "service_tier", "priority", 2.5),
        ("gemini", "serviceTier", "priority", 2.5),
        ("anthropic", "service_tier", "priority", 2.5),
        ("anthropic", "speed", "fast", 6),
    ],
    indirect=["api"],
)
def test_the_ledger_counts_a_reply_at_the_tier_that_served_it(api, study, field, tier, factor):
    answers = {
        "openai": Http(200, completion().body | {field: tier}),
        "gemini": generation(candidatesTokenCount=3, **{field: tier}),
        "anthropic": claude_message(output_tokens=3, **{field: tier}),
    }
    api.answering(answers[api.kind])
    calls = study.speak(api.kind, **PRICES, stream=False).set(probe={"k": 1}).buy()
    assert study.ws.spent().usd == pytest.approx(factor * calls * (9 * 2 + 3 * 10) / 1e6)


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


def claude_message(reason="end_turn", content=({"type": "text", "text": "yes"},), **usage):
    usage = {"input_tokens": 9, "output_tokens": 30} | usage
    return Http(200, {"content": content, "stop_reason": reason, "usage": usage})


@pytest.mark.parametrize(
    "reason", [None, "abort", "error", "insufficient_system_resource", "server_interrupted", "new"]
)
def test_a_reply_that_the_server_broke_off_is_no_reply_but_has_its_cost(openai, reason):
    error = openai.answering(completion(finish=reason)).failure()
    assert (error.fault, error.maybe_billed) == (Fault.TRANSIENT, True)
    assert (error.reply.input_tokens, error.reply.output_tokens) == (9, 3)


@pytest.mark.parametrize(
    ("reason", "finish"),
    [("eos", "stop"), ("eos_token", "stop"), ("STOP", "stop"), ("model_length", "length")],
)
def test_compatible_servers_have_their_own_words_for_an_ending(openai, reason, finish):
    assert openai.answering(completion(finish=reason)).ask().finish == finish


def test_claudes_stop_reasons(anthropic):
    for reason, finish in ("stop_sequence", "stop"), ("model_context_window_exceeded", "length"):
        assert anthropic.answering(claude_message(reason)).ask().finish == finish
    assert "'pause_turn'" in str(anthropic.answering(claude_message("pause_turn")).failure())


def test_claudes_thinking_is_apart_even_without_its_count(anthropic):
    content = [{"type": "thinking", "thinking": "hm, so"}, {"type": "text", "text": "yes"}]
    reply = anthropic.answering(claude_message(content=content)).ask()
    assert (reply.text, reply.output_tokens, reply.reasoning_tokens) == ("yes", 10, 20)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("message", "usage", "text", "visible"),
    [
        ({"content": "yes"}, {"reasoning_tokens": 25}, "yes", 5),
        ({"content": "yes", "reasoning": "hm, so"}, {}, "yes", 10),
        ({"content": "yes", "reasoning_content": "hm, so"}, {"reasoning_tokens": 0}, "yes", 10),
        ({"content": "yes", "reasoning": "hm" * 500}, {}, "yes", 1),
        ({"content": "", "reasoning": "hm"}, {}, "", 0),
        ({"content": "<think><answer>no</answer></think>\n\nIt is so."}, {}, "It is so.", 6),
        ({"content": "<answer>no</answer></think>yes"}, {}, "yes", 3),
        ({"content": "\n<think>Maybe <answer>no</answer>"}, {}, "", 0),
        ({"content": "<think>hm</think>yes"}, {"reasoning_tokens": 29}, "yes", 1),
        ({"content": "I need no <think> tag."}, {}, "I need no <think> tag.", 30),
    ],
)
def test_thinking_is_split_off_wherever_a_server_puts_it(
    openai, streamed, message, usage, text, visible
):
    usage = {"prompt_tokens": 9, "completion_tokens": 30} | usage
    chunks = [{"choices": [{"delta": {name: c}}]} for name in message for c in message[name]]
    chunks += [{"choices": [{"finish_reason": "stop"}], "usage": usage}, "[DONE]"]
    reply = openai.answering(Stream(chunks) if streamed else completion(usage, **message)).ask()
    assert (reply.text, reply.output_tokens, reply.reasoning_tokens) == (
        text,
        visible,
        30 - visible,
    )


def test_cached_input_is_part_of_the_input_and_has_its_own_prices(api):
    written = 0 if api.kind == "gemini" else 300
    api.server.responder = lambda call: Answer(
        "yes", 5, input_tokens=1000, cached_tokens=600, cache_write_tokens=written
    )
    prices = {"price_in": 2, "price_out": 10, "price_cached": 0.2, "price_cache_write": 2.5}
    reply = api.ask(**prices)
    counts = reply.input_tokens, reply.output_tokens, reply.cached_tokens, reply.cache_write_tokens
    assert counts == (1000, 5, 600, written)
    model = Model(**api.server.settings(api.kind, **prices))
    assert model.cost(*counts) == pytest.approx(api.server.spent(*prices.values()))
    assert model.worst_cost(1000, 5) == pytest.approx(model.cost(1000, 5, 0, 1000))


EDGES = " ".join(f"({u}, {v})" for u in range(40) for v in range(u))  # over 4,096 tokens anywhere
ROWS = "0 1 " * 1020  # 2,040 tokens where a space joins the next digit


def read_as(prompt_tokens, **more):
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 3}
    return Http(200, completion(usage).body | more)


@pytest.mark.parametrize(
    ("text", "answer", "context"),
    [
        (EDGES, read_as(2050), 4096),
        (EDGES, read_as(2051, system_fingerprint="fp_ollama"), None),
        (EDGES, read_as(2048), 2048),
        (EDGES, read_as(1502), 3000),
        (EDGES, read_as(2050), None),
        (EDGES, read_as(2252, system_fingerprint="fp_ollama"), 4500),
        (" ".join(f"({n}, {n + 1})" for n in range(100, 530)), read_as(2050), 4096),
        ("北京有一条道路通往上海。\n" * 500, read_as(2050), 4096),
    ],
    ids=[
        "by its context",
        "by its fingerprint",
        "an old release",
        "an odd context",
        "at a gateway",
        "a context that is not round",
        "a token for each digit",
        "no spaces",
    ],
)
def test_a_prompt_that_ollama_cut_fails_and_names_the_cure(openai, text, answer, context):
    openai.server.ollama_context = context
    error = openai.answering(answer).failure(text)
    assert (error.fault, "OLLAMA_CONTEXT_LENGTH" in str(error)) == (Fault.PROMPT, True)
    assert error.reply.input_tokens == answer.body["usage"]["prompt_tokens"]


@pytest.mark.parametrize(
    ("text", "tokens", "context"),
    [(EDGES[:3600], 2050, 4096), (EDGES, 2050, 32768), (ROWS, 2050, None), (EDGES, 2077, 4096)],
    ids=["that size by chance", "another context", "another server", "another count"],
)
def test_an_honest_count_is_not_taken_for_a_cut(openai, text, tokens, context):
    openai.server.ollama_context = context
    assert openai.answering(read_as(tokens)).ask(text).input_tokens == tokens
