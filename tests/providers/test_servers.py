import pytest

from dynamictrf.providers.base import Fault, Message
from tests.support.provider import Answer, Http, Stream

SAMPLING = ("temperature", "top_p", "top_k")


def sampling(call):
    return {name: call.body[name] for name in SAMPLING if name in call.body}


def serve_as(server, owner, **defaults):
    server.pages["/v1/models"] = {"data": [{"id": "m", "owned_by": owner}]}
    server.pages["/props"] = {"default_generation_settings": {"params": defaults}}


@pytest.mark.parametrize(
    ("owner", "settings", "sent"),
    [
        ("vllm", {}, {"temperature": 1, "top_p": 1, "top_k": -1}),
        ("sglang", {"temperature": 0.7}, {"temperature": 0.7, "top_p": 1, "top_k": -1}),
        (
            "vllm",
            {"top_p": 0.5, "extra": {"top_k": 3}},
            {"temperature": 1, "top_p": 0.5, "top_k": 3},
        ),
        ("vllm", {"temperature": 0}, {"temperature": 0}),
        ("azure", {}, {}),
    ],
)
def test_a_checkpoints_sampling_defaults_are_not_left_to_vllm(openai, owner, settings, sent):
    serve_as(openai.server, owner)
    openai.ask(**settings)
    assert sampling(openai.server.calls[0]) == sent


def test_only_the_narrow_defaults_of_llama_cpp_are_replaced(openai, server):
    serve_as(server, "llamacpp", temperature=0.800000011, top_p=0.949999988, top_k=40)
    openai.ask()
    serve_as(server, "llamacpp", temperature=0.8, top_p=0.001, top_k=1)
    openai.ask()
    assert [sampling(call) for call in server.calls] == [{}, {"top_p": 1, "top_k": -1}]


def test_a_server_that_was_loading_is_looked_at_again(openai, server):
    server.pages["/v1/models"] = Http(503)
    server.fault = lambda call: serve_as(server, "vllm")
    openai.ask_in_turn(2)
    assert ["top_k" in call.body for call in server.calls] == [False, True]


@pytest.mark.parametrize("varied", [False, True])
def test_an_unknown_server_that_repeats_its_replies_is_pointed_out(openai, varied, capsys):
    openai.server.responder = lambda call: Answer(f"Reply {call.number * varied}", 60)
    openai.ask_at_once([Message("Why?")] * 30)
    assert capsys.readouterr().err.count("the same reply") == (not varied)


def dropped(pieces, field="content"):
    return Stream([{"choices": [{"delta": {field: piece}}]} for piece in ["Row 3:", *pieces]])


@pytest.mark.parametrize("field", ["content", "reasoning"])
@pytest.mark.parametrize("token", [" 0", "0", "ha", "-- ", "\n"])
def test_a_reply_that_ollama_drops_for_repeating_is_kept_as_cut_off(openai, token, field):
    reply = openai.answering(dropped([token] * 31, field)).ask()
    assert (reply.finish, len(openai.server.calls)) == ("length", 1)
    assert reply.output_tokens + reply.reasoning_tokens >= 31


def test_a_stream_that_just_ends_is_not_taken_for_a_repeat(openai):
    assert (
        openai.answering(dropped([" 0", " 1", " 0", " 0"] * 20)).failure().fault is Fault.TRANSIENT
    )
