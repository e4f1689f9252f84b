"""The local reasoner beside transformers' `generate` in padded batches: greedy, k = 1."""

import asyncio
from itertools import cycle

import torch

from benchmarks.gpu.models import GPU, qwenvl, release, seconds
from dynamictrf.problems.generation import generate
from dynamictrf.providers.base import Message
from dynamictrf.providers.local import LocalReasoner
from dynamictrf.providers.local.network import Network
from dynamictrf.providers.local.vision import open_picture
from dynamictrf.settings.model import Model
from dynamictrf.trfs.pictures.drawing import Drawer
from dynamictrf.trfs.prompts import Presenter

TRFS = ("dot", "set", "neato", "list", "sfdp", "matrix")


def messages(count):
    """Pictures and texts in turn."""
    questions = generate(["cycle", "shortest_path"], count // 2, (3, 30) if GPU else (3, 9))
    prompts = map(Presenter().prompt, questions, cycle(TRFS))

    async def drawn():
        drawer = Drawer(workers=1, timeout_s=300)
        try:
            return [Message(p.text, p.picture and await drawer.draw(p.picture)) for p in prompts]
        finally:
            await drawer.close()

    return asyncio.run(drawn())


async def ours(model, asked):
    """The seconds taken, after loading, and the replies."""
    reasoner = LocalReasoner(model)
    try:
        await reasoner.ask(Message("Warm up.", asked[0].png), 1)
        started = seconds()
        answers = await asyncio.gather(*(reasoner.ask(message, 1) for message in asked))
        return seconds() - started, [reply for (reply,) in answers]
    finally:
        await reasoner.close()


def stock(network, asked, size):
    """The seconds taken and the texts. Sorting by length, which spares padding, is not timed."""
    order = sorted(asked, key=lambda m: _inputs(network, [m])["input_ids"].shape[1])
    started, texts = seconds(), {}
    for at in range(0, len(order), size):
        batch = order[at : at + size]
        inputs = _inputs(network, batch).to(network.device)
        rows = network.module.generate(
            **inputs, max_new_tokens=network.settings.max_tokens, do_sample=False
        )
        for message, ids in zip(
            batch, rows[:, inputs["input_ids"].shape[1] :].tolist(), strict=True
        ):
            end = next((n for n, token in enumerate(ids) if token in network.stop_ids), len(ids))
            texts[message] = network.tokenizer.decode(ids[:end], skip_special_tokens=True).strip()
    return seconds() - started, [texts[message] for message in asked]


def _inputs(network, batch):
    pictures = [open_picture(m.png, network.processor) for m in batch if m.png]
    return network.processor(
        text=[network.chat(m.text, m.png is not None) for m in batch],
        images=pictures or None,
        padding=True,
        padding_side="left",
        return_tensors="pt",
    )


def run(work):
    asked, longest = messages(256 if GPU else 48), 256 if GPU else 48
    for title, mean in (("equal lengths", None), ("mixed lengths", longest // 2)):
        name = qwenvl(work / "qwenvl", mean)
        model = Model(provider="local", name=name, temperature=0, max_tokens=longest)
        took, replies = asyncio.run(ours(model, asked))
        lengths = sorted(reply.output_tokens for reply in replies)
        print(
            f"Asking Qwen2.5-VL {len(asked)} prompts, {title}: replies of {lengths[0]} to "
            f"{lengths[-1]} tokens, {sum(lengths) / len(lengths):.0f} on average"
        )
        network, runs = Network(model), {}
        stock(network, asked[:2], 2)
        for size in (32, 64, 128, 256) if GPU else (1, 8, 16, 48):
            try:
                runs[size] = stock(network, asked, size)
            except torch.OutOfMemoryError:
                break
            print(f"  generate, batches of {size:<3} {len(asked) / runs[size][0]:7.1f} replies/s")
        best, texts = min(runs.values())
        equal = sum(reply.text == text for reply, text in zip(replies, texts, strict=True))
        print(
            f"  dynamictrf               {len(asked) / took:7.1f} replies/s, {best / took:.2f} "
            f"times the best, with {equal} of {len(asked)} replies equal"
        )
        del network
        release()
