"""On a GPU these run models of the published shapes in half precision; elsewhere, small ones."""

import asyncio
import shutil

import numpy as np
import pytest
import torch

from benchmarks.gpu import asking, models
from dynamictrf.gita.plan import plan_finetune
from dynamictrf.gita.settings import Finetune
from dynamictrf.gita.training import LoraTrainer, load_checkpoint, save_checkpoint
from dynamictrf.providers.base import Message
from dynamictrf.providers.local import decoding
from dynamictrf.providers.local.network import Network
from dynamictrf.providers.local.prefill import Prefiller, prepare, stack_inputs
from dynamictrf.routers.base import load_router
from dynamictrf.routers.encoder.training import Checkpoint
from dynamictrf.routers.training import train_routers
from dynamictrf.settings.model import Model
from dynamictrf.settings.router import RouterSettings
from tests.support import planted
from tests.support.gitqa import built, few_questions
from tests.support.tiny_models import tiny_png

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("given_back")]

MESSAGES = [
    Message("Is there a cycle? " * (1 + n), tiny_png("red", (60 * n, 90)) if n % 2 else None)
    for n in range(6)
]


@pytest.fixture
def given_back(tmp_path):
    yield
    shutil.rmtree(tmp_path)
    models.release()


@pytest.mark.parametrize("make", [models.qwenvl, models.llava])
@torch.inference_mode()
def test_a_batch_writes_the_likeliest_tokens_of_single_runs(make, tmp_path):
    """Half precision can turn a near tie, so each token is judged by a single run's logits."""
    model = Model(provider="local", name=make(tmp_path), temperature=0, max_tokens=8)
    network = Network(model)
    assert network.device.type == models.DEVICE
    decoder = decoding.Decoder(network, decoding.Sampler(network))
    for prompt, read in Prefiller(network).read(prepare(network, m) for m in MESSAGES):
        decoder.add([decoding.Row(prompt)], read, len(MESSAGES))
        decoder.step()

    network.takes_embeddings = False  # From here on, the model's own processor makes the input.
    for row in decoder.rows:
        inputs = stack_inputs(network, [prepare(network, row.prompt.message)])
        alone = network.module.generate(
            **inputs,
            max_new_tokens=len(row.written),
            prefix_allowed_tokens_fn=lambda _, ids, r=row: [r.written[len(ids) - r.prompt.length]],
            output_logits=True,
            return_dict_in_generate=True,
        )
        for token, (logits,) in zip(row.written, alone.logits, strict=False):
            assert logits.max() - logits[token] <= (0.25 if models.GPU else 1e-4) * logits.std()


def test_replies_of_mixed_lengths_all_arrive(tmp_path):
    name = models.qwenvl(tmp_path, mean_reply=8)
    model = Model(provider="local", name=name, temperature=1, max_tokens=16)
    _, replies = asyncio.run(asking.ours(model, MESSAGES * 12))
    assert {reply.finish for reply in replies} == {"stop", "length"}


def test_fine_tuning_lowers_the_loss_and_resumes_where_it_was(tmp_path):
    data = str(built(tmp_path / "gitqa", few_questions(3)).folder)
    settings = Finetune(data=data, out=str(tmp_path), model=models.llava(tmp_path / "llava"))
    batch = plan_finetune(settings).examples[:2]

    def losses(steps):
        trainer = LoraTrainer(settings)
        parts = trainer.parameters, trainer.optimizer, trainer.scaler
        log = load_checkpoint(tmp_path, *parts)
        for number in steps:
            if len(log) == 3:
                save_checkpoint(tmp_path, *parts, log)
            log.append(trainer.step(batch, number, 100))
        return np.array([step["loss"] for step in log])

    unbroken = losses(range(6))
    models.release()
    assert unbroken[-1] < unbroken[0]
    gain = unbroken[0] - unbroken[-1]
    assert losses(range(3, 6)) == pytest.approx(unbroken, abs=0.02 * gain if models.GPU else 0)


def test_the_deberta_router_trains_resumes_and_loads(tmp_path, monkeypatch, capfd):
    encoder = models.deberta(tmp_path / "deberta")
    settings = RouterSettings(kind="encoder", encoder=encoder, max_length=32, epochs=2)
    questions = planted.questions(30)
    outcomes = planted.outcomes(questions, planted.crossed)
    write = Checkpoint.write

    def interrupted(*arguments):
        write(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "write", interrupted)
        train_routers(outcomes, settings, checkpoints=tmp_path)
    router = train_routers(outcomes, settings, checkpoints=tmp_path).routers["encoder"]

    assert f"({models.DEVICE}): resuming" in capfd.readouterr().err
    router.save(tmp_path / "router")
    scores = load_router(tmp_path / "router").scores(questions)
    assert np.isfinite(scores).all(axis=None)
    np.testing.assert_allclose(scores, router.scores(questions), atol=1e-3)
