import asyncio
import json
import shutil
import threading
from collections import defaultdict, deque
from concurrent.futures import Future
from contextlib import contextmanager
from itertools import count

import pytest
import torch
import transformers as hf
from PIL import Image
from torch.nn.modules.module import register_module_forward_hook

from dynamictrf.providers.base import CallError, Fault, Message
from dynamictrf.providers.local import LocalReasoner, worker
from dynamictrf.providers.local.network import Network, processor_class
from dynamictrf.providers.local.vision import open_picture
from dynamictrf.providers.local.worker import reasoning_length
from dynamictrf.settings.model import Model
from tests.support.tiny_models import TEXT_KINDS, tiny_png

RED, BLUE = tiny_png("red"), tiny_png("blue", (90, 120))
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


def never_ending(name):
    """Rule out the end token. Sampling has no seed, so a reply could end before it is watched."""
    config = hf.AutoConfig.from_pretrained(name)

    def forbid(module, _, output):
        if isinstance(module, torch.nn.Linear) and module.out_features == config.vocab_size:
            output[..., config.eos_token_id] = -1e4

    return register_module_forward_hook(forbid)


def stock_replies(name, kind, messages, splitting=False, max_tokens=12):
    """transformers' own greedy generation, one prompt at a time."""
    loader = hf.AutoModelForCausalLM if kind in TEXT_KINDS else hf.AutoModelForImageTextToText
    module = loader.from_pretrained(name)
    processor = processor_class(module.config).from_pretrained(name)
    mark = {"qwenvl": "<|vision_start|><|image_pad|><|vision_end|>", "gemma": "<boi>"}
    for message in messages:
        images = {"images": [open_picture(message.png, processor)]} if message.png else {}
        images |= {"do_image_splitting": splitting} if images and kind == "smolvlm" else {}
        chat = f"user: {mark.get(kind, '<image>') if images else ''}{message.text}</s>assistant:"
        inputs = processor(text=chat, return_tensors="pt", **images)
        length = inputs["input_ids"].shape[1]
        ids = module.generate(**inputs, max_new_tokens=max_tokens, do_sample=False)
        ids = ids[0, length:]
        yield processor.decode(ids, skip_special_tokens=True).strip(), length


@pytest.mark.parametrize(
    ("kind", "splitting"),
    [(kind, False) for kind in ("smolvlm", "llava", "vipllava", "qwenvl", "gemma", *TEXT_KINDS)]
    + [("smolvlm", True)],
)
def test_batched_greedy_replies_equal_those_of_transformers_one_at_a_time(tiny, kind, splitting):
    messages = TEXTS if kind in TEXT_KINDS else TEXTS + PICTURES
    model = local(tiny(kind), image_splitting=splitting)
    with passes() as shapes:
        answers = ask(model, messages, samples=2)
    assert max(shape[0] for shape in shapes["Linear"] if shape[1] == 1) == len(messages)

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


def test_prompts_of_like_length_share_a_pass_and_a_long_beginning_is_read_once(tiny):
    name, beginning = tiny("llama"), "An edge. " * 9
    messages = [*TEXTS[:2], Message(f"{beginning}A?"), Message(f"{beginning}B or C?")]
    with passes() as shapes:
        answers = ask(local(name), messages)
    read = [shape[:2] for shape in shapes["LlamaDecoderLayer"][::2] if shape[1] > 1]
    assert [rows for rows, _ in read] == [2, 1, 1]
    assert read[2][1] == len("B or C?") + 1 + len("assistant:")
    assert texts(answers) == [text for text, _ in stock_replies(name, "llama", messages)]


def texts(answers):
    return [reply.text for replies in answers for reply in replies]


@pytest.mark.parametrize("kind", ["qwenvl", "gemma", "llava"])
def test_a_prompt_joins_replies_that_are_under_way_and_changes_none(tiny, kind):
    name, messages = tiny(kind), [TEXTS[2], PICTURES[1], Message("Long? " * 30), PICTURES[0]]
    jobs = [(message, 1, Future()) for message in messages]
    waiting, sizes = deque(jobs[:1]), []

    def arrive(module, _, output):
        if isinstance(module, torch.nn.Embedding) and output.shape[1] == 1:
            sizes.append(len(output))
            waiting.extend(job for at, job in enumerate(jobs) if len(sizes) == 9 * at)

    with register_module_forward_hook(arrive):
        worker.Worker(local(name, max_tokens=80)).answer(waiting)

    expected = [text for text, _ in stock_replies(name, kind, messages, max_tokens=80)]
    assert texts(future.result(0) for _, _, future in jobs) == expected
    assert sizes[0] == 1
    assert max(sizes) >= 3


def test_the_batch_follows_free_memory(tiny, monkeypatch):
    def widest(spare):
        monkeypatch.setattr(worker, "spare_memory", lambda _: spare)
        with passes() as shapes, never_ending(tiny("llama")):
            (replies,) = ask(local(tiny("llama"), temperature=1), TEXTS[:1], samples=50)
        assert len(replies) == 50
        return max(shape[0] for shape in shapes["LlamaDecoderLayer"])

    assert [widest(spare) for spare in (0, 240_000, 480_000, 10**9)] == [1, 10, 20, 50]


@contextmanager
def memory_for(rows, after=0):
    """After some passes, any of more rows runs out of memory. Yields the sizes that did."""
    failed, number = [], count()

    def allocate(module, _, output):
        reads_tokens = isinstance(module, torch.nn.Embedding)
        if reads_tokens and next(number) >= after and len(output) > rows:
            failed.append(len(output))
            raise torch.OutOfMemoryError

    with register_module_forward_hook(allocate):
        yield failed


@pytest.mark.parametrize("kind", ["qwenvl", "lfm2"])
def test_running_out_of_memory_halves_the_batch_and_loses_nothing(tiny, kind):
    model, messages = local(tiny(kind)), [Message(f"Is {n} a node?") for n in range(8)]
    expected = ask(model, messages)
    with memory_for(2, after=5) as failed:
        assert ask(model, messages) == expected
    assert failed == [8, 4]
    with memory_for(0):
        assert all("on a single prompt" in str(error) for error in ask(model, messages))


def test_a_sample_keeps_the_tokens_that_it_had_when_memory_ran_out(tiny):
    name, fed = tiny("mistral"), []

    def note(module, given, _):
        if isinstance(module, torch.nn.Embedding):
            fed.append(given[0][:, -1].tolist())

    with register_module_forward_hook(note), memory_for(1, after=4):
        ask(local(name, temperature=0.5, max_tokens=6), TEXTS[:1], samples=2)
    assert [step[0] for step in fed[6:10]] == [step[0] for step in fed[1:5]]


def test_samples_differ_between_runs_whatever_torch_was_seeded_with(tiny):
    def texts():
        torch.manual_seed(0)
        return [reply.text for reply in ask(local(name, temperature=1), TEXTS[:1], samples=4)[0]]

    name = tiny("llama")
    assert texts() != texts()


def test_a_tiny_top_p_leaves_only_the_likeliest_token(tiny):
    ((greedy,),) = ask(local(tiny("llama")), TEXTS[:1])
    assert ask(local(tiny("llama"), temperature=2, top_p=1e-6), TEXTS[:1], 3) == [[greedy] * 3]


@pytest.mark.parametrize("kind", ["llama", "lfm2"])
def test_a_checkpoints_greedy_defaults_do_not_make_the_samples_one(tiny, kind, tmp_path):
    copy = shutil.copytree(tiny(kind), tmp_path / "copy")
    narrow = {"temperature": 0.01, "top_p": 0.001, "top_k": 1, "min_p": 1.0, "do_sample": True}
    (copy / "generation_config.json").write_text(json.dumps(narrow))
    for temperature in (None, 0.7):
        answers = ask(local(str(copy), temperature=temperature), TEXTS[:1], samples=8)
        assert len(set(texts(answers))) > 4


@pytest.mark.parametrize("kind", ["llama", "lfm2"])
@pytest.mark.parametrize("temperature", [0, 1])
def test_logits_that_are_not_numbers_stop_the_run_and_give_no_reply(tiny, kind, temperature):
    passes_made = count()

    def overflow(module, _, output):
        if isinstance(module, torch.nn.Embedding) and next(passes_made) >= 2:
            output.fill_(torch.nan)

    with never_ending(tiny(kind)), register_module_forward_hook(overflow):
        (error,) = ask(local(tiny(kind), temperature=temperature), TEXTS[:1])
    assert isinstance(error, CallError), f"The model replied: {error}"
    assert (error.fault, "NaN" in str(error)) == (Fault.SETUP, True)


def test_a_model_fetches_no_kernels_from_the_hub(tiny):
    assert not Network(local(tiny("llama"))).module.use_kernels


PAIR = {"type": "array", "items": {"enum": ["a", "b"]}, "minItems": 2, "maxItems": 2}
SCHEMA = {"type": "object", "properties": {"answer": PAIR}, "required": ["answer"]}
SCHEMA |= {"additionalProperties": False}


@pytest.mark.parametrize("kind", ["mistral", "lfm2", "qwenvl"])
def test_replies_follow_their_schema_beside_free_ones_and_through_a_restart(tiny, kind):
    model = local(tiny(kind), temperature=2, max_tokens=40, structured=True)
    with memory_for(6, after=5) as failed:
        held, free = ask(model, [Message("Which?", schema=json.dumps(SCHEMA)), TEXTS[0]], samples=6)
    assert failed
    assert all(len(json.loads(reply.text)["answer"]) == 2 for reply in held)
    assert {reply.finish for reply in held} == {"stop"}
    assert not any(reply.text.startswith('{"answer"') for reply in free)


def test_a_schema_that_cannot_be_compiled_names_the_setting(tiny):
    (error,) = ask(local(tiny("llama")), [Message("Which?", schema='{"type": "colour"}')])
    assert (error.fault, "model.structured" in str(error)) == (Fault.SETUP, True)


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


def test_only_the_first_reply_tells_of_waiting_for_the_weights(tiny):
    async def twice():
        reasoner = LocalReasoner(local(tiny("llama")))
        try:
            return [(await reasoner.ask(TEXTS[0], 1))[0].loading_s for _ in range(2)]
        finally:
            await reasoner.close()

    first, second = asyncio.run(twice())
    assert first > second == 0
