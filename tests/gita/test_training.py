import asyncio
import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from dynamictrf.errors import UserError
from dynamictrf.gita.packing import AnswerLoss, TrainingSample, passes
from dynamictrf.gita.plan import plan_finetune, read_record
from dynamictrf.gita.settings import Finetune
from dynamictrf.gita.training import LoraTrainer, load_checkpoint, save_checkpoint, train
from dynamictrf.providers.base import Message
from dynamictrf.providers.local import LocalReasoner
from dynamictrf.providers.local import network as local_network
from dynamictrf.providers.local.network import Tokens
from dynamictrf.providers.local.vision import open_picture
from dynamictrf.settings.model import Model


@pytest.fixture
def plan(dataset, tiny, tmp_path):
    def make(kind="smolvlm", out="adapter", **changes):
        settings = {"steps": 4, "batch_size": 4, "lora_rank": 4, "learning_rate": 0.01} | changes
        places = {"data": str(dataset.folder), "out": str(tmp_path / out), "model": tiny(kind)}
        return plan_finetune(Finetune(**places, **settings))

    return make


def weights(plan):
    return load_file(Path(plan.settings.out, "adapter_model.safetensors"))


def stock_loss(network, example):
    """transformers' own loss, from pixels, with every prompt token's label masked."""
    processor, chat = network.processor, network.chat(example.prompt, bool(example.picture))
    images = example.picture and {"images": [open_picture(example.picture.read_bytes(), processor)]}
    inputs = processor(text=f"{chat} {example.answer}</s>", return_tensors="pt", **(images or {}))
    answer_tokens = len(example.answer) + 2
    labels = inputs["input_ids"].clone()
    labels[:, :-answer_tokens] = -100
    return network.module(**inputs, labels=labels).loss * answer_tokens


@pytest.mark.parametrize(
    ("kind", "modality"),
    [("smolvlm", "both"), ("llava", "vision"), ("llama", "text"), ("mistral", "text")],
)
def test_the_loss_of_packed_samples_covers_only_their_answers(plan, kind, modality):
    planned = plan(kind, modality=modality)
    trainer, first = LoraTrainer(planned.settings), planned.examples[0]
    same_graph = replace(first, prompt=first.prompt + " Sure?", answer="<answer>12</answer>")
    examples = [first, same_graph, first, *planned.examples[1:3]]
    samples = [trainer.tokenized(example) for example in examples]

    expected = sum(stock_loss(trainer.network, example) for example in examples)
    for trees in {False, trainer.network.takes_embeddings}:
        (packs,) = passes(samples, 100_000, trees=trees)
        torch.testing.assert_close(AnswerLoss(trainer.network)(packs), expected)
        lengths = [len(sample.inputs.ids) for sample in samples]
        assert (sum(pack.length for pack in packs) < sum(lengths[1:])) == trees
        assert len(set(lengths)) > 1


def test_a_pass_keeps_to_its_limit_and_pads_little():
    def sample(number, length):
        return TrainingSample(Tokens((number,) * length), (0,))

    samples = [sample(*each) for each in enumerate([100, 900, 20, 98, 99, 97, 96, 20])]
    found = [[pack.length for pack in packs] for packs in passes(samples, 400, trees=True)]
    assert found == [[900], [100, 99, 98, 97], [96], [20, 20]]


@pytest.mark.parametrize(("kind", "splitting"), [("llava", 0), ("smolvlm", 0), ("smolvlm", 1)])
def test_pictures_encoded_together_are_as_each_alone(plan, tiny, kind, splitting):
    pngs = [path.read_bytes() for path in sorted({e.picture for e in plan().examples})[:3]]
    model = Model(provider="local", name=tiny(kind), image_splitting=bool(splitting))
    vision = local_network.Network(model).vision
    for png, encoded in zip(pngs, vision.encode(pngs).values(), strict=True):
        assert encoded.ids == vision.encode_one(png).ids
        torch.testing.assert_close(encoded.features, vision.encode_one(png).features)


@pytest.mark.parametrize(
    ("kind", "modality", "projector"),
    [
        ("smolvlm", "both", "connector"),
        ("llava", "vision", "multi_modal_projector"),
        ("smolvlm", "text", None),
        ("mistral", "text", None),
    ],
)
def test_only_the_adapter_and_the_projector_change(plan, kind, modality, projector):
    planned = plan(kind, modality=modality)
    trainer = LoraTrainer(planned.settings)
    before = {name: value.clone() for name, value in trainer.tuned.state_dict().items()}

    for number in range(2):
        trainer.step(planned.examples[:4], number, steps=4)

    after = trainer.tuned.state_dict()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    lora = {name for name in before if "lora_" in name}
    copy = {name for name in before if f"{projector}.modules_to_save" in name}
    assert changed == lora | copy
    assert len(lora) == 2 * 7 * 2  # layers, projections, factors
    assert not any("vision" in name for name in lora)
    assert bool(copy) == bool(projector)


def test_a_resumed_run_equals_an_unbroken_one(plan, monkeypatch):
    unbroken, broken = (plan(out=out, steps=6, checkpoint_every=2) for out in "ab")
    train(unbroken)
    step, taken = LoraTrainer.step, []

    def interrupted_once(self, batch, number, steps):
        taken.append(number)
        if taken == [0, 1, 2, 3]:
            raise KeyboardInterrupt
        return step(self, batch, number, steps)

    monkeypatch.setattr(LoraTrainer, "step", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        train(broken)
    assert not broken.done
    with pytest.raises(UserError, match=r"learning_rate = 0\.01, not 0\.5"):
        plan(out="b", steps=6, learning_rate=0.5)
    train(broken)

    assert taken == [0, 1, 2, 3, 2, 3, 4, 5]
    torch.testing.assert_close(weights(broken), weights(unbroken), rtol=0, atol=0)


def test_a_resume_puts_all_of_the_optimizers_state_beside_its_parameter(tmp_path):
    def parts(device):
        parameters = {"w": torch.nn.Parameter(torch.ones(2, device=device))}
        optimizer = torch.optim.AdamW(parameters.values(), fused=True)
        return parameters, optimizer, torch.GradScaler(enabled=False)

    parameters, optimizer, _ = saved = parts("cpu")
    parameters["w"].sum().backward()
    optimizer.step()
    save_checkpoint(tmp_path, *saved, [])

    parameters, optimizer, _ = resumed = parts("meta")  # the one other device that needs no GPU
    load_checkpoint(tmp_path, *resumed)

    places = {key: value.device.type for key, value in optimizer.state[parameters["w"]].items()}
    assert places == dict.fromkeys(["step", "exp_avg", "exp_avg_sq"], "meta")


def test_accumulating_over_short_passes_gives_the_same_adapter(plan):
    whole = plan(out="a", lora_dropout=0, steps=2, pass_tokens=10_000)
    parts = plan(out="b", lora_dropout=0, steps=2, pass_tokens=1, gradient_checkpointing=True)
    train(whole)
    train(parts)
    torch.testing.assert_close(weights(parts), weights(whole), rtol=0, atol=1e-3)


@pytest.mark.parametrize(("kind", "modality"), [("llava", "both"), ("llama", "text")])
def test_the_reasoner_gives_the_answer_that_the_adapter_was_taught(plan, kind, modality):
    planned = plan(kind, modality=modality, steps=40, batch_size=1, lora_rank=16, lora_dropout=0)
    example = planned.examples[0]
    train(replace(planned, examples=[example]))
    message = Message(example.prompt, example.picture and example.picture.read_bytes())

    async def reply(adapter):
        model = {"name": planned.settings.model, "temperature": 0, "max_tokens": 30}
        reasoner = LocalReasoner(Model(provider="local", adapter=adapter, **model))
        (answer,) = await reasoner.ask(message, 1)
        await reasoner.close()
        return answer.text, answer.finish

    assert asyncio.run(reply(planned.settings.out)) == (example.answer, "stop")
    assert asyncio.run(reply(None))[0] != example.answer
    log = json.loads(Path(planned.settings.out, "finetune.json").read_text())["log"]
    assert len(log) == 40
    assert read_record(Path(planned.settings.out))["trained_graphs"] == [example.graph]


def test_each_picture_is_encoded_once_over_epochs_and_runs(plan, tmp_path, monkeypatch):
    monkeypatch.setenv("DYNAMICTRF_FEATURES", str(tmp_path / "features"))
    encoded = []

    def count(module, _, pictures):
        if type(module).__name__ == "Idefics3VisionEmbeddings":
            encoded.extend(pictures)

    first, second = plan(out="a", steps=None, epochs=2), plan(out="b", modality="vision")
    with torch.nn.modules.module.register_module_forward_hook(count):
        train(first)
        train(second)
    assert len(encoded) == len({example.picture.read_bytes() for example in first.examples})


def test_training_never_sees_a_test_graph(plan, dataset):
    held_out = {sample.question.graph_id for sample in dataset.samples(split="test")}
    assert held_out
    assert held_out.isdisjoint(example.graph for example in plan().examples)


def test_a_text_model_is_refused_pictures(plan):
    with pytest.raises(UserError, match="--modality text"):
        plan("llama", modality="both")


def test_an_overlong_sample_is_refused_before_the_first_step(plan):
    planned = plan("llama", modality="text", steps=100, checkpoint_every=1, batch_size=1)
    long = replace(planned.examples[0], id="long", prompt="x" * 5000)
    with pytest.raises(UserError, match=r"Sample long has 5,0\d\d tokens"):
        train(replace(planned, examples=[*planned.examples, long]))
    assert not Path(planned.settings.out, "checkpoint.safetensors").exists()


def test_half_precision_weights_train_a_float32_adapter(plan, monkeypatch):
    """What a GPU does, as far as a CPU can show it."""
    monkeypatch.setattr(local_network, "weight_type", lambda *_: torch.bfloat16)
    planned = plan("llava", steps=1)
    train(planned)
    assert {value.dtype for value in weights(planned).values()} == {torch.float32}
    assert all(value.any() for value in weights(planned).values())
