import asyncio
import shutil
import threading
from collections import defaultdict
from contextlib import contextmanager

import pytest
import torch
import transformers as hf
from PIL import Image
from torch.nn.modules.module import register_module_forward_hook

from dynamictrf.reasoners.base import CallError, Fault, Message
from dynamictrf.reasoners.local import LocalReasoner
from dynamictrf.reasoners.local_network import open_picture
from dynamictrf.reasoners.local_worker import reasoning_length
from dynamictrf.settings.model import Model
from tests.support.tiny_models import tiny_png

RED, BLUE = tiny_png("red"), tiny_png("blue")
TEXTS = [Message(text) for text in ("Is 1 joined to 2?", "Is 1 joined to 30?", "Hi", "Cycle? " * 9)]
PICTURES = [Message("Cycle?", RED), Message("Cycle?", BLUE), Message("Is 1 joined to 2?", RED)]


def local(name, **settings):
    return Model(provider="local", name=name, **{"temperature": 0, "max_tokens": 12} | settings)


def ask(model, messages, samples=1):
    async def together():
        reasoner = LocalReasoner(model)
        calls = (reasoner.ask(message, samples) for message in messages)
        try:
            return await asyncio.gather(*calls, return_exceptions=True)
        finally:
            await reasoner.close()

    return asyncio.run(together())


@contextmanager
def passes():
    """The output shapes of every module that runs, by its class's name."""
    shapes = defaultdict(list)

    def note(module, _, output):
        shapes[type(module).__name__].append(tuple(getattr(output, "shape", ())))

    with register_module_forward_hook(note):
        yield shapes


def stock_replies(name, kind, messages, splitting):
    """transformers' own greedy generation, one prompt at a time."""
    sees = kind not in ("llama", "mistral")
    loader = hf.AutoModelForImageTextToText if sees else hf.AutoModelForCausalLM
    module, processor = loader.from_pretrained(name), hf.AutoProcessor.from_pretrained(name)
    for message in messages:
        images = {"images": [open_picture(message.png, processor)]} if message.png else {}
        images |= {"do_image_splitting": splitting} if images and kind == "smolvlm" else {}
        chat = f"user: {'<image>' if images else ''}{message.text}</s>assistant:"
        inputs = processor(text=chat, return_tensors="pt", **images)
        length = inputs["input_ids"].shape[1]
        ids = module.generate(**inputs, max_new_tokens=12, do_sample=False)[0, length:]
        yield processor.decode(ids, skip_special_tokens=True).strip(), length


@pytest.mark.parametrize(
    ("kind", "splitting"),
    [(kind, False) for kind in ("smolvlm", "llava", "vipllava", "llama", "mistral")]
    + [("smolvlm", True)],
)
def test_batched_greedy_replies_equal_those_of_transformers_one_at_a_time(tiny, kind, splitting):
    messages = TEXTS if kind in ("llama", "mistral") else TEXTS + PICTURES
    answers = ask(local(tiny(kind), image_splitting=splitting), messages, samples=2)

    expected = list(stock_replies(tiny(kind), kind, messages, splitting))
    assert [[(r.text, r.input_tokens) for r in replies] for replies in answers] == [
        [reply, reply] for reply in expected
    ]
    assert len(set(expected)) == len(messages)


def test_a_picture_and_a_prompt_are_encoded_once_for_all_samples(tiny):
    name = tiny("smolvlm")
    with passes() as shapes:
        first, second = ask(local(name, temperature=1), [PICTURES[0]] * 2, samples=5)

    assert len(shapes["Idefics3VisionEmbeddings"]) == 1
    prompt_passes = [shape[:2] for shape in shapes["LlamaDecoderLayer"] if shape[1] > 1]
    assert prompt_passes == [(1, first[0].input_tokens)] * 2  # one pass of two layers
    assert len({reply.text for reply in first + second}) > 5


def test_concurrent_calls_are_decoded_together_and_share_their_beginnings(tiny):
    name = tiny("llama")
    with passes() as shapes:
        ask(local(name), TEXTS)
    layer_passes = shapes["LlamaDecoderLayer"][::2]
    assert layer_passes[1][:2] == (1, len("30?") + 1 + len("assistant:"))
    assert layer_passes[4][:2] == (4, 1)


def test_samples_differ_between_runs_whatever_torch_was_seeded_with(tiny):
    def texts():
        torch.manual_seed(0)
        return [reply.text for reply in ask(local(name, temperature=1), TEXTS[:1], samples=4)[0]]

    name = tiny("llama")
    assert texts() != texts()


def test_a_tiny_top_p_leaves_only_the_likeliest_token(tiny):
    ((greedy,),) = ask(local(tiny("llama")), TEXTS[:1])
    assert ask(local(tiny("llama"), temperature=2, top_p=1e-6), TEXTS[:1], 3) == [[greedy] * 3]


def test_each_reply_counts_its_own_tokens_and_says_why_it_ended(tiny):
    model = local(tiny("llama"), temperature=50, max_tokens=150)
    replies = [reply for replies in ask(model, TEXTS[:2], samples=16) for reply in replies]
    assert {r.output_tokens for r in replies if r.finish == "length"} == {150}
    assert max(r.output_tokens for r in replies if r.finish == "stop") < 150


def test_thinking_that_the_template_opens_is_counted_apart_and_not_shown(tiny):
    ((reply,),) = ask(local(tiny("llama"), extra={"think": True}), TEXTS[:1])
    assert (reply.text, reply.output_tokens, reply.reasoning_tokens) == ("", 0, 12)


@pytest.mark.parametrize(
    ("prompt", "reply", "thought"),
    [
        ("A:", "<think>hm</think>yes", "<think>hm</think>"),
        ("A:<think>\n", "hm</think>yes", "hm</think>"),
        ("A:", " <think>cut off", " <think>cut off"),
        ("A:", "yes, I <think>", ""),
        ("A:<think></think>", "yes", ""),
    ],
)
def test_reasoning_tokens_end_with_the_closing_tag(prompt, reply, thought):
    ids = list(reply.encode())
    assert reasoning_length(ids, lambda ids: bytes(ids).decode(), prompt) == len(thought)


def test_a_picture_for_a_text_model_is_a_setup_error_that_names_trfs(tiny):
    error, replies = ask(local(tiny("llama")), [PICTURES[0], TEXTS[0]])
    assert error.fault is Fault.SETUP
    assert "trfs" in str(error)
    assert len(replies) == 1


def test_a_bad_prompt_fails_alone(tiny):
    messages = [Message("x" * 5000), Message("Cycle?", b"no PNG"), Message("An <image>?", RED)]
    long, broken, replies = ask(local(tiny("smolvlm")), messages)
    assert (long.fault, broken.fault) == (Fault.PROMPT, Fault.PROMPT)
    assert "at most 4,096" in str(long)
    assert len(replies) == 1


def test_damaged_weights_and_a_wrong_device_are_setup_errors(tiny, tmp_path):
    copy = shutil.copytree(tiny("llama"), tmp_path / "copy")
    (copy / "model.safetensors").write_bytes(b"cut short")
    for model, says in [
        (local(str(copy)), "Cannot load"),
        (local(tiny("llama"), device="gpu"), 'device = "gpu"'),
    ]:
        for error in ask(model, TEXTS[:2]):
            assert isinstance(error, CallError)
            assert error.fault is Fault.SETUP
            assert says in str(error)


@pytest.mark.parametrize("how", ["cancel", "close"])
def test_work_that_nobody_waits_for_stops_at_the_next_layer(tiny, how):
    model, layers = local(tiny("llama"), max_tokens=2000), []
    started, stopped = threading.Event(), threading.Event()

    def hold(module, *_):
        if type(module).__name__ == "LlamaDecoderLayer":
            layers.append(module)
            started.set()
            assert stopped.wait(30)

    async def interrupt():
        reasoner = LocalReasoner(model)
        calls = [asyncio.create_task(reasoner.ask(message, 1)) for message in TEXTS]
        # This returns only if the model is running off the event loop.
        await asyncio.to_thread(started.wait)
        for call in calls if how == "cancel" else ():
            call.cancel()
        closing = asyncio.create_task(reasoner.close()) if how == "close" else None
        await asyncio.wait(calls)
        stopped.set()
        if how == "cancel":
            await reasoner.ask(Message("x" * 4000), 1)
        await (closing or reasoner.close())
        return calls

    with register_module_forward_hook(hold):
        calls = asyncio.run(interrupt())
    assert all(call.cancelled() for call in calls)
    # A whole pass runs both layers, so an odd count means that one was cut short.
    assert len(layers) == 1 if how == "close" else len(layers) % 2 == 1


def test_loading_and_answering_print_nothing(tiny, capfd):
    name = tiny("smolvlm")
    hf.logging.enable_progress_bar()
    capfd.readouterr()
    ask(local(name), PICTURES[:1])
    assert capfd.readouterr() == ("", "")


def test_llava_is_shown_the_edges_of_a_wide_picture(tiny, tmp_path):
    def wide(colour):
        picture = Image.new("RGB", (200, 40), "white")
        picture.paste(colour, (0, 0, 50, 40))
        picture.save(tmp_path / "wide.png")
        return Message("Cycle?", (tmp_path / "wide.png").read_bytes())

    first, second = ask(local(tiny("llava")), [wide("black"), wide("white")])
    assert first != second


def test_the_feature_folder_spares_a_later_run_the_encoder(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("DYNAMICTRF_FEATURES", str(tmp_path))
    model = local(tiny("smolvlm"))
    first = ask(model, PICTURES)
    next(tmp_path.glob("*/*.safetensors")).write_bytes(b"cut short")
    with passes() as shapes:
        assert ask(model, PICTURES) == first
    assert len(shapes["Idefics3VisionEmbeddings"]) == 1
